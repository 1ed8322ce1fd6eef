"""Timing and tables."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
THREADS = (1, 2)

_ROUNDS = 7
_BLOCK_SECONDS = 0.1
# Longer than XNNPACK's and OpenBLAS's idle workers spin.
_PAUSE_SECONDS = 0.12

Work = Callable[[], object]


@dataclass
class Result:
    """One case's median seconds by count of threads. A runtime that refuses it has none."""

    name: str
    peer: str
    float_macs: int = 0
    integer_macs: int = 0
    ours: dict[int, float] = field(default_factory=dict)
    # For a float model, these are of the faster of its peer and OpenVINO.
    theirs: dict[int, float] = field(default_factory=dict)
    is_float: bool = False

    def ratio(self, threads: int) -> float:
        """0 if only the peer runs it."""
        return self.theirs[threads] / self.ours[threads] if threads in self.ours else 0


def _block(work: Work) -> list[float]:
    work()  # Wakes the workers and fills the caches.
    times: list[float] = []
    end = time.perf_counter() + _BLOCK_SECONDS
    while (start := time.perf_counter()) < end or not times:
        work()
        times.append(time.perf_counter() - start)
    return times


def interleaved(contenders: Sequence[Work], threads: int) -> list[float]:
    """Each contender's median seconds. They take turns, so a noisy spell falls on all alike."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(_ROUNDS):
        for work, samples in zip(contenders, times, strict=True):
            if threads > 1:
                time.sleep(_PAUSE_SECONDS)
            samples += _block(work)
    return [median(samples) for samples in times]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row as it comes."""

    def line(cells: Sequence[str]) -> None:
        rest = (cell.rjust(len(name)) for cell, name in zip(cells[1:], header[1:], strict=True))
        print(f"| {cells[0]:44} | {' | '.join(rest)} |", flush=True)

    print(f"\n{title}\n")
    line(header)
    line(["-" * 44, *(":".rjust(len(name), "-") for name in header[1:])])
    for row in rows:
        line(row)
