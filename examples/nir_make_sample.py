"""Makes nir_sample.nir: a recurrent layer in a nested graph, and an output layer after it."""

import itertools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from npu import nir

rng = np.random.default_rng(0)


def weights(outputs: int, inputs: int) -> NDArray[np.float32]:
    return rng.uniform(-0.5, 1, (outputs, inputs)).round(2).astype(np.float32)


def neurons(count: int) -> nir.LIF:
    ones = np.ones(count, np.float32)
    tau = np.linspace(1e-3, 2e-3, count, dtype=np.float32)
    return nir.LIF(tau=tau, r=4 * ones, v_leak=0 * ones, v_threshold=ones)


hidden = nir.Graph(
    {
        "input": nir.Input([10]),
        "lif": neurons(10),  # It has no v_reset, like those in older files.
        "feedback": nir.Linear(weights(10, 10) / 4),
        "output": nir.Output([10]),
    },
    [("input", "lif"), ("lif", "feedback"), ("feedback", "lif"), ("lif", "output")],
)
readout = neurons(2)
readout.v_reset = np.array([0, -0.5], np.float32)
nodes = {
    "input": nir.Input([4]),
    "fc1": nir.Affine(weights(10, 4), np.zeros(10, np.float32)),
    "hidden": hidden,
    "fc2": nir.Linear(weights(2, 10)),
    "readout": readout,
    "output": nir.Output([2]),
}
graph = nir.Graph(nodes, itertools.pairwise(nodes), metadata={"dt": 1e-4, "title": "A sample"})
nir.write(Path(__file__).with_name("nir_sample.nir"), graph)
