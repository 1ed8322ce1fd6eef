"""Softmax and the normalizations, at lengths on both sides of each vector width."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, check_op, floats, ints, run_op
from .test_fusions import kernels

LENGTHS = [1, 2, 3, 7, 8, 15, 16, 17, 33, 384]


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 0, 1, -2, 3])
def test_along_an_axis(rng, op, opset, axis):
    check_op(op, Open(floats(rng, 2, 5, 3, 19)), axis=axis, opset=opset)


def test_the_last_axis_needs_no_rank(rng):
    x = Open(floats(rng, 2, 3, 19), ranked=False)
    check_op("Softmax", x)
    check_op("LayerNormalization", x, Const(floats(rng, 19)), Const(floats(rng, 19)))


@pytest.mark.parametrize("shape", [(4, 5), (2, 5, 9), (2, 5, 3, 4), (1, 5, 2, 3, 4)])
@pytest.mark.parametrize("opset", [7, 15])
def test_batch_normalization(rng, shape, opset):
    parameters = [Const(x) for x in [*floats(rng, 3, 5), rng.random(5, np.float32)]]
    check_op("BatchNormalization", Open(floats(rng, *shape)), *parameters, opset=opset)


def normalized(x, axes, epsilon=1e-5):
    wide = x.astype(np.float64)
    centred = wide - wide.mean(axes, keepdims=True)
    return np.float32(centred / np.sqrt(wide.var(axes, keepdims=True) + epsilon))


@pytest.mark.parametrize("length", LENGTHS)
def test_layer_normalization(rng, length):
    x, scale, bias = floats(rng, 2, 40, length), floats(rng, length), floats(rng, length)
    expected = [normalized(x, -1, 0.01) * scale + bias]
    check_op("LayerNormalization", Open(x), Const(scale), bias, epsilon=0.01, expected=expected)
    check_op("RMSNormalization", Open(x), Const(scale), opset=23)


@pytest.mark.parametrize("axis, shape", [(1, (3, 8)), (-2, (8,)), (-1, (3, 1)), (0, (2, 3, 8))])
def test_layer_normalization_of_several_axes_and_broadcast_scales(rng, axis, shape):
    x, scale = floats(rng, 2, 3, 8), floats(rng, *shape)
    axes = tuple(range(axis % 3, 3))
    statistics = [x.mean(axes, keepdims=True), (x.var(axes, keepdims=True) + 1e-5) ** -0.5]
    expected = [normalized(x, axes) * scale, *map(np.float32, statistics)]
    check_op("LayerNormalization", Open(x), scale, axis=axis, outputs=3, expected=expected)


@pytest.mark.parametrize("channels", LENGTHS)
@pytest.mark.parametrize("space", [(5,), (13, 21), (2, 8, 8)])
def test_instance_normalization(rng, channels, space):
    x, (scale, bias) = floats(rng, 2, channels, *space), floats(rng, 2, channels)
    check_op("InstanceNormalization", Open(x), Const(scale), Const(bias))


@pytest.mark.parametrize("groups", [1, 4, 24])
def test_group_normalization(rng, groups):
    x, (scale, bias) = floats(rng, 2, 24, 13, 11), floats(rng, 2, 24)
    x += floats(rng, 24, 1, 1)
    check_op("GroupNormalization", x, Const(scale), Const(bias), num_groups=groups, opset=21)

    scale, bias = floats(rng, 2, groups, 1)
    expected = [(normalized(x.reshape(2, groups, -1), -1) * scale + bias).reshape(x.shape)]
    each = Const(scale.ravel()), Const(bias.ravel())
    check_op("GroupNormalization", Open(x), *each, num_groups=groups, opset=18, expected=expected)


def exported_groups(rng, sizes=(0, 4, -1), gain=1, restored=None):
    """As PyTorch writes GroupNorm, here between two convolutions."""

    def write(f):
        x = f.Conv("x", floats(rng, 8, 3, 1, 1))
        y = f.InstanceNormalization(f.Reshape(x, ints(*sizes)), [gain] * 4, [0] * 4)
        y = f.Reshape(y, f.Shape(x) if restored is None else ints(*restored))
        y = f.Add(f.Mul(y, floats(rng, 8, 1, 1)), floats(rng, 8, 1, 1))
        f.Conv(y, floats(rng, 3, 8, 1, 1))

    return write


@pytest.mark.parametrize("shape", [(2, 3, 5, 6), (None, 3, 5, 6), (None, 3, None, None)])
def test_exported_group_normalization_is_one_step(rng, shape):
    steps = kernels(exported_groups(rng), {"x": floats(rng, 2, 3, 5, 6)}, {"x": shape})
    assert len(steps) == 5
    assert steps[2].startswith("group_normalize")


@pytest.mark.parametrize("change", [{"sizes": (1, 4, -1)}, {"gain": 2}, {"restored": (2, 8, 6, 5)}])
def test_near_misses_of_group_normalization(rng, change):
    assert len(kernels(exported_groups(rng, **change), {"x": floats(rng, 2, 3, 5, 6)})) > 5


def test_a_large_mean_does_not_swamp_the_variance(rng):
    x = floats(rng, 1, 16, 1000) + 1000
    expected = {"expected": [normalized(x, -1)], "atol": 1e-3}
    check_op("LayerNormalization", x, np.ones(1000, np.float32), **expected)
    check_op("InstanceNormalization", x, *np.float32([[1] * 16, [0] * 16]), **expected)


def test_the_smaller_normalizations(rng):
    x = floats(rng, 2, 9, 4, 5)
    x[0, :, 0, 0] = 0
    check_op("LRN", Open(x), size=5, alpha=0.1, beta=0.6, bias=2.0)
    check_op("MeanVarianceNormalization", x, axes=[1, 2])
    for p in [1, 2]:
        check_op("LpNormalization", Open(x), axis=1, p=p)


def test_empty_inputs(rng):
    scale = floats(rng, 4)
    for shape in [(0, 4, 4), (2, 4, 0)]:
        x = floats(rng, *shape)
        check_op("InstanceNormalization", Open(x), scale, scale, expected=[x])
    x = floats(rng, 0, 4)
    check_op("LayerNormalization", Open(x), scale, expected=[x])


def test_bad_parameters(rng):
    x, scale = floats(rng, 1, 6, 4), floats(rng, 6)
    with pytest.raises(npu.InvalidModelError, match="6 channels do not divide into 4 groups"):
        run_op("GroupNormalization", x, scale, scale, num_groups=4)
    with pytest.raises(npu.InvalidInputError, match=r"its scale must have 4 elements, got \[6\]"):
        run_op("LayerNormalization", Open(x), scale)
    with pytest.raises(npu.UnsupportedError, match="even"):
        run_op("LRN", x, size=2)
