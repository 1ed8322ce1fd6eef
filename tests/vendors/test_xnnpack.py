"""Google's XNNPACK delegate, as built for tflite-runtime 2.14."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

import npu

from .cases import ROOT, each_model, in_wheel, recorded, shared_model


@pytest.fixture(scope="module")
def on_xnnpack(tmp_path_factory):
    shim = tmp_path_factory.mktemp("xnnpack") / "libxnnpack_shim.so"
    source = Path(__file__).with_name("xnnpack_shim.cc")
    command = ["c++", "-std=c++20", "-fPIC", "-shared", f"-I{ROOT}/core", source, "-o", shim]
    subprocess.run(command, check=True)
    paths = {
        "python": Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME")),
        "wheel": in_wheel("xnnpack", "tflite_runtime/*.so"),
    }
    return lambda **more: {"device": f"delegate:{shim}", "delegate_options": paths | more}


@each_model(".tflite")
def test_a_right_delegate_passes_the_check(model, on_xnnpack):
    inputs = recorded(model, "input")
    ports = npu.load(model).inputs
    shapes = {port.name: value.shape for port, value in zip(ports, inputs, strict=True)}
    graph = npu.load(model, shapes=shapes, delegate_check=True, **on_xnnpack())
    outputs = graph.run(inputs)
    assert [each.shape for each in outputs] == [each.shape for each in recorded(model, "output")]
    assert graph.device == "delegate" or "runs none" in graph.fallback_reason
    assert not any("Teflon" in row.reason for row in graph.placement())


@pytest.mark.parametrize("layer", [0, 3, 7])
@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_v2_1.0_224_uint8_toco",
        "mobilenet_v2_1.0_224_int8_perchannel",
        "mlperf_tiny_ic_resnet8_float32",
        "yolov8n_640_int8",
        "movenet_lightning_int8",
    ],
)
def test_one_wrong_layer_fails_the_check(name, layer, on_xnnpack):
    model = shared_model(name)
    graph = npu.load(model, delegate_check=True, **on_xnnpack(spoil=layer))
    with pytest.raises(npu.DeviceError, match="disagrees with the CPU engine"):
        graph.run(recorded(model, "input"))


def test_a_float_network_is_one_partition(on_xnnpack):
    graph = npu.load(shared_model("mlperf_tiny_ic_resnet8_float32"), **on_xnnpack())
    assert [step.device for step in graph.plan()] == ["delegate"]


def test_npu_check_tells_a_right_delegate_from_a_wrong_one(on_xnnpack):
    model = ROOT / "tests/data/block.tflite"
    check = npu.check(model, **on_xnnpack())
    assert check.passed and "on delegate" in check.text, check.text
    steps = npu.check(model, **on_xnnpack(spoil=0)).steps
    assert [step.name for step in steps if step.outcome == "failed"] == ["comparison"]
