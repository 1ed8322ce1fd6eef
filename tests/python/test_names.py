"""Names that are not UTF-8, or hold control characters, stay harmless text wherever they appear."""

import json
import os
import shutil
import zipfile

import numpy as np
import pytest
from command import DIGITS, EXAMPLES, as_json, onnx_model, refusal, result_of, saved, succeed
from helpers import floats, same
from nir_helpers import chain, lif

import npu
from npu import nir, vision
from npu._text import harmless

# A name's bytes, and its spelling.
NAMES = {
    "escape": (b"a\x1b[2J\x07\x7f", r"a\x1b[2J\x07\x7f"),
    "lines": ("a\r\nb\u2028".encode(), r"a\x0d\x0ab\xe2\x80\xa8"),
    "null": (b"a\0b", r"a\x00b"),
    "not UTF-8": (b"caf\xe9\x9b\xed\xa0\x80", r"caf\xe9\x9b\xed\xa0\x80"),
    "reordering": ("a\u202e\x9b".encode(), r"a\xe2\x80\xae\xc2\x9b"),
    # With the spaces and joiners that Japanese, French and Persian need.
    "ordinary": (("größe 入力\u3000\xa0ه\u200cا").encode(), "größe 入力\u3000\xa0ه\u200cا"),  # noqa: RUF001
}
each_name = pytest.mark.parametrize(("raw", "name"), NAMES.values(), ids=NAMES)
each_name_without_null = pytest.mark.parametrize(
    ("raw", "name"), [pytest.param(*pair, id=key) for key, pair in NAMES.items() if key != "null"]
)


def is_harmless(text):
    return text.translate(dict.fromkeys(map(ord, "\n\u3000\xa0\u200c"))).isprintable()


def model_named(folder, raw, op="Neg"):
    """Its input is "<NAME" and its output ">NAME". protobuf would not write such strings."""
    blank = "@" * len(raw)
    x, y = f"<{blank}", f">{blank}"
    path = onnx_model(folder / "m.onnx", [(op or blank, [x], y)], {x: [2]}, {y: [2]})
    path.write_bytes(path.read_bytes().replace(blank.encode(), raw))
    return path


@each_name
def test_a_name_has_one_spelling_that_calls_accept(raw, name, tmp_path):
    path = model_named(tmp_path, raw)
    graph = npu.load(path, outputs=[f">{name}"], shapes={f"<{name}": [2]})
    assert (graph.inputs[0].name, graph.outputs[0].name) == (f"<{name}", f">{name}")
    job = graph.job()
    job.run({f"<{name}": floats(1, 2)})
    same(job.get_output(f">{name}"), floats(-1, -2))
    assert harmless(raw.decode(errors="surrogateescape")) == name

    shown = [graph, job, graph.inputs, graph.plan(), list(graph.plan()), graph.placement()]
    assert is_harmless(repr([*shown, npu.outline(path), npu.outline(path.read_bytes())]))


@each_name
def test_errors(raw, name, tmp_path):
    graph = npu.load(model_named(tmp_path, raw))
    for inputs in ([], {}, {"other": 1}, [bytes(3)], [np.int8([1, 2])], ["text"]):
        with pytest.raises(npu.InvalidInputError) as caught:
            graph.run(inputs)
        assert f"<{name}" in str(caught.value) and is_harmless(str(caught.value))
    unknown = model_named(tmp_path, raw, op=None)
    assert npu.outline(unknown).operators == [npu.Operator(0, name, f">{name}")]
    assert name in refusal("bench", unknown)
    assert is_harmless(succeed("inspect", unknown).out)


@each_name
def test_the_command(raw, name, tmp_path):
    model, values = model_named(tmp_path, raw), saved(tmp_path / "x.npy", [1, 2])
    for words in (
        ["inspect", model, "--plan", "--placement"],
        ["run", model, f"<{name}={values}", "--save", tmp_path / "y.npz"],
        ["bench", model, "--runs", 1, "--trace", tmp_path / "trace.json"],
        ["compare", model, model, values],
    ):
        out = succeed(*words).out
        assert f">{name}" in out and is_harmless(out)
        assert json.dumps(f">{name}") in json.dumps(as_json(*words))
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert events[-1]["args"]["output"] == f">{name}"
    with np.load(tmp_path / "y.npz") as archive:
        same(archive[f">{name}"], floats(-1, -2))


def test_saved_outputs_stay_within_their_archive_and_apart(tmp_path):
    names = ["../../up", "output_0", "x" * 70_000, "/layer/out"]
    nodes = [("Neg", ["x"], name) for name in names]
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": [1]}, {name: [1] for name in names})
    succeed("run", model, saved(tmp_path / "x.npy", [1]), "--save", tmp_path / "y.npz")
    with zipfile.ZipFile(tmp_path / "y.npz") as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    assert keys == ["output_0_", "output_0", "output_2", "/layer/out"]


@each_name_without_null
def test_a_nir_document_keeps_its_names_and_shows_them_spelt(raw, name, tmp_path):
    text, path = raw.decode(errors="surrogateescape"), tmp_path / "net.nir"
    graph = chain([1], **{text: lif(tau=[1e-3])})
    graph.version = graph.nodes[text].fields[text] = text
    nir.write(path, graph)
    assert nir.read(path) == graph and nir.read(path).nodes[text].fields[text] == text

    out = succeed("inspect", path).out
    assert f"input -> {name}" in out and is_harmless(out)
    structure = as_json("inspect", path)["nir"]
    assert structure["version"] == structure["nodes"][1]["name"] == name
    assert structure["nodes"][1]["fields"][name] == {"value": name}
    spikes = saved(tmp_path / "x.npy", [[1]])
    result = result_of(path, spikes, "--tensor", name, "--draw", tmp_path / "raster.png")
    assert result["outputs"][0]["name"] == name

    graph.nodes[text].type = text
    assert is_harmless(repr(graph.nodes))
    with pytest.raises(npu.InvalidModelError) as caught:
        nir.write(path, graph)
    assert is_harmless(str(caught.value))


def test_labels(tmp_path):
    pairs = [NAMES[key] for key in ("escape", "reordering", "ordinary")]
    path = tmp_path / "labels.txt"
    path.write_bytes(b"\n".join([*(raw for raw, _ in pairs), *[b"digit"] * 7]))
    assert vision.labels(path)[:3] == tuple(name for _, name in pairs)
    words = ["run", DIGITS, EXAMPLES / "digits" / "0.pgm", "--labels", path, "--top", 10]
    out = succeed(*words, "--draw", tmp_path / "drawn.png").out
    assert all(name in out for _, name in pairs) and is_harmless(out)


@each_name_without_null
def test_paths(raw, name, tmp_path):
    path = tmp_path / os.fsdecode(raw)
    for read in (npu.load, npu.outline, nir.read, vision.open, vision.labels, vision.metadata):
        with pytest.raises(FileNotFoundError) as caught:
            read(path)
        assert name in str(caught.value) and is_harmless(str(caught.value))
    assert name in as_json("inspect", DIGITS, "--device", f"delegate:{path}")["reason"]["message"]
    shutil.copy(DIGITS, path)
    assert npu.load(DIGITS, device="delegate:./absent.so", fallback=path).fallback_reason
