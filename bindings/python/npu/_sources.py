"""Where a graph came from, which is what its pickle holds."""

import os
import pickle
import stat
from typing import Any, Protocol

from . import _native
from ._options import Options

# A model file up to this size is kept in memory. A larger one is read again for a pickle.
KEPT_BYTES = 16 << 20


class Source(Protocol):
    def compile(self, context: _native.Context, options: Options) -> _native.Graph: ...


class BytesSource:
    def __init__(self, model: bytes) -> None:
        self._model = model

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        return context.load_memory(self._model, options)


class FileSource:
    """Pickles as the file's contents, so that the process that loads it needs no file."""

    def __init__(self, path: str | os.PathLike[str] | os.PathLike[bytes]) -> None:
        self._path = os.fsencode(path)
        self._version: tuple[int, int] | None = None
        self._model: bytes | None = None

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        # Taken first, so that a file which is replaced during the load counts as changed.
        self._version = self._current_version()
        graph = context.load_file(self._path, options)
        self._path = os.path.realpath(self._path)
        if self._version is not None and self._version[0] <= KEPT_BYTES:
            self._model = self._read()
        return graph

    def _current_version(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self._path)
        except (OSError, ValueError):
            return None
        return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None

    def _read(self) -> bytes | None:
        if self._version is None:
            return None
        try:
            with open(self._path, "rb") as file:
                model = file.read()
        except OSError:
            return None
        return model if self._current_version() == self._version else None

    def __reduce__(self) -> tuple[Any, ...]:
        model = self._model or self._read()
        if model is None:
            raise pickle.PicklingError(
                f"{os.fsdecode(self._path)} has changed or gone since the graph was loaded; "
                "a graph that is loaded from bytes always pickles"
            )
        return BytesSource, (model,)
