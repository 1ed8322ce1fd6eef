"""Progress bars, which show only on a terminal."""

import shutil
import sys
from collections.abc import Generator, Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], total: int | None, unit: str) -> Generator[T, None, None]:
    is_shown = total != 1 and sys.stderr is not None and sys.stderr.isatty()
    # A serial console reports no size, and tqdm would then show nothing.
    columns, rows = shutil.get_terminal_size()
    if is_shown:
        items = tqdm(items, total=total, unit=unit, leave=False, ncols=columns - 1, nrows=rows)
    yield from items
