"""Generation beside onnxruntime-genai and the ONNX Runtime that it needs. Processes take turns.

The ONNX Runtime of the other benchmarks cannot load the quantized Whisper.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import exports
from .measure import ROOT, THREADS, print_table
from .published import UnavailableError

_ROUNDS = 3
# On a virtual machine a load takes twice as long if the host has taken the free pages back.
_LOADS = 7
_NEW_TOKENS = 24
_SHORT, _PREFILL, _LONG = 16, 128, 1024
# Longer than idle workers spin.
_PAUSE_SECONDS = 0.15
_PEER_NAMES = {"onnxruntime": "ONNX Runtime", "onnxruntime_genai": "onnxruntime-genai"}

Figures = dict[str, float]


@dataclass(frozen=True)
class _Case:
    name: str
    make: Callable[[], Path]
    peer: str
    # It is for the time of a token after a short prompt.
    target: float


def _smollm2() -> Path:
    return exports.optimum(exports.SMOLLM2) / "model.onnx"


_CASES = (
    _Case(
        "SmolLM2 int4 from genai", lambda: exports.genai(exports.SMOLLM2), "onnxruntime_genai", 1.3
    ),
    _Case("SmolLM2 4-bit", lambda: exports.four_bit(_smollm2()), "onnxruntime", 1.5),
    _Case("SmolLM2 int8", lambda: exports.int8(_smollm2()), "onnxruntime", 1.8),
    _Case(
        "Whisper-tiny int8",
        lambda: exports.int8(exports.whisper() / "decoder_model_merged.onnx"),
        "onnxruntime",
        1.5,
    ),
)


class _Process:
    def __init__(self, stack: ExitStack, runtime: str, path: Path, threads: int) -> None:
        command = [sys.executable, "-m", "bench.decoding", runtime, str(path), str(threads)]
        self._process = stack.enter_context(
            subprocess.Popen(
                command,
                cwd=ROOT,
                env=exports.environment_with("genai"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        self.loaded = self._answer()

    def generate(self, prompt: int) -> Figures:
        time.sleep(_PAUSE_SECONDS)
        print(prompt, _NEW_TOKENS, file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Figures:
        assert self._process.stdout is not None
        figures: Figures = json.loads(self._process.stdout.readline())
        return figures


def _loads(case: _Case, path: Path, threads: int) -> list[Figures]:
    """Each is a median, so that it does not matter who had to read the file from the disk."""

    def load(runtime: str) -> Figures:
        with ExitStack() as stack:
            return _Process(stack, runtime, path, threads).loaded

    rounds = [[load(runtime) for runtime in ("npu", case.peer)] for _ in range(_LOADS)]
    return [
        {key: median(each[key] for each in own) for key in own[0]}
        for own in zip(*rounds, strict=True)
    ]


def _race(case: _Case, path: Path, threads: int) -> list[Figures]:
    """Our figures and the peer's: seconds, and KiB."""
    both = _loads(case, path, threads)
    with ExitStack() as stack:
        processes = [_Process(stack, runtime, path, threads) for runtime in ("npu", case.peer)]
        for prompt in (_SHORT,) if "Whisper" in case.name else (_SHORT, _PREFILL, _LONG):
            count = _ROUNDS if prompt == _LONG else 2 * _ROUNDS + 1
            rounds = [[process.generate(prompt) for process in processes] for _ in range(count)]
            for figures, own in zip(both, zip(*rounds, strict=True), strict=True):
                figures |= {f"{key} {prompt}": median(each[key] for each in own) for key in own[0]}
        return both


def _rows(case: _Case, path: Path) -> Iterator[list[str]]:
    races = [_race(case, path, threads) for threads in THREADS]

    def row(work: str, key: str, target: float, unit: float = 1e-3) -> list[str]:
        ratios = [theirs[key] / ours[key] for ours, theirs in races]
        cells = [
            cell
            for both, ratio in zip(races, ratios, strict=True)
            for cell in (
                *(
                    f"{figures[key] / unit:.{1 if figures[key] < 100 * unit else 0}f}"
                    for figures in both
                ),
                f"{ratio:.2f}",
            )
        ]
        return [
            f"{case.name}: {work}",
            _PEER_NAMES[case.peer],
            *cells,
            f"{target:g}",
            "yes" if min(ratios) >= target else "NO",
        ]

    yield row("a token", f"token {_SHORT}", case.target)
    if "Whisper" in case.name:
        yield row("the first token", f"first {_SHORT}", case.target)
    else:
        yield row(f"a token after {_LONG:,}", f"token {_LONG}", case.target)
        yield row(f"prefill of {_PREFILL}", f"first {_PREFILL}", 1.3)
        yield row(f"prefill of {_LONG:,}", f"first {_LONG}", 1.3)
    yield row("load", "load", 1)
    yield row("memory (MB)", f"held {_SHORT}", 1, 1e3 / 1.024)
    data = path.with_name(path.name + ".data")
    kib = (path.stat().st_size + (data.stat().st_size if data.exists() else 0)) / 1024
    peaks = [ours["load_peak"] / kib for ours, _ in races]
    cells = [cell for peak in peaks for cell in (f"{peak:.2f}", "-", "-")]
    yield [
        f"{case.name}: load's peak over the file",
        "-",
        *cells,
        "at most 1.25",
        "yes" if max(peaks) <= 1.25 else "NO",
    ]


def report(wanted: str) -> None:
    def rows() -> Iterator[list[str]]:
        for case in cases:
            try:
                yield from _rows(case, case.make())
            except UnavailableError as error:
                print(f"Leaving out {case.name}: {error}", file=sys.stderr)

    if cases := [case for case in _CASES if wanted in f"decoders/{case.name}"]:
        columns = (f"{name} ({n})" for n in THREADS for name in ("npu", "Peer", "Ratio"))
        print_table(
            "Decoders, in median milliseconds on 1 and 2 threads. A ratio is the peer's over ours.",
            ["Work", "Compared with", *columns, "Target", "Met"],
            rows(),
        )
