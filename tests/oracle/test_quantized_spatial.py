"""8-bit pooling, MEAN, ARG_MAX, resizing and data movement."""

import numpy as np
import pytest

from .generate import ACTIVATIONS, BYTE_TYPES, EDGE_SIZES, between, pick, quant, shape, values
from .harness import check, check_unfused
from .layers import window
from .writer import Model, Out

pytestmark = pytest.mark.parametrize("dtype", BYTE_TYPES)
pools = pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])


def start(rng, dtype, dims):
    model = Model()
    return model, model.input(values(rng, dtype, dims), quant(rng, dtype, 0.01, 0.1))


def either_sign(rng, axis, rank):
    return int(axis) - pick(rng, [0, rank])


@pools
@pytest.mark.parametrize("case", range(24))
def test_pool_with_any_window(rng, dtype, op, case):
    image, kernel, options = window(rng, dilated=False)
    model, x = start(rng, dtype, [between(rng, 1, 3), *image, pick(rng, EDGE_SIZES)])
    options |= {"filter_height": kernel[0], "filter_width": kernel[1]}
    check(model, [model.op(op, [x], fused_activation_function=ACTIVATIONS[case % 4], **options)])


@pools
@pytest.mark.parametrize("dims", [[1, 7, 7, 1280], [2, 25, 5, 64], [1, 40, 41, 19]])
def test_pool_over_the_whole_image(rng, dtype, op, dims):
    model, x = start(rng, dtype, dims)
    size = {"filter_height": dims[1], "filter_width": dims[2]}
    check(model, [model.op(op, [x], padding="VALID", stride_h=1, stride_w=1, **size)])


@pytest.mark.parametrize("case", range(24))
def test_mean_over_any_axes(rng, dtype, case):
    rank = between(rng, 1, 5)
    model, x = start(rng, dtype, shape(rng, rank, 7))
    axes = [either_sign(rng, axis, rank) for axis in rng.integers(rank, size=between(rng, 1, rank))]
    out = Out(dtype, pick(rng, [x.quant, quant(rng, dtype, 0.01, 0.1)]))
    check(model, [model.op("MEAN", [x, model.constant(axes)], out, keep_dims=case % 2 == 0)])


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("dims", [[1, 7, 7, 320], [2, 8, 8, 17], [1, 1, 1, 9], [1, 56, 56, 33]])
def test_mean_over_the_image(rng, dtype, keep_dims, dims):
    model, x = start(rng, dtype, dims)
    out = Out(dtype, quant(rng, dtype, x.quant.scale / 2, x.quant.scale))
    check(model, [model.op("MEAN", [x, model.constant([1, 2])], out, keep_dims=keep_dims)])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("case", range(8))
def test_arg_max_takes_the_first_of_equals(rng, dtype, index_type, case):
    rank = case % 4 + 1
    model, x = start(rng, dtype, [*shape(rng, rank - 1), pick(rng, EDGE_SIZES)])
    axis = either_sign(rng, rng.integers(rank), rank)
    inputs = [x, model.constant(np.array(pick(rng, [axis, [axis]]), index_type))]
    check(model, [model.op("ARG_MAX", inputs, Out(index_type), output_type=index_type)])


@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("mode", [None, "align_corners", "half_pixel_centers"])
@pytest.mark.parametrize("case", range(8))
def test_resize(rng, dtype, op, mode, case):
    image = shape(rng, 2, 12)
    model, x = start(rng, dtype, [between(rng, 1, 2), *image, pick(rng, EDGE_SIZES[:11])])
    size = [[2 * side for side in image], image, [1, 1]][case] if case < 3 else shape(rng, 2, 30)
    verify = check_unfused if (op, dtype) == ("RESIZE_BILINEAR", np.uint8) else check
    verify(model, [model.op(op, [x, model.constant(size)], **({mode: True} if mode else {}))])


@pytest.mark.parametrize("case", range(16))
def test_concatenation(rng, dtype, case):
    rank = case % 5 + 1
    model, dims, axis = Model(), shape(rng, rank, 4), between(rng, 0, rank - 1)
    common, parts = quant(rng, dtype, 0.02, 0.1), []
    for _ in range(between(rng, 1, 5)):
        dims[axis] = pick(rng, EDGE_SIZES[:11])
        # Only uint8 may rescale.
        own = pick(rng, [common, quant(rng, dtype, 0.02, 0.1)]) if dtype == np.uint8 else common
        add = pick(rng, [model.input, model.input, model.constant]) if parts else model.input
        parts.append(add(values(rng, dtype, dims), own))
    axis = either_sign(rng, axis, rank)
    verify = check if all(part.quant == common for part in parts) else check_unfused
    verify(model, [model.op("CONCATENATION", parts, Out(dtype, common), axis=axis)])


@pytest.mark.parametrize("case", range(15))
def test_pad_fills_with_the_zero_point(rng, dtype, case):
    rank = case % 5 + 1
    model, x = start(rng, dtype, shape(rng, rank, 5))
    amounts = rng.integers(0, 3, [rank, 2], pick(rng, [np.int32, np.int32, np.int64]))
    check(model, [model.op("PAD", [x, model.constant(amounts)])])


@pytest.mark.parametrize("case", range(18))
def test_transpose(rng, dtype, case):
    rank = case % 6 + 1
    dims = rng.permutation([*shape(rng, rank - 1, 5), pick(rng, EDGE_SIZES)])
    model, x = start(rng, dtype, dims)
    check(model, [model.op("TRANSPOSE", [x, model.constant(rng.permutation(rank).tolist())])])


@pytest.mark.parametrize("target", [[24], [-1], [4, -1, 2], [1, 1, 2, 3, 2, 2], [2, 3, 4]])
def test_reshape(rng, dtype, target):
    model, x = start(rng, dtype, [2, 3, 4])
    check(model, [model.op("RESHAPE", [x, model.constant(target)])])


@pytest.mark.parametrize(
    ("dims", "axes"),
    [([1, 3, 1, 4], None), ([1, 3, 1, 4], [2]), ([1, 3, 1, 1], [-1, 0]), ([1, 1], []), ([5], [])],
)
def test_squeeze(rng, dtype, dims, axes):
    model, x = start(rng, dtype, dims)
    check(model, [model.op("SQUEEZE", [x], squeeze_dims=axes)])
