"""Where a graph came from, which is what its pickle holds."""

import contextlib
import os
import pickle
from pathlib import Path
from typing import Any, Protocol

from . import _native
from ._options import Options
from ._versions import FileVersion
from .errors import InvalidModelError


class Source(Protocol):
    def compile(self, context: _native.Context, options: Options) -> _native.Graph: ...


class BytesSource:
    def __init__(self, model: bytes, device: str | None = None) -> None:
        self._model = model
        self._device = device

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        if self._device is not None and "device" not in dict(options):
            options = [*options, ("device", self._device.encode())]
        return context.load(self._model, False, options)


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
        return context.load(os.fsencode(self._path), True, options)


class FileSource:
    """Pickles as the file's contents, read only then, so that the process that loads it needs none.

    A file that was passed over for its fallback has not been read, and pickles as its path.
    """

    def __init__(self, path: bytes) -> None:
        self._path = self._absolute = path
        with contextlib.suppress(FileNotFoundError):  # The current folder may have been removed.
            self._absolute = os.path.join(os.getcwdb(), self._path)

    def compile(self, context: _native.Context, options: Options) -> _native.Graph:
        # Noted first, so that a file which is replaced during the load counts as changed.
        own = FileVersion(self._absolute)
        fallback = dict(options).get("fallback")
        other = None if fallback is None else FileVersion(fallback)
        graph = context.load(self._path, True, options)
        self._file = other if other and graph.fallback_reason else own
        self._file.confirm()
        self._fell_back = self._file is other
        # Only its name tells a .cix, so its bytes must say where they run.
        self._device = "noe" if graph.device == "noe" else None
        return graph

    def __reduce__(self) -> tuple[Any, ...]:
        model = self._file.read()
        if model is None:
            raise pickle.PicklingError(
                f"{os.fsdecode(self._file.path)!r} has changed or gone since the graph was loaded; "
                "a graph that is loaded from bytes always pickles"
            )
        if self._fell_back:
            return FileSource, (self._absolute,)
        return CopiedSource, (model, self._device, self._absolute)
