"""Layers that ONNX Runtime's quantize_dynamic replaces by operators of its own."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import npu

from .harness import build, check_model, floats, node, run, run_onnxruntime


def quantized(model, folder, op, **options):
    typed = onnx.load_from_string(model)
    typed.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    quantize_dynamic(typed, folder / "model.onnx", reduce_range=True, **options)
    assert op in [each.op_type for each in onnx.load(folder / "model.onnx").graph.node]
    return (folder / "model.onnx").read_bytes()


@pytest.mark.parametrize("per_channel", [False, True])
def test_attention(rng, tmp_path, per_channel):
    layer = node("Attention", ["x", "w", "b", "mask"], domain="com.microsoft", num_heads=2)
    inputs = {"x": floats(rng, 2, 5, 16), "mask": np.int32([5, 3])}
    model = build([layer], inputs, {"w": floats(rng, 16, 48) / 4, "b": floats(rng, 48)}, opset=17)
    check_model(quantized(model, tmp_path, "QAttention", per_channel=per_channel), inputs)


@pytest.mark.parametrize("per_channel", [False, True])
def test_lstm_is_as_near_the_float_model_as_onnx_runtime_is(rng, tmp_path, per_channel):
    layer = node("LSTM", ["x", "w", "r"], hidden_size=16, direction="bidirectional")
    inputs = {"x": floats(rng, 9, 4, 12)}
    weights = {"w": floats(rng, 2, 64, 12) / 4, "r": floats(rng, 2, 64, 16) / 4}
    model = build([layer], inputs, weights, opset=17)
    [exact] = run_onnxruntime(model, inputs)
    model = quantized(model, tmp_path, "DynamicQuantizeLSTM", per_channel=per_channel)
    [ours], [theirs] = run(model, inputs), run_onnxruntime(model, inputs)
    assert np.linalg.norm(ours - exact) <= np.linalg.norm(theirs - exact)


def test_an_output_may_outgrow_the_size_that_the_exporter_left_on_it():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
      traced (float[1, n] x) => (float[batch, 8192] y) { y = Relu(x) }""")
    x = np.ones((1, 9000), np.float32)
    for isolated in (False, True):
        [y] = npu.load(model.SerializeToString(), isolated=isolated).run([x])
        np.testing.assert_array_equal(y, x)
