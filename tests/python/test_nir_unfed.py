"""A recurrent part that no Input feeds runs as it would if an Input fed it zeros."""

import numpy as np
import pytest
from helpers import same

import npu
from npu import nir


def random_loop(rng, width):
    """One or two layers of neurons in a ring, whose names sort in any order."""
    nodes = {}
    for name in rng.permutation(list("abcd"))[: 2 * rng.integers(1, 3)]:
        if len(nodes) % 2:
            weight = rng.uniform(-0.2, 0.5, [width, width]) / width
            nodes[str(name)] = nir.Affine(weight=weight, bias=rng.uniform(0.5, 1, width))
        else:
            size = [(), (1,), (width,)][rng.integers(3)]
            tau = rng.uniform(8e-4, 12e-4, size)
            nodes[str(name)] = nir.LIF(tau=tau, r=4, v_leak=0, v_threshold=1)
    names = list(nodes)
    return nodes, list(zip(names, names[1:] + names[:1], strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_against_the_same_loop_fed_with_zeros(seed):
    rng = np.random.default_rng(seed)
    width = [1, 5, 1030][seed % 3]
    nodes, edges = random_loop(rng, width)
    first = min(name for name, node in nodes.items() if node.type == "LIF")
    nodes |= {"in": nir.Input([width]), "out": nir.Output([width]), "zero": nir.Scale(scale=0)}
    nodes |= {"sum": nir.IF(r=1, v_threshold=0.9), "back": nir.Scale(scale=-0.5)}
    edges += [(first, "sum"), ("sum", "back"), ("back", "sum"), ("sum", "out")]
    edges += [("in", "sum")] * (seed % 2)
    edges = [edges[index] for index in rng.permutation(len(edges))]
    x = rng.random([20, 3, width], np.float32)
    options = {"outputs": ["out", first, f"{first}:v"], "threads": 2}
    fed = npu.load(nir.Graph(nodes, [*edges, ("in", "zero"), ("zero", first)]), **options)
    graph = npu.load(nir.Graph(nodes, edges), **options)
    job = graph.job()
    chunks = zip(*(job.run([chunk]) for chunk in np.split(x, 4)), strict=True)
    for actual, parts, expected in zip(graph.run([x]), chunks, fed.run([x]), strict=True):
        assert expected.any()
        same(actual, expected)
        same(np.concatenate(parts), expected)


def clock(period):
    back = nir.Affine(weight=np.zeros([2, 2]), bias=np.full(2, 1.01 / period))
    nodes = {"n": nir.IF(r=1, v_threshold=1), "back": back, "out": nir.Output([2])}
    return nodes, [("n", "back"), ("back", "n"), ("n", "out")]


def test_nested_loops_of_which_one_feeds_another():
    nodes = {"in": nir.Input([7]), "out": nir.Output([2]), "z": nir.Graph(*clock(3))}
    nodes |= {"a": nir.IF(r=1, v_threshold=1.5), "b": nir.Scale(scale=0)}
    edges = [("z", "a"), ("a", "b"), ("b", "a"), ("a", "out")]
    [y] = npu.load(nir.Graph(nodes, edges)).run([np.zeros([12, 7])])
    assert y.T.tolist() == [[0, 0, 0, 0, 0, 1] * 2] * 2


def test_a_loop_of_convolutions():
    window = {"stride": 1, "padding": 1, "dilation": 1, "groups": 1}
    back = nir.Conv2d([3, 4], np.zeros([2, 2, 3, 3]), bias=np.array([0.6, 1.1]), **window)
    nodes = {"in": nir.Input([1]), "n": nir.IF(r=1, v_threshold=1), "back": back}
    graph = nir.Graph(nodes, [("n", "back"), ("back", "n")])
    [y] = npu.load(graph, outputs=["n"]).run([np.zeros([4, 1])])
    same(y.sum(axis=0), np.broadcast_to(np.float32([2, 4])[:, None, None], [2, 3, 4]))


def test_a_loop_without_neurons():
    nodes = {"in": nir.Input([1]), "w": nir.Affine(np.eye(2), np.ones(2)), "out": nir.Output([2])}
    [y] = npu.load(nir.Graph(nodes, [("w", "w"), ("w", "out")])).run([np.zeros([3, 1])])
    assert y.tolist() == [[1, 1], [2, 2], [3, 3]]


def test_a_loose_end_is_still_refused():
    nodes, edges = clock(3)
    nodes |= {"in": nir.Input([2]), "loose": nir.Scale(scale=1)}
    with pytest.raises(npu.InvalidModelError, match=r'"loose".*no path of edges'):
        npu.load(nir.Graph(nodes, [*edges, ("loose", "n")]))


def test_a_loop_whose_shape_does_not_come_round_is_refused():
    nodes = {"in": nir.Input([1]), "n": nir.IF(r=1, v_threshold=1), "flat": nir.Flatten(None, 0)}
    nodes["w"] = nir.Linear(np.ones([3, 1]))
    with pytest.raises(npu.InvalidModelError, match=r'"n".*takes \[1\].*gives it \[3\]'):
        npu.load(nir.Graph(nodes, [("n", "w"), ("w", "flat"), ("flat", "n")]), outputs=["n"])
