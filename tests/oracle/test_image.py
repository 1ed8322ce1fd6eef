"""Pools and resizes: floats, int16, and the 8-bit sizes that take paths of their own."""

import numpy as np
import pytest

import npu

from .generate import ACTIVATIONS, BYTE_TYPES, EDGE_SIZES, between, pick, quant, shape, values
from .harness import check, check_file
from .layers import window
from .reference import Reference
from .writer import Model

TYPES = [np.float32, *BYTE_TYPES, np.int16]
POOLS = ["AVERAGE_POOL_2D", "MAX_POOL_2D"]
RESIZES = ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]
modes = pytest.mark.parametrize("mode", [{}, {"align_corners": True}, {"half_pixel_centers": True}])


def start(rng, dtype, dims, **options):
    model = Model()
    return model, model.input(values(rng, dtype, dims), quant(rng, dtype), **options)


def pool(model, op, x, kernel, **options):
    options = {"stride_h": 1, "stride_w": 1, "padding": "VALID"} | options
    return model.op(op, [x], filter_height=kernel[0], filter_width=kernel[1], **options)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("L2_POOL_2D", np.float32), *((op, t) for op in POOLS for t in (np.float32, np.int16))],
)
@pytest.mark.parametrize("case", range(12))
def test_pool(rng, op, dtype, case):
    image, kernel, options = window(rng, dilated=False)
    model, x = start(rng, dtype, [between(rng, 1, 3), *image, pick(rng, [*EDGE_SIZES, 259])])
    activation = ACTIVATIONS[case % 4]
    check(model, [pool(model, op, x, kernel, fused_activation_function=activation, **options)])


@pytest.mark.parametrize("op", POOLS)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("dims", [[2, 7, 7, 300], [2, 100, 90, 19], [1, 200, 190, 1]])
@pytest.mark.parametrize("margin", [0, 1])
def test_pool_with_a_large_window(rng, op, dtype, dims, margin):
    model, x = start(rng, dtype, dims)
    check(model, [pool(model, op, x, [dims[1], dims[2] - margin])])


@pytest.mark.parametrize("op", RESIZES)
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@modes
@pytest.mark.parametrize("case", range(5))
def test_resize(rng, op, dtype, mode, case):
    model, x = start(rng, dtype, [between(rng, 1, 2), *shape(rng, 2, 12), pick(rng, EDGE_SIZES)])
    check(model, [model.op(op, [x, model.constant(shape(rng, 2, 30))], **mode)])


@pytest.mark.parametrize("op", RESIZES)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@modes
def test_resize_to_wide_rows(rng, op, dtype, mode):
    model, x = start(rng, dtype, [2, 3, 33, 21])
    check(model, [model.op(op, [x, model.constant([17, 257])], **mode)])


def fused(a, b, c):
    return (np.longdouble(a) * b + c).astype(np.float32)


def bilinear_taps(cells, size, mode):
    end = int("align_corners" in mode)
    step, index = np.float32(cells - end) / np.float32(size - end), np.arange(size, dtype="f4")
    place = fused(index + 0.5, step, -0.5) if "half_pixel_centers" in mode else index * step
    low = np.maximum(np.floor(place), 0)
    return low.astype(int), np.minimum(np.ceil(place), cells - 1).astype(int), place - low


@modes
@pytest.mark.parametrize("size", [[30, 30], [17, 257], [4, 5]])
def test_uint8_bilinear_fuses_its_products_and_sums(rng, mode, size):
    """Builds of TensorFlow differ by a step here, as their compilers do or do not fuse."""
    model, x = start(rng, np.uint8, [1, 9, 9, 21])
    model.outputs = [model.op("RESIZE_BILINEAR", [x, model.constant(size)], **mode)]
    top, bottom, down = bilinear_taps(9, size[0], mode)
    left, right, across = bilinear_taps(9, size[1], mode)
    image, down, across = np.float32(model.samples[0]), down[:, None, None], across[:, None]
    upper, lower = image[:, top] * (1 - down), image[:, bottom] * down
    total = fused(upper[:, :, left], 1 - across, lower[:, :, left] * (1 - across))
    total = fused(lower[:, :, right], across, fused(upper[:, :, right], across, total))
    expected = (total + 0.5).astype(np.uint8)
    check_file(model.serialize(), [model.samples], [[expected]])
    [theirs] = Reference(model.serialize()).run(model.samples)
    assert np.abs(expected.astype(int) - theirs).max() <= 1


def test_nearest_with_both_options(rng):
    model, x = start(rng, np.float32, [1, 5, 7, 3])
    options = {"align_corners": True, "half_pixel_centers": True}
    check(model, [model.op("RESIZE_NEAREST_NEIGHBOR", [x, model.constant([9, 4])], **options)])


def test_bilinear_stays_inside_the_image_when_its_step_rounds_up(rng):
    # The step is 1/1024 where 1/2000 is right, so the last cells would lie past the only column.
    model, x = start(rng, np.int8, [1, 1, 1, 5])
    model.outputs = [model.op("RESIZE_BILINEAR", [x, model.constant([1, 2000])])]
    check_file(model.serialize(), [model.samples], [[np.repeat(model.samples[0], 2000, 2)]])


@pytest.mark.parametrize("op", RESIZES)
def test_resize_follows_its_inputs(rng, op):
    model, x = start(rng, np.float32, [1, 4, 4, 3], open_axes=[0, 1, 2])
    y = model.op(op, [x, model.input(np.int32([2, 2]))])
    runs = [[values(rng, np.float32, [n, n + 2, 5, 3]), np.int32([7, n * 4])] for n in (1, 3)]
    check(model, [y], runs=runs)
    with pytest.raises(npu.InvalidInputError, match=r"its size is \[0, ?3\]"):
        npu.load(model.serialize()).run([runs[0][0], np.int32([0, 3])])


@pytest.mark.parametrize("dims", [[0, 4, 4, 3], [2, 4, 4, 0]])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_empty_images(rng, dims, dtype):
    model, x = start(rng, dtype, dims)
    model.outputs = [pool(model, op, x, [4, 4]) for op in POOLS]
    model.outputs += [model.op(op, [x, model.constant([1, 1])]) for op in RESIZES]
    check_file(model.serialize(), [model.samples], [[model.samples[0][:, :1, :1]] * 4])


@pytest.mark.parametrize(
    ("dims", "kernel", "options", "reason"),
    [
        ([1, 4, 4, 1], [0, 2], {}, "window size is 0"),
        ([1, 4, 4, 1], [-1, 2], {}, "window size is -1"),
        ([1, 4, 4, 1], [5, 2], {}, "spans 5 cells"),
        ([1, 4, 4, 1], [2, 2], {"stride_w": 0}, "stride is 0"),
        ([4, 4, 1], [2, 2], {}, "4 dimensions"),
    ],
)
def test_bad_pool(rng, dims, kernel, options, reason):
    model, x = start(rng, np.float32, dims)
    model.outputs = [pool(model, "MAX_POOL_2D", x, kernel, **options)]
    with pytest.raises(npu.InvalidModelError, match=reason):
        npu.load(model.serialize())


@pytest.mark.parametrize(
    ("dims", "size", "options", "reason"),
    [
        ([1, 4, 4, 1], [2, -1], {}, "its size is"),
        ([1, 4, 4, 1], [2, 2, 2], {}, "rows and columns"),
        ([1, 0, 4, 1], [2, 2], {}, "no cells"),
        ([1, 4, 4, 1], [2, 2], {"align_corners": True, "half_pixel_centers": True}, "both"),
    ],
)
def test_bad_resize(rng, dims, size, options, reason):
    model, x = start(rng, np.float32, dims)
    model.outputs = [model.op("RESIZE_BILINEAR", [x, model.constant(size)], **options)]
    with pytest.raises(npu.InvalidModelError, match=reason):
        npu.load(model.serialize())
