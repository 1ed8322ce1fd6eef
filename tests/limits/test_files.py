"""What happens to a model's files after it has loaded does not disturb the graph."""

import os
import signal

import numpy as np
import onnx
import pytest

import npu
from npu import nir
from tests.onnx.harness import build, node
from tests.oracle.writer import Model

from .capped import capped
from .models import spiking_chain

# Large enough that mapping the file would be tempting.
WEIGHTS = np.arange(1 << 17, dtype=np.float32)
X = np.full((1, 1, WEIGHTS.size), 2, np.float32)


def tflite_file(folder):
    model = Model()
    model.outputs = [model.op("MUL", [model.input(X), model.constant(WEIGHTS)])]
    (folder / "model").write_bytes(model.serialize())


def onnx_file(folder, **options):
    nodes = [node("Mul", ["x", "w"], "product"), node("Max", ["product", "least"])]
    model = onnx.load_from_string(build(nodes, {"x": X}, {"w": WEIGHTS, "least": WEIGHTS}))
    onnx.save(model, folder / "model", "protobuf", **options)


def onnx_with_external_data(folder):
    onnx_file(folder, save_as_external_data=True, location="weights")
    assert (folder / "weights").stat().st_size >= 2 * WEIGHTS.nbytes


def nir_file(folder):
    nir.write(folder / "model", spiking_chain(WEIGHTS.shape, scale=nir.Scale(WEIGHTS)))


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"\x7f" * path.stat().st_size)


def truncate(path):
    os.truncate(path, 0)


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("write", [tflite_file, onnx_file, onnx_with_external_data, nir_file])
@capped
def test_a_graph_outlives_its_files(tmp_path, write, isolated):
    write(tmp_path)
    graph = npu.load(tmp_path / "model", isolated=isolated)
    for spoil in (overwrite, truncate, os.remove):
        for path in tmp_path.iterdir():
            spoil(path)
        if isolated:
            graph.run([X])
            os.kill(graph.worker_pid, signal.SIGKILL)
            with pytest.raises(npu.DeviceError, match="SIGKILL"):
                graph.run([X])
        graph.trim()
        np.testing.assert_array_equal(graph.job().run([X])[0], X * WEIGHTS)


@capped
def test_a_worker_is_refused_data_outside_the_models_folder(tmp_path):
    onnx_with_external_data(tmp_path)
    model = onnx.load(tmp_path / "model", "protobuf", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "model").write_bytes(model.SerializeToString())
    with pytest.raises(npu.InvalidModelError, match="outside the model's folder"):
        npu.load(tmp_path / "inner" / "model", isolated=True)
