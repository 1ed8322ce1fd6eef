"""Keyword arguments as the library's string options."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .errors import invalid_argument

Options: TypeAlias = list[tuple[str, str]]


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.ndarray):
        return _text(value.tolist())
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return ",".join("-1" if item is None else _text(item) for item in value)
    return str(value)


def encode_options(**options: Any) -> Options:
    """None is left out, a mapping gives NAME=VALUE for each item, and names repeat their key."""
    pairs: Options = []
    for key, value in options.items():
        if isinstance(value, Mapping):
            pairs += [(key, f"{name}={_text(item)}") for name, item in value.items()]
        elif key == "outputs" and isinstance(value, Iterable) and not isinstance(value, str):
            names = [(key, str(name)) for name in value]
            if not names:
                raise invalid_argument("outputs names no tensor")
            pairs += names
        elif value is not None:
            pairs.append((key, _text(value)))
    return pairs
