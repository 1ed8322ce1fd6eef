"""npu compare."""

import math

import numpy as np
import pytest
from command import (
    ADD,
    DIGITS,
    EXAMPLES,
    as_json,
    identity_model,
    npu_command,
    onnx_model,
    refusal,
    saved,
    succeed,
)
from delegates import library
from helpers import BLOCK, BLOCK_INPUT, SHARED, floats
from PIL import Image
from stand_in import CIX, ONNX

import npu
from npu.cli.differences import measure
from npu.cli.pairing import pair_up


@pytest.fixture
def twins(tmp_path):
    """A copies two values, B drops the negative ones, and a folder has three samples."""
    saved(tmp_path / "in" / "same.npy", [[1, 2]])
    saved(tmp_path / "in" / "near.npy", [[4, -3]])
    saved(tmp_path / "in" / "far.npy", [[-2, -1]])
    relu = onnx_model(tmp_path / "b.onnx", [("Relu", ["x"], "z")], {"x": [1, 2]}, {"z": [1, 2]})
    return ["compare", identity_model(tmp_path / "a.onnx", [1, 2]), relu, tmp_path / "in"]


def test_the_figures_and_the_worst_files(twins):
    result = as_json(*twins, "--worst", 2)
    assert result["outputs"] == [
        {
            "a": "y",
            "b": "z",
            "max_error": 3,
            "mean_error": 1,
            "min_cosine": 0,
            "mean_cosine": pytest.approx((1 + 0.8 + 0) / 3),
            "top1_agreement": pytest.approx(2 / 3),
            "worst_channel": {"axis": 1, "index": 1, "likeness": pytest.approx(4 / 9)},
        }
    ]
    assert [row["input"].rpartition("/")[2] for row in result["worst"]] == ["far.npy", "near.npy"]
    row = ["y", "z", "3", "1", "0.000000", "66.7%", "0.600000", "1:", "0.4444"]
    assert row in succeed(*twins).rows


@pytest.mark.parametrize(
    ("option", "met", "missed"),
    [("--max-error", 3, 2.9), ("--min-cosine", 0, 0.1), ("--min-top1", 0.66, 0.67)],
)
def test_a_threshold_sets_the_exit_code(twins, option, met, missed):
    assert as_json(*twins, option, met)["passed"]
    outcome = npu_command(*twins, option, missed, "--json")
    assert (outcome.code, outcome.json["passed"]) == (3, False)
    assert outcome.err.count("\n") == 1
    assert f"{option} {missed}" in outcome.err


def test_a_bad_file_fails_the_comparison_but_not_the_rest(twins):
    (twins[-1] / "bad.npy").write_text("no array")
    outcome = npu_command(*twins, "--json")
    assert (outcome.code, outcome.json["samples"], outcome.json["passed"]) == (1, 3, False)
    assert outcome.json["failures"][0]["input"].endswith("bad.npy")


def test_a_nan_misses_every_threshold(tmp_path):
    root = onnx_model(tmp_path / "b.onnx", [("Sqrt", ["x"], "y")], {"x": [2]}, {"y": [2]})
    values = saved(tmp_path / "x.npy", [1, -1])
    words = ["compare", identity_model(tmp_path / "a.onnx", [2]), root, values, "--json"]
    for threshold in (["--max-error", 1e30], ["--min-cosine", 0], ["--min-top1", 1]):
        outcome = npu_command(*words, *threshold)
        assert (outcome.code, outcome.json["outputs"][0]["max_error"]) == (3, None)
    assert as_json("compare", root, root, values, "--max-error", 0)["passed"]


@pytest.mark.parametrize(
    ("a", "b", "error", "cosine", "agreeing"),
    [
        ([0, 0], [0, 0], 0, 1, 1),
        ([0, 1], [0, 0], 1, 0, 0),
        ([1e200, 0], [1e200, 1e200], 1e200, math.sqrt(0.5), 1),
        ([-math.inf, 1], [-math.inf, 2], 1, 1, 1),
        ([], [], 0, 1, 0),
    ],
)
def test_corner_cases(a, b, error, cosine, agreeing):
    difference = measure(np.array(a, float), np.array(b, float), npu.Descriptor())
    assert (difference.max_error, difference.agreeing) == (error, agreeing)
    assert difference.cosine == pytest.approx(cosine)


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [
        ({"x": [2], "y": [2]}, {"y": [2], "x": [2]}, [(0, 1), (1, 0)]),
        ({"p": [2], "y": [2]}, {"y": [2], "q": [2]}, [(0, 1), (1, 0)]),
        ({"p": [2], "y": [2]}, {"y": [2]}, [(1, 0)]),
        ({"p": [None, 2], "q": [1, 3, 4]}, {"r": [12], "s": [2]}, [(0, 1), (1, 0)]),
    ],
)
def test_pairing_is_by_name_and_then_by_shape(a, b, pairs):
    sides = ([npu.Descriptor(name=n, shape=shape) for n, shape in each.items()] for each in (a, b))
    assert pair_up(*sides, "output") == pairs


def test_an_ambiguous_pairing_is_refused_until_it_is_given(tmp_path):
    nodes = [("Neg", ["x"], "n"), ("Abs", ["x"], "m")]
    a = onnx_model(tmp_path / "a.onnx", nodes, {"x": [2]}, {"n": [2], "m": [2]})
    nodes = [("Abs", ["x"], "p"), ("Neg", ["x"], "q")]
    b = onnx_model(tmp_path / "b.onnx", nodes, {"x": [2]}, {"p": [2], "q": [2]})
    words = ["compare", a, b, saved(tmp_path / "x.npy", [1, 2]), "--max-error", 0]
    assert "give --pair" in refusal(*words)
    assert as_json(*words, "--pair", "n=q")["passed"]
    assert "--pair m=z names no" in refusal(*words, "--pair", "n=q", "--pair", "m=z")


def test_a_model_that_says_nothing_gets_the_picture_as_its_twin_does(tmp_path):
    import onnx

    silent = identity_model(tmp_path / "silent.onnx", [1, 3, "H", "W"])
    stating = onnx.load(identity_model(tmp_path / "a.onnx", [1, 3, 32, 32]))
    onnx.helper.set_model_props(
        stating,
        {
            "author": "Ultralytics",
            "task": "classify",
            "stride": "1",
            "imgsz": "[32, 32]",
            "names": "{0: 'a'}",
        },
    )
    onnx.save(stating, tmp_path / "a.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 90, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "p.png")
    for models in [(silent, tmp_path / "a.onnx"), (tmp_path / "a.onnx", silent)]:
        assert as_json("compare", *models, tmp_path / "p.png", "--max-error", 0)["passed"]


def test_inputs_and_outputs_in_another_order(tmp_path):
    nodes = [("Sub", ["p", "q"], "d"), ("Neg", ["p"], "n"), ("Abs", ["q"], "extra")]
    a = onnx_model(tmp_path / "a.onnx", nodes, {"p": [1], "q": [1]}, {"d": [1], "n": [1]})
    outputs = {"extra": [1], "n": [1], "d": [1]}
    b = onnx_model(tmp_path / "b.onnx", nodes, {"q": [1], "p": [1]}, outputs)
    np.savez(tmp_path / "x.npz", p=floats(5), q=floats(2))
    result = as_json("compare", a, b, tmp_path / "x.npz", "--max-error", 0)
    assert result["unpaired"] == {"a": [], "b": ["extra"]}
    assert "needs an output" in refusal("compare", a, b, tmp_path / "x.npz", "--min-top1", 1)


def test_channel_first_against_channel_last(tmp_path):
    first = identity_model(tmp_path / "first.onnx", [1, 3, 4, 5])
    last = identity_model(tmp_path / "last.onnx", [1, 4, 5, 3])
    pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    saved(tmp_path / "in" / "array.npy", pixels)
    Image.fromarray(pixels).save(tmp_path / "in" / "picture.png")
    words = ["--scaling", "0..1", "--max-error", 0]
    assert as_json("compare", first, last, tmp_path / "in", *words)["samples"] == 2


def test_models_that_do_not_match(tmp_path):
    a = identity_model(tmp_path / "a.onnx", [4])
    b = onnx_model(tmp_path / "b.onnx", [("ReduceSum", ["x"], "y")], {"x": [4]}, {"y": [1]})
    values = saved(tmp_path / "x.npy", [1, 2, 3, 4])
    assert 'output "y" of A is [4], but "y" of B is [1]' in refusal("compare", a, b, values)
    assert "A takes 1 input, but B takes 2" in refusal("compare", a, ADD, values)
    assert "takes 1 input" in refusal("compare", a, b)


def test_two_devices(tmp_path):
    values = saved(tmp_path / "x.npy", BLOCK_INPUT, np.uint8)
    words = ["--device-b", f"delegate:{library()}", "--max-error", 0]
    result = as_json("compare", BLOCK, BLOCK, values, *words)
    assert (result["a"]["device"], result["b"]["device"]) == ("cpu", "delegate")


@pytest.mark.parametrize("models", [(CIX, ONNX), (ONNX, CIX)], ids=["cix_first", "onnx_first"])
def test_a_cix_against_its_source(noe, models, tmp_path):
    saved(tmp_path / "in" / "real.npy", np.arange(-4, 8).reshape(3, 2, 2) / 4)
    saved(tmp_path / "in" / "quantized.npy", np.arange(-60, 60, 10), np.int8)
    assert as_json("compare", *models, tmp_path / "in", "--max-error", 0)["samples"] == 2
    # A picture's values fall between the steps of 1/16, and the model doubles the error.
    picture = tmp_path / "picture.png"
    Image.fromarray(np.arange(5, 245, 20, np.uint8).reshape(2, 2, 3)).save(picture)
    [output] = as_json("compare", *models, picture, "--mean", 0, "--std", 255)["outputs"]
    assert 0 < output["max_error"] <= 1 / 16
    assert "--scaling" in refusal("compare", *models, picture)


def test_a_folder_of_pictures():
    result = as_json("compare", DIGITS, DIGITS, EXAMPLES / "digits", "--min-top1", 1)
    assert (result["samples"], result["outputs"][0]["max_error"]) == (10, 0)


@pytest.mark.shared
def test_int8_and_float_see_the_same_picture_without_being_told_how():
    int8, real = (
        SHARED / "models" / f"mlperf_tiny_ic_resnet8_{kind}" / "model.tflite"
        for kind in ("int8", "float32")
    )
    words = ["compare", int8, real, SHARED / "inputs" / "parrot.jpg"]
    told = as_json(*words, "--mean", 0, "--std", 1, "--min-top1", 1, "--min-cosine", 0.98)
    assert as_json(*words)["outputs"] == told["outputs"]
