import os
import tempfile

# Before they are imported: the peers are to report nothing, install nothing, and leave the user's
# own settings alone.
_SETTINGS = tempfile.TemporaryDirectory()
os.environ |= {
    "YOLO_CONFIG_DIR": _SETTINGS.name,
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
