"""Arithmetic, activations and casts, where the node tests leave gaps."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import npu

from .harness import Const, Open, build_op, check, check_op, floats, ints, node, run_op

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
EXTREMES = np.float32([0, 1e-30, -1e-30, 1e-4, -20, 20, -90, 90, -1e30, 1e30, np.inf, np.nan])


def any_integers(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *((op, {}) for op in ["Softplus", "Mish", "Softsign", "HardSwish", "Selu", "Gelu"]),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 1 / 6}),
        ("Celu", {"alpha": 0.3}),
        ("Celu", {"alpha": -9.0}),
        ("Selu", {"alpha": 0.5, "gamma": 3.0}),
        ("ThresholdedRelu", {"alpha": -0.5}),
        ("Shrink", {"bias": 0.2, "lambd": 1.0}),
    ],
)
def test_activation(rng, op, attributes):
    check_op(op, Open(floats(rng, 3, 1001) * 6), **attributes)


def test_softplus_and_swish_keep_their_precision_far_from_zero():
    x = EXTREMES.astype(np.float64)
    with np.errstate(all="ignore"):
        wanted = {"Softplus": np.logaddexp(x, 0), "Swish": x / (1 + np.exp(-x))}
    for op, y in wanted.items():
        check_op(op, EXTREMES, opset=24, expected=[np.float32(y)], rtol=1e-6, atol=1e-35)


@pytest.mark.parametrize("power", [1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.7])
@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
def test_constant_power(rng, power, shape):
    check_op("Pow", floats(rng, 5, 37), Const(np.full(shape, power, np.float32)))


@pytest.mark.parametrize("exponent", [np.float32(2), np.int64(2), np.float32(3), np.int64(3)])
def test_squares_and_cubes_avoid_the_general_power(rng, exponent):
    model, _ = build_op("Pow", floats(rng, 100), Const(exponent))
    with npu.load(model) as graph:
        assert not any("reference" in step.kernel for step in graph.plan().steps)


def test_clip_in_each_form(rng):
    x = np.append(floats(rng, 99), np.float32(np.nan))
    low, high = np.float32(-0.5), np.float32(0.25)
    clipped = [np.clip(x, low, high)]
    check_op("Clip", x, min=-0.5, max=0.25, opset=7, expected=clipped)
    check_op("Clip", x, Const(low), Const(high), expected=clipped)
    check_op("Clip", x, Const(low), high, expected=clipped)
    check_op("Clip", x, None, Const(high), expected=[np.minimum(x, high)])
    check_op("Clip", x[:-1], Const(high), Const(low))


def test_clip_keeps_every_bit_of_wide_bounds():
    big = 2**60 + 1
    check_op("Clip", ints(0, big + 1, 2**62), Const(np.int64(big)), Const(np.int64(big + 2)))
    check_op("Clip", np.float64([0, 1]), Const(np.float64(0.1)), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_remainders_and_bits(rng, dtype):
    a, b = any_integers(rng, dtype, 4, 50), any_integers(rng, dtype, 50) >> 3 | dtype(2)
    check_op("Mod", a, b, expected=[a % b])
    check_op("Mod", a, b, fmod=1, expected=[np.fmod(a, b)])
    check_op("BitwiseNot", a, expected=[~a])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_past_the_width_leave_only_the_sign(rng, dtype):
    x = any_integers(rng, dtype, 9, 1)
    counts = np.arange(-2, 70).astype(dtype)
    check_op("BitShift", x, counts, direction="LEFT", opset=28, expected=[x << counts])
    check_op("BitShift", x, counts, direction="RIGHT", opset=28, expected=[x >> counts])


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8, np.float64])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Add", np.add),
        ("Sub", np.subtract),
        ("Mul", np.multiply),
        ("Max", np.maximum),
        ("Min", np.minimum),
        ("Equal", np.equal),
        ("Less", np.less),
        ("GreaterOrEqual", np.greater_equal),
    ],
)
def test_masks_of_other_types_broadcast(rng, dtype, op, function):
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(2, 1, 67), (67, 1)])
    check_op(op, a, b, expected=[function(a, b)])
    check_op(op, b, a, expected=[function(b, a)])


@pytest.mark.parametrize("op", ["And", "Or", "Xor", "Equal"])
def test_logic_broadcasts(rng, op):
    check_op(op, floats(rng, 2, 1, 131) > 0, floats(rng, 131, 1) > 0)


@pytest.mark.parametrize("fmod", [0, 1])
def test_remainder_of_a_zero_divisor_is_an_error(fmod):
    with pytest.raises(npu.InvalidInputError, match="cannot be divided"):
        run_op("Mod", ints(1, 2), ints(1, 0), fmod=fmod)
    check_op("Mod", ints(-(2**63)), ints(-1), fmod=fmod, expected=[ints(0)])


@pytest.mark.parametrize(
    ("to", "dtype"),
    [
        (TensorProto.FLOAT16, np.float16),
        (TensorProto.BFLOAT16, ml_dtypes.bfloat16),
        (TensorProto.FLOAT8E5M2, ml_dtypes.float8_e5m2),
        (TensorProto.FLOAT8E4M3FN, ml_dtypes.float8_e4m3fn),
    ],
)
def test_cast_to_a_narrow_float_rounds_inside_a_graph(rng, to, dtype):
    # Few bits are set, so that many are ties.
    bits = any_integers(rng, np.uint32, 20000) >> 12 << 12
    x = np.concatenate([bits.view(np.float32), floats(rng, 999), EXTREMES])
    nodes = [node("Cast", ["x"], "t", to=to, saturate=0), node("Cast", ["t"], to=TensorProto.FLOAT)]
    with np.errstate(all="ignore"):
        check(nodes, {"x": x}, expected=[x.astype(dtype).astype(np.float32)], rtol=0, atol=0)


def test_cast_packs_many_narrow_integers(rng):
    x = rng.integers(-8, 8, 1001).astype(np.float32)
    check_op("Cast", x, to=TensorProto.INT4, expected=[x.astype(ml_dtypes.int4)])


def test_bit_cast(rng):
    x = floats(rng, 5)
    half = x.astype(np.float16)
    check_op("BitCast", x, to=TensorProto.INT32, opset=26, expected=[x.view(np.int32)])
    check_op("BitCast", half, to=TensorProto.INT16, opset=26, expected=[half.view(np.int16)])
    with pytest.raises(npu.InvalidModelError, match="differ in width"):
        run_op("BitCast", x, to=TensorProto.INT8, opset=26)


def test_operators_of_the_newest_opsets(rng):
    a, b = floats(rng, 40), floats(rng, 40)
    check_op("SwiGLU", a, b, alpha=2.0, opset=29, expected=[a / (1 + np.exp(-2 * a)) * b])
    check_op("GeGLU", a, b, opset=29, expected=[check_op("Gelu", a)[0] * b])
    tiny = a * np.float32(1e-9)
    check_op("Expm1", tiny, opset=29, expected=[np.expm1(tiny)], atol=0)
    check_op("Log1p", tiny, opset=29, expected=[np.log1p(tiny)], atol=0)


@pytest.mark.parametrize("negative", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_is_infinite(negative, positive):
    x = np.append(EXTREMES, -EXTREMES)
    check_op("IsInf", x, detect_negative=negative, detect_positive=positive)


@pytest.mark.parametrize("op", ["Max", "Min"])
def test_a_nan_wins_from_either_side(op):
    a, b = np.float32([np.nan, 1, 2]), np.float32([0, np.nan, 3])
    for operands in [(a, b), (a, Const(b)), (a, Const(np.float32(1))), (Const(b[2:]), a, b)]:
        check_op(op, *operands)
