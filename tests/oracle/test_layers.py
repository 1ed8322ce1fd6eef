"""Operators that are lowered onto several of the IR's, and inputs that are resized."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2

import npu

from .harness import check, check_file
from .reference import Reference
from .writer import Model, Out, Quant

F4 = np.float32


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(F4)


def volume_options(rng, padding):
    names = [f"stride_{axis}" for axis in "dhw"] + [f"dilation_{axis}_factor" for axis in "dhw"]
    options = dict(zip(names, rng.integers(1, 3, 6).tolist(), strict=True))
    return options | {"padding": padding, "fused_activation_function": "RELU6"}


@pytest.mark.parametrize("draw", range(4))
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_conv_3d(rng, padding, draw):
    model = Model()
    x = model.input(normal(rng, 2, 5 + draw, 6, 7, 3))
    constants = [model.constant(normal(rng, 3, 2, 3, 3, 4)), model.constant(normal(rng, 4))]
    check(
        model,
        [model.op("CONV_3D", [x, *constants[: 1 + draw % 2]], **volume_options(rng, padding))],
    )


@pytest.mark.parametrize("draw", range(4))
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_conv_3d_transpose(rng, padding, draw):
    model, options = Model(), volume_options(rng, padding)
    sizes, kernel = np.array([5 + draw, 6, 7]), np.array([3, 2, 3])
    strides, dilations = np.reshape(list(options.values())[:6], (2, 3))
    reach = (kernel - 1) * dilations * (padding == "VALID") + 1
    x = model.input(normal(rng, 2, *((sizes - reach) // strides + 1), 3))
    shape, weights = (
        model.constant(np.int32([2, *sizes, 4])),
        model.constant(normal(rng, *kernel, 4, 3)),
    )
    operands = [shape, weights, x, model.constant(normal(rng, 4))]
    check(model, [model.op("CONV_3D_TRANSPOSE", operands, Out(F4), **options)])


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("kind", ["float", "symmetric", "asymmetric", "integer"])
def test_svdf(rng, rank, kind):
    model, filters = Model(), 3 * rank

    def integers(dtype, reach, *shape):
        return rng.integers(-reach, reach, shape).astype(dtype)

    if kind == "integer":
        runs = [[integers(np.int8, 128, 2, 6)] for _ in range(7)]
        x, out = model.input(runs[0][0], Quant(0.05, 3)), Out(np.int8, Quant(0.6, -5))
        weights = model.constant(integers(np.int8, 127, filters, 6), Quant(0.01, 0))
        times = model.constant(integers(np.int16, 2000, filters, 4), Quant(0.001, 0))
        bias = model.constant(integers(np.int32, 99999, 3), Quant(2e-6, 0))
        state = model.tensor(np.int16, Quant(0.002, 0), [2, filters * 4], variable=True)
    else:
        runs = [[normal(rng, 2, 6)] for _ in range(7)]
        x, out, bias = model.input(runs[0][0]), Out(F4), model.constant(normal(rng, 3))
        weights, times = (
            model.constant(normal(rng, filters, size))
            if kind == "float"
            else model.constant(integers(np.int8, 127, filters, size), Quant(0.01, 0))
            for size in (6, 4)
        )
        state = model.tensor(F4, shape=[2, filters * 4], variable=True)
    options = {"rank": rank, "asymmetric_quantize_inputs": kind == "asymmetric"}
    y = model.op(
        "SVDF", [x, weights, times, bias, state], out, fused_activation_function="RELU", **options
    )
    check(model, [y], runs=runs)


def test_buckets_and_diagonals(rng):
    model = Model()
    x, wide = model.input(F4([[-1, 0, 0.2], [0.5, 7, -0.0]])), model.input(normal(rng, 2, 3, 5))
    tall = model.input(normal(rng, 2, 4, 3))
    buckets = model.op("BUCKETIZE", [x], Out(np.int32), boundaries=[0.0, 0.5, 2.0])
    changed = [model.op("MATRIX_SET_DIAG", [each, x]) for each in (wide, tall)]
    check(model, [buckets, model.op("MATRIX_DIAG", [x]), *changed])


def test_draws_have_their_distributions():
    model = Model()
    shape, logits = model.constant(np.int32([4000])), model.input(np.log(F4([[0.2, 0.8]])))
    model.outputs = [
        model.op("RANDOM_UNIFORM", [shape], Out(F4), seed=1),
        model.op("RANDOM_STANDARD_NORMAL", [shape], Out(F4), seed=2),
        model.op("MULTINOMIAL", [logits, model.constant(np.int32(4000))], Out(np.int64), seed=3),
    ]
    theirs = Reference(model.serialize()).run(model.samples)
    for got, wanted in zip(npu.load(model.serialize()).run(model.samples), theirs, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(
            [got.mean(), got.std()], [wanted.mean(), wanted.std()], atol=0.07
        )


@pytest.mark.parametrize("seed", range(9))
def test_general_convolution(seed):
    """LiteRT has no kernel for it, so the reference is the compiler that defines it."""
    rng, axes, groups = np.random.default_rng(seed), 1 + seed % 3, 1 + seed % 2
    x, w = normal(rng, 2, 2 * groups, *[7] * axes), normal(rng, 4, 2, *rng.integers(1, 4, axes))
    strides, spacings, dilations = rng.integers(1, 3, (3, axes)).tolist()
    padding, is_reversed = rng.integers(-1, 3, (axes, 2)), rng.integers(2, size=axes) > 0
    inner, filters, outer = (rng.permutation(axes + 2).tolist() for _ in range(3))
    x, w = np.moveaxis(x, range(axes + 2), inner), np.moveaxis(w, range(axes + 2), filters)
    order = {
        "input_batch_dimension": inner[0],
        "input_feature_dimension": inner[1],
        "input_spatial_dimensions": inner[2:],
        "kernel_output_feature_dimension": filters[0],
        "kernel_input_feature_dimension": filters[1],
        "kernel_spatial_dimensions": filters[2:],
        "output_batch_dimension": outer[0],
        "output_feature_dimension": outer[1],
        "output_spatial_dimensions": outer[2:],
    }
    turned = np.flip(w, np.array(filters[2:])[is_reversed])
    numbers = xla_data_pb2.ConvolutionDimensionNumbers(**order)
    expected = tf.function(
        lambda: xla.conv(x, turned, strides, padding, spacings, dilations, numbers, groups),
        jit_compile=True,
    )()
    model = Model()
    window = {"window_strides": strides, "lhs_dilation": spacings, "rhs_dilation": dilations}
    window |= {"padding": padding.ravel().tolist(), "window_reversal": is_reversed.tolist()}
    counts = {"feature_group_count": groups, "batch_group_count": 1}
    operands = [model.input(x), model.constant(w)]
    model.outputs = [model.op("STABLEHLO_CONVOLUTION", operands, **order, **window, **counts)]
    (y,) = npu.load(model.serialize()).run([x])
    np.testing.assert_allclose(y, expected.numpy(), atol=1e-4, strict=True)


def combiner(model, op, dtype=F4):
    body = model.subgraph("combiner")
    a, b = (body.input(np.zeros((), dtype)) for _ in "ab")
    body.outputs = [body.op(op, [a, b], Out(dtype, shape=[])) if op else b]
    return body


@pytest.mark.parametrize("dtype", [F4, np.int8])
def test_interior_and_negative_padding(rng, dtype):
    model = Model()
    x, fill = model.input((9 * normal(rng, 3, 4, 2)).astype(dtype)), model.constant(dtype(7))
    amounts = {
        "edge_padding_low": [1, -1, 0],
        "edge_padding_high": [-2, 2, 0],
        "interior_padding": [1, 2, 0],
    }
    check(model, [model.op("STABLEHLO_PAD", [x, fill], **amounts)], builtin_kernels=True)


@pytest.mark.parametrize("op", ["ADD", "MUL", "MAXIMUM", "MINIMUM"])
def test_reduce_window(rng, op):
    model = Model()
    x, initial = model.input(normal(rng, 2, 7, 6)), model.constant(F4(0.5))
    window = {
        "window_dimensions": [1, 3, 2],
        "window_strides": [1, 2, 1],
        "window_dilations": [1, 1, 2],
    }
    window |= {"base_dilations": [1, 1, 2], "padding": [0, 0, 1, 2, -1, 0]}
    y = model.op(
        "STABLEHLO_REDUCE_WINDOW", [x, initial], body_subgraph_index=combiner(model, op), **window
    )
    lists = [model.constant(np.int64(each)) for each in list(window.values())[:3]]
    function = ["ADD", "MUL", "MINIMUM", "MAXIMUM"].index(op) + 1
    z = model.op("REDUCE_WINDOW", [x, initial, *lists], reduce_function=function)
    check(model, [y, z], builtin_kernels=True)


def test_gather_of_windows(rng):
    model = Model()
    x, starts = model.input(normal(rng, 3, 4, 2)), model.input(rng.integers(0, 5, (2, 3, 2)))
    axes = {"offset_dims": [2, 3], "collapsed_slice_dims": [0], "start_index_map": [1, 0]}
    y = model.op("STABLEHLO_GATHER", [x, starts], index_vector_dim=2, slice_sizes=[1, 2, 2], **axes)
    model.outputs = [y]
    # TensorFlow's kernel crashes on this model.
    values, places = model.samples[0], np.minimum(model.samples[1], 2)
    expected = [[values[row, column : column + 2] for column, row in line] for line in places]
    check_file(model.serialize(), [model.samples], [[np.array(expected)]])


@pytest.mark.parametrize("op", [None, "STABLEHLO_ADD", "STABLEHLO_MAXIMUM"])
def test_scatter_of_windows(rng, op):
    model = Model()
    operands = [normal(rng, 2, 5, 3), np.array([[4], [0], [9], [2]]), normal(rng, 2, 4, 3)]
    axes = {
        "update_window_dims": [0, 2],
        "inserted_window_dims": [1],
        "scatter_dims_to_operand_dims": [1],
    }
    body = {"update_computation_subgraph_index": combiner(model, op), "index_vector_dim": 1}
    model.outputs = [
        model.op("STABLEHLO_SCATTER", [model.input(each) for each in operands], **axes, **body)
    ]
    expected, updates = operands[0].copy(), operands[2][:, [0, 1, 3]]
    function = {None: lambda _, b: b, "STABLEHLO_ADD": np.add, "STABLEHLO_MAXIMUM": np.maximum}[op]
    expected[:, [4, 0, 2]] = function(expected[:, [4, 0, 2]], updates)
    check_file(model.serialize(), [operands], [[expected]])


def classifier(rng, sample, flattened):
    model = Model()
    x = model.input(sample, name="image")
    weights, bias = model.constant(normal(rng, 4, 3, 3, 2)), model.constant(normal(rng, 4))
    y = model.op("CONV_2D", [x, weights, bias], stride_w=1, stride_h=1)
    y = model.op("MEAN", [y, model.constant(np.int32([1, 2]))], keep_dims=True)
    model.outputs = [
        model.op("RESHAPE", [y, model.constant(np.int32(flattened))], Out(F4, shape=[1, 4]))
    ]
    return model.serialize()


@pytest.mark.parametrize("shape", [(3, 6, 6, 2), (1, 9, 4, 2)])
def test_the_option_shapes_changes_fixed_sizes(rng, shape):
    x = normal(rng, *shape)
    small, large = (
        classifier(np.random.default_rng(0), sample, [-1, 4])
        for sample in (normal(rng, 1, 6, 6, 2), x)
    )
    check_file(small, [[x]], [Reference(large).run([x])], shapes={"image": shape})
    assert npu.load(small, shapes={"image": shape}).outputs[0].shape == (shape[0], 4)


def test_a_graph_that_cannot_follow_names_the_input_and_the_axis(rng):
    model = classifier(rng, normal(rng, 1, 6, 6, 2), [1, 4])
    with pytest.raises(
        npu.InvalidArgumentError, match=r'axis 0 of input 0 .*"image".* from 1 to 3.*RESHAPE'
    ):
        npu.load(model, shapes={"image": (3, 6, 6, 2)})
