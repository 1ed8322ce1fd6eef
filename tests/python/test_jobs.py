"""Step-by-step jobs, recurrent state, reports and the lives of handles."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, DATA, floats, same

import npu

BLOCK_MACS = 9 * 7 * 24 * (8 + 9 + 8)


def test_set_input_copies_and_stays(block):
    job = block.job()
    frame = BLOCK_INPUT.copy()
    job.set_input("input", frame)
    frame[...] = 0
    for _ in range(2):
        same(job.run()[0], BLOCK_OUTPUT)
    same(job.get_output(0), BLOCK_OUTPUT)
    same(job.get_output("output"), BLOCK_OUTPUT)


def test_bound_buffers_are_used_in_place(block):
    job = block.job()
    frame, result = np.zeros_like(BLOCK_INPUT), np.zeros_like(BLOCK_OUTPUT)
    job.bind_input(0, frame)
    job.bind_output("output", result)
    frame[...] = BLOCK_INPUT
    assert job.run()[0] is result
    same(result, BLOCK_OUTPUT)
    job.bind_output(0, None)
    result[...] = 0
    same(job.run()[0], BLOCK_OUTPUT)
    assert not result.any()


def test_raw_buffers_can_be_bound(block):
    job = block.job()
    result = bytearray(600)
    job.bind_input(0, BLOCK_INPUT.tobytes())
    job.bind_output(0, result)
    same(job.run()[0], BLOCK_OUTPUT)
    assert result == BLOCK_OUTPUT.tobytes() + bytes(96)
    with pytest.raises(BufferError):
        result.clear()


def test_a_job_keeps_bound_buffers_alive_for_as_long_as_it_needs_them(block):
    job = block.job()
    buffers = [BLOCK_INPUT.copy(), BLOCK_OUTPUT.copy()]
    job.bind_input(0, buffers[0])
    job.bind_output(0, buffers[1])
    frame, result = map(weakref.ref, buffers)
    del buffers
    assert frame() is not None and result() is not None
    job.set_input(0, BLOCK_INPUT)
    assert frame() is None
    job.close()
    assert result() is None


def test_a_bound_output_with_an_open_shape():
    job = npu.load(DATA / "signatures.tflite").job()
    result = np.zeros((4, 2), np.float32)
    job.bind_output(0, result)
    [y] = job.run([floats([1, 2, 3])])
    same(y, floats([14.5, 1.5]))
    assert np.shares_memory(y, result)
    with pytest.raises(npu.InvalidArgumentError, match="40"):
        job.run([np.zeros((5, 3), np.float32)])


MISUSE = {
    "run without inputs": lambda job: job.run(),
    "output before a run": lambda job: job.get_output(0),
    "input index": lambda job: job.set_input(1, BLOCK_INPUT),
    "negative index": lambda job: job.bind_input(-1, BLOCK_INPUT),
    "output index": lambda job: job.get_output(1),
    "input name": lambda job: job.set_input("nowhere", BLOCK_INPUT),
    "output name": lambda job: job.bind_output("nowhere", bytearray(504)),
    "bound list": lambda job: job.bind_input(0, BLOCK_INPUT.tolist()),
    "bound with gaps": lambda job: job.bind_input(0, np.asfortranarray(BLOCK_INPUT)),
    "small output": lambda job: job.bind_output(0, bytearray(503)),
    "read-only output": lambda job: job.bind_output(0, bytes(504)),
    "output type": lambda job: job.bind_output(0, np.zeros(BLOCK_OUTPUT.shape, np.float32)),
    "no profile": lambda job: job.profile(),
    "nan timeout": lambda job: job.run([BLOCK_INPUT], timeout=float("nan")),
}


@pytest.mark.parametrize("misuse", MISUSE.values(), ids=MISUSE)
def test_misuse_leaves_the_job_usable(block, misuse):
    job = block.job()
    with pytest.raises(ValueError, match=r"^invalid (argument|input): "):
        misuse(job)
    same(job.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_an_output_may_not_overlap_another_bound_buffer(block):
    job = block.job()
    frame = BLOCK_INPUT.copy()
    job.bind_input(0, frame)
    with pytest.raises(npu.InvalidArgumentError, match="overlap"):
        job.bind_output(0, frame)
        job.run()


@pytest.mark.parametrize(
    ("model", "state", "gain"),
    [("accumulator", None, 1), ("state_pair", {"state_in": "state_out"}, 2)],
)
def test_state_lives_in_the_job(model, state, gain):
    graph = npu.load(DATA / f"{model}.tflite", state=state)
    assert (len(graph.inputs), len(graph.outputs)) == (1, 1)
    x = floats(1, 2, 3, 4)
    job = graph.job()
    for step in (1, 2, 3):
        same(job.run([x])[0], gain * step * x)
        same(graph.run([x])[0], gain * x)
    job.reset()
    same(job.run([x])[0], gain * x)


@pytest.mark.parametrize("order", list(itertools.permutations(["context", "graph"])))
def test_a_job_outlives_its_closed_parents(order):
    parents = {"context": npu.Context(threads=2)}
    parents["graph"] = npu.load(BLOCK, context=parents["context"])
    job = parents["graph"].job()
    for name in order:
        parents.pop(name).close()
        gc.collect()
        same(job.run({"input": BLOCK_INPUT})[0], BLOCK_OUTPUT)


def test_closed_handles_say_so():
    with npu.Context() as context, npu.load(BLOCK, context=context) as graph, graph.job() as job:
        assert not job.closed
    for noun, handle, use in [
        ("context", context, lambda: npu.load(BLOCK, context=context)),
        ("graph", graph, lambda: graph.run([BLOCK_INPUT])),
        ("graph", graph, lambda: graph.submit([BLOCK_INPUT])),
        ("job", job, job.run),
    ]:
        handle.close()
        assert handle.closed and "closed" in repr(handle)
        with pytest.raises(npu.InvalidArgumentError, match=f"the {noun} is closed"):
            use()


def test_memory_follows_jobs(block):
    with block.job() as job:
        job.run([BLOCK_INPUT])
        assert block.memory().arenas > 0
    memory = block.memory()
    assert memory.arenas == 0 and memory.pooled > 0 and memory.weights >= 24 * (8 + 9 + 8)
    block.trim()
    assert block.memory() == npu.Memory(memory.weights, 0, 0)


def test_plan(block):
    plan = block.plan()
    assert [step.op for step in plan[:3]] == ["CONV_2D", "DEPTHWISE_CONV_2D", "CONV_2D"]
    assert (plan.macs, plan.operations) == (BLOCK_MACS, 2 * BLOCK_MACS)
    assert sum(step.macs for step in plan) == BLOCK_MACS
    assert plan.complete and plan.seconds == 0
    assert (plan[1].kind, plan[1].device, plan[1].name) == ("compute", "cpu", "depthwise")
    assert 0 <= plan[1].output_offsets[0] < plan.arena_size
    assert plan[1].kernel in str(plan)


def test_plan_for_given_shapes():
    assert npu.load(DATA / "signatures.tflite").plan({"x": (10, 3)}).macs == 10 * 3 * 2


def test_profile(block):
    profile = block.profile([BLOCK_INPUT])
    assert [step.kernel for step in profile] == [step.kernel for step in block.plan()]
    assert all(step.seconds > 0 and step.bytes > 0 for step in profile)
    assert profile.gops == pytest.approx(2 * BLOCK_MACS / profile.seconds / 1e9)
    cost = profile.cost(peak_tops=2)
    assert cost.estimated_seconds == pytest.approx(BLOCK_MACS / 1e12)
    assert cost.measured_gops == pytest.approx(profile.gops)
    assert block.plan().cost(2).measured_gops is None
