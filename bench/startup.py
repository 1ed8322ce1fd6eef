"""What a fresh process pays to load a TFLite model and run it once, imports apart.

As a program, `python -m bench.startup RUNTIME MODEL INPUT.npy THREADS` prints one such cost.
"""

import importlib
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from .measure import ROOT

_PROCESSES = 7


class Cost(NamedTuple):
    seconds: float
    # The peak of resident memory, less what was resident before.
    kib: float


def _npu(module: Any, path: str, x: object, threads: int) -> object:
    graph = module.load(path, threads=threads)
    return graph, graph.run([x])


def _litert(module: Any, path: str, x: object, threads: int) -> object:
    interpreter = module.Interpreter(model_path=path, num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter, interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


_RUNTIMES = {"npu": _npu, "ai_edge_litert.interpreter": _litert}


def status_kib(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _measure_here(runtime: str, path: str, input_path: str, threads: str) -> Cost:
    module, x = importlib.import_module(runtime), np.load(input_path)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, start = status_kib("VmRSS"), time.perf_counter()
    _kept = _RUNTIMES[runtime](module, path, x, int(threads))
    return Cost(time.perf_counter() - start, status_kib("VmHWM") - before)


def costs(path: Path, input_path: Path, threads: int) -> list[Cost]:
    """The medians for npu and for LiteRT, whose processes take turns."""

    def once(runtime: str) -> Cost:
        command = [sys.executable, "-m", __name__, runtime, path, input_path, str(threads)]
        done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"{runtime} did not run {path}:\n{done.stderr}")
        return Cost(*map(float, done.stdout.split()))

    rounds = [[once(runtime) for runtime in _RUNTIMES] for _ in range(_PROCESSES)]
    return [
        Cost(median(cost.seconds for cost in each), median(cost.kib for cost in each))
        for each in zip(*rounds, strict=True)
    ]


if __name__ == "__main__":
    print(*_measure_here(*sys.argv[1:]))
