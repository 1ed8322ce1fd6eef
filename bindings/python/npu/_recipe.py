"""What a graph was made from, which is what its pickle holds."""

import dataclasses
from typing import Any, NamedTuple, Self, TypeAlias

from . import _native
from ._context import Context, native_context
from ._model_files import DiskFiles, Files
from ._options import Options
from .nir._tree import Tree

Call: TypeAlias = tuple[str, tuple[Any, ...]]


class FileModel(NamedTuple):
    path: bytes

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        return context.load(self.path, True, options)


class BytesModel(NamedTuple):
    data: bytes

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        return context.load(self.data, False, options)


class NirModel(NamedTuple):
    tree: Tree

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        return _native.nir_build(self.tree, context, options)


@dataclasses.dataclass
class BuiltModel:
    """A builder's calls. They are replayed, unless the builder itself is at hand."""

    calls: tuple[Call, ...]
    outputs: list[int]
    builder: _native.Builder | None = None

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        builder, self.builder = self.builder, None
        if builder is None:
            builder = _native.create_builder()
            for method, arguments in self.calls:
                getattr(builder, method)(*arguments)
        return builder.build(context, self.outputs, options)


Model: TypeAlias = FileModel | BytesModel | NirModel | BuiltModel


@dataclasses.dataclass(frozen=True)
class Recipe:
    model: Model
    context: Context | None
    options: Options
    files: Files

    @classmethod
    def from_disk(cls, model: Model, context: Context | None, options: Options) -> Self:
        path = model.path if isinstance(model, FileModel) else None
        return cls(model, context, options, DiskFiles(path, dict(options).get("fallback")))

    def compile(self) -> _native.Graph:
        context = native_context(self.context)
        return self.files.serve(lambda: self.model.compile(context, self.options))
