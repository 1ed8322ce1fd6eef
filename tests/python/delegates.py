"""The test delegate (tests/delegate/README.md), two hosts for it, and small models."""

import functools
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert import interpreter as litert
from helpers import same

import npu

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS))
_writer = importlib.import_module("oracle.writer")
Model, Out, Quant = _writer.Model, _writer.Out, _writer.Quant

_folder = tempfile.TemporaryDirectory()


@functools.cache
def library():
    path = Path(_folder.name) / "libtest_delegate.so"
    subprocess.run([TESTS / "delegate" / "build.sh", path], check=True)
    return str(path)


def load(source, options=None, *, path=None, **others):
    """Loads a model onto the test delegate, which is given `options`."""
    if isinstance(source, Model):
        source = source.serialize()
    device = f"delegate:{path or library()}"
    return npu.load(source, device=device, delegate_options=options or {}, **others)


def devices(graph):
    return [placement.device for placement in graph.placement()]


def run_on_litert(model, inputs, options, path=None):
    """LiteRT hosts the test delegate, and runs the rest on its reference kernels."""
    interpreter = litert.Interpreter(
        model_content=model,
        experimental_delegates=[litert.load_delegate(path or library(), options)],
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


def all_same(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        same(got, want)


def check(model, options=None, **others):
    """Holds the split model to the CPU engine's bytes, and returns its graph."""
    expected = npu.load(model.serialize()).run(model.samples)
    graph = load(model, options, **others)
    all_same(graph.run(model.samples), expected)
    return graph


class Net(Model):
    """Layers over images of four channels. Floats are small integers, so their sums are exact."""

    def __init__(self, dtype=np.uint8, seed=0):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.middle = 128 if self.dtype == np.uint8 else 0

    def quant(self, scale):
        return None if self.dtype.kind == "f" else Quant(scale, self.middle)

    def values(self, *shape):
        reach = 3 if self.dtype.kind == "f" else 127
        return (self.rng.integers(-reach, reach + 1, shape) + self.middle).astype(self.dtype)

    def image(self, shape=(1, 6, 6, 4), **others):
        return self.input(self.values(*shape), self.quant(0.05), **others)

    def layer(self, op, inputs, shape=None, quant=None, **options):
        out = Out(self.dtype, quant or self.quant(0.08), shape or inputs[0].table.shape)
        return self.op(op, inputs, out, **options)

    def conv(self, x, depthwise=False, bias="given", per_channel=False, strides=(1, 1), **options):
        """`bias` is "given", "absent" for an index of -1, or "unlisted"."""
        scales = np.float32([0.001, 0.002, 0.003, 0.004] if per_channel else [0.002])
        weight_quant = bias_quant = None
        if x.quant:
            weight_quant = Quant(scales, self.middle, 3 if depthwise and per_channel else 0)
            bias_quant = Quant(np.float32(x.quant.scale) * scales)
        weights = self.constant(self.values(1 if depthwise else 4, 3, 3, 4), weight_quant)
        offsets = self.rng.integers(-99, 99, 4).astype(np.int32 if x.quant else np.float32)
        rest = {"given": [self.constant(offsets, bias_quant)], "absent": [None], "unlisted": []}
        batch, rows, columns, _ = x.table.shape
        return self.layer(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            [x, weights, *rest[bias]],
            [batch, -(-rows // strides[0]), -(-columns // strides[1]), 4],
            stride_h=strides[0],
            stride_w=strides[1],
            **({"depth_multiplier": 1} if depthwise else {}),
            **options,
        )

    def add(self, a, b, **options):
        return self.layer("ADD", [a, b], **options)

    def on_cpu(self, x):
        """An operator that the test delegate never claims."""
        window = {"filter_width": 2, "filter_height": 2, "stride_w": 1, "stride_h": 1}
        return self.layer("MAX_POOL_2D", [x], quant=x.quant, **window)

    def giving(self, *outputs):
        self.outputs = outputs
        return self
