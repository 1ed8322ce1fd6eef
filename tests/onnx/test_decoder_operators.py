"""GroupQueryAttention and Microsoft's RotaryEmbedding."""

import numpy as np
import pytest

import npu

from .decoders import MICROSOFT, rotation_tables
from .harness import (
    Const,
    Open,
    assert_same,
    build,
    build_op,
    check,
    check_model,
    check_op,
    contexts,
    floats,
    ints,
    node,
    run,
    run_onnxruntime,
    run_op,
)


def attention_operands(rng, batch, new, past, heads, key_heads, size, rotary, packed):
    parts = [floats(rng, batch, new, count * size) for count in (heads, key_heads, key_heads)]
    return [
        *([np.concatenate(parts, -1), None, None] if packed else parts),
        *(floats(rng, batch, key_heads, past, size) for _ in range(2)),
        np.full(batch, past + new - 1, np.int32),
        np.int32(past + new),
        *(map(Const, rotation_tables(rotary)) if rotary else ()),
    ]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("batch", "new", "past"), [(1, 1, 0), (2, 1, 37), (2, 19, 0), (1, 70, 130)]
)
@pytest.mark.parametrize(
    ("heads", "key_heads", "size", "rotary", "attributes"),
    [
        (4, 4, 16, 0, {}),
        (9, 3, 64, 64, {}),
        (8, 1, 32, 16, {"rotary_interleaved": 1}),
        (4, 2, 48, 48, {"local_window_size": 11}),
        (2, 1, 128, 0, {"softcap": 2.0, "scale": 0.3}),
    ],
)
def test_grouped_attention(
    rng, batch, new, past, heads, key_heads, size, rotary, attributes, packed
):
    check_op(
        "GroupQueryAttention",
        *attention_operands(rng, batch, new, past, heads, key_heads, size, rotary, packed),
        outputs=3,
        domain=MICROSOFT,
        num_heads=heads,
        kv_num_heads=key_heads,
        do_rotary=int(rotary > 0),
        atol=2e-5,
        **attributes,
    )


GROUPS = {"outputs": 3, "domain": MICROSOFT, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}


def test_rotation_tables_of_unknown_rank_are_refused(rng):
    operands = attention_operands(rng, 1, 1, 3, 4, 2, 16, 16, False)
    operands[-2:] = (Open(table.array, ranked=False) for table in operands[-2:])
    with pytest.raises(npu.UnsupportedError, match="width of its tables"):
        run_op("GroupQueryAttention", *operands, **GROUPS)


def test_a_cache_with_spare_places_and_samples_of_different_lengths(rng):
    operands = attention_operands(rng, 3, 1, 20, 4, 2, 16, 16, False)
    operands[5:7] = np.int32([3, 11, 0]), np.int32(12)
    for cache in operands[3:5]:
        for sample, length in zip(cache, operands[5], strict=True):
            sample[:, length:] = 0
    check_op("GroupQueryAttention", *operands, **GROUPS)
    check_op("GroupQueryAttention", *operands, None, floats(rng, 3, 1, 1, 12), **GROUPS)


def test_a_sliding_window_keeps_every_token_and_refuses_a_cache_that_has_lost_some(rng):
    operands = attention_operands(rng, 1, 1, 20, 4, 2, 16, 16, False)
    options = GROUPS | {"local_window_size": 8}
    expected = check_op("GroupQueryAttention", *operands, **options)
    options["sliding_window_cache"] = 1
    check_op("GroupQueryAttention", *operands, expected=expected, **options)
    operands[3:5] = (cache[:, :, -8:] for cache in operands[3:5])
    with pytest.raises(npu.InvalidInputError, match="position 20 of a cache"):
        run_op("GroupQueryAttention", *operands, **options)


@pytest.mark.parametrize(("window", "spoilt", "reached"), [(-1, 20, 48), (4, 0, 4)])
def test_an_infinite_value_reaches_only_the_tokens_that_see_it(rng, window, spoilt, reached):
    operands = attention_operands(rng, 1, 48, 0, 4, 2, 16, 16, False)
    operands[2][0, spoilt] = np.inf
    model, inputs = build_op("GroupQueryAttention", *operands, local_window_size=window, **GROUPS)
    for context in contexts().values():
        is_finite = np.isfinite(run(model, inputs, context=context)[0][0]).all(-1)
        assert np.flatnonzero(~is_finite).tolist() == list(range(spoilt, reached))


def test_attention_turns_queries_that_come_from_a_rotary_embedding(rng):
    names = ["q", "k", "v", "keys", "values", "last", "total"]
    inputs = dict(zip(names, attention_operands(rng, 2, 9, 0, 4, 2, 16, 0, False), strict=True))
    constants = dict(zip(["cos", "sin"], rotation_tables(16), strict=True)) | {"at": ints(3)}
    heads = {"domain": MICROSOFT, "num_heads": 4, "kv_num_heads": 2}
    nodes = [
        node("RotaryEmbedding", ["q", "at", "cos", "sin"], "turned", domain=MICROSOFT),
        node("GroupQueryAttention", ["turned", *names[1:]], ["y", "all_k", "all_v"], **heads),
    ]
    model = build(nodes, inputs, constants)
    check_model(model, inputs)
    assert all(step.kernel != "rotate" for step in npu.load(model).plan())


def test_a_failed_run_leaves_the_entries_that_it_would_have_replaced(rng):
    names = ["q", "k", "v", "keys", "values", "last", "total"]
    inputs = dict(zip(names, attention_operands(rng, 1, 1, 8, 4, 2, 16, 0, False), strict=True))
    inputs |= {"last": np.int32([3]), "total": np.int32(4), "picked": ints(0)}
    attributes = {"domain": MICROSOFT, "num_heads": 4, "kv_num_heads": 2}
    nodes = [
        node("GroupQueryAttention", names, ["a", "all_keys", "all_values"], **attributes),
        node("Gather", ["a", "picked"]),
    ]
    shapes = dict.fromkeys(["keys", "values"], (1, 2, None, 16))
    model = build(nodes, inputs, outputs=["y", "all_keys", "all_values"], shapes=shapes)
    expected = run_onnxruntime(model, inputs)[0]
    job = npu.load(model, state={"keys": "all_keys", "values": "all_values"}).job()
    job.set_state(saved := [inputs.pop("keys"), inputs.pop("values")])
    with pytest.raises(npu.InvalidInputError):
        job.run(inputs | {"picked": ints(5)})
    assert_same(job.get_state(), saved, rtol=0, atol=0)
    assert_same(job.run(inputs), [expected])
    assert_same([job.get_state()[1][0, :, 3]], [inputs["v"].reshape(2, 16)])


def test_halves_that_are_sliced_along_an_axis_from_the_run_are_no_rotation(rng):
    nodes = [
        node("Slice", ["x", "start", "middle", "axis"], "low"),
        node("Slice", ["x", "middle", "end", "axis"], "high"),
        node("Neg", ["high"], "negated"),
        node("Concat", ["negated", "low"], "turned", axis=-1),
        node("Mul", ["x", "cos"], "a"),
        node("Mul", ["turned", "sin"], "b"),
        node("Add", ["a", "b"]),
    ]
    inputs = {name: floats(rng, 3, 8) for name in ("x", "cos", "sin")} | {"axis": ints(1)}
    check(nodes, inputs, {"start": ints(0), "middle": ints(4), "end": ints(8)})


@pytest.mark.parametrize("last", [21, 2**31 - 1])
def test_a_length_past_the_cache_is_refused(rng, last):
    operands = attention_operands(rng, 1, 1, 20, 4, 2, 16, 16, False)
    operands[5] = np.int32([last])
    with pytest.raises(npu.InvalidInputError):
        run_op("GroupQueryAttention", *operands, **GROUPS)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [ints(5), ints(3, 9, 1, 0, 7, 200).reshape(2, 3)])
@pytest.mark.parametrize(
    ("shape", "width", "attributes"),
    [
        ((2, 4, 3, 16), 16, {}),
        ((2, 3, 64), 16, {}),
        ((2, 3, 64), 8, {"num_heads": 2, "rotary_embedding_dim": 8}),
    ],
)
def test_rotary_embedding(rng, shape, width, attributes, positions, interleaved):
    check_op(
        "RotaryEmbedding",
        floats(rng, *shape),
        Open(positions),
        *map(Const, rotation_tables(width)),
        domain=MICROSOFT,
        interleaved=interleaved,
        **attributes,
    )
