"""A .cix presents its tensors in its fallback's order, whatever order the compiler gave them."""

import itertools
import pickle

import numpy as np
import pytest
from command import onnx_model
from helpers import floats, same
from stand_in import VERSIONS

import npu

each_version = pytest.mark.parametrize("noe", VERSIONS, indirect=True)
X = floats(1, 2, 3, 4)


def tensor(side, number, size, name="", scale=None):
    """Floats, or s8 with a scale."""
    label = f"{name} {size}" if name else ""
    if scale:
        return f"{side} {number} 3 {size} {scale} 0 {label}"
    return f"{side} {number} 11 {4 * size} 1 0 {label}"


def multiples(noe, factors, sizes=None):
    """Each output is the start of x times its factor. The stand-in's output k has k + 2."""
    nodes, constants = [], {"start": np.int64([0])}
    sizes = sizes or dict.fromkeys(factors, 4)
    for name, factor in factors.items():
        constants |= {f"{name}.factor": floats(factor), f"{name}.end": np.int64([sizes[name]])}
        nodes.append(("Slice", ["x", "start", f"{name}.end"], f"{name}.part"))
        nodes.append(("Mul", [f"{name}.part", f"{name}.factor"], name))
    outputs = {name: [None] for name in factors}
    return onnx_model(noe.folder / "model.onnx", nodes, {"x": [None]}, outputs, constants)


def check_alike(board, original, inputs):
    laptop = npu.load(original)
    for side in ("inputs", "outputs"):
        assert [t.name for t in getattr(board, side)] == [t.name for t in getattr(laptop, side)]
    for actual, expected in zip(board.run(inputs, quantize=True), laptop.run(inputs), strict=True):
        same(actual, expected)


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_outputs_are_matched_by_name(noe, order, isolated):
    original = multiples(noe, {name: order.index(name) + 2 for name in "abc"})
    outputs = [tensor("output", k, 4, name, scale=2**k) for k, name in enumerate(order)]
    cix = noe.cix(tensor("input", 9, 4, "x"), *outputs)
    graph = npu.load(cix, fallback=original, isolated=isolated)
    check_alike(graph, original, [X])
    check_alike(pickle.loads(pickle.dumps(graph)), original, [X])
    assert (graph.isolated, graph.worker_pid is not None) == (isolated, isolated)
    assert [t.raw_scale for t in graph.outputs] == [2 ** order.index(name) for name in "abc"]
    with graph.job() as job:
        job.bind_output(0, first := np.zeros(4, np.int8))
        job.run([X])
    same(graph.outputs[0].dequantize(first), X * (order.index("a") + 2))


@each_version
@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_without_names_outputs_are_matched_by_size(noe, order):
    sizes = {"a": 4, "b": 2, "c": 1}
    original = multiples(noe, {name: order.index(name) + 2 for name in "abc"}, sizes)
    outputs = [tensor("output", k, sizes[name]) for k, name in enumerate(order)]
    check_alike(
        npu.load(noe.cix(tensor("input", 9, 4), *outputs), fallback=original), original, [X]
    )


@each_version
def test_outputs_of_one_size_need_names_or_the_order(noe, monkeypatch):
    original = multiples(noe, {"boxes": 3, "scores": 2})
    cix = noe.cix(tensor("input", 9, 4), tensor("output", 0, 4), tensor("output", 1, 4))
    with pytest.raises(npu.InvalidArgumentError, match=r'"boxes", "scores"; give .*"output_order"'):
        npu.load(cix, fallback=original)
    for device in ("noe", "cpu"):
        graph = npu.load(cix, fallback=original, output_order=["scores", "boxes"])
        assert graph.device == device
        check_alike(graph, original, [X])
        for wrong in (["scores"], ["scores"] * 2, ["scores", "box"], ["scores", "boxes", "more"]):
            with pytest.raises(npu.InvalidArgumentError, match="each of the fallback's outputs"):
                npu.load(cix, fallback=original, output_order=wrong)
        monkeypatch.setenv("NPU_NOE_LIBRARY", str(noe.folder / "absent.so"))


def summing(noe, mask_size=4):
    nodes = [("Add", ["tokens", "mask"], "sum"), ("Add", ["sum", "sum"], "y")]
    inputs = {"tokens": [4], "mask": [mask_size]}
    return onnx_model(noe.folder / "model.onnx", nodes, inputs, {"y": [4]})


@each_version
def test_inputs_of_one_size_need_names_or_the_order(noe):
    original = summing(noe)
    # With scales of their own, inputs that were swapped would give another sum.
    inputs = tensor("input", 0, 4, "mask", scale=16), tensor("input", 1, 4, "tokens", scale=2)
    cix = noe.cix(*inputs, tensor("output", 2, 4, "y"))
    if noe.version == "3.1":
        check_alike(npu.load(cix, fallback=original), original, [X * 8, X])
        with pytest.raises(npu.InvalidArgumentError, match=r'"mask".* says that it is "tokens"'):
            npu.load(cix, fallback=original, input_order=["tokens", "mask"])
    else:
        with pytest.raises(npu.InvalidArgumentError, match='"input_order"'):
            npu.load(cix, fallback=original)
    graph = npu.load(cix, fallback=original, input_order=["mask", "tokens"])
    check_alike(graph, original, [X * 8, X])


def test_plain_names_count_in_the_fallbacks_order(noe):
    original = summing(noe, 1)
    cix = noe.cix(tensor("input", 0, 1), tensor("input", 1, 4), tensor("output", 2, 4))
    graph = npu.load(cix, fallback=original, shapes={"input_0": (4,)})
    check_alike(graph, original, [X, floats(10)])
    with pytest.raises(npu.InvalidInputError, match='input 1 "mask"'):
        graph.run([X, X])


def test_a_name_settles_the_one_that_is_left(noe):
    original = multiples(noe, {"boxes": 3, "scores": 2})
    outputs = tensor("output", 0, 4, "scores"), tensor("output", 1, 4, "boxes_transposed")
    graph = npu.load(noe.cix(tensor("input", 9, 4, "x"), *outputs), fallback=original)
    assert [y[0] for y in graph.run([X])] == [3, 2]


def test_what_cannot_be_matched(noe):
    original = multiples(noe, {"boxes": 3, "scores": 2})
    cix = noe.cix(tensor("input", 9, 4), tensor("output", 0, 3), tensor("output", 1, 4))
    with pytest.raises(npu.InvalidArgumentError, match="output 0 has 3 elements, which fits none"):
        npu.load(cix, fallback=original)
    with pytest.raises(npu.InvalidArgumentError, match='need the option "fallback"'):
        npu.load(cix, output_order=["scores", "boxes"])


def test_the_fallback_must_be_there_to_give_the_order(noe):
    outputs = tensor("output", 0, 4, "scores"), tensor("output", 1, 4, "boxes")
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx.*their order"):
        npu.load(noe.cix(tensor("input", 9, 4, "x"), *outputs), fallback=noe.folder / "absent.onnx")
