"""Prints, as Markdown, the benchmarks whose section or case has FILTER in its name."""

import argparse
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import npu

from . import decoders, gemm, jobs, models, nir, operators, peak, scaling, targets, trees, vision


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text() if info.exists() else "", re.M)
    return found[1] if found else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument(
        "filter",
        nargs="?",
        default="",
        help="models, tflite, onnx, decoders, nir, gemm, operators, trees, vision, scaling "
        "or jobs; or part of a case's name",
    )
    parser.add_argument("--c-program", type=Path, help="jobs.c, compiled")
    arguments = parser.parse_args()

    print(f"{processor()}, {os.cpu_count()} CPUs, {platform.system()} {platform.machine()}.")
    print(
        f"npu {version('npu-runtime')} on {npu.Context().isa}, LiteRT {version('ai-edge-litert')}, "
        f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}, "
        f"NumPy {version('numpy')}, Python {platform.python_version()}."
    )
    print(f"{peak.describe()}.")
    results = models.report(arguments.filter)
    nir.report(arguments.filter)
    targets.report(results + gemm.report(arguments.filter), operators.report(arguments.filter))
    decoders.report(arguments.filter)
    trees.report(arguments.filter)
    vision.report(arguments.filter)
    scaling.report(arguments.filter)
    if arguments.filter in "jobs":
        jobs.report(arguments.c_program)


main()
