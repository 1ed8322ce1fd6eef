"""Non-max suppression, and the last stage of a single-shot detector."""

import contextlib

import numpy as np
import pytest
from flatbuffers import flexbuffers

import npu

from .generate import between, pick
from .harness import check, check_file
from .reference import Reference
from .writer import Model, Out, Quant


def suppression(boxes, scores, limit, overlap=0.5, least=0.0, sigma=None):
    """Version 5 if there is a sigma, and otherwise version 4."""
    model = Model()
    inputs = [model.input(np.float32(boxes)), model.input(np.float32(scores))]
    inputs += [model.constant(limit), model.constant(overlap), model.constant(least)]
    outputs = [Out(np.int32), Out(np.int32)]
    if sigma is not None:
        inputs.append(model.input(np.array(sigma, np.float32)))
        outputs.insert(1, Out(np.float32))
    model.outputs = model.op(f"NON_MAX_SUPPRESSION_V{len(inputs) - 1}", inputs, outputs)
    return model


@pytest.mark.parametrize("sigma", [None, 0.0, 0.5])
@pytest.mark.parametrize("case", range(10))
def test_suppression(rng, sigma, case):
    count = pick(rng, [1, 7, 60, 300])
    limits = between(rng, 1, 40), pick(rng, [0.1, 0.3, 0.6, 0.9]), pick(rng, [-1.0, 0.0, 0.5])
    check(suppression(rng.random([count, 4]), rng.random(count), *limits, sigma))


def test_suppression_keeps_a_flat_box_once_and_the_first_of_equals():
    boxes = [[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 2, 3], [5, 5, 6, 6]]
    model = suppression(boxes, [0.5, 0.5, 0.9, np.nan], 4)
    expected = [np.int32([2, 0, 0, 0]), np.array(2, np.int32)]
    check_file(model.serialize(), [model.samples], [expected])


def test_suppression_of_no_boxes():
    model = suppression(np.empty([0, 4]), [], 2)
    check_file(model.serialize(), [model.samples], [[np.int32([0, 0]), np.array(0, np.int32)]])


@pytest.mark.parametrize(
    ("scores", "limit", "sigma", "reason"),
    [
        ([1, 2, 3], 2, 0.0, r"^invalid model.*got \[2,4\] and \[3\]"),
        ([1, 2], -1, 0.0, "^invalid model.*its limit is -1"),
        ([1, 2], 2, -1.0, "^invalid input.*its sigma is -1"),
    ],
)
def test_bad_suppression(scores, limit, sigma, reason):
    model = suppression(np.ones([2, 4]), scores, limit, sigma=sigma)
    with pytest.raises(npu.Error, match=reason):
        npu.load(model.serialize()).run(model.samples)


OPTIONS = {
    "num_classes": 3,
    "max_detections": 10,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.0,
    "nms_iou_threshold": 0.5,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(rng, options, dtype=np.float32, boxes=20, columns=4, code_length=4):
    model = Model()

    def stored(real, scale, zero_point):
        if dtype == np.float32:
            return [np.float32(real)]
        return np.clip(real / scale + zero_point, 0, 255).astype(dtype), Quant(scale, zero_point)

    inputs = [
        model.input(*stored(rng.standard_normal([1, boxes, code_length]), 0.03, 120)),
        model.input(*stored(rng.random([1, boxes, columns]), 1 / 256, 0)),
        model.constant(*stored(rng.uniform(0.2, 0.8, [boxes, 4]), 0.004, 3)),
    ]
    outputs = [Out(np.float32)] * 4
    model.outputs = model.custom("TFLite_Detection_PostProcess", inputs, outputs, options)
    return model


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("case", range(16))
def test_detector(rng, dtype, by_class, case):
    classes = pick(rng, [1, 2, 5, 17, 90])
    # TensorFlow's order of equal classes within a detection is its sort's, so bytes list only one.
    listed = pick(rng, [1, 3]) if dtype == np.float32 else 1
    options = OPTIONS | {
        "num_classes": classes,
        "max_detections": between(rng, 1, 40),
        "max_classes_per_detection": listed,
        "detections_per_class": pick(rng, [1, 3, 100]),
        "use_regular_nms": by_class,
        "nms_score_threshold": pick(rng, [0.0, 0.5, 0.9375]),
        "nms_iou_threshold": pick(rng, [0.1, 0.3, 0.6]),
    }
    sizes = pick(rng, [1, 30, 400]), classes + case % 2, pick(rng, [4, 4, 7])
    model = detector(rng, options, dtype, *sizes)
    expected = Reference(model.serialize()).run(model.samples)
    # TensorFlow leaves the places that it does not fill as they were.
    place, count = np.arange(expected[1].size), expected[3][0]
    filled = place < count if by_class else (place // listed < count) & (place % listed < classes)
    for output in expected[:3]:
        output[0, ~filled] = 0
    check_file(model.serialize(), [model.samples], [expected], tolerance=1e-6)


@pytest.mark.parametrize("by_class", [False, True])
def test_detector_passes_over_scores_that_are_nan(rng, by_class):
    model = detector(rng, OPTIONS | {"use_regular_nms": by_class})
    model.samples[1][:] = np.nan
    model.samples[1][0, 7, 1] = 0.25
    _, classes, scores, count = npu.load(model.serialize()).run(model.samples)
    assert (count[0], classes[0, 0], scores[0, 0]) == (1, 0, 0.25)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"num_classes": 9}, r"its scores are \[1,20,4\]"),
        ({"num_classes": 0}, "number of classes is 0"),
        ({"num_classes": "three"}, "no number for num_classes"),
        ({"max_detections": -1}, "limit of detections is -1"),
        ({"max_detections": 1e30}, "its max_detections is"),
        ({"max_classes_per_detection": 0}, "for each detection is 0"),
        ({"use_regular_nms": True, "detections_per_class": 0}, "in a class is 0"),
        ({"nms_iou_threshold": 1.5}, r"overlap threshold is 1\.5"),
        ({"h_scale": 0.0}, "a scale of its box codes is 0"),
    ],
)
def test_bad_detector_options(rng, change, reason):
    with pytest.raises(npu.InvalidModelError, match=reason):
        npu.load(detector(rng, OPTIONS | change).serialize())


@pytest.mark.parametrize("options", [b"", b"\x01", b"\xff" * 40, bytes(flexbuffers.Dumps([1, 2]))])
def test_detector_options_must_be_a_map(rng, options):
    with pytest.raises(npu.InvalidModelError, match="not a sound FlexBuffer map"):
        npu.load(detector(rng, options).serialize())


def test_damaged_detector_options_are_refused_or_run(rng):
    sound = bytes(flexbuffers.Dumps(OPTIONS))
    ran = 0
    for at in range(len(sound)):
        damaged = bytearray(sound)
        damaged[at] ^= 1 << between(rng, 0, 7)
        model = detector(rng, bytes(damaged))
        with contextlib.suppress(npu.InvalidModelError, npu.LimitError):
            graph = npu.load(model.serialize())
            # A damaged limit can ask for gigabytes of zeros.
            if graph.outputs[0].size < 1 << 20:
                assert graph.run(model.samples)[3][0] <= 20
                ran += 1
    assert 0 < ran < len(sound)
