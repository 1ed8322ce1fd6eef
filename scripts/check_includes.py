"""Checks that includes point the way that docs/architecture.md says: check_includes.py FILE...

Run it from the repository's root.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. A part includes itself and the layers below it, and not its neighbours.
LAYERS = [
    ["core/base"],
    ["core/ir", "core/process"],
    # What every format, or every back end, shares.
    ["core/formats/external_data"],
    ["core/formats/request.h", "core/backends/backend.h"],
    ["core/backends/device.h"],
    ["core/formats/lowering"],
    ["core/formats/*/", "core/passes", "core/backends/*/"],
    ["core/formats"],
    ["core/metadata"],
    ["core/vision"],
    ["core/runtime"],
    ["capi"],
]
# These keep to themselves within the layers that they share.
FAMILIES = {"formats", "passes", "backends"}
CPU = "core/backends/cpu/"
# Within one part of a layer: a folder, and what it may not include.
FORBIDDEN = {
    CPU + "microkernels/simd/": rf"{CPU}(?!microkernels/simd/)",
    CPU + "microkernels/": rf"{CPU}(?!microkernels/)",
    CPU + "engine/": rf"{CPU}ops/(?!registry[.]inc)",
    "core/runtime/load/": (
        r"core/runtime/(graph|job|runner|compute|predict|report|device_check)[.]h"
    ),
}
# A host speaks to its library in that format's own terms, which only the importer knows.
EXCEPTIONS = {
    ("core/backends/delegate/", "core/formats/tflite/delegate_view.h"),
    ("core/backends/ort/", "core/formats/onnx/tensor.h"),
}
# These include themselves and the public header.
CALLERS = ["bindings/*/", "examples", "bench"]
PUBLIC_HEADER = "capi/include/npu.h"


def find_part(path: str, patterns: list[str]) -> str | None:
    for pattern in patterns:
        expression = re.escape(pattern).replace(r"\*", "[^/]+") + r"\b"
        if match := re.match(expression, path):
            return match[0]
    return None


def find_layer(path: str) -> tuple[int, str] | None:
    for height, patterns in enumerate(LAYERS):
        if part := find_part(path, patterns):
            return height, part
    return None


def is_allowed(source: str, target: str) -> bool:
    if caller := find_part(source, CALLERS):
        return target == PUBLIC_HEADER or find_part(target, CALLERS) == caller
    if any(source.startswith(part) and target == header for part, header in EXCEPTIONS):
        return True
    if any(source.startswith(part) and re.match(ban, target) for part, ban in FORBIDDEN.items()):
        return False
    above, below = find_layer(source), find_layer(target)
    if source == PUBLIC_HEADER or above is None or below is None:
        return False
    if len({source.split("/")[1], target.split("/")[1]} & FAMILIES) == 2:
        return False
    if source.startswith("core/vision") and target.startswith("core/formats"):
        return False
    return above == below or above[0] > below[0]


def own_includes(source: Path) -> Iterator[tuple[int, str]]:
    """The line and the path of each include that is ours, however it is spelled."""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (match := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)):
            continue
        for folder in [source.parent, Path("core"), Path("capi/include")]:
            # A generated header is not in the tree, but its folder is.
            if (folder / match[1].split("/")[0]).exists():
                yield number, os.path.relpath(folder / match[1])
                break


def main() -> int:
    violations = [
        f"{source}:{number}: may not include {target}"
        for source in sys.argv[1:]
        for number, target in own_includes(Path(source))
        if not is_allowed(source, target)
    ]
    for violation in violations:
        print(violation)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
