"""npu compare --layers: the error at each tensor that two models share."""

import argparse
import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from .._graph import Graph
from .._types import Array
from ..errors import invalid_argument
from . import options
from .differences import Difference, combine, measure
from .tensors import in_one_shape, real_values
from .text import show_section, table
from .wording import number, shortened

_PARTED = 0.99


def _inner_tensors(graph: Graph) -> dict[str, str]:
    """The operator that writes each one which can be asked for by its name."""
    operators = graph.placement()
    counts = collections.Counter(each.name for each in operators)
    return {each.name: each.op for each in operators if each.name and counts[each.name] == 1}


def _name_in(tensors: Mapping[str, str], name: str, other_op: str) -> str:
    """ONNX Runtime's quantizer drops a Relu or a Clip, and gives its name to the operator before.

    There the activation is done by the QuantizeLinear that follows.
    """
    quantized = f"{name}_QuantizeLinear_Output"
    return quantized if tensors[name] != other_op and quantized in tensors else name


class Layers:
    def __init__(self, a: Graph, b: Graph, arguments: argparse.Namespace) -> None:
        ours, theirs = _inner_tensors(a), _inner_tensors(b)
        self._operators = {name: op for name, op in ours.items() if name in theirs}
        if not self._operators:
            raise invalid_argument("--layers needs tensors that have one name in both models")

        def opened(own: Mapping[str, str], other: Mapping[str, str]) -> argparse.Namespace:
            names = [_name_in(own, name, other[name]) for name in self._operators]
            return argparse.Namespace(**vars(arguments) | {"tensor": names})

        self._a = options.load_graph(arguments.a, opened(ours, theirs), device=arguments.device_a)
        self._b = options.load_graph(arguments.b, opened(theirs, ours), device=arguments.device_b)
        self._timeout = arguments.timeout
        self._differences: dict[str, list[Difference]] = {name: [] for name in self._operators}

    def add(self, for_a: Sequence[Array], for_b: Sequence[Array]) -> None:
        from_a, from_b = (
            map(real_values, graph.run(inputs, self._timeout), graph.outputs)
            for graph, inputs in ((self._a, for_a), (self._b, for_b))
        )
        for name, tensor, *pair in zip(
            self._operators, self._a.outputs, from_a, from_b, strict=True
        ):
            a, b = in_one_shape(*pair)
            if a.shape == b.shape:
                self._differences[name].append(measure(a, b, tensor))

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "op": self._operators[name]} | dataclasses.asdict(combine(differences))
            for name, differences in self._differences.items()
            if differences
        ]


def show_layers(rows: Sequence[dict[str, Any]]) -> None:
    first = next((row for row in rows if row["min_cosine"] < _PARTED), None)
    lines = [
        (
            *(shortened(row["name"]), row["op"], number(row["max_error"])),
            *(number(row["mean_error"]), f"{row['min_cosine']:.6f}"),
            f"the first below {_PARTED}" * (row is first),
        )
        for row in rows
    ]
    headings = ["tensor", "operator", ">max error", ">mean error", ">min cosine", ""]
    if lines:
        show_section("Layers, in the order of A", table(headings, lines))
