"""Work that would take minutes or for ever ends at a deadline or a cancel, and hangs no load."""

import threading

import numpy as np
import pytest

import npu
from tests.onnx.harness import build, ints, node
from tests.oracle.writer import Model, Out

from .capped import capped, past_limit
from .models import ONE, TRUE, counting_loop, ones, subgraph


def fed(name, *shape):
    """Nodes that make a large tensor which no load can fold."""
    return [*ones(f"{name}_ones", *shape), node("Mul", [f"{name}_ones", "x"], name)]


def endless_loop():
    return counting_loop()


def endless_loop_of_nothing():
    body = subgraph([], ["turn", "on", "same"], ["on", "same"])
    return [node("Loop", ["", "true", "x"], body=body)]


def wide_convolution():
    return [*fed("a", 1, 1, 1500, 1500), *fed("w", 1, 1, 750, 750), node("Conv", ["a", "w"])]


def wide_transposed_convolution():
    return [*fed("a", 1, 1, 750, 750), *fed("w", 1, 1, 750, 750), node("ConvTranspose", ["a", "w"])]


def wide_pool():
    return [*fed("a", 1, 1, 1500, 1500), node("MaxPool", ["a"], kernel_shape=[750, 750])]


def wide_pool_of_three_axes():
    return [*fed("a", 1, 1, 128, 128, 128), node("LpPool", ["a"], kernel_shape=[64] * 3, p=3)]


def wide_normalization():
    return [*fed("a", 1, 1 << 21, 1, 1), node("LRN", ["a"], size=(1 << 20) + 1)]


def long_attention():
    return [*fed("a", 1, 1, 46_000, 64), node("Attention", ["a", "a", "a"])]


def one_region_of_many_samples():
    tensors = [*fed("a", 1, 1 << 20, 1, 1), *ones("box", 1, 4)]
    sizes = {"sampling_ratio": 1024, "output_height": 1, "output_width": 2}
    return [*tensors, node("RoiAlign", ["a", "box", "zero"], **sizes)]


def boxes_that_hide_none():
    tensors = [*fed("boxes", 1, 1 << 19, 4), *fed("scores", 1, 1, 1 << 19)]
    return [*tensors, node("NonMaxSuppression", ["boxes", "scores", "many"])]


LONG = [
    endless_loop,
    endless_loop_of_nothing,
    wide_convolution,
    wide_transposed_convolution,
    wide_pool,
    wide_pool_of_three_axes,
    wide_normalization,
    long_attention,
    one_region_of_many_samples,
    boxes_that_hide_none,
]
CONSTANTS = {"true": TRUE, "zero": ints(0), "many": ints(1 << 40)}


def model_of(nodes):
    return build(nodes, {"x": ONE}, CONSTANTS, outputs=["y"], opset=23)


@pytest.mark.parametrize(("isa", "threads"), [(None, 2), ("reference", 1)])
@pytest.mark.parametrize("make", LONG)
@capped
def test_a_long_step_obeys_its_deadline(make, isa, threads):
    graph = npu.load(model_of(make()), context=npu.Context(isa=isa, threads=threads))
    with pytest.raises(npu.TimeoutError):
        graph.run([ONE], timeout=0.15)


@pytest.mark.parametrize("make", [endless_loop, one_region_of_many_samples])
@capped
def test_a_long_step_obeys_a_cancel(make):
    job = npu.load(model_of(make()), threads=2).job()
    ended = threading.Event()

    def cancel():
        while not ended.wait(0.15):
            job.cancel()

    threading.Thread(target=cancel).start()
    with pytest.raises(npu.CancelledError):
        job.run([ONE])
    ended.set()


@capped
def test_an_endless_onnx_loop_over_constants_is_left_to_the_run():
    graph = npu.load(build(counting_loop(), {}, {"x": ONE, "true": TRUE}))
    with pytest.raises(npu.TimeoutError):
        graph.run([], timeout=0.02)


@capped
def test_an_endless_tflite_loop_that_gives_a_shape_is_left_to_the_run():
    model = Model()
    condition, body = model.subgraph("condition"), model.subgraph("body")
    condition.input(np.ones(1, np.int32))
    condition.outputs = [condition.constant(True)]
    body.outputs = [body.op("NEG", [body.input(np.ones(1, np.int32))])]
    loop = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    shape = model.op("WHILE", [model.constant([1])], Out(np.int32, shape=[1]), **loop)
    model.outputs = [model.op("RESHAPE", [model.input(ONE), shape])]
    with pytest.raises(npu.TimeoutError):
        npu.load(model.serialize()).run([ONE], timeout=0.02)


@capped
def test_folding_has_a_limit():
    nodes = [*ones("a", 1, 1, 500, 500), node("LpPool", ["a"], kernel_shape=[250, 250], p=3)]
    with past_limit("LpPool.*constants takes more than the 3 s of CPU time allowed"):
        npu.load(model_of(nodes))


@capped
def test_folding_while_a_run_is_planned_obeys_its_deadline():
    """The shape that Reshape needs follows from that of the input, by way of a slow pool."""
    nodes = [
        node("Shape", ["image"], "sizes"),
        node("Expand", ["x", "sizes"], "a"),
        node("LpPool", ["a"], "pooled", kernel_shape=[500, 500], p=3),
        node("ReduceMax", ["pooled"], "largest", keepdims=0),
        node("Cast", ["largest"], "size", to=7),
        node("Unsqueeze", ["size", "zero"], "shape"),
        node("Expand", ["x", "shape"]),
    ]
    image = np.ones((1, 1, 1000, 1000), np.float32)
    shapes = {"image": [1, 1, None, None]}
    graph = npu.load(build(nodes, {"image": image}, {"x": ONE, **CONSTANTS}, shapes=shapes))
    with pytest.raises(npu.TimeoutError):
        graph.run([image], timeout=0.05)


@capped
def test_a_long_loop_stacks_each_turn_once():
    """Copying the whole stack at each turn would move 800 GB."""
    x, turns = np.ones(1024, np.float32), 20_000
    nodes = counting_loop("turns", stacks=True)
    graph = npu.load(build(nodes, {"x": x, "turns": np.array(0)}, {"true": TRUE}))
    for count in (turns, 3, 0):
        _, stack = graph.run([x, np.array(count)])
        assert stack.shape == (count, 1024)
        assert (stack == np.arange(2, count + 2, dtype=np.float32)[:, None]).all()
