"""Delegates that misbehave as Teflon does, and delegates that fail."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from delegates import Net, Out, Quant, all_same, check, devices, library, load, run_on_litert
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, DATA, PATIENCE
from test_delegate import BOTH_WAYS, sandwich

import npu

RELU = {"fused_activation_function": "RELU"}
DILATED = {"dilation_w_factor": 2, "dilation_h_factor": 2}


def model_of(build, dtype=np.uint8):
    net = Net(dtype)
    return net.giving(build(net, net.image()))


def both_sides(net, x):
    shared = net.conv(x)
    return net.add(net.conv(shared), net.on_cpu(shared))


def clamped(op):
    return lambda net, x: net.layer(op, [x, net.image()], **RELU)


def five_dimensions(net, x):
    tall = net.layer("RESHAPE", [x, net.constant([1, 2, 3, 6, 4])], [1, 2, 3, 6, 4], x.quant)
    return net.add(tall, tall)


def masked(net, x):
    mask = net.constant(net.rng.random(x.table.shape) < 0.5)
    return net.op("SELECT", [mask, x, net.add(x, x)], Out(np.float32, shape=x.table.shape))


def flattened(net, x):
    return net.layer("RESHAPE", [x], [1, 144], x.quant, new_shape=[1, 144])


# The quirk, a model that it spoils, and what we say of that model's last operator.
WRONG_ANSWERS = {
    "scales": ("early", model_of(lambda n, x: n.conv(x, per_channel=True), np.int8), "not u8"),
    "dilation": ("early", model_of(lambda n, x: n.conv(x, version=2, **DILATED)), "is dilated"),
    "activation": ("early", model_of(lambda n, x: n.conv(x, **RELU)), "narrows the output"),
    "two inputs": ("early", model_of(lambda n, x: n.add(x, n.image())), "only one of its inputs"),
    "add": ("no_activation", model_of(clamped("ADD")), "ignore its fused activation"),
    "sub": ("no_activation", model_of(clamped("SUB"), np.float32), "ignore its fused activation"),
    "mul": ("no_activation", model_of(clamped("MUL"), np.float32), "ignore its fused activation"),
    "floats": ("teflon", model_of(lambda n, x: n.add(x, x), np.float32), "only 8-bit tensors"),
    "version": ("versioned", model_of(lambda n, x: n.conv(x, **DILATED)), "did not claim"),
    "layout": ("planes", model_of(both_sides), "claimed"),
}
CRASHES = {
    "odd activation": (
        "asserts",
        model_of(lambda n, x: n.conv(x, fused_activation_function="RELU_N1_TO_1")),
        "other than RELU and RELU6",
    ),
    "long stride": ("asserts", model_of(lambda n, x: n.conv(x, strides=(3, 3))), "3 by 3"),
    "uneven stride": ("asserts", model_of(lambda n, x: n.conv(x, True, strides=(1, 2))), "1 by 2"),
    "no scale": ("early", model_of(lambda n, x: n.conv(x), np.float32), "not u8"),
    "rank": ("early", model_of(five_dimensions), "more than 4 dimensions"),
    "absent bias": ("operands", model_of(lambda n, x: n.conv(x, bias="absent")), "claimed"),
    "unlisted bias": (
        "operands",
        model_of(lambda n, x: n.conv(x, True, bias="unlisted")),
        "claimed",
    ),
    "bool": ("operands", model_of(masked, np.float32), "a constant of type pred"),
    "shape": ("operands", model_of(flattened), "claimed"),
    "lone add": ("rocket", model_of(lambda n, x: n.add(n.on_cpu(x), n.conv(x))), "adds only to"),
}
EVERY_OP = "conv,depthwise,add,sub,mul,reshape"


@pytest.mark.parametrize("case", WRONG_ANSWERS | CRASHES)
def test_we_survive_a_quirk(case):
    quirk, net, reason = (WRONG_ANSWERS | CRASHES)[case]
    graph = check(net, {"quirks": quirk, "ops": EVERY_OP})
    assert reason in graph.placement()[-1].reason


def dense(net, x):
    scales = np.float32([0.001, 0.002, 0.003])
    weights = net.constant(net.values(3, 144), Quant(scales, 0, 0))
    return net.layer("FULLY_CONNECTED", [x, weights], [1, 3])


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (lambda n, x: n.add(x, n.image((1, 1, 1, 4))), "does not broadcast"),
        (dense, "reads one scale"),
    ],
)
def test_teflon_keeps_only_the_claims_that_it_can_honour(last, reason):
    net = model_of(lambda n, x: last(n, n.add(n.conv(x), x)), np.int8)
    graph = check(net, {"quirks": "teflon", "ops": "conv,add,fully_connected"})
    assert devices(graph) == ["delegate", "delegate", "cpu"]
    assert reason in graph.placement()[-1].reason


@pytest.mark.parametrize("case", WRONG_ANSWERS)
def test_the_quirk_spoils_results_in_a_host_that_does_not_screen(case):
    quirk, net, _ = WRONG_ANSWERS[case]
    model = net.serialize()
    expected = npu.load(model).run(net.samples)
    all_same(run_on_litert(model, net.samples, {"ops": EVERY_OP}), expected)
    [spoilt] = run_on_litert(model, net.samples, {"quirks": quirk, "ops": EVERY_OP})
    assert not np.array_equal(spoilt, expected[0])


# LiteRT refuses a convolution whose bias is -1 before a delegate sees it.
@pytest.mark.parametrize("case", [case for case in CRASHES if case != "absent bias"])
def test_the_quirk_crashes_a_host_that_does_not_screen(case):
    quirk, net, _ = CRASHES[case]
    script = (
        "import resource, sys; from ai_edge_litert.interpreter import *\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "delegate = load_delegate(sys.argv[1], {'quirks': sys.argv[2]})\n"
        "Interpreter(model_content=sys.stdin.buffer.read(), experimental_delegates=[delegate])"
    )
    command = [sys.executable, "-c", script, library(), quirk]
    result = subprocess.run(command, input=net.serialize(), capture_output=True, timeout=PATIENCE)
    assert result.returncode < 0
    assert b"the host broke this rule" in result.stderr


@BOTH_WAYS
@pytest.mark.parametrize("quirks", ["snapshot", "careless", "greedy", "services", "handles"])
def test_quirks_of_the_calling_convention(quirks, isolated):
    net = model_of(lambda n, x: n.conv(n.conv(n.conv(x), strides=(3, 3))))
    graph = check(net, {"quirks": f"{quirks},teflon"}, isolated=isolated)
    assert devices(graph) == ["delegate", "cpu", "delegate"]


@pytest.mark.parametrize(
    "case", [*WRONG_ANSWERS, "odd activation", "long stride", "uneven stride", "rank"]
)
def test_another_delegate_is_spared_teflons_limits(case):
    net = (WRONG_ANSWERS | CRASHES)[case][1]
    assert devices(check(net, {"ops": EVERY_OP}))[-1] == "delegate"


def test_the_question_meets_no_other_delegate_and_compiles_nothing(tmp_path):
    check(model_of(lambda n, x: n.conv(x)), {"quirks": "alone", "log": str(tmp_path / "calls")})
    assert (tmp_path / "calls").read_text().split()[:4] == ["create", "create", "init", "prepare"]


def test_a_delegate_that_compiles_in_its_first_run_does_so_in_the_load():
    graph = load(BLOCK, {"quirks": "lazy"}, grace_ms=10)
    all_same(graph.run([BLOCK_INPUT], timeout=1.5), [BLOCK_OUTPUT])
    with pytest.raises(TimeoutError, match="load"):
        load(BLOCK, {"quirks": "lazy"}, load_timeout_ms=200)


@pytest.mark.parametrize(("quirks", "device"), [("asserts", "delegate"), ("asserts,early", "cpu")])
def test_the_questions_hold_nothing_that_screening_hides(quirks, device):
    assert check(WRONG_ANSWERS["scales"][1], {"quirks": quirks}).device == device


@pytest.mark.parametrize("quirk", ["early", "no_activation"])
def test_an_activation_that_the_range_implies_is_offered(quirk):
    relu6 = {"quant": Quant(6 / 255, 0), "fused_activation_function": "RELU6"}
    net = model_of(lambda n, x: n.add(n.conv(x, **relu6), x, **relu6))
    assert devices(check(net, {"quirks": quirk})) == ["delegate", "delegate"]


def sliced(net, x):
    bounds = [net.constant(numbers) for numbers in ([0, 1, 1, 0], [1, 3, 3, 4], [1] * 4)]
    return net.layer("STRIDED_SLICE", [x, *bounds], [1, 3, 2, 4], begin_mask=2)


WINDOW = {"filter_width": 2, "filter_height": 2, "stride_w": 1, "stride_h": 1}


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: n.layer("MAX_POOL_2D", [x], **WINDOW, **RELU),
        lambda n, x: n.layer("AVERAGE_POOL_2D", [x], **WINDOW, **RELU),
        lambda n, x: n.layer("FULLY_CONNECTED", [x, n.constant(n.values(2, 4))], [36, 2], **RELU),
        sliced,
    ],
)
def test_other_options_that_teflon_ignores_are_withheld(build):
    graph = check(model_of(build, np.float32), {"quirks": "teflon"})
    assert graph.placement()[-1].reason.startswith("not offered: Teflon would ignore its")


@BOTH_WAYS
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("init_null", "the delegate could not compile its partition"),
        ("init_minus_one", "the delegate could not compile its partition"),
        ("init_throw", 'the delegate could not compile its partition: "no backend accepts it"'),
    ],
)
def test_a_partition_that_does_not_compile_runs_on_the_cpu(fault, reason, isolated):
    with check(sandwich(), {"fault": fault}, isolated=isolated) as graph:
        assert devices(graph) == ["cpu", "cpu", "delegate"]
        assert graph.placement()[0].reason == reason


def test_a_partition_that_cannot_be_prepared_is_freed_and_runs_on_the_cpu():
    graph = check(sandwich(), {"fault": "prepare"}, isolated=False)
    assert graph.device == "cpu"
    assert graph.placement()[0].reason.endswith('prepare its partition: "1000 bytes do not fit"')


@BOTH_WAYS
@pytest.mark.parametrize(
    ("options", "path", "reason"),
    [
        ({"fault": "no_device"}, None, "found no device"),
        ({"fault": "options"}, None, 'refused its options: "no such option: fault"'),
        ({"fault": "claim"}, None, "cannot open /dev/ethosu0"),
        ({}, "libnpu_no_such_delegate.so", "is not installed"),
    ],
)
def test_no_device_is_an_error_unless_the_cpu_is_allowed(options, path, reason, isolated):
    with pytest.raises(npu.DeviceError, match=reason):
        load(BLOCK, options, path=path, isolated=isolated)
    graph = load(BLOCK, options, path=path, isolated=isolated, allow_cpu=True)
    assert graph.device == "cpu"
    assert reason in graph.fallback_reason
    assert {(row.device, row.reason) for row in graph.placement()} == {
        ("cpu", graph.fallback_reason)
    }
    all_same(graph.run([BLOCK_INPUT]), [BLOCK_OUTPUT])


@pytest.mark.parametrize(
    ("options", "path", "error", "message"),
    [
        ({"fault": "opaque"}, None, npu.UnsupportedError, "has no Prepare function"),
        ({}, "libm.so.6", npu.DeviceError, "lacks tflite_plugin_create_delegate"),
        ({}, str(Path(__file__)), npu.DeviceError, "cannot load"),
        ({"fault": "subgraph"}, None, npu.DeviceError, "it called AcquireSubgraphContext"),
        ({"fault": "bad_node"}, None, npu.DeviceError, "it claims node 1000 of 4"),
    ],
)
def test_a_library_that_cannot_be_hosted_is_always_an_error(options, path, error, message):
    with pytest.raises(error, match=message):
        load(BLOCK, options, path=path, allow_cpu=True)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("invoke", 'failed: "job 7 timed out"'),
        ("resize", r'left tensor "output" with 1 bytes, but it is u8\[1,9,7,8\]'),
    ],
)
def test_a_failed_run_is_a_device_error(fault, message, isolated):
    graph = load(BLOCK, {"fault": fault}, isolated=isolated)
    for _ in range(2):
        with pytest.raises(npu.DeviceError, match=message):
            graph.run([BLOCK_INPUT])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_check_catches_a_device_that_fails_in_silence(dtype):
    net = model_of(lambda n, x: n.on_cpu(n.conv(x)), dtype)
    check(net, delegate_check=True)
    graph = load(net, {"fault": "invoke_silent"}, delegate_check=True)
    with pytest.raises(npu.DeviceError, match=r"disagrees with the CPU engine on tensor"):
        graph.run(net.samples)


def test_a_fallback_model_stands_in_only_for_an_absent_device():
    graph = load(BLOCK, {"fault": "no_device"}, fallback=DATA / "add.tflite")
    assert (graph.device, [port.name for port in graph.inputs]) == ("cpu", ["a", "b"])
    assert "found no device" in graph.fallback_reason
    with pytest.raises(npu.DeviceError, match="cannot be hosted"):
        load(BLOCK, {"fault": "subgraph"}, fallback=DATA / "add.tflite")


def test_the_list_of_devices_tries_teflon(tmp_path, monkeypatch):
    if npu.devices()[2].name != "delegate:libteflon.so":
        pytest.skip("Mesa's own libteflon.so is installed")
    assert not npu.devices()[2].usable
    (tmp_path / "libteflon.so").symlink_to(library())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    teflon = npu.devices()[2]
    assert (teflon.usable, teflon.reason) == (True, "it found its device")
    for fault, reason in [
        ("init_crash", "SIGABRT"),
        ("init_null", "could not compile"),
        ("prepare", "1000 bytes do not fit"),
        ("claim", "cannot open /dev/ethosu0"),
    ]:
        monkeypatch.setenv("TEST_DELEGATE_FAULT", fault)
        teflon = npu.devices()[2]
        assert not teflon.usable and reason in teflon.reason


def test_a_crash_while_compiling_is_an_error():
    with pytest.raises(npu.DeviceError, match="SIGABRT"):
        load(BLOCK, {"fault": "init_crash"})


@pytest.mark.parametrize("source", [BLOCK, BLOCK.read_bytes()], ids=["file", "bytes"])
def test_a_crash_while_compiling_leaves_the_model_to_the_cpu_if_allowed(source):
    graph = load(source, {"fault": "init_crash"}, allow_cpu=True)
    assert (graph.device, graph.isolated) == ("cpu", True)
    assert "SIGABRT" in graph.fallback_reason
    assert {row.reason for row in graph.placement()} == {graph.fallback_reason}
    all_same(graph.run([BLOCK_INPUT]), [BLOCK_OUTPUT])


def test_a_crash_while_running_is_an_error():
    with pytest.raises(npu.DeviceError, match="SIGABRT"):
        load(BLOCK, {"fault": "invoke_crash"}).run([BLOCK_INPUT])


def test_a_hang_ends_at_the_deadline():
    with load(BLOCK, {"fault": "invoke_hang"}) as graph, pytest.raises(TimeoutError):
        graph.run([BLOCK_INPUT], timeout=0.05)
