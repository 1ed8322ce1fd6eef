"""Loops, branches and resource variables, in hand-written files."""

import numpy as np
import pytest

import npu

from .generate import values
from .harness import check, check_file
from .writer import Model, Out, schema

COUNT = np.int32(0)
VECTOR = np.zeros(3, np.float32)


def same(graph, op, *inputs, **options):
    """An operator whose result is declared as its first input is."""
    return graph.op(op, inputs, Out(inputs[0].dtype, shape=inputs[0].table.shape), **options)


def inputs_like(graph, tensors):
    graph.inputs = [graph.tensor(tensor.dtype, shape=tensor.table.shape) for tensor in tensors]
    return graph.inputs


def outs_like(tensors):
    return [Out(tensor.dtype, shape=tensor.table.shape) for tensor in tensors]


def repeat(graph, count, operands, step):
    """A WHILE that applies `step(body, *operands)` `count` times."""
    operands = [count, *operands]
    condition, body = graph.model.subgraph("condition"), graph.model.subgraph("body")
    left = inputs_like(condition, operands)[0]
    condition.outputs = condition.op(
        "GREATER", [left, condition.constant(0)], [Out(bool, shape=[])]
    )
    left, *rest = inputs_like(body, operands)
    body.outputs = [same(body, "SUB", left, body.constant(1)), *step(body, *rest)]
    options = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    return graph.op("WHILE", operands, outs_like(operands), **options)[1:]


def choose(graph, condition, operands, if_true, if_false):
    """An IF whose branches are made by `if_true(branch, *operands)` and `if_false`."""
    branches = [graph.model.subgraph("true"), graph.model.subgraph("false")]
    for branch, make in zip(branches, [if_true, if_false], strict=True):
        branch.outputs = make(branch, *inputs_like(branch, operands))
    options = {"then_subgraph_index": branches[0], "else_subgraph_index": branches[1]}
    return graph.op("IF", [condition, *operands], outs_like(branches[0].outputs), **options)


def handle(graph, name="total"):
    return graph.op("VAR_HANDLE", [], Out("RESOURCE", shape=[]), shared_name=name)


def read(graph, variable, sizes=(3,), signature=None):
    return graph.op("READ_VARIABLE", [variable], Out(np.float32, shape=sizes, signature=signature))


def assign(graph, variable, value):
    graph.op("ASSIGN_VARIABLE", [variable, value], [])
    return []


def accumulate(graph, variable, x):
    return assign(graph, variable, same(graph, "ADD", read(graph, variable), x))


def initialize(model, make):
    once = model.subgraph("once")
    assign(once, handle(once), make(once))
    model.op("CALL_ONCE", [], [], init_subgraph_index=once)


def counted_runs(rng, counts):
    return [[np.int32(count), values(rng, np.float32, [3])] for count in counts]


def output_shapes(model):
    return [output.shape for output in npu.load(model.serialize()).outputs]


def test_loop_carries_swaps_and_keeps_operands(rng):
    def step(body, a, b, kept, constant):
        return [b, same(body, "ADD", same(body, "MUL", a, constant), kept), kept, constant]

    model = Model()
    count, x = model.input(COUNT), model.input(VECTOR)
    operands = [x, model.constant(VECTOR + 1), x, model.constant(VECTOR + 0.5)]
    outputs = repeat(model, count, operands, step)
    expected = []
    runs = counted_runs(rng, [0, 1, 2, 7, 0, 4])
    for turns, kept in runs:
        a, b = kept, VECTOR + 1
        for _ in range(turns):
            a, b = b, a * 0.5 + kept
        expected.append([a, b, kept, VECTOR + 0.5])
    model.outputs = outputs
    check_file(model.serialize(), runs, expected)
    assert output_shapes(model) == [(3,)] * 4


def test_shapes_may_change_between_iterations(rng):
    def step(body, rows, x):
        row = body.op("RESHAPE", [x, body.constant([1, 3])], Out(np.float32, shape=[1, 3]))
        return [same(body, "CONCATENATION", rows, row, axis=0), same(body, "ADD", x, x)]

    model = Model()
    count, x = model.input(COUNT), model.input(VECTOR)
    outputs = repeat(model, count, [model.constant(VECTOR[None]), x], step)
    check(model, outputs, runs=counted_runs(rng, [3, 0, 40, 1]))
    assert output_shapes(model) == [(None, 3), (3,)]


def test_branches_inside_nested_loops(rng):
    def inner(body, x):
        first = body.op("GATHER", [x, body.constant(0)], Out(np.float32, shape=[]))
        is_high = body.op("GREATER", [first, body.constant(1.0)], Out(bool, shape=[]))
        return choose(
            body,
            is_high,
            [x, body.constant(VECTOR + 0.75)],
            lambda branch, a, b: [same(branch, "MUL", a, b)],
            lambda branch, a, b: [same(branch, "ADD", a, b)],
        )

    model = Model()
    count, x = model.input(COUNT), model.input(VECTOR)
    outputs = repeat(model, count, [x], lambda body, y: repeat(body, body.constant(3), [y], inner))
    check(model, outputs, runs=counted_runs(rng, [2, 0, 5]))
    assert output_shapes(model) == [(3,)]


def test_branches_may_give_different_shapes(rng):
    model = Model()
    outputs = choose(
        model,
        model.input(np.bool_(True)),
        [model.input(VECTOR)],
        lambda branch, x: [branch.op("CONCATENATION", [x, x], Out(np.float32, shape=[6]))],
        lambda branch, x: [same(branch, "NEG", x)],
    )
    check(
        model, outputs, runs=[[np.bool_(flag), values(rng, np.float32, [3])] for flag in [1, 0, 1]]
    )
    assert output_shapes(model) == [(None,)]


@pytest.mark.parametrize("is_computed", [False, True])
def test_variable_starts_from_call_once_and_again_after_a_reset(rng, is_computed):
    def first(once):
        constant = once.constant([1.0, 2.0, 3.0])
        return same(once, "NEG", constant) if is_computed else constant

    model = Model()
    initialize(model, first)
    before = read(model, handle(model))
    accumulate(model, handle(model), model.input(VECTOR))
    runs = [[values(rng, np.float32, [3])] for _ in range(3)]
    check(model, [before, read(model, handle(model))], runs=runs)
    job = npu.load(model.serialize()).job()
    start = job.run(runs[0])[0]
    job.reset()
    np.testing.assert_array_equal(job.run(runs[1])[0], start)
    assert output_shapes(model) == [(3,), (3,)]


@pytest.mark.parametrize("passes_handle", [False, True])
def test_variable_is_assigned_inside_a_branch_inside_a_loop(rng, passes_handle):
    def step(body, x, *passed):
        level = body.op(
            "SUM",
            [read(body, *passed or [handle(body)]), body.constant(0)],
            Out(np.float32, shape=[]),
        )
        is_low = body.op("LESS", [level, body.constant(9.0)], Out(bool, shape=[]))
        choose(
            body,
            is_low,
            [x, *passed],
            lambda branch, y, *given: accumulate(branch, *given or [handle(branch)], y),
            lambda *_: [],
        )
        return [x, *passed]

    model = Model()
    count, x = model.input(COUNT), model.input(VECTOR)
    initialize(model, lambda once: once.constant(VECTOR + 1))
    _, *returned = repeat(model, count, [x, handle(model)][: 1 + passes_handle], step)
    model.outputs = [read(model, *returned or [handle(model)])]
    runs = [[np.int32(turns), VECTOR + 0.5] for turns in [1, 0, 2, 5]]
    check_file(model.serialize(), runs, [[VECTOR + total] for total in [1.5, 1.5, 2.5, 3]])


def test_variable_may_grow(rng):
    model = Model()
    initialize(model, lambda once: once.constant(VECTOR))
    history = read(model, handle(model), signature=[-1])
    longer = same(model, "CONCATENATION", history, model.input(VECTOR), axis=0)
    assign(model, handle(model), longer)
    model.outputs = [longer]
    runs = [[values(rng, np.float32, [3])] for _ in range(3)]
    expected = [[np.concatenate([VECTOR, *np.concatenate(runs[:count])])] for count in [1, 2, 3]]
    check_file(model.serialize(), runs, expected)


def test_reading_a_variable_that_has_no_value_is_refused():
    model = Model()
    model.outputs = [read(model, handle(model))]
    with pytest.raises(npu.Error, match=r'^unsupported.*"total" before anything is assigned'):
        npu.load(model.serialize())


def test_loop_with_no_steps_at_all_obeys_its_deadline():
    model = Model()
    flag = model.input(np.bool_(True))
    idle = model.subgraph("idle")
    idle.outputs = inputs_like(idle, [flag])
    options = {"cond_subgraph_index": idle, "body_subgraph_index": idle}
    model.outputs = model.op("WHILE", [flag], outs_like([flag]), **options)
    job = npu.load(model.serialize()).job()
    with pytest.raises(TimeoutError):
        job.run([np.array(True)], timeout=0.02)
    assert not job.run([np.array(False)])[0]


def chain_of_branches(length, last_calls=None, other_calls_next=True):
    """Each subgraph is an IF on the next, and the last calls `last_calls`, if that is given."""
    model = Model()
    graphs = [model, *(model.subgraph(str(number)) for number in range(length))]
    leaf = model.subgraph("leaf")
    for graph in [*graphs, leaf]:
        graph.outputs = [graph.input(np.bool_(True))]
    callees = [*graphs[1:], leaf if last_calls is None else graphs[last_calls]]
    for graph, callee in zip(graphs, callees, strict=True):
        other = callee if other_calls_next else leaf
        options = {"then_subgraph_index": callee, "else_subgraph_index": other}
        graph.outputs = graph.op("IF", graph.inputs * 2, [Out(bool, shape=[])], **options)
    return model.serialize()


def test_branches_may_nest_deeply():
    graph = npu.load(chain_of_branches(30, other_calls_next=False))
    assert [bool(graph.run([np.array(flag)])[0]) for flag in [True, False]] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 0), "^invalid model.*subgraph 0 calls itself"),
        ((3, 1), "^invalid model.*subgraph 1 calls itself"),
        ((40, None, False), "^limit.*nest deeper than"),
        ((28,), "^limit.*expand to more than"),
    ],
)
def test_runaway_calls_are_refused(arguments, message):
    with pytest.raises(npu.Error, match=message):
        npu.load(chain_of_branches(*arguments))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda body, x: [], "^invalid model.*its body has 2 and 1"),
        (
            lambda body, x: [body.constant(1)],
            "^invalid model.*output 1 of its body is s32, not f32",
        ),
        (lambda body, x: [body.custom("Mystery", [x])], "^unsupported.*Mystery"),
    ],
)
def test_bad_body_is_refused(step, message):
    model = Model()
    model.outputs = repeat(model, model.input(COUNT), [model.input(VECTOR)], step)
    with pytest.raises(npu.Error, match=message):
        npu.load(model.serialize())


def test_a_composite_runs_its_decomposition(rng):
    model = Model()
    x = model.input(values(rng, np.float32, [2, 3]))
    gain = model.constant(values(rng, np.float32, [3]))
    parts = model.subgraph("odml.scaled_square")
    a, b = inputs_like(parts, [x, gain])
    parts.outputs = [same(parts, "MUL", same(parts, "MUL", a, a), b)]
    for _ in range(2):
        x = model.op("STABLEHLO_COMPOSITE", [x, gain], Out(np.float32, shape=[2, 3]))
        options = schema.StableHLOCompositeOptionsT()
        options.name, options.decompositionSubgraphIndex = parts.name, parts.index
        options.compositeAttributes = [0]
        model.operators[-1].builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
        model.operators[-1].builtinOptions2 = options
    check(model, [x], builtin_kernels=True)


def test_a_branch_reshapes_by_a_shape_that_it_is_passed(rng):
    model = Model()
    flag = model.input(np.array(True))
    operands = [model.input(values(rng, np.float32, [6])), model.input(np.int32([2, 3]))]

    def reshape(branch, x, sizes):
        return [branch.op("RESHAPE", [x, sizes], Out(np.float32, shape=[2, 3]))]

    check(model, choose(model, flag, operands, reshape, reshape))
