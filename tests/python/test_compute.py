"""The compute units against NumPy, and the cost model."""

import numpy as np
import pytest
from helpers import floats, same

import npu

PROBLEMS = [
    ("gemm", (1, 1), (1, 1)),
    ("gemm", (37, 65), (65, 49)),
    ("gemm", (0, 3), (3, 2)),
    ("gemm", (2, 0), (0, 3)),
    ("batched_gemm", (3, 7, 18), (3, 18, 33)),
    ("batched_gemm", (0, 2, 3), (0, 3, 4)),
    ("conv1x1", (2, 5, 3, 19), (1, 1, 19, 17)),
]


@pytest.mark.parametrize("isa", npu.isas())
@pytest.mark.parametrize(("given", "result"), [(np.float32, np.float32), (np.int8, np.int32)])
@pytest.mark.parametrize(("unit", "left", "right"), PROBLEMS)
def test_units_agree_with_numpy(unit, left, right, given, result, isa):
    # Sums of these whole numbers are exact in float32, in any order.
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, left), rng.integers(-128, 128, right)
    context = npu.Context(isa=isa, threads=2)
    product = getattr(npu, unit)(a.astype(given), b.astype(given), context=context)
    same(product, (a @ b).astype(result))
    assert npu.count_operations(unit, a, right) == 2 * product.size * left[-1]


def test_operands_take_the_forms_of_inputs():
    a = np.arange(6.0).reshape(2, 3)
    same(npu.gemm(a, a.astype(">f4").T), floats([5, 14], [14, 50]))
    same(npu.gemm([[1, 2]], [[3], [4]]), floats([11]))
    same(npu.gemm([[1, 2]], np.array([[3], [4]], np.int8)), np.array([[11]], np.int32))


def test_out():
    a, out = floats([1, 2], [3, 4]), np.empty((2, 2), np.float32)
    assert npu.gemm(a, a, out=out) is out
    same(out, a @ a)
    for wrong in (a, out.T, out[:1], out.astype(np.float64), out.view(np.int32), [[0, 0]] * 2):
        with pytest.raises(ValueError, match=r"^invalid .*out"):
            npu.gemm(a, a, out=wrong)


@pytest.mark.parametrize(
    ("unit", "left", "right"),
    [
        (npu.gemm, (2, 3), (4, 5)),
        (npu.gemm, (3,), (3, 5)),
        (npu.batched_gemm, (2, 3, 4), (3, 4, 5)),
        (npu.conv1x1, (1, 2, 2, 3), (3, 3, 3, 4)),
    ],
)
def test_a_mismatch_shows_both_shapes(unit, left, right):
    with pytest.raises(ValueError) as caught:
        unit(np.zeros(left, np.float32), np.zeros(right, np.float32))
    for shape in (left, right):
        assert f"[{','.join(map(str, shape))}]" in str(caught.value)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16])
def test_mixed_types_are_refused(dtype):
    with pytest.raises(npu.Error, match=npu.Typespec(dtype).type):
        npu.gemm(np.ones((2, 2), np.float32), np.ones((2, 2), dtype))


def test_cost_is_labelled_as_an_estimate():
    operations = npu.count_operations("gemm", npu.Typespec("s8", (1000, 2000)), (2000, 3000))
    assert str(npu.cost(operations, peak_tops=30, measured_seconds=0.1)) == (
        "12,000,000,000 operations: an estimated 0.4 ms at a peak of 30 TOPS; "
        "measured 100 ms, 120 GOPS"
    )
    for arguments in [(operations, 0), (-1, 30), (operations, 30, -1)]:
        with pytest.raises(npu.InvalidArgumentError):
            npu.cost(*arguments)
