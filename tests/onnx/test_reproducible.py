"""A quantized model gives the same bits on every instruction set, whatever it leaves in floats."""

import numpy as np
import pytest

from .harness import assert_same, build, contexts, ints, node, run, run_onnxruntime
from .reproducible import CASES, sandwich


@pytest.mark.parametrize("name", CASES)
def test_between_dequantizing_and_quantizing(name):
    model, inputs = sandwich(name)
    expected = run(model, inputs, threads=1)
    for isa, context in contexts().items():
        assert_same(run(model, inputs, context=context), expected, rtol=0, atol=0, label=isa)
    real, stored = run_onnxruntime(model, inputs)
    assert_same(expected[:1], [real], rtol=1e-4, atol=1e-4)
    assert_same(expected[1:], [stored], steps=1)


def test_linear_resize_of_bytes(rng):
    inputs = {"x": rng.integers(0, 256, (1, 19, 20, 20), np.uint8)}
    resize = node("Resize", ["x", "", "", "sizes"], mode="linear")
    model = build([resize], inputs, {"sizes": ints(1, 19, 60, 50)})
    for isa, context in contexts().items():
        assert_same(run(model, inputs, context=context), run(model, inputs), label=isa)
