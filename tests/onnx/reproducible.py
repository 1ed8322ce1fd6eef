"""Float operators between DequantizeLinear and QuantizeLinear, at sizes that fill no vector evenly.

Run as a module with a folder, this records them there for tests/c/models_test.c, which holds other
machines to this one's bits.
"""

import sys
from pathlib import Path

import numpy as np

from .harness import Const, build, floats, ints, node, run

IMAGE = (2, 37, 13, 22)
ROWS = (3, 5, 333)


def _weights(*shape):
    return Const(
        floats(np.random.default_rng(shape), *shape) / np.float32(np.prod(shape[1:]) ** 0.5)
    )


def _scales(*numbers):
    return Const(np.float32(numbers))


def _case(op, shape, *operands, **attributes):
    """An operand of "x" is the dequantized input."""
    return op, shape, operands or ("x",), attributes


def _reductions():
    for op in ["Sum", "Mean", "L1", "L2", "SumSquare", "LogSumExp", "Max", "Min"]:
        for axes in [(1,), (3,), (2, 3), (0, 2)]:
            yield f"Reduce{op} {axes}", _case(f"Reduce{op}", IMAGE, "x", Const(ints(*axes)))
    yield "ReduceMean of a long row", _case("ReduceMean", (2, 70001), "x", Const(ints(1)))
    yield "ReduceProd", _case("ReduceProd", (50, 3), "x", Const(ints(1)))


def _rows():
    for length in (1, 3, 7, 12, 16, 21, 47, 333):
        shape = (5, length)
        yield f"Softmax {length}", _case("Softmax", shape)
        yield f"LogSoftmax {length}", _case("LogSoftmax", shape)
        if length > 1:
            layer = _case("LayerNormalization", shape, "x", _weights(length), _weights(length))
            yield f"LayerNormalization {length}", layer


def _layers():
    pads = {"pads": [1] * 4}
    for channels in (5, 16, 40, 70):
        yield f"Conv to {channels}", _case("Conv", IMAGE, "x", _weights(channels, 37, 3, 3), **pads)
        yield f"MatMul to {channels}", _case("MatMul", ROWS, "x", _weights(333, channels))
    yield "Conv, deep", _case("Conv", (1, 600, 4, 5), "x", _weights(20, 600, 3, 3), **pads)
    for channels in (3, 6, 12, 37):
        operands = "x", _weights(channels, 1, 3, 3), _weights(channels)
        layer = _case("Conv", (1, channels, 13, 22), *operands, group=channels, **pads)
        yield f"Conv, depthwise {channels}", layer
        for side in (2, 3, 5):
            pool = _case("AveragePool", (1, channels, 13, 22), kernel_shape=[side] * 2, **pads)
            yield f"AveragePool {side} of {channels}", pool
        for mode in ("linear", "cubic"):
            operands = "x", None, _scales(1, 1, 1.7, 2)
            yield (
                f"Resize {mode} {channels}",
                _case("Resize", (1, channels, 9, 8), *operands, mode=mode),
            )
    for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]:
        operands = "x", _weights(1, gates * 19, 33), _weights(1, gates * 19, 19)
        yield op, _case(op, (6, 3, 33), *operands, hidden_size=19)


_UNARY = "Celu Cos Elu Erf Exp Gelu HardSwish Mish Selu Sigmoid Sin Softplus Softsign Tanh Atan"
_GRID = Const(np.random.default_rng(0).uniform(-1, 1, (2, 5, 7, 2)).astype(np.float32))
_REGIONS = Const(np.float32([[1, 2, 17, 11]])), Const(ints(1))

CASES = {
    **dict(_reductions()),
    **dict(_rows()),
    **dict(_layers()),
    **{op: _case(op, ROWS) for op in _UNARY.split()},
    "Attention": _case("Attention", (1, 2, 13, 24), "x", "x", "x"),
    "Attention, long": _case("Attention", (1, 1, 70, 12), "x", "x", "x"),
    "ConvTranspose": _case("ConvTranspose", IMAGE, "x", _weights(37, 9, 4, 4), strides=[2, 2]),
    "CumSum": _case("CumSum", IMAGE, "x", Const(np.array(1))),
    "Einsum": _case("Einsum", (3, 14, 900), "x", "x", equation="bik,bjk->bij"),
    "GlobalAveragePool": _case("GlobalAveragePool", IMAGE),
    "GridSample": _case("GridSample", IMAGE, "x", _GRID),
    "InstanceNormalization": _case("InstanceNormalization", IMAGE, "x", _weights(37), _weights(37)),
    "LRN": _case("LRN", IMAGE, size=5),
    "LpNormalization": _case("LpNormalization", ROWS),
    "LpPool": _case("LpPool", IMAGE, kernel_shape=[3, 3]),
    "MatMul of two inputs": _case("MatMul", (2, 45, 45), "x", "x"),
    "RMSNormalization": _case("RMSNormalization", ROWS, "x", _weights(333)),
    "Resize, antialiased": _case(
        "Resize", IMAGE, "x", None, _scales(1, 1, 0.4, 0.5), mode="linear", antialias=1
    ),
    "RoiAlign": _case("RoiAlign", IMAGE, "x", *_REGIONS, output_height=3, output_width=4),
}


def sandwich(name):
    """The model and its inputs. It gives the float result too, where every last bit shows."""
    op, shape, operands, attributes = CASES[name]
    rng = np.random.default_rng(0)
    inputs = {"q": rng.integers(0, 256, shape, np.uint8)}
    # Noise keeps an elementwise operator from becoming a table, and a sum from being exact.
    constants = {"s": np.float32(0.013), "z": np.uint8(128), "noise": floats(rng, *shape) / 100}
    names = []
    for index, operand in enumerate(operands):
        names.append(f"c{index}" if isinstance(operand, Const) else operand or "")
        if isinstance(operand, Const):
            constants[names[-1]] = operand.array
    nodes = [
        node("DequantizeLinear", ["q", "s", "z"], "real"),
        node("Add", ["real", "noise"], "x"),
        node(op, names, "result", **attributes),
        node("QuantizeLinear", ["result", "s", "z"]),
    ]
    opset = 23 if op in ("Attention", "RMSNormalization") else 21
    return build(nodes, inputs, constants, outputs=["result", "y"], opset=opset), inputs


def record(root):
    for index, name in enumerate(CASES):
        model, inputs = sandwich(name)
        folder = root / "models" / f"{index}_{CASES[name][0]}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.onnx").write_bytes(model)
        (folder / "tolerance.txt").write_text("0\n0\n")
        np.save(folder / "input_0.npy", inputs["q"])
        for number, output in enumerate(run(model, inputs)):
            np.save(folder / f"output_{number}.npy", output)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
