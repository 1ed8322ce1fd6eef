"""A model's outputs as classes and boxes."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arguments import items, text, whole, wrong_type
from .._descriptor import Descriptor, described
from .._inputs import Slot, as_array, as_raw, convert, encode
from .._options import encode_options
from .._types import type_of
from ..errors import invalid_argument
from ._prepare import Transform, checked_transform

_NO_ANCHORS = np.empty((0, 4), np.float32)


class Class(NamedTuple):
    """A class by its number in the model. `label` is None if no labels were given."""

    index: int  # type: ignore[assignment]
    score: float
    label: str | None


class Detection(NamedTuple):
    """A class, and its box: left, top, right and bottom, in the picture's pixels."""

    index: int  # type: ignore[assignment]
    score: float
    label: str | None
    box: tuple[float, float, float, float]


def _output(value: object, descriptor: object) -> tuple[_native.Encoded, Descriptor]:
    """An array keeps its type, for the library to judge: `quantize=True` gives floats."""
    output = described("descriptor", descriptor)
    slot = Slot(f'the output "{output.name}"', output.type)
    if as_raw(value) is None:
        value = as_array(value, slot)
        slot = slot._replace(type=type_of(value.dtype))
    return encode(value, slot), output


def _names(labels: Sequence[str] | None) -> Sequence[str]:
    if labels is None:
        return ()
    names = items("labels", labels, "a list of strings, such as vision.labels(path) gives")
    # Joined, a thousand are checked in a few microseconds.
    with contextlib.suppress(TypeError):
        text("labels", "".join(names))
        return names
    raise wrong_type("labels", "strings", next(name for name in names if not isinstance(name, str)))


def top_k(
    output: Any,
    descriptor: Descriptor,
    k: int = 5,
    *,
    labels: Sequence[str] | None = None,
    activation: Literal["auto", "none", "softmax", "sigmoid"] = "auto",
) -> list[Class]:
    """The best `k` classes, best first.

    "auto" applies a softmax unless the values lie from 0 to 1 already.
    """
    outputs = [_output(output, descriptor)]
    options = encode_options({"activation": activation})
    found = _native.decode(outputs, None, _names(labels), _NO_ANCHORS, whole("k", k), options)
    return [Class(*result[:3]) for result in found]


def detect(
    outputs: Sequence[Any],
    descriptors: Sequence[Descriptor],
    transform: Transform,
    *,
    labels: Sequence[str] | None = None,
    threshold: float | None = None,
    iou: float | None = None,
    limit: int = 100,
    agnostic: bool = False,
    boxes: Literal["pixels", "normalized"] | None = None,
    layout: Literal["anchors_last", "anchors_first"] | None = None,
    anchors: ArrayLike | None = None,
    activation: Literal["auto", "none", "softmax", "sigmoid"] | None = None,
) -> list[Detection]:
    """The boxes that SSD or YOLOv8 found, best first, after non-max suppression.

    Args:
        outputs, descriptors: All that `run` returned, and `graph.outputs`.
        transform: As `prepare` returned it.
        threshold: The lowest score. By default 0.5 for SSD and 0.25 for YOLOv8.
        iou: A box is dropped if it overlaps a better one of its class by more than this (0.45).
        agnostic: Boxes of different classes suppress each other too.
        boxes, layout: For YOLOv8. By default its values and its shape tell.
        anchors, activation: For an SSD with no post-processing. An anchor is y, x, height and
            width, from 0 to 1.
    """
    if not isinstance(outputs, list | tuple):
        raise wrong_type("outputs", "the list that run returns", outputs)
    descriptors = items("descriptors", descriptors, "graph.outputs")
    if len(outputs) != len(descriptors):
        raise invalid_argument(f"got {len(outputs)} outputs and {len(descriptors)} descriptors")
    transform = checked_transform(transform)
    slot = Slot("anchors", "f32", (None, 4))
    priors = _NO_ANCHORS if anchors is None else convert(anchors, slot)
    if priors.shape[1:] != (4,):
        raise slot.refusal(f"the shape {priors.shape}")
    options = encode_options(
        {"threshold": threshold, "iou": iou, "agnostic": agnostic, "boxes": boxes}
        | {"layout": layout, "activation": activation}
    )
    pairs = list(map(_output, outputs, descriptors))
    found = _native.decode(pairs, transform, _names(labels), priors, whole("limit", limit), options)
    return [Detection(*result) for result in found]
