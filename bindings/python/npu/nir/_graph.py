"""Nodes, and graphs of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from .. import _native
from .._arguments import by_name, instance, items, shown
from .._text import harmless
from ..errors import invalid_argument
from ._tree import Tree, to_tree

# The release of NIR whose layout a new graph is written in.
LAYOUT_VERSION = "1.0.7"

_CLASSES: dict[str, type["Node"]] = {}


def _only(stored: Any) -> str:
    """A lone string, which some writers store in a list."""
    return str(np.asarray(stored, object).item())


def _as_field(name: str, value: object) -> Any:
    try:
        return value if isinstance(value, str | Mapping) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise invalid_argument(f"{name!r} takes an array: {error}") from error


def _as_attribute(name: str, value: object) -> object:
    """Checks the containers. What they hold may change, and is checked when it is used."""
    if name in ("fields", "nodes") and not isinstance(value, dict):
        return by_name(name, value)
    if name == "edges" and not isinstance(value, list):
        return items(name, value, "a list of pairs of names")
    return instance(name, value, str, "a string") if name == "type" else value


def _with_scalars(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_scalars(member) for name, member in value.items()}
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


class Node:
    """A node, with each field as a writable attribute. One that is absent is None.

    Equality compares types, shapes and bits, so a node that holds NaN equals its copy.

    Attributes:
        type: NIR's name for it, such as "LIF". A node of a type that NIR lacks is a plain Node.
        fields: Those that are present, by name, unknown ones included.
        metadata: Strings, lists of strings, numbers, arrays and dicts of them.
    """

    # In the order that the constructor takes them.
    FIELDS: ClassVar[tuple[str, ...]] = ()
    # Where NIR's Python package names a field otherwise than its files do: the two names.
    ALIASES: ClassVar[tuple[tuple[str, str], ...]] = ()

    type: str
    fields: dict[str, Any]
    metadata: dict[str, Any]
    # What a file had for the entries that are shown in a simpler form, so as to write it back.
    _stored: dict[str, Any]
    # It was read from within a graph, where a file has no place for a version.
    _was_nested: bool = False

    def __init__(
        self, *values: object, metadata: Mapping[str, Any] | None = None, **fields: object
    ) -> None:
        name = type(self).__name__
        vars(self).update(type=name, fields={}, metadata=by_name("metadata", metadata), _stored={})
        names = [*self.FIELDS[: len(values)], *map(self._field_name, fields)]
        if len(set(names) & set(self.FIELDS)) != len(values) + len(fields):
            raise TypeError(f"{name} takes each of {self.FIELDS} once, and nothing else")
        for field, value in zip(names, [*values, *fields.values()], strict=True):
            setattr(self, field, value)

    def __init_subclass__(cls) -> None:
        if cls.FIELDS:
            _CLASSES.setdefault(cls.__name__, cls)

    @classmethod
    def _field_name(cls, name: str) -> str:
        return dict(cls.ALIASES).get(name, name)

    def __getattr__(self, name: str) -> Any:
        name = self._field_name(name)
        fields = vars(self).get("fields", {})
        if name not in fields and name not in self.FIELDS:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return fields.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        name = self._field_name(name)
        if name in ("shape", "input_type") and isinstance(value, Mapping) and len(value) == 1:
            # NIR's Python package also takes a shape under the name of its port.
            value = value.get("input", value.get("output", value))
        if name in vars(self):
            vars(self)[name] = _as_attribute(name, value)
        elif name not in self.FIELDS and name not in self.fields:
            raise AttributeError(
                f"{harmless(self.type)} has no field {name!r}; it has {self.FIELDS}"
            )
        elif value is None:
            self.fields.pop(name, None)
        else:
            self.fields[name] = _as_field(name, value)

    def __delattr__(self, name: str) -> None:
        setattr(self, name, None)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *self.FIELDS, *dict(self.ALIASES), *self.fields}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Node):
            return NotImplemented
        is_whole = not (self._was_nested or other._was_nested)
        return _native.nir_equal(file_tree(self, is_whole), file_tree(other, is_whole))

    def __repr__(self) -> str:
        def brief(value: Any) -> str:
            is_array = isinstance(value, np.ndarray)
            return f"{value.dtype}{list(value.shape)}" if is_array else repr(value)

        parts = (f" {name}={brief(value)}" for name, value in self.fields.items())
        return harmless(f"<npu.nir.{self.type}{''.join(parts)}>")

    def _as_stored(self, key: str, text: str) -> Any:
        is_unchanged = (
            isinstance(text, str) and key in self._stored and _only(self._stored[key]) == text
        )
        return self._stored[key] if is_unchanged else text

    def _to_group(self) -> dict[str, Any]:
        group = self.fields | {"type": self._as_stored("type", self.type)}
        is_empty = isinstance(self.metadata, Mapping) and not self.metadata
        if not is_empty or "metadata" in self._stored:
            group["metadata"] = self.metadata
        return group

    def _to_file(self) -> dict[str, Any]:
        return {"node": self._to_group()}

    def _take(self, group: dict[str, Any]) -> None:
        self.type = _only(self._stored.setdefault("type", group.pop("type")))
        if "metadata" in group:
            self.metadata = _with_scalars(group.pop("metadata"))
            if isinstance(self.metadata, dict) and not self.metadata:
                self._stored["metadata"] = {}
        self.fields = group


class Graph(Node):
    """Nodes and the edges between them. A graph may itself be a node of another.

    Attributes:
        nodes: By name.
        edges: Pairs of a source's name and a target's, in order.
        version: Of the package that wrote the file; None if it does not say. Only the outermost
            graph's is saved, so equality leaves it out for one that was read from within another.
    """

    nodes: dict[str, Node]
    edges: list[tuple[str, str]]
    version: str | None
    # Whatever else lay at the top of the file.
    _beside: dict[str, Any]

    def __init__(
        self,
        nodes: Mapping[str, Node] | None = None,
        edges: Iterable[tuple[str, str]] = (),
        *,
        metadata: Mapping[str, Any] | None = None,
        version: str | None = LAYOUT_VERSION,
    ) -> None:
        super().__init__(metadata=metadata)
        self.type = "NIRGraph"
        pairs = items("edges", edges, "a list of pairs of names")
        vars(self).update(nodes=by_name("nodes", nodes), edges=pairs, version=version, _beside={})

    def walk(self) -> Iterator[tuple[str, Node]]:
        """Each node with its path, such as "outer/inner", through nested graphs."""
        for name, node in self.nodes.items():
            yield name, node
            if isinstance(node, Graph):
                yield from ((f"{name}/{path}", inner) for path, inner in node.walk())

    def __repr__(self) -> str:
        return f"<npu.nir.Graph of {len(self.nodes)} nodes and {len(self.edges)} edges>"

    def _to_group(self) -> dict[str, Any]:
        for name, node in self.nodes.items():
            instance(f"node {shown(name)}", node, Node, "an npu.nir.Node")
        no_edges = self._stored.get("edges", np.zeros(0))
        return super()._to_group() | {
            "nodes": {name: node._to_group() for name, node in self.nodes.items()},
            "edges": self.edges or no_edges,
        }

    def _to_file(self) -> dict[str, Any]:
        file = self._beside | super()._to_file()
        if self.version is not None:
            file["version"] = self._as_stored("version", self.version)
        return file

    def _take(self, group: dict[str, Any]) -> None:
        self.version = None
        self.nodes = {name: _from_group(inner) for name, inner in group.pop("nodes").items()}
        edges = group.pop("edges")
        if edges.size:
            self.edges = [(source, target) for source, target in edges]
        else:
            self._stored["edges"] = edges
        super()._take(group)


def _from_group(group: dict[str, Any]) -> Node:
    name = _only(group["type"])
    node = Graph() if name == "NIRGraph" else _CLASSES.get(name, Node)()
    node._take(group)
    vars(node).update(_was_nested=True)
    return node


def from_file(file: dict[str, Any]) -> Graph:
    graph = Graph()
    graph._take(file.pop("node"))
    if "version" in file:
        graph.version = _only(graph._stored.setdefault("version", file.pop("version")))
    graph._beside = file
    return graph


def file_tree(node: Node, is_whole: bool = True) -> Tree:
    try:
        return to_tree(node._to_file() if is_whole else Node._to_file(node))
    except RecursionError:
        raise invalid_argument("the graph or its metadata contains itself") from None
