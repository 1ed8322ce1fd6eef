"""The default step is used only where it can be what a file means, and no step diverges."""

import pickle

import numpy as np
import pytest
from command import as_json, refusal, saved
from helpers import DATA, SHARED

import npu
from npu import nir

STEADY = np.ones([100, 4], np.float32)


def alone(node):
    nodes = {"in": nir.Input([4]), "cell": node, "out": nir.Output([4])}
    return nir.Graph(nodes, [("in", "cell"), ("cell", "out")])


def with_time(kind, field, time, other):
    """`other` is the time constant that is not being tried."""
    fields = dict.fromkeys(["tau_syn", "tau_mem"] if "Cuba" in kind else [], other)
    fields |= {field: time, "r": 1, "v_leak": 0} | ({"v_threshold": 0.5} if "F" in kind else {})
    return alone(getattr(nir, kind)(**fields))


each_time_constant = pytest.mark.parametrize(
    ("kind", "field"),
    [("LI", "tau"), ("LIF", "tau")]
    + [(kind, field) for kind in ("CubaLI", "CubaLIF") for field in ("tau_syn", "tau_mem")],
)


@each_time_constant
@pytest.mark.parametrize(
    ("time", "dt"),
    [(2e-5, 1e-6), (7e-5, 1e-5), ([1e-3, 1e-3, 1e-3, 2e-5], 1e-5), (1, 1), ([0.9, 2, 5, 20], 1)],
)
def test_the_default_is_refused_where_it_cannot_be_meant(kind, field, time, dt):
    with pytest.raises(npu.InvalidArgumentError, match=f'"cell".*"{field}".*give the option "dt"'):
        npu.load(with_time(kind, field, time, 1e-3))
    [y] = npu.load(with_time(kind, field, time, 2 * dt), dt=dt).run([STEADY])
    assert 0.5 < y.max() <= 1.12


@each_time_constant
@pytest.mark.parametrize("dt", [2e-3, 2.5e-3, 1])
def test_an_unstable_step_is_refused(kind, field, dt):
    graph = with_time(kind, field, np.float32([5, 5, 1e-3, 5]), 5)
    with pytest.raises(npu.InvalidArgumentError, match=f'"cell".*"{field}" holds 0.001.*unstable'):
        npu.load(graph, dt=dt)
    assert np.isfinite(npu.load(graph, dt=1.9e-3).run([STEADY])[0]).all()


@pytest.mark.parametrize("beta", [0, 0.5, 0.99999, [0.1, 0.9, 0.99995, 0.99999]])
def test_whatever_snntorch_exports_runs_by_default(beta):
    beta = np.float64(beta)
    tau = np.float32(1e-4 / (1 - beta))
    [v] = npu.load(alone(nir.LI(tau=tau, r=tau / 1e-4, v_leak=0))).run([STEADY[:2]])
    assert np.allclose(v, [np.ones(4), np.ones(4) + beta])


def test_a_few_cells_with_hardly_any_leak_run_by_default():
    [v] = npu.load(with_time("LI", "tau", [1e-3, 0.02, 0.5, 100], None)).run([STEADY[:1]])
    assert np.allclose(v, [[0.1, 5e-3, 2e-4, 1e-6]])


@pytest.mark.parametrize("dt", [1, 1e-5])
def test_delays_in_other_units(dt):
    graph = alone(nir.Delay(delay=np.arange(4) * dt))
    with pytest.raises(npu.InvalidArgumentError, match=r'"cell".*"delay".*give the option "dt"'):
        npu.load(graph)
    assert npu.load(graph, dt=dt).run([STEADY])[0].argmax(axis=0).tolist() == [0, 1, 2, 3]


def test_only_the_nodes_that_run_count():
    assert npu.load(with_time("LI", "tau", 5, None), outputs=["in"]).run([STEADY])[0].all()


def test_the_command_describes_such_a_file_and_asks_for_the_step(tmp_path):
    nir.write(path := tmp_path / "steps.nir", with_time("LIF", "tau", 5, None))
    facts = as_json("inspect", path)
    assert not facts["can_run"] and "--dt" in facts["reason"]["message"] and facts["nir"]
    assert "--dt" in refusal("run", path, saved(tmp_path / "x.npy", STEADY))
    assert as_json("inspect", path, "--dt", 1)["can_run"]


def test_an_old_pickle_is_given_its_step():
    pickled = (DATA / "pickles" / "steps-1.pickle").read_bytes()
    with pytest.raises(npu.InvalidArgumentError, match='give the option "dt"'):
        pickle.loads(pickled)
    with npu.pickles.migrating(dt=1):
        graph = pickle.loads(pickled)
    assert pickle.loads(pickle.dumps(graph)).run([STEADY[:2]])[0][:, 0].tolist() == [0.5, 0.75]


@pytest.mark.shared
def test_no_published_file_is_asked_for_a_step():
    for path in (SHARED / "nir").glob("*.nir"):
        try:
            npu.load(path)
        except (npu.InvalidModelError, npu.UnsupportedError) as error:
            assert "dt" not in str(error)
