"""npu compare on answers: objects, channels and layers."""

import numpy as np
import onnx
import pytest
from command import as_json, identity_model, npu_command, onnx_model, refusal, saved, succeed
from onnx import helper, numpy_helper
from PIL import Image
from vision_models import SETTINGS, yolov8

from npu import vision
from npu._agreement import Matches, match


@pytest.fixture
def picture(tmp_path):
    """It has a red object and a blue one."""
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[:32, :32, 0] = pixels[32:, 32:, 2] = 255
    Image.fromarray(pixels).save(tmp_path / "p.png")
    return tmp_path / "p.png"


def twins(folder, extras, task, rows, factor, offset=0):
    """A toy detector, and one whose first output is changed in these rows."""
    model = onnx.load_from_string(yolov8(extras, task=task, **SETTINGS))
    onnx.save(model, folder / "a.onnx")
    count = {None: 6, "segment": 8, "pose": 12, "obb": 7}[extras]
    factors, offsets = np.ones((count, 1), np.float32), np.zeros((count, 1), np.float32)
    factors[rows], offsets[rows] = factor, offset
    name = model.graph.output[0].name
    next(node for node in model.graph.node if node.output[0] == name).output[0] = "before"
    model.graph.initializer.extend(map(numpy_helper.from_array, (factors, offsets), "fo"))
    model.graph.node.append(helper.make_node("Mul", ["before", "f"], ["scaled"]))
    model.graph.node.append(helper.make_node("Add", ["scaled", "o"], [name]))
    onnx.save(model, folder / "b.onnx")
    return ["compare", folder / "a.onnx", folder / "b.onnx"]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ((None, "detect", [4, 5], 0.97), [2, 0, 0, 0]),
        ((None, "detect", [4, 5], 0), [0, 0, 2, 0]),
        ((None, "detect", [5], 0), [1, 0, 1, 0]),
        (("segment", "segment", [6, 7], -1), [0, 2, 0, 0]),
        (("pose", "pose", [6, 9], 1, 12), [0, 2, 0, 0]),
        (("obb", "obb", [6], 1, 0.5), [0, 2, 0, 0]),
    ],
)
def test_answers_decide_however_close_the_tensors_are(tmp_path, picture, change, counts):
    words = [*twins(tmp_path, *change), picture, "--min-cosine", 0.98]
    if change[1] == "pose":
        words += ["--keypoints", "2,3"]
    outcome = npu_command(*words, "--json")
    assert [outcome.json["objects"][key] for key in ("kept", "changed", "lost", "gained")] == counts
    assert outcome.code == (0 if counts[0] == 2 else 3)
    assert as_json(*words, "--min-kept", 0)["passed"]


def test_the_table_counts_the_objects(tmp_path, picture):
    words = twins(tmp_path, None, "detect", [5], 0)
    outcome = npu_command("compare", words[2], words[1], picture)
    assert "1 kept, 0 lost, 1 gained: 50.0% agree" in outcome.out
    assert "below --min-kept 0.9" in outcome.err


def found(*objects):
    return vision.Prediction("detect", detections=[vision.Detection(*each) for each in objects])


def test_each_object_is_matched_once_and_doubtful_ones_do_not_count():
    box, far = (0, 0, 10, 10), (50, 50, 60, 60)
    a = found((0, 0.9, None, box), (0, 0.8, None, (1, 0, 11, 10)), (0, 0.3, None, far))
    b = found((0, 0.3, None, box), (1, 0.9, None, box))
    matches = match(a, b, sure=0.4)
    assert (matches.kept, matches.lost, matches.gained, matches.agreement) == (1, 1, 1, 0.5)
    assert match(found(), found(), 0.4) == Matches()


def test_a_map_is_judged_by_each_class():
    def segmented(class_map):
        areas = zip(*np.unique(class_map, return_counts=True), strict=True)
        segments = [vision.Segment(index, None, area) for index, area in areas]
        return vision.Prediction("semantic", class_map=class_map, segments=segments)

    background = np.zeros((10, 10), np.int16)
    person = background.copy()
    person[:2, :2] = 15
    matches = match(segmented(person), segmented(background), 0.4)
    assert (matches.kept, matches.lost) == (1, 1)


@pytest.mark.parametrize("shape", [[1, 3], [1, 3, 20], [1, 20, 20, 3]])
def test_a_large_channel_hides_no_ruined_small_one(tmp_path, shape):
    along = [3 if size == 3 else 1 for size in shape]
    values = np.random.default_rng(0).uniform(1, 2, shape) * np.reshape([1000, 1, 1000], along)
    a, tensors = identity_model(tmp_path / "a.onnx", shape), ({"x": shape}, {"y": shape})
    factors = {"f": np.float32([1, 0, 1]).reshape(along)}
    b = onnx_model(tmp_path / "b.onnx", [("Mul", ["x", "f"], "y")], *tensors, factors)
    words = ["compare", a, b, saved(tmp_path / "x.npy", values), "--min-cosine", 0.999]
    outcome = npu_command(*words, "--json")
    worst = {"axis": shape.index(3), "index": 1, "likeness": 0}
    assert (outcome.code, outcome.json["outputs"][0]["worst_channel"]) == (3, worst)
    assert as_json(*words, "--min-channel", 0)["passed"]


def test_layers_show_where_two_models_part(tmp_path):
    def model(name, middle):
        nodes = [("Neg", ["x"], "first"), (middle, ["first"], "second"), ("Exp", ["second"], "y")]
        return onnx_model(tmp_path / name, nodes, {"x": [4]}, {"y": [4]})

    words = ["compare", model("a.onnx", "Abs"), model("b.onnx", "Relu")]
    words += [saved(tmp_path / "x.npy", [1, -2, 1, -1]), "--layers"]
    layers = as_json(*words)["layers"]
    assert [(row["name"], row["max_error"] > 0) for row in layers] == [
        ("first", False),
        ("second", True),
        ("y", True),
    ]
    [marked] = [row for row in succeed(*words).rows if "below" in row]
    assert marked[:2] == ["second", "Abs"]
    other = onnx_model(tmp_path / "c.onnx", [("Neg", ["x"], "z")], {"x": [4]}, {"z": [4]})
    assert "one name in both" in refusal("compare", words[1], other, *words[3:])
