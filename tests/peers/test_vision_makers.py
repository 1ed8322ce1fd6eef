"""The other families, against their makers' post-processing."""

import cv2
import numpy as np
import pytest
import torch
import torchvision
import transformers
from ai_edge_litert import interpreter
from bench import published
from huggingface_hub import hf_hub_download
from pictures import PHOTOGRAPHS, SHARED, Found, assert_agree, needs_shared, ours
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


def litert(path, tensor):
    """On the reference kernels."""
    kernels = interpreter.OpResolverType.BUILTIN_REF
    peer = interpreter.Interpreter(str(path), experimental_op_resolver_type=kernels)
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], tensor)
    peer.invoke()
    return [peer.get_tensor(output["index"])[0] for output in peer.get_output_details()]


@pytest.mark.parametrize("is_cut", [False, True])
def test_ssd_is_tensorflows_post_processing(is_cut, record_property):
    path = SHARED / "models/ssd_mobilenet_v1_coco_uint8_postprocess/model.tflite"
    operators = npu.outline(path).operators
    offsets = next(each.name for each in operators if each.op == "CONCATENATION")
    graph = npu.load(path, **{"outputs": [operators[-2].name, offsets]} if is_cut else {})
    assert vision.describe(graph).head == ("ssd_anchors" if is_cut else "ssd")
    count = 0
    for picture in map(photograph, PHOTOGRAPHS):
        boxes, classes, scores, _ = litert(path, vision.prepare(picture, graph.inputs[0])[0])
        boxes = boxes[:, [1, 0, 3, 2]].clip(0, 1) * (picture.shape[1::-1] * 2)
        expected = [Found(*each) for each in zip(classes, scores, boxes, strict=True)]
        found = ours(vision.predict(graph, picture))
        count += assert_agree(found, expected, picture, record=record_property)
    assert count >= 8


@pytest.mark.parametrize("name", PHOTOGRAPHS[:3])
def test_movenet_gives_fractions_of_the_padded_square(name, record_property):
    path, picture = SHARED / "models/movenet_lightning_int8/model.tflite", photograph(name)
    graph, size = npu.load(path), np.array(picture.shape[1::-1])
    [[points]] = litert(path, vision.prepare(picture, graph.inputs[0])[0])
    expected = (points[:, 1::-1] * size.max() - (size.max() - size) / 2).clip(0, size)
    [person] = vision.predict(graph, picture, threshold=0).detections
    apart = (np.abs(np.array(person.keypoints)[:, :2] - expected) / size).max()
    record_property("keypoints", apart)
    assert apart <= 0.01


@pytest.mark.parametrize("name", PHOTOGRAPHS[:3])
def test_tensorflows_deeplab(name, record_property):
    path, picture = SHARED / "vision/deeplabv3_with_labels.tflite", photograph(name)
    small = np.float32(Image.fromarray(picture).resize((257, 257), Image.Resampling.BILINEAR))
    [scores] = litert(path, small[None] / 127.5 - 1)
    best = Image.fromarray(scores.argmax(2).astype("u1"))
    expected = np.asarray(best.resize(picture.shape[1::-1], Image.Resampling.NEAREST))
    prediction = vision.predict(npu.load(path), picture)
    record_property("pixels", (prediction.class_map == expected).mean())
    assert (prediction.class_map == expected).mean() > 0.995
    assert "person" in [each.label for each in prediction.segments]


def give_batch_norms_statistics(network, run):
    """An untrained network's features would otherwise fade to nothing."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1
    with torch.no_grad():
        run()
    network.eval()


@pytest.mark.parametrize(
    ("architecture", "first_class"),
    [
        ("ssdlite320_mobilenet_v3_large", 1),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", 1),
        ("retinanet_resnet50_fpn", 0),
        ("fcos_resnet50_fpn", 0),
    ],
)
def test_torchvisions_detectors(architecture, first_class, tmp_path):
    torch.manual_seed(0)
    options = {"weights_backbone": None, "num_classes": 3, "detections_per_img": 20}
    options |= {} if "ssd" in architecture else {"min_size": 96, "max_size": 96}
    network = torchvision.models.get_model(architecture, score_thresh=0, **options).eval()
    if "fcos" in architecture:
        # Its boxes would have no area.
        torch.nn.init.constant_(network.head.regression_head.bbox_reg.bias, 2)
    picture = np.asarray(Image.fromarray(photograph("bus.jpg")).resize((128, 128)))
    x = torch.tensor(picture).permute(2, 0, 1)[None] / 255
    give_batch_norms_statistics(network, lambda: network(torch.cat([x, x.flip(2)])))
    with torch.no_grad():
        [result] = network(x)
    boxes, scores, classes = (result[key].numpy() for key in ("boxes", "scores", "labels"))
    expected = [Found(*each) for each in zip(classes - first_class, scores, boxes, strict=True)]
    found = ours(vision.predict(exported(network, tmp_path / "m.onnx", x), picture, threshold=0))
    assert assert_agree(found, expected, picture, scores[10]) >= 5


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
    give_batch_norms_statistics(network, lambda: network(torch.cat([x, x.flip(2)])))
    with torch.no_grad():
        expected = network(x)["out"][0].argmax(0).numpy()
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
