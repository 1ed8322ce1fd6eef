"""What a run's outputs mean: classes, boxes, spikes, or just values."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import vision
from .._descriptor import Descriptor
from .._types import Array, type_of
from ..errors import Error, UnsupportedError, invalid_argument
from . import values
from .pictures import Picture
from .tensors import as_doubles, class_scores, real_values, summarize
from .text import note
from .wording import counted

_USUAL_TOP = 5
_MOST_VALUES = 256


@dataclasses.dataclass(frozen=True)
class Ranking:
    """The best classes in one row of an output. The scores of spikes are their counts."""

    output: str
    row: int
    counts_spikes: bool
    classes: list[vision.Class]


@dataclasses.dataclass(frozen=True)
class Answer:
    """`detections` is None unless the model is a detector."""

    outputs: list[dict[str, Any]]
    rankings: list[Ranking]
    detections: list[vision.Detection] | None


def add_answer_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("answers")
    group.add_argument(
        "--task",
        choices=["auto", "classify", "detect", "raw"],
        default="auto",
        help="how to read the outputs (default: by their shapes)",
    )
    group.add_argument(
        "--labels", metavar="FILE", help="a name on each line (default: the model's own)"
    )
    group.add_argument(
        "--top",
        type=values.positive_count,
        metavar="N",
        help=f"the most classes or boxes to give (default: {_USUAL_TOP} classes, 100 boxes)",
    )
    group.add_argument(
        "--activation",
        choices=["auto", "none", "softmax", "sigmoid"],
        default="auto",
        help="for class scores (default: softmax if any is outside 0 to 1)",
    )
    group.add_argument(
        "--threshold",
        type=values.fraction,
        metavar="X",
        help="the least score of a box (default: 0.5 for SSD, 0.25 for YOLO)",
    )
    group.add_argument(
        "--iou",
        type=values.fraction,
        metavar="X",
        help="the overlap at which a weaker box is dropped (default: 0.45)",
    )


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


class Interpreter:
    """Reads each run's outputs. What the user asked for and cannot have is an error."""

    def __init__(
        self,
        tensors: Sequence[Descriptor],
        own_labels: Sequence[str],
        arguments: argparse.Namespace,
    ) -> None:
        self._tensors = tensors
        self._arguments = arguments
        self._has_given_labels = arguments.labels is not None
        self._labels = vision.labels(arguments.labels) if self._has_given_labels else own_labels
        # An SSD's outputs do not say how many classes it has. One label may be the background's.
        if own_labels and abs(len(self._labels) - len(own_labels)) > 1:
            given = counted(len(self._labels), "label")
            note(f'"{arguments.labels}" has {given}, but the model names {len(own_labels)} classes')

    def answer(self, outputs: Sequence[Array], picture: Picture | None) -> Answer:
        task = self._arguments.task
        reals = [real_values(*each) for each in zip(outputs, self._tensors, strict=True)]
        detections = self._detect(outputs, picture) if task in ("auto", "detect") else None
        is_ranked = task in ("auto", "classify") and detections is None
        return Answer(
            [_describe_output(*each) for each in zip(self._tensors, outputs, reals, strict=True)],
            self._rank(reals, picture is not None) if is_ranked else [],
            detections,
        )

    def _detect(
        self, outputs: Sequence[Array], picture: Picture | None
    ) -> list[vision.Detection] | None:
        arguments = self._arguments
        is_demanded = arguments.task == "detect"
        if picture is None:
            if is_demanded:
                raise invalid_argument("--task detect needs a picture to place the boxes in")
            return None
        try:
            return vision.detect(
                outputs,
                self._tensors,
                picture.transform,
                labels=self._labels,
                threshold=arguments.threshold,
                iou=arguments.iou,
                limit=arguments.top or 100,
            )
        except UnsupportedError:
            if is_demanded:
                raise
            return None

    def _rank(self, reals: Sequence[Array], is_of_picture: bool) -> list[Ranking]:
        arguments = self._arguments
        is_demanded = arguments.task == "classify" or self._has_given_labels
        is_wanted = is_demanded or bool(arguments.top or self._labels)
        rankings: list[Ranking] = []
        refusals: list[Error] = []
        for tensor, real in zip(self._tensors, reals, strict=True):
            rows = class_scores(real, tensor)
            if rows is not None and not is_wanted and not tensor.is_spike_train:
                is_likely = len(reals) == 1 and (is_of_picture or _are_probabilities(rows))
                rows = rows if is_likely else None
            try:
                rankings += self._rank_rows(tensor, () if rows is None else rows)
            except Error as error:  # It has NaN, or the labels are meant for another output.
                refusals.append(error)
        if not rankings and is_demanded and refusals:
            raise refusals[0]
        if not rankings and is_demanded:
            option = "--labels" if self._has_given_labels else "--task classify"
            raise invalid_argument(
                f"{option} needs an output with a score for each class, or a picture for an SSD "
                "or YOLOv8 detector"
            )
        return rankings

    def _rank_rows(self, tensor: Descriptor, rows: Array | tuple[()]) -> list[Ranking]:
        rankings = []
        for index, row in enumerate(rows):
            classes = vision.top_k(
                row.astype(np.float32),
                Descriptor(name=tensor.name, type="f32", real_type="f32", shape=row.shape),
                self._arguments.top or _USUAL_TOP,
                labels=self._labels,
                activation="none" if tensor.is_spike_train else self._arguments.activation,
            )
            if tensor.is_spike_train:
                classes = [each for each in classes if each.score > 0]
            rankings.append(Ranking(tensor.name, index, tensor.is_spike_train, classes))
        return rankings
