"""device="ort:PROVIDER", with two releases of the real library and with Qualcomm's plug-in."""

import json
import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import npu

from .cases import ROOT, assert_recorded, each_model, in_wheel, recorded, shared_model

DOUBLE = ROOT / "tests/noe/double.onnx"
IMAGE = np.arange(-4, 8, dtype=np.float32).reshape(1, 3, 2, 2)
SCORES = np.maximum(2 * IMAGE, 0).reshape(1, 12)


def library_of(release):
    return in_wheel(f"ort-{release}", "onnxruntime/capi/libonnxruntime.so.*")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/npu/models"


@pytest.fixture(params=["1.20", "current"])
def library(request, monkeypatch):
    monkeypatch.setenv("NPU_ORT_LIBRARY", str(library_of(request.param)))
    return library_of(request.param)


def written(graph):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    return model.SerializeToString()


def check_run(graph):
    np.testing.assert_array_equal(graph.run([IMAGE])[0], SCORES)


@each_model(".onnx")
def test_recorded_models(model, library):
    graph = npu.load(model, device="ort:cpu")
    assert (graph.device, graph.isolated) == ("ort", True)
    assert {row.device for row in graph.placement()} == {"cpu"}
    assert_recorded(model, graph.run(recorded(model, "input")))


def test_descriptors_are_those_of_the_cpu(library):
    graph, ours = npu.load(DOUBLE, device="ort:cpu"), npu.load(DOUBLE)
    assert (graph.inputs, graph.outputs) == (ours.inputs, ours.outputs)
    batch = np.concatenate([IMAGE, -IMAGE])
    np.testing.assert_array_equal(graph.run([batch])[0], ours.run([batch])[0])
    fixed = npu.load(DOUBLE, device="ort:cpu", shapes={"image": (2, 3, 2, 2)})
    assert fixed.outputs[0].shape == (2, 12)


def test_inner_tensors_and_state(library):
    model = written("""g (float[2] x, float[2] h) => (float[2] y, float[2] next) {
        next = Add(x, h)  inner = Neg(next)  y = Abs(inner) }""")
    x = np.float32([1, 2])
    [inner] = npu.load(model, device="ort:cpu", outputs=["inner"]).run([x, x])
    assert inner.tolist() == [-2, -4]
    job = npu.load(model, device="ort:cpu", state={"h": "next"}).job()
    assert [job.run([x])[0].tolist() for _ in range(2)] == [[1, 2], [2, 4]]


def test_an_operator_that_only_onnx_runtime_has(library):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[2, 2] x) => (float[2, 2] y) { y = com.microsoft.Inverse(x) }""")
    graph = npu.load(model.SerializeToString(), device="ort:cpu")
    assert graph.run([np.float32([[2, 0], [0, 4]])])[0].tolist() == [[0.5, 0], [0, 0.25]]


def test_external_data(library, tmp_path):
    model = onnx.load(DOUBLE)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=1 << 20)
    check_run(npu.load(tmp_path / "m.onnx", device="ort:cpu"))
    model = onnx.load_from_string(written("g (float[4] x) => (float[4] y) { y = Add(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2, 3, 4]), "w"))
    onnx.save(model, tmp_path / "w.onnx", save_as_external_data=True, size_threshold=0)
    [y] = npu.load(tmp_path / "w.onnx", device="ort:cpu").run([np.ones(4, np.float32)])
    assert y.tolist() == [2, 3, 4, 5]


def test_deadlines_and_cancels_keep_the_worker(library):
    model = written("""g (int64 n, float[1] x) => (float[1] y) { y = Loop(n, , x) <body =
        b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
        d = Identity(c)  z = Neg(a) }> }""")
    graph = npu.load(model, device="ort:cpu", grace_ms=60_000)
    worker, x = graph.worker_pid, np.float32([3])
    with pytest.raises(npu.TimeoutError):
        graph.run([np.int64(2**60), x], timeout=0.05)
    assert graph.run([np.int64(3), x])[0] == -3
    assert graph.submit([np.int64(2**60), x]).cancel()
    assert graph.run([np.int64(2), x])[0] == 3
    assert graph.worker_pid == worker


def test_a_killed_worker_is_restarted(library):
    graph = npu.load(DOUBLE, device="ort:cpu")
    os.kill(graph.worker_pid, signal.SIGKILL)
    with pytest.raises(npu.DeviceError, match="SIGKILL"):
        graph.run([IMAGE])
    check_run(graph)


def test_an_absent_provider_is_an_error_unless_the_cpu_may_stand_in(library):
    with pytest.raises(npu.DeviceError, match=r'lacks the provider "vitisai"; it has .*CPU'):
        npu.load(DOUBLE, device="ort:vitisai")
    for allowed in ({"allow_cpu": True}, {"fallback": DOUBLE}):
        graph = npu.load(DOUBLE, device="ort:vitisai", **allowed)
        assert graph.device == "cpu" and "lacks the provider" in graph.fallback_reason
        check_run(graph)


def test_a_provider_that_takes_no_node(library):
    # Both releases are built with this one, which takes only operators of its own.
    with pytest.raises(npu.DeviceError, match="takes none of the model's nodes"):
        npu.load(DOUBLE, device="ort:azure")
    graph = npu.load(DOUBLE, device="ort:azure", allow_cpu=True)
    assert {graph.device} == {row.device for row in graph.placement()} == {"cpu"}
    check_run(graph)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ROOT / "tests/data/add.tflite", {}, r"only \.onnx"),
        (DOUBLE, {"isolated": False}, "must be isolated"),
        (DOUBLE, {"provider_options": {"speed": 1}}, 'no option "speed"'),
    ],
)
def test_refusals(model, options, message, library):
    with pytest.raises(npu.Error, match=message):
        npu.load(model, device="ort:cpu", **options)


def test_check_and_compare(library, tmp_path):
    check = npu.check(DOUBLE, device="ort:cpu")
    assert {step.outcome for step in check.steps} == {"passed"}, check.text
    assert library.name.removeprefix("libonnxruntime.so.") in check.text
    np.save(tmp_path / "x.npy", IMAGE)
    words = [DOUBLE, DOUBLE, tmp_path / "x.npy", "--device-b", "ort:cpu", "--json"]
    printed = subprocess.check_output([sys.executable, "-m", "npu", "compare", *words])
    assert json.loads(printed)["outputs"][0]["max_error"] == 0


def test_zhouyi_gets_its_environment(tmp_path, cache, monkeypatch):
    real, shim = library_of("1.20"), tmp_path / "libonnxruntime_cix.so"
    # Only the loader's path leads from the shim to this.
    (tmp_path / "libonnxruntime.so.1").symlink_to(real)
    source = Path(__file__).with_name("zhouyi_shim.c")
    command = ["cc", "-fPIC", "-shared", source, "-Wl,--no-as-needed", real, "-o", shim]
    subprocess.run(command, check=True)
    monkeypatch.setenv("NPU_ORT_LIBRARY", str(shim))
    monkeypatch.setenv("SHIM_REPORT", str(tmp_path / "report"))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    with pytest.raises(npu.DeviceError, match=r"takes none .* wants a quantized model"):
        npu.load(DOUBLE, device="ort:zhouyi", shapes={"image": IMAGE.shape})
    searched, operators, scratch, quiet = (tmp_path / "report").read_text().splitlines()
    assert (searched.split(":")[0], operators) == (str(tmp_path), f"{tmp_path}/operator")
    assert (Path(scratch), quiet) == (cache / "zhouyi", "1") and Path(scratch).is_dir()
    assert "/dev/aipu is missing" in npu.devices()[3].reason


@pytest.fixture
def qnn(monkeypatch):
    if platform.machine() != "x86_64":
        pytest.skip("Qualcomm's library stands in for its NPU only on x86-64")
    monkeypatch.setenv("NPU_ORT_LIBRARY", str(library_of("current")))
    plugin = in_wheel("qnn", "*/libonnxruntime_providers_qnn.so")
    options = {"backend_path": plugin.with_name("libQnnHtp.so")}
    return lambda **more: {"device": f"ort:{plugin}", "provider_options": options | more}


def test_qualcomms_plugin_runs_a_whole_model_and_caches_it(qnn, cache):
    model = shared_model("mnist_cntk")
    options = qnn(**{"session.disable_cpu_ep_fallback": 1})
    stamps = []
    for _ in range(2):
        graph = npu.load(model, **options)
        assert {graph.device} == {row.device for row in graph.placement()} == {"ort"}
        [got], [want] = graph.run(recorded(model, "input")), recorded(model, "output")
        # It computes in halves.
        np.testing.assert_allclose(got, want, atol=5e-3 * np.abs(want).max())
        [compiled] = cache.glob("*/model.onnx")
        stamps.append(compiled.stat().st_mtime_ns)
    assert stamps[0] == stamps[1]
    compiled.write_bytes(b"damaged")
    np.testing.assert_array_equal(npu.load(model, **options).run(recorded(model, "input"))[0], got)


def test_what_a_plugin_declines_is_placed_on_the_cpu(qnn, cache):
    model = written("g (float[1, 2, 2] x) => (float[1] y) { r = Relu(x)  y = Det(r) }")
    graph = npu.load(model, cache="", **qnn())
    assert {row.op: row.device for row in graph.placement()}["Det"] == "cpu"
    assert "ort" in {row.device for row in graph.placement()}
    assert graph.run([np.float32([[[2, -1], [0, 4]]])])[0] == pytest.approx([8])
    assert not cache.exists()


def test_an_old_release_cannot_take_a_plugin(qnn, monkeypatch):
    monkeypatch.setenv("NPU_ORT_LIBRARY", str(library_of("1.20")))
    with pytest.raises(npu.DeviceError, match=r"needs release 1\.22"):
        npu.load(DOUBLE, **qnn())
