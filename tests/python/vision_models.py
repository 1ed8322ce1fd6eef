"""Small ONNX models with the heads of real ones. As a script it writes data/segmenter.onnx.

Each has a cell for each 8, 16 and 32 pixels. A cell of 32 that is mostly red or blue is an object
of that class, whose box is the cell.
"""

import numpy as np
from helpers import DATA
from onnx import TensorProto, helper, numpy_helper

STRIDES = (8, 16, 32)
SETTINGS = {"stride": "32", "imgsz": "[64, 64]", "names": "{0: 'red', 1: 'blue'}"}


class Writer:
    def __init__(self, shape=(1, 3, 64, 64)):
        self.shape, self.nodes, self.constants = shape, [], []

    def __call__(self, op, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        return name

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype("f4") if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def cells(self, stride, weights, bias, x="image"):
        """A linear function of each cell's mean colour."""
        pooled = self("AveragePool", x, kernel_shape=[stride] * 2, strides=[stride] * 2)
        return self("Conv", pooled, np.float32(weights)[:, :, None, None], np.float32(bias))

    def fields(self, weights, bias):
        """[batch, fields, anchors]. The finer cells see nothing."""
        maps = [self.cells(each, np.multiply(weights, each == 32), bias) for each in STRIDES]
        return self("Concat", *(self("Reshape", each, [0, len(bias), -1]) for each in maps), axis=2)

    def steady(self, *values):
        return self.fields(np.zeros((len(values), 3)), values)

    def scores(self):
        return self("Sigmoid", self.fields([[20, 0, -20], [-20, 0, 20]], [-10, -10]))

    def anchors(self):
        """The top left corner of each cell in cells, and its stride."""
        height, width = self.shape[2:]
        rows = [
            (x, y, stride)
            for stride in STRIDES
            for y in range(height // stride)
            for x in range(width // stride)
        ]
        table = np.float32(rows).T[None]
        return table[:, :2], table[:, 2:]

    def model(self, *outputs, **properties):
        def declare(name, shape=None):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        inputs = [declare("image", self.shape)]
        graph = helper.make_graph(self.nodes, "toy", inputs, map(declare, outputs), self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, properties)
        return model.SerializeToString()


def yolov8(extras=None, normalized=False, transposed=False, shape=(1, 3, 64, 64), **properties):
    write = Writer(shape)
    corners, strides = write.anchors()
    unit = strides / (np.float32(shape[:1:-1])[:, None] if normalized else 1)
    centres = write("Mul", write("Add", write.steady(0, 0), corners + 0.5), unit)
    parts, others = [centres, write("Mul", write.steady(1, 1), unit), write.scores()], []
    if extras == "segment":
        parts.append(write.fields([[1, 0, 0], [0, 0, 1]], [0, 0]))
        others.append(write.cells(4, [[1, 0, -1], [-1, 0, 1]], [-0.5, -0.5]))
    if extras == "pose":
        # In pixels even if the boxes are not, as older exports have them.
        for offset in (0.25, 0.75):
            parts.append(write("Mul", write("Add", write.steady(offset, offset), corners), strides))
            parts.append(write("Sigmoid", write.steady(0)))
    if extras == "obb":
        parts.append(write("Mul", write("Sub", write("Sigmoid", write.steady(0)), 0.25), np.pi))
    grid = write("Concat", *parts, axis=1)
    grid = write("Transpose", grid, perm=[0, 2, 1]) if transposed else grid
    return write.model(grid, *others, **properties)


def yolox(decoded):
    """Its biases come after its layers, as they do once it is quantized dynamically."""
    write = Writer()
    centres, sizes = write("Add", write.steady(0, 0), 0.5), write.steady(0, 0)
    if decoded:
        corners, strides = write.anchors()
        centres = write("Mul", write("Add", centres, corners), strides)
        sizes = write("Mul", write("Exp", sizes), strides)
    # It takes BGR from 0 to 255.
    scores = write(
        "Sigmoid", write.fields(np.divide([[-20, 0, 20], [20, 0, -20]], 255), [-10, -10])
    )
    grid = write("Concat", centres, sizes, write("Sigmoid", write.steady(9)), scores, axis=1)
    return write.model(write("Transpose", grid, perm=[0, 2, 1]))


def vector(length, *endings, first=(), shape=(1, 3, 64, 64)):
    """The endings follow a layer of so many outputs. `first` is an operator and its constant."""
    write = Writer(shape)
    x = write(first[0], "image", first[1]) if first else "image"
    weights = np.linspace(-0.1, 0.1, 3 * length).reshape(length, 3)
    x = write("Flatten", write("GlobalAveragePool", write.cells(16, np.eye(3), np.zeros(3), x)))
    x = write("Gemm", x, weights, transB=1)
    for ending in endings:
        x = write(ending, x)
    return write.model(x)


if __name__ == "__main__":
    (DATA / "segmenter.onnx").write_bytes(yolov8("segment", task="segment", **SETTINGS))
