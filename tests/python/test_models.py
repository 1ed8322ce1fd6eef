"""Real models against their recordings."""

import numpy as np
import onnxruntime
import pytest
from helpers import BLOCK, SHARED, block_tensors, same

import npu

MODELS = sorted(SHARED.glob("models/*/model.*")) if SHARED else []
CASES = sorted(SHARED.glob("cases/refused/*/model.*")) if SHARED else []


def recorded(folder, role):
    count = len(list(folder.glob(f"{role}_*.npy")))
    return [np.load(folder / f"{role}_{index}.npy") for index in range(count)]


@pytest.mark.shared
def test_the_shared_folder_has_models():
    assert MODELS


@pytest.mark.shared
@pytest.mark.parametrize("isa", npu.isas())
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.parent.name)
def test_model_matches_its_recording(model, isa):
    inputs, expected = recorded(model.parent, "input"), recorded(model.parent, "output")
    tolerances = [float(line) for line in (model.parent / "tolerance.txt").read_text().split()]
    for threads in (1, 2, 3):
        outputs = npu.load(model, context=npu.Context(isa=isa, threads=threads)).run(inputs)
        for index, (got, want, limit) in enumerate(zip(outputs, expected, tolerances, strict=True)):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            error = np.abs(got.astype(np.float64) - want).max(initial=0)
            assert error <= limit, f"output {index} at {threads} threads"


@pytest.mark.shared
@pytest.mark.parametrize("model", CASES, ids=lambda model: model.parent.name)
def test_a_case_from_an_application(model):
    inputs, expected = recorded(model.parent, "input"), recorded(model.parent, "output")
    tolerances = [float(line) for line in (model.parent / "tolerance.txt").read_text().split()]
    ports = npu.outline(model).inputs if model.suffix == ".tflite" else []
    shapes = {port.name: x.shape for port, x in zip(ports, inputs, strict=False)}
    outputs = npu.load(model, shapes=shapes).run(inputs)
    for got, want, limit in zip(outputs, expected, tolerances, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=limit, strict=True)


@pytest.mark.shared
def test_silero_vad_streams_through_a_job():
    folder = SHARED / "models/silero_vad"
    chunk, state, rate = recorded(folder, "input")
    peer = onnxruntime.InferenceSession(folder / "model.onnx")
    job = npu.load(folder / "model.onnx", state={"state": "stateN"}).job()
    for _ in range(2):
        state = np.zeros_like(state)
        for turn in range(12):
            sound = np.roll(chunk, 37 * turn) * np.float32(turn % 4)
            expected, state = peer.run(None, {"input": sound, "state": state, "sr": rate})
            [speech] = job.run([sound, rate])
            np.testing.assert_allclose(speech, expected, rtol=0, atol=1e-5)
        job.reset()


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("isa", npu.isas())
def test_inner_tensors_match_tensorflow_in_the_order_asked_for(isa, threads):
    names = ["project", "expand", "output", "depthwise"]
    tensors = block_tensors()
    graph = npu.load(BLOCK, context=npu.Context(isa=isa, threads=threads), outputs=names)
    assert [output.name for output in graph.outputs] == names
    for name, output in zip(names, graph.run([tensors["input"][0]]), strict=True):
        same(output, tensors[name][0])
