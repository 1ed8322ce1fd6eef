"""Spiking networks from the NIR paper, beside snnTorch and Sinabs on the CPU.

The peers get the file's weights in their own layers, written as each library recommends, which is
quicker than their NIR importers' graph interpreter. They run without gradients. Sinabs has neither
snnTorch's synapse nor its late reset, so on braille it does the same work for other spikes.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import sinabs
import sinabs.layers
import snntorch
import torch
from torch import Tensor, nn

import npu

from .measure import THREADS, interleaved, print_table

DT = 1e-4
Reset = Literal["value", "snntorch"]
# Takes and gives [steps, batch, ...], from a state of rest.
Peer = Callable[[Tensor], Tensor]
MakePeer = Callable[[npu.nir.Graph, int], Peer]


def _stateless(node: npu.nir.Node) -> Any:
    if node.type == "Flatten":
        return nn.Flatten()
    if node.type == "SumPool2d":
        return nn.AvgPool2d(node.kernel_size.tolist(), node.stride.tolist(), divisor_override=1)
    outputs, inputs, *kernel = node.weight.shape
    layer: Any = nn.Linear(inputs, outputs, bias=node.type == "Affine")
    if kernel:
        layer = nn.Conv2d(inputs, outputs, kernel[0], node.stride.tolist(), node.padding.tolist())
    layer.weight.data = torch.tensor(node.weight)
    if layer.bias is not None:
        layer.bias.data = torch.tensor(node.bias)
    return layer


def _cnn_nodes(graph: npu.nir.Graph) -> list[npu.nir.Node]:
    return [graph.nodes[str(index)] for index in range(13)]


def _decays(node: npu.nir.Node) -> tuple[float, float]:
    return 1 - DT / float(node.tau_syn[0]), 1 - DT / float(node.tau_mem[0])


def _stepped(network: nn.Sequential) -> Peer:
    def run(x: Tensor) -> Tensor:
        for layer in network:
            if isinstance(layer, snntorch.SpikingNeuron):
                layer.reset_mem()
        return torch.stack([network(frame) for frame in x])

    return run


def _snntorch_braille(graph: npu.nir.Graph, _batch: int) -> Peer:
    nodes = graph.nodes
    hidden = snntorch.RSynaptic(*_decays(nodes["lif1.lif"]), linear_features=40, init_hidden=True)
    hidden.recurrent = _stateless(nodes["lif1.w_rec"])
    last = snntorch.Synaptic(*_decays(nodes["lif2"]), init_hidden=True)
    return _stepped(nn.Sequential(_stateless(nodes["fc1"]), hidden, _stateless(nodes["fc2"]), last))


def _snntorch_cnn(graph: npu.nir.Graph, _batch: int) -> Peer:
    def layer(node: npu.nir.Node) -> Any:
        if node.type != "IF":
            return _stateless(node)
        return snntorch.Leaky(1.0, reset_mechanism="zero", init_hidden=True)

    return _stepped(nn.Sequential(*map(layer, _cnn_nodes(graph))))


def _sinabs_firing() -> dict[str, Any]:
    activation = sinabs.activation
    return {"spike_fn": activation.SingleSpike, "reset_fn": activation.MembraneReset()}


def _sinabs_braille(graph: npu.nir.Graph, _batch: int) -> Peer:
    def constants(name: str) -> dict[str, Any]:
        tau_syn, tau_mem = (-1 / np.log(decay) for decay in _decays(graph.nodes[name]))
        return {"tau_syn": tau_syn, "tau_mem": tau_mem, "norm_input": False, **_sinabs_firing()}

    feedback = _stateless(graph.nodes["lif1.w_rec"])
    network = nn.Sequential(
        _stateless(graph.nodes["fc1"]),
        sinabs.layers.LIFRecurrent(rec_connect=feedback, **constants("lif1.lif")),
        _stateless(graph.nodes["fc2"]),
        sinabs.layers.LIF(**constants("lif2")),
    )

    def run(x: Tensor) -> Tensor:
        sinabs.reset_states(network)
        y: Tensor = network(x.transpose(0, 1))
        return y.transpose(0, 1)

    return run


def _sinabs_cnn(graph: npu.nir.Graph, batch: int) -> Peer:
    def layer(node: npu.nir.Node) -> Any:
        if node.type != "IF":
            return _stateless(node)
        return sinabs.layers.IAFSqueeze(batch_size=batch, **_sinabs_firing())

    network = nn.Sequential(*map(layer, _cnn_nodes(graph)))

    def run(x: Tensor) -> Tensor:
        sinabs.reset_states(network)
        y: Tensor = network(x.transpose(0, 1).flatten(0, 1))
        return y.reshape(batch, len(x), -1).transpose(0, 1)

    return run


def _braille_input(folder: Path) -> Any:
    return np.load(folder / "braille_published.npz")["x"][:, None]


def _cnn_input(_folder: Path) -> Any:
    return np.random.default_rng(0).random((100, 16, 2, 34, 34)) < 0.05


# The file, the reset, the input and the peers.
CASES: dict[str, tuple[str, Reset, Callable[[Path], Any], MakePeer, MakePeer]] = {
    "nir_braille, 256 steps, batch 1": (
        "braille_noDelay_noBias_subtract.nir",
        "snntorch",
        _braille_input,
        _snntorch_braille,
        _sinabs_braille,
    ),
    "nir_cnn_sinabs, 100 steps, batch 16": (
        "cnn_sinabs.nir",
        "value",
        _cnn_input,
        _snntorch_cnn,
        _sinabs_cnn,
    ),
}


def _row(case: str, folder: Path, threads: int) -> list[str]:
    file, reset, make_input, *makers = CASES[case]
    x = make_input(folder).astype(np.float32)
    peers = [make(npu.nir.read(folder / file), x.shape[1]) for make in makers]
    # Each peer gets its input in the order of memory that it wants.
    by_step = torch.from_numpy(x)
    by_sample = by_step.transpose(0, 1).contiguous().transpose(0, 1)
    torch.set_num_threads(threads)
    with npu.load(folder / file, dt=DT, reset=reset, threads=threads) as graph, torch.no_grad():
        works: list[Callable[[], Any]] = [
            lambda: graph.run([x])[0],
            lambda: peers[0](by_step).numpy(),
            lambda: peers[1](by_sample).numpy(),
        ]
        ours, *theirs = (work() for work in works)
        differences = " / ".join(f"{np.mean(ours != spikes):.1%}" for spikes in theirs)
        seconds = interleaved(works, threads)
    times = (f"{1e3 * each:.3f}" for each in seconds)
    return [case, str(threads), *times, f"{min(seconds[1:]) / seconds[0]:.1f}", differences]


def report(wanted: str) -> None:
    if not (cases := [case for case in CASES if wanted in case]):
        return
    if not (data := os.environ.get("NPU_TEST_DATA")):
        print("\nSpiking networks are skipped: NPU_TEST_DATA is not set.")
        return
    print_table(
        f"Milliseconds a run, beside snnTorch {snntorch.__version__} and Sinabs "
        f"{sinabs.__version__} on PyTorch {torch.__version__}. The ratio is to the faster peer.",
        [
            "Network",
            "Threads",
            "npu (ms)",
            "snnTorch (ms)",
            "Sinabs (ms)",
            "Ratio",
            "Outputs that differ",
        ],
        (_row(case, Path(data, "nir"), threads) for case in cases for threads in THREADS),
    )
