"""A plan that is adjusted to each new length gives what ONNX Runtime does."""

import numpy as np
import pytest

import npu

from .harness import assert_same, floats, run_onnxruntime
from .test_control import parse

# Each makes `y` from `x`, whose first axis varies, and from `fixed`.
PARTS = {
    "elementwise": "a = Add(x, bias)  b = Relu(a)  y = Mul(b, x)",
    "views": "a = Unsqueeze(x, one)  b = Slice(a, one, far, zero)  y = Flatten(b)",
    "slice to the last row": "a = Slice(x, last, far, zero)  y = Add(a, fixed)",
    "concatenation": "a = Concat<axis = 0>(fixed, x, fixed)  y = Softmax<axis = 0>(a)",
    "split": "a, b = Split<axis = 1, num_outputs = 2>(x)  c = Sub(a, b)  y = Transpose(c)",
    "reduction": "a = ReduceSum(x, zero)  y = Mul(a, fixed)",
    "product": "a = Transpose(x)  b = MatMul(x, a)  c = Softmax(b)  y = MatMul(c, x)",
    "shape": "s = Shape(x)  a = Cast<to = 1>(s)  b = ReduceSum(a)  y = Add(fixed, b)",
    "range": """s = Size(x)  z = Squeeze(zero)  o = Squeeze(one)  r = Range(z, s, o)
        c = Cast<to = 1>(r)  like = Shape(x)  a = Reshape<allowzero = 1>(c, like)  y = Add(a, x)""",
    "expand": "s = Shape(x)  a = Expand(bias, s)  y = Concat<axis = 1>(a, x)",
    "pad": "p = Concat<axis = 0>(one, zero, one, one)  a = Pad(x, p)  y = Neg(a)",
    "data sizes": "p = Greater(x, bias)  a = NonZero(p)  y = Add(a, one)",
    "the input itself": "y = Identity(x)",
    "scan": """total, y = Scan<num_scan_inputs = 1, body = b (float[4] sum, float[4] row)
        => (float[4] next, float[4] out) { next = Add(sum, row)  out = Neg(next) }>(bias, x)""",
    "branch": """s = Size(x)  limit = Constant<value_int = 40>()  many = Greater(s, limit)
        a = If(many) <then_branch = t () => (float[] r) { r = Concat<axis = 0>(x, fixed) },
                      else_branch = e () => (float[] r) { r = Abs(x) }>
        y = Add(a, bias)""",
}
# So many steps that never change make it pay to keep the plan.
STEADY = " ".join(f"f{n + 1} = {'Softmax' if n % 2 else 'Transpose'}(f{n})" for n in range(16))


@pytest.mark.parametrize("part", PARTS)
def test_each_length_gives_onnx_runtimes_answer(rng, part):
    result = "int64" if part == "data sizes" else "float"
    model = parse(f"""g (float[n, 4] x, float[4, 4] f0) => ({result}[] y, float[] f16)
      <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] last = {{-1}}, int64[1] far = {{9999}},
       float[4] bias = {{1, 0, -1, 0.5}}> {{ fixed = Softmax(f0) {PARTS[part]} {STEADY} }}""")
    graph = npu.load(model)
    job = graph.job()
    for length in [3, 4, 5, 5, 1, 2, 99, 155, 1, 700, *rng.integers(1, 30, 12)]:
        inputs = {"x": floats(rng, length, 4), "f0": floats(rng, 4, 4)}
        expected = run_onnxruntime(model, inputs)
        for run in (job.run, graph.run):
            assert_same(run(inputs), expected, atol=2e-4, label=f"length {length}")
        with pytest.raises(npu.InvalidInputError):
            job.run(inputs | {"x": np.zeros((length, 3), np.float32)})


def test_a_size_that_turns_out_to_be_0_copies_the_inputs(rng):
    model = parse("""g (float[n, 2] x, float[m, 4] z) => (int64[] y) <int64[1] rest = {-1}> {
      rows = Shape<end = 1>(x)  sizes = Concat<axis = 0>(rows, rest)  r = Reshape(z, sizes)
      kept = Shape<end = 1>(r)  like = Concat<axis = 0>(kept, kept)  e = Expand(rest, like)
      y = Shape(e) }""")
    graph = npu.load(model)
    for rows in (2, 0):
        inputs = {"x": floats(rng, rows, 2), "z": floats(rng, 3, 4)}
        assert graph.run(inputs)[0].tolist() == [rows or 3] * 2


def test_a_cache_with_room_to_spare_is_also_joined_along_another_axis(rng):
    model = parse("""g (float[2, n, 2] x, float[2, p, 2] past) => (float[] y, float[] present) {
      present = Concat<axis = 1>(past, x)  y = Concat<axis = 0>(past, past) }""")
    job, state = npu.load(model, state={"past": "present"}).job(), np.zeros((2, 0, 2), np.float32)
    for _ in range(4):
        x = floats(rng, 2, 3, 2)
        y, state = run_onnxruntime(model, {"x": x, "past": state})
        assert_same(job.run([x]), [y])
