"""Checks of callers' arguments. Each takes the argument's name, for its message."""

import io
import itertools
import mmap
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .errors import InvalidArgumentError, _TypeError, invalid_argument

T = TypeVar("T")

Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | bytes | bytearray | memoryview

# So that an endless iterator is an error, and not a hang.
_MOST_YIELDED = 250_000
_NOT_LISTS = (str, bytes, bytearray, memoryview, mmap.mmap, Mapping, set, frozenset, io.IOBase)


def shown(value: object) -> str:
    """A small value itself, and the type of any other, whose repr may be huge or may fail."""
    if value is None or type(value) in (bool, float):
        return repr(value)
    if type(value) is str:
        return repr(value) if len(value) <= 80 else f"{value[:80]!r}..."
    if type(value) is int:
        return repr(value) if value.bit_length() <= 128 else f"an int of {value.bit_length()} bits"
    return type(value).__name__


def wrong_type(name: str, wanted: str, value: object) -> InvalidArgumentError:
    return _TypeError(f"invalid argument: {name} takes {wanted}, got {shown(value)}")


def instance(name: str, value: object, kind: type[T], wanted: str) -> T:
    if not isinstance(value, kind):
        raise wrong_type(name, wanted, value)
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def whole(name: str, value: object, least: int = 0, most: int = 2**31 - 1) -> int:
    if not isinstance(value, int | numbers.Integral) or isinstance(value, np.timedelta64):
        raise wrong_type(name, "a whole number", value)
    if not least <= (number := int(value)) <= most:
        raise invalid_argument(
            f"{name} takes a whole number from {least} to {most}, got {shown(number)}"
        )
    return number


def real(name: str, value: object) -> float:
    if not isinstance(value, float | numbers.Real) or isinstance(value, np.timedelta64):
        raise wrong_type(name, "a number", value)
    try:
        return float(value)
    except OverflowError:
        raise invalid_argument(f"{name} is too large: {shown(value)}") from None


def text(name: str, value: object) -> str:
    """A string that C can hold."""
    string = instance(name, value, str, "a string")
    encoded(name, string, errors="strict")
    return string


def encoded(name: str, string: str, errors: str = "surrogateescape") -> bytes:
    if "\0" in string:
        raise invalid_argument(f"{name} holds a null character: {shown(string)}")
    try:
        return string.encode(errors=errors)
    except UnicodeEncodeError:
        raise invalid_argument(f"{name} is not valid Unicode: {shown(string)}") from None


def items(name: str, value: object, wanted: str) -> list[Any]:
    """The items of a list, or of anything like one that keeps an order."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0):
        return list(value)
    if not isinstance(value, Iterable) or isinstance(value, (*_NOT_LISTS, np.ndarray)):
        raise wrong_type(name, wanted, value)
    found = list(itertools.islice(value, _MOST_YIELDED + 1))
    if len(found) > _MOST_YIELDED:
        raise invalid_argument(f"{name} yields more than {_MOST_YIELDED} items; give a list")
    return found


def by_name(name: str, value: object) -> dict[str, Any]:
    """A copy of a mapping. None is an empty one."""
    if not isinstance(value, Mapping | None):
        raise wrong_type(name, "a dict by name", value)
    return dict(value or {})


def file_path(name: str, value: Any) -> bytes:
    try:
        path: bytes = os.fsencode(value)
    except TypeError:
        raise wrong_type(name, "a path", value) from None
    except UnicodeEncodeError as error:
        raise invalid_argument(f"{name} is not valid Unicode: {shown(error.object)}") from None
    if b"\0" in path:
        raise invalid_argument(f"{name} holds a null character: {shown(os.fsdecode(path))}")
    return path


def path_or_contents(name: str, value: object) -> tuple[bytes, bool]:
    """A `File` as bytes, and whether they are its path."""
    if isinstance(value, str | os.PathLike):
        return file_path(name, value), True
    if not isinstance(value, bytes | bytearray | memoryview):
        raise wrong_type(name, "a path or bytes", value)
    try:
        return bytes(value), False
    except ValueError as error:  # A view that has been released.
        raise invalid_argument(f"{name} cannot be read: {error}") from None
