"""The option `memory_limit`, and its default."""

import os

import numpy as np
import pytest
from onnx import helper, load_from_string, numpy_helper

import npu
from npu import nir
from tests.onnx.harness import build, ints, node
from tests.oracle.writer import Model

from .capped import MIB, capped, past_limit, past_memory_limit
from .models import ONE, TRUE, counting_loop, spiking_chain, spread

LIMIT = 16 * MIB
HUGE = 1 << 29
either_process = pytest.mark.parametrize("isolated", [False, True])


def tflite_arena():
    model = Model()
    wide = model.op("TILE", [model.input(ONE), model.constant([HUGE])])
    model.outputs = [model.op("SUM", [wide, model.constant([0])])]
    return model.serialize()


def tflite_variable():
    model = Model()
    state = model.tensor(np.float32, shape=[HUGE // 32], variable=True)
    model.outputs = [model.op("ADD", [model.input(ONE), state])]
    return model.serialize()


def onnx_arena():
    return spread([HUGE])


def onnx_file():
    return build([node("Add", ["x", "w"])], {"x": ONE}, {"w": np.ones(LIMIT // 4, np.float32)})


def onnx_sparse_weights():
    model = load_from_string(build([node("Add", ["x", "w"])], {"x": ONE}))
    parts = numpy_helper.from_array(ONE, "w"), numpy_helper.from_array(ints(0))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [HUGE]))
    return model.SerializeToString()


def onnx_folded_weights():
    """Each node doubles a constant."""
    nodes = [node("Concat", [f"w{n}", f"w{n}"], f"w{n + 1}", axis=0) for n in range(29)]
    return build([*nodes, node("Add", ["x", "w29"])], {"x": ONE}, {"w0": ONE})


def onnx_packed_weights():
    """One column of weights is packed as a whole panel."""
    weights = np.ones((LIMIT // 16, 1), np.float32)
    return build([node("MatMul", ["x", "w"])], {"x": weights.T}, {"w": weights})


def onnx_resize_tables():
    """The output is a small part of what the plan's table of taps takes."""
    nodes = [node("Resize", ["x", "", "", "sizes"])]
    return build(nodes, {"x": np.ones((1, 2), np.uint8)}, {"sizes": ints(1, LIMIT // 4)})


def onnx_fourier_tables():
    signal = np.ones((1, 2, 1), np.float32)
    return build([node("DFT", ["x", "length"])], {"x": signal}, {"length": np.array(1 << 24)})


def onnx_empty_entries():
    """Two bytes of a file can be an initializer."""
    entries = b"\x2a\x00" * (1 << 20)
    return b"\x08\x08\x3a\x80\x80\x80\x01" + entries


def nir_parameters():
    """A row of thresholds is spread over every cell."""
    thresholds = np.arange(4096, dtype=np.float32)
    return spiking_chain([4096, 4096], cells=nir.IF(r=1.0, v_threshold=thresholds))


def nir_tables():
    layer = nir.Conv2d(
        input_shape=[4000, 4000],
        weight=np.ones((1, 1, 1, 1), np.float32),
        stride=1,
        padding=0,
        dilation=1,
        groups=1,
        bias=ONE,
    )
    return spiking_chain([1, 4000, 4000], layer=layer)


@either_process
@pytest.mark.parametrize(
    "make",
    [
        tflite_arena,
        tflite_variable,
        onnx_arena,
        onnx_file,
        onnx_sparse_weights,
        onnx_folded_weights,
        onnx_packed_weights,
        onnx_resize_tables,
        onnx_fourier_tables,
        onnx_empty_entries,
        nir_parameters,
        nir_tables,
    ],
)
@capped
def test_a_load_past_the_limit(make, isolated):
    with past_memory_limit(LIMIT):
        npu.load(make(), memory_limit=LIMIT, isolated=isolated, threads=1)


@capped
def test_a_compressed_nir_file_is_not_unpacked(tmp_path):
    h5py = pytest.importorskip("h5py")
    nir.write(tmp_path / "net.nir", spiking_chain([1], scale=nir.Scale(ONE)))
    with h5py.File(tmp_path / "net.nir", "a") as file:
        file.create_dataset("node/nodes/scale/more", (100 * MIB,), "u1", compression="gzip")
    with past_limit(r"the contents need more than the 16\d{6} bytes"):
        npu.load(tmp_path / "net.nir", memory_limit=LIMIT)


@either_process
@capped
def test_a_built_graph_counts_its_constants(isolated):
    builder = npu.Builder()
    x = builder.input("f32", [1])
    index = builder.slice(builder.add(x, np.ones(LIMIT // 10, np.float32)), [0], [1])
    builder.build(index, memory_limit=2 * LIMIT, isolated=isolated).close()
    with past_memory_limit(LIMIT // 2):
        builder.build(index, memory_limit=LIMIT // 2, isolated=isolated)


@either_process
@capped
def test_a_run_past_the_limit_leaves_the_graph_usable(isolated):
    graph = npu.load(spread(), memory_limit=LIMIT, isolated=isolated)
    for _ in range(3):
        with past_memory_limit(LIMIT):
            graph.run([ONE, ints(HUGE)])
        with past_memory_limit(LIMIT):
            graph.submit([ONE, ints(HUGE)]).result()
        assert graph.run([ONE, ints(LIMIT // 8)]) == [LIMIT // 8]


@capped
def test_idle_jobs_give_up_their_room():
    graph = npu.load(spread(), memory_limit=LIMIT)
    inputs = [ONE, ints(LIMIT // 6)]
    with graph.job() as second:
        second.run([ONE, ints(1)])
        graph.run(inputs)
        assert graph.memory().pooled > LIMIT // 2
        assert second.run(inputs) == [LIMIT // 6]


@capped
def test_idle_jobs_give_up_their_room_to_a_copied_input():
    nodes = [node("Expand", ["x", "shape"], "wide"), node("ReduceSum", ["wide"], keepdims=0)]
    model = load_from_string(build(nodes, {"x": ONE, "shape": ints(1)}))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "cells"
    graph = npu.load(model.SerializeToString(), memory_limit=LIMIT)
    with graph.job() as second:
        graph.run([ONE, ints(LIMIT // 6)])
        assert graph.memory().pooled > LIMIT // 2
        second.set_input(0, np.ones(LIMIT // 8, np.float32))
        assert graph.memory().pooled == 0


@capped
def test_another_limit_leaves_idle_jobs_alone():
    graph = npu.load(spread())
    with graph.job() as second:
        graph.run([ONE, ints(MIB)])
        with pytest.raises(npu.LimitError):
            second.run([ONE, ints(1 << 33)])
        assert graph.memory().pooled > MIB


@capped
def test_an_arena_that_grows_counts_once():
    job = npu.load(spread(), memory_limit=LIMIT).job()
    for cells in (3 * MIB, 3 * MIB + 1024):
        assert job.run([ONE, ints(cells)]) == [cells]


@capped
def test_jobs_share_the_limit_and_give_their_memory_back():
    graph = npu.load(spread([LIMIT // 10]), memory_limit=LIMIT)
    for _ in range(3):
        jobs = [graph.job(), graph.job()]
        with past_memory_limit(LIMIT):
            graph.job()
        for job in jobs:
            job.close()
        graph.trim()


@either_process
@capped
def test_the_stack_of_an_endless_loop(isolated):
    x = np.ones(4096, np.float32)
    model = build(counting_loop(stacks=True), {"x": x}, {"true": TRUE})
    with past_memory_limit(LIMIT):
        npu.load(model, memory_limit=LIMIT, isolated=isolated).run([x])


@capped
def test_a_refused_loop_gives_its_stack_back():
    x = np.ones(4096, np.float32)
    model = build(counting_loop(stacks=True), {"x": x}, {"true": TRUE})
    graph = npu.load(model, memory_limit=LIMIT)
    with past_memory_limit(LIMIT):
        graph.run([x])
    assert graph.memory().arenas + graph.memory().pooled < MIB


@capped
def test_a_refused_run_moves_no_state():
    nodes = [
        node("Add", ["count", "x"], "next_count"),
        node("Expand", ["x", "shape"], "more"),
        node("Concat", ["cache", "more"], "next_cache", axis=0),
        node("Identity", ["count"], "runs_before"),
    ]
    model = build(
        nodes,
        {"x": ONE, "shape": ints(1), "count": ONE, "cache": ONE},
        outputs=["runs_before", "next_count", "next_cache"],
        shapes={"cache": [None]},
    )
    state = {"count": "next_count", "cache": "next_cache"}
    refusals = 0
    # One of these fits the arena, and then not the state.
    for cells in range(LIMIT // 16, LIMIT // 6, LIMIT // 64):
        with npu.load(model, state=state, memory_limit=LIMIT) as graph, graph.job() as job:
            try:
                job.run([ONE, ints(cells)])
            except npu.LimitError:
                refusals += 1
                assert job.run([ONE, ints(1)]) == [0]
    assert refusals > 0


@capped
def test_plans_for_other_shapes_make_room():
    model = build(
        [node("DFT", ["x"])], {"x": np.ones((1, 2, 1), np.float32)}, shapes={"x": [1, None, 1]}
    )
    graph = npu.load(model, memory_limit=LIMIT // 2)
    for length in range(16001, 16021):
        [spectrum] = graph.run([np.ones((1, length, 1), np.float32)])
        assert spectrum[0, 0, 0] == pytest.approx(length)


@capped
def test_an_input_that_grows():
    model = build([node("Concat", ["x", "x"], axis=0)], {"x": ONE}, shapes={"x": [None]})
    graph = npu.load(model, memory_limit=LIMIT)
    x = ONE
    with past_memory_limit(LIMIT):
        while True:
            [x] = graph.run([x])
    assert LIMIT // 4 <= x.nbytes <= LIMIT


@capped
def test_an_output_that_only_running_sizes():
    mask = np.ones([2] * 9 + [1024], bool)
    graph = npu.load(build([node("NonZero", ["x"])], {"x": mask}), memory_limit=LIMIT)
    with past_memory_limit(LIMIT):
        graph.run([mask])
    assert graph.run([~mask])[0].shape == (10, 0)


@pytest.mark.parametrize("batch", [64, 1])
@capped
def test_the_state_and_scratch_of_a_spiking_network(batch):
    network = spiking_chain([1024], delay=nir.Delay(np.float32(1)))
    graph = npu.load(network, dt=1 / 8000, memory_limit=LIMIT, threads=2)
    with past_memory_limit(LIMIT):
        graph.run([np.ones((1, batch, 1024), np.float32)])


@capped(spare_bytes=None)
def test_by_default_all_graphs_share_most_of_the_machines_memory():
    """The arenas are never touched, so the system itself would grant any number."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    arena = min(machine // 16, 4 << 30)
    graphs = []
    with past_limit("three quarters of the memory, allows"):
        while len(graphs) * arena < machine:
            graphs.append(npu.load(spread([arena // 4])))
    assert len(graphs) * arena <= machine * 3 // 4
    graphs.clear()
    assert npu.load(spread([4])).run([ONE]) == [4]


@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_is_positive(limit):
    with pytest.raises(npu.InvalidArgumentError, match="memory_limit"):
        npu.load(spread([4]), memory_limit=limit)
