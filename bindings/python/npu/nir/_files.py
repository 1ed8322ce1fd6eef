"""Reading, saving and compiling graphs."""

import copy
import os

from .. import _native
from .._options import Options, encode_options
from ..errors import invalid_argument
from ._graph import Graph, file_tree, from_file
from ._tree import from_tree


def read(
    file: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    memory_limit: int | None = None,
    node_limit: int | None = None,
) -> Graph:
    """Reads a graph as it is stored. Edges, shapes and fields are not checked.

    Args:
        file: A path, or the contents of a file.
        memory_limit: The most bytes that its arrays and strings may take. Default: 256 MiB.
        node_limit: The most nodes and other groups that it may have. Default: 20,000.
    """
    options = encode_options(memory_limit=memory_limit, node_limit=node_limit)
    if isinstance(file, str | os.PathLike):
        return from_file(from_tree(_native.nir_read(os.fsencode(file), True, options)))
    if not isinstance(file, bytes | bytearray | memoryview):
        raise invalid_argument(f"read takes a path or bytes, got {type(file).__name__}")
    return from_file(from_tree(_native.nir_read(bytes(file), False, options)))


def write(path: str | os.PathLike[str], graph: Graph, validate: bool = True) -> None:
    """Saves a graph. If that fails, a file that was at `path` stays as it was.

    Args:
        validate: Refuses, with InvalidModelError, an edge to a missing node, a duplicate edge, an
            unknown type and a missing field. False is preservation mode, which writes them.
    """
    if not isinstance(graph, Graph):
        raise invalid_argument(f"write takes a path and a Graph, got {type(graph).__name__}")
    _native.nir_write(file_tree(graph), os.fsencode(path), validate)


class GraphSource:
    """A graph as it was when it was given to `npu.load`."""

    def __init__(self, graph: Graph) -> None:
        self._tree = copy.deepcopy(file_tree(graph))

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        return _native.nir_build(self._tree, context, options)
