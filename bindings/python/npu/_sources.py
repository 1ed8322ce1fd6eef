"""Where a graph came from, which is what its pickle holds."""

import os
import pickle
import stat
from pathlib import Path
from typing import Any, Protocol

from . import _native
from ._options import Options
from .errors import InvalidModelError

# A model file up to this size is kept in memory. A larger one is read again for a pickle.
KEPT_BYTES = 16 << 20


class Source(Protocol):
    def compile(self, context: _native.Context, options: Options) -> _native.Graph: ...


class BytesSource:
    def __init__(self, model: bytes, device: str | None = None) -> None:
        self._model = model
        self._device = device

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        if self._device is not None and "device" not in dict(options):
            options = [*options, ("device", self._device)]
        return context.load_memory(self._model, options)


class CopiedSource(BytesSource):
    """A file's contents. A model with external data also needs the folder that it came from."""

    def __init__(self, model: bytes, device: str | None, path: bytes) -> None:
        super().__init__(model, device)
        self._path = Path(os.fsdecode(path))

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        try:
            return super().compile(context, options)
        except InvalidModelError:
            if not self._path.is_file() or self._path.read_bytes() != self._model:
                raise
        return context.load_file(os.fsencode(self._path), options)


class FileSource:
    """Pickles as the file's contents, so that the process that loads it needs no file.

    A file that was passed over for its fallback has not been read, and pickles as its path.
    """

    def __init__(self, path: str | os.PathLike[str] | os.PathLike[bytes]) -> None:
        self._path = self._given_path = os.fsencode(path)
        self._version: tuple[int, int] | None = None
        self._model: bytes | None = None
        self._device: str | None = None
        self._fell_back = False

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        # Taken first, so that a file which is replaced during the load counts as changed.
        self._version = self._current_version()
        graph = context.load_file(self._path, options)
        self._given_path = os.path.abspath(self._path)
        self._path = os.path.realpath(self._path)
        # Only its name tells a .cix, so its bytes must say where they run.
        self._device = "noe" if graph.device == "noe" else None
        self._fell_back = "fallback" in dict(options) and graph.fallback_reason != ""
        if not self._fell_back and self._version is not None and self._version[0] <= KEPT_BYTES:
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
        if self._fell_back:
            return FileSource, (self._path,)
        model = self._model or self._read()
        if model is None:
            raise pickle.PicklingError(
                f"{os.fsdecode(self._path)} has changed or gone since the graph was loaded; "
                "a graph that is loaded from bytes always pickles"
            )
        return CopiedSource, (model, self._device, self._given_path)
