"""Convolutions and matrix products in float, 16x8 and dynamic range, and the transposed ones."""

import struct

import numpy as np
import pytest

from .generate import ACTIVATIONS, EDGE_SIZES, between, log_uniform, pick, quant, values
from .harness import check, check_file
from .layers import SCHEMES, parameters, window
from .writer import Model, Out, Quant

KINDS = ["float", "16x8", "16x8 with 32-bit sums", "dynamic", "dynamic per channel"]
OPERATORS = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"]
# TensorFlow has no kernel for these.
UNKNOWN_TO_TENSORFLOW = [
    ("DEPTHWISE_CONV_2D", "16x8 with 32-bit sums"),
    ("DEPTHWISE_CONV_2D", "dynamic"),
    ("TRANSPOSE_CONV", "dynamic"),
]


def geometry(rng, op):
    """The input's shape, the weights', the axis of their output channels, and the options."""
    depth, channels = between(rng, 1, 9), pick(rng, EDGE_SIZES[1:])
    if op == "FULLY_CONNECTED":
        depth = pick(rng, EDGE_SIZES)
        return [between(rng, 1, 9), depth], [channels, depth], 0, {}
    image, kernel, options = window(rng, dilated=op != "TRANSPOSE_CONV")
    batch = between(rng, 1, 2)
    if op == "DEPTHWISE_CONV_2D":
        options["depth_multiplier"] = pick(rng, [1, 1, 2])
        weights = [1, *kernel, channels * options["depth_multiplier"]]
        return [batch, *image, channels], weights, 3, options
    return [batch, *image, depth], [channels, *kernel, depth], 0, options


def emit(rng, model, op, x, weights, bias, out, options):
    if op != "TRANSPOSE_CONV":
        return model.op(op, [x, weights, bias], out, version=5, **options)
    sizes = [x.table.shape[0], 0, 0, weights.table.shape[0]]
    for axis, stride in [(1, options["stride_h"]), (2, options["stride_w"])]:
        least = 1 if options["padding"] == "SAME" else weights.table.shape[axis]
        sizes[axis] = (x.table.shape[axis] - 1) * stride + least + between(rng, 0, stride - 1)
    return model.op(op, [model.constant(np.int32(sizes)), weights, x, bias], out, **options)


def exactly_quantizable(rng, shape, asymmetric):
    """Samples that lie on their own 8-bit grids, so that no tie decides how they quantize."""
    steps = rng.integers(-127, 128, [shape[0], max(np.prod(shape[1:]), 1)])
    steps[:, 0] = 127
    if asymmetric and steps.shape[1] > 1:
        steps[:, 1] = -128
        steps += between(rng, -100, 100)
    return np.float32(steps * rng.uniform(0.01, 0.03, [shape[0], 1])).reshape(shape)


@pytest.mark.parametrize("case", range(8))
@pytest.mark.parametrize(
    ("op", "kind"),
    [(op, kind) for op in OPERATORS for kind in KINDS if (op, kind) not in UNKNOWN_TO_TENSORFLOW],
)
def test_layer(rng, op, kind, case):
    model = Model()
    shape, weight_shape, axis, options = geometry(rng, op)
    options["fused_activation_function"] = pick(rng, ACTIVATIONS)
    channels = weight_shape[axis]
    scales = np.float32(rng.uniform(0.002, 0.01, channels))
    signed = np.maximum(values(rng, np.int8, weight_shape), -127)
    bias, out = model.constant(values(rng, np.float32, [channels])), Out(np.float32)
    if kind == "float":
        x = model.input(values(rng, np.float32, shape))
        # Scaled as trained weights are, so that the sums are of the size that the clamps leave.
        spread = np.float32((channels / signed.size) ** 0.5)
        weights = model.constant(values(rng, np.float32, weight_shape) * spread)
    elif kind.startswith("dynamic"):
        asymmetric = kind != "dynamic"
        if op == "FULLY_CONNECTED":
            options["asymmetric_quantize_inputs"] = asymmetric = bool(case % 2)
        x = model.input(exactly_quantizable(rng, shape, asymmetric))
        per_channel = Quant(scales, 0, axis)
        weights = model.constant(signed, Quant(scales[0]) if kind == "dynamic" else per_channel)
    else:
        scale = log_uniform(rng, 1e-4, 1e-3)
        x = model.input(values(rng, np.int16, shape), Quant(scale))
        weights = model.constant(signed, Quant(scales, 0, axis))
        bias_type = np.int64 if kind == "16x8" else np.int32
        bias = model.constant(rng.integers(-1e6, 1e6, channels, bias_type), Quant(scale * scales))
        if op != "DEPTHWISE_CONV_2D":
            options["quantized_bias_type"] = bias_type
        out = Out(
            np.int16, Quant(scale * log_uniform(rng, 0.5, 2) * (signed.size / channels) ** 0.5)
        )
    check(model, [emit(rng, model, op, x, weights, bias, out, options)])


@pytest.mark.parametrize("case", range(12))
@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_quantized_transposed_convolution(rng, scheme, case):
    model = Model()
    shape, weight_shape, _, options = geometry(rng, "TRANSPOSE_CONV")
    options["fused_activation_function"] = pick(rng, ACTIVATIONS)
    x = model.input(values(rng, scheme.dtype, shape), quant(rng, scheme.dtype))
    weights, bias, out = parameters(rng, model, scheme, x, weight_shape)
    check(model, [emit(rng, model, "TRANSPOSE_CONV", x, weights, bias, out, options)])


@pytest.mark.parametrize("case", range(8))
def test_float_convolution_with_groups(rng, case):
    model = Model()
    image, kernel, options = window(rng)
    groups, depth = between(rng, 2, 5), pick(rng, [1, 1, 3])
    x = model.input(values(rng, np.float32, [1, *image, groups * depth]))
    channels = groups * between(rng, 1, 3)
    weights = model.constant(values(rng, np.float32, [channels, *kernel, depth]))
    bias = model.constant(values(rng, np.float32, [channels]))
    check(model, [model.op("CONV_2D", [x, weights, bias], version=6, **options)])


@pytest.mark.parametrize("case", range(12))
@pytest.mark.parametrize("kind", ["float32", "int8", "int16", "dynamic"])
def test_batch_matmul(rng, kind, case):
    model = Model()
    rows, depth, columns = (pick(rng, EDGE_SIZES[1:]) for _ in range(3))
    adj_x, adj_y = case % 4 == 1 and kind != "dynamic", case % 3 == 1
    a = [*pick(rng, [[], [2], [2, 1]]), *([depth, rows] if adj_x else [rows, depth])]
    # With adj_x, TensorFlow reads past a second operand whose batch of 1 is broadcast.
    batch = pick(rng, [[], [2]] if adj_x else [[], [1], [2]])
    b = [*batch, *([columns, depth] if adj_y else [depth, columns])]
    options = {"adj_x": adj_x, "adj_y": adj_y}
    if kind == "dynamic":
        options["asymmetric_quantize_inputs"] = asymmetric = bool(case % 2)
        samples = exactly_quantizable(rng, [np.prod(a[:-1]), depth], asymmetric)
        x, out = model.input(samples.reshape(a)), Out(np.float32)
        y = model.constant(np.maximum(values(rng, np.int8, b[-2:]), -127), Quant(0.01))
    else:
        x = model.input(values(rng, kind, a), quant(rng, kind))
        y = (model.constant if case % 2 else model.input)(values(rng, kind, b), quant(rng, kind))
        out = Out(np.float32)
        if kind != "float32":
            step = x.quant.scale * y.quant.scale * np.iinfo(kind).max * depth**0.5 * 2
            out = Out(kind, quant(rng, kind, step, step * 1.5))
    check(model, [model.op("BATCH_MATMUL", [x, y], out, **options)])


@pytest.mark.parametrize(("padding", "kernel", "size"), [(1, 2, 8), (1, 4, 8), (2, 3, 9)])
def test_mediapipe_transposed_convolution(rng, padding, kernel, size):
    """TensorFlow lacks the custom operator, so it runs the builtin one that means the same."""
    x, bias = values(rng, np.float32, [1, 4, 4, 5]), values(rng, np.float32, [3])
    weights = values(rng, np.float32, [3, kernel, kernel, 5])
    sizes = [1, size, size, 3]
    builtin = Model()
    operands = [builtin.constant(np.int32(sizes)), builtin.constant(weights), builtin.input(x)]
    options = {"padding": "SAME" if padding == 1 else "VALID", "stride_h": 2, "stride_w": 2}
    y = builtin.op(
        "TRANSPOSE_CONV", [*operands, builtin.constant(bias)], Out(np.float32), **options
    )
    expected = check(builtin, [y])

    custom = Model()
    operands = [custom.input(x), custom.constant(weights), custom.constant(bias)]
    out, options = Out(np.float32, shape=sizes), struct.pack("<3i", padding, 2, 2)
    custom.outputs = [custom.custom("Convolution2DTransposeBias", operands, out, options)]
    check_file(custom.serialize(), [[x]], [expected])
