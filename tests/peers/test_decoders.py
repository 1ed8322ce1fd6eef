"""Speech and language models as their users export them, against ONNX Runtime."""

import itertools
import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import onnxruntime
import pytest
from bench import exports
from bench.decoding import WHISPER_PROMPT, greedy_by_hand
from bench.measure import ROOT
from test_published import fetched
from tests.onnx.harness import assert_same, run_onnxruntime
from tokenizers import Tokenizer

import npu

TEXT = (
    "The lighthouse stood on a rock at the mouth of the harbour. Every evening its keeper climbed "
    "the stairs, cleaned the glass and lit the lamp, so that the fishing boats could find their "
    "way home. One winter a storm put out the light, and the people of the village came down to "
    "the shore with their own lanterns. The capital of France is"
)
SPOKEN = "The quick brown fox jumps over the lazy dog. Please turn on the kitchen lights."


def smollm2():
    return exports.optimum(exports.SMOLLM2) / "model.onnx"


def tokens_of(folder, text=TEXT):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def session_of(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def check_greedy_tokens(path, prompt, encoded=None, count=32):
    session, graph = session_of(path), npu.load(path)
    # The builder leaves the size of the heads open in the cache's inputs.
    inputs = {port.name: (*port.shape[:3], 64) for port in session.get_inputs()}
    outputs = [port.name for port in session.get_outputs()]
    theirs = greedy_by_hand(lambda x: session.run(None, x), inputs, outputs, prompt, encoded)
    expected = list(itertools.islice(theirs, count))
    assert list(npu.Generator(graph).generate(prompt, count, encoder_output=encoded)) == expected
    by_hand = greedy_by_hand(graph.run, inputs, outputs, prompt, encoded)
    assert list(itertools.islice(by_hand, count)) == expected


@pytest.mark.parametrize(
    "export",
    [
        smollm2,
        lambda: exports.genai(exports.SMOLLM2, "fp32"),
        lambda: exports.optimum("distilbert/distilgpt2") / "model.onnx",
    ],
    ids=["SmolLM2", "SmolLM2 from genai", "GPT-2"],
)
def test_a_language_model_gives_onnx_runtimes_tokens(export):
    path = fetched(export)
    check_greedy_tokens(path, tokens_of(path.parent) * 2)


def test_t5_gives_onnx_runtimes_tokens():
    folder = fetched(lambda: exports.optimum("google-t5/t5-small", "text2text-generation"))
    ids = np.array([tokens_of(folder, "translate English to German: " + TEXT)])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    [encoded] = npu.load(folder / "encoder_model.onnx").run(inputs)
    assert_same([encoded], run_onnxruntime(folder / "encoder_model.onnx", inputs), atol=1e-4)
    check_greedy_tokens(folder / "decoder_model_merged.onnx", [0], encoded)


def test_whisper_gives_onnx_runtimes_tokens():
    folder = fetched(exports.whisper)
    noise = np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32)
    [encoded] = npu.load(folder / "encoder_model.onnx").run([noise])
    check_greedy_tokens(folder / "decoder_model_merged.onnx", WHISPER_PROMPT, encoded)


@pytest.mark.parametrize(
    "export",
    [
        lambda: exports.genai(exports.SMOLLM2),
        lambda: exports.four_bit(smollm2()),
        lambda: exports.int8(smollm2()),
    ],
    ids=["int4 from genai", "4-bit", "int8"],
)
def test_a_quantized_model_is_as_near_the_float_logits_as_on_onnx_runtime(export):
    path, exact = fetched(export), fetched(smollm2)

    ports = [npu.outline(model).inputs for model in (exact, path)]

    def logits(run, inputs, ids):
        known = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, len(ids)), np.int64),
            "position_ids": np.arange(len(ids))[None],
        }
        empty = np.zeros((1, 3, 0, 64), np.float32)
        return run({port.name: known.get(port.name, empty) for port in inputs})[0]

    graph, ours, theirs = npu.load(path), [], []
    reference, peer = (partial(session_of(model).run, None) for model in (exact, path))
    for start in range(0, 48, 4):
        ids = tokens_of(exact.parent)[start:]
        wanted = logits(reference, ports[0], ids)
        ours.append(np.var(logits(graph.run, ports[1], ids) - wanted))
        theirs.append(np.var(logits(peer, ports[1], ids) - wanted))
    print(f"RMS error of the logits: {np.mean(ours) ** 0.5:.4f}, {np.mean(theirs) ** 0.5:.4f}")
    # Both round the same activations, and a last bit decides some ties. So neither is always ahead.
    noise = np.std(np.subtract(ours, theirs), ddof=1) / np.sqrt(len(ours))
    assert np.mean(ours) <= np.mean(theirs) + 3 * noise


def example(name, *arguments, typed=None):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(
        command, input=typed, text=True, stdout=subprocess.PIPE, check=True
    ).stdout


def words(text):
    return "".join(letter for letter in text.lower() if letter not in ".,").split()


@pytest.mark.parametrize("is_quantized", [False, True])
def test_whisper_transcribes_what_piper_says(tmp_path, is_quantized):
    folder, speech = fetched(exports.whisper), tmp_path / "speech.wav"
    if is_quantized:
        for path in folder.glob("*.json"):
            shutil.copy(path, tmp_path)
        for name in ("encoder_model.onnx", "decoder_model_merged.onnx"):
            shutil.copy(exports.int8(folder / name), tmp_path / name)
    example("speak.py", fetched(exports.piper), SPOKEN, speech)
    heard = example("transcribe.py", tmp_path if is_quantized else folder, speech)
    assert words(heard) == words(SPOKEN)


def test_piper_without_noise_says_what_it_does_on_onnx_runtime():
    voice = fetched(exports.piper)
    symbols = json.loads(voice.with_suffix(".onnx.json").read_bytes())["phoneme_id_map"]
    ids = [symbols[symbol][0] for symbol in "^_h_ə_l_o_ʊ_ _w_ɜ_l_d_$"]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    assert_same(npu.load(voice).run(inputs), run_onnxruntime(voice, inputs), atol=1e-3)


def test_the_chat_remembers():
    typed = "What is the capital of France?\nAnd of Italy?\n"
    answers = example("chat.py", fetched(smollm2), typed=typed)
    assert answers.index("Paris") < answers.index("Rome")
