"""Looks for cliffs: each operator by itself beside ONNX Runtime, at two sizes, on one thread."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import npu

from .measure import Work, print_table
from .operator_cases import Array, Case, Fed, cases

_SIZE = 1 << 16
_GROWTH = 4
_ROUNDS = 3
_BLOCK_SECONDS = 0.004
LEAST_RATIO = 0.5
# The larger size may leave a cache that the smaller one fits.
MOST_GROWTH = 2


@dataclass(frozen=True)
class Timing:
    name: str
    ours: float
    theirs: float
    # It is the larger size's time over the smaller one's, for each unit of work.
    growth: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def build(case: Case) -> tuple[bytes, dict[str, Array]]:
    """Returns the model of a case, and its inputs."""
    given = {f"x{index}": x for index, x in enumerate(case.inputs)}
    feeds = {name: x.array for name, x in given.items() if isinstance(x, Fed)}
    domain, _, operator = case.operator.rpartition(".")
    outputs = [f"y{index}" for index in range(case.outputs)]
    names = ["" if x is None else name for name, x in given.items()]
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, domain=domain, **case.attributes)],
        case.operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in given.items()
            if x is not None and name not in feeds
        ],
    )
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString(), feeds


def _ours(case: Case) -> Work:
    model, feeds = build(case)
    graph = npu.load(model, threads=1)
    return lambda: graph.run(feeds)


def _theirs(case: Case) -> Work:
    model, feeds = build(case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def _least_seconds(contenders: list[Work]) -> list[float]:
    least = [float("inf")] * len(contenders)
    for _ in range(_ROUNDS):
        for index, work in enumerate(contenders):
            end = time.perf_counter() + _BLOCK_SECONDS
            while (start := time.perf_counter()) < end:
                work()
                least[index] = min(least[index], time.perf_counter() - start)
    return least


def timings(wanted: str) -> Iterator[Timing]:
    for small, large in zip(cases(_SIZE), cases(_SIZE * _GROWTH), strict=True):
        name = f"{large.operator}: {large.shape}"
        if wanted in f"operators/{name}":
            before, ours, theirs = _least_seconds([_ours(small), _ours(large), _theirs(large)])
            yield Timing(name, ours, theirs, ours / before / _GROWTH)


def report(wanted: str) -> list[Timing]:
    found = sorted(timings(wanted), key=lambda timing: timing.ratio)
    if found:
        cliffs = [t for t in found[10:] if t.ratio < LEAST_RATIO or t.growth > MOST_GROWTH]
        print_table(
            f"Single operators, in least milliseconds on one thread. The {len(found)} cases have a "
            f"geometric mean ratio of {geometric_mean(t.ratio for t in found):.2f}. These are the "
            f"ten lowest, and any below {LEAST_RATIO} or with a growth above {MOST_GROWTH}.",
            ["Case", "npu (ms)", "ONNX Runtime (ms)", "Ratio", "Growth"],
            (
                [
                    t.name,
                    f"{t.ours * 1e3:.3f}",
                    f"{t.theirs * 1e3:.3f}",
                    f"{t.ratio:.2f}",
                    f"{t.growth:.1f}",
                ]
                for t in (*found[:10], *cliffs)
            ),
        )
    return found
