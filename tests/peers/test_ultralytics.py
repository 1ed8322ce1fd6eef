"""`predict` with no options, against Ultralytics' own predictor."""

import functools
import json
import shutil
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import ultralytics
from ai_edge_litert import interpreter
from pictures import PHOTOGRAPHS, SHARED, Found, assert_agree, needs_shared, ours
from PIL import Image
from ultralytics.data.augment import LetterBox

import npu
from npu import vision

ultralytics.settings.update({"sync": False})
onnxruntime.disable_telemetry_events()
pytestmark = needs_shared

TRAINED = [
    "models/yolov8n_640_float32/model.onnx",
    "models/yolov8n_640_int8/model.tflite",
    "models/yolo11n_416_int8/model.tflite",
    "vision/yolov8n_640_dynamic_int8.onnx",
    "vision/yolov8n_320_dynamic_range.tflite",
    "vision/yolo11n_seg_320_dynamic_range.tflite",
    "vision/yolo26n_end_to_end.tflite",
]


def theirs(result):
    if result.obb is not None:
        return [
            Found(
                int(index), score, np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]), angle=r
            )
            for x, y, w, h, r, score, index in result.obb.data.tolist()
        ]
    return [
        Found(
            int(row[5]),
            row[4],
            np.array(row[:4]),
            None if result.masks is None else result.masks.data[at].numpy() > 0,
            None if result.keypoints is None else result.keypoints.data[at].numpy(),
        )
        for at, row in enumerate(result.boxes.data.tolist())
    ]


def their_result(peer, picture, **options):
    bgr = np.ascontiguousarray(picture[..., ::-1])
    return peer.predict(bgr, retina_masks=True, verbose=False, **options)[0]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    @functools.cache
    def load(name):
        graph, path = npu.load(SHARED / name), SHARED / name
        if "end_to_end" in name:
            # It is older than this key, without which the predictor reads its rows as anchors.
            path = shutil.copyfile(path, tmp_path_factory.mktemp("keyed") / "model.tflite")
            with zipfile.ZipFile(path, "a") as archive:
                settings = json.loads(archive.read("metadata.json")) | {"end2end": True}
                archive.filelist.clear()
                archive.writestr("metadata.json", json.dumps(settings))
        return graph, ultralytics.YOLO(path, task=vision.describe(graph).task)

    return load


def running_on(graph):
    class Interpreter(interpreter.Interpreter):
        def set_tensor(self, index, value):
            indices = [output["index"] for output in self.get_output_details()]
            self.results = dict(zip(indices, graph.run([value.copy()]), strict=True))

        def invoke(self):
            pass

        def get_tensor(self, index):
            return self.results[index]

    return Interpreter


@pytest.mark.parametrize("photograph", PHOTOGRAPHS)
@pytest.mark.parametrize("name", TRAINED)
def test_trained_models(name, photograph, both, record_property, monkeypatch):
    graph, peer = both(name)
    if "seg" in name:
        # LiteRT reads memory that it has not written in this model, and often gives NaN.
        monkeypatch.setattr(interpreter, "Interpreter", running_on(graph))
    picture = vision.open(SHARED / "inputs" / photograph)
    prediction, result = vision.predict(graph, picture), their_result(peer, picture)
    count = assert_agree(ours(prediction), theirs(result), picture, record=record_property)
    assert count >= (3 if photograph == "bus.jpg" else 0)
    assert all(each.label == result.names[each.index] for each in prediction.detections)


@pytest.mark.parametrize("name", ["yolov8n_640_int8", "yolo11n_416_int8"])
def test_an_s8_model_gets_the_predictors_bytes(name, monkeypatch):
    fed = []
    set_tensor = interpreter.Interpreter.set_tensor
    monkeypatch.setattr(
        interpreter.Interpreter,
        "set_tensor",
        lambda self, index, value: (fed.append(value), set_tensor(self, index, value)),
    )
    path, picture = (
        SHARED / "models" / name / "model.tflite",
        vision.open(SHARED / "inputs/bus.jpg"),
    )
    their_result(ultralytics.YOLO(path, task="detect"), picture)
    np.testing.assert_array_equal(vision.prepare(picture, npu.load(path).inputs[0])[0], fed[-1])


def export(architecture, folder, picture, **options):
    """Untrained, but with features that vary over the picture, and a few scores that pass."""
    torch.manual_seed(0)
    kind = ultralytics.RTDETR if "rtdetr" in architecture else ultralytics.YOLO
    peer = kind(f"{architecture}.yaml")
    network = peer.model.train()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    head = network.model[-1]
    last_layers = [
        branch[-1] for name in ("cv3", "one2one_cv3") for branch in getattr(head, name, None) or []
    ]

    def spread_scores(layer, _, logits):
        best = (logits[0] - layer.bias[:, None, None]).amax(0)
        gain = 3 / (best.max() - best.quantile(0.9))
        layer.weight *= gain
        layer.bias[:] = -gain * best.quantile(0.9) - 1

    bars = 4 if options.get("dynamic") or options.get("imgsz") == (160, 128) else 20
    padded = np.pad(picture, [(0, 0), (bars, bars), (0, 0)], constant_values=114)
    x = torch.tensor(np.stack([padded, padded[::-1]])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        network(x)
        hooks = [layer.register_forward_hook(spread_scores) for layer in last_layers]
        network.eval()(x)
    for hook in hooks:
        hook.remove()
    network.pt_path = str(folder / f"{architecture}.pt")
    return kind, peer.export(format="onnx", **{"imgsz": 160, "verbose": False} | options)


@pytest.fixture(scope="module")
def small_picture():
    """It needs no resizing, whose rounding an untrained network would magnify."""
    return np.asarray(Image.open(SHARED / "inputs/bus.jpg").resize((120, 160)))


@pytest.mark.parametrize(
    ("architecture", "options", "head", "task"),
    [
        ("yolov8n-obb", {}, "yolov8", "oriented"),
        ("yolo11n-pose", {"simplify": False}, "yolov8", "pose"),
        ("yolo11n-pose", {"dynamic": True}, "yolov8", "pose"),
        ("yolov8n-seg", {"dynamic": True, "simplify": False}, "yolov8", "segment"),
        ("yolov8n-seg", {"imgsz": (160, 128), "batch": 2}, "yolov8", "segment"),
        ("yolov8n-p2", {"opset": 12}, "yolov8", "detect"),
        ("yolov10n", {"nms": False}, "finished", "detect"),
        ("yolo26n", {}, "yolov8", "detect"),
        ("yolo26n-seg", {"nms": False}, "finished", "segment"),
        ("yolo26n-pose", {"nms": False, "dynamic": True}, "finished", "pose"),
        ("yolo26n-obb", {"nms": False}, "finished", "oriented"),
        ("yolov8n", {"nms": True}, "finished", "detect"),
        ("yolov8n-seg", {"nms": True}, "finished", "segment"),
        ("yolov8n-pose", {"nms": True, "dynamic": True}, "finished", "pose"),
    ],
)
def test_exported_architectures(architecture, options, head, task, small_picture, tmp_path):
    kind, path = export(architecture, tmp_path, small_picture, **options)
    graph = npu.load(path)
    model = vision.describe(graph)
    assert (model.head, model.task) == (head, task), model.reason
    found = ours(vision.predict(graph, small_picture))
    peer, batch = kind(path, task=task.replace("oriented", "obb")), options.get("batch", 1)
    bgr = np.ascontiguousarray(small_picture[..., ::-1])
    size = options.get("imgsz", 160)
    expected = theirs(peer.predict([bgr] * batch, imgsz=size, retina_masks=True, verbose=False)[0])
    # It keeps boxes that lie wholly in the bars.
    expected = [each for each in expected if (each.box[2:] > each.box[:2]).all()]
    assert assert_agree(found, expected, small_picture) > 0

    stripped = onnx.load(path)
    del stripped.metadata_props[:]
    graph = npu.load(stripped.SerializeToString())
    if (head, task) == ("finished", "oriented"):
        assert vision.describe(graph).task is None
        return
    assert vision.describe(graph).task == task, vision.describe(graph).reason
    sized = {"size": (128, 160)} if options.get("dynamic") else {}
    assert_agree(ours(vision.predict(graph, small_picture, **sized)), found, small_picture)


def taking_floats(kernels):
    """For the predictor, which feeds no u8 and reads no YOLOv5: its rows become YOLOv8's."""

    class Interpreter(interpreter.Interpreter):
        def __init__(self, path, **options):
            super().__init__(path, experimental_op_resolver_type=kernels, **options)

        def set_tensor(self, index, value):
            super().set_tensor(index, np.rint(value * 255).astype("u1"))

        def get_tensor(self, index):
            rows = super().get_tensor(index)
            if rows.dtype != np.uint8:
                return rows
            scale, zero_point = self.get_output_details()[0]["quantization"]
            rows = (rows.astype("f4") - zero_point) * scale
            return np.dstack([rows[..., :4], rows[..., 4:5] * rows[..., 5:]]).transpose(0, 2, 1)

    return Interpreter


def with_metadata(name, folder):
    is_pose = "pose" in name
    path = shutil.copyfile(SHARED / "models" / name / "model.tflite", folder / "model.tflite")
    settings = {"stride": 32, "batch": 1, "imgsz": [256 if is_pose else 640] * 2}
    settings |= {"names": {index: str(index) for index in range(1 if is_pose else 80)}}
    settings |= {"task": "pose", "kpt_shape": [17, 3]} if is_pose else {"task": "detect"}
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("metadata.json", json.dumps(settings))
    return ultralytics.YOLO(path, task=settings["task"])


@pytest.mark.parametrize(
    ("name", "iou"), [("yolov5n_640_int8", 0.45), ("yolov8n_pose_256_int8", 0.7)]
)
def test_trained_models_with_no_metadata(name, iou, tmp_path, record_property, monkeypatch):
    """On the reference kernels. LiteRT's others round differently, which 8-bit outputs magnify."""
    kernels = interpreter.OpResolverType.BUILTIN_REF
    monkeypatch.setattr(interpreter, "Interpreter", taking_floats(kernels))
    graph, peer = npu.load(SHARED / "models" / name / "model.tflite"), with_metadata(name, tmp_path)
    count = 0
    for photograph in PHOTOGRAPHS:
        picture = vision.open(SHARED / "inputs" / photograph)
        expected = theirs(their_result(peer, picture, iou=iou))
        found = ours(vision.predict(graph, picture))
        count += assert_agree(found, expected, picture, record=record_property)
    assert count >= 5


@pytest.mark.parametrize("seed", range(20))
def test_the_letterbox_has_its_bytes(seed):
    random = np.random.default_rng(seed)
    height, width, side = random.integers(8, 1500 if seed % 2 else 100, 3).tolist()
    picture = random.integers(0, 256, (height, width, 3), np.uint8)
    tensor, _ = vision.prepare(
        picture, npu.Descriptor(type="u8", shape=(side, side, 3)), head="yolov8"
    )
    np.testing.assert_array_equal(tensor, LetterBox((side, side))(image=picture))


def test_rt_detr(small_picture, tmp_path):
    picture = np.asarray(Image.fromarray(small_picture).resize((160, 160)))
    kind, path = export("yolov8n-rtdetr", tmp_path, small_picture, opset=17)
    result = their_result(kind(path), picture, imgsz=160, conf=0)
    sure = float(result.boxes.conf[20])
    expected = [each._replace(box=each.box.clip(0, 160)) for each in theirs(result)]
    found = ours(vision.predict(npu.load(path), picture, threshold=0))
    assert assert_agree(found, expected, picture, sure) > 0


def test_a_classifier(small_picture, tmp_path):
    _, path = export("yolo11n-cls", tmp_path, small_picture, imgsz=96)
    picture = small_picture[:128, :96]
    expected = their_result(ultralytics.YOLO(path, task="classify"), picture, imgsz=96).probs
    best = vision.predict(npu.load(path), picture).classes[0]
    assert (best.index, best.score) == (
        expected.top1,
        pytest.approx(float(expected.top1conf), rel=1e-3),
    )
