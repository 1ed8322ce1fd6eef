"""Functions of two tensors that broadcast, ADD_N and SELECT."""

import numpy as np
import pytest

import npu

from .generate import (
    ACTIVATIONS,
    EDGE_SIZES,
    between,
    every_value,
    log_uniform,
    pick,
    quant,
    shape,
    values,
    zero_point,
)
from .harness import check, check_file, graphs
from .writer import Model, Out, Quant

ARITHMETIC = ["ADD", "SUB", "MUL", "DIV"]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


def one_operator(op, operands, scales=(None, None, None), out=None, **options):
    model = Model()
    inputs = [model.input(data, scaled) for data, scaled in zip(operands, scales, strict=False)]
    out = out or Out(bool if op in COMPARISONS else inputs[-1].dtype)
    model.outputs = [model.op(op, inputs, out, **options)]
    return model


def check_against(model, expected):
    check_file(model.serialize(), [model.samples], [[expected]], tolerance=0)


def broadcasting_shapes(rng, count=2):
    full = [*shape(rng, between(rng, 0, 3), 4), pick(rng, EDGE_SIZES)]
    starts = [pick(rng, [0, 0, between(rng, 0, len(full))]) for _ in range(count)]
    return [[pick(rng, [1, size, size]) for size in full[start:]] for start in starts]


def every_pair(dtype):
    return np.meshgrid(every_value(dtype), every_value(dtype))


@pytest.mark.parametrize(
    "op",
    [*ARITHMETIC, "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU", "FLOOR_DIV", "FLOOR_MOD"],
)
@pytest.mark.parametrize("case", range(4))
def test_float(rng, op, case):
    operands = [np.float32(3) * values(rng, np.float32, dims) for dims in broadcasting_shapes(rng)]
    if op == "PRELU":  # TensorFlow broadcasts only the slopes.
        operands[0] = operands[0] - operands[1]
    options = {"fused_activation_function": ACTIVATIONS[case]} if op in ARITHMETIC else {}
    check(one_operator(op, operands, **options), tolerance=0)


@pytest.mark.parametrize(
    "dims",
    [
        ([2, 97, 101, 3], [3]),
        ([2, 97, 101, 1], [2, 97, 101, 5]),
        ([3, 40, 41, 24], [3, 1, 1, 24]),
        ([700, 1], [700, 129]),
        ([90, 1500], [1500]),
        ([5000, 1], [1, 17]),
        ([1], [100003]),
        ([5, 1, 7, 1, 9, 1, 2], [6, 1, 8, 1, 3, 2]),
        ([], []),
        ([4, 0, 3], [4, 1, 1]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int16, np.int64])
def test_large_broadcasts_of_each_kind(rng, dims, dtype):
    a, b = (values(rng, dtype, each) for each in dims)
    check_against(one_operator("SUB", [a, b]), np.asarray(np.subtract(a, b)))


@pytest.mark.parametrize("exponent", [2.0, 3.0, 0.5, -1.0, None])
def test_float_power(rng, exponent):
    model = Model()
    x = model.input(np.abs(values(rng, np.float32, [3, 37])) + np.float32(0.1))
    y = model.constant(exponent) if exponent else model.input(values(rng, np.float32, [37]))
    check(model, [model.op("POW", [x, y])], tolerance=3e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atan2(rng, dtype):
    operands = [values(rng, dtype, [3, 37]) for _ in range(2)]
    check(one_operator("ATAN2", operands), tolerance=2e-7, builtin_kernels=True)


def test_complex_product(rng):
    operands = [values(rng, np.float32, dims).view(np.complex64) for dims in ([3, 34], [34])]
    check(one_operator("MUL", operands), tolerance=2e-7)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *[(op, np.int32) for op in [*ARITHMETIC, "SQUARED_DIFFERENCE", "POW"]],
        *[(op, np.int64) for op in ["ADD", "SUB", "MUL", "FLOOR_MOD", "MAXIMUM", "MINIMUM"]],
        *[(op, t) for op in ["FLOOR_DIV", "FLOOR_MOD"] for t in [np.int8, np.int16, np.int32]],
        *[(op, t) for op in ["MAXIMUM", "MINIMUM"] for t in [np.int8, np.int16, np.int32]],
    ],
)
@pytest.mark.parametrize("case", range(2))
def test_integers(rng, op, dtype, case):
    a, b = (rng.integers(-100, 100, dims, dtype) for dims in broadcasting_shapes(rng))
    if op == "POW":
        b = np.asarray(b % 5)
    elif "DIV" in op or "MOD" in op:
        b = np.where(b == 0, dtype(7), b)
    options = {"fused_activation_function": pick(rng, ACTIVATIONS)} if op in ARITHMETIC else {}
    check(one_operator(op, [a, b], **options))


@pytest.mark.parametrize("op", ["BITWISE_XOR", "RIGHT_SHIFT"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_bits(rng, op, dtype):
    operands = [values(rng, dtype, [9, 1]), np.arange(-3, 40).astype(dtype)]
    check(one_operator(op, operands), builtin_kernels=True)


@pytest.mark.parametrize(("op", "function"), [("ADD", np.add), ("MUL", np.multiply)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_wrap(rng, op, function, dtype):
    a, b = (values(rng, dtype, [3, 35]) for _ in range(2))
    check_against(one_operator(op, [a, b]), function(a, b))


@pytest.mark.parametrize("op", ["LOGICAL_AND", "LOGICAL_OR", "EQUAL", "NOT_EQUAL"])
def test_logic(op):
    check(one_operator(op, [np.array([[False], [True]]), np.array([False, True])]))


@pytest.mark.parametrize("op", COMPARISONS)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_comparison(rng, op, dtype):
    a, b = (rng.integers(-2, 3, dims).astype(dtype) for dims in ([5, 67], [67]))
    if dtype == np.float32:
        a[0], b[:3] = np.nan, [np.nan, np.inf, -0.0]
    check(one_operator(op, [a, b]))


@pytest.mark.parametrize("op", COMPARISONS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_comparison(rng, op, dtype):
    check(one_operator(op, every_pair(dtype), [quant(rng, dtype) for _ in range(2)]))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("PRELU", np.uint8), ("PRELU", np.int8), ("SQUARED_DIFFERENCE", np.int8), ("DIV", np.uint8)],
)
@pytest.mark.parametrize("case", range(6))
def test_8_bits_on_every_pair_of_values(rng, op, dtype, case):
    a, b = every_pair(dtype)
    first, second = quant(rng, dtype, 0.01, 0.1), quant(rng, dtype, 0.003, 0.05)
    scale = {
        "PRELU": first.scale,
        "SQUARED_DIFFERENCE": 64 * max(first.scale, second.scale) ** 2,
        # With coarser steps TensorFlow shifts by more than 31 bits, and 0 / x is not even 0.
        "DIV": first.scale / second.scale / 256,
    }[op] * log_uniform(rng, 0.5, 2)
    if op == "DIV":
        b = np.where((b == second.zero_point) | (b == 0), dtype(second.zero_point ^ 2 | 1), b)
    out = Out(dtype, Quant(scale, zero_point(rng, dtype)))
    check(one_operator(op, [a, b], [first, second], out))


def test_quantized_division_where_tensorflow_is_undefined():
    operands = [np.array([9, 5, 1, 5, 4], np.uint8), np.array([7, 7, 7, 200, 200], np.uint8)]
    model = one_operator("DIV", operands, [Quant(1, 5), Quant(1, 7)], Out(np.uint8, Quant(1, 40)))
    check_against(model, np.array([255, 40, 0, 40, 40], np.uint8))


@pytest.mark.parametrize("op", ["MAXIMUM", "MINIMUM"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantized_extremes(rng, op, dtype):
    scaled = quant(rng, dtype)
    operands = [values(rng, dtype, dims) for dims in ([3, 131], [131])]
    check(one_operator(op, operands, [scaled, scaled], Out(dtype, scaled)))


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("case", range(8))
def test_16_bits(rng, op, case):
    operands = [values(rng, np.int16, dims) for dims in broadcasting_shapes(rng)]
    scales = [log_uniform(rng, 1e-5, 1e-3) for _ in range(2)]
    scale = (16384 * np.prod(scales) if op == "MUL" else max(scales)) * log_uniform(rng, 0.5, 4)
    options = {"fused_activation_function": ACTIVATIONS[case % 4]}
    out = Out(np.int16, Quant(scale))
    check(one_operator(op, operands, map(Quant, scales), out, **options))


@pytest.mark.parametrize("op", ["ADD", "SUB"])
@pytest.mark.parametrize("shifts", [(0, 0), (0, 1), (3, 0), (0, 14)])
@pytest.mark.parametrize("flag", [True, False])
def test_16_bits_with_scales_that_are_powers_of_two(rng, op, shifts, flag):
    operands = [values(rng, np.int16, [7, 67]) for _ in range(2)]
    scales = [Quant(2.0 ** (-12 - shift)) for shift in shifts]
    check(one_operator(op, operands, scales, Out(np.int16, Quant(2**-12)), pot_scale_int16=flag))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("count", [2, 5])
def test_add_n(rng, dtype, count):
    operands = [rng.uniform(-999, 999, [3, 19]).astype(dtype) for _ in range(count)]
    check(one_operator("ADD_N", operands, [None] * count), tolerance=3e-7)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int16, np.float32, np.int32, np.int64])
@pytest.mark.parametrize("case", range(3))
def test_select(rng, dtype, case):
    for op, dims in [
        ("SELECT", [[[5, 5], [5], []][case], [5, 5], [5, 5]]),
        ("SELECT_V2", broadcasting_shapes(rng, 3)),
    ]:
        operands = [values(rng, *pair) for pair in zip([bool, dtype, dtype], dims, strict=True)]
        # TensorFlow keeps the stored shape of a result with one element.
        out = Out(dtype, shape=np.broadcast_shapes(*dims))
        check(one_operator(op, operands, out=out))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("op", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_lowest_integer_over_minus_one_wraps(op, dtype):
    lowest = np.array([np.iinfo(dtype).min], dtype)
    model = one_operator(op, [lowest, np.array([-1], dtype)])
    check_against(model, lowest * (op != "FLOOR_MOD"))


@pytest.mark.parametrize(
    ("op", "bad"), [("DIV", 0), ("FLOOR_DIV", 0), ("FLOOR_MOD", 0), ("POW", -2)]
)
def test_integer_operand_without_an_answer_is_refused(op, bad):
    ones = np.ones(50000, np.int32)
    spoiled = ones.copy()
    spoiled[[777, 40000]] = bad
    for _, graph in graphs(one_operator(op, [ones, ones]).serialize()):
        with pytest.raises(npu.Error, match=f"^invalid input: .*{op}.*element 777 .* is {bad},"):
            graph.run([ones, spoiled])
        np.testing.assert_array_equal(graph.run([ones, ones])[0], ones * (op != "FLOOR_MOD"))


@pytest.mark.parametrize(
    ("op", "types", "scales", "message"),
    [
        ("ADD", [np.float32, np.int32], [None] * 2, "^invalid model: .*f32 and s32"),
        ("ADD", [np.float16] * 2, [None] * 2, "f16, which add does not take"),
        ("ADD", [np.float32], [None], "^invalid model: .*needs 2 inputs, got 1"),
        ("MUL", [np.int8] * 2, [Quant(1), None], "its second input is s8 without a scale"),
        ("MUL", [np.int8] * 2, [Quant(1)] * 2, "its output is s8 without a scale"),
        ("MUL", [np.int16] * 2, [Quant(1, 5)] * 2, "zero points of 5 and 5"),
        ("POW", [np.int8] * 2, [Quant(1)] * 2, "quantized s8, which power does not take"),
        ("ADD_N", [np.int8] * 3, [Quant(1)] * 3, "its inputs are quantized"),
        ("SELECT_V2", [np.int8] * 3, [None] * 3, "its condition is s8"),
    ],
)
def test_bad_types_are_refused(op, types, scales, message):
    model = one_operator(op, [np.ones(2, dtype) for dtype in types], scales)
    with pytest.raises(npu.Error, match=message):
        npu.load(model.serialize())


def test_shapes_that_do_not_broadcast_are_refused():
    model = one_operator("ADD", [np.ones([2, 3], np.float32), np.ones(2, np.float32)])
    with pytest.raises(npu.Error, match=r"^invalid model: .*\[2,3\] and \[2\] do not broadcast"):
        npu.load(model.serialize())
