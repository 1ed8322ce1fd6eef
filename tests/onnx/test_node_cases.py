"""The `onnx` package's node tests. Each gives the recorded answer, or is refused as unsupported."""

import functools
import json
import re
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, numpy_helper

import npu

from .harness import assert_same

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
NAMES = sorted(path.parent.name for path in CASES.glob("*/model.onnx"))
# Neither strings, 8-bit floats, nor types that are narrower than a byte.
PLAIN = set(range(TensorProto.FLOAT, TensorProto.BFLOAT16 + 1)) - {TensorProto.STRING}
MANUAL = Path(__file__).parents[2] / "docs/onnx.md"


def is_plain_numeric(name):
    graph = onnx.load(CASES / name / "model.onnx").graph
    return all(port.type.tensor_type.elem_type in PLAIN for port in [*graph.input, *graph.output])


def read_tensors(folder, role):
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{n}.pb")) for n in range(count)
    ]


def tolerances(folder):
    """Those of the package's own runner."""
    given = folder / "data.json"
    stated = json.loads(given.read_text()) if given.exists() else {}
    return {"rtol": stated.get("rtol", 1e-3), "atol": stated.get("atol", 1e-7)}


@functools.cache
def refusal(name):
    """Why the case is refused, or None if it passes. A wrong answer raises."""
    folder = CASES / name
    try:
        with npu.load((folder / "model.onnx").read_bytes()) as graph:
            recordings = list(folder.glob("test_data_set_*"))
            assert recordings
            for recording in recordings:
                actual = graph.run(read_tensors(recording, "input"))
                assert_same(actual, read_tensors(recording, "output"), **tolerances(folder))
    except npu.UnsupportedError as error:
        return str(error)
    return None


@pytest.mark.parametrize("name", NAMES)
def test_case(name):
    if reason := refusal(name):
        pytest.xfail(reason)


def test_most_pass_and_the_manual_says_how_many():
    plain = [name for name in NAMES if is_plain_numeric(name)]
    passed = sum(refusal(name) is None for name in plain)
    assert passed >= 0.85 * len(plain) > 0
    stated = re.findall(r"(\d[\d,]*)\s+of\s+(\d[\d,]*)", MANUAL.read_text())
    assert (f"{passed:,}", f"{len(plain):,}") in stated
