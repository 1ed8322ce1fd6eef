"""Paths and small tools that the tests share."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

DATA = Path(__file__).resolve().parents[1] / "data"
SHARED = Path(os.environ["NPU_TEST_DATA"]) if os.environ.get("NPU_TEST_DATA") else None

# Only a test that is already failing waits this long.
PATIENCE = 60


def floats(*values):
    return np.array(values, np.float32)


def block_tensors():
    """The arrays of block.tflite by name, each with its scale and zero point."""
    tensors = {}
    for line in (DATA / "block" / "tensors.txt").read_text().splitlines():
        name, kind, shape, scale, zero_point = line.split()
        array = np.fromfile(DATA / "block" / f"{name}.bin", {"u8": "u1", "s32": "<i4"}[kind])
        quantization = {"scale": float(scale), "zero_point": int(zero_point)}
        tensors[name] = array.reshape([int(size) for size in shape.split(",")]), quantization
    return tensors


BLOCK = DATA / "block.tflite"
BLOCK_INPUT = block_tensors()["input"][0]
BLOCK_OUTPUT = block_tensors()["output"][0]

# endless.tflite never returns for the first, and returns the second at once.
FOREVER = floats(1)
AT_ONCE = floats(-1)


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def run_script(script, stderr=""):
    """Runs Python code in a process of its own, which must end cleanly. Returns what it printed."""
    prelude = "import os, sys, threading, time, numpy as np, npu\nfrom helpers import *\n"
    result = subprocess.run(
        [
            sys.executable,
            "-W",
            "ignore::DeprecationWarning",
            "-c",
            prelude + textwrap.dedent(script),
        ],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (result.returncode, result.stderr) == (0, stderr)
    return result.stdout.strip()
