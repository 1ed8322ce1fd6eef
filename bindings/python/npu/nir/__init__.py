"""NIR, the exchange format of spiking networks: read, inspect, edit and save.

graph = npu.nir.read("net.nir")
graph.nodes["lif"].v_threshold *= 2
npu.nir.write("edited.nir", graph)
[spikes] = npu.load(graph, dt=1e-4).run([x])
"""

from ._files import read, write
from ._graph import Graph, Node
from ._types import (
    IF,
    LI,
    LIF,
    Affine,
    AvgPool2d,
    Conv1d,
    Conv2d,
    CubaLI,
    CubaLIF,
    Delay,
    Flatten,
    I,
    Input,
    Linear,
    Output,
    Scale,
    SumPool2d,
    Threshold,
)

NIRGraph = Graph

__all__ = [
    "IF",
    "LI",
    "LIF",
    "Affine",
    "AvgPool2d",
    "Conv1d",
    "Conv2d",
    "CubaLI",
    "CubaLIF",
    "Delay",
    "Flatten",
    "Graph",
    "I",
    "Input",
    "Linear",
    "NIRGraph",
    "Node",
    "Output",
    "Scale",
    "SumPool2d",
    "Threshold",
    "read",
    "write",
]
