"""A progress bar on standard error."""

import shutil
import sys
import time
from types import TracebackType

from .text import ERASE_LINE

_REDRAW_SECONDS = 0.1


class Progress:
    """Shows only on a terminal, and for more than one item. `clear` makes way for other text."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._is_wanted = total > 1 and sys.stderr is not None and sys.stderr.isatty()
        self._start = time.monotonic()
        self._drawn_at: float | None = None

    def __enter__(self) -> "Progress":
        self._draw()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.clear()

    def advance(self) -> None:
        self._done += 1
        if self._drawn_at is None or time.monotonic() - self._drawn_at >= _REDRAW_SECONDS:
            self._draw()

    def clear(self) -> None:
        if self._drawn_at is not None:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._drawn_at = None

    def _draw(self) -> None:
        if not self._is_wanted:
            return
        self._drawn_at = time.monotonic()
        status = f"{self._done}/{self._total}"
        if self._done:
            left = (self._drawn_at - self._start) * (self._total - self._done) / self._done
            status += f", {int(left) // 60}:{int(left) % 60:02} left"
        width = max(0, min(40, shutil.get_terminal_size().columns - len(status) - 4))
        bar = "#" * (width * self._done // self._total)
        print(f"\r[{bar:<{width}}] {status}\x1b[K", end="", file=sys.stderr, flush=True)
