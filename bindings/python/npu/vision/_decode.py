"""A model's outputs as answers."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arguments import instance, items, text, whole, wrong_type
from .._descriptor import Descriptor, described
from .._graph import Graph
from .._inputs import Slot, as_array, as_raw, convert, encode
from .._options import encode_options
from .._types import spell, type_of
from ..errors import UnsupportedError, invalid_argument
from ._frames import Image, frame_of
from ._prepare import Region, region_option
from ._results import Class, Detection, Prediction, prediction_of
from ._transform import Transform, fields_of

_NO_ANCHORS = np.empty((0, 4), np.float32)
_TASKS_WITH_BOXES = ("detect", "segment", "pose", "oriented")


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


def _anchors(anchors: ArrayLike | None) -> NDArray[np.float32]:
    slot = Slot("anchors", "f32", (None, 4))
    priors = _NO_ANCHORS if anchors is None else convert(anchors, slot)
    if priors.shape[1:] != (4,):
        raise slot.refusal(f"the shape {priors.shape}")
    return priors


def predict(
    graph: Graph,
    picture: Image,
    *,
    labels: Sequence[str] | None = None,
    region: Region | None = None,
    anchors: ArrayLike | None = None,
    timeout: float | None = None,
    **options: object,
) -> Prediction:
    """Prepares a picture, runs the graph and decodes its answer, by what is known of the model.

    Args:
        labels: In place of the model's own.
        timeout: For the run, in seconds.
        **options: Those of `prepare` and `decode`, as are `region` and `anchors`.
    """
    native = instance("graph", graph, Graph, "a Graph")._native
    if anchors is not None:
        options["anchors"] = ",".join(map(repr, _anchors(anchors).ravel().tolist()))
    pairs = encode_options(options) + region_option(region)
    pairs += [("label", name.encode()) for name in _names(labels)]
    return prediction_of(_native.predict(native, frame_of(picture), pairs, timeout))


@overload
def decode(
    outputs: Sequence[Any], descriptors: Sequence[Descriptor], transform: Transform, **options: Any
) -> Prediction: ...
@overload
def decode(
    outputs: Sequence[Any],
    descriptors: Sequence[Descriptor],
    transform: list[Transform],
    **options: Any,
) -> list[Prediction]: ...
def decode(
    outputs: Sequence[Any],
    descriptors: Sequence[Descriptor],
    transform: Transform | list[Transform],
    *,
    labels: Sequence[str] | None = None,
    k: int | None = None,
    threshold: float | None = None,
    iou: float | None = None,
    limit: int | None = None,
    agnostic: bool | None = None,
    masks: bool | None = None,
    anchors: ArrayLike | None = None,
    **options: Any,
) -> Prediction | list[Prediction]:
    """A model's answer, whatever its task. A batch's list of transforms gives a list of answers.

    Args:
        outputs, descriptors: All that `run` returned, and `graph.outputs`.
        transform: As `prepare` returned it.
        labels: In place of the model's own.
        k: How many classes (5).
        threshold: The lowest score of an object. By default, that of the model's makers.
        iou: An object is dropped if it overlaps a better one of its class by more than this.
        limit: The most objects (300).
        agnostic: Objects of different classes suppress each other too.
        masks: False saves their time.
        anchors: For an SSD with no post-processing: each one's y, x, height and width, from 0 to 1.
        **options: For a model that is not recognized: `head`, `task`, and the others in the manual.
    """
    if not isinstance(outputs, list | tuple):
        raise wrong_type("outputs", "the list that run returns", outputs)
    descriptors = items("descriptors", descriptors, "graph.outputs")
    if len(outputs) != len(descriptors):
        raise invalid_argument(f"got {len(outputs)} outputs and {len(descriptors)} descriptors")
    pairs, names, priors = (
        list(map(_output, outputs, descriptors)),
        _names(labels),
        _anchors(anchors),
    )
    options |= {"k": k, "threshold": threshold, "iou": iou, "limit": limit}
    options |= {"agnostic": agnostic, "masks": masks}

    def decode_one(transform: object, **sample: int) -> Prediction:
        encoded = encode_options(options | sample)
        return prediction_of(_native.decode(pairs, fields_of(transform), names, priors, encoded))

    if isinstance(transform, list):
        return [decode_one(each, sample=index) for index, each in enumerate(transform)]
    return decode_one(transform)


def top_k(
    output: Any,
    descriptor: Descriptor,
    k: int = 5,
    *,
    labels: Sequence[str] | None = None,
    activation: Literal["auto", "none", "softmax", "sigmoid"] = "auto",
    sample: int | None = None,
) -> list[Class]:
    """The best `k` classes in one output, or in one `sample` of a batch, best first.

    "auto" is what the model's last layer calls for. If neither that nor a quantized range tells,
    several values get a softmax unless they lie from 0 to 1, and a lone value is refused.
    """
    outputs = [_output(output, descriptor)]
    options = encode_options({"activation": activation, "sample": sample})
    return [Class(*each) for each in _native.top_k(outputs, _names(labels), whole("k", k), options)]


@overload
def detect(
    outputs: Sequence[Any], descriptors: Sequence[Descriptor], transform: Transform, **options: Any
) -> list[Detection]: ...
@overload
def detect(
    outputs: Sequence[Any],
    descriptors: Sequence[Descriptor],
    transform: list[Transform],
    **options: Any,
) -> list[list[Detection]]: ...
def detect(
    outputs: Sequence[Any],
    descriptors: Sequence[Descriptor],
    transform: Transform | list[Transform],
    *,
    labels: Sequence[str] | None = None,
    threshold: float | None = None,
    iou: float | None = None,
    limit: int = 100,
    agnostic: bool | None = None,
    boxes: Literal["pixels", "normalized", "offsets"] | None = None,
    layout: Literal["anchors_last", "anchors_first"] | None = None,
    anchors: ArrayLike | None = None,
    activation: Literal["auto", "none", "softmax", "sigmoid"] | None = None,
    **options: Any,
) -> list[Detection] | list[list[Detection]]:
    """The `detections` that `decode` gives, with its options. Any other answer is an error."""
    options |= {"labels": labels, "threshold": threshold, "iou": iou, "agnostic": agnostic}
    options |= {"boxes": boxes, "layout": layout, "anchors": anchors, "activation": activation}
    answer = decode(outputs, descriptors, transform, limit=whole("limit", limit), **options)
    for each in answer if isinstance(answer, list) else [answer]:
        if each.task not in _TASKS_WITH_BOXES:
            got = ", ".join(spell(output.type, output.shape) for output in descriptors)
            raise UnsupportedError(
                f"unsupported: the task is {each.task}, with no boxes, so use decode; got {got}"
            )
    return [each.detections for each in answer] if isinstance(answer, list) else answer.detections
