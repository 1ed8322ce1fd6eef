"""Faults that users have reported of other readers and simulators of NIR, each in a real file."""

import numpy as np
import pytest
from helpers import same
from nir_helpers import DT, chain, eighths, lif, run, simulate, spikes

import npu
from npu import nir


@pytest.fixture
def saved(tmp_path):
    def save(graph):
        nir.write(tmp_path / "graph.nir", graph)
        return tmp_path / "graph.nir"

    return save


def cuba(**changes):
    fields = {"tau_syn": DT, "tau_mem": DT, "r": 1, "v_leak": 0, "v_threshold": 1}
    return nir.CubaLIF(**fields | changes)


def test_a_file_without_v_reset_loads_and_resets_to_zero(saved):
    """neuromorphs/NIR#142"""
    path = saved(chain([1], n=nir.IF([1.0], [1.0])))
    assert nir.read(path).nodes["n"].v_reset is None
    assert run(path, [[0.75]] * 3, outputs=["n:v"])[:, 0].tolist() == [0.75, 0, 0.75]


def test_w_in_and_output_shapes_survive_a_round_trip(saved):
    """neuromorphs/NIR#71"""
    graph = chain([2], n=cuba(w_in=[2.0, 3.0]))
    graph.nodes["output"].shape = [2]
    read = nir.read(saved(graph))
    assert (read.nodes["n"].w_in.tolist(), read.nodes["output"].shape.tolist()) == ([2, 3], [2])


def test_shapes_are_inferred_through_a_pool(saved):
    """neuromorphs/NIR#150"""
    graph = chain(
        [3, 9, 6], pool=nir.SumPool2d([2, 3], [2, 3], [0, 0]), n=lif(r=np.ones((3, 4, 2)))
    )
    assert npu.load(saved(graph)).outputs[0].shape == (None, None, 3, 4, 2)


def test_a_batch_axis_and_no_input_shape(saved):
    """neuromorphs/NIR#69 and #59"""
    graph = chain(
        [1, 1, 3, 3],
        conv=nir.Conv2d(None, np.ones((2, 1, 2, 2)), [1, 1], [0, 0], [1, 1], 1, np.zeros(2)),
        n=nir.IF(np.ones((1, 2, 2, 2)), np.full((1, 2, 2, 2), 3)),
        flat=nir.Flatten([0, 0, 0, 0], 1, -1),
    )
    same(run(saved(graph), np.ones((1, 5, 1, 1, 3, 3))), np.ones((1, 5, 1, 8), np.float32))


def test_the_caller_chooses_the_reset(saved):
    """neuromorphs/NIR#63 and #138"""
    path = saved(chain([1], n=nir.IF(1, 1, 0)))
    assert [run(path, [[0.75]] * 9, reset=reset).sum() for reset in ("value", "subtract")] == [4, 6]


def test_w_in_is_elementwise(saved):
    """neuromorphs/NIR#190"""
    path = saved(chain([2, 2], n=cuba(w_in=[[1, 2], [3, 4]], v_threshold=9)))
    assert run(path, [[[1, 0], [1, 1]]], outputs=["n:v"]).tolist() == [[[1, 0], [3, 4]]]


def test_pools_take_padding(saved):
    """neuromorphs/NIRTorch#44"""
    x = [[[[1, 2], [3, 4]]]]
    assert run(saved(chain([1, 2, 2], pool=nir.SumPool2d(2, 2, 1))), x).tolist() == x
    mean = run(saved(chain([1, 2, 2], pool=nir.AvgPool2d(2, 2, 1))), x)
    assert (4 * mean).tolist() == x


def test_scalar_parameters_with_an_empty_output_shape(saved):
    """jeshraghian/snntorch#410 and #334"""
    path = saved(chain([2], fc=nir.Linear([[2, 0], [0, 1], [1, 1]]), n=cuba()))
    assert run(path, [[1, 1]]).tolist() == [[1, 0, 1]]


def test_if_has_no_leak_and_no_dt_and_fires_strictly_above_its_threshold(saved):
    """jeshraghian/snntorch#416 and #452"""
    path = saved(chain([1], n=nir.IF([1.0], [1.0])))
    for dt in (1e-4, 1):
        assert np.flatnonzero(run(path, np.full((20, 1), 0.0625), dt=dt)).tolist() == [16]


def test_a_nested_graph_runs_as_a_flat_one_and_w_in_leaves_the_threshold_alone(saved):
    """jeshraghian/snntorch#435"""
    rng = np.random.default_rng(0)
    feedback = nir.Affine(eighths(rng, 6, 6), eighths(rng, 6))
    nodes = {"input": nir.Input([6]), "rec": feedback, "n": cuba(w_in=4, tau_syn=4 * DT)}
    edges = [("input", "n"), ("n", "rec"), ("rec", "n"), ("n", "output")]
    flat = nir.Graph(nodes | {"output": nir.Output([6])}, edges)
    x = spikes(0, 30, 2, 6)
    expected = simulate(flat, x, delayed={("n", "rec"): (6,)})["output"]
    assert 0 < expected.mean() < 1
    same(run(saved(chain([6], layer=flat)), x), expected)


def test_time_constants_are_in_the_unit_of_dt(saved):
    """norse/norse#411"""
    for tau, dt in [(0.004, 0.001), (4e-6, 1e-6)]:
        path = saved(chain([1], n=nir.LI(tau, 1, 0)))
        assert run(path, [[1], [1]], dt=dt)[:, 0].tolist() == [0.25, 0.4375]


def test_neurons_of_size_one_take_the_size_of_their_input(saved):
    """norse/norse#412"""
    neurons = lif(tau=[DT], r=1.0, v_leak=[0.0], v_threshold=[[1.0]])
    path = saved(chain([1], fc=nir.Linear([[0.5], [2], [3]]), n=neurons))
    assert run(path, [[1]]).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("start_dim", [0, 1, None])
@pytest.mark.parametrize("bias", [None, False, np.zeros(2)])
def test_flatten_may_count_a_batch_axis_and_a_convolution_may_lack_a_bias(start_dim, bias):
    """norse/norse#438"""
    graph = chain(
        [1, 1, 2],
        conv=nir.Conv2d(None, [[[[1]]], [[[2]]]], 1, 0, 1, 1, bias),
        flat=nir.Flatten(None, start_dim),
        fc=nir.Linear([[1, 10, 100, 1000]]),
    )
    assert run(graph, [[[[1, 3]]]]).tolist() == [[6231]]
