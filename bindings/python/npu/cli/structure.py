"""The nodes, edges and parameters of a NIR file, for npu inspect."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import nir
from .._text import harmless
from .._types import spell, type_of
from .tensors import Statistics, summarize
from .text import show_section, table
from .wording import number

# These say how a node is laid out. The other fields are its parameters.
_SETTINGS = frozenset(
    {"shape", "input_shape", "input_type", "start_dim", "end_dim"}
    | {"kernel_size", "stride", "padding", "dilation", "groups"}
)


def _spelt(value: Any) -> Any:
    """A document's strings are raw. A loaded graph, and so --tensor, has them in this spelling."""
    if isinstance(value, dict):
        return {harmless(key): _spelt(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt(member) for member in value]
    return harmless(value) if isinstance(value, str) else value


def _describe_field(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {"value": sorted(value)}
    array = np.asarray(value)
    element_type = type_of(array.dtype)
    if element_type is None or name in _SETTINGS:
        return {"value": array.tolist()}
    return {"type": element_type, "shape": array.shape, "statistics": summarize(array)}


def _values(statistics: Statistics) -> str:
    if statistics.min == statistics.max:
        text = number(statistics.min)
    else:
        text = f"{number(statistics.min)} to {number(statistics.max)}"
        text += f", mean {number(statistics.mean)}"
    return f"{text}; {statistics.not_finite:,} not finite" if statistics.not_finite else text


def _in_flow_order(nodes: dict[str, nir.Node], edges: Sequence[tuple[str, str]]) -> list[str]:
    """A file keeps its nodes by name. This follows the edges from the inputs, breadth first."""
    targets: dict[str, list[str]] = {}
    for source, target in edges:
        targets.setdefault(source, []).append(target)
    order = [name for name, node in nodes.items() if node.type == "Input"]
    rank = {name: index for index, name in enumerate(order)}
    for name in order:
        for target in targets.get(name, ()):
            if target not in rank:
                rank[target] = len(order)
                order.append(target)

    def place(name: str) -> list[tuple[int, str]]:
        """A nested graph's nodes stay under it."""
        parts = name.split("/")
        paths = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
        return [(rank.get(path, len(rank)), path) for path in paths]

    return sorted(nodes, key=place)


def describe_structure(graph: nir.Graph) -> dict[str, Any]:
    nodes = dict(graph.walk())
    nested = {f"{path}/": node for path, node in nodes.items() if isinstance(node, nir.Graph)}
    edges = [
        (prefix + source, prefix + target)
        for prefix, holder in ({"": graph} | nested).items()
        for source, target in holder.edges
    ]
    rank = {path: index for index, path in enumerate(_in_flow_order(nodes, edges))}
    fields = {
        path: {name: _describe_field(name, value) for name, value in nodes[path].fields.items()}
        for path in rank
    }
    shapes = [
        each["shape"] for node in fields.values() for each in node.values() if "shape" in each
    ]
    structure = {
        "version": graph.version,
        "parameters": sum(math.prod(shape) for shape in shapes),
        "nodes": [
            {"name": path, "type": nodes[path].type, "fields": fields[path]} for path in rank
        ],
        "edges": sorted(edges, key=lambda edge: rank.get(edge[0], len(rank))),
    }
    return dict(_spelt(structure))


def show_structure(structure: dict[str, Any]) -> None:
    rows = []
    for node in structure["nodes"]:
        cells = [
            (name, spell(field["type"], field["shape"]), _values(field["statistics"]))
            if "shape" in field
            else (name, "", str(field["value"]))
            for name, field in node["fields"].items()
        ] or [("", "", "")]
        rows += [(node["name"], node["type"], *cells[0]), *(("", "", *row) for row in cells[1:])]
    show_section("Nodes", table(["node", "type", "field", "array", "values"], rows))
    show_section("Edges", [f"{source} -> {target}" for source, target in structure["edges"]])
