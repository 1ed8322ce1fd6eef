"""The classes that pickles of version 1 name, as npu 0.1 wrote them. `_migration` reads them.

`BuiltSource` is named as in `npu._builder`, and `GraphSource` as in `npu.nir._files`.
"""

from pathlib import Path
from typing import Any, TypeAlias


class BytesSource:
    _model: bytes
    _device: str | None


class CopiedSource:
    """A file's contents, without its external data."""

    def __init__(self, model: bytes, device: str | None, path: bytes) -> None:
        self._model = model
        self._path: bytes | Path = path


class FileSource:
    """A file that was passed over for its fallback."""

    def __init__(self, path: bytes) -> None:
        self._path = path


class BuiltSource:
    calls: Any
    outputs: list[int]


class GraphSource:
    _tree: Any


Source: TypeAlias = BytesSource | CopiedSource | FileSource | BuiltSource | GraphSource
