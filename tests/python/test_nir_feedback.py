"""A spiking network whose input is fed from one of its own nodes."""

import numpy as np
from nir_helpers import chain

import npu
from npu import nir


def test_a_network_runs_with_its_only_input_hidden_as_state():
    network = chain([2], count=nir.Affine(np.eye(2, dtype=np.float32), np.float32([1, 2])))
    options = {"shapes": {"input": (1, 1, 2)}, "state": {"input": "count"}, "outputs": ["count"]}
    with npu.load(network, **options) as graph:
        assert len(graph.inputs) == 0
        job = graph.job()
        assert [job.run([])[0].tolist() for _ in range(2)] == [[[[1, 2]]], [[[2, 4]]]]
