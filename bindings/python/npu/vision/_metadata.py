"""Labels, and what else a model's file says about its use."""

from typing import NamedTuple

from .. import _native
from .._arguments import File, path_or_contents


class Metadata(NamedTuple):
    """A model's labels, and the `mean` and `std` that `prepare` takes for its first input."""

    labels: tuple[str, ...]
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None


def metadata(model: File) -> Metadata:
    """What a TFLite or ONNX model states. What it does not is empty or None."""
    names, mean, std, _ = _native.read_metadata(*path_or_contents("model", model))
    return Metadata(names, mean or None, std or None)


def labels(file: File) -> tuple[str, ...]:
    """The labels in a UTF-8 text file, or in a model that has some.

    The file has a name on each line, or is CSV, JSON or Hugging Face's config.json. Give them to
    `predict`, `top_k` or `detect`, which line them up with the model's classes.
    """
    return _native.read_labels(*path_or_contents("file", file))[0]
