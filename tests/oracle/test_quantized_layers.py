"""8-bit CONV_2D, DEPTHWISE_CONV_2D and FULLY_CONNECTED."""

import numpy as np
import pytest

from .generate import ACTIVATIONS, EDGE_SIZES, between, pick, quant, values
from .harness import check
from .layers import SCHEMES, parameters, window
from .writer import Model, Out, Quant

schemes = pytest.mark.parametrize("scheme", SCHEMES, ids=str)
LAYERS = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"]


def start(rng, scheme, shape):
    model = Model()
    return model, model.input(values(rng, scheme.dtype, shape), quant(rng, scheme.dtype))


def activation(rng):
    return {"fused_activation_function": pick(rng, ["NONE", *ACTIVATIONS])}


def square(stride):
    return {"padding": "SAME", "stride_h": stride, "stride_w": stride}


def plain_layer(model, op, inputs, out):
    return model.op(op, inputs, out, **({} if op == "FULLY_CONNECTED" else square(1)))


@schemes
@pytest.mark.parametrize("case", range(40))
def test_conv_with_any_window(rng, scheme, case):
    image, kernel, options = window(rng)
    depth = pick(rng, EDGE_SIZES[:11])
    model, x = start(rng, scheme, [between(rng, 1, 3), *image, depth])
    weights, bias, out = parameters(rng, model, scheme, x, [pick(rng, EDGE_SIZES), *kernel, depth])
    check(model, [model.op("CONV_2D", [x, weights, bias], out, **options, **activation(rng))])


@schemes
@pytest.mark.parametrize("channels", EDGE_SIZES)
def test_pointwise_conv(rng, scheme, channels):
    depth = pick(rng, EDGE_SIZES)
    model, x = start(
        rng, scheme, [between(rng, 1, 2), between(rng, 1, 9), between(rng, 1, 9), depth]
    )
    weights, bias, out = parameters(rng, model, scheme, x, [channels, 1, 1, depth])
    options = square(pick(rng, [1, 1, 2])) | activation(rng)
    check(model, [model.op("CONV_2D", [x, weights, bias], out, **options)])


@schemes
@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [
        ([1, 63, 64, 3], [32, 3, 3, 3], 2),
        ([1, 49, 10, 1], [64, 10, 4, 1], 2),
        ([2, 19, 19, 48], [97, 1, 1, 48], 1),
        ([1, 3, 3, 1283], [70, 1, 1, 1283], 1),
        ([1, 14, 15, 33], [40, 3, 3, 33], 1),
    ],
)
def test_conv_large_enough_for_threads(rng, scheme, shape, kernel, stride):
    model, x = start(rng, scheme, shape)
    weights, bias, out = parameters(rng, model, scheme, x, kernel)
    check(model, [model.op("CONV_2D", [x, weights, bias], out, **square(stride))])


@schemes
@pytest.mark.parametrize("case", range(10))
def test_grouped_conv(rng, scheme, case):
    image, kernel, options = window(rng)
    groups, depth = between(rng, 2, 5), pick(rng, EDGE_SIZES[:9])
    model, x = start(rng, scheme, [between(rng, 1, 2), *image, groups * depth])
    shape = [groups * pick(rng, EDGE_SIZES[:11]), *kernel, depth]
    weights, bias, out = parameters(rng, model, scheme, x, shape)
    check(model, [model.op("CONV_2D", [x, weights, bias], out, **options, **activation(rng))])


@schemes
@pytest.mark.parametrize("case", range(40))
def test_depthwise_with_any_window(rng, scheme, case):
    image, kernel, options = window(rng)
    depth, multiplier = pick(rng, EDGE_SIZES), pick(rng, [1, 1, 1, 2, 3, 8])
    model, x = start(rng, scheme, [between(rng, 1, 3), *image, depth])
    weights, bias, out = parameters(rng, model, scheme, x, [1, *kernel, depth * multiplier], 3)
    inputs = [x, weights, bias] if case % 8 else [x, weights]
    options |= activation(rng) | {"depth_multiplier": multiplier}
    check(model, [model.op("DEPTHWISE_CONV_2D", inputs, out, **options)])


@schemes
@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [[1, 7, 7, 96], [2, 2, 1, 17], [1, 40, 37, 40]])
def test_depthwise_as_mobilenets_have_it(rng, scheme, size, stride, shape):
    model, x = start(rng, scheme, shape)
    weights, bias, out = parameters(rng, model, scheme, x, [1, size, size, shape[3]], 3)
    options = square(stride) | activation(rng) | {"depth_multiplier": 1}
    check(model, [model.op("DEPTHWISE_CONV_2D", [x, weights, bias], out, **options)])


@schemes
@pytest.mark.parametrize("case", range(24))
def test_fully_connected(rng, scheme, case):
    depth = pick(rng, [*EDGE_SIZES, 640, 1001])
    leading = [between(rng, 1, 4) for _ in range(case % 4)]
    model, x = start(rng, scheme, [*leading, depth])
    weights, bias, out = parameters(rng, model, scheme, x, [pick(rng, [*EDGE_SIZES, 130]), depth])
    inputs = pick(rng, [[x, weights, bias]] * 3 + [[x, weights, None], [x, weights]])
    options = activation(rng) | {"keep_num_dims": case % 3 == 0}
    check(model, [model.op("FULLY_CONNECTED", inputs, out, **options)])


@schemes
def test_fully_connected_flattens_its_input(rng, scheme):
    model, x = start(rng, scheme, [2, 3, 4, 5])
    weights, bias, out = parameters(rng, model, scheme, x, [7, 30])
    [y] = check(model, [model.op("FULLY_CONNECTED", [x, weights, bias], out)])
    assert y.shape == (4, 7)


@pytest.mark.parametrize("offset", [-128, -3, 127])
def test_fully_connected_honours_an_int8_weight_zero_point(rng, offset):
    model = Model()
    x = model.input(values(rng, np.int8, [5, 19]), Quant(0.02, 7))
    weights = model.constant(values(rng, np.int8, [21, 19]), Quant(0.01, offset))
    check(model, [model.op("FULLY_CONNECTED", [x, weights, None], Out(np.int8, Quant(0.3, 2)))])


@schemes
@pytest.mark.parametrize("op", LAYERS)
@pytest.mark.parametrize("ratio", [2.0**-34, 1e-7, 0.25, 0.5, 0.99999999, 1.0, 1.5, 8.0])
def test_extreme_rescaling(rng, scheme, op, ratio):
    """The sums are tiny where the ratio is large, and the bias is huge where it is small."""
    model, middle = Model(), np.iinfo(scheme.dtype).min + 128
    small = {"low": middle - 3, "high": middle + 4, "dtype": scheme.dtype}
    x = model.input(rng.integers(size=[2, 3, 3, 18], **small), Quant(0.5, middle))
    shape, axis = {
        "CONV_2D": ([18, 1, 1, 18], 0),
        "DEPTHWISE_CONV_2D": ([1, 3, 3, 18], 3),
        "FULLY_CONNECTED": ([18, 18], 0),
    }[op]
    scales = np.full(18 if scheme.per_channel else 1, 0.25)
    weights = model.constant(rng.integers(size=shape, **small), Quant(scales, middle, axis))
    reach = int(min(60 / ratio, 2**30))
    bias = model.constant(rng.integers(-reach, reach, 18, np.int32), Quant(scales / 2))
    out = Out(scheme.dtype, Quant(0.125 / ratio, middle + 5))
    check(model, [plain_layer(model, op, [x, weights, bias], out)])


@schemes
@pytest.mark.parametrize("op", LAYERS)
@pytest.mark.parametrize("x_end", ["min", "max"])
@pytest.mark.parametrize("w_end", ["min", "max"])
def test_largest_products_do_not_saturate(scheme, op, x_end, w_end):
    """Every operand is as far from its zero point as it can be."""
    limits, other = np.iinfo(scheme.dtype), {"min": "max", "max": "min"}
    model = Model()
    data = np.full([1, 4, 4, 64], getattr(limits, x_end), scheme.dtype)
    x = model.input(data, Quant(1.0, getattr(limits, other[x_end])))
    shape, axis, terms = {
        "CONV_2D": ([64, 3, 3, 64], 0, 576),
        "DEPTHWISE_CONV_2D": ([1, 3, 3, 64], 3, 9),
        "FULLY_CONNECTED": ([64, 1024], 0, 1024),
    }[op]
    scales = np.ones(64 if scheme.per_channel else 1)
    offset = getattr(limits, other[w_end]) if scheme.dtype == np.uint8 else 0
    data = np.full(shape, getattr(limits, w_end), scheme.dtype)
    weights = model.constant(data, Quant(scales, offset, axis))
    bias = model.constant(np.arange(64, dtype=np.int32) * terms * 10, Quant(scales))
    out = Out(scheme.dtype, Quant(terms * 600.0, limits.min + 128))
    [y] = check(model, [plain_layer(model, op, [x, weights, bias], out)])
    assert limits.min < y.min() <= y.max() < limits.max
