"""Splitting models between a delegate and the CPU engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from delegates import Model, Net, Out, all_same, check, devices, load
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, DATA, SHARED, block_tensors, floats, same
from test_models import MODELS, recorded

import npu

BOTH_WAYS = pytest.mark.parametrize("isolated", [None, False], ids=["default", "in_process"])


def sandwich():
    net = Net()
    return net.giving(net.conv(net.on_cpu(net.conv(net.image()))))


@BOTH_WAYS
@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        ("conv,depthwise,add", "delegate delegate delegate delegate"),
        ("conv", "delegate cpu delegate cpu"),
        ("depthwise,add", "cpu delegate cpu delegate"),
    ],
)
def test_a_split_block_matches_tensorflow(ops, expected, isolated):
    graph = load(BLOCK, {"ops": ops}, isolated=isolated)
    assert (graph.device, graph.fallback_reason) == ("delegate", None)
    assert (graph.worker_pid is None) == (isolated is False)
    assert devices(graph) == expected.split()
    all_same(graph.run([BLOCK_INPUT]), [BLOCK_OUTPUT])


def test_placements_give_each_operator_a_device_and_a_reason():
    net = Net()
    x = net.on_cpu(net.conv(net.image()))
    net.add(x, x)
    graph = check(net.giving(net.conv(net.conv(x, strides=(3, 3)))), {"quirks": "teflon"})
    assert [(row.op, row.device, row.reason) for row in graph.placement()] == [
        ("CONV_2D", "delegate", "claimed, in partition 1"),
        ("MAX_POOL_2D", "cpu", "the delegate did not claim it"),
        ("ADD", "none", "no output needs it"),
        ("CONV_2D", "cpu", "not offered: Teflon aborts on strides of 3 by 3"),
        ("CONV_2D", "delegate", "claimed, in partition 2"),
    ]
    assert (graph.placement()[4].index, graph.placement()[4].name) == (4, graph.outputs[0].name)


@BOTH_WAYS
def test_plans_and_profiles_show_partitions(isolated):
    net = sandwich()
    graph = load(net, isolated=isolated)
    profile = graph.profile(net.samples)
    for report in (graph.plan(), profile):
        assert [step.device for step in report] == ["delegate", "cpu", "delegate"]
        assert report[0].kernel == "test delegate"
    assert all(step.seconds > 0 for step in profile)


def test_a_partition_counts_the_same_work_as_the_cpu():
    [step] = load(BLOCK).plan()
    assert (step.op, step.fused) == ("CONV_2D", ("3 more",))
    assert step.macs == npu.load(BLOCK).plan().macs > 0


@BOTH_WAYS
def test_options_pass_through_unchanged(tmp_path, isolated):
    options = {"dump": str(tmp_path / "seen"), "ops": "add", "odd key": "a=b, c:d", "empty": ""}
    load(BLOCK, options, isolated=isolated)
    assert json.loads((tmp_path / "seen").read_text())["options"] == options


def test_calls_come_in_tflites_order(tmp_path):
    net = sandwich()
    with load(net, {"log": str(tmp_path / "calls")}, isolated=False) as graph:
        graph.run(net.samples)
    expected = [call for call in ("init", "prepare", "invoke", "invoke", "free") for _ in "ab"]
    # The first object is only asked what it is, and the first invocations warm the second up.
    assert (tmp_path / "calls").read_text().split() == ["create", "create", *expected]


def test_a_path_through_the_cpu_separates_partitions():
    net = Net()
    x = net.conv(net.image())
    graph = check(net.giving(net.add(x, net.on_cpu(x))))
    assert [step.device for step in graph.plan()] == ["delegate", "cpu", "delegate"]


def test_branches_share_a_partition_whatever_the_files_order():
    net = Net()
    x = net.image()
    graph = check(net.giving(net.add(net.conv(x), net.conv(net.on_cpu(x)))))
    assert [step.device for step in graph.plan()] == ["cpu", "delegate"]


@pytest.mark.parametrize("quirks", ["", "planes,rocket", "planes,early", "planes,services,handles"])
def test_random_graphs_match_the_cpu(quirks):
    delegated = 0
    for seed in range(48):
        net = Net(seed=seed)
        made = [net.image(), net.image()]
        for kind in net.rng.integers(4, size=14):
            a, b = (made[-min(net.rng.geometric(0.4), len(made))] for _ in "ab")
            made.append(
                net.add(a, b)
                if kind == 0
                else net.on_cpu(a)
                if kind == 1
                else net.conv(a, kind == 2)
            )
        net.giving(made[-1], *(made[index] for index in net.rng.integers(len(made), size=2)))
        skipped = ",".join(str(index) for index in net.rng.integers(3, 14, 2))
        graph = check(net, {"quirks": quirks, "skip": skipped}, isolated=False)
        delegated += devices(graph).count("delegate")
    assert delegated > 150


def test_inner_tensors_can_be_asked_for():
    names = ["depthwise", "input", "expand"]
    graph = load(BLOCK, {"quirks": "planes"}, outputs=names)
    assert devices(graph) == ["delegate", "delegate", "none", "none"]
    all_same(graph.run([BLOCK_INPUT]), [block_tensors()[name][0] for name in names])


@pytest.mark.parametrize(
    ("name", "options", "factor"),
    [("accumulator", {}, 1), ("state_pair", {"state": {"state_in": "state_out"}}, 2)],
)
def test_state_passes_through_a_partition(name, options, factor):
    graph = load(DATA / f"{name}.tflite", **options)
    assert [row.op for row in graph.placement() if row.device == "delegate"] == ["ADD"]
    job, x = graph.job(), floats(1, 2, 3, 4)
    for count in (1, 2, 3):
        same(job.run([x])[0], x * count * factor)


def test_an_open_batch_size_is_fixed_only_if_the_delegate_runs_something():
    net = Net()
    net.giving(net.conv(net.image((3, 6, 6, 4), name="x", open_axes=[0])))
    graph = load(net)
    assert graph.inputs[0].shape == graph.outputs[0].shape == (1, 6, 6, 4)
    with pytest.raises(npu.InvalidInputError, match=r"takes u8\[1,6,6,4\]"):
        graph.run(net.samples)
    assert check(net, shapes={"x": (3, 6, 6, 4)}).device == "delegate"
    assert check(net, {"ops": "add"}).outputs[0].shape == (None, 6, 6, 4)


def test_other_open_dimensions_keep_their_operators_on_the_cpu():
    net = Net()
    graph = check(net.giving(net.conv(net.image(open_axes=[1, 2])), net.conv(net.image())))
    assert devices(graph) == ["cpu", "delegate"]
    assert graph.placement()[0].reason.endswith("is not known at load")
    assert graph.inputs[0].shape == (1, None, None, 4)
    assert graph.plan().complete


def test_a_suggested_batch_size_that_cannot_work_is_left_open():
    net = Net()
    x = net.image((2, 6, 6, 4), open_axes=[0])
    pair = net.layer("RESHAPE", [x, net.constant([2, 6, 6, 4])], [2, 6, 6, 4], x.quant)
    assert devices(check(net.giving(net.conv(pair)))) == ["cpu", "delegate"]


def test_weights_and_shapes_that_follow_from_constants_are_ready_at_load():
    net = Net(np.float32)
    x = net.image()
    stored = net.constant(net.values(4, 1, 1, 4).astype(np.float16))
    weights = net.op("DEQUANTIZE", [stored], Out(np.float32, shape=[4, 1, 1, 4]))
    y = net.layer("RESHAPE", [x, net.op("SHAPE", [x], Out(np.int32, shape=[4]), out_type=np.int32)])
    graph = check(net.giving(net.layer("CONV_2D", [y, weights], stride_w=1, stride_h=1)))
    assert [row.reason for row in graph.placement()[:2]] == ["it is worked out at load"] * 2
    assert graph.placement()[-1].device == "delegate"


def test_shapes_that_depend_on_data_cross_a_partition_on_the_cpu():
    net = Net(np.float32)
    x = net.image((8,))
    unique, _ = net.op("UNIQUE", [x], [Out(np.float32, shape=[8]), Out(np.int32, shape=[8])])
    doubled = net.add(unique, unique)
    top = net.layer("REDUCE_MAX", [net.add(x, x), net.constant([0])], [1], keep_dims=True)
    graph = check(net.giving(net.layer("MUL", [doubled, top])))
    assert devices(graph) == ["cpu", "cpu", "delegate", "cpu", "cpu"]
    assert "is not known at load" in graph.placement()[1].reason


def precompiled():
    """As Vela leaves a model: a custom operator, with a scratch tensor that nothing writes."""
    model = Model()
    x, scratch = model.input(floats(1, 2, 3)), model.tensor(np.uint8, shape=[100])
    y = model.custom("test.scale", [x, scratch], Out(np.float32, shape=[3]), floats(2.5).tobytes())
    model.outputs = [model.op("NEG", [y], Out(np.float32, shape=[3]))]
    return model


@BOTH_WAYS
def test_a_delegate_may_take_an_operator_that_the_cpu_lacks(isolated):
    graph = load(precompiled(), {"quirks": "services"}, isolated=isolated)
    assert devices(graph) == ["delegate", "cpu"]
    assert graph.outputs[0].shape == (3,)
    all_same(graph.run([floats(1, 2, 3)]), [floats(-2.5, -5, -7.5)])


@BOTH_WAYS
def test_a_precompiled_operator_keeps_its_state_in_a_variable(isolated):
    model = Model()
    x, state = model.input(floats(1, 2, 3)), model.tensor(np.float32, shape=[3], variable=True)
    out = Out(np.float32, shape=[3])
    model.outputs = [model.custom("test.scale", [x, state], out, floats(2).tobytes())]
    graph = load(model, isolated=isolated)
    first, second = graph.job(), graph.job()
    for count in (1, 2, 3):
        for job in (first, second):
            same(job.run(model.samples)[0], floats(2, 4, 6) * count)
    first.reset()
    same(first.run(model.samples)[0], floats(2, 4, 6))


def test_two_precompiled_operators_may_write_one_tensor():
    model = Model()
    out = Out(np.float32, shape=[3])
    x = model.input(floats(1, 2, 3))
    kept, first = model.custom("test.scale", [x], [out, out], floats(2).tobytes())
    model.custom("test.scale", [model.op("NEG", [kept], out)], out, floats(5).tobytes())
    model.operators[-1].outputs = [first.index]
    model.outputs = [model.op("NEG", [first], out)]
    all_same(load(model).run(model.samples), [floats(10, 20, 30)])


def test_an_operator_that_neither_runs_is_refused():
    with pytest.raises(npu.UnsupportedError, match=r"runs none of .* cannot run test\.scale"):
        load(precompiled(), {"skip": "0"})
    with pytest.raises(npu.UnsupportedError, match="cannot run FlexErf"):
        load(DATA / "unsupported.tflite")


def test_a_delegate_that_claims_nothing_is_reported():
    graph = check(sandwich(), {"ops": "add"})
    assert graph.device == "cpu"
    assert graph.fallback_reason.endswith("runs none of the model's operators")
    assert {row.reason for row in graph.placement()} == {"the delegate did not claim it"}


@BOTH_WAYS
def test_threads_take_turns_at_the_delegate(isolated):
    net = sandwich()
    cpu = npu.load(net.serialize())
    graphs = [load(net, isolated=isolated) for _ in range(2)]
    images = [net.values(1, 6, 6, 4) for _ in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda at: graphs[at % 2].run([images[at]]), range(len(images))))
    for image, result in zip(images, results, strict=True):
        all_same(result, cpu.run([image]))


@pytest.mark.shared
@BOTH_WAYS
@pytest.mark.parametrize(
    ("name", "options", "at_least"),
    [
        ("uint8_toco", {}, 63),
        ("uint8_toco", {"ops": "conv,add"}, 46),
        ("uint8_toco", {"quirks": "early,asserts,snapshot,operands,planes,careless"}, 63),
        ("int8_perchannel", {}, 62),
    ],
)
def test_mobilenet_v2_matches_its_recording(name, options, at_least, isolated):
    folder = SHARED / "models" / f"mobilenet_v2_1.0_224_{name}"
    graph = load(folder / "model.tflite", options, isolated=isolated)
    assert at_least <= devices(graph).count("delegate") < len(graph.placement())
    all_same(graph.run(recorded(folder, "input")), recorded(folder, "output"))


@pytest.mark.shared
@pytest.mark.parametrize(
    "model",
    [path for path in MODELS if path.suffix == ".tflite"],
    ids=lambda model: model.parent.name,
)
def test_every_model_survives_a_split(model):
    inputs, expected = recorded(model.parent, "input"), recorded(model.parent, "output")
    tolerances = [float(line) for line in (model.parent / "tolerance.txt").read_text().split()]
    ports = npu.load(model).inputs
    graph = load(
        model,
        {"ops": "depthwise,add,reshape", "quirks": "asserts,operands,planes,no_activation"},
        shapes={port.name: value.shape for port, value in zip(ports, inputs, strict=True)},
    )
    for got, want, limit in zip(graph.run(inputs), expected, tolerances, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.abs(got.astype(np.float64) - want).max(initial=0) <= limit
