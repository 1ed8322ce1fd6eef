"""Tells whether a file still holds what it did, without keeping a copy."""

import contextlib
import os
import stat
import time
import zlib

_SECOND_NS = 10**9
# File systems count time in ticks of up to 10 ms, or else in whole seconds, two at most.
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2 * _SECOND_NS
_CHUNK_BYTES = 1 << 16


class FileVersion:
    """A file as it is now. Taking note of it costs one `stat`."""

    def __init__(self, path: bytes) -> None:
        self.path = path
        self._stamp = self._current_stamp()
        self._is_fresh = self._stamp is not None and _is_this_tick(self._stamp[0])
        self._checksum: int | None = None

    @property
    def exists(self) -> bool:
        return self._stamp is not None

    def confirm(self) -> None:
        """Sums a file that was just written: a write in the same tick would leave no stamp."""
        if self._is_fresh and self._checksum is None:
            with contextlib.suppress(OSError), open(self.path, "rb") as file:
                checksum = 0
                while chunk := file.read(_CHUNK_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
                self._checksum = checksum

    def read(self) -> bytes | None:
        """Its contents, or None if it has changed or gone."""
        if not self._is_unchanged():
            return None
        with open(self.path, "rb") as file:
            contents = file.read()
        is_same = not self._is_fresh or zlib.crc32(contents) == self._checksum
        return contents if is_same and self._is_unchanged() else None

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)
        except (OSError, ValueError):
            return None
        stamp = status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_dev
        return stamp if stat.S_ISREG(status.st_mode) else None

    def _is_unchanged(self) -> bool:
        return self._stamp is not None and self._stamp == self._current_stamp()


def _is_this_tick(moment_ns: int) -> bool:
    tick = _FINE_TICK_NS if moment_ns % _SECOND_NS else _COARSE_TICK_NS
    return abs(time.time_ns() - moment_ns) <= tick
