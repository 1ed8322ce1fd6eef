"""npu eval."""

import json

import numpy as np
import pytest
from command import DIGITS, EXAMPLES, as_json, npu_command, refusal, succeed
from PIL import Image
from vision_models import SETTINGS, yolov8

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def class_folders(folder, names):
    """A picture of each digit in its folder, and a 7 that is filed as a 1."""
    for digit, name in [*enumerate(names), (7, names[1])]:
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.open(EXAMPLES / f"digits/{digit}.pgm").save(folder / name / f"{digit}.png")
    return folder


def test_a_classifier(tmp_path):
    folder = class_folders(tmp_path / "val", "0123456789")
    result = as_json("eval", DIGITS, folder, "--plot", tmp_path / "plot.png")
    assert (result["samples"], result["metrics"]["top1"]) == (11, 10 / 11)
    assert [row["top1"] for row in result["classes"]] == [1, 0.5, *[1] * 8]
    [worst] = result["worst"]
    assert (worst["expected"], worst["got"]) == ("class 1", "class 7")
    assert Image.open(tmp_path / "plot.png").width > 500
    assert ["top-1", "90.9%"] in succeed("eval", DIGITS, folder).rows


def test_folders_are_matched_to_labels_by_name_and_never_by_order(tmp_path):
    folder = class_folders(tmp_path / "val", [name.upper() for name in NAMES])
    assert 'the class "EIGHT", and the model has no labels' in refusal("eval", DIGITS, folder)
    labels = tmp_path / "labels.txt"
    labels.write_bytes(b"\xef\xbb\xbf" + "\r\n".join(NAMES).encode())
    assert as_json("eval", DIGITS, folder, "--labels", labels)["metrics"]["top1"] == 10 / 11
    (folder / "ONE" / "bad.png").write_text("no picture")
    outcome = npu_command("eval", DIGITS, folder, "--labels", labels, "--json")
    assert (outcome.code, outcome.json["samples"], len(outcome.json["failures"])) == (1, 11, 1)


# By picture: the class, left and top of each object. The model cannot see a green one.
SCENES = {"a": [("red", 0, 0), ("blue", 64, 64)], "b": [("red", 64, 0), ("green", 0, 64)], "c": []}
MARKED_AS = {"red": "red", "blue": "blue", "green": "blue"}
# One of two blue objects is found, and precision is sampled at 101 recalls.
BLUE = 51 / 101


@pytest.fixture
def detector(tmp_path):
    (tmp_path / "images/val").mkdir(parents=True)
    for name, objects in SCENES.items():
        picture = Image.new("RGB", (128, 128))
        for colour, left, top in objects:
            picture.paste(colour, (left, top, left + 64, top + 64))
        picture.save(tmp_path / f"images/val/{name}.png")
    (tmp_path / "m.onnx").write_bytes(yolov8(task="detect", **SETTINGS))
    return tmp_path / "m.onnx"


def coco(folder, **changes):
    ids = {"blue": 3, "red": 17}
    annotations = [
        {"id": 0, "image_id": name, "category_id": ids[MARKED_AS[colour]], "bbox": [x, y, 64, 64]}
        | {"segmentation": [[x, y, x + 64, y, x + 64, y + 64, x, y + 64]]}
        for name, objects in SCENES.items()
        for colour, x, y in objects
    ]
    data = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 128, "height": 128} for n in SCENES],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": annotations,
    }
    path = folder / "annotations/instances_val.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data | changes), "utf-8-sig")
    return path


def assert_one_blue_is_missed(result):
    assert result["metrics"]["map"] == pytest.approx((1 + BLUE) / 2)
    assert {row["label"]: row["map50"] for row in result["classes"]} == pytest.approx(
        {"red": 1, "blue": BLUE}
    )
    [worst] = result["worst"]
    assert (worst["input"][-5:], worst["missed"], worst["false"]) == ("b.png", 1, 0)


def test_cocos_form(detector, tmp_path):
    assert_one_blue_is_missed(
        as_json("eval", detector, coco(tmp_path), "--plot", tmp_path / "p.svg")
    )
    assert "<svg" in (tmp_path / "p.svg").read_text()
    assert ["mAP", "50-95", "75.2%"] in succeed("eval", detector, coco(tmp_path)).rows


def test_masks_are_measured_if_both_have_them(detector, tmp_path):
    detector.write_bytes(yolov8("segment", task="segment", **SETTINGS))
    metrics = as_json("eval", detector, coco(tmp_path))["metrics"]
    assert metrics["mask_map50"] == pytest.approx((1 + BLUE) / 2)


def test_a_model_that_finds_nothing_scores_zero(detector, tmp_path):
    assert as_json("eval", detector, coco(tmp_path), "--threshold", 1)["metrics"]["map"] == 0


@pytest.mark.parametrize("polygons", [False, True])
@pytest.mark.parametrize(
    "names", [None, "names:\r\n  0: blue\r\n  1: red\r\n", "names: [blue, red]"]
)
def test_yolos_form(detector, tmp_path, names, polygons):
    order = ["blue", "red"] if names else ["red", "blue"]
    if names:
        (tmp_path / "data.yaml").write_text(names)
    (tmp_path / "labels/val").mkdir(parents=True)
    for name in "ab":
        lines = []
        for colour, *corner in SCENES[name]:
            x, y = np.divide(corner, 128)
            numbers = [x, y, x + 0.5, y, x, y + 0.5] if polygons else [x + 0.25, y + 0.25, 0.5, 0.5]
            lines.append(" ".join(map(str, [order.index(MARKED_AS[colour]), *numbers])))
        (tmp_path / f"labels/val/{name}.txt").write_text("\r\n".join([*lines, ""]), "utf-8-sig")
    for data in (tmp_path / "images/val", tmp_path):
        assert_one_blue_is_missed(as_json("eval", detector, data))


def test_data_that_does_not_fit_is_refused(detector, tmp_path):
    cats = [{"id": 3, "name": "cat"}, {"id": 17, "name": "red"}]
    assert 'the class "cat"' in refusal("eval", detector, coco(tmp_path, categories=cats))
    assert "not in COCO's form" in refusal("eval", detector, coco(tmp_path, images=[{}]))
    assert "give --images" in refusal("eval", detector, coco(tmp_path), "--images", tmp_path)
    assert "has a .txt" in refusal("eval", detector, tmp_path / "images")
    (tmp_path / "images/val/a.txt").write_text("0 32 32 64 64")
    assert "line 1 of" in refusal("eval", detector, tmp_path / "images")
    Image.new("RGB", (64, 128)).save(tmp_path / "images/val/a.png")
    assert "was marked as 128x128" in npu_command("eval", detector, coco(tmp_path)).err
