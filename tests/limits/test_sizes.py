"""The stated limits on files, tensors, nodes and nesting."""

import threading

import numpy as np
import pytest
from onnx import TensorProto, helper

import npu
from npu import nir
from tests.onnx.harness import build, ints, node
from tests.oracle.writer import Model, Out

from .capped import capped, past_limit
from .models import ONE, TRUE, spiking_chain, spread, subgraph

NESTING = 32


@capped
def test_a_file(tmp_path):
    with open(tmp_path / "model.tflite", "wb") as file:
        file.truncate((8 << 30) + 1)
    with past_limit("has 8589934593 bytes, and the most allowed is 8589934592"):
        npu.load(tmp_path / "model.tflite")


def tflite_of(shape):
    model = Model()
    model.inputs = [model.tensor(np.float32, shape=shape)]
    model.outputs = [model.op("TANH", model.inputs)]
    return npu.load(model.serialize())


def onnx_of(shape):
    return npu.load(build([node("Tanh", ["x"])], {"x": ONE}, shapes={"x": shape}))


def built_of(shape):
    builder = npu.Builder()
    return builder.build(builder.tanh(builder.input("f32", shape)))


@pytest.mark.parametrize("load", [tflite_of, onnx_of, built_of])
@capped
def test_rank_and_elements(load):
    assert load([1] * 10).outputs[0].shape == (1,) * 10
    with past_limit("11 dimensions, and the most allowed is 10"):
        load([1] * 11)
    with past_limit(r"\[65536,32768\] has more than the 2147483647 elements"):
        load([1 << 16, 1 << 15])
    with past_limit("has more than the 2147483647 elements"):
        load([1 << 30] * 10)


@pytest.mark.parametrize("declared", [[None, (1 << 62) + 1], [None, 1 << 30]])
@capped
def test_elements_that_an_output_declares(declared):
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1 << 30, None])
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, declared)
    graph = helper.make_graph([node("Tanh", ["x"], ["y"])], "test", [source], [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    with past_limit("has more than the 2147483647 elements"):
        npu.load(model.SerializeToString())


@capped
def test_elements_that_data_asks_for():
    with past_limit("a dimension is 2147483648, and the most allowed is 2147483647"):
        npu.load(spread()).run([ONE, ints(1 << 31)])


@capped
def test_an_arena_whatever_the_memory_limit():
    nodes = [node("Expand", ["x", "shape"], name) for name in "abc"]
    model = build(nodes, {"x": ONE}, {"shape": ints(2**31 - 1)}, outputs=list("abc"))
    with past_limit(r"a buffer of 2576980\d+ bytes is needed, and the most allowed is 17179869184"):
        npu.load(model, memory_limit=1 << 60)


@capped
def test_nodes_in_a_file():
    # An empty node takes two bytes.
    nodes = b"\x0a\x00" * (1 << 20)
    with past_limit("at least 250001 nodes, and the most allowed is 250000"):
        npu.load(b"\x08\x08\x3a\x80\x80\x80\x01" + nodes)


def functions_that_call(calls_each, depth):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    functions = [helper.make_function("local", "f0", ["t0"], ["t0"], [], opsets)]
    for level in range(1, depth):
        body = [
            node(f"f{level - 1}", [f"t{call}"], f"t{call + 1}", domain="local")
            for call in range(calls_each)
        ]
        functions.append(
            helper.make_function("local", f"f{level}", ["t0"], body[-1].output, body, opsets)
        )
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy"]
    graph = helper.make_graph([node(f"f{depth - 1}", ["x"], domain="local")], "calls", *ports)
    return helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()


@capped
def test_functions_that_multiply():
    with past_limit("at least 250001 nodes, and the most allowed is 250000"):
        npu.load(functions_that_call(100, 10))


def tflite_branches(depth, both_sides=False):
    """IFs within IFs, around a NEG."""
    model = Model()
    levels = [model, *(model.subgraph(f"level{level}") for level in range(depth))]
    plain = model.subgraph("plain")
    plain.input(TRUE)
    plain.outputs = [plain.input(ONE)]
    for graph, inner in zip(levels, [*levels[1:], None], strict=True):
        truth, x = graph.input(TRUE), graph.input(ONE)
        if inner is None:
            graph.outputs = [graph.op("NEG", [x])]
            continue
        branches = {
            "then_subgraph_index": inner,
            "else_subgraph_index": inner if both_sides else plain,
        }
        graph.outputs = [graph.op("IF", [truth, truth, x], Out(np.float32), **branches)]
    return model.serialize()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def onnx_branches(depth):
    """The same, joined by hand, since Protocol Buffers' own library refuses such depths."""
    inner = node("Neg", ["x"], "t0").SerializeToString()
    plain = subgraph([], [], ["x"])
    for level in range(1, depth + 1):
        branch = subgraph([], [], [f"t{level - 1}"]).SerializeToString() + field(1, inner)
        outer = node("If", ["truth"], f"t{level}", else_branch=plain).SerializeToString()
        inner = outer + field(5, field(1, b"then_branch") + field(6, branch))
    inputs = [("truth", TensorProto.BOOL, []), ("x", TensorProto.FLOAT, [1])]
    graph = subgraph([], [], [f"t{depth}"])
    graph.input.extend(helper.make_tensor_value_info(*each) for each in inputs)
    opset = helper.make_opsetid("", 21).SerializeToString()
    return b"\x08\x08" + field(7, graph.SerializeToString() + field(1, inner)) + field(8, opset)


def on_a_small_stack(work):
    """The BEAM gives the threads that load models 320 KiB."""
    results = []
    threading.stack_size(320 << 10)
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


@pytest.mark.parametrize("make", [tflite_branches, onnx_branches])
@capped
def test_nested_subgraphs(make):
    deepest = make(NESTING)
    assert on_a_small_stack(lambda: npu.load(deepest).run([TRUE, ONE])) == [-1]
    for depth in (NESTING + 1, 500):
        with past_limit(r"nest (deeper than the|more than) 32"):
            npu.load(make(depth))


@capped
def test_nested_functions():
    deepest = functions_that_call(1, NESTING)
    assert on_a_small_stack(lambda: npu.load(deepest).run([ONE])) == [1]
    with past_limit("nest more than 32 deep"):
        npu.load(functions_that_call(1, NESTING + 1))


@capped
def test_subgraphs_that_multiply():
    with past_limit(r"bytes expand to more than the \d+ allowed"):
        npu.load(tflite_branches(30, both_sides=True))


@capped
def test_spiking_layers():
    with past_limit("the most allowed is 16777216 cells"):
        npu.load(spiking_chain([1 << 13, 1 << 12]))

    def convolution(size, kernel):
        weight = np.ones((1, 1, *kernel), np.float32)
        sizes = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
        layer = nir.Conv2d(input_shape=size, weight=weight, bias=ONE, **sizes)
        return spiking_chain([1, *size], layer=layer)

    with past_limit("synapses, and the most allowed is 8589934592"):
        npu.load(convolution([2048, 2048], [64, 64]))
    with past_limit("along one axis, and the most allowed is 134217728"):
        npu.load(convolution([1, 1 << 20], [1, 1024]))
