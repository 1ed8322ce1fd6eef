"""The recorded models, and one run of a model on each runtime with its default settings.

A run sets the inputs, runs and reads the outputs. A peer is imported only when it is needed, since
that is slow under emulation.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npu

from .measure import Work


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    inputs: list[NDArray[Any]]

    @property
    def is_float(self) -> bool:
        return not re.search(r"int8|int16|qdq|dynamic|yolo26|yamnet", self.name)


def recorded_cases(kind: str = "*") -> Iterator[Case]:
    data = os.environ.get("NPU_TEST_DATA")
    for path in sorted(Path(data).glob(f"models/*/model.{kind}")) if data else []:
        if not path.parent.name.endswith(".inner"):
            count = len(list(path.parent.glob("input_*.npy")))
            inputs = [np.load(path.parent / f"input_{index}.npy") for index in range(count)]
            yield Case(path.parent.name, path, inputs)


def unrecorded_case(path: Path) -> Case:
    """Noise stands for the picture of a model that has no recorded input."""
    with npu.load(path, threads=1) as graph:
        [port] = graph.inputs
    if port.shape is None or None in port.shape:
        raise SystemExit(f"{path.name} has no fixed input shape")
    noise = np.random.default_rng(0).random([size or 0 for size in port.shape])
    return Case(
        path.stem, path, [(noise if port.type == "f32" else noise * 127).astype(port.dtype)]
    )


def dynamic_range_detectors() -> Iterator[Case]:
    """They have no recording, since they magnify one rounding."""
    data = os.environ.get("NPU_TEST_DATA")
    return map(unrecorded_case, sorted(Path(data).glob("vision/yolo*.tflite")) if data else [])


def run_ours(case: Case, threads: int) -> Work:
    graph = npu.load(case.path, threads=threads)
    return lambda: graph.run(case.inputs)


def _litert(case: Case, threads: int) -> Work:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(case.path), num_threads=threads)
    feeds = []
    for detail, data in zip(interpreter.get_input_details(), case.inputs, strict=True):
        if tuple(detail["shape"]) != data.shape:
            interpreter.resize_tensor_input(detail["index"], data.shape)
        feeds.append((detail["index"], data))
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> object:
        for index, data in feeds:
            interpreter.set_tensor(index, data)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def _onnx_runtime(case: Case, threads: int) -> Work:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(case.path, options, providers=["CPUExecutionProvider"])
    feeds = {port.name: x for port, x in zip(session.get_inputs(), case.inputs, strict=True)}
    return lambda: session.run(None, feeds)


def openvino(case: Case, threads: int) -> Work:
    """It is held to f32, where its default on some CPUs would be bf16."""
    from openvino import Core

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = Core().compile_model(case.path, "CPU", settings).create_infer_request()
    return lambda: request.infer(case.inputs, share_inputs=True)


PEERS: dict[str, tuple[str, Callable[[Case, int], Work]]] = {
    "tflite": ("LiteRT", _litert),
    "onnx": ("ONNX Runtime", _onnx_runtime),
}
