"""Runs the command `npu`, in this process or in one of its own."""

import contextlib
import io
import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
from helpers import DATA, PATIENCE

from npu.cli import main

EXAMPLES = DATA.parents[1] / "examples"
DIGITS = EXAMPLES / "digits.tflite"
ADD = DATA / "add.tflite"
PROGRAM = [sys.executable, "-m", "npu"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        document = json.loads(self.out, parse_constant=refuse)
        json.dumps(document, ensure_ascii=False).encode()  # No lone surrogate.
        return document

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


def npu_command(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([os.fsdecode(w) if isinstance(w, os.PathLike) else str(w) for w in words])
    return Outcome(code, out.getvalue(), err.getvalue())


def succeed(*words):
    outcome = npu_command(*words)
    assert outcome.code == 0, outcome.err
    return outcome


def as_json(*words):
    return succeed(*words, "--json").json


def result_of(*words):
    """The one result of `npu run`."""
    [result] = as_json("run", *words)["results"]
    return result


def refusal(*words, code=1):
    """The one line of an error, which must be the same with --json."""
    outcome, machine = npu_command(*words), npu_command(*words, "--json")
    assert (outcome.code, outcome.out, machine.code) == (code, "", code)
    [line] = outcome.err.splitlines()
    assert line.startswith(f"npu: {machine.json['error']['kind']}: ")
    assert not line.startswith("npu: internal")
    return line.removeprefix("npu: ")


def in_subprocess(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*PROGRAM, *words], timeout=PATIENCE, **options)


def saved(path, array, dtype=np.float32):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.save(file, np.asarray(array, dtype))
    return path


def onnx_model(path, nodes, inputs, outputs, constants=None):
    """Nodes are (operator, inputs, output, attributes...), and tensors are floats, by name."""
    from onnx import TensorProto, helper, numpy_helper

    def declare(tensors):
        return [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in tensors.items()
        ]

    graph = helper.make_graph(
        [helper.make_node(op, ins, [out], **dict(rest)) for op, ins, out, *rest in nodes],
        "test",
        declare(inputs),
        declare(outputs),
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def identity_model(path, shape):
    return onnx_model(path, [("Identity", ["x"], "y")], {"x": shape}, {"y": shape})
