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


def integer_results(path, inputs):
    """The same on every instruction set."""
    graphs = [npu.load(path, context=npu.Context(isa=isa)) for isa in npu.isas()]
    results = [graph.run(inputs) for graph in graphs]
    for result in results:
        assert_same(result, results[0], rtol=0, atol=0)
    assert not any("gemm_f32" in kernel for kernel in kernels_of(graphs[-1], inputs))
    return results[0]


def test_resnet18_qdq_in_u8_gives_onnx_runtimes_bytes():
    path, inputs = fetched(published.resnet18_qdq_u8), published.image(7, 2)
    expected = run_onnxruntime(path, inputs, optimize=True)
    assert_same(integer_results(path, inputs), expected, rtol=0, atol=0)


def test_resnet18_qdq_in_s8_is_as_near_onnx_runtime_as_that_is_to_itself():
    # On x86 it runs half of these convolutions in floats. What that changes shows in the u8 form,
    # which it can run either way.
    path, inputs = fetched(published.resnet18_qdq), published.image(7, 4)
    twin = fetched(published.resnet18_qdq_u8)
    [floats], [integers] = (run_onnxruntime(twin, inputs, optimize) for optimize in (False, True))
    [ours], [theirs] = integer_results(path, inputs), run_onnxruntime(path, inputs, optimize=True)
    for order in (2, np.inf):
        apart, allowed = (
            np.linalg.norm(x.ravel(), order) for x in (ours - theirs, floats - integers)
        )
        assert apart <= 1.5 * allowed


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
