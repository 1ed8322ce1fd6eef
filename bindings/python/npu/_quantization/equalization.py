"""Raises a tensor's faint channels, which one scale for all would leave with few steps.

A convolution's filter is multiplied by a factor, and the weights that read its channel are divided
by it. This is the cross-layer equalization of Nagel et al. (2019), with factors from the samples.
"""

import collections
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._types import Array

# A positive factor for each channel passes through these.
_HOMOGENEOUS = ("Relu", "LeakyRelu", "MaxPool", "AveragePool", "Add")
_MOST_GAIN = 8
# Smaller tensors come late in a network, where a channel that no sample excites may answer
# strongly to another picture.
_LEAST_PIXELS = 500


@dataclasses.dataclass
class Group:
    """Tensors that must share their factors, and the convolutions that write and read them."""

    tensors: set[str]
    writers: list[Any] = dataclasses.field(default_factory=list)
    readers: list[Any] = dataclasses.field(default_factory=list)
    # Those that will have a range of their own. A ReLU's input takes the range of its result.
    ranged: set[str] = dataclasses.field(default_factory=set)


def find_groups(graph: Any) -> list[Group]:
    uses = collections.Counter(name for node in graph.node for name in node.input)
    uses.update(each.name for each in graph.output)
    own = {each.name for each in graph.initializer if each.data_type == 1 and uses[each.name] == 1}
    ports = {each.name for each in [*graph.input, *graph.output, *graph.initializer]}
    groups: dict[str, Group] = {}
    for node in graph.node:
        if any(each.HasField("g") for each in node.attribute):
            return []  # A subgraph may read any tensor.
        if node.op_type in _HOMOGENEOUS and len(node.output) == 1:
            names = [*node.input, *node.output]
            joined = Group(set().union(*(groups.get(n, Group({n})).tensors for n in names)))
            groups.update(dict.fromkeys(joined.tensors, joined))
    for node in graph.node:
        if node.op_type != "Relu":
            for name in groups.keys() & node.input:
                groups[name].ranged.add(name)
        if node.op_type == "Conv" and own.issuperset(filter(None, node.input[1:])):
            groups.get(node.input[0], Group(set())).readers.append(node)
            groups.get(node.output[0], Group(set())).writers.append(node)
        elif node.op_type not in _HOMOGENEOUS or len(node.output) != 1:
            ports.update(node.input, node.output)
    distinct = {id(each): each for each in groups.values()}.values()
    return [each for each in distinct if each.readers and each.tensors.isdisjoint(ports)]


def channel_peaks(tensor: Array) -> Array:
    """Each channel's largest magnitude. It is empty if they tell too little."""
    if tensor[:, :1].size < _LEAST_PIXELS * len(tensor):
        return np.zeros(0)
    return np.asarray(np.abs(tensor).max(axis=(0, *range(2, tensor.ndim))))


def equalize(group: Group, peaks: Mapping[str, Array], weights: dict[str, Array]) -> bool:
    """Changes `weights`, and returns whether it did."""
    read = [peaks[name] for name in group.ranged]
    written = [weights[node.input[1]] for node in group.writers]
    broadcasts = len({(len(each), each.ndim) for each in written}) != 1
    if broadcasts or not all(0 < each.max(initial=0) < np.inf for each in read):
        return False
    shares = np.max([each / each.max() for each in read], axis=0)
    factors = (1 / np.maximum(shares, 1 / _MOST_GAIN)).astype(np.float32)
    for node in group.writers:
        for name in filter(None, node.input[1:]):
            weights[name] = (weights[name].T * factors).T
    for node in group.readers:
        filters = weights[node.input[1]]
        by_group = factors.reshape(-1, filters.shape[1], *[1] * (filters.ndim - 2))
        weights[node.input[1]] = filters / by_group.repeat(len(filters) // len(by_group), axis=0)
    return True


def rename(graph: Any, changed: Collection[str]) -> None:
    """Tensors that no longer hold what the float model's do must not share their names."""
    taken = {name for node in graph.node for name in [*node.input, *node.output]}
    suffix = "_equalized"
    while any(name + suffix in taken for name in changed):
        suffix += "_"
    for node in graph.node:
        for listed in (node.input, node.output):
            listed[:] = [name + suffix if name in changed else name for name in listed]
    for each in graph.value_info:
        each.name += suffix if each.name in changed else ""
