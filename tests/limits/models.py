"""Small models that ask for a great deal."""

import itertools

import numpy as np
from onnx import TensorProto, helper

from npu import nir
from tests.onnx.harness import build, ints, node

ONE = np.ones(1, np.float32)
TRUE = np.array(True)


def subgraph(nodes, inputs, outputs):
    declared = [list(map(helper.make_empty_tensor_value_info, each)) for each in (inputs, outputs)]
    return helper.make_graph(nodes, "subgraph", *declared)


def ones(name, *shape):
    """Nodes that make a tensor of ones from nothing."""
    sizes = helper.make_tensor("", TensorProto.INT64, [len(shape)], shape)
    value = helper.make_tensor("", TensorProto.FLOAT, [1], [1])
    return [
        node("Constant", [], f"{name}_shape", value=sizes),
        node("ConstantOfShape", [f"{name}_shape"], name, value=value),
    ]


def spread(shape=None):
    """Expands x to this shape, or to that of the input "shape", and gives the sum."""
    nodes = [node("Expand", ["x", "shape"], "wide"), node("ReduceSum", ["wide"], keepdims=0)]
    if shape is None:
        return build(nodes, {"x": ONE, "shape": ints(1)})
    return build(nodes, {"x": ONE}, {"shape": ints(*shape)})


def counting_loop(turns=None, *, stacks=False):
    """The nodes of a Loop that adds "x" to itself into "y", and may stack each sum in "all"."""
    steps = [node("Add", ["sum", "x"], "next"), node("Identity", ["next"], "each")]
    body = subgraph(steps, ["turn", "on", "sum"], ["on", "next", "each"][: 2 + stacks])
    return [node("Loop", [turns or "", "true", "x"], ["y", "all"][: 1 + stacks], body=body)]


def spiking_chain(shape, **nodes):
    nodes = {"input": nir.Input(shape), **nodes, "output": nir.Output([])}
    return nir.Graph(nodes, itertools.pairwise(nodes))
