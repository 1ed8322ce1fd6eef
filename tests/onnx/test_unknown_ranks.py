"""A Squeeze without axes, of a dynamic shape, leaves a rank that only a run can tell."""

import numpy as np
import pytest

from .harness import check, floats, ints, node

ONE = np.float32(1)
TAILS = {
    "softmax": [node("Softmax", ["s"], axis=1)],
    "batch normalization": [node("BatchNormalization", ["s", "p", "p", "p", "p"])],
    "top k": [node("TopK", ["s", "two"], ["y", "places"])],
    "a norm over the axis before the last": [
        node("Mul", ["s", "s"], "squares"),
        node("ReduceMean", ["squares", "before_last"], "mean"),
        node("Add", ["mean", "one"], "sum"),
        node("Sqrt", ["sum"], "root"),
        node("Div", ["s", "root"]),
    ],
    "a table that adds axes": [
        node("QuantizeLinear", ["s", "one"], "q"),
        node("DequantizeLinear", ["q", "one"], "real"),
        node("Mul", ["real", "deep"], "product"),
        node("QuantizeLinear", ["product", "one"]),
    ],
}


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("shape", [(2, 4, 1, 1), (2, 4, 3, 5)])
def test_what_follows(rng, name, shape):
    constants = {
        "p": floats(rng, 4) ** 2 + 1,
        "one": ONE,
        "two": ints(2),
        "before_last": ints(-2),
        "deep": np.full((1,) * 5, 2, np.float32),
    }
    nodes = [node("Squeeze", ["x"], "s"), *TAILS[name]]
    check(nodes, {"x": 9 * floats(rng, *shape)}, constants, shapes={"x": [None] * 4})
