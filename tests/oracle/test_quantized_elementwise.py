"""8-bit arithmetic, activations, SOFTMAX and conversions."""

import numpy as np
import pytest

from .generate import (
    ACTIVATIONS,
    BYTE_TYPES,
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

byte_types = pytest.mark.parametrize("dtype", BYTE_TYPES)
arithmetic = pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])


def result_of(rng, op, a, b):
    """A scale at which few results saturate."""
    scales = a.quant.scale, b.quant.scale
    scale = 128 * np.prod(scales) if op == "MUL" else max(scales)
    factor = pick(rng, [1, 2, log_uniform(rng, 0.5, 4), log_uniform(rng, 0.5, 4)])
    return Out(a.dtype, Quant(scale * factor, zero_point(rng, a.dtype)))


def probabilities(dtype):
    return Out(dtype, Quant(1 / 256, np.iinfo(dtype).min))


@byte_types
@arithmetic
@pytest.mark.parametrize("case", range(8))
def test_arithmetic_on_every_pair_of_values(rng, dtype, op, case):
    model, spread = Model(), 1e-6 if case >= 4 else 0.02
    grids = np.meshgrid(every_value(dtype), every_value(dtype))
    a, b = (model.input(grid, quant(rng, dtype, spread, 0.2)) for grid in grids)
    out = result_of(rng, op, a, b)
    check(model, [model.op(op, [a, b], out, fused_activation_function=ACTIVATIONS[case % 4])])


@byte_types
@arithmetic
@pytest.mark.parametrize("case", range(18))
def test_arithmetic_broadcasts(rng, dtype, op, case):
    full = [*shape(rng, case % 6, 4), pick(rng, EDGE_SIZES)]
    model, operands = Model(), []
    for declare in pick(rng, ["ii", "ii", "ic", "ci"]):
        dropped = pick(rng, [0, 0, between(rng, 0, len(full))])
        data = values(rng, dtype, [pick(rng, [1, size, size]) for size in full[dropped:]])
        add = model.input if declare == "i" else model.constant
        operands.append(add(data, quant(rng, dtype, 0.01, 0.1)))
    options = {"fused_activation_function": pick(rng, ACTIVATIONS)}
    check(model, [model.op(op, operands, result_of(rng, op, *operands), **options)])


@byte_types
@arithmetic
def test_arithmetic_with_one_tensor_on_both_sides(rng, dtype, op):
    model = Model()
    x = model.input(values(rng, dtype, [3, 67]), quant(rng, dtype))
    check(model, [model.op(op, [x, x], result_of(rng, op, x, x))])


@byte_types
@pytest.mark.parametrize("op", ["RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH"])
@pytest.mark.parametrize("case", range(10))
def test_rescaling_activation(rng, dtype, op, case):
    model = Model()
    x = model.input(every_value(dtype), quant(rng, dtype, 0.002, 0.5))
    scaled = quant(rng, dtype, x.quant.scale / 8, x.quant.scale * 8)
    check(model, [model.op(op, [x], Out(dtype, scaled if case else x.quant))])


@byte_types
@pytest.mark.parametrize("case", range(10))
def test_logistic(rng, dtype, case):
    model = Model()
    x = model.input(every_value(dtype).reshape(4, 8, 8), quant(rng, dtype, 1e-3, 2))
    check(model, [model.op("LOGISTIC", [x], probabilities(dtype))])


@byte_types
@pytest.mark.parametrize("case", range(24))
def test_softmax(rng, dtype, case):
    # TensorFlow aborts once a row's exponentials sum to 512.
    size = pick(rng, [*EDGE_SIZES, 300, 511])
    model = Model()
    data = values(rng, dtype, [*shape(rng, case % 4, 4), size])
    x = model.input(data, quant(rng, dtype, 1e-3, 2))
    beta = pick(rng, [1.0, 1.0, log_uniform(rng, 0.1, 50)])
    check(model, [model.op("SOFTMAX", [x], probabilities(dtype), beta=beta)])


@byte_types
@pytest.mark.parametrize("size", [600, 5000])
def test_softmax_where_tensorflow_aborts(dtype, size):
    model = Model()
    x = model.input(np.full([1, size], 9, dtype), Quant(0.1))
    model.outputs = [model.op("SOFTMAX", [x], probabilities(dtype), beta=1.0)]
    expected = np.full([1, size], np.iinfo(dtype).min + round(256 / size), dtype)
    check_file(model.serialize(), [model.samples], [[expected]])


@byte_types
@pytest.mark.parametrize("case", range(10))
def test_quantize_rounds_ties_away_from_zero(rng, dtype, case):
    scaled = quant(rng, dtype, 1e-6, 100)
    ties = (np.arange(-600, 601) / 2 * scaled.scale).astype(np.float32)
    near = [ties, np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))]
    model = Model()
    check(model, [model.op("QUANTIZE", [model.input(np.stack(near))], Out(dtype, scaled))])


@byte_types
@pytest.mark.parametrize("target", BYTE_TYPES)
@pytest.mark.parametrize("case", range(8))
def test_requantize(rng, dtype, target, case):
    model = Model()
    x = model.input(every_value(dtype), quant(rng, dtype))
    scale = x.quant.scale * [1, 1, 2, 0.5, 1e-3, 1e3, *rng.uniform(0.3, 3, 2)][case]
    # Converters change signedness by moving the zero point along with the range.
    moved = x.quant.zero_point - np.iinfo(dtype).min + np.iinfo(target).min
    out = Out(target, Quant(scale, zero_point(rng, target) if case else moved))
    check(model, [model.op("QUANTIZE", [x], out)])


@byte_types
@pytest.mark.parametrize("case", range(6))
def test_dequantize(rng, dtype, case):
    model = Model()
    x = model.input(every_value(dtype)[case:], quant(rng, dtype, 1e-8, 1e4))
    check(model, [model.op("DEQUANTIZE", [x], Out(np.float32))], tolerance=0)


@byte_types
@pytest.mark.parametrize("axis", range(3))
def test_conversions_along_an_axis(rng, dtype, axis):
    dims = [3, 5, 18]
    offsets = [zero_point(rng, dtype) for _ in range(dims[axis])]
    scaled = Quant(rng.uniform(0.01, 0.05, dims[axis]), offsets, axis)
    model = Model()
    q = model.op("QUANTIZE", [model.input(values(rng, np.float32, dims))], Out(dtype, scaled))
    check(model, [q, model.op("DEQUANTIZE", [q], Out(np.float32))], tolerance=0)


def test_floats_between_integers_are_the_same_on_every_instruction_set(rng):
    model = Model()
    x = model.input(values(rng, np.int8, [300, 77]), Quant(0.03, 5))
    real = model.op("SIN", [model.op("DEQUANTIZE", [x], Out(np.float32))])
    shares = model.op("SOFTMAX", [real], beta=1.0)
    model.outputs = [shares, model.op("QUANTIZE", [shares], Out(np.int8, Quant(1e-4, -128)))]
    results = [graph.run(model.samples) for _, graph in graphs(model.serialize())]
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])
