"""The machine's peak rates of multiply-adds, from the loops in peak.c."""

import ctypes
import functools
import itertools
import os
import platform
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .measure import ROOT, THREADS, Result

_ROUNDS = 1_000_000
_ATTEMPTS = 50


class Peak(NamedTuple):
    """Multiply-adds a second."""

    floats: float
    integers: float


@functools.cache
def _loops() -> ctypes.CDLL:
    library = ROOT / "build/bench-peak.so"
    library.parent.mkdir(exist_ok=True)
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    flags = ["-O2", native, "-ffp-contract=fast", "-shared", "-fPIC"]
    source = Path(__file__).with_suffix(".c")
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def _best_rate(name: str, threads: int) -> float:
    loop = _loops()[name]
    loop.argtypes, loop.restype = [ctypes.c_int64], ctypes.c_int64
    rates = []
    # The loops are so short that the scheduler may else leave the threads on one core.
    cores = itertools.cycle(os.sched_getaffinity(0))
    with ThreadPoolExecutor(
        threads, initializer=lambda: os.sched_setaffinity(0, {next(cores)})
    ) as executor:
        for _ in range(_ATTEMPTS):
            start = time.perf_counter()
            done: int = sum(executor.map(loop, [_ROUNDS] * threads))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)


@functools.cache
def measured(threads: int) -> Peak:
    return Peak(*(_best_rate(f"{kind}_multiply_adds", threads) for kind in ("float", "integer")))


def describe() -> str:
    return "Measured peaks, in GMAC/s of floats and of integers: " + "; ".join(
        f"{measured(n).floats / 1e9:.0f} and {measured(n).integers / 1e9:.0f} ({n})"
        for n in THREADS
    )


def share(result: Result, threads: int) -> str:
    """Of the model's own multiply-adds, so a kernel that needs fewer can pass 100%."""
    peak = measured(threads)
    least_seconds = result.float_macs / peak.floats + result.integer_macs / peak.integers
    return f"{least_seconds / result.ours[threads]:.0%}" if least_seconds else "-"
