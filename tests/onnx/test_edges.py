"""Results at the edges of float arithmetic, where a last bit or a lost NaN changes an answer."""

import numpy as np
import pytest

from .harness import Const, build, check, check_op, contexts, floats, ints, node, run

EXACT = {"rtol": 0, "atol": 0}
LEVELS = np.float32([1, 0.1, 0.7, 3.3, 255, 1e-3, 1.9999999, -29.85, 1e30])


def level_images(*shape):
    """An image of one value for each level."""
    return np.ascontiguousarray(np.broadcast_to(LEVELS.reshape(-1, 1, 1, 1), (len(LEVELS), *shape)))


def with_nans(rng, *shape):
    x = floats(rng, *shape)
    x[rng.random(shape) < 0.03] = np.nan
    x[0] = np.nan
    return x


@pytest.mark.parametrize("length", [1, 3, 9, 32, 77, 70001])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_nan_is_the_extreme_wherever_it_lies(rng, length, axis, dtype):
    x = floats(rng, 21, length, dtype=dtype)
    for row, place in enumerate([0, length // 2, length - 1]):
        x[row, place] = np.nan
    x[3], x[4] = np.nan, -np.inf
    x = np.ascontiguousarray(np.moveaxis(x, 1, axis))
    for op, function in [("ReduceMax", np.max), ("ReduceMin", np.min)]:
        check_op(op, x, ints(axis), keepdims=0, expected=[function(x, axis)], **EXACT)


@pytest.mark.parametrize("channels", [1, 5, 70])
@pytest.mark.parametrize("side, dilation", [(2, 1), (3, 1), (5, 1), (2, 2)])
def test_a_nan_is_the_maximum_of_its_windows(rng, channels, side, dilation):
    x = with_nans(rng, 2, channels, 9, 8)
    span = (side - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, (span, span), (2, 3))
    expected = windows[..., ::dilation, ::dilation].max((4, 5))
    options = {"kernel_shape": [side] * 2, "dilations": [dilation] * 2}
    check_op("MaxPool", x, expected=[expected], **options, **EXACT)
    check_op("GlobalMaxPool", x, expected=[x.max((2, 3), keepdims=True)], **EXACT)


def test_the_index_of_a_maximum_is_that_of_its_nan():
    x = np.float32([[[1, np.nan, 3, np.nan, 0, 5]]])
    expected = [np.float32([[[np.nan, np.nan]]]), ints([[1, 3]])]
    check_op("MaxPool", x, outputs=2, kernel_shape=[3], strides=[3], expected=expected)


def test_elementwise_operators_keep_nans(rng):
    a, b = with_nans(rng, 9, 37), with_nans(rng, 9, 37)[::-1].copy()
    a[1, :2] = 0, -0.0
    check_op("Sign", a, expected=[np.sign(a)], **EXACT)
    check_op("Max", a, b, expected=[np.maximum(a, b)], **EXACT)
    check_op("Min", a, Const(b), expected=[np.minimum(a, b)], **EXACT)
    check_op("Clip", b, Const(np.float32(np.nan)), expected=[b * np.nan])
    places = np.broadcast_to(np.arange(37), a.shape).copy()
    for name, function in [("max", np.maximum), ("min", np.minimum)]:
        expected = [function(a, b)]
        check_op("ScatterElements", a, places, b, axis=1, reduction=name, expected=expected)


@pytest.mark.parametrize("shape", [(1, 1, 41), (3, 7, 7), (70, 11, 11), (5, 97, 83), (1, 9, 9001)])
@pytest.mark.parametrize("axes", [(1,), (3,), (2, 3), (1, 2, 3), (1, 3)])
def test_the_mean_of_equal_values(shape, axes):
    x = level_images(*shape)
    wide = np.float64(x) * 1.1
    check_op(
        "ReduceMean", wide, Const(ints(*axes)), expected=[wide.max(axes, keepdims=True)], **EXACT
    )
    check_op("ReduceMean", x, Const(ints(*axes)), expected=[x.max(axes, keepdims=True)], **EXACT)


@pytest.mark.parametrize("channels", [1, 6, 70])
def test_pools_and_resizes_of_equal_values(channels):
    x = level_images(channels, 13, 13)
    for side in (2, 3, 7, 11):
        size = 16 - side
        options = {"kernel_shape": [side] * 2, "pads": [1] * 4}
        check_op(
            "AveragePool", x, expected=[level_images(channels, size, size)], **options, **EXACT
        )
    check_op("GlobalAveragePool", x, expected=[level_images(channels, 1, 1)], **EXACT)
    sizes, expected = Const(ints(len(x), channels, 31, 29)), [level_images(channels, 31, 29)]
    check_op("Resize", x, None, None, sizes, mode="linear", expected=expected, **EXACT)
    check_op("Mean", *[x] * 7, expected=[x], **EXACT)


@pytest.mark.parametrize("length", [3, 41, 768])
def test_equal_values_normalize_to_zero(length):
    x = level_images(6, 5, length)[:-1]
    options = {"expected": [np.zeros_like(x)], "epsilon": 1e-12, **EXACT}
    check_op("LayerNormalization", x, Const(np.ones(length, np.float32)), **options)
    affine = Const(np.ones(6, np.float32)), Const(np.zeros(6, np.float32))
    check_op("InstanceNormalization", x, *affine, **options)
    check_op("GroupNormalization", x, *affine, num_groups=2, **options)


def test_counting_by_convolution_is_exact(rng):
    mask = (rng.random((1, 32, 20, 20)) < 0.5).astype(np.float32)
    mask[:, :, 2:9, 3:11], mask[:, :, 11:, 12:] = 0, 1
    nodes = [node("Conv", ["mask", "ones"], "count"), node("Div", ["count", "cells"])]
    constants = {"ones": np.ones((32, 32, 3, 3), np.float32), "cells": np.float32(9 * 32)}
    [share] = check(nodes, {"mask": mask}, constants, **EXACT)
    assert (share.min(), share.max()) == (0, 1)


@pytest.mark.parametrize("opset, axis", [(22, -1), (22, 1), (11, 1)])
def test_the_logarithm_of_a_softmax_is_finite(rng, opset, axis):
    x = floats(rng, 2, 19, 3) * 80
    rows = x.reshape(2, -1) if opset < 13 else x
    expected = np.float32(rows - np.logaddexp.reduce(np.float64(rows), axis, keepdims=True))
    assert expected.min() < -200
    nodes = [node("Softmax", ["x"], "p", axis=axis), node("Log", ["p"])]
    check(nodes, {"x": x}, opset=opset, expected=[expected.reshape(x.shape)])


def test_the_logarithm_of_one_probability_is_finite():
    nodes = [
        node("Softmax", ["x"], "p"),
        node("Gather", ["p", "k"], "one", axis=1),
        node("Log", ["one"]),
    ]
    check(nodes, {"x": np.float32([[0, -200]])}, {"k": np.array(1)}, expected=[np.float32([-200])])


@pytest.mark.parametrize("op", ["Exp", "Sigmoid", "Softplus", "Softmax"])
def test_a_subnormal_result_has_a_logarithm(op):
    x = np.float32([0, -88, -90, -95, -98])[op != "Softmax" :]
    nodes = [node(op, ["x"], "p"), node("Abs", ["p"], "same"), node("Log", ["same"])]
    check(nodes, {"x": x}, expected=[x], atol=0.01)


def spelled_atan2(pi):
    return [
        node("Div", ["a", "b"], "slope"),
        node("Atan", ["slope"], "angle"),
        node("Greater", ["a", "zero"], "is_upper"),
        node("Add", ["angle", "pi"], "upper"),
        node("Sub", ["angle", "pi"], "lower"),
        node("Where", ["is_upper", "upper", "lower"], "left"),
        node("Less", ["b", "zero"], "is_left"),
        node("Where", ["is_left", "left", "angle"]),
    ], {"zero": np.zeros_like(pi), "pi": pi}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_pytorchs_spelling_of_atan2_is_atan2(dtype):
    numbers = np.array([0, -0.0, 1, -1, 0.3, -7, np.inf], dtype)
    inputs = {"a": numbers.reshape(-1, 1), "b": numbers}
    nodes, constants = spelled_atan2(dtype(np.pi))
    check(nodes, inputs, constants, expected=[np.arctan2(inputs["a"], numbers)], rtol=1e-3)


def test_a_look_alike_of_atan2_keeps_its_meaning(rng):
    nodes, constants = spelled_atan2(np.float32(3))
    check(nodes, {"a": floats(rng, 50), "b": floats(rng, 50)}, constants)


@pytest.mark.parametrize("length", [16, 20, 74, 400])
def test_the_first_and_last_bins_of_a_real_signal_have_the_phase_of_a_real_number(rng, length):
    nodes, constants = spelled_atan2(np.float32(np.pi))
    parts = [node("Gather", ["bins", index], name, axis=3) for name, index in ["a1", "b0"]]
    constants |= {"0": np.array(0), "1": np.array(1), "length": np.array(length)}
    inputs = {"x": floats(rng, 1, 50 * length, 1)}
    transform = node("STFT", ["x", "length", "", "length"], "bins")
    model = build([transform, *parts, *nodes], inputs, constants)
    expected = np.pi * (np.fft.rfft(inputs["x"].reshape(50, -1))[:, [0, -1]].real < 0)
    for context in contexts().values():
        [phases] = run(model, inputs, context=context)
        np.testing.assert_allclose(phases[0][:, [0, -1]], expected, atol=1e-6)
