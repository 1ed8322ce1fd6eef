"""The other families, against their makers' post-processing."""

import cv2
import numpy as np
import pytest
import torch
import torchvision
import transformers
from bench import published
from huggingface_hub import hf_hub_download
from pictures import SHARED, Found, assert_agree, needs_shared, ours
from PIL import Image

import npu
from npu import vision

pytestmark = needs_shared


def photograph(name):
    return vision.open(SHARED / "inputs" / name)


def exported(network, path, *examples, **options):
    torch.onnx.export(network.eval(), examples, path, dynamo=False, opset_version=17, **options)
    return npu.load(path)


@pytest.mark.parametrize("name", ["grace_hopper.bmp", "bus.jpg"])
def test_yunet_is_opencvs(name):
    path = SHARED / "models/yunet_n_320/model.onnx"
    picture = photograph(name)
    picture = np.ascontiguousarray(picture[300:700, :400]) if name == "bus.jpg" else picture
    scale = 320 / max(picture.shape)
    small = cv2.resize(picture[..., ::-1], [round(side * scale) for side in picture.shape[1::-1]])
    square = np.pad(small, [(0, 320 - side) for side in small.shape[:2]] + [(0, 0)])
    faces = cv2.FaceDetectorYN.create(str(path), "", (320, 320), 0.6).detect(square)[1]
    expected = [
        Found(0, face[14], np.r_[face[:2], face[:2] + face[2:4]] / scale)._replace(
            keypoints=np.c_[face[4:14].reshape(5, 2) / scale, np.ones(5)]
        )
        for face in faces
    ]
    assert assert_agree(ours(vision.predict(npu.load(path), picture)), expected, picture, 0.65) > 0


@pytest.fixture(scope="module")
def detr():
    try:
        return npu.load(published.detr())
    except published.UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", ["bus.jpg", "person.jpg"])
def test_detr_is_hugging_faces(detr, name, record_property):
    picture = photograph(name)
    processor = transformers.AutoImageProcessor.from_pretrained(published.DETR)
    with torch.no_grad():
        outputs = published.detr_network()(
            **processor(Image.fromarray(picture), return_tensors="pt")
        )
    [result] = processor.post_process_object_detection(outputs, 0.3, [picture.shape[:2]])
    size = picture.shape[1::-1] * 2
    expected = [
        Found(int(index), float(score), box.numpy().clip(0, size))
        for index, score, box in zip(
            result["labels"], result["scores"], result["boxes"], strict=True
        )
    ]
    labels = vision.labels(hf_hub_download(published.DETR, "config.json"))
    prediction = vision.predict(detr, picture, labels=labels, threshold=0.3)
    assert assert_agree(ours(prediction), expected, picture, record=record_property) >= 3
    assert "person" in [each.label for each in prediction.detections]


def test_torchvisions_deeplab(tmp_path):
    torch.manual_seed(0)
    network = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(
        weights_backbone=None, aux_loss=True
    )
    picture = np.asarray(Image.fromarray(photograph("bus.jpg")).resize((96, 128)))
    x = torchvision.transforms.functional.normalize(
        torch.tensor(picture).permute(2, 0, 1)[None] / 255,
        (0.485, 0.456, 0.406),
        (0.229, 0.224, 0.225),
    )
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network(torch.cat([x, x.flip(2)]))
        expected = network.eval()(x)["out"][0].argmax(0).numpy()
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    graph = exported(network, tmp_path / "m.onnx", x, input_names=["image"], dynamic_axes=axes)
    with pytest.raises(npu.InvalidArgumentError, match='"scaling"'):
        vision.predict(graph, picture)
    assert len(np.unique(expected)) > 3
    assert (vision.predict(graph, picture, scaling="imagenet").class_map == expected).mean() > 0.995


def test_a_classifier_and_its_features(tmp_path):
    try:
        graph = npu.load(published.resnet18())
    except published.UnavailableError as error:
        pytest.skip(str(error))
    assert (
        vision.predict(graph, photograph("parrot.jpg"), scaling="imagenet").classes[0].index == 88
    )
    network = torchvision.models.resnet18()
    network.fc = torch.nn.Identity()
    features = exported(network, tmp_path / "m.onnx", torch.zeros(1, 3, 64, 64))
    assert vision.predict(features, photograph("parrot.jpg"), scaling="0..1").embedding.shape == (
        512,
    )
