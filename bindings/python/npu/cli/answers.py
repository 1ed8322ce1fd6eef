"""What a run's outputs mean: what vision.decode finds, classes, spikes, or just values."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import vision
from .._descriptor import Descriptor
from .._graph import Graph
from .._types import Array, type_of
from ..errors import Error, UnsupportedError, invalid_argument, invalid_input
from . import values
from .arrays import read_numpy
from .failures import naming, with_flags
from .pictures import ANCHOR_LAYOUTS, Picture, given_layout
from .samples import Source
from .tensors import as_doubles, class_scores, real_values, summarize
from .text import note
from .wording import counted

_USUAL_TOP = 5
_MOST_VALUES = 256
# Those of MNIST, CIFAR and ImageNet.
_USUAL_CLASS_COUNTS = (10, 100, 1000, 1001)
# These describe a head, so with any of them raw values are no answer.
_HEAD_OPTIONS = (
    *("head", "boxes", "keypoints", "keypoint_unit", "scores", "offsets", "offset_scales"),
    *("anchor_strides", "anchor_scales", "anchor_ratios"),
)
# An embedding has no places to map back.
_NO_PICTURE = vision.Transform(1, 1, 1, 1, 1, 1, 0, 0)


@dataclasses.dataclass(frozen=True)
class Ranking:
    """The best classes in one row of an output. The scores of spikes are their counts."""

    output: str
    row: int
    counts_spikes: bool
    classes: list[vision.Class]


@dataclasses.dataclass(frozen=True)
class Answer:
    """`reason` says why a picture got only values."""

    outputs: list[dict[str, Any]]
    rankings: list[Ranking] = dataclasses.field(default_factory=list)
    prediction: vision.Prediction | None = None
    reason: str | None = None

    @property
    def task(self) -> str | None:
        return self.prediction.task if self.prediction else "classify" if self.rankings else None

    @property
    def detections(self) -> list[vision.Detection] | None:
        """None unless the model finds objects."""
        if self.prediction is None or self.task in ("embed", "semantic"):
            return None
        return self.prediction.detections


def add_answer_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("answers")
    group.add_argument(
        "--task",
        choices=["auto", *vision.TASKS, "raw"],
        default="auto",
        help="how to read the outputs (default: as npu inspect shows)",
    )
    group.add_argument(
        "--labels", metavar="FILE", help="a name on each line (default: the model's own)"
    )
    group.add_argument(
        "--top",
        type=values.positive_count,
        metavar="N",
        help=f"the most classes or boxes to give (default: {_USUAL_TOP} classes, 300 boxes)",
    )
    group.add_argument(
        "--activation",
        choices=["auto", "none", "softmax", "sigmoid"],
        default="auto",
        help="for scores (default: what the model's last layer calls for)",
    )
    group.add_argument(
        "--threshold",
        type=values.fraction,
        metavar="X",
        help="the least score of a box (default: that of the model's makers)",
    )
    group.add_argument(
        "--iou",
        type=values.fraction,
        metavar="X",
        help="the overlap at which a weaker box is dropped (default: likewise)",
    )
    group.add_argument(
        "--agnostic", action="store_true", help="boxes of different classes drop each other too"
    )
    group = parser.add_argument_group("heads", "For a model that does not tell, with --head.")
    group.add_argument(
        "--boxes", metavar="UNIT", help="pixels, normalized, or offsets for an undecoded YOLOX"
    )
    group.add_argument(
        "--keypoints", type=values.counts, metavar="N,SIZE", help="their count, and 2 or 3 numbers"
    )
    group.add_argument("--keypoint-unit", metavar="UNIT", help="pixels or normalized")
    group.add_argument("--scores", metavar="NAME", help="the output that holds them")
    group.add_argument(
        "--anchors", metavar="FILE", help="SSD: an .npy with each one's y, x, height and width"
    )
    for name, meaning in {
        "--anchor-strides": "SSD: makes anchors, with a stride for each layer",
        "--anchor-scales": "SSD: the least and the greatest",
        "--anchor-ratios": "SSD: the aspect ratios",
        "--offset-scales": "SSD: the four divisors of the offsets",
    }.items():
        group.add_argument(name, type=values.reals, metavar="X,...", help=meaning)
    group.add_argument("--offsets", choices=["yxhw", "xywh"], help="SSD: their order")


def _describe_output(tensor: Descriptor, array: Array, real: Array) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "type": type_of(array.dtype),
        "shape": array.shape,
        **dataclasses.asdict(summarize(real)),
        "argmax": as_doubles(real).argmax() if real.size and real.dtype.kind != "c" else None,
        "values": real.reshape(-1)[:_MOST_VALUES].copy(),
    }


def _are_probabilities(rows: Array) -> bool:
    """Those of an 8-bit softmax lose the many that round to zero."""
    sums = rows.sum(axis=1)
    return bool(rows.min() >= 0 and np.all((sums > 0.8) & (sums < 1.1)))


def _vector_length(tensors: Sequence[Descriptor]) -> int | None:
    """None unless there is one output, which has a vector for each sample."""
    shape = tensors[0].shape if len(tensors) == 1 else None
    sizes = [size for size in shape[len(shape) > 1 :] if size != 1] if shape else [None]
    return None if len(sizes) > 1 else next(iter(sizes), 1)


def _read_anchors(path: str | None) -> Array | None:
    if path is None:
        return None
    with naming(path):
        return read_numpy(Source(Path(path)), [Descriptor(name="anchors", type="f32")], 0)


def _read_labels(path: str, model: vision.Model) -> Sequence[str]:
    labels = vision.labels(path)
    given, own = (sum(map(bool, names)) for names in (labels, model.labels))
    # The library checks them against a count of classes. One label may be the background's.
    if model.head == "ssd" and model.get("classes") is None and own and abs(given - own) > 1:
        raise invalid_input(
            f'"{path}" has {counted(given, "label")}, but the model names {own} classes'
        )
    return labels


class Interpreter:
    """Reads each run's outputs. What the user asked for and cannot have is an error."""

    def __init__(self, graph: Graph, arguments: argparse.Namespace) -> None:
        self._tensors = graph.outputs
        self._arguments = arguments
        self._model = vision.describe(graph)
        if self._model.problem:
            note(f"passing over some of the model's metadata: {self._model.problem}")
        self._labels = None
        if arguments.labels is not None:
            self._labels = _read_labels(arguments.labels, self._model)
        self._head_options = {name: getattr(arguments, name) for name in _HEAD_OPTIONS} | {
            "task": None if arguments.task == "auto" else arguments.task,
            "layout": given_layout(arguments, ANCHOR_LAYOUTS),
            "anchors": _read_anchors(arguments.anchors),
        }
        self._is_told = any(value is not None for value in self._head_options.values())
        self._length = _vector_length(self._tensors)
        self._task = self._choose_task()
        # The library could not look into this model: it is a .cix, or takes no picture.
        self._is_unexamined = len(self._tensors) == 1 and not self._model.facts

    def _choose_task(self) -> str | None:
        """None leaves it to the library."""
        arguments = self._arguments
        if arguments.task != "auto":
            return str(arguments.task)
        if self._is_told:
            return {"classes": "classify", "embedding": "embed"}.get(arguments.head)
        if self._model.task == "embed" and (self._labels is not None or arguments.top):
            return "classify"
        if self._model.task is None and self._labels is not None and self._length:
            return "classify"
        return self._model.task

    def _is_bare_classifier(self, picture: Picture | None) -> bool:
        is_open = picture is not None and self._task is None and not self._is_told
        return is_open and self._is_unexamined and self._length in _USUAL_CLASS_COUNTS

    def answer(self, outputs: Sequence[Array], picture: Picture | None) -> Answer:
        reals = [real_values(*each) for each in zip(outputs, self._tensors, strict=True)]
        described = [
            _describe_output(*each) for each in zip(self._tensors, outputs, reals, strict=True)
        ]
        if self._task == "raw":
            return Answer(described)
        reason = None
        has_classes = self._task == "classify" or self._is_bare_classifier(picture)
        if not has_classes and (picture or self._task or self._is_told):
            try:
                return Answer(described, prediction=self._decode(outputs, picture))
            except UnsupportedError as error:
                if self._is_told:
                    raise
                reason = with_flags(str(error).partition(": ")[2])
        rankings = self._rank(reals, picture, reason)
        return Answer(described, rankings, reason=None if rankings else reason)

    def _decode(self, outputs: Sequence[Array], picture: Picture | None) -> vision.Prediction:
        arguments = self._arguments
        if picture is None and self._task != "embed":
            raise UnsupportedError(
                "unsupported: boxes and masks need a picture to lie in, and the input is an array"
            )
        return vision.decode(
            outputs,
            self._tensors,
            picture.transform if picture else _NO_PICTURE,
            labels=self._labels,
            threshold=arguments.threshold,
            iou=arguments.iou,
            limit=arguments.top,
            agnostic=arguments.agnostic or None,
            activation=arguments.activation,
            sample=0 if picture and picture.batch > 1 else None,
            **self._head_options,
        )

    def _holds_classes(self, tensor: Descriptor, rows: Array, picture: Picture | None) -> bool:
        own = self._model.get("scores") if self._model.task == "classify" else None
        if scores := self._arguments.scores or own:
            return bool(tensor.name == scores)
        if self._task == "classify" or self._labels is not None or tensor.is_spike_train:
            return True
        if self._task is None and (self._arguments.top or self._model.labels):
            return True
        return self._is_bare_classifier(picture) or (
            self._is_unexamined and _are_probabilities(rows)
        )

    def _rank(
        self, reals: Sequence[Array], picture: Picture | None, reason: str | None
    ) -> list[Ranking]:
        rankings: list[Ranking] = []
        refusals: list[Error] = []
        for tensor, real in zip(self._tensors, reals, strict=True):
            rows = class_scores(real, tensor)
            is_vector = self._model.task == "classify" or self._length == 1
            if rows is None and self._task == "classify" and is_vector and real.size:
                # A lone score, or scores that are plain integers.
                rows = real.reshape(len(real) if real.ndim > 1 else 1, -1)
            if rows is None or not self._holds_classes(tensor, rows, picture):
                continue
            try:
                rankings += self._rank_rows(tensor, rows[: 1 if picture else None])
            except Error as error:  # It has NaN, or the labels are meant for another output.
                refusals.append(error)
        if rankings or (self._task != "classify" and self._labels is None):
            return rankings
        if refusals:
            raise refusals[0]
        option = "--task classify" if self._labels is None else "--labels"
        raise invalid_argument(
            f"{option} needs an output with a score for each class"
            + (f", or objects to name; {reason}" if reason else "")
        )

    def _rank_rows(self, tensor: Descriptor, rows: Array) -> list[Ranking]:
        activation: Any = "none" if tensor.is_spike_train else self._arguments.activation
        if self._model.task == "embed" and activation == "auto":
            activation = "softmax"
        labels = self._labels
        if labels is None and self._model.task is None:
            labels = self._model.labels
        rankings = []
        for index, row in enumerate(rows):
            classes = vision.top_k(
                row.astype(np.float32),
                Descriptor(name=tensor.name, type="f32", shape=row.shape, vision=tensor.vision),
                self._arguments.top or _USUAL_TOP,
                labels=labels,
                activation=activation,
            )
            if tensor.is_spike_train:
                classes = [each for each in classes if each.score > 0]
            rankings.append(Ranking(tensor.name, index, tensor.is_spike_train, classes))
        return rankings
