"""TFLite's weights with a scale for each block, against LiteRT and against NumPy."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import npu

from .writer import Model, Out

BLOCK = 32


def blockwise(rng, model, rows, depth):
    """An int4 tensor, and the numbers that it stands for."""
    integers = rng.integers(-8, 8, (rows, depth))
    scales = np.float16(rng.uniform(0.01, 0.1, (rows, depth // BLOCK)))
    tensor = model.constant(np.uint8(integers[:, ::2] & 15 | (integers[:, 1::2] & 15) << 4))
    tensor.table.type, tensor.table.shape = schema.TensorType.INT4, [rows, depth]
    blocks = schema.BlockwiseQuantizationT()
    blocks.scales, blocks.zeroPoints, blocks.blockSize = model.constant(scales).index, -1, BLOCK
    tensor.table.quantization = quantization = schema.QuantizationParametersT()
    quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    quantization.details = blocks
    return tensor, integers * np.float64(scales).repeat(BLOCK, 1)


def run_litert(model, x):
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("rows", [1, 20])
def test_fully_connected_is_no_further_from_the_exact_product_than_litert(rows):
    rng, model = np.random.default_rng(rows), Model()
    x, bias = rng.standard_normal((rows, 256), np.float32), rng.standard_normal(96, np.float32)
    weights, real = blockwise(rng, model, 96, 256)
    operands = [model.input(x), weights, model.constant(bias)]
    result = Out(np.float32, shape=[rows, 96])
    model.outputs = [
        model.op("FULLY_CONNECTED", operands, result, fused_activation_function="RELU")
    ]
    exact = np.maximum(x @ real.T + bias, 0)
    theirs = np.std(run_litert(model.serialize(), x) - exact)
    assert theirs < 0.02 * np.std(exact)
    for isa in npu.isas():
        graph = npu.load(model.serialize(), context=npu.Context(isa=isa))
        assert np.std(graph.run([x])[0] - exact) <= theirs
    assert graph.memory().weights < real.size


def test_embedding_lookup():
    model, picked = Model(), np.int32([4, 0, 49])
    table, real = blockwise(np.random.default_rng(0), model, 50, 64)
    result = Out(np.float32, shape=[3, 64])
    model.outputs = [model.op("EMBEDDING_LOOKUP", [model.input(picked), table], result)]
    [y] = npu.load(model.serialize()).run([picked])
    np.testing.assert_array_equal(y, real[picked])
    np.testing.assert_array_equal(y, run_litert(model.serialize(), picked))
