"""The `onnx` package's node tests. Each gives the recorded answer, or is refused as unsupported."""

import functools
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import npu

from .harness import assert_same, run_onnxruntime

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


def ask_onnxruntime(model, inputs):
    names = [port.name for port in onnx.load_from_string(model).graph.input]
    return run_onnxruntime(model, dict(zip(names, inputs, strict=True)))


def invert_in_double(_model, inputs):
    numbers = np.fft.ifft(np.float64(inputs[0]) @ [1, 1j], axis=1)
    return [np.float32(np.stack([numbers.real, numbers.imag], -1))]


def saturate_the_product(_model, inputs):
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = (x.astype(float) for x in inputs)
    steps = np.rint((a - a_zero) @ (b - b_zero) * (a_scale * b_scale / y_scale))
    return [np.clip(steps + y_zero, -128, 127).astype(np.int8)]


# Recordings that are at fault, and what gives the right answer. They do not count as passed.
FAULTY = {
    "test_dft_inverse": ("it has 2e-7 for an exact 0", invert_in_double),
    "test_dft_inverse_opset19": ("it has 2e-7 for an exact 0", invert_in_double),
    "test_l2normalization_axis_0": ("it has NaN for a vector of zeros", ask_onnxruntime),
    "test_maxunpool_export_with_output_shape": ("it misplaces the indices", ask_onnxruntime),
    "test_resize_downsample_scales_cubic_align_corners": ("it misses a corner", ask_onnxruntime),
    "test_resize_downsample_scales_linear_align_corners": ("it misses a corner", ask_onnxruntime),
    **{
        f"test_qlinearmatmul_{rank}_int8_{scales}": ("it wraps round", saturate_the_product)
        for rank in ("2D", "3D")
        for scales in ("float16", "float32")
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


@functools.cache
def refusal(name):
    """Why the case is refused, or None if it passes. A wrong answer raises."""
    folder = CASES / name
    model = (folder / "model.onnx").read_bytes()
    fault, oracle = FAULTY.get(name, (None, None))
    try:
        with npu.load(model) as graph:
            recordings = list(folder.glob("test_data_set_*"))
            assert recordings
            for recording in recordings:
                inputs = read_tensors(recording, "input")
                expected = oracle(model, inputs) if oracle else read_tensors(recording, "output")
                if name.startswith("test_bernoulli"):
                    check_draws(name, graph, inputs, *expected)
                    return "the recording is of another generator's draws"
                assert_same(graph.run(inputs), expected, **tolerances(folder))
    except npu.UnsupportedError as error:
        return str(error)
    return fault and f"the recording is at fault: {fault}"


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
