"""The files that a graph is loaded from: its model, its fallback, and their external data."""

import contextlib
import errno
import os
import pickle
from collections.abc import Callable
from typing import Protocol, TypeVar

from . import _native
from ._context import native_context
from ._versions import FileVersion
from .errors import Error, IOError

T = TypeVar("T")


class Files(Protocol):
    def serve(self, load: Callable[[], T]) -> T:
        """Makes a call of the library that reads them."""

    def absolute(self, path: bytes) -> bytes:
        """The path by which `contents` knows a file."""

    def paths(self) -> list[bytes]: ...

    def contents(self) -> dict[bytes, bytes]: ...


class DiskFiles:
    """The library reads them, and a graph keeps no copy. A pickle reads them again.

    The load may pass over the model or the fallback, which a pickle still needs for other machines.
    """

    def __init__(self, model: bytes | None, fallback: bytes | None) -> None:
        self._folder = b""
        with contextlib.suppress(FileNotFoundError):  # The current folder may have been removed.
            self._folder = os.getcwdb()
        self._unread_fallback = fallback and self.absolute(fallback)
        self._versions: dict[bytes, FileVersion] = {}
        for path in filter(None, (model, fallback)):
            self._note(self.absolute(path))

    def absolute(self, path: bytes) -> bytes:
        return os.path.join(self._folder, path)

    def _note(self, path: bytes) -> None:
        if path not in self._versions and (version := FileVersion(path)).exists:
            self._versions[path] = version

    def _answer(self, path: bytes) -> bytes | None:
        # Noted before the read, so that a file which is replaced during the load counts as changed.
        self._note(self.absolute(path))
        if self.absolute(path) == self._unread_fallback:
            self._unread_fallback = None
        return None

    def _watch(self, reader: Callable[[bytes], bytes | None], load: Callable[[], T]) -> T:
        try:
            return _native.with_file_reader(reader, load)
        finally:
            for version in list(self._versions.values()):
                version.confirm()

    def serve(self, load: Callable[[], T]) -> T:
        return self._watch(self._answer, load)

    def paths(self) -> list[bytes]:
        return list(self._versions)

    def contents(self) -> dict[bytes, bytes]:
        if fallback := self._unread_fallback:
            # Only reading it tells its external data. What is wrong with it shows if it is used.
            context = native_context(None)
            with contextlib.suppress(Error):
                self._watch(self._note, lambda: _native.outline(context, fallback, True, []))
            self._unread_fallback = None
        held = {}
        for path, version in list(self._versions.items()):
            data = version.read()
            if data is None:
                raise pickle.PicklingError(
                    f"{os.fsdecode(path)!r} has changed or gone since the graph was loaded; "
                    "load the graph again, and pickle that"
                )
            held[path] = data
        return held


class HeldFiles:
    """Those of a pickle. Whatever now lies at their paths is never read."""

    def __init__(self, held: dict[bytes, bytes]) -> None:
        self._held = held

    def absolute(self, path: bytes) -> bytes:
        return path

    def _answer(self, path: bytes) -> bytes | int:
        return self._held.get(path, errno.ENOENT)

    def serve(self, load: Callable[[], T]) -> T:
        try:
            return _native.with_file_reader(self._answer, load)
        except IOError as error:
            if error.errno != errno.ENOENT:
                raise
            raise type(error)(f"{error}; the pickle does not hold this file") from error

    def paths(self) -> list[bytes]:
        return list(self._held)

    def contents(self) -> dict[bytes, bytes]:
        return self._held
