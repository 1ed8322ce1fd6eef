"""Reading and saving graphs."""

from .. import _native
from .._arguments import File, Path, file_path, flag, instance, path_or_contents
from .._options import encode_options
from .._sources import GraphSource  # noqa: F401 (pickles of version 1 name it here)
from ._graph import Graph, file_tree, from_file
from ._tree import from_tree


def read(file: File, *, memory_limit: int | None = None, node_limit: int | None = None) -> Graph:
    """Reads a graph as it is stored. Edges, shapes and fields are not checked.

    Args:
        file: A path, or the contents of a file.
        memory_limit: The most bytes that its arrays and strings may take. Default: 256 MiB.
        node_limit: The most nodes and other groups that it may have. Default: 20,000.
    """
    options = encode_options({"memory_limit": memory_limit, "node_limit": node_limit})
    return from_file(from_tree(_native.nir_read(*path_or_contents("file", file), options)))


def write(path: Path, graph: Graph, *, validate: bool = True) -> None:
    """Saves a graph. If that fails, a file that was at `path` stays as it was.

    Args:
        validate: Refuses, with InvalidModelError, an edge to a missing node, a duplicate edge, an
            unknown type and a missing field. False is preservation mode, which writes them.
    """
    tree = file_tree(instance("graph", graph, Graph, "an npu.nir.Graph"))
    _native.nir_write(tree, file_path("path", path), flag("validate", validate))
