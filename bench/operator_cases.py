"""Single ONNX operators on awkward shapes. A case's work grows in proportion to `n`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

Array = NDArray[Any]


@dataclass(frozen=True)
class Fed:
    """An input that arrives with the run. Any other is a constant, and None is left out."""

    array: Array


@dataclass(frozen=True)
class Case:
    operator: str
    shape: str
    inputs: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 23


def _reals(*shape: int) -> Array:
    return np.random.default_rng(len(shape)).uniform(0.1, 0.9, shape).astype(np.float32)


def _integers(limit: int, *shape: int, dtype: Any = np.int64) -> Array:
    return np.random.default_rng(limit).integers(0, limit, shape).astype(dtype)


def _x(*shape: int) -> Fed:
    return Fed(_reals(*shape))


def _bytes(*shape: int) -> Fed:
    return Fed(_integers(256, *shape, dtype=np.uint8))


def _weights(*shape: int) -> Array:
    return _integers(100, *shape, dtype=np.int8) - np.int8(50)


def _flags(*shape: int) -> Fed:
    return Fed(_reals(*shape) > 0.5)


_SCALING = [np.float32(0.0213), np.uint8(128)]
_WEIGHT_SCALING = [np.float32(0.001), np.int8(0)]
_UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Dropout Elu Erf Exp Flatten Floor Gelu
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu
    Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Shape Size
    com.microsoft.FastGelu com.microsoft.Gelu com.microsoft.QuickGelu"""
_BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Pow PRelu Sub Sum"
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def _elementwise(n: int) -> Iterator[Case]:
    yield from (Case(name, "long", [_x(1, n)]) for name in _UNARY.split())
    yield Case("Acosh", "long", [Fed(_reals(n) + 1)])
    yield Case("Swish", "long", [_x(n)], opset=24)
    yield Case("Clip", "long", [_x(n), np.float32(0.2), np.float32(0.7)])
    for name in _BINARY.split():
        yield Case(name, "long", [_x(n), _x(n)])
        yield Case(name, "rows of 2, by a column", [_x(n // 2, 2), _x(n // 2, 1)])
    yield Case("Mod", "floats", [_x(n), _x(n)], {"fmod": 1})
    whole = Fed(_integers(1000, n, dtype=np.uint32) + 1)
    for name in ("Add", "Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield Case(name, "integers", [whole, whole])
    yield Case("BitwiseNot", "integers", [whole])
    yield Case("BitShift", "integers", [whole, np.uint32(3)], {"direction": "LEFT"})
    yield from (Case(name, "long", [_flags(n), _flags(n)]) for name in ("And", "Or", "Xor"))
    yield Case("Not", "long", [_flags(n)])
    yield Case("Where", "rows of 2", [_flags(n // 2, 1), _x(n // 2, 2), _x(2)])
    yield Case("Where", "s64", [_flags(n), Fed(_integers(9, n)), Fed(_integers(7, n))])
    for kind in ("UINT8", "INT32", "INT64", "FLOAT16", "DOUBLE", "BOOL"):
        yield Case("Cast", f"to {kind.lower()}", [_x(n)], {"to": getattr(TensorProto, kind)})
    yield Case("CastLike", "from u8", [_bytes(n), _reals(1)])


def _reductions(n: int) -> Iterator[Case]:
    shapes = {
        "one long row": ((1, n), 1),
        "rows of 2": ((n // 2, 2), 1),
        "2 long columns": ((n // 2, 2), 0),
        "many long columns": ((n // 512, 512), 0),
    }
    for label, (shape, axis) in shapes.items():
        x = _x(*shape)
        yield from (Case(f"Reduce{name}", label, [x, [axis]]) for name in _REDUCTIONS.split())
        for name in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
            yield Case(name, label, [x], {"axis": axis})
        yield Case("CumSum", label, [x, axis])
        yield Case("TopK", label, [x, [min(shape[axis], 100)]], {"axis": axis}, 2)
    for label, width in {"one long row": n, "rows of 2": 2}.items():
        x, row = _x(1, n // width, width), _reals(width)
        for name in ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"):
            yield Case(name, label, [x, row])
        for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
            yield Case(f"com.microsoft.{name}", label, [x, x, row])
        yield Case("com.microsoft.BiasGelu", label, [x, row])
    for label, channels in {"one channel": 1, "many channels": 256}.items():
        x, row = _x(1, channels, n // channels // 32, 32), _reals(channels)
        yield Case("BatchNormalization", label, [x, row, row, row, row])
        yield Case("InstanceNormalization", label, [x, row, row])
        yield Case("GroupNormalization", label, [x, row, row], {"num_groups": 1})
        yield Case("LRN", label, [x], {"size": 5})
        for name in ("AveragePool", "MaxPool", "LpPool"):
            yield Case(f"Global{name}", label, [x], opset=21)
        yield Case("MeanVarianceNormalization", label, [x])
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield Case(name, "4 classes", [_x(n // 4, 4), Fed(_integers(4, n // 4))])


def _windows(n: int) -> Iterator[Case]:
    for channels, side in product((1, 32), (3, 15)):
        label = f"{channels} channels, {side}x{side}"
        x = _x(1, channels, n // channels // 256, 64)
        window = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4}
        yield from (Case(name, label, [x], window) for name in ("MaxPool", "AveragePool", "LpPool"))
        yield Case("Conv", f"{label}, to one", [x, _reals(1, channels, side, side)], window)
        depthwise = {**window, "group": channels}
        yield Case("Conv", f"{label}, fed", [x, _x(channels, 1, side, side)], depthwise)
        strided = {"strides": [2, 2]}
        yield Case(
            "ConvTranspose", f"{label}, to one", [x, _reals(channels, 1, side, side)], strided
        )
        small, filters = _bytes(*x.array.shape), _weights(2, channels, side, side)
        yield Case("ConvInteger", label, [small, filters, np.uint8(128)], window)
        scaled = [small, *_SCALING, filters, *_WEIGHT_SCALING, *_SCALING]
        yield Case("QLinearConv", label, scaled, window)
        yield Case("com.microsoft.QLinearAveragePool", label, [small, *_SCALING * 2], window)
    image, volume = _x(1, 8, n // 2048, 64), _x(1, 8, n // 8192, 16, 16)
    for name in ("MaxPool", "AveragePool"):
        yield Case(name, "dilated", [image], {"kernel_shape": [3, 3], "dilations": [2, 2]})
        yield Case(name, "volume", [volume], {"kernel_shape": [3, 3, 3]})
        yield Case(name, "long line", [_x(1, 1, n // 4)], {"kernel_shape": [101]})
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield Case("MaxPool", "with indices", [image], halving, 2)
    places = np.arange(image.array.size).reshape(image.array.shape) * 4
    yield Case("MaxUnpool", "2x2", [image, Fed(places)], halving)
    yield Case("Conv", "volume", [volume, _reals(8, 8, 3, 3, 3)])
    yield Case("Conv", "long filter", [_x(1, 1, n // 16), _reals(1, 1, 255)])
    yield Case("Conv", "STFT", [_x(1, 1, n // 4), _reals(514, 1, 512)], {"strides": [128]})
    inverse = [_x(1, 514, n // 512), _reals(514, 1, 512)]
    yield Case("ConvTranspose", "inverse STFT", inverse, {"strides": [128]})
    grouped = {"strides": [2, 2], "group": 8}
    yield Case("ConvTranspose", "depthwise", [image, _reals(8, 1, 4, 4)], grouped)
    yield Case("Col2Im", "3x3", [_x(1, 9, n // 1024 * 64), [n // 1024 + 2, 66], [3, 3]])


def _images(n: int) -> Iterator[Case]:
    for label, channels in {"one channel": 1, "64 channels": 64}.items():
        x = _x(1, channels, n // channels // 256, 64)
        for mode, scale in product(("nearest", "linear", "cubic"), (2, 0.7)):
            scales = np.array([1, 1, scale, scale], np.float32)
            yield Case("Resize", f"{label}, {mode}, by {scale}", [x, None, scales], {"mode": mode})
        yield Case("Upsample", label, [x, np.array([1, 1, 2, 2], np.float32)], opset=9)
        grid = _x(1, *x.array.shape[2:], 2)
        yield Case("GridSample", label, [x, grid])
        yield Case("com.microsoft.GridSample", label, [x, grid])
        count = n // channels // 256
        boxes = np.tile(np.array([0, 0, 14, 14], np.float32), (count, 1))
        sizes = {"output_height": 7, "output_width": 7}
        yield Case(
            "RoiAlign", label, [x, Fed(boxes), Fed(np.zeros(count, np.int64))], sizes, opset=21
        )
        yield Case("SpaceToDepth", label, [x], {"blocksize": 2})
    yield Case("DepthToSpace", "to one channel", [_x(1, 4, n // 256, 64)], {"blocksize": 2})
    yield Case("AffineGrid", "tall", [_x(1, 2, 3), [1, 1, n // 256, 64]])
    corners = _reals(1, n // 64, 2) * 100
    boxes = np.concatenate([corners, corners + 5], 2)
    arguments = [Fed(boxes), _x(1, 1, n // 64), [100], np.array([0.5], np.float32)]
    yield Case("NonMaxSuppression", "many boxes", arguments)


def _movement(n: int) -> Iterator[Case]:
    half = n // 2
    pairs, picks = _x(half, 2), Fed(_integers(half, half))
    yield Case("Transpose", "rows of 2", [pairs])
    yield Case("Transpose", "square", [_x(n // 512, 512)])
    yield Case("Transpose", "five axes", [_x(n // 120, 2, 3, 4, 5)], {"perm": [4, 2, 0, 3, 1]})
    yield Case("Concat", "rows of 2", [pairs, pairs], {"axis": 1})
    yield Case("Split", "rows of 2", [pairs], {"axis": 1, "num_outputs": 2}, 2)
    yield Case("Slice", "backward", [_x(n), [-1], [-n - 1], [0], [-1]])
    yield Case("Tile", "rows of 2", [pairs, [1, 2]])
    yield Case("Expand", "a column", [_x(half, 1), [half, 2]])
    yield Case("Reshape", "rows of 2", [pairs, [-1]])
    yield Case("Squeeze", "a column", [_x(n, 1), [1]])
    yield Case("Unsqueeze", "long", [_x(n), [1]])
    yield Case("CenterCropPad", "rows of 2", [pairs, [half - 2, 4]])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case("Pad", f"rows of 2, {mode}", [pairs, [0, 1, 0, 1]], {"mode": mode})
    yield Case("Gather", "rows of 2", [pairs, picks])
    yield Case("Gather", "a column", [pairs, Fed(np.array([1]))], {"axis": 1})
    places = Fed(_integers(half, half, 2))
    yield Case("GatherElements", "rows of 2", [pairs, places])
    yield Case("GatherND", "rows of 2", [pairs, Fed(picks.array[:, None])])
    yield Case("Scatter", "rows of 2", [pairs, places, pairs], opset=10)
    yield Case("ScatterElements", "rows of 2", [pairs, places, pairs], {"reduction": "add"})
    yield Case("ScatterND", "rows of 2", [pairs, Fed(picks.array[:, None]), pairs])
    cache = [_x(1, n // 64, 64), _x(1, 1, 64), Fed(np.array([5]))]
    yield Case("TensorScatter", "one row", cache, opset=24)
    yield Case("Compress", "long", [_x(n), _flags(n)])
    yield Case("NonZero", "rows of 2", [_flags(half, 2)])
    yield Case("Unique", "1,000 values", [Fed(_integers(1000, n // 4))], outputs=4)
    yield Case("OneHot", "2 classes", [Fed(_integers(2, half)), 2, np.array([0, 1], np.float32)])
    yield Case("Trilu", "2x2", [_x(n // 4, 2, 2)])
    yield Case("EyeLike", "tall", [_x(n // 64, 64)])
    yield Case("ReverseSequence", "2 long columns", [pairs, Fed(np.array([half, 7]))])
    yield Case("Range", "long", [Fed(np.array(0)), n, 1])
    yield Case("ConstantOfShape", "long", [Fed(np.array([n]))])


def _products(n: int) -> Iterator[Case]:
    sizes = {
        "a row": (1, 256, n // 256),
        "a column": (n // 256, 256, 1),
        "a dot": (1, n, 1),
        "an outer product": (n // 256, 1, 256),
        "3 columns": (n // 4, 3, 3),
    }
    for label, (rows, depth, columns) in sizes.items():
        a, b, small = _x(rows, depth), _reals(depth, columns), _weights(depth, columns)
        stored = _bytes(rows, depth)
        yield Case("MatMul", label, [a, b])
        yield Case("MatMul", f"{label}, fed", [a, Fed(b)])
        yield Case("Gemm", label, [_x(depth, rows), Fed(b), _reals(columns)], {"transA": 1})
        yield Case("com.microsoft.FusedMatMul", label, [a, b], {"alpha": 0.5})
        yield Case("MatMulInteger", f"{label}, fed", [stored, Fed(small), np.uint8(128)])
        scaled = [stored, *_SCALING, small, *_WEIGHT_SCALING]
        yield Case("QLinearMatMul", label, [*scaled, *_SCALING])
        yield Case("com.microsoft.QGemm", label, [*scaled, None, *_SCALING])
        yield Case("com.microsoft.DynamicQuantizeMatMul", label, [a, small, _SCALING[0]])
        to_float = [stored, small, _SCALING[0], _SCALING[0]]
        yield Case("com.microsoft.MatMulIntegerToFloat", label, to_float)
    tiny = _x(n // 64, 4, 4)
    yield Case("MatMul", "many 4x4", [tiny, tiny])
    yield Case("Det", "many 4x4", [tiny])
    yield Case("Einsum", "dots of rows", [_x(n // 8, 8)] * 2, {"equation": "bi,bi->b"})
    blocks = [_x(1, 256), _integers(256, n // 256, 8, 16, dtype=np.uint8), _reals(n // 32)]
    form = {"K": 256, "N": n // 256, "bits": 4, "block_size": 32}
    yield Case("com.microsoft.MatMulNBits", "a row", blocks, form)


def _quantized(n: int) -> Iterator[Case]:
    stored = [_bytes(1, 2, n // 128, 64), *_SCALING]
    for domain in ("", "com.microsoft."):
        yield Case(f"{domain}QuantizeLinear", "long", [_x(n), *_SCALING])
        yield Case(f"{domain}DequantizeLinear", "long", stored)
    by_column = [_reals(2), np.zeros(2, np.uint8)]
    yield Case("QuantizeLinear", "rows of 2", [_x(n // 2, 2), *by_column])
    yield Case("DequantizeLinear", "rows of 2", [_bytes(n // 2, 2), *by_column])
    yield Case("DynamicQuantizeLinear", "long", [_x(n)], outputs=3)
    for name in ("Add", "Mul"):
        yield Case(f"com.microsoft.QLinear{name}", "long", [*stored, *stored, *_SCALING])
    for name in ("LeakyRelu", "Sigmoid", "GlobalAveragePool"):
        yield Case(f"com.microsoft.QLinear{name}", "2 channels", [*stored, *_SCALING])
    yield Case("com.microsoft.QLinearSoftmax", "rows of 64", [*stored, *_SCALING], {"opset": 13})
    yield Case("com.microsoft.QLinearConcat", "rows", [*_SCALING, *stored, *stored], {"axis": 3})
    choice = [_flags(1, 2, n // 128, 64), *stored, *stored, *_SCALING]
    yield Case("com.microsoft.QLinearWhere", "long", choice)


def _sequences(n: int) -> Iterator[Case]:
    steps = n // 256
    for name, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        layer = [_x(steps, 1, 4), _reals(1, 4 * gates, 4), _reals(1, 4 * gates, 4)]
        yield Case(name, "long and narrow", layer, {"hidden_size": 4}, opset=21)
    scaling = [np.array([0.01], np.float32), np.zeros(1, np.int8)]
    layer = [_x(steps, 1, 4), _weights(1, 4, 16), _weights(1, 4, 16), *[None] * 5, *scaling * 2]
    yield Case("com.microsoft.DynamicQuantizeLSTM", "long and narrow", layer, {"hidden_size": 4})

    cache = _x(1, 4, n // 256, 64)
    yield Case("Attention", "one query", [_x(1, 4, 1, 64), cache, cache])
    yield Case("Attention", "many short", [_x(n // 512, 2, 8, 8)] * 3)
    short, heads = _x(n // 512, 8, 16), {"num_heads": 2}
    yield Case("com.microsoft.MultiHeadAttention", "many short", [short] * 3, heads)
    yield Case("com.microsoft.Attention", "many short", [short, _reals(16, 48), _reals(48)], heads)
    stored = [_bytes(n // 512, 8, 16), _weights(16, 48), _reals(48), _SCALING[0], _SCALING[0]]
    yield Case("com.microsoft.QAttention", "many short", stored, heads)
    angles = _x(1, n // 64, 8)
    yield Case("RotaryEmbedding", "long", [_x(1, 4, n // 64, 16), angles, angles])
    tokens = Fed(_integers(100, n // 512, 8, dtype=np.int32))
    tables = [tokens, None, _reals(100, 64), _reals(8, 64), None, _reals(64), _reals(64)]
    yield Case("com.microsoft.EmbedLayerNormalization", "many short", tables, outputs=2)

    for label, length in {"one long": n // 16, "many of 400": 400, "many of a prime": 97}.items():
        yield Case("DFT", label, [_x(n // 16 // length, length, 1)])
    yield Case("STFT", "Whisper's", [_x(1, n // 16, 1), 160, _reals(400)])
    for name in ("Blackman", "Hamming", "Hann"):
        yield Case(f"{name}Window", "long", [Fed(np.array(n // 16))])
    edges = [16000, np.float32(0), np.float32(8000)]
    yield Case("MelWeightMatrix", "80 bands", [80, Fed(np.array(n // 64)), *edges])


def _control(n: int) -> Iterator[Case]:
    real = TensorProto.FLOAT

    def body(nodes: list[tuple[str, str, str]], inputs: Mapping[str, int], outputs: str) -> Any:
        return helper.make_graph(
            [helper.make_node(op, reads.split(), [writes]) for op, reads, writes in nodes],
            "body",
            [
                helper.make_tensor_value_info(name, kind, [4] if kind == real else [])
                for name, kind in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        )

    turn = {"turn": TensorProto.INT64, "go": TensorProto.BOOL, "state": real}
    steps = [("Identity", "go", "on"), ("Neg", "state", "next"), ("Abs", "state", "each")]
    loop = [Fed(np.array(n // 256)), True, _x(4)]
    yield Case("Loop", "long", loop, {"body": body(steps, turn, "on next each")}, 2)
    steps = [("Add", "state row", "next"), ("Abs", "state", "each")]
    scan = {"body": body(steps, {"state": real, "row": real}, "next each"), "num_scan_inputs": 1}
    yield Case("Scan", "long", [_x(4), _x(n // 256, 4)], scan, 2)
    # The branches read the node's first input by its name.
    branch = body([("Not", "x0", "chosen")], {}, "chosen")
    yield Case(
        "If", "trivial", [Fed(np.array(True))], {"then_branch": branch, "else_branch": branch}
    )


def cases(n: int) -> Iterator[Case]:
    families = _elementwise, _reductions, _windows, _images, _movement, _products, _quantized
    for family in (*families, _sequences, _control):
        yield from family(n)
