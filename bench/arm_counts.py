"""Counts the instructions of one inference, for npu and its peer, inside the Arm machine.

That machine's clock advances a nanosecond for each instruction; see scripts/board.sh.
"""

import argparse
import hashlib
import json
import os
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import npu

from .measure import Work
from .runtimes import PEERS, Case, recorded_cases, run_ours, unrecorded_case

_ISAS = {"a72": "neon", "a76": "dotprod", "i8mm": "i8mm"}
_PACKAGES = {"tflite": "ai-edge-litert", "onnx": "onnxruntime"}
# One or two of each kind. The rest repeat these or take minutes each, and are counted by name.
_USUAL = (
    "mobilenet_v2_1.0_224_int8_perchannel",
    "mobilenet_v2_1.0_224_uint8_toco",
    "mlperf_tiny_ad_int8",
    "mlperf_tiny_ic_resnet8_int8",
    "mlperf_tiny_kws_int8",
    "mlperf_tiny_vww_int8",
    "movenet_lightning_int8",
    "yolo11n_416_int8",
    "yolov8n_pose_256_int8",
    "yolov8n_320_dynamic_range",
    "mediapipe_face_detection_short_fp16",
    "mediapipe_selfie_segmentation_fp16",
    "shufflenet_v2_int8",
    "fastestdet",
    "yunet_n_320",
)
# A timer interrupt would show in a short run, so such runs are repeated up to this count in all.
_ENOUGH = 20_000_000


def _cases(wanted: str) -> Iterator[Case]:
    recorded = {case.name: case for case in recorded_cases()}
    others = {path.stem: path for path in Path(os.environ["NPU_TEST_DATA"]).glob("vision/*")}
    names = [name for name in _USUAL if wanted in name]
    names = names or [name for name in sorted([*recorded, *others]) if wanted in name]
    if not names:
        raise SystemExit(f"No model has {wanted!r} in its name")
    return (recorded.get(name) or unrecorded_case(others[name]) for name in names)


def _instructions(work: Work) -> int:
    work()  # The first run packs weights and touches new pages.
    counts: list[int] = []
    while sum(counts) < _ENOUGH:
        start = time.perf_counter_ns()
        work()
        counts.append(time.perf_counter_ns() - start)
    return min(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="takes CORE.json, and keeps the peers' counts")
    parser.add_argument("core", choices=_ISAS)
    parser.add_argument("filter")
    arguments = parser.parse_args()
    if (isa := npu.Context().isa) != _ISAS[arguments.core]:
        raise SystemExit(f"npu chose {isa} on {arguments.core}")

    rows = {}
    for case in _cases(arguments.filter):
        kind = case.path.suffix[1:]
        name, prepare_peer = PEERS[kind]
        peer = f"{name} {version(_PACKAGES[kind])}"
        digest = hashlib.sha256(case.path.read_bytes()).hexdigest()[:16]
        kept = arguments.folder / f"{peer} {arguments.core} {case.name} {digest}".replace(" ", "-")
        if not kept.exists():
            kept.write_text(str(_instructions(prepare_peer(case, 1))))
        ours = _instructions(run_ours(case, 1))
        rows[case.name] = {"peer": peer, "ours": ours, "theirs": int(kept.read_text())}
    (arguments.folder / f"{arguments.core}.json").write_text(json.dumps(rows))


main()
