"""Running spiking networks, against published recordings and a plain simulator."""

import itertools
import pickle

import numpy as np
import pytest
from helpers import BLOCK, same
from nir_helpers import DT, FILES, RESETS, SAMPLE, chain, eighths, lif, run, simulate, spikes

import npu
from npu import nir


@pytest.mark.shared
@pytest.mark.parametrize("isa", npu.isas())
def test_one_neuron_gives_norses_recording(isa):
    recorded = np.load(FILES / "lif_norse_published.npz")
    graph = npu.load(
        FILES / "lif_norse.nir", outputs=["output", "1:v"], context=npu.Context(isa=isa)
    )
    fired, voltage = graph.run([recorded["x"]])
    assert np.flatnonzero(fired).tolist() == [460, 510, 710, 760]
    same(voltage, recorded["v"])
    rockpool = run(FILES / "lif_rockpool.nir", recorded["x"])
    assert (rockpool.shape, np.flatnonzero(rockpool).tolist()) == ((1000, 1), [460, 520, 720, 780])


ZERO = ("value", "hidden_zero_snntorch", [10, 160, 112, 113, 103, 68, 121])


@pytest.mark.shared
@pytest.mark.parametrize("isa", npu.isas())
@pytest.mark.parametrize(
    ("name", "hidden", "reset", "recording", "counts"),
    [
        ("braille_noDelay_bias_zero", "lif1.lif", *ZERO),
        ("spyx_braille_bias_zero_subgraph_fixed", "lif1/lif1", *ZERO),
        ("spyx_braille_bias_zero_subgraph_fixed", "lif1", *ZERO),
        (
            "braille_noDelay_noBias_subtract",
            *("lif1.lif", "snntorch_immediate", "hidden_subtract_snntorch"),
            [0, 51, 21, 18, 3, 17, 22],
        ),
        (
            "braille_noDelay_noBias_subtract",
            *("lif1.lif", "value", "hidden_subtract_norse"),
            [0, 41, 13, 14, 4, 19, 16],
        ),
    ],
)
def test_braille_gives_the_recorded_spikes(name, hidden, reset, recording, counts, isa):
    recorded = np.load(FILES / "braille_published.npz")
    options = {"reset": reset, "outputs": [hidden, "output"], "context": npu.Context(isa=isa)}
    job = npu.load(FILES / f"{name}.nir", dt=1e-4, **options).job()
    for cuts in ([], [1, 1, 100, 255]):
        job.reset()
        chunks = [job.run([chunk]) for chunk in np.split(recorded["x"], cuts)]
        inner, output = (np.concatenate(series) for series in zip(*chunks, strict=True))
        same(inner, recorded[recording].astype(np.float32))
        assert output.sum(0).tolist() == counts


@pytest.mark.shared
def test_the_cnn_runs_with_or_without_an_exported_batch_axis():
    x = spikes(0, 12, 3, 2, 34, 34, rate=0.05)
    graph = nir.read(FILES / "cnn_sinabs.nir")
    order = ["input", *map(str, range(13)), "output"]
    graph.nodes = {name: graph.nodes[name] for name in order}
    expected = simulate(graph, x)
    first, last = npu.load(graph, outputs=["1", "output"]).run([x])
    assert expected["output"].any()
    # These sums are not exact, so a few of the spikes may fall otherwise.
    assert np.mean(first != expected["1"]) < 1e-4
    assert np.mean(last != expected["output"]) < 1e-2

    old = npu.load(FILES / "old_cnn_batch_axis.nir")
    assert old.inputs[0].shape == (None, None, 1, 2, 34, 34)
    [whole] = old.run([x[:, :, None]])
    assert whole.shape == (12, 3, 1, 10)
    assert whole.any()
    same(old.run([x])[0], whole[:, :, 0])
    same(old.run([x[:, :1]])[0], whole[:, 0])
    same(old.run([x[:, 0]])[0], whole[:, 0, 0])


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("demo_braille_checkpoint", (7,)),
        ("nirviz_srnn_vreset", (2,)),
        ("synthetic_all_nodes_gzip", (5,)),
    ],
)
def test_odd_exports_run(name, shape):
    graph = npu.load(FILES / f"{name}.nir")
    assert graph.outputs[0].shape == (None, None, *shape)
    assert graph.run([spikes(0, 9, 2, *graph.inputs[0].shape[2:])])[0].shape == (9, 2, *shape)


@pytest.mark.shared
def test_broken_exports_are_refused_and_run_once_mended():
    with pytest.raises(npu.InvalidModelError, match=r'node "lif1".*the node "lif" is missing'):
        npu.load(FILES / "braille_noDelay_bias_zero_subgraph.nir")
    with pytest.raises(npu.InvalidModelError, match=r'node "linear" \(Linear\).*\[in,out\]'):
        npu.load(FILES / "spyx_shd.nir")
    graph = nir.read(FILES / "spyx_shd.nir")
    for name in ("linear", "linear_1", "linear_2"):
        graph.nodes[name].weight = graph.nodes[name].weight.T
    with pytest.raises(npu.InvalidArgumentError, match=r'"LIF".*counts time in steps'):
        npu.load(graph)
    assert run(graph, spikes(0, 5, 128), dt=1).shape == (5, 20)


def random_neuron(rng, shape, names=("IF", "LIF", "CubaLIF")):
    def values(low, high):
        own = [size if rng.random() < 0.7 else 1 for size in shape][rng.integers(len(shape) + 1) :]
        return rng.uniform(low, high, own).astype(rng.choice([np.float32, np.float64]))

    ranges = {"r": (1, 3), "v_leak": (-0.2, 0.2), "v_threshold": (0.2, 1), "v_reset": (-0.3, 0.1)}
    ranges |= {"w_in": (1, 3)} | dict.fromkeys(("tau", "tau_mem", "tau_syn"), (1.5 * DT, 5 * DT))
    kind = getattr(nir, rng.choice(names))
    return kind(**{name: values(*ranges[name]) for name in kind.FIELDS})


def random_convolution(rng, shape, keeps_shape=False):
    channels, axes = shape[0], len(shape) - 1
    groups = rng.choice([n for n in (1, 1, 2, channels) if channels % n == 0])
    outputs = channels if keeps_shape else groups * rng.choice([1, 3, 8, 17] if groups < 3 else [1])
    kernel, stride, padding, dilation = rng.integers([1, 1, 0, 1], [4, 3, 3, 3], (axes, 4)).T
    if keeps_shape or rng.random() < 0.2 or any(dilation * (kernel - 1) >= shape[1:]):
        stride, padding = np.ones(axes, int), "same"
    weight = eighths(rng, outputs, channels // groups, *kernel)
    if axes == 2:
        return nir.Conv2d(None, weight, stride, padding, dilation, groups, eighths(rng, outputs))
    padding = padding if isinstance(padding, str) else padding[0]
    return nir.Conv1d(None, weight, stride[0], padding, dilation[0], groups, eighths(rng, outputs))


def random_synapses(rng, shape, keeps_shape=False):
    if len(shape) > 1 and rng.random() < 0.8:
        return random_convolution(rng, shape, keeps_shape)
    outputs = shape[-1] if keeps_shape else rng.choice([1, 7, 16, 70] if len(shape) == 1 else [5])
    leading = shape[:-1] if rng.random() < 0.5 else ()
    return nir.Affine(eighths(rng, *leading, outputs, shape[-1]), eighths(rng, outputs))


def random_network(rng):
    """A graph with its nodes in order, its input's shape, and its delayed edges."""
    shapes = [(5,), (70,), (2, 9), (3, 6, 7), (2, 24, 23)]
    first = shapes[rng.integers(len(shapes))]
    graph = nir.Graph({"input": nir.Input(first)})
    delayed = {}

    def add(node, *sources):
        name = str(len(graph.nodes))
        graph.edges += [(source, name) for source in sources]
        graph.nodes[name] = node
        return name

    def shape_of(name):
        return simulate(graph, np.zeros((1, 1, *first), np.float32), delayed=delayed)[name].shape[
            2:
        ]

    last = "input"
    for _ in range(3):
        shape = shape_of(last)
        extras = [
            nir.Delay(rng.integers(0, 4, shape) * DT),
            nir.Scale(eighths(rng, *shape)),
            nir.I(1),
            nir.Flatten(None, rng.integers(len(shape)), -1),
        ]
        if len(shape) == 3 and min(shape[1:]) > 1:
            extras += [nir.SumPool2d([2, 1], [1, 2], [1, 0]), nir.AvgPool2d(2, 2, 1)]
        if rng.random() < 0.8:
            last = add(extras[rng.integers(len(extras))], last)
        sources = [add(random_synapses(rng, shape_of(last)), last)]
        shape = shape_of(sources[0])
        if shape == shape_of(last):
            sources.append(last)
        if rng.random() < 0.15:
            last = add(nir.Threshold(eighths(rng, *shape)), *sources)
        elif rng.random() < 0.6:
            last = add(random_neuron(rng, shape), *sources)
        else:
            feedback = add(random_synapses(rng, shape, keeps_shape=True))
            last = add(random_neuron(rng, shape), *sources, feedback)
            graph.edges.append((last, feedback))
            delayed[last, feedback] = shape
    add(nir.Output([]), add(random_neuron(rng, shape_of(last), ("I", "LI", "CubaLI")), last))
    return graph, first, delayed


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_follow_the_definition_however_they_are_run(seed):
    rng = np.random.default_rng(seed)
    graph, shape, delayed = random_network(rng)
    reset = RESETS[seed % 4]
    x = spikes(seed, 11, 3, *shape, rate=rng.choice([0.1, 0.7]))
    expected = simulate(graph, x, reset, delayed)
    context = npu.Context(isa=npu.isas()[seed // 4 % len(npu.isas())], threads=1 + seed % 3)
    loaded = npu.load(graph, reset=reset, outputs=list(expected), context=context)

    job = loaded.job()
    chunks = [job.run([chunk]) for chunk in np.split(x, [1, 1, 7])]
    alone = loaded.run([x[:, 1]])
    for index, (name, whole) in enumerate(zip(expected, loaded.run([x]), strict=True)):
        np.testing.assert_array_equal(whole, expected[name], name, strict=True)
        same(np.concatenate([chunk[index] for chunk in chunks]), whole)
        same(alone[index], whole[:, 1])


def test_sums_have_the_same_bits_on_every_instruction_set_and_in_any_pieces():
    rng = np.random.default_rng(0)
    graph = chain(
        [2, 25, 25],
        conv=nir.Conv2d(None, rng.normal(size=(20, 2, 3, 3)), 2, 1, 1, 1, rng.normal(size=20)),
        lif=lif(),
        pool=nir.SumPool2d(2, 2, 0),
        flat=nir.Flatten(None, 0, -1),
        fc=nir.Linear(rng.normal(size=(70, 720))),
    )
    x = spikes(0, 45, 5, 2, 25, 25) * rng.random((45, 1, 1, 1, 1), np.float32)
    expected = run(graph, x, context=npu.Context(isa="reference", threads=1))
    for isa, threads in itertools.product(npu.isas()[1:], (1, 3)):
        job = npu.load(graph, context=npu.Context(isa=isa, threads=threads)).job()
        same(np.concatenate([job.run([chunk])[0] for chunk in np.split(x, [3, 4])]), expected)


def test_a_pool_over_currents_has_the_same_bits_in_any_pieces():
    x = np.random.default_rng(0).normal(size=(20, 3, 5, 15, 15))
    graph = npu.load(chain([5, 15, 15], pool=nir.AvgPool2d(3, 1, 1), sum=nir.I(1)))
    [whole], job = graph.run([x]), graph.job()
    same(np.concatenate([job.run([chunk])[0] for chunk in np.split(x, [1, 4])]), whole)
    same(graph.run([x[:, 2]])[0], whole[:, 2])


@pytest.mark.parametrize(
    ("reset", "fired", "voltages"),
    [
        ("value", [1, 0, 0, 0], [0.25, 0.25, 0.25, 0.25]),
        ("subtract", [1, 1, 0, 0], [1.5, 0.5, 0.5, 0.5]),
        ("snntorch", [1, 1, 0, 0], [2.5, 1.5, 0.5, 0.5]),
        ("snntorch_immediate", [1, 0, 0, 0], [1.5, 1.5, 1.5, 1.5]),
    ],
)
def test_each_reset(reset, fired, voltages):
    graph = npu.load(chain([], n=nir.IF(1, 1, 0.25)), reset=reset, outputs=["n", "n:v"])
    assert [series.tolist() for series in graph.run([[2.5, 0, 0, 0]])] == [fired, voltages]


def test_a_node_on_a_forward_path_has_no_latency_though_it_closes_a_cycle():
    graph = chain([1], first=nir.Threshold(0.5), last=nir.Affine([[1.0]], [0.25]))
    graph.edges.append(("last", "first"))
    assert run(graph, [[0], [1], [0]])[:, 0].tolist() == [0.25, 1.25, 1.25]


def test_cycles_without_neurons_and_repeated_edges():
    graph = chain([1], half=nir.Scale(0.5))
    graph.edges += [("half", "half"), ("input", "half")]
    assert run(graph, [[1], [0], [0]])[:, 0].tolist() == [1, 0.5, 0.25]


def test_a_long_chain_and_a_long_series():
    graph = chain(
        [1], **{f"s{index}": nir.Flatten(None, 0, 0) for index in range(1000)}, sum=nir.I(1)
    )
    same(run(graph, np.ones((2500, 1), bool))[:, 0], np.arange(1, 2501, dtype=np.float32))


def test_several_inputs_and_outputs_are_in_order_of_name():
    ports = {"a": nir.Input([1]), "b": nir.Input([1]), "y": nir.Output([1]), "x": nir.Output([1])}
    inner = nir.Graph(ports, [("a", "x"), ("b", "x"), ("b", "y")])
    edges = [("a", "g.a"), ("b", "g.b"), ("g.x", "x"), ("g.y", "y")]
    graph = npu.load(nir.Graph(ports | {"g": inner}, edges))
    assert [port.name for port in graph.inputs + graph.outputs] == ["a", "b", "x", "y"]
    assert [y.item() for y in graph.run({"b": [[2]], "a": [[1]]})] == [3, 2]
    with pytest.raises(npu.InvalidInputError, match=r'"b" must have the steps.*\[3\], got \[1\]'):
        graph.run([np.ones((3, 1)), np.ones((1, 1))])


def test_inputs_of_any_whole_type_with_or_without_a_batch():
    graph = npu.load(SAMPLE)
    assert (graph.inputs[0].shape, graph.outputs[0].shape) == ((None, None, 4), (None, None, 2))
    x = spikes(0, 60, 3, 4, rate=0.6)
    [expected] = graph.run([x])
    assert expected.any()
    for dtype in (bool, np.uint8, np.int64, np.float64):
        same(graph.run([x.astype(dtype)])[0], expected)
        same(graph.submit([x[:, 2].astype(dtype)]).result()[0], expected[:, 2])
    assert graph.run([x[:0]])[0].shape == (0, 3, 2)
    assert graph.run([x[:, :0]])[0].shape == (60, 0, 2)
    for wrong in (x[..., :3], x[0, 0], x[None]):
        with pytest.raises(npu.InvalidInputError, match=r'"input" takes f32\[\?,\?,4\], got'):
            graph.run([wrong])


def test_a_job_keeps_its_batch_until_it_is_reset():
    job = npu.load(chain([1], sum=nir.I(1))).job()
    job.run([np.ones((2, 1, 1))])
    with pytest.raises(npu.InvalidInputError, match=r"batch of 1, and this run has a batch of 3"):
        job.run([np.ones((2, 3, 1))])
    assert job.run([np.ones((1, 1, 1))])[0].item() == 3
    job.reset()
    assert job.run([np.ones((1, 3, 1))])[0].ravel().tolist() == [1, 1, 1]


def test_a_loaded_graph_is_a_snapshot_and_pickles():
    graph = chain([1], scale=nir.Scale([2.0]))
    loaded = npu.load(graph)
    graph.nodes["scale"].scale[0] = 5
    assert pickle.loads(pickle.dumps(loaded)).run([[[1]]])[0].item() == 2


@pytest.mark.parametrize("batch", [1, 4])
def test_a_long_run_stops_at_its_timeout(batch):
    graph = chain(
        [1], fan=nir.Linear(np.ones((100_000, 1))), lif=lif(), all=nir.Linear(np.ones((1, 100_000)))
    )
    with pytest.raises(npu.TimeoutError):
        npu.load(graph, threads=2).run([np.ones((1_000_000, batch, 1), np.float32)], timeout=0.05)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (lif(tau=None), 'lacks its "tau"'),
        (lif(tau=0), '"tau" holds 0'),
        (lif(r=np.inf), '"r" holds inf'),
        (lif(v_leak=np.zeros(5)), r'"v_leak" has the shape \[5\], which does not fit \[2,4,4\]'),
        (lif(r="one"), "not real numbers"),
        (nir.Linear(np.ones((3, 5))), r"takes \[5\], but its input is \[2,4,4\]"),
        (nir.Linear(np.full((3, 4), np.nan)), "holds nan"),
        (nir.Conv2d(None, np.ones((1, 3, 1, 1))), "does not fit its input"),
        (nir.Conv2d(None, np.ones((1, 2, 5, 5))), "window spans 5"),
        (nir.Conv2d(None, np.ones((1, 2, 3, 3)), stride=2, padding="same"), "stride of 1"),
        (nir.SumPool2d(2, 0, 0), "stride is 0"),
        (nir.SumPool2d(2.5, 1, 0), "not a whole number"),
        (nir.Flatten(None, 2, 1), "merges axes 2 to 1"),
        (nir.Delay(-1), "not a length of time"),
        (nir.Delay(1e6), "the most allowed"),
        (nir.Node(), "not one that NIR defines"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(node, cause):
    graph = chain([2, 4, 4], outer=chain([2, 4, 4], inner=node))
    with pytest.raises(npu.Error, match=rf'node "outer/inner" \({node.type}\): .*{cause}'):
        npu.load(graph, dt=1e-4)


def test_graphs_that_do_not_connect_are_refused():
    graph = chain([3], fc=nir.Linear(np.ones((2, 3))))
    graph.edges.append(("input", "output"))
    with pytest.raises(npu.InvalidModelError, match=r'\[2\] from "fc" and \[3\] from "input"'):
        npu.load(graph)
    graph.edges = [("fc", "output")]
    with pytest.raises(npu.InvalidModelError, match=r'"fc".*no path of edges leads to it'):
        npu.load(graph)
    with pytest.raises(npu.InvalidModelError, match="no Input node"):
        npu.load(nir.Graph())


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (SAMPLE, {"dt": 0}, "positive"),
        (SAMPLE, {"dt": np.nan}, "dt"),
        (SAMPLE, {"reset": "zero"}, "snntorch_immediate"),
        (SAMPLE, {"outputs": ["lif"]}, 'no node named "lif".*"hidden/lif"'),
        (SAMPLE, {"outputs": ["fc1:v"]}, "has no voltage"),
        (BLOCK, {"dt": 1}, "for NIR graphs"),
    ],
)
def test_bad_options(model, options, cause):
    with pytest.raises(npu.InvalidArgumentError, match=cause):
        npu.load(model, **options)


@pytest.mark.parametrize("node", [nir.Delay(1600.0), nir.SumPool2d([4095, 4095], 1, 2047)])
def test_histories_and_windows_count_among_all_cells(node):
    with pytest.raises(npu.LimitError, match=r"histories and windows.*67108864"):
        npu.load(chain([1, 1, 1], **{f"n{index}": node for index in range(5)}), dt=1e-4)


def test_what_is_recorded_does_not_move_a_delay():
    graph = chain([1], n=nir.IF(1, 0.5))
    graph.nodes |= {"w": nir.Affine([[0.0]], [1.0]), "tap": nir.Scale(1)}
    graph.edges += [("n", "w"), ("w", "n"), ("w", "tap")]
    for outputs in (["output"], ["output", "tap"], ["n"]):
        assert npu.load(graph, outputs=outputs).run([[[0]] * 3])[0].tolist() == [[0], [1], [1]]


def test_nodes_that_are_not_recorded_need_not_be_able_to_run():
    graph = chain([1], sum=nir.I(1))
    graph.nodes |= {"loose": nir.Output([1]), "source": nir.Scale(1), "bad": lif(tau=None)}
    graph.edges += [("sum", "bad"), ("source", "bad"), ("bad", "bad")]
    assert run(graph, [[1], [1]], outputs=["output"]).tolist() == [[1], [2]]
    with pytest.raises(npu.InvalidModelError, match=r'"loose".*no path of edges'):
        npu.load(graph)


def test_a_batch_replaces_an_exported_axis_that_only_some_outputs_have():
    graph = chain(
        [1, 2, 4, 4],
        same=nir.Scale(1),
        flat=nir.Flatten(None, 0, -1),
        fc=nir.Linear(np.ones((3, 32))),
    )
    graph = npu.load(graph, outputs=["same", "output"])
    x = spikes(0, 5, 6, 2, 4, 4)
    sums = np.repeat(x.sum((2, 3, 4))[..., None], 3, -1)
    for given, expected in [(x, sums), (x[:, 0], sums[:, 0]), (x[:, :1], sums[:, 0])]:
        copy, y = graph.run([given])
        same(copy, given)
        same(y, expected)


@pytest.mark.parametrize(
    ("neurons", "declared", "shape"),
    [
        (lif(r=np.ones(24)), [], (24,)),
        (lif(), [1, 24], (24,)),
        (lif(), [24], (24,)),
        (lif(), [], (2, 12)),
        (lif(r=np.ones(12)), [], (2, 12)),
    ],
)
def test_a_flatten_is_read_one_way_whatever_is_recorded(neurons, declared, shape):
    graph = chain([2, 3, 4], flat=nir.Flatten(None, 1, -1), gain=nir.Scale(1), n=neurons)
    graph.nodes["output"].output_type = declared
    x = spikes(0, 5, 3, 2, 3, 4)
    same(run(graph, x, outputs=["flat"]), x.reshape(5, 3, *shape))
    recorded = npu.load(graph, outputs=["flat", "gain", "n:v", "output"]).run([x])
    assert [y.shape for y in recorded] == [(5, 3, *shape)] * 4


@pytest.mark.parametrize(("own", "given"), [([3], [4, 3]), ([1, 3], [4, 2, 3]), ([1, 3], [4, 3])])
def test_the_option_shapes_takes_what_a_run_takes(own, given):
    graph, x = chain(own, sum=nir.I(1)), spikes(0, *given)
    same(run(graph, x, shapes={"input": given}), x.cumsum(0))
    with pytest.raises(npu.InvalidArgumentError, match=r"cannot make it \[4,5\]"):
        npu.load(graph, shapes={"input": [4, 5]})


@pytest.mark.parametrize("source", [str, nir.read])
def test_an_isolated_graph_gives_the_same(source):
    options = {"dt": 2e-4, "reset": "subtract", "outputs": ["output", "hidden/lif:v"]}
    here, apart = (npu.load(source(SAMPLE), isolated=flag, **options) for flag in (False, True))
    assert apart.worker_pid is not None
    x = spikes(0, 60, 3, 4, rate=0.6)
    for given in (x, x[:, 1].astype(bool)):
        job = apart.job()
        chunks = [job.run([chunk]) for chunk in np.split(given, [7])]
        for index, expected in enumerate(here.run([given])):
            assert expected.any()
            same(apart.run([given])[index], expected)
            same(np.concatenate([chunk[index] for chunk in chunks]), expected)
