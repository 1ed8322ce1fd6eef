"""Models as ONNX Runtime's optimizer saves them."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from .harness import build, check, check_model, floats, node, run_onnxruntime

SHARED = os.environ.get("NPU_TEST_DATA")
MODELS = sorted(Path(SHARED).glob("models/*/model.onnx")) if SHARED else []
ACTIVATIONS = {
    "Relu": {},
    "Sigmoid": {},
    "Tanh": {},
    "Softplus": {},
    "Softsign": {},
    "LeakyRelu": {"alpha": 0.3},
    "Elu": {"alpha": 0.7},
    "Selu": {"alpha": 1.2, "gamma": 0.9},
    "HardSigmoid": {"alpha": 0.3, "beta": 0.4},
    "ThresholdedRelu": {"alpha": 0.2},
    "Clip": {},
}


def optimized(model, folder):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(model, options)
    return (folder / "optimized.onnx").read_bytes()


def check_optimized(model, inputs, folder):
    """Holds the saved model to the original's outputs, and returns its operators."""
    saved = optimized(model, folder)
    check_model(saved, inputs, expected=run_onnxruntime(model, inputs), rtol=1e-4, atol=1e-4)
    return [each.op_type for each in onnx.load_from_string(saved).graph.node]


def layer(rng, kind, activation):
    x, w, b = {
        "conv1": [(2, 4, 9), (6, 4, 3), (6,)],
        "conv2": [(1, 4, 7, 6), (6, 4, 3, 3), (6,)],
        "depthwise": [(1, 4, 7, 6), (4, 1, 3, 3), (4,)],
        "conv3": [(1, 2, 4, 5, 5), (3, 2, 2, 3, 3), (3,)],
        "gemm": [(3, 5), (5, 4), (4,)],
        "transposed": [(5, 3), (4, 5), (1, 4)],
        "matmul": [(3, 5), (5, 4), (4,)],
        "batched": [(2, 3, 5), (5, 4), (4,)],
        "scaled": [(2, 5, 3), (2, 5, 4), ()],
    }[kind]
    nodes = {
        "gemm": [node("Gemm", ["x", "w", "b"], "z")],
        "transposed": [node("Gemm", ["x", "w", "b"], "z", transA=1, transB=1, alpha=0.5, beta=2.0)],
        "matmul": [node("MatMul", ["x", "w"], "p"), node("Add", ["p", "b"], "z")],
        "batched": [node("MatMul", ["x", "w"], "p"), node("Add", ["p", "b"], "z")],
        "scaled": [
            node("Transpose", ["x"], "t", perm=[0, 2, 1]),
            node("MatMul", ["t", "w"], "p"),
            node("Mul", ["p", "b"], "z"),
        ],
    }.get(kind, [node("Conv", ["x", "w", "b"], "z", group=4 if kind == "depthwise" else 1)])
    constants = {"w": floats(rng, *w), "b": floats(rng, *b)}
    bounds = {"low": np.float32(-0.5), "high": np.float32(2)} if activation == "Clip" else {}
    nodes.append(node(activation, ["z", *bounds], **ACTIVATIONS[activation]))
    inputs = {"x": floats(rng, *x)}
    return build(nodes, inputs, constants | bounds, opset=17), inputs


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "kind",
    ["conv1", "conv2", "depthwise", "conv3", "gemm", "transposed", "matmul", "batched", "scaled"],
)
def test_a_layer_and_its_activation(rng, kind, activation, tmp_path):
    operators = check_optimized(*layer(rng, kind, activation), tmp_path)
    if activation == "Relu" and kind != "batched":
        assert operators[0].startswith("Fused")


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.parent.name)
def test_recorded_models(path, tmp_path):
    names = [port.name for port in onnxruntime.InferenceSession(path).get_inputs()]
    inputs = {name: np.load(path.parent / f"input_{n}.npy") for n, name in enumerate(names)}
    expected = [
        np.load(each)
        for each in sorted(path.parent.glob("output_*.npy"), key=lambda each: int(each.stem[7:]))
    ]
    tolerance = max(map(float, (path.parent / "tolerance.txt").read_text().split()))
    check_model(optimized(path, tmp_path), inputs, expected=expected, rtol=0, atol=tolerance)


def test_a_fused_convolution_adds_before_its_activation(rng):
    inputs = {"x": floats(rng, 1, 3, 5, 5), "z": floats(rng, 1, 2, 3, 3)}
    fused = node("FusedConv", ["x", "w", "", "z"], domain="com.microsoft", activation="Relu")
    check([fused], inputs, {"w": floats(rng, 2, 3, 3, 3)})


@pytest.mark.parametrize(
    "flags", ["transBatchA", "transBatchB transB", "transBatchA transA transBatchB"]
)
def test_a_fused_product_moves_its_batch(rng, flags):
    fused = node(
        "FusedMatMul", ["a", "b"], domain="com.microsoft", **dict.fromkeys(flags.split(), 1)
    )
    check([fused], {"a": floats(rng, 3, 3, 3, 3), "b": floats(rng, 3, 3, 3, 3)})
