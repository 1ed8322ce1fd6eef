"""Builds a model from nodes, runs it on npu and on ONNX Runtime, and compares the two."""

import dataclasses
import functools

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import npu

OPSET = 22


def floats(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def ints(*numbers):
    return np.array(numbers, np.int64)


def node(op, inputs, outputs="y", **attributes):
    """`outputs` is a name or a list of them. An attribute of None is left out."""
    return helper.make_node(
        op, inputs, [outputs] if isinstance(outputs, str) else outputs, **attributes
    )


def build(nodes, inputs, constants=None, *, outputs=None, shapes=None, opset=OPSET):
    """A model's bytes. `inputs` and `constants` are arrays by name.

    `outputs` are by default the last node's. `shapes` declares inputs otherwise than their arrays
    are: None is a dynamic dimension, or in place of the whole shape, an unknown rank.
    """
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), (shapes or {}).get(name, x.shape)
        )
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(n) for n in outputs or nodes[-1].output if n]
    weights = [numpy_helper.from_array(np.asarray(x), n) for n, x in (constants or {}).items()]
    domains = {each.domain for each in nodes} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    graph = helper.make_graph(nodes, "test", declared, results, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString()


def run_onnxruntime(model, inputs, optimize=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Its default integer kernels saturate on AVX2.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session.run(None, {name: np.asarray(x) for name, x in inputs.items()})


@functools.cache
def contexts():
    """One for each instruction set, and one for the reference kernels."""
    return {isa: npu.Context(threads=2, isa=isa) for isa in npu.isas()}


def run(model, inputs, **options):
    with npu.load(model, **options) as graph:
        return graph.run(inputs)


def assert_same(actual, expected, rtol=1e-5, atol=1e-5, steps=0, label=""):
    """Integers may differ by `steps`."""
    assert len(actual) == len(expected)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        where = f"{label} output {index}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), where
        if "float" in wanted.dtype.name:
            wide = got.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol=rtol, atol=atol, err_msg=where)
        elif steps:
            wide = got.astype(np.int64), wanted.astype(np.int64)
            np.testing.assert_allclose(*wide, rtol=0, atol=steps, err_msg=where)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=where)


def check_model(model, inputs, *, expected=None, optimize=False, **tolerances):
    """Holds every instruction set to ONNX Runtime, or to `expected`. Returns npu's outputs."""
    if expected is None:
        expected = run_onnxruntime(model, inputs, optimize)
    for isa, context in contexts().items():
        actual = run(model, inputs, context=context)
        assert_same(actual, expected, label=isa, **tolerances)
    return actual


def check(nodes, inputs, constants=None, *, outputs=None, shapes=None, opset=OPSET, **comparison):
    model = build(nodes, inputs, constants, outputs=outputs, shapes=shapes, opset=opset)
    return check_model(model, inputs, **comparison)


@dataclasses.dataclass
class Const:
    """An operand that is stored in the model."""

    array: np.ndarray


@dataclasses.dataclass
class Open:
    """An input whose dimensions are all open, or whose rank is too."""

    array: np.ndarray
    ranked: bool = True


def build_op(op, *operands, outputs=1, opset=OPSET, **attributes):
    """One node's model and inputs. An operand is an array, a Const, an Open, or None if absent."""
    names, inputs, constants, shapes = [], {}, {}, {}
    for index, operand in enumerate(operands):
        name = "" if operand is None else f"x{index}"
        names.append(name)
        if isinstance(operand, Const):
            constants[name] = operand.array
        elif isinstance(operand, Open):
            inputs[name] = operand.array
            shapes[name] = [None] * operand.array.ndim if operand.ranked else None
        elif operand is not None:
            inputs[name] = np.asarray(operand)
    only = node(op, names, [f"y{index}" for index in range(outputs)], **attributes)
    return build([only], inputs, constants, shapes=shapes, opset=opset), inputs


def check_op(op, *operands, expected=None, rtol=1e-5, atol=1e-5, steps=0, **options):
    model, inputs = build_op(op, *operands, **options)
    return check_model(model, inputs, expected=expected, rtol=rtol, atol=atol, steps=steps)


def run_op(op, *operands, **options):
    return run(*build_op(op, *operands, **options))
