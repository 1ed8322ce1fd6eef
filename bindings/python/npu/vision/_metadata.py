"""Labels, and what else a model's file says about its use."""

import os
from typing import NamedTuple, TypeAlias

from .. import _native
from ..errors import invalid_argument

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


class Metadata(NamedTuple):
    """A model's labels, and the `mean` and `std` that `prepare` takes for its first input."""

    labels: tuple[str, ...]
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None


def _source(file: File) -> tuple[bytes, bool]:
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file), False
    if isinstance(file, str | os.PathLike):
        return os.fsencode(file), True
    raise invalid_argument(f"a path or a file's bytes are needed, got {type(file).__name__}")


def metadata(model: File) -> Metadata:
    """What a TFLite or ONNX model states. What it does not is empty or None."""
    names, mean, std = _native.read_metadata(*_source(model))
    return Metadata(names, mean or None, std or None)


def labels(file: File) -> tuple[str, ...]:
    """The labels in a UTF-8 text file, or in a model that has some.

    Give them to `top_k` or `detect`, which line them up with the model's classes.
    """
    return _native.read_labels(*_source(file))[0]
