"""Reductions, running sums, arg max and top k."""

import numpy as np
import pytest

import npu

from .generate import BYTE_TYPES, EDGE_SIZES, between, every_value, pick, quant, shape, values
from .harness import check, check_file
from .writer import Model, Out, Quant

QUANTIZED = [*BYTE_TYPES, np.int16]
PLAIN = [np.float32, np.int32, np.int64]


def start(rng, dtype, dims, **options):
    """Plain integers are small, so that their sums and products fit."""
    model = Model()
    if dtype in (np.int32, np.int64):
        return model, model.input(rng.integers(-3, 4, dims, dtype), **options)
    return model, model.input(values(rng, dtype, dims), quant(rng, dtype, 0.01, 0.1), **options)


def any_axes(rng, rank):
    return rng.integers(-rank, rank, between(rng, 1, rank), np.int32)


def expect(model, outputs, expected):
    model.outputs = outputs
    check_file(model.serialize(), [model.samples], [expected])


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *(("MEAN", t) for t in [*PLAIN, np.int16]),
        *(("SUM", t) for t in [*PLAIN, np.uint8, np.int16]),
        *((op, t) for op in ("REDUCE_MAX", "REDUCE_MIN") for t in PLAIN + QUANTIZED),
    ],
)
@pytest.mark.parametrize("case", range(8))
def test_reduction(rng, op, dtype, case):
    rank = between(rng, 1, 5)
    model, x = start(rng, dtype, [*shape(rng, rank - 1, 4), pick(rng, EDGE_SIZES)])
    # TensorFlow sums int16 only at one scale, and wraps where we saturate.
    rescales = dtype in {"MEAN": QUANTIZED, "SUM": BYTE_TYPES}.get(op, [])
    if (op, dtype) == ("SUM", np.int16):
        model.samples[0] //= model.samples[0].size + 1
    out = Out(dtype, quant(rng, dtype, 0.05, 2) if rescales else x.quant)
    axes = model.constant(any_axes(rng, rank))
    y = model.op(op, [x, axes], out, keep_dims=case % 2 == 0)
    check(model, [y])


@pytest.mark.parametrize("case", range(8))
def test_int8_sum_is_that_of_uint8(rng, case):
    """TensorFlow's reference kernel is wrong for int8, which it holds to uint8's range."""
    data, axes = values(rng, np.uint8, shape(rng, 3)), any_axes(rng, 3)
    quants = quant(rng, np.uint8, 0.01, 0.1), quant(rng, np.uint8, 0.05, 2)

    def signed(array):
        return np.asarray(array ^ 128).view(np.int8)

    def summing(data, offset):
        model = Model()
        given, result = (Quant(q.scale, q.zero_point - offset) for q in quants)
        inputs = [model.input(data, given), model.constant(axes)]
        return model, [model.op("SUM", inputs, Out(data.dtype, result))]

    [expected] = check(*summing(data, 0))
    expect(*summing(signed(data), 128), [signed(expected)])


def test_int16_sum_rescales_and_saturates():
    model = Model()
    x = model.input(np.int16([[100, -20, 7], [32000, 32000, 32000]]), Quant(0.5))
    y = model.op("SUM", [x, model.constant([1])], Out(np.int16, Quant(0.75)))
    expect(model, [y], [np.int16([58, 32767])])


@pytest.mark.parametrize("op", ["MEAN", "SUM", "REDUCE_MAX"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("dims", [[2, 70001, 1], [2, 5000, 17], [1, 300, 530]])
def test_long_reduction(rng, op, dtype, dims):
    model, x = start(rng, dtype, dims)
    out = Out(dtype, Quant(x.quant.scale * dims[1]) if op == "SUM" and x.quant else x.quant)
    check(model, [model.op(op, [x, model.constant([1])], out)])


@pytest.mark.parametrize("dtype", [*PLAIN, np.int8, np.int16])
@pytest.mark.parametrize("case", range(8))
def test_product(rng, dtype, case):
    dims = shape(rng, 3, 3)
    model, x = start(rng, dtype, dims)
    axes = any_axes(rng, 3)[:2]
    out = Out(dtype)
    if x.quant:
        real = x.quant.scale * (model.samples[0].astype(float) - x.quant.zero_point)
        largest = np.abs(real.prod(tuple({int(axis) % 3 for axis in axes}))).max()
        zero = between(rng, -20, 20) if dtype == np.int8 else 0
        out = Out(dtype, Quant(max(largest, 1) / np.iinfo(dtype).max, zero))
    check(model, [model.op("REDUCE_PROD", [x, model.constant(axes)], out, keep_dims=case % 2 == 0)])


@pytest.mark.parametrize("op", ["REDUCE_ANY", "REDUCE_ALL"])
@pytest.mark.parametrize("case", range(6))
def test_logical_reduction(rng, op, case):
    model = Model()
    x = model.input(rng.random(shape(rng, 4, 3)) < (0.2 if op == "REDUCE_ANY" else 0.8))
    check(model, [model.op(op, [x, model.constant(any_axes(rng, 4))], keep_dims=case % 2 == 0)])


@pytest.mark.parametrize("dims", [[], [3, 5]])
def test_no_axes_reduce_nothing(rng, dims):
    model, x = start(rng, np.float32, dims)
    expect(model, [model.op("SUM", [x, model.constant(np.int32([]))])], model.samples)


@pytest.mark.parametrize(
    ("op", "identity"),
    [("SUM", 0), ("REDUCE_PROD", 1), ("MEAN", np.nan), ("REDUCE_MAX", -np.inf)],
)
def test_reduction_of_nothing(rng, op, identity):
    model, x = start(rng, np.float32, [2, 0, 3])
    outputs = [model.op(op, [x, model.constant([axis])]) for axis in (1, 2)]
    expect(model, outputs, [np.full([2, 3], identity, np.float32), np.empty([2, 0], np.float32)])


def test_mean_whose_sum_passes_32_bits():
    model = Model()
    x = model.input(np.full([70000], 32000, np.int16), Quant(0.5))
    y = model.op("MEAN", [x, model.constant([0])], Out(np.int16, Quant(1.0)))
    expect(model, [y], [np.array(16000, np.int16)])


def test_axes_and_sizes_may_come_with_the_inputs(rng):
    model, x = start(rng, np.float32, [1, 4, 5], open_axes=[0])
    y = model.op("SUM", [x, model.input(np.int32([0]))])
    runs = [[values(rng, np.float32, [n + 2, 4, 5]), np.int32([n])] for n in (0, 2, -1)]
    check(model, [y], runs=runs)
    with pytest.raises(npu.InvalidInputError, match="axis 3 is outside"):
        npu.load(model.serialize()).run([runs[0][0], np.int32([3])])


@pytest.mark.parametrize("dtype", PLAIN)
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_cumsum(rng, dtype, exclusive, reverse, axis):
    model, x = start(rng, dtype, shape(rng, 3))
    y = model.op("CUMSUM", [x, model.constant(axis)], exclusive=exclusive, reverse=reverse)
    check(model, [y], builtin_kernels=True)


@pytest.mark.parametrize("op", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize("dtype", [np.float32, *BYTE_TYPES, np.int32, bool])
@pytest.mark.parametrize("case", range(6))
def test_arg_extreme(rng, op, dtype, case):
    model, x = start(rng, dtype, [*shape(rng, 2), pick(rng, EDGE_SIZES)])
    index = pick(rng, [np.int32, np.int64])
    axis = model.constant(pick(rng, [0, 1, -1, -1]))
    check(model, [model.op(op, [x, axis], Out(index), output_type=index)])


def top_k(model, x, k, index=np.int32):
    return model.op("TOPK_V2", [x, k], [Out(x.dtype, x.quant), Out(index)])


@pytest.mark.parametrize("dtype", PLAIN + QUANTIZED)
@pytest.mark.parametrize("case", range(6))
def test_top_k(rng, dtype, case):
    length = pick(rng, [*EDGE_SIZES, 1000])
    model, x = start(rng, dtype, [*shape(rng, case % 3), length])
    k = pick(rng, [1, min(5, length), length, between(rng, 1, length)])
    check(model, top_k(model, x, model.constant(k), pick(rng, [np.int32, np.int16])))


def test_top_k_of_rising_values_with_k_as_an_input():
    model = Model()
    x = model.input(every_value(np.int8), Quant(1.0))
    model.outputs = top_k(model, x, model.input(np.int32(3)))
    check(model, runs=[[model.samples[0], np.array(k, np.int32)] for k in (3, 200)])
    nothing = [np.int8([]), np.int32([])]
    check_file(model.serialize(), [[model.samples[0], np.array(0, np.int32)]], [nothing])
    with pytest.raises(npu.InvalidInputError, match="its k is 257"):
        npu.load(model.serialize()).run([model.samples[0], np.array(257, np.int32)])


def test_top_k_ranks_nan_first():
    model = Model()
    x = model.input(np.float32([-0.0, np.nan, np.inf, 0.0, -1, np.nan]))
    order = np.int32([1, 5, 2, 0, 3])
    expect(model, top_k(model, x, model.constant(5)), [model.samples[0][order], order])


@pytest.mark.parametrize(
    ("op", "dims", "axis", "reason"),
    [
        ("MEAN", [2, 3], [2], "axis 2 is outside"),
        ("REDUCE_MIN", [2, 3], [-3], "axis -3 is outside"),
        ("REDUCE_ANY", [2, 3], [0], "not pred"),
        ("CUMSUM", [2, 3], 5, "axis 5 is outside"),
        ("ARG_MAX", [2, 3], [0, 1], "must be one number"),
        ("ARG_MAX", [2, 0], 1, "no element to choose"),
        ("ARG_MIN", [], 0, "scalar"),
    ],
)
def test_bad_axis(rng, op, dims, axis, reason):
    model, x = start(rng, np.float32, dims)
    out = Out(np.int32) if op.startswith("ARG") else None
    model.outputs = [model.op(op, [x, model.constant(axis)], out)]
    with pytest.raises(npu.InvalidModelError, match=reason):
        npu.load(model.serialize())
