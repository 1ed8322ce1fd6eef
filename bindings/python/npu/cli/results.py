"""The result of one sample or frame of npu run: as lines, as JSON, and as a picture's captions."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import vision
from .._types import Array, spell
from .answers import Answer, Ranking
from .failures import Failure
from .frames import Moment
from .samples import Sample
from .tensors import as_doubles
from .text import table
from .wording import counted, number, shortened

_SHOWN_VALUES = 6


@dataclasses.dataclass(frozen=True)
class Result:
    answer: Answer
    moment: Moment | None
    saved: Path | None
    drawn: Path | None


def _name(found: vision.Class | vision.Detection | vision.Segment) -> str:
    return found.label or f"class {found.index}"


def _scores(ranking: Ranking) -> list[str]:
    scores = [each.score for each in ranking.classes]
    if ranking.counts_spikes:
        return [counted(round(score), "spike") for score in scores]
    are_fractions = all(0 <= score <= 1 for score in scores)
    return [f"{score:.1%}" if are_fractions else number(score) for score in scores]


def captions(answer: Answer) -> list[str]:
    if answer.prediction and answer.task == "semantic":
        return [shortened(_name(each)) for each in answer.prediction.segments]
    if answer.detections is not None:
        return [f"{shortened(_name(each))}: {each.score:.0%}" for each in answer.detections]
    return [
        f"{shortened(_name(each))}: {score}"
        for ranking in answer.rankings
        for each, score in zip(ranking.classes, _scores(ranking), strict=True)
    ]


def _first_values(values: Array) -> str:
    return " ".join(map(number, values[:_SHOWN_VALUES])) + " ..." * (len(values) > _SHOWN_VALUES)


def _value_table(outputs: Sequence[dict[str, Any]]) -> list[str]:
    def row(output: dict[str, Any]) -> list[str]:
        return [
            output["name"],
            spell(output["type"], output["shape"]),
            *(number(output[key]) for key in ("min", "max", "mean")),
            "" if output["argmax"] is None else str(output["argmax"]),
            f"{output['not_finite']:,}" * (output["not_finite"] > 0),
            _first_values(as_doubles(output["values"])),
        ]

    headings = ["output", "type", ">min", ">max", ">mean", ">argmax", ">not finite", "values"]
    return table(headings, map(row, outputs))


def _ranking_table(rankings: Sequence[Ranking]) -> list[str]:
    has_outputs = len({ranking.output for ranking in rankings}) > 1
    has_rows = any(ranking.row for ranking in rankings)
    rows = [
        (
            ranking.output * has_outputs,
            str(ranking.row) * has_rows,
            score,
            each.index,
            each.label or "",
        )
        for ranking in rankings
        for each, score in zip(ranking.classes, _scores(ranking), strict=True)
    ]
    kind = ">neuron" if rankings[0].counts_spikes else ">class"
    return table(["output", ">row", ">score", kind, "label"], rows) if rows else []


def _detection_table(detections: Sequence[vision.Detection]) -> list[str]:
    rows = [
        (
            *(f"{each.score:.1%}", each.index, each.label or "", *map(round, each.box)),
            "" if each.angle is None else round(math.degrees(each.angle)),
            "" if each.mask is None else f"{each.mask.area:,}",
            " ".join(f"{point.x:.0f},{point.y:.0f}" for point in each.keypoints or ()),
        )
        for each in detections
    ]
    headings = [">score", ">class", "label", ">left", ">top", ">right", ">bottom"]
    headings += [">degrees", ">mask area", "keypoints"]
    return table(headings, rows) if rows else ["nothing found"]


def _prediction_table(prediction: vision.Prediction) -> list[str]:
    if (vector := prediction.embedding) is not None:
        row = f"{len(vector):,} values", number(math.hypot(*vector)), _first_values(vector)
        return table(["embedding", ">norm", "values"], [row])
    if prediction.class_map is not None:
        size = prediction.class_map.size
        rows = [
            (f"{each.area / size:.1%}", each.index, each.label or "", f"{each.area:,}")
            for each in prediction.segments
        ]
        return table([">share", ">class", "label", ">area"], rows)
    return _detection_table(prediction.detections)


def result_lines(result: Result) -> list[str]:
    answer = result.answer
    lines, explained = [], set()
    if answer.prediction:
        lines = _prediction_table(answer.prediction)
        explained = {output["name"] for output in answer.outputs}
    elif answer.rankings:
        lines = _ranking_table(answer.rankings)
        explained = {ranking.output for ranking in answer.rankings if ranking.classes}
    rest = [each for each in answer.outputs if each["name"] not in explained or each["not_finite"]]
    if rest:
        lines += _value_table(rest)
    return lines


def _run_lengths(pixels: Array) -> Array:
    """Row by row, of unset and set pixels in turn."""
    changes = np.flatnonzero(np.diff(pixels.reshape(-1), prepend=False))
    return np.diff(changes, prepend=0, append=pixels.size)


def _mask_document(mask: vision.Mask) -> dict[str, Any]:
    height, width = mask.pixels.shape
    place = {"left": mask.left, "top": mask.top, "width": width, "height": height}
    return {"area": mask.area, **place, "runs": " ".join(map(str, _run_lengths(mask.pixels)))}


def _detection_document(found: vision.Detection) -> dict[str, Any]:
    return found._asdict() | {
        "keypoints": found.keypoints,
        "angle": found.angle,
        "mask": found.mask and _mask_document(found.mask),
    }


def result_document(sample: Sample, result: Result | Failure) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"input": sample.name, "error": result}
    answer, moment, found = result.answer, result.moment, result.answer.detections
    document: dict[str, Any] = {"input": sample.name}
    if moment:
        document |= {"frame": moment.number, "time": moment.time}
    document |= {"task": answer.task, "reason": answer.reason}
    if answer.prediction and answer.task == "embed":
        document["embedding"] = answer.prediction.embedding
    else:
        document["classes"] = [
            {"output": ranking.output, "row": ranking.row} | each._asdict()
            for ranking in answer.rankings
            for each in ranking.classes
        ]
    if answer.prediction and answer.task == "semantic":
        document["segments"] = [each._asdict() for each in answer.prediction.segments]
    return document | {
        "detections": None if found is None else [_detection_document(each) for each in found],
        "outputs": answer.outputs,
        "saved": result.saved and str(result.saved),
        "drawn": result.drawn and str(result.drawn),
    }
