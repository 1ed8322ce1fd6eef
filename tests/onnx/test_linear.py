"""Convolutions and matrix products."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, build, check_model, check_op, floats, node, run_op

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def draw(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_conv(rng, axes, seed):
    groups, fan_in, fan_out = draw(rng, 1, 3, 3)
    kernel = draw(rng, 1, 3, axes)
    options = {"strides": draw(rng, 1, 3, axes), "group": groups}
    if rng.random() < 0.6:
        options |= {"pads": draw(rng, 0, 2, 2 * axes), "dilations": draw(rng, 1, 2, axes)}
    else:
        options["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    x = floats(rng, 2, groups * fan_in, *draw(rng, 5, 8, axes))
    weights = floats(rng, groups * fan_out, fan_in, *kernel)
    bias = [Const(floats(rng, groups * fan_out))] if rng.random() < 0.5 else []
    is_open = rng.random() < 0.4 and (axes < 3 or "pads" in options)
    stored = weights if rng.random() < 0.2 else Const(weights)
    check_op("Conv", Open(x) if is_open else x, stored, *bias, **options, **CLOSE)


@pytest.mark.parametrize("seed", range(20))
def test_conv_of_one_channel(rng, seed):
    kernel, pads = draw(rng, 1, 6, 2), draw(rng, 0, 7, 4)
    x = floats(rng, 2, 1, *draw(rng, 6, 40, 1), *draw(rng, 6, 600, 1))
    weights = floats(rng, 1, 1, *kernel)
    bias = [Const(floats(rng, 1))] if seed % 2 else []
    stored = weights if seed % 3 == 0 else Const(weights)
    check_op("Conv", Open(x) if seed % 4 == 0 else x, stored, *bias, pads=pads, **CLOSE)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_conv_transpose(rng, axes, seed):
    groups, fan_in, fan_out = rng.choice([1, 1, 3]).item(), *draw(rng, 1, 3, 2)
    strides, kernel, sizes = draw(rng, 1, 3, axes), draw(rng, 3, 4, axes), draw(rng, 3, 5, axes)
    options = {"strides": strides, "group": groups}
    form = rng.choice(["pads", "pads", "SAME_UPPER", "SAME_LOWER", "output_shape"])
    if form == "pads":
        options |= {
            "pads": draw(rng, 0, 2, 2 * axes),
            "dilations": draw(rng, 1, rng.integers(1, 3), axes),
            "output_padding": [rng.integers(stride).item() for stride in strides],
        }
    elif form == "output_shape":
        full = (np.array(sizes) - 1) * strides + kernel
        options["output_shape"] = (full - draw(rng, 0, 2, axes)).tolist()
    else:
        options["auto_pad"] = form
    x = floats(rng, 2, groups * fan_in, *sizes)
    weights, bias = floats(rng, groups * fan_in, fan_out, *kernel), floats(rng, groups * fan_out)
    is_open = form != "output_shape" and rng.random() < 0.5
    operands = Open(x) if is_open else x, Const(weights), Const(bias)
    check_op("ConvTranspose", *operands, **options, **CLOSE)


@pytest.mark.parametrize("addend", [None, (), (5,), (1, 5), (3, 1), (3, 5)])
@pytest.mark.parametrize("transposes", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("factors", [(1.0, 1.0), (0.5, 2.0)])
def test_gemm_with_stored_weights(rng, addend, transposes, factors):
    a, b = floats(rng, 3, 4), floats(rng, 4, 5)
    a, b = (m.T.copy() if flag else m for m, flag in zip((a, b), transposes, strict=True))
    c = [] if addend is None else [Const(floats(rng, *addend))]
    options = dict(zip(["transA", "transB", "alpha", "beta"], transposes + factors, strict=True))
    check_op("Gemm", Open(a), Const(b), *c, **options)


@pytest.mark.parametrize(
    "shapes", [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((2, 1, 3, 4), (5, 4, 2))]
)
def test_matmul_broadcasts_as_numpy_does(rng, shapes):
    a, b = (floats(rng, *shape) for shape in shapes)
    check_op("MatMul", Open(a), Const(b))
    check_op("MatMul", a, Open(b))


def test_groups_that_do_not_fit_the_input_are_an_error(rng):
    with pytest.raises(npu.InvalidModelError, match="has 4 channels, and its weights take 2"):
        run_op("Conv", floats(rng, 1, 4, 3, 3), Const(floats(rng, 2, 2, 1, 1)))
    with pytest.raises(npu.Error, match="channels"):
        run_op("Conv", Open(floats(rng, 1, 4, 3, 3)), Const(floats(rng, 2, 2, 1, 1)))


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint32, np.int64, np.uint64])
def test_products_in_doubles_and_in_integers_that_wrap(rng, dtype):
    def values(*shape):
        if dtype == np.float64:
            return rng.standard_normal(shape)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)

    a, b, c = values(2, 1, 5, 7), values(3, 7, 9), values(9)
    for weights in (b, Const(b)):
        check_op("MatMul", a, weights, expected=[a @ b], rtol=1e-12, atol=1e-12)
    a, b = a[0, 0], b[0]
    check_op("Gemm", a.T, Const(b.T), c, transA=1, transB=1, expected=[a @ b + c], atol=1e-12)
    check_op("MatMul", a[:, :0], b[:0], expected=[np.zeros((5, 9), dtype)])


@pytest.mark.parametrize("attributes", [{}, {"group": 2, "dilations": [2, 1]}, {"strides": [2, 3]}])
@pytest.mark.parametrize(("rows", "columns", "filters"), [(3, 2, 6), (1, 1, 70), (5, 5, 64)])
def test_weights_that_arrive_with_their_filters_last_are_not_transposed(
    rng, rows, columns, filters, attributes
):
    depth = 8 // attributes.get("group", 1)
    inputs = {
        "x": floats(rng, 2, 8, 11, 9),
        "w": floats(rng, rows, columns, depth, filters),
        "b": floats(rng, filters),
    }
    nodes = [
        node("Transpose", ["w"], "filters", perm=[3, 2, 0, 1]),
        node("Conv", ["x", "filters", "b"], "a", pads=[1, 0, 2, 1], **attributes),
        node("Relu", ["a"]),
    ]
    model = build(nodes, inputs)
    check_model(model, inputs, atol=1e-4)
    assert sum("transpose" in step.kernel for step in npu.load(model).plan()) <= 2


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("stride", "taps"), [(2, 3), (3, 2), (2, 4)])
def test_same_padding_along_an_open_depth(rng, auto_pad, stride, taps):
    weights = Const(floats(rng, 2, 2, taps, 3, 3))
    for depth in (4, 5, 6):
        x = Open(floats(rng, 1, 2, depth, 5, 6))
        check_op("Conv", x, weights, strides=[stride] * 3, auto_pad=auto_pad, atol=1e-4)


@pytest.mark.parametrize("auto_pad", [None, "SAME_UPPER"])
@pytest.mark.parametrize("sizes", [[9], [8, 11], [10, 9], [7, 10, 6]])
def test_an_output_shape_for_an_open_input(rng, sizes, auto_pad):
    axes = len(sizes)
    x = floats(rng, 2, 4, *[4, 5, 3][:axes])
    constants = Const(floats(rng, 4, 3, *[3] * axes)), Const(floats(rng, 3))
    options = {"strides": [2] * axes, "output_shape": sizes, "auto_pad": auto_pad}
    expected = run_op("ConvTranspose", x, *constants, **options)
    check_op("ConvTranspose", Open(x), *constants, expected=expected, **options)
    assert expected[0].shape[2:] == tuple(sizes)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 1), (1, 2), (4, 2)])
@pytest.mark.parametrize("has_mask", [False, True])
def test_deformable_convolution(rng, group, offset_group, has_mask):
    taps = offset_group * 3 * 2
    x, offsets = Open(floats(rng, 2, 4, 7, 6)), Open(2 * floats(rng, 2, 2 * taps, 4, 5))
    weights, bias = Const(floats(rng, 8, 4 // group, 3, 2)), Const(floats(rng, 8))
    mask = floats(rng, 2, taps, 4, 5) if has_mask else None
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    groups = {"group": group, "offset_group": offset_group}
    check_op("DeformConv", x, weights, offsets, bias, mask, atol=1e-4, **window, **groups)


@pytest.mark.parametrize(("a", "b"), [(1, 4), (4, 1), (4, 4)])
def test_an_open_size_that_einsum_sums_may_be_one(rng, a, b):
    x, y = floats(rng, 3, a), floats(rng, b, 2)
    expected = [np.einsum("ij,jk->ik", x, y)]
    check_op("Einsum", Open(x), Open(y), equation="ij,jk->ik", expected=expected)
