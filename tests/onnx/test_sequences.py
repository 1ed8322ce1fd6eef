"""Sequences and optionals that stay inside a graph."""

import numpy as np
import onnx
import pytest

import npu

from .harness import check_model, floats


def parsed(text):
    header = '<ir_version: 9, opset_import: ["": 18]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


SHAPES = pytest.mark.parametrize("shape", ["3, 7, 4", "a, b, c"], ids=["fixed", "open"])


@SHAPES
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "split", ["<keepdims = 0>(x)", "<keepdims = 1>(x)", "<keepdims = 1>(x, two)"]
)
def test_split_and_unbind(rng, shape, axis, split):
    model = parsed(f"""g (float[{shape}] x, int64 i) => (first, last, chosen, length, joined)
        <int64 zero = {{0}}, int64 back = {{-1}}, int64 two = {{2}}> {{
        s = SplitToSequence{split.replace("<", f"<axis = {axis}, ")}
        first = SequenceAt(s, zero)  last = SequenceAt(s, back)  chosen = SequenceAt(s, i)
        length = SequenceLength(s)
        joined = ConcatFromSequence<axis = {axis}, new_axis = {int("= 0" in split)}>(s) }}""")
    check_model(model, {"x": floats(rng, 3, 7, 4), "i": np.array(1)})


def test_sizes_that_arrive_with_the_run(rng):
    model = parsed("""g (float[2, n] x, int64[k] sizes) => (y) <int64 one = {1}> {
        s = SplitToSequence<axis = 1>(x, sizes)  y = SequenceAt(s, one) }""")
    for sizes in ([1, 5], [2, 0, 4], [1, 2, 2, 1]):
        check_model(model, {"x": floats(rng, 2, 6), "sizes": np.array(sizes)})


@SHAPES
def test_lists_are_edited_and_mapped(rng, shape):
    model = parsed(f"""g (float[{shape}] x) => (y, z) <int64 one = {{1}}, int64 back = {{-3}}> {{
        n = Neg(x)  e = Exp(x)
        pair = SequenceConstruct(x, n)
        three = SequenceInsert(pair, e, one)  four = SequenceInsert(three, x)
        fewer = SequenceErase(four, back)  fewest = SequenceErase(fewer)
        y = ConcatFromSequence<axis = 1>(fewest)
        mapped = SequenceMap(four, e) <body =
            m (float[{shape}] p, float[{shape}] q) => (float[{shape}] r) {{
            r = Mul(p, q) }}>
        z = ConcatFromSequence<axis = -1, new_axis = 1>(mapped) }}""")
    check_model(model, {"x": floats(rng, 3, 7, 4)})


GROWING = """g (float[4, 5, 3] x, int64 n) => (y, length)
    <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] along = {{{axis}}}, bool yes = {{1}}> {{
    empty = SequenceEmpty()
    list = Loop(n, yes, empty) <body =
      b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {{
        d = Identity(c)  end = Add(i, one)  item = Slice(x, zero, end, along)
        t = SequenceInsert(s, item) }}>
    length = SequenceLength(list)
    y = ConcatFromSequence<axis = {joined}>(list) }}""".replace("float[]", "float[p, q, r]")


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_loop_appends_items_of_different_sizes(rng, axis):
    for turns in (1, 3):
        inputs = {"x": floats(rng, 4, 5, 3), "n": np.array(turns)}
        check_model(parsed(GROWING.format(axis=axis, joined=axis)), inputs)


def test_items_that_do_not_fit_together_are_bad_input(rng):
    graph = npu.load(parsed(GROWING.format(axis=0, joined=1)))
    with pytest.raises(npu.InvalidInputError, match="items differ"):
        graph.run([floats(rng, 4, 5, 3), np.array(2)])


@pytest.mark.parametrize("truth", [False, True])
def test_branches_give_sequences_and_loops_read_them(rng, truth):
    model = parsed("""g (float[2, 3] x, bool c) => (y) <bool yes = {1}> {
        n = Neg(x)  one = SequenceConstruct(x)
        s = If(c) <then_branch = t () => (seq(float[2, 3]) a) { a = SequenceInsert(one, n) },
                   else_branch = e () => (seq(float[2, 3]) b) { b = SequenceConstruct(n, x, n) }>
        length = SequenceLength(s)
        y = Loop(length, yes) <body = l (int64 i, bool k) => (bool d, float[2, 3] item) {
            d = Identity(k)  item = SequenceAt(s, i) }> }""")
    check_model(model, {"x": floats(rng, 2, 3), "c": np.array(truth)})


def test_a_long_open_axis_takes_little_memory():
    model = parsed("""g (float[2, n] x) => (y) {
        s = SplitToSequence<axis = 1>(x)  y = ConcatFromSequence<axis = 1>(s) }""")
    x = np.arange(100_000, dtype=np.float32).reshape(2, -1)
    np.testing.assert_array_equal(npu.load(model, memory_limit=30_000_000).run([x])[0], x)


@pytest.mark.parametrize("sizes", [[1, 2], [4, 4], [6, -1]])
def test_sizes_that_do_not_add_up_are_bad_input(rng, sizes):
    model = parsed("""g (float[5, 2] x, int64[k] sizes) => (y) {
        s = SplitToSequence(x, sizes)  y = SequenceLength(s) }""")
    with pytest.raises(npu.InvalidInputError, match="do not add up"):
        npu.load(model).run([floats(rng, 5, 2), np.array(sizes)])


def test_a_loop_reads_the_list_that_it_began_empty(rng):
    model = parsed("""g (float[3] x, int64 n) => (y) <bool yes = {1}, int64 back = {-1}> {
        empty = SequenceEmpty()
        list = Loop(n, yes, empty) <body =
          b (int64 i, bool c, seq(float[3]) s) => (bool d, seq(float[3]) t) {
            d = Identity(c)  later = Cast<to = 9>(i)
            item = If(later) <
              then_branch = u () => (float[3] p) { q = SequenceAt(s, back)  p = Add(q, x) },
              else_branch = v () => (float[3] r) { r = Neg(x) }>
            t = SequenceInsert(s, item) }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(list) }""")
    check_model(model, {"x": floats(rng, 3), "n": np.array(4)})


def test_a_list_leaves_the_graph_as_its_items(rng):
    graph = npu.load(parsed("g (float[3] x) => (y) { n = Neg(x)  y = SequenceConstruct(x, n) }"))
    assert [each.name for each in graph.outputs] == ["y.0", "y.1"]
    x = floats(rng, 3)
    np.testing.assert_array_equal(graph.run([x]), [x, -x])


def test_optionals(rng):
    model = parsed("""g (float[3] x) => (has, lacks, y) {
        full = Optional(x)  none = Optional<type = float[3]>()
        has = OptionalHasElement(full)  lacks = OptionalHasElement(none)
        y = OptionalGetElement(full) }""")
    check_model(model, {"x": floats(rng, 3)})


@pytest.mark.parametrize(
    ("nodes", "error", "message"),
    [
        ("y = SequenceEmpty()", npu.UnsupportedError, "only tensors can leave"),
        ("s = SequenceConstruct(x)  y = Neg(s)", npu.InvalidModelError, "takes tensors"),
        (
            "s = SequenceConstruct(x)  y = SequenceAt(s, two)",
            npu.InvalidModelError,
            "sequence of 1",
        ),
        ("y = SequenceLength(x)", npu.InvalidModelError, "not a sequence"),
    ],
)
def test_refusals(nodes, error, message):
    with pytest.raises(error, match=message):
        npu.load(parsed(f"g (float[3] x) => (y) <int64 two = {{2}}> {{ {nodes} }}"))
