"""Whole models beside LiteRT with XNNPACK or ONNX Runtime, and float ones beside OpenVINO too."""

import sys
from collections.abc import Iterator

import numpy as np

import npu

from . import peak, published
from .measure import ROOT, THREADS, Result, interleaved, print_table
from .runtimes import PEERS, Case, dynamic_range_detectors, openvino, recorded_cases, run_ours

_PUBLISHED = {
    "resnet18": (published.resnet18, published.image(0)),
    "resnet18_qdq": (published.resnet18_qdq, published.image(0)),
    "resnet18_qdq_u8": (published.resnet18_qdq_u8, published.image(0)),
    "minilm_16_tokens": (published.minilm, published.tokens(16)),
    "minilm_128_tokens": (published.minilm, published.tokens(128)),
    "minilm_dynamic_128_tokens": (published.minilm_dynamic, published.tokens(128)),
}


def names(kind: str) -> list[str]:
    return [*(case.name for case in recorded_cases(kind)), *(_PUBLISHED if kind == "onnx" else ())]


def _cases(kind: str, wanted: str) -> Iterator[Case]:
    def chosen(name: str) -> bool:
        return wanted in f"models/{kind}/{name}"

    if not names(kind) and chosen("digits"):
        yield Case("digits", ROOT / "examples/digits.tflite", [np.zeros((1, 8, 8, 1), np.int8)])
    yield from (case for case in recorded_cases(kind) if chosen(case.name))
    if kind == "tflite":
        yield from (case for case in dynamic_range_detectors() if chosen(case.name))
    for name, (fetch, named_inputs) in _PUBLISHED.items():
        if kind == "onnx" and chosen(name):
            try:
                yield Case(name, fetch(), list(named_inputs.values()))
            except published.UnavailableError as error:
                print(f"Leaving out {name}: {error}", file=sys.stderr)


def _count_macs(case: Case, result: Result) -> None:
    with npu.load(case.path, threads=1) as graph:
        steps = list(graph.profile(case.inputs))
    result.float_macs = sum(step.macs for step in steps if "f32" in step.kernel)
    result.integer_macs = sum(step.macs for step in steps) - result.float_macs


def _cells(case: Case, kind: str, threads: int, result: Result) -> list[str]:
    peer, prepare_peer = PEERS[kind]
    runnable = {}
    contenders = {"npu": run_ours, peer: prepare_peer}
    if case.is_float:
        contenders["OpenVINO"] = openvino
    for name, prepare in contenders.items():
        try:
            work = prepare(case, threads)
            work()
            runnable[name] = work
        except (npu.Error, RuntimeError, ValueError) as error:
            if threads == THREADS[0]:
                print(f"{name} refuses {case.name}: {str(error).splitlines()[0]}", file=sys.stderr)
    seconds = dict(zip(runnable, interleaved(list(runnable.values()), threads), strict=True))
    if theirs := [time for name, time in seconds.items() if name != "npu"]:
        result.theirs[threads] = min(theirs)
    if "npu" in seconds:
        result.ours[threads] = seconds["npu"]
        _count_macs(case, result)
    return [
        *(
            f"{seconds[name] * 1e3:.3f}" if name in seconds else "-"
            for name in ("npu", peer, "OpenVINO")
        ),
        f"{result.ratio(threads):.2f}" if theirs and "npu" in seconds else "-",
        peak.share(result, threads) if "npu" in seconds else "-",
    ]


def report(wanted: str) -> list[Result]:
    results = []

    def row(case: Case, kind: str) -> list[str]:
        results.append(result := Result(case.name, PEERS[kind][0], is_float=case.is_float))
        return [case.name, *(cell for n in THREADS for cell in _cells(case, kind, n, result))]

    for kind, (peer, _) in PEERS.items():
        if cases := list(_cases(kind, wanted)):
            columns = ("npu", peer, "OpenVINO", "Ratio", "Of peak")
            print_table(
                "Median milliseconds on 1 and 2 threads. The ratio is the faster peer's over ours.",
                ["Model", *(f"{name} ({n})" for n in THREADS for name in columns)],
                (row(case, kind) for case in cases),
            )
    return results
