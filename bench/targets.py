"""The project's targets for speed, each with its figure and whether it is met.

A target is left out unless all of its cases were run.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

import npu

from . import gemm, models, operators, runtimes, startup
from .measure import THREADS, Result, interleaved, print_table

_MOBILENET_V2 = "mobilenet_v2_1.0_224_int8_perchannel"
_INTEGER_VISION = (
    "mobilenet_v1_0.75_192_uint8",
    "mobilenet_v2_1.0_224_uint8_toco",
    "ssd_mobilenet_v1_coco_uint8_postprocess",
    "movenet_lightning_int8",
)
_MLPERF_TINY = tuple(f"mlperf_tiny_{task}_int8" for task in ("ad", "ic_resnet8", "kws", "vww"))
_BATCHED = "mlperf_tiny_vww_int8"
_BATCH = 10


@dataclass(frozen=True)
class _Row:
    work: str
    against: str
    target: float
    # One for each count of threads, or None where it does not apply.
    figures: Sequence[float | None]
    is_limit: bool = False

    def cells(self) -> list[str]:
        met = all(
            figure <= self.target if self.is_limit else figure >= self.target
            for figure in self.figures
            if figure is not None
        )
        target = f"{'at most' if self.is_limit else 'at least'} {self.target:g}"
        figures = ("-" if figure is None else f"{figure:.2f}" for figure in self.figures)
        return [self.work, self.against, target, *figures, "yes" if met else "NO"]


def _peer_rows(results: dict[str, Result]) -> Iterator[_Row]:
    def row(
        work: str,
        names: Sequence[str],
        target: float,
        combine: Callable[[list[float]], float] = geometric_mean,
    ) -> Iterator[_Row]:
        if names and all(name in results and results[name].theirs for name in names):
            peers = {results[name].peer for name in names}
            figures = [combine([results[name].ratio(n) for name in names]) for n in THREADS]
            yield _Row(
                work, peers.pop() if len(peers) == 1 else "the fastest peer", target, figures
            )

    tflite, onnx = models.names("tflite"), models.names("onnx")
    for name in (name for name in tflite if name.startswith("yolo")):
        yield from row(name, [name], 1.2)
    for case in runtimes.dynamic_range_detectors():
        yield from row(case.name, [case.name], 1.4)
    yield from row(_MOBILENET_V2, [_MOBILENET_V2], 1.8)
    for name in _INTEGER_VISION:
        yield from row(name, [name], 1.5)
    yield from row("MLPerf Tiny int8, the lowest", _MLPERF_TINY, 1.2, min)
    if all(name in results for name in (*tflite, *onnx)):
        floats = [name for name, result in results.items() if result.is_float]
        yield from row(f"{len(floats)} float cases, geometric mean", floats, 1.7)
        yield from row(f"{len(floats)} float cases, the lowest", floats, 1.15, min)
    yield from row("gemm, 256 to 2048, the lowest", gemm.NAMES, 1.0, min)
    if all(name in results for name in (*tflite, *onnx)):
        compared = [result for result in results.values() if result.theirs]
        worst = min(compared, key=lambda result: min(map(result.ratio, THREADS)))
        yield from row(f"All, the lowest: {worst.name}", [r.name for r in compared], 1.0, min)


def _startup_rows(case: runtimes.Case) -> Iterator[_Row]:
    pairs = [startup.costs(case.path, case.path.with_name("input_0.npy"), n) for n in THREADS]
    times = [theirs.seconds / ours.seconds for ours, theirs in pairs]
    yield _Row("MobileNetV2 int8: load and first run", "LiteRT", 1.0, times)
    sizes = [theirs.kib / ours.kib for ours, theirs in pairs]
    yield _Row("MobileNetV2 int8: peak memory", "LiteRT", 1.0, sizes)


def _speedup(case: runtimes.Case) -> float:
    """Timed afresh, since the two must take turns to be compared."""
    one, two = interleaved([runtimes.run_ours(case, threads) for threads in (1, 2)], threads=2)
    return one / two


def _batch_growth(case: runtimes.Case, threads: int) -> tuple[float, float]:
    """The time and the working memory of a batch, over those of one sample."""
    one, many = case.inputs, [np.repeat(x, _BATCH, axis=0) for x in case.inputs]
    with npu.load(case.path, threads=threads) as graph, graph.job() as job, graph.job() as other:
        seconds = interleaved([lambda: job.run(one), lambda: other.run(many)], threads)
        arenas = [graph.profile(inputs).arena_size for inputs in (one, many)]
    return seconds[1] / seconds[0], arenas[1] / arenas[0]


def _scaling_rows(cases: dict[str, runtimes.Case]) -> Iterator[_Row]:
    if case := cases.get(_MOBILENET_V2):
        yield from _startup_rows(case)
        yield _Row("MobileNetV2 int8: speed", "1 thread", 1.8, [None, _speedup(case)])
    tiny = [case for name, case in cases.items() if name.startswith(("mlperf_tiny", "mnist"))]
    if tiny:
        speedup, name = min((_speedup(case), case.name) for case in tiny)
        yield _Row(f"Tiny, the lowest: {name}", "1 thread", 1.0, [None, speedup])
    if case := cases.get(_BATCHED):
        growths = zip(*(_batch_growth(case, threads) for threads in THREADS), strict=True)
        for what, figures in zip(("time", "memory"), growths, strict=True):
            yield _Row(f"{_BATCHED}, batch {_BATCH}: {what}", "batch 1", _BATCH, figures, True)


def _operator_rows(timings: Sequence[operators.Timing]) -> Iterator[_Row]:
    if timings:
        worst = min(timings, key=lambda timing: timing.ratio)
        work = f"{len(timings)} single operators, the lowest"
        yield _Row(work, "ONNX Runtime", operators.LEAST_RATIO, [worst.ratio, None])


def report(results: Sequence[Result], timings: Sequence[operators.Timing]) -> None:
    by_name = {result.name: result for result in results}
    cases = {case.name: case for case in runtimes.recorded_cases() if case.name in by_name}
    if rows := [*_peer_rows(by_name), *_operator_rows(timings), *_scaling_rows(cases)]:
        print_table(
            "Targets. Against a peer, a figure is its time or memory over ours.",
            ["Work", "Compared with", "Target figure", *(f"Figure ({n})" for n in THREADS), "Met"],
            (row.cells() for row in rows),
        )
