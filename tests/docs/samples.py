"""Makes the files that the manual's examples name."""

import shutil
import zipfile

import numpy as np
import onnx
from ai_edge_litert import interpreter as litert
from PIL import Image

from ..oracle.writer import Model, Out, Quant
from .pages import ROOT

DIGITS = ROOT / "examples/digits.tflite"
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
COPIES = {
    "model.tflite": DIGITS,
    "net.nir": ROOT / "examples/nir_sample.nir",
    "yolo-seg.onnx": ROOT / "tests/data/segmenter.onnx",
    "decoder.onnx": ROOT / "tests/data/decoder.onnx",
    "model.cix": ROOT / "tests/noe/double.cix",
    "model.onnx": ROOT / "tests/noe/double.onnx",
} | {path.name: path for path in ROOT.glob("tests/data/*.tflite")}

FLOAT_DIGITS = """
<ir_version: 8, opset_import: ["": 17]>
digits (float[N, 8, 8, 1] image) => (float[N, 10] scores) {
    planes = Transpose<perm = [0, 3, 1, 2]>(image)
    conv = Conv<pads = [1, 1, 1, 1]>(planes, w0, b0)
    edges = Relu(conv)
    depthwise = Conv<pads = [1, 1, 1, 1], group = 16>(edges, w1, b1)
    strokes = Relu(depthwise)
    pointwise = Conv(strokes, w2, b2)
    features = Relu(pointwise)
    pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(features)
    pixels = Transpose<perm = [0, 2, 3, 1]>(pool)
    flat = Flatten(pixels)
    logits = Gemm<transB = 1>(flat, w3, b3)
    scores = Softmax(logits)
}"""


def write_float_digits(path):
    """The digits model, with its weights as real values."""
    source = litert.Interpreter(str(DIGITS))
    tensors = source.get_tensor_details()

    def real(index):
        values, quantization = source.get_tensor(index), tensors[index]["quantization_parameters"]
        shape = [1] * values.ndim
        shape[quantization["quantized_dimension"]] = -1
        return np.float32(values * quantization["scales"].reshape(shape))

    model = onnx.parser.parse_model(FLOAT_DIGITS)
    layers = [op["inputs"] for op in source._get_ops_details() if len(op["inputs"]) == 3]
    orders = [(0, 3, 1, 2), (3, 0, 1, 2), (0, 3, 1, 2), (0, 1)]
    for n, ((_, weights, bias), order) in enumerate(zip(layers, orders, strict=True)):
        for name, values in [(f"w{n}", real(weights).transpose(order)), (f"b{n}", real(bias))]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)


def write_detector(path):
    """It has an SSD's ports and labels, and finds the same two boxes in any picture."""
    model = Model()
    model.input(np.zeros([1, 32, 32, 3], np.uint8), Quant(1 / 128, 128), "image")
    offsets = model.constant(np.zeros([1, 2, 4], np.float32))
    scores = model.constant([[[0, 0.75, 0], [0, 0, 0.625]]])
    anchors = model.constant([[0.5, 0.25, 0.75, 0.25], [0.75, 0.75, 0.25, 0.25]])
    options = {
        "num_classes": 2,
        "max_detections": 10,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.5,
    } | {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    model.outputs = model.custom(
        "TFLite_Detection_PostProcess", [offsets, scores, anchors], [Out(np.float32)] * 4, options
    )
    path.write_bytes(model.serialize())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "person\nbicycle\n")


def write_samples(folder):
    for name in ["examples", "tests/data"]:
        shutil.copytree(ROOT / name, folder / name)
    for name, source in COPIES.items():
        shutil.copy(source, folder / name)
    write_float_digits(folder / "float.onnx")
    write_detector(folder / "ssd.tflite")
    (folder / "labels.txt").write_text("\n".join(NAMES) + "\n")
    (folder / "photos").mkdir()
    for path in ROOT.glob("examples/digits/*.pgm"):
        Image.open(path).save(folder / f"photos/{path.stem}.png")
    flag = Image.new("RGB", (640, 640))
    flag.paste("red", (0, 0, 320, 240))
    flag.save(folder / "flag.png")
    seven = Image.open(folder / "photos/7.png").convert("RGB")
    seven.resize((640, 480), Image.Resampling.NEAREST).save(folder / "photo.jpg")
