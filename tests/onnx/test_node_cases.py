"""The `onnx` package's node tests. Each gives the recorded answer, or is refused as unsupported."""

import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import npu

from .harness import assert_same, run_onnxruntime

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name: case for case in load_model_tests(kind="node")}
NAMES = sorted(CASES)
# Neither strings, 8-bit floats, nor types that are narrower than a byte.
PLAIN = set(range(TensorProto.FLOAT, TensorProto.BFLOAT16 + 1)) - {TensorProto.STRING}
MANUAL = Path(__file__).parents[2] / "docs/onnx.md"


def is_plain_numeric(name):
    graph = CASES[name].model.graph
    return all(port.type.tensor_type.elem_type in PLAIN for port in [*graph.input, *graph.output])


def arrays(values):
    """Each item of a sequence is an output of its own."""
    items = [x for value in values for x in (value if isinstance(value, list) else [value])]
    return [
        numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in items
    ]


def assert_as_the_runner_does(case, actual, expected):
    """The package's own runner allows bfloat16 two units in its last place."""
    for got, wanted in zip(actual, expected, strict=True):
        rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
        assert_same([got], [wanted], rtol=rtol, atol=case.atol)


def ask_onnxruntime(model, inputs):
    names = [port.name for port in onnx.load_from_string(model).graph.input]
    return run_onnxruntime(model, dict(zip(names, inputs, strict=True)))


def invert_in_double(_model, inputs):
    numbers = np.fft.ifft(np.float64(inputs[0]) @ [1, 1j], axis=1)
    return [np.float32(np.stack([numbers.real, numbers.imag], -1))]


def wrap_round(model, inputs):
    declared = onnx.load_from_string(model).graph.output[0].type.tensor_type.elem_type
    return [inputs[0].astype(np.int64).astype(onnx.helper.tensor_dtype_to_np_dtype(declared))]


# Recordings that are at fault, and what gives the right answer. They do not count as passed.
FAULTY = {
    "test_dft_inverse": ("it has 2e-7 for an exact 0", invert_in_double),
    "test_dft_inverse_opset19": ("it has 2e-7 for an exact 0", invert_in_double),
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts cells beyond the padding",
        ask_onnxruntime,
    ),
    **{
        name: ("its nodes round the sum to 1, and it has the exact result", ask_onnxruntime)
        for name in NAMES
        if re.match(r"test_logsoftmax_small_log_probability_float(32|64).*expanded(_ver18)?$", name)
    },
    **{
        name: ("ONNX leaves floats that are out of range undefined", wrap_round)
        for name in NAMES
        if re.match("test_cast(like)?_FLOAT(16)?_to_U?INT[24]", name)
    },
}


def check_draws(name, graph, inputs, recorded):
    """Draws cannot equal a recording, so their mean is held to the chances."""
    runs = [job.run(inputs)[0] for job in [graph.job()] for _ in range(2000)]
    assert (runs[0].dtype, runs[0].shape) == (recorded.dtype, recorded.shape)
    assert set(np.unique(runs)) == {0, 1}
    # The function that spells Bernoulli out gives 1 where a draw is above the chance.
    chances = 1 - inputs[0] if name.endswith("expanded") else inputs[0]
    np.testing.assert_allclose(np.mean(runs, 0, np.float64), chances, atol=0.06)


def check_dropout(graph, inputs):
    """Each element is dropped at the given rate, and the rest are scaled up."""
    x, ratio, _ = inputs
    runs = np.stack([job.run(inputs)[0] for job in [graph.job()] for _ in range(200)])
    np.testing.assert_allclose(runs, np.where(runs == 0, 0, x / (1 - ratio)), rtol=1e-6)
    assert np.mean(runs == 0) == pytest.approx(ratio, abs=0.03)


@functools.cache
def refusal(name):
    """Why the case is refused, or None if it passes. A wrong answer raises."""
    case = CASES[name]
    model = case.model.SerializeToString()
    fault, oracle = FAULTY.get(name, (None, None))
    try:
        with npu.load(model) as graph:
            assert case.data_sets
            for given, recorded in case.data_sets:
                inputs = arrays(given)
                expected = oracle(model, inputs) if oracle else arrays(recorded)
                if name.startswith("test_bernoulli"):
                    check_draws(name, graph, inputs, *expected)
                elif name.startswith("test_training_dropout") and inputs[1] > 0:
                    check_dropout(graph, inputs)
                else:
                    assert_as_the_runner_does(case, graph.run(inputs), expected)
                    continue
                return "the recording is of another generator's draws"
    except npu.UnsupportedError as error:
        return str(error)
    return fault and f"the recording is at fault: {fault}"


@functools.cache
def onnxruntime_passes(name):
    case = CASES[name]
    try:
        for given, recorded in case.data_sets:
            actual = ask_onnxruntime(case.model.SerializeToString(), arrays(given))
            assert_as_the_runner_does(case, actual, arrays(recorded))
    except Exception:
        return False
    return True


@pytest.mark.parametrize("name", NAMES)
def test_case(name):
    if reason := refusal(name):
        pytest.xfail(reason)


def test_more_pass_than_in_onnxruntime_and_the_manual_says_how_many():
    plain = [name for name in NAMES if is_plain_numeric(name)]
    passed = sum(refusal(name) is None for name in plain)
    assert passed >= max(0.85 * len(plain), sum(map(onnxruntime_passes, plain))) > 0
    stated = re.findall(r"(\d[\d,]*)\s+of\s+(\d[\d,]*)", MANUAL.read_text())
    assert (f"{passed:,}", f"{len(plain):,}") in stated
