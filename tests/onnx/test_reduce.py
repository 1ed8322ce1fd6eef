"""Reductions, ranking, Einsum and Det, at sizes and in types that the node tests leave out."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, check_op, floats, ints, run_op

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "LogSum"]


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("axes", [[-1], [1], [2, 3], [0, 2], [3, 0, 1], None])
def test_reduce(rng, name, axes):
    x = floats(rng, 2, 19, 3, 70) + 1
    stored = None if axes is None else Const(ints(*axes))
    check_op(f"Reduce{name}", Open(x), stored, keepdims=0, rtol=1e-4)
    check_op(f"Reduce{name}", Open(x, ranked=False), axes=axes, opset=11, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float64])
def test_reduce_other_types(rng, dtype):
    top = 2**40 if dtype == np.float64 else np.iinfo(dtype).max
    x = rng.integers(0, top, (3, 9), np.uint64).astype(dtype)
    functions = {"Sum": np.add, "Prod": np.multiply, "Max": np.maximum, "Min": np.minimum}
    for name, function in functions.items():
        expected = [function.reduce(x, 1, dtype)]
        check_op(f"Reduce{name}", x, Const(ints(1)), keepdims=0, expected=expected)
    check_op("ArgMax", x, axis=1, keepdims=0, expected=[x.argmax(1)])
    order = np.argsort(x)[:, :2]
    check_op(
        "TopK", x, ints(2), largest=0, outputs=2, expected=[np.take_along_axis(x, order, 1), order]
    )
    check_op("CumSum", x, np.int64(1), expected=[x.cumsum(1, dtype)])
    check_op("CumProd", x, np.int64(0), opset=26, expected=[x.cumprod(0, dtype)])


def test_log_sum_exp_of_extremes():
    x = np.float32([[1000, 1000], [-1000, -np.inf], [-np.inf, -np.inf], [np.inf, 0]])
    check_op("ReduceLogSumExp", x, ints(1), keepdims=0, expected=[np.logaddexp(*x.T)])


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("axis", [0, -1])
def test_ties_go_to_the_first_or_last_index(rng, op, last, axis):
    x = rng.integers(0, 4, (21, 67)).astype(np.float32)
    check_op(op, Open(x), axis=axis, select_last_index=last)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("axis", "k"), [(0, 2), (1, 300), (1, 0), (-1, 3)])
def test_top_k(rng, largest, axis, k):
    x = rng.integers(-200, 200, (2, 2000, 3)).astype(np.float32)
    check_op("TopK", Open(x), Const(ints(k)), axis=axis, largest=largest, outputs=2)


def test_top_k_before_opset_10(rng):
    check_op("TopK", floats(rng, 3, 8), k=2, outputs=2, opset=9)


EQUATIONS = {
    "bhid,bhjd->bhij": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "bhij,bhjd->bihd": [(2, 3, 4, 6), (2, 3, 6, 5)],
    "bqc,bchw->bqhw": [(2, 3, 4), (2, 4, 5, 6)],
    "bhwc,hkc->bhwk": [(2, 3, 4, 5), (3, 6, 5)],
    "abcd,dcx->xa": [(2, 3, 4, 5), (5, 4, 6)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 6)],
    "i...,i...->...": [(3, 4), (3, 2, 4)],
    "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
    "ij,ij,j->": [(2, 3), (2, 3), (3,)],
    "i,j": [(3,), (4,)],
    "i,i": [(3,), (3,)],
    ",ij->ji": [(), (2, 3)],
    "bA": [(2, 3)],
    "iji->ji": [(3, 2, 3)],
    "iii": [(3, 3, 3)],
    "ij , jk -> ik": [(2, 0), (0, 3)],
}


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("form", [np.asarray, Open, Const])
def test_einsum(rng, equation, dtype, form):
    operands = [np.asarray(rng.integers(-9, 9, shape), dtype) for shape in EQUATIONS[equation]]
    expected = [np.asarray(np.einsum(equation, *operands))]
    check_op("Einsum", operands[0], *map(form, operands[1:]), equation=equation, expected=expected)


@pytest.mark.parametrize(
    ("equation", "complaint"),
    [
        ("ij", "1 subscript for 2 inputs"),
        ("ijk,jk", "does not fit the shape"),
        ("i.,jk", "in a subscript"),
        ("ij,jk->iz", "no input has"),
        ("ij,jk->ii", "repeats a letter"),
        ("ii,jk", "differ in size"),
    ],
)
def test_a_malformed_equation_is_named(rng, equation, complaint):
    with pytest.raises(npu.InvalidModelError, match=complaint):
        run_op("Einsum", floats(rng, 2, 3), floats(rng, 3, 4), equation=equation)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [0, 1, 3, 12])
def test_determinant(rng, dtype, size):
    x = floats(rng, 2, 3, size, size, dtype=dtype)
    x[0, 0, :1, :1] = 0
    x[0, 1, :, -1:] = 0
    check_op("Det", Open(x), expected=[np.linalg.det(x)])
