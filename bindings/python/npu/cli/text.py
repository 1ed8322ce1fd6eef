"""All that the command prints: lines, tables and JSON, safe whatever a name holds."""

import contextlib
import dataclasses
import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

import numpy as np

ERASE_LINE = "\r\x1b[K"
_LONGEST_NAME = 56


def _well_formed(text: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def harmless(text: str) -> str:
    """Escapes what could steer a terminal, break a line or reorder it."""
    return "".join(
        letter if letter.isprintable() else letter.encode("unicode_escape").decode()
        for letter in _well_formed(text)
    )


def _write_line(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(harmless(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def show(*lines: str) -> None:
    for line in lines:
        _write_line(line, sys.stdout)


def note(message: str) -> None:
    """An error or a remark, on standard error."""
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()  # Keeps the order where both go to one file.
    if sys.stderr is not None:
        if sys.stderr.isatty():
            sys.stderr.write(ERASE_LINE)  # It may hold a progress bar.
        _write_line(f"npu: {message}", sys.stderr)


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str) -> str:
    """Converters join the names of all that they fuse, which would fill several lines."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if value < 999.5:
            return f"{value:.3g} {unit}".rstrip()
        value /= base
    return f"{number(float(f'{value:.3g}'))} {units[-1]}"


def quantity(count: float) -> str:
    return _scaled(count, 1000, ["", "k", "M", "G", "T"])


def byte_size(size: int) -> str:
    return _scaled(size, 1024, ["B", "KiB", "MiB", "GiB"])


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e6, 1000, ["us", "ms", "s"])


def _plain(value: Any) -> Any:
    """What JSON can hold. It has no NaN or infinity, so those become null."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_well_formed(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return _well_formed(value) if isinstance(value, str) else value


def print_json(document: object) -> None:
    print(json.dumps(_plain(document), indent=2, allow_nan=False))
