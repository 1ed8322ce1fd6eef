"""What is worked out about a model at load, and that every kind of graph has it."""

import contextlib
import dataclasses
import io
import json
import pickle
import subprocess
import sys
import zipfile

import delegates
import numpy as np
import pytest
from helpers import DATA, SHARED, same
from numpy.testing import assert_allclose
from PIL import Image
from vision_models import SETTINGS, Writer, vector, yolov8, yolox

import npu
from npu import vision

SEGMENTER = DATA / "segmenter.onnx"
DIGITS = DATA.parents[1] / "examples/digits.tflite"
# Twice the size of the models' input, with a blue quarter at the bottom left.
PICTURE = np.zeros((128, 128, 3), np.uint8)
PICTURE[64:, :64, 2] = 255


def facts(model):
    return {fact.name: fact.value for fact in vision.describe(model).facts}


def found_by(model, **options):
    [found] = vision.predict(npu.load(model), PICTURE, **options).detections
    return found


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_yolov8_with_its_metadata_or_without(task, normalized, transposed, stated):
    model = yolov8(task, normalized, transposed, **(SETTINGS | {"task": task} if stated else {}))
    assert facts(model)["task"] == task.replace("obb", "oriented")
    found = found_by(model)
    assert (found.index, found.label) == (1, "blue" if stated else None)
    assert_allclose(found.box, (0, 64, 64, 128), atol=1e-4)
    assert found.angle == (pytest.approx(np.pi / 4) if task == "obb" else None)
    assert found.keypoints == (((16, 80, 0.5), (48, 112, 0.5)) if task == "pose" else None)
    assert (found.mask is not None) == (task == "segment")
    if found.mask:
        assert (np.asarray(found.mask) != (PICTURE[..., 2] > 0)).sum() < 16


@pytest.mark.parametrize("decoded", [False, True])
def test_yolox_is_told_from_yolov8(decoded):
    assert facts(yolox(decoded))["boxes"] == ("pixels" if decoded else "offsets")
    found = found_by(yolox(decoded))
    assert (found.index, found.box) == (1, (0, 64, 64, 128))


def test_yolox_rounds_its_letterbox_down():
    _, transform = vision.prepare(PICTURE[:75], npu.load(yolox(True)).inputs[0])
    assert transform.scale_y * 75 == pytest.approx(37)


def test_the_example_saves_masks(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "photo.png")
    command = [sys.executable, DIGITS.with_name("masks.py"), SEGMENTER, "photo.png"]
    assert b"mask-0.png: blue" in subprocess.check_output(command, cwd=tmp_path)
    same(np.array(Image.open(tmp_path / "mask-0.png")), np.asarray(found_by(SEGMENTER).mask))


def test_each_fact_has_its_source():
    sources = {fact.name: fact.source for fact in vision.describe(SEGMENTER).facts}
    assert sources["fit"] == sources["labels"] == "Ultralytics' metadata"
    assert sources["head"] == sources["boxes"] == "the graph's structure"
    assert sources["iou"] == "the yolov8 family"


def test_options_override_what_is_known():
    graph = npu.load(SEGMENTER)
    _, transform = vision.prepare(PICTURE[:64], graph.inputs[0])
    assert (transform.scale_y, transform.offset_y) == (0.5, 16)
    tensor, transform = vision.prepare(
        PICTURE[:64], graph.inputs[0], fit="stretch", scaling="-1..1"
    )
    assert (transform.scale_y, tensor.min()) == (1, -1)
    assert found_by(SEGMENTER, order="bgr", labels=["a", "b"]).label == "a"
    assert found_by(SEGMENTER, masks=False).mask is None


@pytest.mark.parametrize(
    ("model", "task", "activation"),
    [
        (vector(10), "classify", "softmax"),
        (vector(1000), "classify", "softmax"),
        (vector(512, "Softmax"), "classify", "none"),
        (vector(1, "Sigmoid"), "classify", "none"),
        (vector(7, "LogSoftmax"), "classify", "softmax"),
        (vector(5, "Sigmoid"), "classify", "none"),
        (vector(1), None, "sigmoid"),
        (vector(4), None, "softmax"),
        (vector(4, "Sigmoid"), None, "none"),
        (vector(3, "Tanh"), None, None),
        (vector(512, "Relu"), "embed", None),
        (vector(512), None, "softmax"),
        (vector(32, "LpNormalization"), "embed", None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_classes_are_told_from_embeddings(model, task, activation):
    assert (facts(model).get("task"), facts(model).get("activation")) == (task, activation)


def with_ending(length, finish, **options):
    write = Writer(**options)
    pooled = write("GlobalAveragePool", write.cells(16, np.eye(3), np.zeros(3)))
    logits = write("Gemm", write("Flatten", pooled), np.ones((3, length)))
    return write.model(finish(write, logits))


@pytest.mark.parametrize("length", [32, 1000])
def test_an_embedding_of_any_length_is_known_by_its_name_or_its_norm(length):
    def named(write, x):
        write.nodes[-1].output[0] = "embedding"
        return "embedding"

    def normalized(write, x):
        norm = write("Clip", write("ReduceL2", x, axes=[1]), 1e-12)
        return write("Div", x, write("Expand", norm, write("Shape", x)))

    assert facts(with_ending(length, named))["task"] == "embed"
    assert facts(with_ending(length, normalized))["task"] == "embed"


def test_labels_for_each_value_make_an_embedding_classes():
    graph = npu.load(vector(100, "Relu"))
    labels = [f"class {index}" for index in range(100)]
    [best] = vision.predict(graph, PICTURE, labels=labels, k=1, scaling="0..1").classes
    assert best.label == "class 99"
    for dark in (PICTURE, PICTURE * 0):
        classes = vision.predict(graph, dark, task="classify", k=100, scaling="0..1").classes
        assert sum(each.score for each in classes) == pytest.approx(1)


def test_a_box_regressor_is_not_called_classes():
    graph = npu.load(vector(4))
    with pytest.raises(npu.UnsupportedError, match='such as a box; give the option "task"'):
        vision.predict(graph, PICTURE, scaling="0..1")
    assert vision.predict(graph, PICTURE, labels=list("abcd"), scaling="0..1").task == "classify"


@pytest.mark.parametrize(
    ("features", "length", "task"),
    [(512, 100, "classify"), (512, 96, None), (512, 555, None), (64, 512, "embed")],
)
def test_pooled_logits_are_told_from_pooled_features(features, length, task):
    write = Writer()
    x = write.cells(16, np.zeros((features, 3)), np.zeros(features))
    x = write("Conv", x, np.zeros((length, features, 1, 1)), np.linspace(0, 1, length))
    graph = npu.load(write.model(write("Flatten", write("GlobalAveragePool", write("Relu", x)))))
    assert vision.describe(graph).task == task
    best = vision.predict(graph, PICTURE, task="classify", scaling="0..1").classes[0]
    assert best.score == pytest.approx(np.e / np.exp(np.linspace(0, 1, length)).sum())


@pytest.mark.parametrize("activation", ["Softmax", "Sigmoid"])
@pytest.mark.parametrize("way", ["halved", "weighted", "mean", "summed"])
def test_an_ensembles_mean_is_still_probabilities(way, activation):
    def finish(write, x):
        a, b = write(activation, x), write(activation, write("Mul", x, 2.0))
        stack = write("Concat", a, b, axis=0)
        return {
            "halved": lambda: write("Div", write("Add", a, b), 2.0),
            "weighted": lambda: write("Add", write("Mul", 0.7, a), write("Mul", b, 0.3)),
            "mean": lambda: write("ReduceMean", stack, axes=[0]),
            "summed": lambda: write("Mul", write("ReduceSum", stack, [0]), 0.5),
        }[way]()

    known = facts(with_ending(77, finish))
    assert (known["task"], known["activation"]) == ("classify", "none")


def test_logits_beside_their_features():
    write = Writer()
    features = write(
        "Flatten", write("GlobalAveragePool", write.cells(16, np.ones((64, 3)), [0] * 64))
    )
    graph = npu.load(write.model(features, write("Gemm", features, np.zeros((64, 10)))))
    assert vision.predict(graph, PICTURE, scaling="0..1").classes[0].score == pytest.approx(0.1)
    with pytest.raises(npu.UnsupportedError, match="is an embedding"):
        vision.top_k(np.zeros((1, 64), "f4"), graph.outputs[0])


def test_the_numbers_of_classes_are_not_read_as_scores():
    def best(write, x):
        return write("Cast", write("ArgMax", x, axis=1), to=1)

    def top_five(write, x):
        write("TopK", x, [5])
        write.nodes[-1].output.append("indices")
        return write("Cast", "indices", to=1)

    for finish in (best, top_five):
        with pytest.raises(npu.UnsupportedError, match="own choice of classes"):
            vision.predict(npu.load(with_ending(10, finish)), PICTURE, scaling="0..1")


@pytest.mark.parametrize("length", [10, 512])
def test_a_classifier_of_any_size_asks_for_the_one_it_was_trained_on(length):
    [image] = npu.load(vector(length, shape=(1, 3, None, None))).inputs
    with pytest.raises(npu.InvalidArgumentError, match='give the option "size"'):
        vision.prepare(PICTURE, image, scaling="0..1")
    assert vision.prepare(PICTURE, image, scaling="0..1", size=(32, 48))[0].shape == (1, 3, 48, 32)


@pytest.mark.parametrize(
    ("means", "blue"), [((103.939, 116.779, 123.68), 0), ((123.68, 116.779, 103.939), 2)]
)
def test_the_means_that_a_graph_subtracts_show_its_channel_order(means, blue):
    [image] = npu.load(vector(10, first=("Sub", np.reshape(means, (3, 1, 1))))).inputs
    assert vision.prepare(PICTURE, image)[0][0, :, -1, 0].argmax() == blue


def test_ultralytics_stretches_for_a_classifier_that_is_not_square():
    def fit_of(size):
        write = Writer()
        scores = write("Flatten", write.cells(64, np.ones((2, 3)), np.zeros(2)))
        return facts(write.model(scores, **SETTINGS | {"task": "classify", "imgsz": size}))["fit"]

    assert (fit_of("[64, 64]"), fit_of("[64, 96]")) == ("crop", "stretch")


def test_an_export_with_nms_takes_no_more_pictures_than_it_was_made_for():
    stated = SETTINGS | {"task": "detect", "batch": "2", "args": "{'nms': True}"}
    [image] = npu.load(yolov8(shape=(None, 3, 64, 64), **stated)).inputs
    assert len(vision.prepare([PICTURE] * 2, image)[0]) == 2
    with pytest.raises(npu.InvalidArgumentError, match="exported for 2 pictures"):
        vision.prepare([PICTURE] * 3, image)


def test_logits_get_their_softmax_whatever_their_values():
    graph = npu.load(vector(10))
    tensor, _ = vision.prepare(PICTURE * 0, graph.inputs[0], scaling="0..1")
    assert vision.top_k(graph.run([tensor])[0], graph.outputs[0])[0].score == pytest.approx(0.1)


def test_what_cannot_be_known_names_its_option():
    graph = npu.load(vector(512))
    with pytest.raises(npu.UnsupportedError, match='give the option "task"'):
        vision.predict(graph, PICTURE)
    with pytest.raises(npu.InvalidArgumentError, match='give the option "scaling"'):
        vision.predict(graph, PICTURE, task="embed")
    assert vision.predict(graph, PICTURE, labels=["a"] * 512, scaling="0..1").task == "classify"
    assert vision.predict(graph, PICTURE, task="embed", scaling="0..1").embedding.shape == (512,)
    assert len(vision.predict(graph, PICTURE, task="classify", scaling="0..1").classes) == 5
    with pytest.raises(npu.UnsupportedError, match="is an embedding"):
        vision.top_k(np.zeros((1, 512), "f4"), npu.load(vector(512, "Relu")).outputs[0])


@pytest.mark.parametrize("ending", [None, "Softmax"])
def test_a_grid_with_the_right_count_and_no_boxes_is_refused(ending):
    write = Writer()
    grid = write.steady(*range(9))
    model = vision.describe(write.model(write(ending, grid, axis=1) if ending else grid))
    assert model.task is None and "no known head gives f32[1,9,84]" in model.reason


@pytest.mark.parametrize(
    ("first", "scaling"),
    [
        (("Div", 255.0), "0..255"),
        (("Mul", 1 / 127.5), "0..255"),
        (("Sub", np.reshape([123.7, 116.3, 103.5], (3, 1, 1))), "0..255"),
        (("Sub", np.reshape([0.485, 0.456, 0.406], (3, 1, 1))), "0..1"),
        (("Sub", 0.5), "0..1"),
        (("Mul", 0.3), None),
    ],
)
def test_a_graph_that_scales_its_own_pixels(first, scaling):
    assert facts(vector(10, first=first)).get("scaling") == scaling


def test_a_map_of_logits_is_told_from_features_and_pictures():
    def task_of(stride, channels):
        write = Writer()
        layers = [write.cells(stride, np.ones((channels, 3)), np.zeros(channels)) for _ in range(2)]
        return facts(write.model(write("Add", *layers))).get("task")

    assert (task_of(1, 5), task_of(1, 3), task_of(4, 17)) == ("semantic", None, None)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_map_that_is_resized_at_the_end(channels):
    """Its logits lie from 0 to 1. One channel might be depths."""
    write = Writer()
    cells = write.cells(8, np.zeros((channels, 3)), [0.1, 0.2, 0.3][-channels:])
    graph = npu.load(write.model(write("Resize", cells, "", [1.0, 1, 8, 8], mode="linear")))
    options = {"task": "semantic"} if channels == 1 else {}
    [segment] = vision.predict(graph, PICTURE, scaling="0..1", **options).segments
    assert segment.index == (1 if channels == 1 else 2)
    assert channels == 3 or '"task" (semantic)' in vision.describe(graph).reason


def test_open_axes_are_filled_and_rounded_to_the_stride():
    write = Writer([None] * 4)
    convolved = write("Conv", "image", np.ones((5, 3, 16, 16)), strides=[16, 16])
    graph = npu.load(write.model(write("Softmax", convolved, axis=1)))
    tensor, _ = vision.prepare(np.zeros((100, 250), "u1"), graph.inputs[0], scaling="0..1")
    assert tensor.shape == (1, 3, 96, 256)
    tensor, _ = vision.prepare(np.zeros((100, 250), "u1"), graph.inputs[0], head="yolov8")
    assert tensor.shape == (1, 3, 256, 640)


def test_a_fixed_batch_takes_one_picture_or_several():
    graph = npu.load(yolov8("segment", shape=(3, 3, 64, 64)))
    assert [each.index for each in vision.predict(graph, PICTURE).detections] == [1]
    tensor, transforms = vision.prepare([PICTURE[..., ::-1], PICTURE[::2, ::2]], graph.inputs[0])
    [red], [blue] = vision.detect(graph.run([tensor]), graph.outputs, transforms)
    assert (red.index, red.box) == (0, (0, 64, 64, 128))
    assert (blue.index, blue.box, blue.mask.size) == (1, (0, 32, 32, 64), (64, 64))


@pytest.mark.parametrize(
    "load",
    [
        lambda: npu.load(SEGMENTER.read_bytes()),
        lambda: npu.load(SEGMENTER, isolated=True),
        lambda: pickle.loads(pickle.dumps(npu.load(SEGMENTER))),
        lambda: npu.load("absent.cix", fallback=SEGMENTER, environment={"NPU_NOE_LIBRARY": "none"}),
    ],
)
def test_every_kind_of_graph_knows_the_same(load):
    graph = load()
    assert vision.describe(graph) == vision.describe(npu.outline(SEGMENTER))
    [found] = vision.predict(graph, PICTURE).detections
    assert found == found_by(SEGMENTER)
    same(pickle.loads(pickle.dumps(found)).mask.pixels, found_by(SEGMENTER).mask.pixels)


def test_a_delegated_graph():
    graph = npu.load(DIGITS, device=f"delegate:{delegates.library()}")
    assert vision.describe(graph) == vision.describe(DIGITS)
    assert vision.predict(graph, DIGITS.with_name("digits") / "7.pgm").classes[0].index == 7


def test_a_cix_knows_what_its_fallback_does(noe):
    """Its input has a scale of 1/100, so 0 to 1 must not be spread over the type."""
    ports = "input 0 3 12288 100 0", "output 1 11 2048 1 0", "output 2 11 2688 1 0"
    graph = npu.load(noe.cix(*ports), fallback=SEGMENTER)
    assert graph.device == "noe" and vision.describe(graph) == vision.describe(SEGMENTER)
    tensor, _ = vision.prepare(PICTURE, graph.inputs[0])
    assert (tensor.shape, tensor.min(), tensor.max()) == ((1, 3, 64, 64), 0, 100)
    assert vision.predict(graph, PICTURE * 0).task == "segment"


def test_a_cix_alone_takes_options(noe):
    graph = npu.load(noe.cix("input 0 11 49152 1 0 x 1 3 64 64", "output 1 11 2016 1 0 y 1 6 84"))
    assert vision.describe(graph).task is None
    assert vision.predict(graph, PICTURE * 0, head="yolov8", boxes="pixels").detections == []


@pytest.mark.parametrize(
    "properties",
    [
        {"names": "{0: 'red', 1: "},
        {"names": "[" * 100_000},
        {"names": "{99999999999: 'red'}"},
        {"names": "{0: 'only one'}", "task": ""},
        {"stride": "-1", "imgsz": "[0, 1e99]", "kpt_shape": "[[]]", "args": "\\"},
        {"imgsz": "(32768, 32768)"},
    ],
    ids=range(6),
)
def test_a_model_with_damaged_metadata_still_answers(properties):
    model = yolov8(**SETTINGS | {"task": "detect"} | properties)
    assert found_by(model).box == (0, 64, 64, 128)
    assert (vision.describe(model).problem is not None) == ("names" in properties)


def test_metadata_that_contradicts_the_outputs_is_refused():
    for task in ("pose", "classify", "depth"):
        model = vision.describe(yolov8(**SETTINGS | {"task": task, "kpt_shape": "[17, 3]"}))
        assert model.task is None and f'the task "{task}"' in model.reason


@pytest.mark.parametrize("name", ["metadata.json", "temp_meta.txt"])
def test_no_damage_to_an_archive_stops_a_load(name):
    file, seven = io.BytesIO(DIGITS.read_bytes()), DIGITS.with_name("digits") / "7.pgm"
    settings = {"task": "classify", "stride": 1, "names": dict(enumerate("abcdefghij"))}
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, json.dumps(settings) if "json" in name else str(settings))
    model, labels = bytearray(file.getvalue()), set()
    for place in range(DIGITS.stat().st_size, len(model)):
        model[place] ^= 1 << place % 8
        labels.add(vision.predict(npu.load(model), seven).classes[0][::2])
        model[place] ^= 1 << place % 8
    assert labels == {(7, "h"), (7, None)}


def test_a_constant_that_is_too_short_is_not_read():
    model = delegates.Model()
    image = model.input(np.zeros([1, 4, 4, 3], np.float32))
    moved = model.op(
        "TRANSPOSE", [image, model.constant(np.int32([0, 2, 1, 3]))], delegates.Out(np.float32)
    )
    model.outputs = [
        model.op(
            "FULLY_CONNECTED",
            [moved, model.constant(np.ones((2, 48), "f4"))],
            delegates.Out(np.float32),
        )
    ]
    permutation = np.int32([0, 2, 1, 3]).tobytes()
    sound = model.serialize()
    assert vision.describe(sound).get("length") == "2"
    short = sound.replace(np.int32(16).tobytes() + permutation, np.int32(4).tobytes() + permutation)
    assert "but holds 4 bytes" in vision.describe(short).reason


def test_any_bytes_in_a_descriptor_are_survived():
    graph, random = npu.load(SEGMENTER), np.random.default_rng(0)
    tensor, transform = vision.prepare(PICTURE, graph.inputs[0])
    outputs, answered = graph.run([tensor]), 0
    for _ in range(500):
        known = np.frombuffer(graph.inputs[0].vision, np.uint8).copy()
        known[random.integers(len(known), size=3)] = random.choice(list(b"\0\xff-9,."), 3)
        spoilt = {"vision": known[: random.integers(len(known) * 3)].tobytes()}
        with contextlib.suppress(npu.InvalidArgumentError, npu.UnsupportedError):
            vision.prepare(PICTURE, dataclasses.replace(graph.inputs[0], **spoilt))
            descriptors = [dataclasses.replace(each, **spoilt) for each in graph.outputs]
            answered += len(vision.detect(outputs, descriptors, transform))
    assert answered > 100


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yolov5n_640_int8", {"head": "yolov5", "classes": "80", "boxes": "normalized"}),
        ("yolov8n_pose_256_int8", {"task": "pose", "keypoints": "17,3", "fit": "letterbox"}),
        ("shufflenet_v2_int8", {"scaling": "imagenet", "activation": "softmax"}),
        ("mnist_cntk", {"task": "classify", "activation": "softmax"}),
        ("squeezenet_fp16", {"task": "classify", "scaling": None}),
        ("deeplabv3_257_float32", {"task": "semantic", "scaling": None}),
        ("mediapipe_selfie_segmentation_fp16", {"task": "semantic"}),
        ("mediapipe_hand_landmark_lite_fp16", {"task": None}),
        ("fastestdet", {"task": None}),
        ("super_resolution", {"task": None}),
        ("yamnet_waveform", {"task": None, "labels": "521"}),
    ],
)
def test_real_models_by_their_structure(name, expected):
    known = facts(next((SHARED / "models" / name).glob("model.*")))
    assert {key: known.get(key) for key in expected} == expected


@pytest.mark.shared
def test_stated_scalings():
    graph = npu.load(SHARED / "vision/mobilenet_v1_float_with_metadata.tflite")
    assert vision.prepare(PICTURE, graph.inputs[0])[0].min() == -1
    # This one states the pair of its float original, which would saturate its 8 bits.
    path = SHARED / "vision/automl_flowers_uint8.tflite"
    for options in ({}, {"mean": vision.metadata(path).mean, "std": vision.metadata(path).std}):
        prediction = vision.predict(npu.load(path), SHARED / "inputs/sunflower.bmp", **options)
        assert prediction.classes[0].label == "sunflowers"
