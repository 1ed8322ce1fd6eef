"""Graphs from operations, against a loaded file and against NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from builder_cases import IMAGE, OPERATORS
from helpers import BLOCK_INPUT, BLOCK_OUTPUT, block_tensors, floats, same

import npu


def build_block(b):
    tensors = block_tensors()

    def layer(method, x, name, **attributes):
        weights, bias = (tensors[f"{name}_{part}"] for part in ("weights", "bias"))
        constants = b.constant(weights[0], **weights[1]), b.constant(bias[0])
        return method(x, *constants, name=name, **tensors[name][1], **attributes)

    x = b.input("u8", BLOCK_INPUT.shape, name="input", **tensors["input"][1])
    y = layer(b.conv2d, x, "expand", activation="relu6")
    y = layer(b.depthwise_conv2d, y, "depthwise", padding="same", activation="relu6")
    return b.add(x, layer(b.conv2d, y, "project"), **tensors["output"][1])


def test_a_built_mobilenet_block_equals_the_loaded_one(block):
    with npu.Builder() as b:
        output = build_block(b)
        assert (output.type, output.shape, output.zero_point) == ("u8", (1, 9, 7, 8), 125)
        assert repr(b) == "<npu.Builder of 4 operators>"
        graph = b.build([output], threads=2)
    same(graph.run({"input": BLOCK_INPUT})[0], BLOCK_OUTPUT)
    for frame in np.random.default_rng(1).integers(0, 256, (5, *BLOCK_INPUT.shape), np.uint8):
        same(graph.run([frame])[0], block.run([frame])[0])


def test_a_built_graph_pickles():
    b = npu.Builder()
    output = build_block(b)
    with pytest.raises(npu.InvalidArgumentError):
        b.reshape(output, [3])
    graph = b.build(b.reshape(output, [-1]))
    b.close()
    same(pickle.loads(pickle.dumps(graph)).run([BLOCK_INPUT])[0], BLOCK_OUTPUT.ravel())


@pytest.mark.parametrize("op", OPERATORS)
def test_operator_agrees_with_numpy(op):
    arguments, expected = OPERATORS[op]
    b = npu.Builder()
    y = getattr(b, op)(b.input("f32", IMAGE.shape), **arguments)
    [output] = b.build([y]).run([IMAGE])
    assert output.shape == y.shape == expected.shape
    np.testing.assert_allclose(output, expected, rtol=1e-5, atol=1e-5)


def test_concatenate_and_dequantize():
    b = npu.Builder()
    x = b.input("s8", [None, 2], scale=0.5, zero_point=1)
    graph = b.build([b.concatenate([b.dequantize(x), floats([7, 8])], axis=0)])
    same(graph.run([[[3, -1], [1, 2]]])[0], floats([1, -1], [0, 0.5], [7, 8]))


def test_every_operator_has_a_method_and_a_test():
    assert set(npu.Builder.ops()) == {*OPERATORS, "concatenate", "dequantize"}


def test_weights_with_a_scale_for_each_channel():
    b = npu.Builder()
    weights = b.constant([[1, 2], [1, 2]], "s8", scale=[1, 3], axis=0)
    assert (weights.axis, weights.axis_scales, weights.axis_zero_points) == (0, (1, 3), (0, 0))
    y = b.fully_connected(b.input("s8", [1, 2], scale=1), weights, [10, 1], scale=1)
    same(b.build(y).run([[[4, 5]]])[0], np.array([[24, 45]], np.int8))


@pytest.mark.parametrize(
    "dtype",
    [bool, np.uint64, np.float16, np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn],
)
def test_every_kind_of_type_passes_through_a_graph(dtype):
    b = npu.Builder()
    graph = b.build([b.transpose(b.input(dtype, [2, 3]), [1, 0])])
    x = np.arange(6).reshape(2, 3).astype(dtype)
    for form in (x, x.tolist()):
        same(graph.run([form])[0], x.T)


def test_sub_byte_inputs_and_outputs():
    b = npu.Builder()
    x = b.input("s4", [3], scale=0.5)
    graph = b.build([x, b.dequantize(x)])
    values = np.array([1, -8, 7], ml_dtypes.int4)
    for form in (values, [1, -8, 7], b"\x81\x07"):
        echo, real = graph.run([form])
        same(echo, values)
        same(real, floats(0.5, -4, 3.5))


MISTAKES = {
    "shapes": (lambda b, x: b.add(x, b.input("f32", [5]), name="y"), r"\[2,3\].*\[5\]"),
    "types": (lambda b, x: b.add(x, np.ones(3, np.int32), name="y"), "s32"),
    "operator": (lambda b, x: b.op("levitate", [x]), "levitate"),
    "attribute": (lambda b, x: b.op("relu", [x], {"colour": 1}), "colour"),
    "activation": (lambda b, x: b.add(x, x, activation="gelu"), "gelu"),
    "stranger": (lambda b, x: b.relu(npu.Builder().input("f32", [1])), "another builder"),
    "scale": (lambda b, x: b.quantize(x, type="s8", scale=0), "positive"),
    "zero point": (lambda b, x: b.quantize(x, type="s8", zero_point=3), "needs a scale"),
    "no axis": (lambda b, x: b.constant([1, 2], "s8", scale=[1, 2]), "axis"),
    "scale count": (lambda b, x: b.constant([1, 2], "s8", scale=[1, 2, 3], axis=0), "3"),
}


@pytest.mark.parametrize(("mistake", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_reported_by_its_call(mistake, cause):
    b = npu.Builder()
    x = b.input("f32", [2, 3])
    with pytest.raises(npu.InvalidArgumentError, match=f"^invalid argument: .*{cause}"):
        mistake(b, x)
    graph = b.build([b.relu(x, name="y")])
    inputs = [np.full(tensor.shape, -1.0) for tensor in graph.inputs]
    same(graph.run(inputs)[0], np.zeros((2, 3), np.float32))
    assert graph.outputs[0].name == "y"
