"""Published ONNX models against ONNX Runtime."""

import numpy as np
import pytest
from bench import published
from tests.onnx.harness import assert_same, run_onnxruntime

import npu


def fetched(fetch):
    try:
        return fetch()
    except published.UnavailableError as error:
        pytest.skip(str(error))


def kernels_of(graph, inputs):
    steps = graph.plan({name: x.shape for name, x in inputs.items()})
    return [step.kernel for step in steps if step.kernel != "view"]


def test_resnet18():
    path = fetched(published.resnet18)
    graph = npu.load(path)
    for batch in (1, 3):
        inputs = published.image(7, batch)
        assert_same(graph.run(inputs), run_onnxruntime(path, inputs), rtol=0, atol=1e-4)
    assert sum("transpose" in kernel for kernel in kernels_of(graph, inputs)) == 1


def test_resnet18_qdq_runs_in_integers_and_gives_the_same_bytes_everywhere():
    path = fetched(published.resnet18_qdq)
    inputs = published.image(7, 2)
    expected = run_onnxruntime(path, inputs, optimize=True)
    for isa in npu.isas():
        graph = npu.load(path, context=npu.Context(isa=isa))
        assert_same(graph.run(inputs), expected, rtol=0, atol=0, label=isa)
        assert not any("gemm_f32" in kernel for kernel in kernels_of(graph, inputs))


def test_minilm_at_changing_lengths():
    path = fetched(published.minilm)
    graph = npu.load(path)
    for length, batch in [(7, 1), (128, 1), (1, 1), (33, 3), (7, 1), (512, 1)]:
        inputs = published.tokens(length, batch)
        assert_same(graph.run(inputs), run_onnxruntime(path, inputs), rtol=0, atol=1e-4)
    kernels = kernels_of(graph, inputs)
    counts = [
        sum(name in k for k in kernels) for name in ("attention", "gelu", "norm", "transpose")
    ]
    assert counts == [6, 6, 13, 0]


def test_minilm_with_dynamic_quantization_is_as_near_the_float_model_as_onnx_runtime_is():
    # A last bit can move a value to another step, so two runtimes differ as much as either errs.
    path = fetched(published.minilm_dynamic)
    inputs = published.tokens(40, 2)
    [exact] = run_onnxruntime(fetched(published.minilm), inputs)
    [ours], [theirs] = npu.load(path).run(inputs), run_onnxruntime(path, inputs, optimize=True)
    assert np.linalg.norm(ours - exact) < 1.1 * np.linalg.norm(theirs - exact)
