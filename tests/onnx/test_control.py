"""Subgraphs and functions."""

import numpy as np
import onnx.parser
import pytest

import npu

from .harness import check_model, floats


def parse(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def steps(model, **options):
    return [step.op for step in npu.load(model, **options).plan()]


NESTED = """
g (float[n, 3] x, bool a, bool b) => (float[] y) <float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
  doubled = Add(x, x)
  y = If(a) <
    then_branch = t () => (float[] r) {
      r = If(b) <
        then_branch = tt () => (float[] s) { s = MatMul(doubled, w) },
        else_branch = te () => (float[] s) { s = Concat<axis = 0>(x, w) }>
    },
    else_branch = e () => (float[] r) { r = ReduceSum<keepdims = 0>(x) }>
}"""


@pytest.mark.parametrize("a", [False, True])
@pytest.mark.parametrize("b", [False, True])
def test_branches_capture_values_from_two_levels_up(rng, a, b):
    check_model(parse(NESTED), {"x": floats(rng, 2, 3), "a": np.array(a), "b": np.array(b)})


def test_a_branch_on_a_known_dimension_is_settled_at_load(rng):
    model = parse("""
    g (float[n, 1] x) => (float[] y) <int64 one = {1}, int64[1] axes = {1}> {
      shape = Shape(x)
      width = Gather(shape, one)
      is_thin = Equal(width, one)
      y = If(is_thin) <
        then_branch = t () => (float[] r) { r = Squeeze(x, axes) },
        else_branch = e () => (float[] r) { r = Identity(x) }>
    }""")
    check_model(model, {"x": floats(rng, 4, 1)})
    assert npu.load(model).outputs[0].shape == (None,)
    assert "If" not in steps(model)


def test_a_branch_that_the_shapes_do_not_fit_fails_only_when_taken(rng):
    graph = npu.load(
        parse("""
        g (float[4] x, bool c) => (float[] y) <int64[1] three = {3}> {
          y = If(c) <
            then_branch = t () => (float[] r) { r = Reshape(x, three) },
            else_branch = e () => (float[] r) { r = Neg(x) }>
        }""")
    )
    x = floats(rng, 4)
    np.testing.assert_array_equal(graph.run([x, False])[0], -x)
    with pytest.raises(npu.InvalidInputError, match=r"branch taken.*Reshape"):
        graph.run([x, True])


LOOP = """
g (float[n] x, int64 count, float limit) => (float[] grown, float[] sums) <bool on = {1}> {
  grown, sums = Loop(count, on, x) <
    body = b (int64 i, bool go, float[] v) => (bool more, float[] next, float[] scaled) {
      next = Concat<axis = 0>(v, x)
      size = Size(next)
      length = Cast<to = 1>(size)
      more = Less(length, limit)
      scaled = Mul(x, length)
    }>
}"""


@pytest.mark.parametrize(("count", "limit"), [(1, 99), (4, 99), (50, 10)])
def test_a_loop_whose_variable_grows(rng, count, limit):
    inputs = {"x": floats(rng, 3), "count": np.array(count), "limit": np.array(limit, np.float32)}
    check_model(parse(LOOP), inputs)
    check_model(parse(LOOP.replace("float[n]", "float[3]")), inputs)


def test_a_loop_of_no_turns_gives_its_inputs_and_empty_stacks(rng):
    x = floats(rng, 3)
    inputs = {"x": x, "count": np.array(0), "limit": np.array(9, np.float32)}
    model = parse(LOOP.replace("float[n]", "float[3]"))
    check_model(model, inputs, expected=[x, np.zeros((0, 3), np.float32)])


def test_an_endless_loop_obeys_its_deadline():
    graph = npu.load(
        parse("""
        g (float[1] x) => (float[1] y) {
          y = Loop("", "", x) <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] w) {
            on = Identity(go)
            w = Neg(v)
          }>
        }""")
    )
    with pytest.raises(npu.TimeoutError):
        graph.run([[1.0]], timeout=0.02)


def test_scan_in_reverse_along_other_axes(rng):
    model = parse("""
    g (float[2] first, float[2, t] x) => (float[] last, float[] all) {
      last, all = Scan(first, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = b (float[2] sum, float[2] cell) => (float[2] next, float[2] shown) {
          next = Add(sum, cell)
          shown = Mul(next, first)
        }>
    }""")
    check_model(model, {"first": floats(rng, 2), "x": floats(rng, 2, 5)})


def test_functions_pass_attributes_on_and_have_defaults(rng):
    model = parse("""
    g (float[n] x) => (float[n] y, float[n] z) {
      y = local.Twice<slope = 0.5>(x)
      z = local.Twice(x)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Twice <slope: float = 3.0> (x) => (y) {
      t = local.Leak<alpha = @slope>(x)
      y = local.Leak(t)
    }
    <domain: "local", opset_import: ["": 18]>
    Leak <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
    """)
    x = floats(rng, 9)
    expected = [np.where(x < 0, x * slope * np.float32(0.01), x) for slope in (0.5, 3)]
    check_model(model, {"x": x}, expected=expected)


def test_a_function_that_calls_itself_is_refused():
    model = parse("""
    g (float[n] x) => (float[n] y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    F (x) => (y) { y = local.F(x) }
    """)
    with pytest.raises(npu.LimitError, match="nest more than 32 deep"):
        npu.load(model)


def test_an_unknown_operator_in_a_branch_is_named():
    with pytest.raises(npu.UnsupportedError, match=r"If .*local\.Mystery"):
        npu.load(parse(NESTED.replace("MatMul", "local.Mystery")))


def test_a_loop_that_declares_its_count_as_a_vector(rng):
    model = parse("""
    g (float[3, 2] x) => (float[] rows) <int64[1] count = {3}, bool[1] on = {1}> {
      rows = Loop(count, on) <body = b (int64[1] i, bool[1] go) => (bool[1] more, float[] row) {
        more = Identity(go)
        row = Gather(x, i)
      }>
    }""")
    check_model(model, {"x": floats(rng, 3, 2)})


def test_a_bad_constant_index_fails_only_the_run_that_reaches_it():
    graph = npu.load(
        parse("""
        g (bool c) => (float y) <int64[1] size = {2000}, int64 far = {5000}, float one = {1}> {
          table = ConstantOfShape(size)
          y = If(c) <
            then_branch = t () => (float r) { r = Gather(table, far) },
            else_branch = e () => (float r) { r = Neg(one) }>
        }""")
    )
    assert graph.run([False]) == [-1]
    with pytest.raises(npu.InvalidInputError, match="index 5000"):
        graph.run([True])
