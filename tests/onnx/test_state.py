"""The option `state` on inputs with open axes, against the same model fed by hand."""

import os

import numpy as np
import pytest

import npu

from .harness import floats, run_onnxruntime
from .test_control import parse

ATTEND = """
  keys = Transpose<perm = [0, 2, 1]>(present)
  scores = MatMul(x, keys)  weights = Softmax(scores)  y = MatMul(weights, present)
"""
CACHES = {
    "appended": "present = Concat<axis = 1>(past, x)",
    "transposed": """
      a = Transpose<perm = [0, 2, 1]>(past)  b = Transpose<perm = [0, 2, 1]>(x)
      both = Concat<axis = -1>(a, b)  present = Transpose<perm = [0, 2, 1]>(both)""",
    "window": """
      both = Concat<axis = 1>(past, x)
      first = Constant<value_ints = [-4]>()  end = Constant<value_ints = [1000000]>()
      axis = Constant<value_ints = [1]>()  present = Slice(both, first, end, axis)""",
    "in a branch": """
      size = Size(x)  zero = Constant<value_int = 0>()  has_any = Greater(size, zero)
      present = If(has_any) <
        then_branch = t () => (float[] r) { r = Concat<axis = 1>(past, x) },
        else_branch = e () => (float[] r) { r = Identity(past) }>""",
    "behind a computed reshape": """
      sizes = Shape(past)  one = Constant<value_int = 1>()  same = Mul(sizes, one)
      again = Reshape<allowzero = 1>(past, same)  present = Concat<axis = 1>(again, x)""",
}


def cache_model(update, batch="b"):
    return parse(f"""g (float[{batch}, n, 2] x, float[{batch}, p, 2] past)
      => (float[] y, float[] present) {{ {update} {ATTEND} }}""")


def check_steps(job, model, inputs, start):
    """`inputs` are the x of each step."""
    state = np.zeros(start, np.float32)
    for x in inputs:
        y, state = run_onnxruntime(model, {"x": x, "past": state})
        [got] = job.run([x])
        assert got.shape == y.shape
        np.testing.assert_allclose(got, y, atol=1e-5)


def load(model, **options):
    return npu.load(model, state={"past": "present"}, **options)


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("update", CACHES)
def test_a_cache_starts_empty(rng, update, isolated):
    model = cache_model(CACHES[update], batch=1)
    with load(model, isolated=isolated) as graph, graph.job() as job:
        for lengths in [(3, 1, 1, 2), (1, 1)]:
            check_steps(job, model, [floats(rng, 1, n, 2) for n in lengths], (1, 0, 2))
            job.reset()


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("update", CACHES)
def test_a_cache_takes_the_batch_of_its_inputs(rng, update, isolated):
    model = cache_model(CACHES[update])
    with load(model, isolated=isolated) as graph, graph.job() as job:
        for batch in (3, 1, 2):
            check_steps(job, model, [floats(rng, batch, n, 2) for n in (2, 1)], (batch, 0, 2))
            job.reset()


@pytest.mark.parametrize("shapes", [{"past": (4, 0, 2)}, {"x": (4, 1, 2)}])
def test_a_cache_grows_under_the_option_shapes(rng, shapes):
    model = cache_model(CACHES["appended"])
    check_steps(load(model, shapes=shapes).job(), model, floats(rng, 3, 4, 1, 2), (4, 0, 2))


def test_a_plan_has_the_starting_shape():
    graph = load(cache_model(CACHES["appended"]))
    assert graph.plan({"x": (3, 5, 2)}).macs == 2 * 3 * 5 * 5 * 2


def test_the_batch_need_not_be_the_first_axis(rng):
    model = parse("""g (float[t, b, 1] x, float[1, c, 1] past) => (float[] y, float[] present)
      <float[1, 1, 1] w = {0.5}> { y, present = RNN<hidden_size = 1>(x, w, w, "", "", past) }""")
    check_steps(load(model).job(), model, [floats(rng, t, 3, 1) for t in (5, 2)], (1, 3, 1))


def test_a_batch_that_only_its_name_ties_to_the_inputs(rng):
    model = parse("""g (float[b, 2] x, float[b] past) => (float[] y, float[] present)
      <float one = {1}> { present = Add(past, one)  y = Neg(present) }""")
    check_steps(load(model).job(), model, floats(rng, 2, 3, 2), (3,))


def test_a_delay_gives_zeros_for_the_whole_batch(rng):
    model = parse("""g (float[b, 2] x, float[c, 2] past) => (float[] y, float[] present)
      { y = Identity(past)  present = Neg(x) }""")
    check_steps(load(model).job(), model, floats(rng, 2, 3, 2), (3, 2))


@pytest.mark.parametrize("batch", [1, 3, 5])
@pytest.mark.parametrize(
    "rank, update",
    [
        ("c, 2", "mean = ReduceMean<keepdims = 0>(again, first)  present = Add(past, mean)"),
        ("1, c, 1", 'z, present = RNN<hidden_size = 1>(again, w, r, "", "", past)'),
    ],
)
def test_a_batch_behind_computed_sizes_is_not_taken_for_the_time(rng, batch, rank, update):
    model = parse(f"""g (float[t, b, 2] x, float[{rank}] past) => (float[] y, float[] present)
      <int64[2] rows = {{-1, 2}}, int64[1] first = {{0}}, int64 one = {{1}},
       float[1, 1, 2] w = {{0.5, 1}}, float[1, 1, 1] r = {{0.5}}> {{
      sizes = Shape(x)  same = Mul(sizes, one)  flat = Reshape(x, rows)  again = Reshape(flat, same)
      {update}  y = Neg(present) }}""")
    start = (batch, 2) if rank == "c, 2" else (1, batch, 1)
    check_steps(load(model).job(), model, [floats(rng, t, batch, 2) for t in (5, 2)], start)


@pytest.mark.parametrize("axis, start", [("b", (3, 2)), ("memory", (0, 2))])
def test_the_last_input_joined_to_this_one(rng, axis, start):
    model = parse(f"""g (float[b, 2] x, float[{axis}, 2] past) => (float[] y, float[] present)
      {{ y = Concat<axis = 0>(past, x)  present = Relu(x) }}""")
    check_steps(load(model).job(), model, floats(rng, 2, 3, 2), start)


def test_a_state_that_grows_by_padding(rng):
    model = parse("""g (float[n, 2] x, float[p, 2] past) => (float[] y, float[] present)
      <int64[4] pads = {0, 0, 1, 0}> {
      a = Pad(past, pads)  present = Add(a, x)  y = Neg(present) }""")
    check_steps(load(model).job(), model, floats(rng, 3, 1, 2), (0, 2))


def test_a_state_that_the_graph_broadcasts_does_not_start_empty(rng):
    """As in video matting, whose state has a size that only the graph works out, and the
    names of the picture's."""
    model = parse("""g (float[b, 1, h, w] x, float[b, 1, h, w] past)
      => (float[] y, float[] present) {
      half = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
      sizes = Shape(half)  wide = Expand(past, sizes)
      present = Add(wide, half)  y = Neg(present) }""")
    job = load(model).job()
    for _ in range(2):
        check_steps(job, model, floats(rng, 2, 2, 1, 6, 8), (1, 1, 1, 1))
        job.reset()


@pytest.mark.skipif(not os.environ.get("NPU_TEST_DATA"), reason="NPU_TEST_DATA is not set")
@pytest.mark.parametrize("shapes", [None, {"input": (3, 512)}])
def test_silero_vad_listens_to_a_batch(rng, shapes):
    path = os.path.join(os.environ["NPU_TEST_DATA"], "models/silero_vad/model.onnx")
    job = npu.load(path, state={"state": "stateN"}, shapes=shapes).job()
    state = np.zeros((2, 3, 128), np.float32)
    for sound in floats(rng, 3, 3, 512) / 10:
        inputs = {"input": sound, "sr": np.array(16000)}
        speech, state = run_onnxruntime(path, inputs | {"state": state})
        np.testing.assert_allclose(job.run(inputs)[0], speech, atol=1e-5)
