"""Real models, quantized with the defaults, on photographs that they were not calibrated on."""

import random
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
from bench import published
from pictures import SHARED, needs_shared
from PIL import Image, ImageEnhance, ImageOps
from test_published import fetched

import npu
from npu import vision
from npu._agreement import Matches, match

pytestmark = needs_shared
BUNDLED = Path(skimage.data.data_dir)
CALIBRATED = [SHARED / "inputs" / name for name in ("bus.jpg", "grace_hopper.bmp", "sunflower.bmp")]
CALIBRATED += [
    BUNDLED / name for name in ("chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
]
UNSEEN = [
    SHARED / "inputs/person.jpg",
    SHARED / "inputs/parrot.jpg",
    BUNDLED / "astronaut.png",
    BUNDLED / "camera.png",
]


def views(paths, count):
    """Crops of each photograph, some mirrored, and some darker or brighter."""
    draw = random.Random(0).uniform
    for path in paths:
        picture = Image.open(path).convert("RGB")
        for number in range(count):
            shares = np.array([draw(0.6, 1), draw(0.6, 1)])
            corner = np.array([draw(0, 1), draw(0, 1)]) * (1 - shares)
            view = picture.crop((*corner * picture.size, *(corner + shares) * picture.size))
            view = ImageEnhance.Brightness(view).enhance(draw(0.7, 1.2))
            yield np.asarray(ImageOps.mirror(view) if number % 2 else view)


def answers(model, tmp_path, count, **options):
    print(npu.quantize_model(model, views(CALIBRATED, 16), tmp_path / "q.onnx", **options))
    onnxruntime.InferenceSession(tmp_path / "q.onnx")
    graphs = npu.load(model), npu.load(tmp_path / "q.onnx")
    return [
        [vision.predict(graph, each, **options) for graph in graphs]
        for each in views(UNSEEN, count)
    ]


def test_yolov8n_keeps_its_boxes(tmp_path):
    pairs = answers(SHARED / "models/yolov8n_640_float32/model.onnx", tmp_path, 50)
    matches = sum((match(a, b, 0.4) for a, b in pairs), Matches())
    print(matches)
    assert matches.count > 200 and matches.agreement >= 0.9


def test_resnet18_keeps_its_top_class(tmp_path):
    # Near ties decide it, so a few hundred pictures would leave two points to chance.
    pairs = answers(fetched(published.resnet18), tmp_path, 500, scaling="imagenet")
    same = np.mean([a.classes[0].index == b.classes[0].index for a, b in pairs])
    print(same)
    assert same >= 0.95
