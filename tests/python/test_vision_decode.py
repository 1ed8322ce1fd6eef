"""Outputs to classes and boxes, against NumPy, torchvision's suppression and real models."""

import numpy as np
import pytest
from helpers import SHARED, floats
from numpy.testing import assert_allclose

import npu
from npu import vision

# A 1280x720 picture in a letterbox of 640x640.
LETTERBOX = vision.Transform(1280, 720, 640, 640, 0.5, 0.5, 0, 140)
SQUARE = vision.Transform(100, 100, 100, 100, 1, 1, 0, 0)
SSD = "ssd_mobilenet_v1_coco_uint8_postprocess"


def described(array, **fields):
    return npu.Descriptor(type=npu.Typespec(array.dtype).type, shape=array.shape, **fields)


def detect(outputs, transform=SQUARE, **options):
    return vision.detect(outputs, [described(array) for array in outputs], transform, **options)


def model(name):
    return SHARED / "models" / name / "model.tflite"


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "f2", "f4"])
def test_top_k(dtype):
    scores = np.random.default_rng(0).uniform(0, 100, (1, 300, 1, 1)).astype(dtype)
    output = described(scores, **({} if "f" in dtype else {"scale": 0.125, "zero_point": 7}))
    reals = (scores.ravel().astype(float) - output.zero_point) * output.scale
    order = np.argsort(-reals, kind="stable")[:20]
    for given in (scores, scores.tobytes(), reals.astype("f4").reshape(scores.shape)):
        best = vision.top_k(given, output, 20, activation="none")
        assert best == [(index, reals[index], None) for index in order]
    softmax = np.exp(reals) / np.exp(reals).sum()
    assert_allclose([c.score for c in vision.top_k(scores, output, 20)], softmax[order], rtol=1e-5)


def test_probabilities_stay():
    assert vision.top_k(floats(0.25, 0.5), described(floats(0, 0))) == [
        (1, 0.5, None),
        (0, 0.25, None),
    ]


@pytest.mark.parametrize("value", [-2, 0.3])
def test_a_lone_value_does_not_show_whether_it_is_a_logit(value):
    with pytest.raises(npu.UnsupportedError, match='give the option "activation"'):
        vision.top_k(floats(value), described(floats(0)))
    [best] = vision.top_k(floats(value), described(floats(0)), activation="sigmoid")
    assert best.score == pytest.approx(1 / (1 + np.exp(-value)))


@pytest.mark.parametrize(("scale", "score"), [(1 / 128, 0.5), (1 / 8, 1 / (1 + np.exp(-0.25)))])
def test_a_quantized_range_tells_logits_whatever_their_values(scale, score):
    output = npu.Descriptor(type="s8", shape=(1, 2), scale=scale)
    stored = output.quantize(floats([0.25, 0.5]))
    assert vision.top_k(stored, output)[0].score == pytest.approx(score)
    [best, _] = vision.decode([stored], [output], SQUARE, task="classify").classes
    assert best.score == pytest.approx(score)


@pytest.mark.parametrize("value", [0.5, 7])
@pytest.mark.parametrize(
    ("shape", "options", "wanted"),
    [
        ((1, 1000), {}, "activation"),
        ((1, 4), {}, "task"),
        ((1, 100, 100, 1), {"task": "semantic"}, "activation"),
        ((1, 30, 6), {"head": "finished", "threshold": 1}, "boxes"),
    ],
)
def test_decode_asks_for_what_a_bare_descriptor_does_not_tell(shape, options, wanted, value):
    output = np.full(shape, value, "f4")
    output[..., 4:5] = 0.5
    with pytest.raises(npu.Error, match=f'give the option .*"{wanted}"'):
        vision.decode([output], [described(output)], SQUARE, **options)


def test_a_box_in_the_corner_is_not_taken_for_a_normalized_one():
    grid = np.zeros((1, 5, 8400), "f4")
    grid[0, :, 0], grid[0, :4, -1] = (1, 1, 1, 1, 0.9), (624, 624, 30, 30)
    [found] = detect([grid], vision.Transform(640, 640, 640, 640, 1, 1, 0, 0))
    assert found.box == (0.5, 0.5, 1.5, 1.5)


def test_top_k_refusals():
    output = described(floats(0, 0))
    for given, message in [
        (floats(0, np.nan), "holds NaN"),
        (bytes(7), r"f32\[2\], got 7 bytes"),
        (np.zeros((2, 2), "f4"), "one row of scores"),
        (np.zeros(2, "u1"), r"got u8\[2\]"),
    ]:
        with pytest.raises(npu.InvalidInputError, match=message):
            vision.top_k(given, output)


def crowd(anchors, classes):
    """A normalized YOLOv8 output whose boxes overlap, and lie inside LETTERBOX's picture."""
    random = np.random.default_rng(anchors)
    boxes = random.uniform([0.2, 0.4, 0.1, 0.1], [0.8, 0.6, 0.3, 0.3], (anchors, 4))
    return np.hstack([boxes, random.uniform(0, 1, (anchors, classes)) ** 9]).T[None].astype("f4")


@pytest.mark.parametrize("type", ["f32", "f16", "u8"])
@pytest.mark.parametrize("classes", [15, 16, 17, 80])
def test_both_layouts_give_the_same_boxes(type, classes):
    reals = np.random.default_rng(classes).random((1, 4 + classes, 400), np.float32)
    found = []
    for values in (reals, reals.transpose(0, 2, 1)):
        scale = 1 / 255 if type == "u8" else 1
        output = npu.Descriptor(type=type, shape=values.shape, scale=scale)
        transform = vision.Transform(640, 640, 640, 640, 1, 1, 0, 0)
        found.append(vision.detect([output.quantize(values)], [output], transform, head="yolov8"))
    assert len(found[0]) == 100 and found[0] == found[1]


@pytest.mark.parametrize("agnostic", [False, True])
@pytest.mark.parametrize("anchors_first", [False, True])
@pytest.mark.parametrize("form", ["pixels", "f32", "f16", "f64", "u8", "s8", "s16"])
def test_yolo_is_torchvisions(form, anchors_first, agnostic):
    torch = pytest.importorskip("torch")
    ops = pytest.importorskip("torchvision.ops")
    reals = crowd(333, 7)
    unit = 1 if form == "pixels" else 640
    reals[:, :4] *= 640 / unit
    if anchors_first:
        reals = reals.transpose(0, 2, 1)
    scale, zero_point = {"u8": (1 / 255, 0), "s8": (1 / 251, -127), "s16": (1e-4, 0)}.get(
        form, (1, 0)
    )
    type = "f32" if form == "pixels" else form
    output = npu.Descriptor(type=type, shape=reals.shape, scale=scale, zero_point=zero_point)
    stored = output.quantize(reals)
    # Quantized boxes can overlap by exactly a round fraction, and then rounding decides.
    iou = 0.45678
    options = {"head": "yolov8", "iou": iou, "agnostic": agnostic, "limit": 1000}
    found = vision.detect([stored], [output], LETTERBOX, **options)

    rows = output.dequantize(stored)[0]
    rows = rows if anchors_first else rows.T
    rows = rows[rows[:, 4:].max(1) >= 0.25]
    scores, classes = rows[:, 4:].max(1), rows[:, 4:].argmax(1)
    boxes = ops.box_convert(torch.tensor(rows[:, :4] * unit), "cxcywh", "xyxy")
    # Quantized scores tie, and torchvision leaves the order of ties open.
    ranks = torch.tensor(-np.argsort(np.argsort(-scores, kind="stable")), dtype=torch.float32)
    kept = ops.batched_nms(boxes, ranks, torch.tensor(classes * (not agnostic)), iou).numpy()
    assert 10 < len(kept) < len(rows)
    assert [result[:2] for result in found] == list(zip(classes[kept], scores[kept], strict=True))
    expected = (boxes.numpy()[kept] - [0, 140, 0, 140]) * 2
    assert_allclose([result.box for result in found], expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_yolo_clips_limits_and_passes_over_what_is_no_box(dtype):
    grid = np.zeros((1, 6, 8400), dtype)
    grid[0, :, :5] = np.transpose(
        [
            [320, 20, 40, 20, 1, 0],  # In the padding.
            [np.nan, 300, 9, 9, 1, 0],
            [0, 140, 40, 20, np.nan, 0.75],
            [300, 300, 2, 2, 0.5, -3],
            [400, 300, 2, 2, 0.375, 0],
        ]
    )
    found = detect([grid], LETTERBOX, labels=["cat", "dog"], limit=2)
    assert found == [(1, 0.75, "dog", (0, 0, 40, 20)), (0, 0.5, "cat", (598, 318, 602, 322))]
    open_shape = npu.Descriptor(type=described(grid).type, shape=(None, 6, None))
    assert len(vision.detect([grid.tobytes()], [open_shape], LETTERBOX)) == 3
    assert detect([grid], LETTERBOX, boxes="normalized", threshold=0.4) == []


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1), (0, 2, 1, 3)])
def test_ssd_outputs_in_any_order(order):
    boxes = floats([[0.25, 0.5, 0.75, 1], [0, 0, 1, 1], [0, 0, 1, 1]])
    outputs = [boxes, floats([1, 0, 0]), floats([0.75, 0.25, 1]), floats(2)]
    for labels in (["cat", "dog"], ["???", "cat", "dog"]):
        found = detect([outputs[index] for index in order], labels=labels)
        assert found == [(1, 0.75, "dog", (50, 25, 100, 75))]


def test_ssd_with_anchors_is_torchvisions():
    torch = pytest.importorskip("torch")
    coder = pytest.importorskip("torchvision.models.detection._utils").BoxCoder((10, 10, 5, 5))
    random = np.random.default_rng(0)
    anchors = random.uniform([0.3, 0.3, 0.1, 0.1], [0.7, 0.7, 0.2, 0.2], (40, 4)).astype("f4")
    moves, logits = random.standard_normal((2, 1, 40, 4), "f4")
    found = detect([moves, logits], anchors=anchors, iou=1, threshold=0)

    centres, sizes = anchors[:, 1::-1], anchors[:, :1:-1]
    corners = torch.tensor(np.hstack([centres - sizes / 2, centres + sizes / 2]))
    expected = coder.decode_single(torch.tensor(moves[0][:, [1, 0, 3, 2]]), corners).numpy()
    best = logits[0, :, 1:].max(1)
    order = np.argsort(-best)
    assert [result.index for result in found] == list(logits[0, order, 1:].argmax(1))
    assert_allclose([result.score for result in found], 1 / (1 + np.exp(-best[order])), rtol=1e-5)
    assert_allclose([result.box for result in found], 100 * expected[order], atol=1e-3)


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ([np.zeros((1, 1000), "f4")], {}, r"unsupported: .* got f32\[1,1000\]"),
        ([np.zeros((1, 9, 4), "f4"), np.zeros((1, 9, 3), "f4")], {}, 'give the option "head"'),
        ([np.zeros((1, 40, 18710), "f4")], {}, "no head is known by those for 640x640"),
        ([np.zeros((1, 8400, 85), "f4")], {"head": "yolox"}, 'give the option "boxes"'),
        ([np.zeros((1, 10), "f4")], {"activation": "none"}, "with no boxes"),
        ([np.zeros((0, 84, 8400), "f4")], {}, "with no sample"),
        ([np.zeros((2, 84, 8400), "f4")], {}, "a transform for each"),
        ([np.full((1, 56, 8400), 17, "f4")], {}, "17 where a score"),
        ([np.zeros((1, 300, 6), "f4")], {}, "not recognized"),
        ([np.zeros((1, 64, 64), "f4")], {}, "not recognized"),
        (
            [np.zeros(shape, "f4") for shape in [(1, 9, 4), (1, 9), (1, 9), (1,)]],
            {"labels": ["thing"] * 11 + ["stop sign"] + ["thing"] * 68},
            "COCO's 80",
        ),
        ([crowd(8400, 3)], {"labels": ["cat"]}, "3 classes, got 1 label"),
        ([crowd(20, 3)], {"labels": "labels.txt"}, "a list of strings"),
        ([crowd(8400, 3)], {"threshold": 50}, "from 0 to 1"),
    ],
)
def test_detect_refusals(outputs, options, message):
    with pytest.raises(npu.Error, match=message):
        detect(outputs, LETTERBOX, **options)


def test_heads_with_yolov8s_grid_are_refused_unless_the_layout_is_given():
    random = np.random.default_rng(0)
    cards = random.uniform(0, 0.01, (1, 56, 8400)).astype("f4")
    cards[0, :5, 0] = 0.5
    assert len(detect([cards], LETTERBOX)) == 1

    pose, undecoded = cards.copy(), cards.copy()
    pose[0, 5::3], pose[0, 6::3] = random.random((2, 8400))
    undecoded[0, 2, 0] = -0.5
    oriented = cards[:, :20].copy()
    oriented[0, -1] = random.uniform(-np.pi / 4, 1.5, 8400)
    for output, layout, message in [
        (pose, "anchors_last", "a pose model"),
        (undecoded, "anchors_last", "YOLOX's before decoding"),
        (oriented, "anchors_last", "an oriented model"),
        (np.zeros((1, 8400, 85), "f4"), "anchors_first", "not recognized"),
        (np.zeros((1, 8400, 8), "f4"), "anchors_first", "not recognized"),
    ]:
        with pytest.raises(npu.UnsupportedError, match=message):
            detect([output], LETTERBOX)
        detect([output], LETTERBOX, layout=layout)
    assert len(detect([cards.transpose(0, 2, 1)], LETTERBOX, labels=["card"] * 52)) == 1


@pytest.mark.shared
@pytest.mark.parametrize("name", ["uint8_toco", "int8_perchannel"])
def test_mobilenet_names_photographs(name):
    graph = npu.load(model(f"mobilenet_v2_1.0_224_{name}"))
    labels = vision.labels(SHARED / "inputs/imagenet_labels.txt")
    for picture, expected in [("grace_hopper.bmp", "military uniform"), ("parrot.jpg", "macaw")]:
        tensor, _ = vision.prepare(SHARED / "inputs" / picture, graph.inputs[0])
        [scores] = graph.run([tensor])
        for names in (labels, labels[1:]):
            [best] = vision.top_k(scores, graph.outputs[0], 1, labels=names)
            assert best.label == expected
            assert 0.3 < best.score <= 1


@pytest.mark.shared
@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
def test_ssd_finds_the_person(fit):
    graph = npu.load(model(SSD))
    tensor, transform = vision.prepare(SHARED / "inputs/grace_hopper.bmp", graph.inputs[0], fit=fit)
    outputs = graph.run([tensor])
    for source in (model(SSD), SHARED / "inputs/coco_labels_90.txt"):
        found = vision.detect(outputs, graph.outputs, transform, labels=vision.labels(source))
        person = next(result for result in found if result.label == "person")
        assert_allclose(person.box, (0, 20, 512, 600), atol=40)
    with pytest.raises(npu.InvalidInputError, match="90 classes, got 70 labels"):
        vision.detect(outputs, graph.outputs, transform, labels=["thing"] * 70)


@pytest.mark.shared
def test_the_recorded_ssd_outputs():
    outputs = [np.load(model(SSD).with_name(f"output_{index}.npy")) for index in range(4)]
    boxes, classes, scores = (output[0] for output in outputs[:3])
    found = detect(outputs, threshold=0, iou=1)
    assert [result[:2] for result in found] == list(zip(classes, scores, strict=True))
    assert_allclose([r.box for r in found], 100 * boxes[:, [1, 0, 3, 2]].clip(0, 1), atol=1e-4)
