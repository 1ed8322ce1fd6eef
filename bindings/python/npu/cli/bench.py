"""npu bench."""

import argparse
import itertools
import statistics
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .._context import Context
from .._descriptor import Descriptor, is_quantized
from .._graph import Graph
from .._types import Array, spell, type_of
from ..errors import Error, invalid_argument, invalid_input
from . import options, values
from .destinations import Destination, make_room
from .documents import print_json
from .failures import Exit
from .inputs import as_inputs, find_inputs, read_sample
from .pictures import add_picture_options, given_keywords
from .samples import Sample
from .text import show, show_section, table
from .trace import ProfiledRun, number_steps, write_trace
from .wording import counted, duration, number, operator_names, quantity, shortened

SUMMARY = "times a model: latency, throughput and the slowest steps"
USAGE = "MODEL [INPUT...] [options]"
EXAMPLES = """examples:
  npu bench model.tflite --threads 4
  npu bench model.onnx photo.jpg --runs 100 --trace trace.json"""

_PROFILED_RUNS = 10
_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_SPIKE_STEPS = 100
_SPIKE_RATE = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite, .onnx, .nir or .cix file")
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="one sample, as for npu run (default: random)"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--seconds", type=values.positive_real, default=2.0, help="how long to time (default: 2)"
    )
    length.add_argument(
        "--runs", type=values.positive_count, metavar="N", help="time so many runs instead"
    )
    parser.add_argument(
        "--warmup", type=values.count, default=3, metavar="N", help="untimed runs (default: 3)"
    )
    parser.add_argument(
        "--concurrency",
        type=values.positive_count,
        default=1,
        metavar="N",
        help="callers that run the model at once (default: 1)",
    )
    parser.add_argument(
        "--top", type=values.count, default=10, metavar="N", help="steps to list (default: 10)"
    )
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write a trace for Perfetto")
    options.add_timeout(parser)
    add_picture_options(parser)
    options.add_load_options(parser)


def _made_up(index: int, tensor: Descriptor) -> Array:
    """Seeded noise. Plain integers are zeros, since they may be indices."""
    if tensor.shape is None:
        raise invalid_input(f'input {index} "{tensor.name}" has no shape; give INPUT or --shape')
    shape = [1 if size is None else size for size in tensor.shape]
    random = np.random.default_rng(index)
    if tensor.is_spike_train:
        shape[0] = tensor.shape[0] or _SPIKE_STEPS
        return (random.random(shape) < _SPIKE_RATE).astype(np.float32)
    if tensor.type in ("u8", "s8") or (tensor.type == "s16" and is_quantized(tensor)):
        limits = np.iinfo(tensor.dtype)
        return np.asarray(
            random.integers(limits.min, limits.max, shape, endpoint=True), tensor.dtype
        )
    if str(tensor.type).startswith(("f", "bf", "c")):
        return np.asarray(random.random(shape), tensor.dtype)
    return np.zeros(shape, tensor.dtype)


def _choose_inputs(
    graph: Graph, samples: list[Sample], arguments: argparse.Namespace
) -> list[Array]:
    if not samples:
        return [_made_up(index, tensor) for index, tensor in enumerate(graph.inputs)]
    if len(samples) > 1:
        raise invalid_argument(f"npu bench takes one sample, got {len(samples)}")
    _, contents = next(read_sample(samples[0], graph.inputs))
    keywords = given_keywords(arguments)
    return as_inputs(samples[0].sources, contents, graph.inputs, keywords, is_timed=True)[0]


def _time_first_run(graph: Graph, inputs: list[Array], arguments: argparse.Namespace) -> float:
    start = time.perf_counter()
    try:
        graph.run(inputs, arguments.timeout)
    except Error as error:
        if arguments.inputs:
            raise
        raise type(error)(f"{error} (the inputs were made up; give INPUT or --shape)") from error
    return time.perf_counter() - start


def _time_runs(
    graph: Graph, inputs: list[Array], arguments: argparse.Namespace
) -> tuple[list[float], float]:
    """The latency of each run, and the time that they took together."""
    numbers = itertools.count()
    stop = threading.Event()
    begun = time.perf_counter()

    def is_due() -> bool:
        if arguments.runs:
            return bool(next(numbers) < arguments.runs)
        return next(numbers) == 0 or bool(time.perf_counter() - begun < arguments.seconds)

    def call_repeatedly() -> list[float]:
        latencies = []
        while not stop.is_set() and is_due():
            start = time.perf_counter()
            graph.run(inputs, arguments.timeout)
            latencies.append(time.perf_counter() - start)
        return latencies

    with ThreadPoolExecutor(arguments.concurrency) as pool:
        try:
            others = [pool.submit(call_repeatedly) for _ in range(arguments.concurrency - 1)]
            latencies = call_repeatedly()
            latencies += [latency for other in others for latency in other.result()]
        finally:
            stop.set()
    return latencies, time.perf_counter() - begun


def _profile(
    graph: Graph, inputs: list[Array], count: int, timeout: float | None
) -> list[ProfiledRun]:
    runs = []
    with graph.job(profile=True) as job:
        job.run(inputs, timeout)  # A new job plans, which the timed runs did not have to.
        for _ in range(count):
            job.reset()
            start = time.perf_counter_ns()
            job.run(inputs, timeout)
            runs.append(ProfiledRun(start, time.perf_counter_ns(), job.profile()))
    return runs


def _slowest_steps(runs: Sequence[ProfiledRun]) -> list[dict[str, Any]]:
    """Those of the typical run: a step counts as taking no time in a run that lacks it."""
    profiles = [run.steps for run in runs]
    numbers = number_steps(runs)
    medians = {}
    for key, step in {key: step for steps in profiles for key, step in steps.items()}.items():
        figures = [(steps[key].seconds, steps[key].macs) for steps in profiles if key in steps]
        if 2 * len(figures) >= len(runs):
            figures += [(0, 0)] * (len(runs) - len(figures))
            seconds, macs = np.median(figures, axis=0)
            medians[key] = step, seconds, macs
    total = sum(seconds for _, seconds, _ in medians.values())
    rows = [
        {
            "step": numbers.get(key),
            "op": operator_names(step),
            "kernel": step.kernel,
            "device": step.device,
            "name": step.name,
            "seconds": seconds,
            "share": seconds / total,
            "macs": round(macs),
            "gops": 2 * macs / seconds / 1e9,
        }
        for key, (step, seconds, macs) in medians.items()
    ]
    return sorted(rows, key=lambda row: -row["seconds"])


def _measure(arguments: argparse.Namespace) -> dict[str, Any]:
    context = Context(threads=arguments.threads)
    start = time.perf_counter()
    with options.load_graph(arguments.model, arguments, context=context) as graph:
        load_seconds = time.perf_counter() - start
        samples = find_inputs(graph.inputs, arguments) if arguments.inputs else []
        inputs = _choose_inputs(graph, samples, arguments)
        if arguments.trace:
            read = [source.path for sample in samples for source in sample.sources]
            make_room([Destination(arguments.trace)], graph, read)
        first_seconds = _time_first_run(graph, inputs, arguments)
        for _ in range(arguments.warmup):
            graph.run(inputs, arguments.timeout)
        latencies, seconds = _time_runs(graph, inputs, arguments)
        runs = _profile(graph, inputs, min(len(latencies), _PROFILED_RUNS), arguments.timeout)
    if arguments.trace:
        write_trace(arguments.trace, arguments.model, runs)
    latency = {name: np.percentile(latencies, rank) for name, rank in _PERCENTILES.items()}
    macs = statistics.median_low(run.profile.macs for run in runs)
    return {
        "model": arguments.model,
        "device": graph.device,
        "threads": context.threads,
        "isa": context.isa,
        "inputs": [
            {"name": tensor.name, "type": type_of(array.dtype), "shape": array.shape}
            for tensor, array in zip(graph.inputs, inputs, strict=True)
        ],
        "inputs_are_random": not arguments.inputs,
        "load_seconds": load_seconds,
        "first_run_seconds": first_seconds,
        "runs": len(latencies),
        "concurrency": arguments.concurrency,
        "latency_seconds": latency | {"mean": np.mean(latencies)},
        "runs_per_second": len(latencies) / seconds,
        "macs": macs,
        "gops": 2 * macs * len(latencies) / seconds / 1e9,
        "slowest_steps": _slowest_steps(runs)[: arguments.top],
        "trace": arguments.trace and str(arguments.trace),
    }


def _show(result: dict[str, Any]) -> None:
    inputs = ", ".join(spell(each["type"], each["shape"]) for each in result["inputs"])
    latency = ", ".join(f"{name} {duration(s)}" for name, s in result["latency_seconds"].items())
    work = f"; {quantity(result['macs'])} MACs each, {number(result['gops'])} GOPS"
    rows = {
        "Model": result["model"],
        "Device": f"{result['device']}; {counted(result['threads'], 'thread')}, {result['isa']}",
        "Inputs": inputs + " (random)" * result["inputs_are_random"],
        "Start": f"load {duration(result['load_seconds'])}, "
        f"first run {duration(result['first_run_seconds'])}",
        "Timed": f"{counted(result['runs'], 'run')}, {result['concurrency']} at a time",
        "Latency": latency,
        "Throughput": f"{number(result['runs_per_second'])} runs/s{work * (result['macs'] > 0)}",
        "Trace": result["trace"] and f"{result['trace']}, for https://ui.perfetto.dev",
    }
    show(*table(["", ""], [row for row in rows.items() if row[1]]))
    steps = [
        (
            "" if row["step"] is None else row["step"],
            *(duration(row["seconds"]), f"{row['share']:.1%}"),
            *(f"{row['gops']:.1f}" if row["macs"] else "", row["op"], row["kernel"]),
            shortened(row["name"]),
        )
        for row in result["slowest_steps"]
    ]
    headings = [">step", ">time", ">share", ">GOPS", "operator", "kernel", "output"]
    show_section("Slowest steps", table(headings, steps))


def execute(arguments: argparse.Namespace) -> Exit:
    (print_json if arguments.json else _show)(_measure(arguments))
    return Exit.SUCCESS
