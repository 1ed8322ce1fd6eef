"""What npu run makes of pictures and outputs, and what it draws."""

import numpy as np
import pytest
from command import (
    DIGITS,
    EXAMPLES,
    as_json,
    identity_model,
    onnx_model,
    refusal,
    result_of,
    saved,
    succeed,
)
from helpers import BLOCK, BLOCK_INPUT, SHARED, floats
from PIL import Image

import npu
from npu import nir
from npu.cli.raster import draw_raster

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
AS_YOLO = ["--head", "yolov8", "--boxes", "pixels"]


def labels_file(folder, names):
    (folder / "labels.txt").write_text("\n".join(names))
    return folder / "labels.txt"


def plain_picture(path, size, colour):
    Image.new("RGB", size, colour).save(path)
    return path


def test_a_folder_of_digits_is_named(tmp_path):
    labels = labels_file(tmp_path, NUMBERS)
    results = as_json("run", DIGITS, EXAMPLES / "digits", "--labels", labels)["results"]
    assert [result["classes"][0]["label"] for result in results] == NUMBERS
    assert {len(result["classes"]) for result in results} == {5}
    rows = succeed(
        "run", DIGITS, EXAMPLES / "digits" / "3.pgm", "--labels", labels, "--top", 2
    ).rows
    assert (len(rows), rows[1], rows[2][1:]) == (4, ["score", "class", "label"], ["3", "three"])


def test_labels_that_cannot_be_used_are_an_error(tmp_path):
    labels = labels_file(tmp_path, NUMBERS[:3])
    assert "3 labels" in refusal("run", DIGITS, EXAMPLES / "digits" / "3.pgm", "--labels", labels)
    x = saved(tmp_path / "x.npy", BLOCK_INPUT, np.uint8)
    assert "--labels needs an output" in refusal("run", BLOCK, x, "--labels", labels)
    assert "absent.txt" in refusal("run", BLOCK, x, "--labels", tmp_path / "absent.txt")
    assert "--draw needs a picture" in refusal("run", BLOCK, x, "--draw", tmp_path / "y.png")


def test_plain_values_are_ranked_only_on_request(tmp_path):
    model = identity_model(tmp_path / "m.onnx", ["N", 2])
    x = saved(tmp_path / "x.npy", [[0, np.log(3)], [5, -5]])
    unranked = result_of(model, x)
    assert (unranked["classes"], unranked["outputs"][0]["argmax"]) == ([], 2)

    def best(*words):
        classes = result_of(model, x, "--top", 1, *words)["classes"]
        return [(each["row"], each["index"], round(each["score"], 3)) for each in classes]

    assert best() == [(0, 1, 0.75), (1, 0, 1)]
    assert best("--activation", "none") == [(0, 1, 1.099), (1, 0, 5)]
    assert best("--task", "raw") == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--scaling", "0..1"], [1, 0.4, 0]),
        (["--scaling", "-1..1"], [1, -0.2, -1]),
        (["--mean", 127.5, "--std", 127.5], [1, -0.2, -1]),
        (["--mean", "55,2,10", "--std", "100,10,5"], [2, 10, -2]),
        (["--std", 1, "--order", "bgr"], [0, 102, 255]),
    ],
)
def test_scaling_pixels(words, expected, tmp_path):
    model = identity_model(tmp_path / "m.onnx", [1, 4, 4, 3])
    picture = plain_picture(tmp_path / "p.png", (9, 9), (255, 102, 0))
    outcome = succeed("run", model, picture, *words, "--json")
    [output] = outcome.json["results"][0]["outputs"]
    assert output["values"] == pytest.approx(expected * 16, abs=1e-5)


def test_an_unknown_scaling_is_refused_in_the_commands_words(tmp_path):
    model = identity_model(tmp_path / "m.onnx", [1, 4, 4, 3])
    picture = plain_picture(tmp_path / "p.png", (9, 9), "red")
    for words in (["run", model], ["compare", model, model]):
        message = refusal(*words, picture)
        assert "give --scaling (" in message and "or --mean and --std" in message
    both = refusal("run", model, picture, "--scaling", "0..1", "--std", 2)
    assert "give --scaling, or --mean and --std, not both" in both
    assert "--pad takes" in refusal("run", model, picture, "--std", 1, "--pad", 256)
    assert as_json("bench", model, picture, "--runs", 1)["runs"] == 1


def test_options_for_pictures_do_not_pass_in_silence_without_one(tmp_path):
    x = saved(tmp_path / "x.npy", BLOCK_INPUT, np.uint8)
    assert "--mean has no effect" in succeed("run", BLOCK, x, "--mean", 5).err


@pytest.fixture
def yolo(tmp_path):
    """Takes 64 by 64 pixels, and always finds class 1 between (16, 24) and (48, 40)."""
    found = np.zeros((1, 6, 84), np.float32)
    found[0, :, 7] = [32, 32, 32, 16, 0, 0.9]
    nodes = [("ReduceMin", ["x"], "m", ("keepdims", 0)), ("Mul", ["m", "zero"], "z")]
    nodes.append(("Add", ["z", "found"], "y"))
    constants = {"zero": floats(0), "found": found}
    shapes = {"x": [1, 3, 64, 64]}, {"y": found.shape}
    return onnx_model(tmp_path / "yolo.onnx", nodes, *shapes, constants)


@pytest.mark.parametrize(
    ("fit", "box"),
    [
        ("stretch", [160, 120, 480, 200]),
        ("letterbox", [160, 80, 480, 240]),
        ("crop", [240, 120, 400, 200]),
    ],
)
def test_boxes_are_drawn_where_they_are_reported(yolo, fit, box, tmp_path):
    picture = plain_picture(tmp_path / "p.png", (640, 320), "black")
    words = [*AS_YOLO, "--fit", fit, "--labels", labels_file(tmp_path, ["cat", "dog"])]
    [found] = result_of(yolo, picture, *words, "--draw", tmp_path / "out")["detections"]
    assert (found["label"], found["box"]) == ("dog", pytest.approx(box))
    left, top, right, bottom = box
    inked = np.asarray(Image.open(tmp_path / "out" / "p.png")).any(axis=2)
    assert inked[top:bottom, [left, right]].all()
    assert inked[[top, bottom], left:right].all()
    assert inked[top - 10, left + 1]
    assert not inked[top + 5 : bottom - 5, left + 5 : right - 5].any()
    assert not inked[bottom + 1 :].any()


def test_finding_nothing(yolo, tmp_path):
    picture = plain_picture(tmp_path / "p.png", (8, 8), "black")
    assert "nothing found" in succeed("run", yolo, picture, *AS_YOLO, "--threshold", 0.95).out
    assert result_of(yolo, picture, *AS_YOLO, "--threshold", 0.95)["detections"] == []
    assert result_of(yolo, picture, *AS_YOLO, "--task", "raw")["detections"] is None
    assert refusal("run", DIGITS, picture, "--task", "detect").startswith("unsupported: ")


@pytest.fixture
def counter(tmp_path):
    """Three neurons, which fire on every second spike."""
    cell = nir.IF(r=np.ones(3), v_threshold=np.full(3, 1.5))
    nodes = {"in": nir.Input([3]), "cell": cell, "out": nir.Output([3])}
    nir.write(tmp_path / "net.nir", nir.Graph(nodes, [("in", "cell"), ("cell", "out")]))
    return tmp_path / "net.nir"


def test_spikes_are_counted(counter, tmp_path):
    x = saved(tmp_path / "x.npy", [[0, 1, 1], [0, 0, 1]] * 4, bool)
    words = [counter, x, "--labels", labels_file(tmp_path, NUMBERS[:3])]
    classes = result_of(*words, "--draw", tmp_path / "raster.png")["classes"]
    assert [(each["label"], each["score"]) for each in classes] == [("two", 4), ("one", 2)]
    assert ["4", "spikes", "2", "two"] in succeed("run", *words).rows
    assert Image.open(tmp_path / "raster.png").width > 1000


def test_a_batch_of_spike_trains_and_a_voltage(counter, tmp_path):
    x = saved(tmp_path / "x.npy", [[[1, 0, 0], [0, 0.7, 0]]] * 4)
    words = ["--tensor", "out", "--tensor", "cell:v", "--draw", tmp_path / "raster.png"]
    classes = result_of(counter, x, *words)["classes"]
    found = [(each["output"], each["row"], each["index"], each["score"]) for each in classes]
    assert found == [("out", 0, 0, 2), ("out", 1, 1, 1)]


@pytest.mark.parametrize(("steps", "neurons"), [(10, 3), (1500, 400)])
def test_a_raster_puts_a_lone_spike_in_its_place(steps, neurons):
    def ink(step, neuron):
        train = np.zeros((steps, neurons), np.float32)
        train[step, neuron] = 1
        pixels = np.asarray(draw_raster([("train", train)])).astype(int)
        return np.argwhere(pixels[..., 2] > pixels[..., 0] + 100).mean(axis=0)

    first, last, probe = ink(0, 0), ink(steps - 1, neurons - 1), ink(steps // 3, neurons // 2)
    expected = [neurons // 2 / (neurons - 1), steps // 3 / (steps - 1)]
    assert (last > first).all()
    assert (probe - first) / (last - first) == pytest.approx(expected, abs=0.02)


@pytest.mark.shared
@pytest.mark.parametrize("kind", ["int8_perchannel", "uint8_toco"])
def test_mobilenet_v2_names_the_photographs(kind):
    model = SHARED / "models" / f"mobilenet_v2_1.0_224_{kind}" / "model.tflite"
    photographs = [SHARED / "inputs" / name for name in ("grace_hopper.bmp", "parrot.jpg")]
    labels = SHARED / "inputs" / "imagenet_labels.txt"
    results = as_json("run", model, *photographs, "--labels", labels)["results"]
    assert [each["classes"][0]["label"] for each in results] == ["military uniform", "macaw"]


@pytest.mark.shared
def test_ssd_puts_a_box_round_the_person(tmp_path):
    model = SHARED / "models" / "ssd_mobilenet_v1_coco_uint8_postprocess" / "model.tflite"
    photograph = SHARED / "inputs" / "grace_hopper.bmp"
    words = ["--labels", SHARED / "inputs" / "coco_labels_90.txt", "--draw", tmp_path / "out.png"]
    found = {each["label"]: each for each in result_of(model, photograph, *words)["detections"]}
    left, top, right, bottom = found["person"]["box"]
    # She fills the picture of 512 by 600, from just below its top.
    assert [left, top, right, bottom] == pytest.approx([0, 25, 512, 600], abs=40)
    before, after = (np.asarray(Image.open(path)) for path in (photograph, tmp_path / "out.png"))
    assert (before != after).any(axis=2)[round(top) + 1, 100:400].all()


@pytest.mark.shared
def test_labels_that_disagree_with_the_models_own_are_refused(tmp_path):
    model = SHARED / "models" / "ssd_mobilenet_v1_coco_uint8_postprocess" / "model.tflite"
    words = ["run", model, SHARED / "inputs" / "parrot.jpg", "--labels"]
    assert succeed(*words, SHARED / "inputs" / "coco_labels_90.txt").err == ""
    other = labels_file(tmp_path, [f"thing{number}" for number in range(70)])
    assert "has 70 labels, but the model names 90" in refusal(*words, other)


@pytest.mark.shared
def test_the_published_braille_sample_gets_its_label():
    recording = SHARED / "nir" / "braille_published.npz"
    result = result_of(SHARED / "nir" / "braille_noDelay_bias_zero.nir", f"{recording}:x")
    assert result["classes"][0]["index"] == np.load(recording)["label"]


@pytest.mark.shared
@pytest.mark.parametrize("name", ["silero_vad", "squeezenet_fp16", "dtln_stage1_dynamic_range"])
def test_saved_outputs_match_the_recordings(name, tmp_path):
    folder = SHARED / "models" / name
    [model] = folder.glob("model.*")
    succeed("run", model, *sorted(folder.glob("input_*")), "--save", tmp_path / "y.npz")
    tolerances = (folder / "tolerance.txt").read_text().split()
    for index, output in enumerate(npu.load(model).outputs):
        actual, expected = np.load(tmp_path / "y.npz"), np.load(folder / f"output_{index}.npy")
        np.testing.assert_allclose(actual[output.name], expected, 0, float(tolerances[index]))
