"""Lines and tables, which are safe to print whatever a name holds."""

import contextlib
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

from tqdm import tqdm

from .._text import harmless


def write(text: str, stream: TextIO) -> None:
    """On a terminal, progress bars make way for it."""
    encoding = stream.encoding or "utf-8"
    with tqdm.external_write_mode(stream) if stream.isatty() else contextlib.nullcontext():
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


def show(*lines: str) -> None:
    write("".join(f"{harmless(line)}\n" for line in lines), sys.stdout)


def note(message: str) -> None:
    """An error or a remark, on standard error."""
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()  # Keeps the order where both go to one file.
    if sys.stderr is not None:
        write(f"npu: {harmless(message)}\n", sys.stderr)


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned lines. A heading that opens with ">" puts its column to the right.

    A column with nothing in it is left out, and so are the headings if they are all empty.
    """
    body = [[harmless(str(cell)) for cell in row] for row in rows]
    titles = [heading.removeprefix(">") for heading in headings]
    lines = [titles, *body] if any(titles) else body
    widths = {
        column: max(_width(line[column]) for line in lines)
        for column in range(len(headings))
        if any(row[column] for row in body)
    }

    def pad(cell: str, column: int) -> str:
        space = " " * (widths[column] - _width(cell))
        return space + cell if headings[column].startswith(">") else cell + space

    return ["  ".join(pad(line[column], column) for column in widths).rstrip() for line in lines]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def show_section(title: str, lines: Sequence[str]) -> None:
    if any(lines):
        show("", title, *indented(lines))
