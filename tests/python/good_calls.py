"""A call that works for each callable, in which misuse.py then spoils one argument at a time."""

import os
from pathlib import Path

import numpy as np
from builder_cases import IMAGE, OPERATORS
from command import onnx_model
from helpers import DATA, floats

import npu
from npu import _native, nir, vision
from npu.nir._graph import file_tree

ADD = DATA / "add.tflite"
SEGMENTER = DATA / "segmenter.onnx"
DECODER = DATA / "decoder_with_encoder.onnx"
ENCODED = np.ones((1, 1, 1), np.float32)
SAMPLE = DATA.parents[1] / "examples" / "nir_sample.nir"
SQUARE = np.ones((2, 2), np.float32)
PIXELS = np.zeros((2, 2, 3), np.uint8)
PICTURE = npu.Descriptor(type="u8", real_type="u8", shape=(1, 2, 2, 3))
SCORES = npu.Descriptor(type="u8", real_type="f32", shape=(4,), scale=0.5)
BOXES = npu.Descriptor(type="f32", real_type="f32", shape=(1, 6, 21))
TRANSFORM = vision.Transform(32, 32, 32, 32, 1.0, 1.0, 0.0, 0.0)
NO_ANCHORS = np.empty((0, 4), np.float32)
PIPE = os.pipe()


def network():
    nodes = {"x": nir.Input([1]), "y": nir.Output([1])}
    return nir.Graph(nodes, [("x", "y")], metadata={"note": ["a", "b"]})


def inputs_of(graph):
    return [np.zeros(each.shape, each.dtype) for each in graph.inputs]


def finished_job():
    job = npu.load(ADD).job(profile=True)
    job.run(inputs_of(job.graph))
    return job


def job_with_cache():
    return npu.load(DECODER, state={"past_key_values": "present"}).job()


def ready_generator():
    generator = npu.Generator(npu.load(DECODER))
    generator.set_input("encoder_hidden_states", ENCODED)
    return generator


def started_builder():
    builder = npu.Builder()
    builder.x = builder.input("f32", IMAGE.shape)
    return builder


INPUTS = inputs_of(npu.load(ADD))
NAMED_INPUTS = {each.name: x for each, x in zip(npu.load(ADD).inputs, INPUTS, strict=True)}

# Each makes the object whose methods are called.
INSTANCES = {
    npu.Builder: started_builder,
    npu.Context: npu.Context,
    npu.Descriptor: lambda: SCORES,
    npu.Generator: ready_generator,
    npu.Graph: lambda: npu.load(ADD),
    npu.Job: finished_job,
    npu.Operand: lambda: npu.Builder().input("u8", [4], scale=0.5),
    npu.Report: lambda: npu.load(ADD).plan(),
    npu.Typespec: lambda: npu.Typespec("u8", [2]),
    nir.Graph: network,
    vision.Model: lambda: vision.describe(SEGMENTER),
    vision.Transform: lambda: TRANSFORM,
}
STATE_METHODS = ("Job.get_state", "Job.set_state", "Job.rewind")


def instance_for(name, cls):
    return job_with_cache() if name.endswith(STATE_METHODS) else INSTANCES[cls]()


def _layer_arguments(op, x):
    if op == "concatenate":
        return {"inputs": [x, x], "axis": 0}
    first = "a" if "b" in OPERATORS[op][0] else "x"
    return {first: x} | OPERATORS[op][0]


def public_arguments(name, instance):
    """The keywords of a call that works, by the last part of the callable's name."""
    if isinstance(instance, npu.Builder):
        x = instance.x
        if name in (*OPERATORS, "concatenate", "dequantize"):
            result = {"name": "", "type": None, "scale": None, "zero_point": 0}
            if name == "dequantize":
                return result | {"x": instance.input("s8", [2], scale=0.5)}
            return result | _layer_arguments(name, x)
        return {
            "input": {"type": "u8", "shape": [None, 2], "scale": 0.5},
            "constant": {"value": [1, 2], "type": "s8", "scale": [1, 2], "axis": 0},
            "op": {"op": "softmax", "inputs": [x], "attributes": {"beta": 2}},
            "build": {"outputs": [instance.relu(x)], "memory_limit": None},
        }.get(name, {})
    if isinstance(instance, npu.Generator) and name == "set_input":
        return {"name": "encoder_hidden_states", "value": ENCODED}
    if name == "quantize_model":
        product = [("MatMul", ["x", "w"], "y")]
        model = onnx_model(Path("float.onnx"), product, {"x": [2, 2]}, {"y": [2, 2]}, {"w": SQUARE})
        return {"model": model, "samples": [[SQUARE]] * 4, "output": "int8.onnx"}
    first_input, output = next(iter(NAMED_INPUTS)), np.empty_like(INPUTS[0])
    per_axis = {"axis": 0, "axis_scales": [0.5, 1], "axis_zero_points": [0, 0]}
    boxes = [np.zeros(BOXES.shape, np.float32)]
    decoding = {"outputs": boxes, "descriptors": [BOXES], "transform": TRANSFORM}
    return {
        "check": {"model": ADD},
        "load": {"model": ADD, "shapes": {first_input: list(INPUTS[0].shape)}},
        "outline": {"model": ADD.read_bytes(), "outputs": None},
        "cost": {"operations": 1, "peak_tops": 1} if instance is None else {"peak_tops": 1},
        "count_operations": {"unit": "gemm", "a": (2, 2), "b": SQUARE},
        "gemm": {"a": SQUARE, "b": [[1, 2], [3, 4]]},
        "batched_gemm": {"a": SQUARE[None], "b": SQUARE[None]},
        "conv1x1": {"input": SQUARE[None, None], "weights": SQUARE[None, None]},
        "Descriptor": {"type": "s8", "shape": [2]} | per_axis,
        "Operand": {"type": "s8", "shape": [2]} | per_axis,
        "quantize": {"real": [0.5]},
        "dequantize": {"data": bytes(4)},
        "Typespec": {"type": "u8", "shape": [2]},
        "to_type": {"type": "u8"},
        "to_shape": {"shape": [2]},
        "run": {"inputs": INPUTS},
        "run_async": {"inputs": INPUTS},
        "submit": {"inputs": NAMED_INPUTS},
        "profile": {"inputs": NAMED_INPUTS} if isinstance(instance, npu.Graph) else {},
        "Job": {"graph": npu.load(ADD)},
        "set_input": {"key": 0, "value": INPUTS[0]},
        "bind_input": {"key": first_input, "buffer": INPUTS[0]},
        "bind_output": {"key": 0, "buffer": output},
        "get_output": {"key": 0},
        "set_state": {"values": [ENCODED[None]]},
        "rewind": {"length": 0},
        "Generator": {"graph": npu.load(DECODER)},
        "generate": {"tokens": [1, 2], "stop": [9], "encoder_output": ENCODED},
        "Graph": {"nodes": network().nodes, "edges": [("x", "y")], "metadata": {"a": 1}},
        "read": {"file": SAMPLE},
        "write": {"path": "net.nir", "graph": network()},
        "open": {"picture": b"P5 1 1 255 \0"},
        "labels": {"file": b"cat\ndog"},
        "metadata": {"model": ADD},
        "prepare": {"image": vision.Frame(PIXELS, 2, 2), "input": PICTURE, "std": [1, 2, 3]},
        "top_k": {"output": bytes(4), "descriptor": SCORES, "labels": list("abcd")},
        "detect": decoding,
        "decode": decoding,
        "predict": {"graph": npu.load(SEGMENTER), "picture": PIXELS, "labels": ["a", "b"]},
        "describe": {"model": SEGMENTER},
        "get": {"name": "fit"},
        "to_picture": {"x": 1, "y": 2},
    }.get(name, {})


def _submitted(job):
    job.submit(None, PIPE[1], 0)
    return job


def native_arguments(name):
    """The arguments of a call that works, with `self` first."""
    context, graph = _native.create_context([]), npu.load(ADD)._native
    job, builder = finished_job()._native, started_builder()._native
    square = _native.encode(SQUARE, "f32", (2, 2))
    raw = _native.encode(np.zeros(4, np.uint8), None, (4,))
    first_input = _native.encode(INPUTS[0], "f32", INPUTS[0].shape)
    frame = (PIXELS, 2, 2, "rgb", 0, 0, "bt601")
    transform = (*TRANSFORM, 0.0, (0, 0, 0, 0))
    tree, path = file_tree(network()), os.fsencode(ADD)
    result = builder.tensor(npu.Descriptor(scale=0))

    def operands(*shape):
        return (context, *(_native.encode(SQUARE.copy(), "f32", shape) for _ in range(3)))

    owner, _, method = name.rpartition(".")
    owners = {"Context": context, "Graph": graph, "Job": job, "Builder": builder, "Encoded": square}
    owners["Generator"] = generator = ready_generator()._native
    if name in STATE_METHODS:
        owners["Job"] = job_with_cache()._native
    if name == "Job.finish":
        return (_submitted(job),)
    if name == "Builder.describe":
        return builder, 0
    arguments = {
        "check": (context, path, []),
        "create_context": ([("threads", b"1")],),
        "create_job": (graph, False),
        "create_generator": (npu.load(DECODER)._native, []),
        "set_input": ("encoder_hidden_states", _native.encode(ENCODED, "f32", (1, 1, 1))),
        "start": ([1], None, [], None),
        "next": (generator.start([1], None, [], None),),
        "rewind": (0,),
        "get_state": (0,),
        "set_state": ([_native.encode(ENCODED, "f32", (1, 1, 1, 1))],),
        "load": (path, True, []),
        "outline": (context, ADD.read_bytes(), False, []),
        "find_input": (next(iter(NAMED_INPUTS)),),
        "find_output": (graph.describe()["outputs"][0]["name"],),
        "check_input_count": (len(INPUTS),),
        "check_input_indices": (list(range(len(INPUTS))),),
        "plan": ([],),
        "run_graph": (graph, NAMED_INPUTS, None, False),
        "run": (INPUTS, 10, False),
        "put_input": (0, first_input, False, True),
        "set_inputs": (INPUTS, False),
        "bind_output": (0, np.empty_like(INPUTS[0]), False),
        "submit": (None, PIPE[1], 0),
        "output": (0,),
        "input": (SCORES,),
        "tensor": (SCORES,),
        "constant": (SCORES, bytes(4)),
        "add": ("relu", [0], [result], []),
        "build": (context, [0], []),
        "with_file_reader": (lambda _: None, lambda: context.load(path, True, [])),
        "set_main_thread": (0,),
        "encode": (SQUARE, "f32", [2, 2]),
        "type_name": ("u8",),
        "type_bits": ("u8",),
        "byte_size": ("u8", [2]),
        "quantize": (SCORES, floats(1, 2)),
        "dequantize": (SCORES, raw),
        "describe_unit": ("gemm", square, square),
        "gemm": operands(2, 2),
        "batched_gemm": operands(1, 2, 2),
        "conv1x1": operands(1, 1, 2, 2),
        "cost": (1, True, 1.0, 1.0),
        "nir_read": (os.fsencode(SAMPLE), True, []),
        "nir_write": ({b"node": tree[b"node"]}, b"net.nir", False),
        "nir_equal": ({b"a": ("f32", (2, 2), SQUARE), b"b": (None, (1,), [b"text"])}, {}),
        "nir_build": (tree, context, []),
        "prepared_shape": ([frame], PICTURE, []),
        "prepare": (context, [frame], PICTURE, [], _native.encode(PIXELS.copy(), "u8", (12,))),
        "top_k": ([(raw, SCORES)], list("abcd"), 1, []),
        "decode": ([(raw, SCORES)], transform, [], NO_ANCHORS, [("task", b"embed")]),
        "predict": (npu.load(SEGMENTER)._native, frame, [], None),
        "known_of": (npu.load(SEGMENTER).inputs[0],),
        "read_metadata": (path, True),
        "read_labels": (b"cat", False),
    }.get(method, ())
    return (owners[owner], *arguments) if owner else arguments
