"""Counts the instructions of one inference, for npu and its peer, inside the Arm machine.

That machine's clock advances a nanosecond for each instruction; see scripts/board.sh.
"""

import argparse
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np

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
    "four_bit_1_token",
    "four_bit_64_tokens",
)
# A timer interrupt would show in a short run, so such runs are repeated up to this count in all.
_ENOUGH = 20_000_000


def _four_bit_case(name: str) -> Case:
    """The two products of a SmolLM2 feed-forward layer, as onnxruntime-genai's builder has them."""
    from onnx import TensorProto, helper, numpy_helper, save

    rng, nodes, weights = np.random.default_rng(0), [], []
    for source, result, depth, columns in [("x", "h", 576, 1536), ("h", "y", 1536, 576)]:
        blocks = (columns, depth // 32)
        weights += [
            numpy_helper.from_array(rng.integers(0, 256, (*blocks, 16), np.uint8), f"w{result}"),
            numpy_helper.from_array(rng.random(blocks, np.float32), f"s{result}"),
        ]
        sizes = {"K": depth, "N": columns, "bits": 4, "block_size": 32, "accuracy_level": 4}
        operands = [source, f"w{result}", f"s{result}"]
        nodes.append(
            helper.make_node(
                "MatMulNBits", operands, [result], None, None, "com.microsoft", None, **sizes
            )
        )
    x = rng.standard_normal((1, int(name.split("_")[2]), 576), np.float32)
    ports = [[helper.make_tensor_value_info(port, TensorProto.FLOAT, x.shape)] for port in "xy"]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, name, ports[0], ports[1], weights)
    path = Path(tempfile.gettempdir(), f"{name}.onnx")
    save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return Case(name, path, [x])


def _cases(wanted: str) -> Iterator[Case]:
    recorded = {case.name: case for case in recorded_cases()}
    others = {path.stem: path for path in Path(os.environ["NPU_TEST_DATA"]).glob("vision/*")}
    names = [name for name in _USUAL if wanted in name]
    names = names or [name for name in sorted([*recorded, *others]) if wanted in name]
    if not names:
        raise SystemExit(f"No model has {wanted!r} in its name")
    for name in names:
        if name in recorded:
            yield recorded[name]
        else:
            yield unrecorded_case(others[name]) if name in others else _four_bit_case(name)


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
