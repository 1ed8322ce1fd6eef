"""Networks that snnTorch and Sinabs export, against those libraries' own runs of them."""

import nir
import pytest
import sinabs
import sinabs.layers
import snntorch
import torch
from numpy.testing import assert_array_equal
from snntorch.export_nir import export_to_nir
from torch import nn

import npu


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def spikes(*shape):
    return (torch.rand(shape) < 0.3).float()


def strengthened(network, factor):
    """Untrained weights are too weak to make a later layer fire."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.weight.data *= factor
    return network


def check(exported, x, expected, path, reset):
    nir.write(path / "exported.nir", exported)
    [ours] = npu.load(path / "exported.nir", reset=reset).run([x.numpy()])
    assert 0.01 < expected.mean() < 0.9
    assert_array_equal(ours, expected.numpy(), strict=True)


def check_snntorch(make, x, path, reset):
    """Exporting runs a network, which changes its state, so each use has one of its own."""

    def fresh():
        torch.manual_seed(1)
        return strengthened(make(), 3)

    exported = export_to_nir(fresh(), x[0, :1], ignore_dims=[0])
    network = fresh()
    with torch.no_grad():
        expected = torch.stack([network(frame) for frame in x])
    check(exported, x, expected, path, reset)


def leaky(*shape, **options):
    """With a beta for each neuron, without which NIR's own package refuses to export it."""
    beta, threshold = torch.full(shape, 0.9), torch.ones(shape)
    return snntorch.Leaky(beta, threshold, init_hidden=True, **options)


@pytest.mark.parametrize(
    ("options", "reset"),
    [
        ({}, "snntorch"),
        ({"reset_delay": False}, "snntorch_immediate"),
        ({"reset_mechanism": "zero"}, "value"),
    ],
)
def test_a_leaky_network_matches_spike_for_spike(options, reset, tmp_path):
    def make():
        return nn.Sequential(
            nn.Linear(20, 50), leaky(50, **options), nn.Linear(50, 10), leaky(10, **options)
        )

    check_snntorch(make, spikes(100, 4, 20), tmp_path, reset)


def test_a_synaptic_network(tmp_path):
    def make():
        ones = torch.ones(30)
        neurons = snntorch.Synaptic(0.5 * ones, 0.8 * ones, ones, init_hidden=True)
        return nn.Sequential(nn.Linear(20, 30, bias=False), neurons)

    check_snntorch(make, spikes(100, 4, 20), tmp_path, "snntorch")


def test_a_recurrent_network(tmp_path):
    def make():
        neurons = snntorch.RLeaky(0.8, linear_features=30, init_hidden=True)
        return nn.Sequential(nn.Linear(20, 30), neurons, nn.Linear(30, 5), leaky(5))

    check_snntorch(make, spikes(100, 4, 20), tmp_path, "snntorch")


def test_a_convolutional_network(tmp_path):
    def make():
        return nn.Sequential(
            nn.Conv2d(2, 6, 3, padding=1),
            leaky(6, 8, 8),
            nn.AvgPool2d((2, 2)),
            nn.Flatten(),
            nn.Linear(96, 10),
            leaky(10),
        )

    check_snntorch(make, spikes(30, 2, 2, 8, 8), tmp_path, "snntorch")


def test_a_sinabs_network(tmp_path):
    def neurons():
        single = sinabs.activation.SingleSpike
        return sinabs.layers.IAFSqueeze(batch_size=1, spike_fn=single, min_v_mem=None)

    network = nn.Sequential(
        nn.Conv2d(2, 8, 3, stride=2, padding=1, bias=False),
        neurons(),
        sinabs.layers.SumPool2d(2),
        nn.Flatten(),
        nn.Linear(72, 10, bias=False),
        neurons(),
    )
    x = spikes(60, 2, 12, 12)
    with torch.no_grad():
        expected = strengthened(network, 2)(x)
    exported = sinabs.to_nir(network, x[:1])
    # NIR's package cannot write the Nones that Sinabs leaves here.
    exported.nodes["0"].input_shape = (12, 12)
    exported.nodes["3"].input_type = {"input": (8, 3, 3)}
    check(exported, x, expected, tmp_path, "subtract")
