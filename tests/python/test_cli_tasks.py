"""The command agrees with vision.predict, for each task."""

import math

import numpy as np
import pytest
from command import DIGITS, EXAMPLES, as_json, npu_command, onnx_model, refusal, result_of, succeed
from helpers import SHARED
from PIL import Image
from vision_models import vector

import npu
from npu import vision
from npu.cli.drawing import draw_detections


def whole_mask(mask, shape):
    runs = list(map(int, mask["runs"].split()))
    pixels = np.repeat(np.arange(len(runs)) % 2, runs).reshape(mask["height"], mask["width"])
    whole = np.zeros(shape, bool)
    whole[mask["top"] :, mask["left"] :][: mask["height"], : mask["width"]] = pixels
    return whole


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("vision/mobilenet_v1_float_with_metadata.tflite", "classify"),
        ("vision/automl_flowers_uint8.tflite", "classify"),
        ("vision/mobilenet_embedding.tflite", "embed"),
        ("vision/yolov8n_320_dynamic_range.tflite", "detect"),
        ("models/yunet_n_320/model.onnx", "detect"),
        ("vision/yolo11n_seg_320_dynamic_range.tflite", "segment"),
        ("models/yolov8n_pose_256_int8/model.tflite", "pose"),
        ("models/movenet_lightning_int8/model.tflite", "pose"),
        ("vision/deeplabv3_with_labels.tflite", "semantic"),
    ],
)
def test_the_answer_is_the_librarys(name, task):
    words = SHARED / name, SHARED / "inputs" / "grace_hopper.bmp"
    expected = vision.predict(npu.load(words[0]), words[1])
    result = result_of(*words)
    assert result["task"] == expected.task == task
    assert expected.classes or expected.detections or expected.segments or task == "embed"
    classes = [(each["index"], each["score"], each["label"]) for each in result.get("classes", ())]
    assert classes == expected.classes
    assert result.get("segments", []) == [each._asdict() for each in expected.segments]
    assert np.array_equal(result.get("embedding"), expected.embedding)
    for ours, theirs in zip(result["detections"] or (), expected.detections, strict=True):
        assert (ours["index"], ours["score"], ours["label"], tuple(ours["box"])) == theirs
        assert list(map(tuple, ours["keypoints"] or ())) == list(theirs.keypoints or ())
        if task == "segment":
            assert ours["mask"]["area"] == theirs.mask.area
            assert np.array_equal(whole_mask(ours["mask"], (600, 512)), theirs.mask)
    assert len(succeed("run", *words).rows) > 2


@pytest.mark.shared
def test_a_model_that_is_not_recognized_says_why(tmp_path):
    model, picture = SHARED / "models" / "fastestdet" / "model.onnx", SHARED / "inputs" / "bus.jpg"
    words = ["run", model, picture, "--scaling", "0..1"]
    outcome = succeed(*words)
    assert "argmax" in outcome.out and "give --head (" in outcome.err
    assert "no known head" in as_json(*words)["results"][0]["reason"]
    assert "give --head (" in refusal(*words, "--draw", tmp_path / "out.png")
    assert "Not recognized: no known head" in succeed("inspect", model).out


def test_inspect_shows_each_fact_and_its_source():
    known = as_json("inspect", DIGITS)["vision"]
    assert known["task"] == "classify"
    assert known["facts"] == [fact._asdict() for fact in vision.describe(DIGITS).facts]
    assert ["task", "classify", "the", "graph's", "structure"] in succeed("inspect", DIGITS).rows


def test_a_pixel_mask_needs_no_file(tmp_path):
    inputs = {"pixel_values": [1, 3, 4, 6], "pixel_mask": ["N", "H", "W"]}
    nodes = [("ReduceSum", ["pixel_mask"], "y", ("keepdims", 0))]
    model = onnx_model(tmp_path / "m.onnx", nodes, inputs, {"y": []})
    Image.new("RGB", (9, 9)).save(tmp_path / "p.png")
    assert result_of(model, tmp_path / "p.png", "--std", 1)["outputs"][0]["values"] == [24]
    assert as_json("compare", model, model, tmp_path / "p.png", "--std", 1)["passed"]


def test_masks_skeletons_and_turned_boxes_are_drawn_in_their_places():
    masked, posed, turned = (
        vision.Detection(0, 1, None, (left, 150, left + 100, 250)) for left in (20, 200, 400)
    )
    masked.mask = vision.Mask(20, 150, np.tri(100, dtype=bool), 5050, (600, 400))
    points = [vision.Keypoint(280, 230, 0)] * 17
    points[5:7] = vision.Keypoint(220, 180, 1), vision.Keypoint(280, 180, 1)
    posed.keypoints, turned.angle = tuple(points), math.pi / 4
    drawn = draw_detections(np.zeros((400, 600, 3), np.uint8), [masked, posed, turned], ["x"] * 3)
    inked = np.asarray(drawn).any(axis=2)
    assert inked[230, 40] and not inked[170, 100]
    assert inked[180, 250] and not inked[230, 280]
    assert inked[200, 520] and not inked[250, 500]


@pytest.mark.parametrize("length", [1, 4])
def test_a_short_vector_is_classes_only_if_asked(length, tmp_path):
    (tmp_path / "m.onnx").write_bytes(vector(length))
    (tmp_path / "labels.txt").write_text("\n".join("abcd"[:length]))
    words = ["run", tmp_path / "m.onnx", EXAMPLES / "digits/7.pgm", "--scaling", "0..1"]
    [result] = npu_command(*words, "--json").json["results"]
    assert result["classes"] == [] and "--task" in result["reason"]
    for option in (["--task", "classify"], ["--labels", tmp_path / "labels.txt"]):
        [result] = as_json(*words, *option)["results"]
        assert (result["task"], len(result["classes"])) == ("classify", length)


@pytest.mark.parametrize(("length", "count"), [(1000, 5), (512, 0)])
def test_a_cix_alone_gives_classes_if_it_has_a_usual_count(length, count, noe):
    model = noe.cix("input 0 11 192 1 0 x 1 3 4 4", f"output 1 11 {4 * length} 1 0 y 1 {length}")
    words = ["run", model, EXAMPLES / "digits/7.pgm", "--scaling", "0..255", "--json"]
    [result] = npu_command(*words).json["results"]
    assert len(result["classes"]) == count and result["detections"] is None
