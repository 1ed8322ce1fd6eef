"""Pools on the kernels for images and on the general one, with fixed and dynamic dimensions."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, check, check_op, floats, ints, node, run_op


def random_window(rng, axes, dilated):
    kernel = rng.integers(1, 5, axes)
    return {
        "kernel_shape": kernel.tolist(),
        "strides": rng.integers(1, 4, axes).tolist(),
        "pads": rng.integers(0, np.tile(kernel, 2)).tolist(),
        "dilations": rng.integers(1, 3, axes).tolist() if dilated else None,
        "ceil_mode": int(rng.integers(2)),
    }


@pytest.mark.parametrize("dilated", [False, True])
@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(
    "op, attributes",
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
)
def test_windows(rng, op, attributes, axes, dilated):
    for trial in range(6):
        channels = rng.choice([1, 3, 20, 70] if axes < 3 else [1, 3])
        x = floats(rng, 2, channels, *rng.integers(7, 11, axes))
        window = random_window(rng, axes, dilated)
        check_op(op, Open(x, ranked=trial % 4 == 1) if trial % 2 else x, **window, **attributes)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_automatic_padding(rng, auto_pad, count_include_pad):
    for shape in [(1, 5, 9), (1, 5, 9, 8), (1, 2, 5, 9, 8)]:
        axes = len(shape) - 2
        window = {"kernel_shape": [4] * axes, "strides": [2] * axes, "auto_pad": auto_pad}
        x = Open(floats(rng, *shape))
        check_op("AveragePool", x, count_include_pad=count_include_pad, **window)
        check_op("MaxPool", x, **window)


def test_a_padded_window_over_the_whole_image_counts_its_padding(rng):
    window = {"kernel_shape": [4, 4], "pads": [1, 1, 1, 1]}
    check_op("AveragePool", floats(rng, 1, 8, 2, 2), count_include_pad=1, **window)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("dilations", [None, [2, 1]])
def test_max_of_bytes(rng, dtype, dilations):
    x = rng.integers(0, 256, (1, 70, 9, 9)).astype(dtype)
    check_op("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1], dilations=dilations)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 33, 50), (2, 33, 7, 7), (1, 3, 4, 5, 6)])
def test_global(rng, op, shape):
    check_op(op, Open(floats(rng, *shape)), opset=13)


@pytest.mark.parametrize("gives_shape", [False, True])
def test_unpool_puts_maxima_back(rng, gives_shape):
    x = floats(rng, 2, 3, 7, 9) if gives_shape else floats(rng, 2, 3, 6, 8)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", ["x"], ["largest", "where"], **window),
        node("MaxUnpool", ["largest", "where"] + ["shape"] * gives_shape, **window),
    ]
    (y,) = check(nodes, {"x": x}, {"shape": ints(*x.shape)})
    assert np.count_nonzero(y) == 2 * 3 * 3 * 4
    np.testing.assert_array_equal(y[y != 0], x[y != 0])


def test_unpool_checks_its_indices():
    x = np.float32([[[1, 2]]])
    with pytest.raises(npu.InvalidInputError, match="9"):
        run_op("MaxUnpool", x, ints(0, 9).reshape(x.shape), Const(ints(1, 1, 4)), kernel_shape=[2])


@pytest.mark.parametrize(
    "attributes, message",
    [
        ({"kernel_shape": [2]}, "must have 3 dimensions"),
        ({"kernel_shape": [2, -1]}, "kernel_shape"),
        ({"kernel_shape": [2, 9]}, "spans 9 cells"),
        ({"kernel_shape": [2, 2], "strides": [0, 1], "ceil_mode": 1}, "stride is 0"),
        ({"kernel_shape": [2, 2], "dilations": [2**62, 1], "ceil_mode": 1}, "dilation"),
        ({"kernel_shape": [2**62, 2], "dilations": [9, 1], "ceil_mode": 1}, "window size"),
    ],
)
def test_bad_windows(rng, attributes, message):
    with pytest.raises(npu.InvalidModelError, match=message):
        run_op("MaxPool", floats(rng, 1, 1, 4, 4), **attributes)
