"""Operators that draw random numbers."""

import math
import pickle

import numpy as np
import pytest

import npu

from .harness import assert_same, build, contexts, node, run, run_op

COUNT = 200_000
NORMAL = build([node("RandomNormal", [], shape=[1000])], {})


def assert_distributed(values, distribution):
    """Kolmogorov's test, which a right sample fails once in a million times."""
    ordered = np.sort(values.ravel())
    shares = np.arange(ordered.size) / ordered.size
    assert abs(np.vectorize(distribution)(ordered) - shares).max() < 2.7 / math.sqrt(ordered.size)
    assert abs(np.corrcoef(values.ravel()[1:], values.ravel()[:-1])[0, 1]) < 0.02


def test_normal_draws():
    [y] = run_op("RandomNormalLike", np.zeros((2, COUNT // 2), np.float32), mean=3.0, scale=2.0)
    assert y.shape == (2, COUNT // 2)
    assert_distributed(y, lambda x: (1 + math.erf((x - 3) / 2 / math.sqrt(2))) / 2)


def test_uniform_draws():
    [y] = run_op("RandomUniform", shape=[COUNT], low=-1.0, high=3.0, dtype=11)
    assert y.dtype == np.float64
    assert_distributed(y, lambda x: (x + 1) / 4)


def test_bernoulli_and_multinomial_draws():
    chances = np.float32([0, 0.1, 0.25, 0.65])
    [y] = run_op("Bernoulli", np.tile(np.float32([*chances, 1]), (COUNT, 1)))
    np.testing.assert_allclose(y.mean(0, np.float64), [*chances, 1], rtol=0.04)
    logits = np.float32([[-np.inf, *np.log(chances[1:])]])
    [y] = run_op("Multinomial", logits, sample_size=COUNT)
    np.testing.assert_allclose(np.bincount(y[0]) / COUNT, chances, rtol=0.04)


def test_a_seed_gives_the_same_draws_everywhere():
    [first] = run(NORMAL, [], seed=7)
    for options in [*({"context": each} for each in contexts().values()), {"isolated": True}]:
        assert_same(run(NORMAL, [], seed=7, **options), [first], rtol=0, atol=0)
    copy = pickle.loads(pickle.dumps(npu.load(NORMAL, seed=7)))
    assert_same(copy.run([]), [first], rtol=0, atol=0)
    assert not np.any(run(NORMAL, [], seed=8)[0] == first)


@pytest.mark.parametrize("isolated", [False, True])
def test_each_run_of_a_job_draws_afresh(isolated):
    def draws(graph):
        job = graph.job()
        return [job.run([])[0].tobytes() for _ in range(3)]

    seeded, free = (npu.load(NORMAL, seed=seed, isolated=isolated) for seed in (7, None))
    assert draws(seeded) == draws(seeded)
    assert len({*draws(seeded), *draws(free), *draws(free)}) == 9
    assert len({free.run([])[0].tobytes() for _ in range(3)}) == 3


def test_two_nodes_that_look_alike_draw_their_own():
    nodes = [node("RandomUniform", [], name, shape=[100]) for name in "ab"]
    a, b = run(build(nodes, {}, outputs=["a", "b"]), [], seed=1)
    assert not np.any(a == b)
