"""`npu.Generator` and jobs with a cache, against ONNX Runtime with the cache passed by hand."""

import functools
import itertools
import json
import threading

import numpy as np
import onnx
import pytest
from bench.decoding import greedy_by_hand

import npu

from .decoders import CONTEXT, KEY_HEADS, LAYERS, SIZE, VOCABULARY, adder, llama
from .harness import assert_same, contexts, node, run_onnxruntime

STYLES = ["optimum", "genai"]
MODELS = {style: llama(style) for style in STYLES}
PAIRS = {
    f"past_key_values.{layer}.{part}": f"present.{layer}.{part}"
    for layer in range(LAYERS)
    for part in ("key", "value")
}


@functools.cache
def graph_of(style):
    return npu.load(MODELS[style])


def by_hand(style, prompt, count, run=None):
    graph = graph_of(style)
    run = run or functools.partial(run_onnxruntime, MODELS[style])
    inputs = {port.name: port.shape for port in graph.inputs}
    tokens = greedy_by_hand(run, inputs, [port.name for port in graph.outputs], prompt)
    return list(itertools.islice(tokens, count))


def prompt_of(rng, length):
    return rng.integers(0, VOCABULARY, length).tolist()


def feeds(style, tokens, start):
    inputs = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, start + len(tokens)), np.int64),
    }
    if style == "optimum":
        inputs["position_ids"] = np.arange(start, start + len(tokens))[None]
    return inputs


def whole_run(style, tokens):
    empty = dict.fromkeys(PAIRS, np.zeros((1, KEY_HEADS, 0, SIZE), np.float32))
    return run_onnxruntime(MODELS[style], feeds(style, tokens, 0) | empty)


@pytest.mark.parametrize("length", [1, 7, 150, 270])
@pytest.mark.parametrize("style", STYLES)
def test_greedy_tokens_are_onnx_runtimes(style, length):
    prompt = prompt_of(np.random.default_rng(length), length)
    expected = by_hand(style, prompt, 20)
    assert len(set(expected)) > 3
    for context in contexts().values():
        generator = npu.Generator(npu.load(MODELS[style], context=context))
        assert list(generator.generate(prompt, 20)) == expected
    assert by_hand(style, prompt, 20, graph_of(style).run) == expected
    isolated = npu.Generator(npu.load(MODELS[style], isolated=True))
    assert list(isolated.generate(prompt, 20)) == expected


@pytest.mark.parametrize("style", STYLES)
def test_each_form_reaches_one_attention_with_its_cache_in_place(style):
    inputs = feeds(style, [1], 5) | dict.fromkeys(PAIRS, np.zeros((1, KEY_HEADS, 5, SIZE)))
    plan = graph_of(style).plan({name: x.shape for name, x in inputs.items()})
    kinds = [step.kernel.partition("_")[0] for step in plan]
    assert [kinds.count(kind) for kind in ("attention", "rotate", "append", "softmax")] == [
        2,
        2,  # Those of the keys, since attention turns its own queries.
        4,
        0,
    ]


@pytest.mark.parametrize("style", STYLES)
def test_a_conversation_continues_and_rewinds(style):
    rng, generator = np.random.default_rng(1), npu.Generator(graph_of(style))
    neighbour = npu.Generator(graph_of(style))
    for _ in range(12):
        if rng.random() < 0.4:
            generator.rewind(int(rng.integers(0, len(generator.tokens) + 1)))
        before, prompt = generator.tokens, prompt_of(rng, int(rng.integers(1, 12)))
        answer = list(generator.generate(prompt, 4))
        assert answer == by_hand(style, before + prompt, 4)
        assert generator.tokens == before + prompt + answer
        list(neighbour.generate(prompt, 2))


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("style", STYLES)
def test_a_jobs_cache_is_read_set_and_rewound(rng, style, isolated):
    graph = npu.load(MODELS[style], state=PAIRS, isolated=isolated)
    job, tokens = graph.job(), []

    def advance(job, added):
        [logits] = job.run(feeds(style, added, len(tokens)))
        tokens.extend(added)
        expected, *caches = whole_run(style, tokens)
        assert_same([logits, *job.get_state()], [expected[:, -len(added) :], *caches], atol=2e-4)

    for count in (3, 1, 1, 40, 1, 90, 1):
        advance(job, prompt_of(rng, count))
    saved = job.get_state()
    with pytest.raises(npu.InvalidInputError):
        job.run(feeds(style, [VOCABULARY], len(tokens)))
    with pytest.raises(npu.InvalidInputError):
        job.set_state([saved[0][:, :, :3], saved[1][..., :3], *saved[2:]])
    assert_same(job.get_state(), saved, rtol=0, atol=0)

    other = graph.job()
    other.set_state(saved)
    advance(other, [4, 5])
    job.rewind(10)
    del tokens[10:]
    advance(job, [6])
    with pytest.raises(npu.InvalidArgumentError):
        job.rewind(12)
    job.reset()
    tokens.clear()
    advance(job, [7, 8])


@pytest.mark.parametrize("style", STYLES)
def test_past_the_end_of_the_models_tables_is_a_limit_and_loses_nothing(rng, style):
    generator, given = npu.Generator(graph_of(style)), []
    with pytest.raises(npu.LimitError, match=f"context is {CONTEXT}"):
        list(generator.generate(prompt_of(rng, CONTEXT + 20)))
    assert generator.tokens == []
    prompt = prompt_of(rng, CONTEXT - 3)
    with pytest.raises(npu.LimitError, match=f"context is {CONTEXT}"):
        given.extend(generator.generate(prompt))
    assert len(given) == 4
    assert generator.tokens == prompt + given


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("config.json", {"max_position_embeddings": 4}),
        ("config.json", {"n_positions": 4}),
        ("genai_config.json", {"model": {"context_length": 4}}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_context_is_read_from_beside_the_model(tmp_path, file, settings, encoding):
    (tmp_path / file).write_text(json.dumps(settings), encoding=encoding)
    (tmp_path / "model.onnx").write_bytes(adder())
    graph = npu.load(tmp_path / "model.onnx")
    with pytest.raises(npu.LimitError, match="context is 4"):
        list(npu.Generator(graph).generate([1, 2], 4))
    assert list(npu.Generator(graph, context_length=5).generate([1, 2], 4)) == [3, 6, 2, 4]


@pytest.fixture
def adding():
    return npu.Generator(npu.load(adder()))


def test_a_stop_token_joins_the_conversation_and_is_not_given_out(adding):
    assert list(adding.generate([1], stop=[8, 9])) == [1, 2, 4]
    assert adding.tokens == [1, 1, 2, 4, 8]
    assert list(adding.generate([], 2)) == [6, 2]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, np.exp(-np.arange(10))),
        ({"temperature": 3}, np.exp(-np.arange(10) / 3)),
        ({"top_k": 3}, np.exp(-np.arange(10)) * (np.arange(10) < 3)),
        ({"top_p": 0.8}, np.exp(-np.arange(10)) * (np.arange(10) < 2)),
        ({"temperature": 0, "top_k": 5}, np.arange(10) == 0),
    ],
)
def test_draws_follow_the_distribution(adding, options, weights):
    count, drawn = 2000, []
    for seed in range(count):
        adding.rewind()
        drawn.extend(adding.generate([0], 1, seed=seed, **options))
    expected = weights / weights.sum() * count
    assert np.all(abs(np.bincount(drawn, minlength=10) - expected) <= 4 * np.sqrt(expected))


def test_a_seed_repeats_the_draws_and_without_one_they_differ(adding):
    def draws(**options):
        adding.rewind()
        return list(adding.generate([1], temperature=5, **options))

    assert draws(seed=1) == draws(seed=1) != draws(seed=2)
    assert draws() != draws()


def test_a_deadline_and_a_cancel_end_the_turn_and_not_the_conversation(adding):
    with pytest.raises(npu.TimeoutError):
        list(adding.generate([1], 10**9, timeout=0.02))
    tokens = adding.generate([1], 10**9)
    threading.Timer(0.02, adding.cancel).start()
    with pytest.raises(npu.CancelledError):
        list(tokens)
    total = sum(adding.tokens)
    assert list(adding.generate([3], 1)) == [(total + 3) % 10]


def test_mistakes_are_named(adding):
    earlier = adding.generate([1])
    adding.rewind()
    with pytest.raises(npu.InvalidArgumentError, match="has moved on"):
        next(earlier)
    with pytest.raises(npu.InvalidInputError, match="no token 10; the model has 10"):
        adding.generate([10])
    with pytest.raises(npu.InvalidInputError, match="at least one token"):
        adding.generate([])
    with pytest.raises(npu.UnsupportedError, match="needs a decoder with a cache"):
        npu.Generator(npu.load(adder(), outputs=["logits"]))


def test_a_refused_turn_keeps_the_conversation_and_its_encoder_output():
    generator = npu.Generator(npu.load(adder(with_encoder=True)))
    three, five = (np.full((1, 1, 1), n, np.float32) for n in (3, 5))
    assert list(generator.generate([1], max_tokens=1, encoder_output=three)) == [4]
    with pytest.raises(npu.InvalidArgumentError, match="top_p"):
        generator.generate([1], top_p=5, encoder_output=five)
    assert list(generator.generate([], max_tokens=1)) == [8]


def test_a_token_that_the_model_cannot_embed_is_not_taken_for_its_context_limit():
    model = onnx.load_from_string(adder())
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(8), "table"))
    model.graph.node[0].input[0] = "embedded"
    model.graph.node.insert(0, node("Gather", ["table", "input_ids"], "embedded"))
    with pytest.raises(npu.InvalidInputError, match="index 9"):
        list(npu.Generator(npu.load(model.SerializeToString())).generate([1, 9]))
