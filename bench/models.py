"""Whole models beside LiteRT with XNNPACK. A run sets the inputs, runs and reads the outputs."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

import npu

from .measure import ROOT, THREADS, Work, interleaved, print_table


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    inputs: list[NDArray[Any]]


def _cases(wanted: str) -> list[Case]:
    def chosen(name: str) -> bool:
        return wanted in f"models/{name}" and not name.endswith(".inner")

    data = os.environ.get("NPU_TEST_DATA")
    if not data:
        digits = Case("digits", ROOT / "examples/digits.tflite", [np.zeros((1, 8, 8, 1), np.int8)])
        return [digits] if chosen(digits.name) else []
    cases = []
    for path in sorted(Path(data).glob("models/*/model.tflite")):
        if chosen(path.parent.name):
            count = len(list(path.parent.glob("input_*.npy")))
            inputs = [np.load(path.parent / f"input_{index}.npy") for index in range(count)]
            cases.append(Case(path.parent.name, path, inputs))
    return cases


def _ours(case: Case, threads: int) -> Work:
    graph = npu.load(case.path, threads=threads)
    return lambda: graph.run(case.inputs)


def _litert(case: Case, threads: int) -> Work:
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


def _cells(case: Case, threads: int) -> list[str]:
    runnable = {}
    for name, prepare in {"npu": _ours, "LiteRT": _litert}.items():
        try:
            work = prepare(case, threads)
            work()
            runnable[name] = work
        except (npu.Error, RuntimeError, ValueError) as error:
            if threads == THREADS[0]:
                print(f"{name} refuses {case.name}: {str(error).splitlines()[0]}", file=sys.stderr)
    seconds = dict(zip(runnable, interleaved(list(runnable.values()), threads), strict=True))
    times = [f"{seconds[name] * 1e3:.3f}" if name in seconds else "-" for name in ("npu", "LiteRT")]
    return [*times, f"{seconds['LiteRT'] / seconds['npu']:.2f}" if len(seconds) == 2 else "-"]


def report(wanted: str) -> None:
    if cases := _cases(wanted):
        print_table(
            "Median milliseconds on 1 and 2 threads. A ratio above 1 means that npu is faster.",
            ["Model", *(f"{name} ({n})" for n in THREADS for name in ("npu", "LiteRT", "Ratio"))],
            ([case.name, *(cell for n in THREADS for cell in _cells(case, n))] for case in cases),
        )
