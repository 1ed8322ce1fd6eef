"""Each head against its makers' rules, written out in NumPy, and on real models."""

import numpy as np
import pytest
from helpers import SHARED, same
from numpy.testing import assert_allclose
from PIL import Image

import npu
from npu import vision

SQUARE = vision.Transform(64, 64, 64, 64, 1, 1, 0, 0)


def decode(outputs, transform=SQUARE, **options):
    described = [npu.Descriptor(type=npu.Typespec(x.dtype).type, shape=x.shape) for x in outputs]
    return vision.decode(outputs, described, transform, **options)


def run(name, picture, **options):
    graph = npu.load(next((SHARED / "models" / name).glob("model.*")), **options)
    tensor, transform = vision.prepare(SHARED / "inputs" / picture, graph.inputs[0])
    outputs = graph.run([tensor])
    reals = [each.dequantize(x)[0] for each, x in zip(graph.outputs, outputs, strict=True)]
    return vision.decode(outputs, graph.outputs, transform).detections, reals, transform


def in_picture(points, transform):
    places = [transform.to_picture(*point) for point in np.reshape(points, (-1, 2))]
    return np.clip(places, 0, transform[:2]).ravel()


def overlaps(box, boxes):
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    shared = sides.clip(0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared)


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("size", [(64, 48), (200, 90), (30, 50)])
def test_masks_are_pillows_bilinear_resize(size, planar, dtype):
    random = np.random.default_rng(0)
    prototypes = (random.standard_normal((1, 16, 16, 11)) * 20).astype(dtype)
    rows = np.float32([[[5.3, 9, 50, 61.2, 0.9, 0], [-9, -9, 99, 99, 0.8, 1]]])
    rows = np.dstack([rows, random.standard_normal((1, 2, 11), "f4")])
    transform = vision.Transform(*size, 64, 64, 64 / size[0], 64 / size[1], 0, 0)
    stored = prototypes.transpose(0, 3, 1, 2).copy() if planar else prototypes
    found = decode([rows, stored], transform, head="finished", boxes="pixels").detections
    for detection, row in zip(found, rows[0], strict=True):
        logits = Image.fromarray(prototypes[0].astype("f4") @ row[6:])
        expected = np.asarray(logits.resize(size, Image.Resampling.BILINEAR)) > 0
        (left, top, right, bottom), (y, x) = detection.box, np.indices(size[::-1]) + 0.5
        expected = expected & (x >= left) & (x < right) & (y >= top) & (y < bottom)
        assert (np.asarray(detection.mask) != expected).sum() <= 1
        assert detection.mask.area == detection.mask.pixels.sum()


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
@pytest.mark.parametrize("planar", [False, True])
def test_a_class_map_is_the_best_class_of_the_nearest_cell(planar, dtype):
    scores = np.random.default_rng(0).uniform(1, 200, (1, 32, 32, 21))
    scores = (scores if dtype == "u1" else -scores).astype(dtype)
    letterbox = vision.Transform(96, 48, 64, 64, 2 / 3, 2 / 3, 0, 16)
    stored = scores.transpose(0, 3, 1, 2).copy() if planar else scores
    expected = scores[0, 8:24].argmax(2).repeat(3, 0).repeat(3, 1).astype("i2")
    for output in (stored, scores.argmax(3)):
        prediction = decode([output], letterbox, task="semantic")
        same(prediction.class_map, expected)
        areas = {each.index: each.area for each in prediction.segments}
        assert areas == dict(enumerate(np.bincount(expected.ravel())))


@pytest.mark.parametrize("angle", [0, np.pi])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_class_map_marks_what_the_model_did_not_see(channels, angle):
    input, picture = npu.Descriptor(type="u8", shape=(16, 16, 3)), np.zeros((40, 60), "u1")
    _, transform = vision.prepare(picture, input, region=(10, 4, 42, 20, angle), fit="letterbox")
    expected = np.full((40, 60), -1, "i2")
    expected[4:20, 10:42] = 1
    scores = np.tile(np.float32([0.1, 0.9][-channels:]), (1, 16, 16, 1))
    same(decode([scores], transform, task="semantic", activation="none").class_map, expected)


def test_turned_boxes_are_suppressed_by_how_they_lie():
    grid = np.zeros((1, 6, 84), "f4")
    grid[0, :, :3] = np.transpose(
        [[32, 32, 40, 4, 0.9, 0.8], [33, 33, 40, 4, 0.8, 0.8], [32, 32, 40, 4, 0.7, -0.8]]
    )
    found = decode([grid], task="oriented").detections
    assert_allclose([(each.score, each.angle) for each in found], [(0.9, 0.8), (0.7, -0.8)], 1e-6)


def test_a_dropped_turned_box_still_suppresses_as_in_ultralytics():
    grid = np.zeros((1, 6, 84), "f4")
    grid[0, :, :3] = np.transpose([[26 + 4 * n, 32, 20, 10, 0.9 - n / 10, 0] for n in range(3)])
    assert len(decode([grid], task="oriented", iou=0.7).detections) == 1
    grid[0, 4, 1] = 0
    assert len(decode([grid], task="oriented", iou=0.7).detections) == 2


def prob_iou(rows):
    """Between each two boxes, which are a centre, a size and an angle."""
    cosine, sine = np.cos(rows[:, 4]), np.sin(rows[:, 4])
    axes = np.array([[cosine, -sine], [sine, cosine]]).transpose(2, 0, 1) * rows[:, None, 2:4]
    spreads = axes @ axes.transpose(0, 2, 1) / 12
    mean, apart = (spreads + spreads[:, None]) / 2, rows[:, :2] - rows[:, None, :2]
    own = np.linalg.det(spreads)
    distance = np.einsum("abi,abij,abj->ab", apart, np.linalg.inv(mean), apart) / 8
    distance += np.log(np.linalg.det(mean) / np.sqrt(own * own[:, None])) / 2
    return 1 - np.sqrt(1 - np.exp(-distance.clip(0)))


@pytest.mark.parametrize("agnostic", [False, True])
@pytest.mark.parametrize("iou", [0.01, 0.3, 0.7])
def test_a_crowd_of_turned_boxes_of_all_sizes(iou, agnostic):
    random = np.random.default_rng(0)
    rows = random.uniform([0, 0, 0, 0, -1, 0.3, 0], [64, 4, 3.5, 3.5, 2, 1, 2], (600, 7))
    rows[:, 2:4] = np.exp(rows[:, 2:4])
    rows = rows[np.argsort(-rows[:, 5])].astype("f4").astype(float)
    scores = np.eye(2)[rows[:, 6].astype(int)] * rows[:, 5:6]
    rivals = agnostic | (scores.argmax(1) == scores.argmax(1)[:, None])
    kept = ~np.triu((prob_iou(rows) > iou) & rivals, 1).any(0)
    grid = np.hstack([rows[:, :4], scores, rows[:, 4:5]]).T[None].astype("f4")
    options = {"head": "yolov8", "task": "oriented", "iou": iou, "agnostic": agnostic, "limit": 600}
    found = decode([grid], **options).detections
    assert 1 < kept.sum() < 590 and [each.score for each in found] == list(rows[kept, 5])


def test_torchvisions_lists_have_no_batch():
    lists = [np.float32([[1, 2, 30, 40]] * 2), np.float32([0.75, 0.25]), np.int64([1, 0])]
    for transform in (SQUARE, [SQUARE]):
        for outputs in (lists, [lists[0], lists[2], lists[1]]):
            answer = decode(outputs, transform, head="torchvision", labels=["cat", "dog"])
            [found] = (answer if transform is SQUARE else answer[0]).detections
            assert found == (1, 0.75, "dog", (1, 2, 30, 40))
    assert decode([each[:0] for each in lists], head="torchvision").detections == []
    with pytest.raises(npu.UnsupportedError, match="the head ssd is decoded from"):
        decode(lists, head="ssd")


def test_detr_has_a_class_for_no_object_and_its_descendants_do_not():
    logits, boxes = np.float32([[[0, 3, 0], [1, 0, 4]]]), np.float32([[[0.5, 0.5, 0.25, 0.5]] * 2])
    with pytest.raises(npu.InvalidArgumentError, match='"activation"'):
        decode([logits, boxes], head="detr")
    [found] = decode([boxes, logits], head="detr", activation="softmax").detections
    assert found == (1, pytest.approx(np.e**3 / (np.e**3 + 2)), None, (24, 16, 40, 48))
    found = decode([logits, boxes], head="detr", activation="sigmoid", threshold=0.6).detections
    assert [each.index for each in found] == [2, 1, 0]


def test_movenet_for_six_people():
    rows = np.zeros((1, 6, 56), "f4")
    rows[0, 2] = [0.25, 0.5, 0.75] * 17 + [0.125, 0.25, 0.5, 1, 0.5]
    [found] = decode([rows]).detections
    assert (found.box, found.keypoints) == ((16, 8, 64, 32), ((32, 16, 0.75),) * 17)


def test_generated_anchors_with_x_first():
    offsets, scores = np.zeros((1, 10, 4), "f4"), np.zeros((1, 10, 2), "f4")
    offsets[0, 3], scores[0, 3, 1] = (-1, 2, 5 * np.log(0.5), 0), 1
    options = {"anchor_strides": (32, 64), "anchor_scales": (0.25, 1), "anchor_ratios": 1}
    [found] = decode([offsets, scores], offsets="xywh", **options).detections
    # The second anchor of the second cell is 32 wide, at (48, 16).
    assert_allclose(found.box, corners(np.array([[48 - 3.2, 16 + 6.4, 16, 32]]))[0], atol=1e-4)


@pytest.mark.shared
@pytest.mark.parametrize("picture", ["bus.jpg", "person.jpg"])
def test_ssd_without_its_post_processing_finds_the_same(picture):
    name = "ssd_mobilenet_v1_coco_uint8_postprocess"
    expected, _, _ = run(name, picture)
    operators = npu.outline(SHARED / "models" / name / "model.tflite").operators
    offsets = next(each.name for each in operators if each.op == "CONCATENATION")
    found, _, _ = run(name, picture, outputs=[operators[-2].name, offsets])
    assert len(expected) >= 2 and [each[:3] for each in found] == [each[:3] for each in expected]
    # The file's own anchors are rounded to 8 bits.
    for ours, theirs in zip(found, expected, strict=True):
        assert overlaps(np.array(ours.box), np.array([theirs.box])) > 0.9


@pytest.mark.shared
@pytest.mark.parametrize("name", ["yolov5n_640_int8", "yolov8n_pose_256_int8"])
def test_yolo_with_no_metadata(name):
    found, [rows], transform = run(name, "bus.jpg")
    is_pose, size = "pose" in name, transform.tensor_width
    rows = rows.T if is_pose else rows
    scores = rows[:, 4:5] * (1 if is_pose else rows[:, 5:])
    boxes, classes, best, kept = corners(rows * size), scores.argmax(1), scores.max(1), []
    for anchor in np.argsort(-best, kind="stable")[: (best >= 0.25).sum()]:
        rivals = [each for each in kept if classes[each] == classes[anchor]]
        if not (overlaps(boxes[anchor], boxes[rivals]) > (0.7 if is_pose else 0.45)).any():
            kept.append(anchor)
    assert len(kept) >= 3 and [each.index for each in found] == list(classes[kept])
    for detection, anchor in zip(found, kept, strict=True):
        assert_allclose(detection.box, in_picture(boxes[anchor], transform), atol=0.01)
        if is_pose:
            points = rows[anchor, 5:].reshape(17, 3)[:, :2] * size
            assert_allclose(
                np.array(detection.keypoints)[:, :2].ravel(),
                in_picture(points, transform),
                atol=0.01,
            )


# What MediaPipe 0.10.21's FaceDetection finds in squares of bus.jpg that need no resizing: a score,
# a box and six keypoints.
# fmt: off
MEDIAPIPE_FACES = {
    ("short_fp16", 90, 128): [
        (0.8675, 21.61, 44.31, 64.42, 87.12,
         40.72, 55.0, 57.75, 54.7, 54.83, 63.77, 52.87, 73.74, 22.59, 61.36, 59.64, 59.58),
    ],
    ("full_sparse_fp16", 120, 192): [
        (0.7985, -3.09, 41.97, 42.89, 87.95,
         11.07, 55.87, 29.33, 57.32, 22.58, 66.87, 21.0, 75.65, -4.5, 60.61, 34.58, 62.43),
        (0.6096, 150.17, 50.29, 192.49, 92.6,
         163.93, 63.24, 179.39, 63.73, 177.11, 72.34, 175.82, 81.06, 146.42, 67.98, 180.34, 66.92),
    ],
}
# fmt: on


@pytest.mark.shared
@pytest.mark.parametrize(("name", "left", "side"), MEDIAPIPE_FACES)
def test_blazeface_is_mediapipes(name, left, side):
    graph = npu.load(SHARED / f"models/mediapipe_face_detection_{name}/model.tflite")
    square = vision.open(SHARED / "inputs/bus.jpg")[380:, left:][:side, :side]
    faces = vision.predict(graph, square).detections
    for face, (score, *places) in zip(faces, MEDIAPIPE_FACES[name, left, side], strict=True):
        assert (face.label, face.score) == ("face", pytest.approx(score, abs=0.002))
        found = [*face.box, *np.array(face.keypoints)[:, :2].ravel()]
        assert_allclose(found, np.clip(places, 0, side), atol=0.05)


@pytest.mark.shared
def test_movenet_has_its_nose_on_the_face():
    [person], [points], transform = run("movenet_lightning_int8", "grace_hopper.bmp")
    keypoints = np.array(person.keypoints)
    assert_allclose(
        keypoints[:, :2].ravel(), in_picture(points[0, :, 1::-1] * 192, transform), atol=0.01
    )
    assert_allclose(keypoints[0, :2], (265, 225), atol=15)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["yolov8n_640_dynamic_int8.onnx", "yolo26n_end_to_end.tflite"])
def test_the_dog_is_no_horse(name):
    prediction = vision.predict(npu.load(SHARED / "vision" / name), SHARED / "inputs/person.jpg")
    assert sorted(each.label for each in prediction.detections) == ["dog", "horse", "person"]
