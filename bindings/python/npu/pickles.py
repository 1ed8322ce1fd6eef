"""The form in which graphs and contexts are pickled.

A pickle names the function `graph` or `context` of this module, and otherwise holds only Python's
built-in types. The first argument is the version of the form, and every later release opens it.
"""

import contextlib
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _migration
from ._context import Context
from ._descriptor import Descriptor
from ._graph import Graph
from ._model_files import HeldFiles
from ._options import encode_options
from ._recipe import BuiltModel, BytesModel, Call, FileModel, Model, NirModel, Recipe

__all__ = ["context", "graph", "migrating"]

_VERSION = 2
_DECLARED = (
    "name",
    "type",
    "shape",
    "scale",
    "zero_point",
    "axis",
    "axis_scales",
    "axis_zero_points",
)


def graph(version: int, form: dict[str, Any]) -> Graph:
    """Makes the graph of a pickle. It is for `pickle` to call."""
    _check_version(version)
    model = _restored_model(*form["model"])
    return Graph._make(Recipe(model, form["context"], form["options"], HeldFiles(form["files"])))


def context(version: int, form: dict[str, Any]) -> Context:
    """Makes the context of a pickle. It is for `pickle` to call."""
    _check_version(version)
    return Context(**form)


@contextlib.contextmanager
def migrating(**options: object) -> Iterator[None]:
    """Opens pickles from npu 0.1 that do not hold all that they need.

    Those have only the paths of external data and of a fallback, and cannot tell whether the files
    have changed. In here they take the files as they are now. A new pickle of the graph holds them.

    Args:
        **options: Load options that they lack, and that are now asked for, such as `dt`.
    """
    token = _migration.ADDED_OPTIONS.set(encode_options(options))
    try:
        yield
    finally:
        _migration.ADDED_OPTIONS.reset(token)


def _check_version(version: int) -> None:
    if version != _VERSION:
        raise pickle.UnpicklingError(
            f"this pickle has version {version} of npu's form, and this release reads up to "
            f"version {_VERSION}; upgrade npu"
        )


def _reduce_graph(recipe: Recipe) -> tuple[Any, ...]:
    absolute = recipe.files.absolute
    model = recipe.model
    if isinstance(model, FileModel):
        model = FileModel(absolute(model.path))
    form = {
        "model": _stored_model(model),
        "files": recipe.files.contents(),
        "context": recipe.context,
        "options": [
            (key, absolute(value) if key == "fallback" and value else value)
            for key, value in recipe.options
        ],
    }
    return graph, (_VERSION, form)


def _reduce_context(arguments: dict[str, Any]) -> tuple[Any, ...]:
    return context, (_VERSION, arguments)


def _stored_model(model: Model) -> tuple[str, Any]:
    match model:
        case FileModel():
            return "file", model.path
        case BytesModel():
            return "bytes", model.data
        case NirModel():
            return "nir", _stored_tree(model.tree)
        case BuiltModel():
            return "built", ([_stored_call(*call) for call in model.calls], model.outputs)


def _restored_model(kind: str, stored: Any) -> Model:
    match kind:
        case "file":
            return FileModel(stored)
        case "bytes":
            return BytesModel(stored)
        case "nir":
            return NirModel(_restored_tree(stored))
        case "built":
            calls, outputs = stored
            return BuiltModel(tuple(_restored_call(*call) for call in calls), outputs)
    raise pickle.UnpicklingError(f"this pickle holds a model of the unknown kind {kind!r}")


def _stored_call(method: str, arguments: tuple[Any, ...]) -> Call:
    """Each call but "add" opens with a descriptor."""
    if method == "add":
        return method, arguments
    return method, ({name: getattr(arguments[0], name) for name in _DECLARED}, *arguments[1:])


def _restored_call(method: str, arguments: tuple[Any, ...]) -> Call:
    if method == "add":
        return method, arguments
    return method, (Descriptor(**arguments[0]), *arguments[1:])


def _stored_tree(member: Any) -> Any:
    """Arrays become bytes, since NumPy's own pickles depend on its version."""
    if isinstance(member, dict):
        return {name: _stored_tree(inner) for name, inner in member.items()}
    type, shape, data = member
    return member if type is None else (type, shape, data.tobytes())


def _restored_tree(member: Any) -> Any:
    if isinstance(member, dict):
        return {name: _restored_tree(inner) for name, inner in member.items()}
    type, shape, data = member
    return member if type is None else (type, shape, np.frombuffer(data, np.uint8))
