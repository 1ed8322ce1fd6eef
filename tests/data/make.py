"""Writes this folder's fixtures. From the repository's root: python -m tests.data.make"""

from pathlib import Path

import numpy as np

from ..oracle.reference import Reference
from ..oracle.writer import Model, Out, Quant

HERE = Path(__file__).parent


def floats(shape, name=None, signature=None):
    return Out(np.float32, shape=shape, name=name, signature=signature)


def block():
    rng = np.random.default_rng(1)
    model = Model()
    data = {"input": rng.integers(0, 256, [1, 9, 7, 8], np.uint8)}
    x = model.input(data["input"], Quant(0.05, 121), "input")

    def layer(name, op, source, weight_shape, weight_quant, channels, quant, **options):
        weights = data[f"{name}_weights"] = rng.integers(0, 256, weight_shape, np.uint8)
        bias = data[f"{name}_bias"] = rng.integers(-4000, 4000, channels, np.int32)
        bias_quant = Quant(np.float32(source.quant.scale) * np.float32(weight_quant.scale))
        inputs = [
            source,
            model.constant(weights, weight_quant, f"{name}_weights"),
            model.constant(bias, bias_quant, f"{name}_bias"),
        ]
        out = Out(np.uint8, quant, [1, 9, 7, channels], name)
        return model.op(op, inputs, out, padding="SAME", stride_w=1, stride_h=1, **options)

    relu6 = {"quant": Quant(0.03, 0), "fused_activation_function": "RELU6"}
    y = layer("expand", "CONV_2D", x, [24, 1, 1, 8], Quant(0.004, 131), 24, **relu6)
    depthwise = {"depth_multiplier": 1, **relu6}
    y = layer(
        "depthwise", "DEPTHWISE_CONV_2D", y, [1, 3, 3, 24], Quant(0.007, 117), 24, **depthwise
    )
    y = layer("project", "CONV_2D", y, [8, 1, 1, 24], Quant(0.005, 126), 8, Quant(0.06, 133))
    model.outputs = [
        model.op("ADD", [x, y], Out(np.uint8, Quant(0.08, 125), y.table.shape, "output"))
    ]

    outputs = model.outputs
    model.outputs = [tensor for tensor in model.tensors[1:] if not tensor.table.buffer]
    results = Reference(model.serialize()).run(model.samples)
    data |= {tensor.name: result for tensor, result in zip(model.outputs, results, strict=True)}
    model.outputs = outputs

    folder = HERE / "block"
    folder.mkdir(exist_ok=True)
    lines = []
    for tensor in model.tensors:
        array = data[tensor.name]
        (folder / f"{tensor.name}.bin").write_bytes(array.tobytes())
        dtype = {"uint8": "u8", "int32": "s32"}[array.dtype.name]
        scale = float(np.float32(tensor.quant.scale))
        shape = ",".join(map(str, array.shape))
        lines.append(f"{tensor.name} {dtype} {shape} {scale!r} {tensor.quant.zero_point}\n")
    (folder / "tensors.txt").write_text("".join(lines))
    return model


def unsupported():
    model = Model()
    x = model.input(np.zeros(4, np.float32), name="x")
    y = model.custom("FlexErf", [x], floats([4], "erf"))
    y = model.custom("MysteryOp", [y], floats([4], "mystery"), {"level": 3})
    root = model.op("STABLEHLO_CBRT", [x], floats([4], "root"))
    model.outputs = [model.op("ADD", [y, root], floats([4], "y"))]
    return model


def add():
    model = Model()
    a, b = (model.input(np.zeros(4, np.float32), name=name) for name in "ab")
    model.outputs = [model.op("ADD", [a, b], floats([4], "sum"))]
    return model


def signatures():
    model = Model()
    rows = np.zeros([1, 3], np.float32)
    x = model.input(rows, name="affine_x:0", open_axes=[0])
    weights, bias = model.constant([[1.0, 2, 3], [-1, 0, 1]]), model.constant([0.5, -0.5])
    y = model.op("FULLY_CONNECTED", [x, weights, bias], floats([1, 2], "affine_y:0", [-1, 2]))
    model.outputs = [y]
    model.signature("affine", {"x": x}, {"y": y})

    graph = model.subgraph("combine")
    a, b = (graph.input(rows, name=f"combine_{name}:0", open_axes=[0]) for name in "ab")
    difference = graph.op("SUB", [a, b], floats([1, 3], "combine_difference:0", [-1, 3]))
    product = graph.op("MUL", [a, b], floats([1, 3], "combine_product:0", [-1, 3]))
    graph.outputs = [difference, product]
    model.signature(
        "combine", {"a": a, "b": b}, {"difference": difference, "product": product}, graph
    )
    return model


def accumulator():
    def variable(graph):
        return graph.op("VAR_HANDLE", [], Out("RESOURCE", shape=[]), shared_name="total")

    model = Model()
    start = model.subgraph("start")
    start.op("ASSIGN_VARIABLE", [variable(start), start.constant(np.zeros(4, np.float32))], [])

    x = model.input(np.zeros(4, np.float32), name="x")
    model.op("CALL_ONCE", [], [], init_subgraph_index=start)
    handle = variable(model)
    before = model.op("READ_VARIABLE", [handle], floats([4], "before"))
    total = model.op("ADD", [before, x], floats([4], "total"))
    model.op("ASSIGN_VARIABLE", [handle, total], [])
    model.outputs = [total]
    return model


def state_pair():
    model = Model()
    x, state = (model.input(np.zeros(4, np.float32), name=name) for name in ["x", "state_in"])
    total = model.op("ADD", [x, state], floats([4], "state_out"))
    model.outputs = [model.op("MUL", [total, model.constant([2.0])], floats([4], "y")), total]
    return model


def endless():
    model = Model()
    scalar = np.zeros(1, np.float32)
    condition, body = model.subgraph("condition"), model.subgraph("body")
    operands = [condition.input(scalar), condition.constant([0.0])]
    condition.outputs = [condition.op("GREATER", operands, Out(bool, shape=[1]))]
    body.outputs = [body.op("ADD", [body.input(scalar), body.constant([1.0])], floats([1]))]
    x = model.input(scalar, name="x")
    model.outputs = model.op(
        "WHILE", [x], [floats([1], "y")], cond_subgraph_index=condition, body_subgraph_index=body
    )
    return model


def endless_state():
    model = endless()
    count = model.input(np.zeros(1, np.float32), name="count")
    following = model.op("ADD", [count, model.constant([1.0])], floats([1], "next"))
    model.outputs = [model.op("ADD", [*model.outputs, following], floats([1], "z")), following]
    return model


def slow():
    model = Model()
    x = model.input(np.zeros([1, 1, 1, 1], np.float32), name="x", open_axes=[1, 2])
    inputs = [x, model.constant(np.ones([1, 63, 63, 1], np.float32)), model.constant([0.0])]
    out = floats([1, 1, 1, 1], "y", [1, -1, -1, 1])
    model.outputs = [model.op("CONV_2D", inputs, out, padding="SAME", stride_w=1, stride_h=1)]
    return model


if __name__ == "__main__":
    stateful = [accumulator, state_pair, endless_state]
    for make in [add, block, unsupported, signatures, endless, slow, *stateful]:
        (HERE / f"{make.__name__}.tflite").write_bytes(make().serialize())
