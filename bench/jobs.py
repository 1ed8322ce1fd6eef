"""What a server needs beside speed: cheap calls, prompt cancels and flat memory."""

import resource
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

import npu

from .measure import ROOT, Work, interleaved, print_table

FIXTURES = ROOT / "tests/data"


def _call_microseconds() -> float:
    graph = npu.load(FIXTURES / "add.tflite", threads=1)
    inputs = [np.ones(4, np.float32)] * 2

    def thousand_calls() -> None:
        for _ in range(1000):
            graph.run(inputs)

    return interleaved([thousand_calls], threads=1)[0] * 1e3


def _cancel_milliseconds() -> list[float]:
    job = npu.load(FIXTURES / "slow.tflite", threads=2).job()
    job.set_input(0, np.zeros((1, 2048, 2048, 1), np.float32))
    delays = []
    with ThreadPoolExecutor(1) as executor:
        for attempt in range(20):
            run = executor.submit(job.run)
            time.sleep((50 + attempt) / 1000)
            start = time.perf_counter()
            job.cancel()
            if not isinstance(error := run.exception(), npu.CancelledError):
                raise RuntimeError("the run was not cancelled") from error
            delays.append((time.perf_counter() - start) * 1e3)
    return delays


def _resident_kib() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 1024


def _growth_kib(work: Work, count: int) -> int:
    for _ in range(count // 10):  # Lets the allocators reach their working size.
        work()
    before = _resident_kib()
    for _ in range(count):
        work()
    return _resident_kib() - before


def _rows(c_program: Path | None) -> Iterator[Sequence[str]]:
    if c_program:
        lines = subprocess.check_output([c_program], cwd=FIXTURES, text=True).splitlines()
        yield from (line.split("\t") for line in lines)
    yield "Python: graph.run on one operator", f"{_call_microseconds():.2f} µs", "5 µs"
    delays = _cancel_milliseconds()
    yield "Python: cancel inside one operator, median", f"{median(delays):.2f} ms", "10 ms"
    yield "Python: cancel, worst of 20", f"{max(delays):.2f} ms", "10 ms"
    path, inputs = FIXTURES / "block.tflite", [np.zeros((1, 9, 7, 8), np.uint8)]
    graph = npu.load(path, threads=2)
    growth = _growth_kib(lambda: graph.run(inputs), 100_000)
    yield "Python: memory growth, 100,000 runs", f"{growth} KiB", "flat"
    growth = _growth_kib(lambda: npu.load(path, threads=2).run(inputs), 1000)
    yield "Python: memory growth, 1,000 loads", f"{growth} KiB", "flat"


def report(c_program: Path | None) -> None:
    print_table(
        "Calls, cancels and resident memory.", ["Figure", "Measured", "Target"], _rows(c_program)
    )
