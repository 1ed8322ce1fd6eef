"""The result of one sample of npu run: as lines, as JSON, and as a picture's captions."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import vision
from .._types import spell
from .answers import Answer, Ranking
from .failures import Failure
from .samples import Sample
from .tensors import as_doubles
from .text import table
from .wording import counted, number, shortened

_SHOWN_VALUES = 6


@dataclasses.dataclass(frozen=True)
class Result:
    answer: Answer
    saved: Path | None
    drawn: Path | None


def _name(found: vision.Class | vision.Detection) -> str:
    return found.label or f"class {found.index}"


def _scores(ranking: Ranking) -> list[str]:
    scores = [each.score for each in ranking.classes]
    if ranking.counts_spikes:
        return [counted(round(score), "spike") for score in scores]
    are_fractions = all(0 <= score <= 1 for score in scores)
    return [f"{score:.1%}" if are_fractions else number(score) for score in scores]


def captions(answer: Answer) -> list[str]:
    if answer.detections is not None:
        return [f"{shortened(_name(each))} {each.score:.0%}" for each in answer.detections]
    return [
        f"{shortened(_name(each))} {score}"
        for ranking in answer.rankings
        for each, score in zip(ranking.classes, _scores(ranking), strict=True)
    ]


def _value_table(outputs: Sequence[dict[str, Any]]) -> list[str]:
    def row(output: dict[str, Any]) -> list[str]:
        values = as_doubles(output["values"])
        first = " ".join(number(value) for value in values[:_SHOWN_VALUES])
        return [
            output["name"],
            spell(output["type"], output["shape"]),
            *(number(output[key]) for key in ("min", "max", "mean")),
            "" if output["argmax"] is None else str(output["argmax"]),
            f"{output['not_finite']:,}" * (output["not_finite"] > 0),
            first + " ..." * (len(values) > _SHOWN_VALUES),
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
        (f"{each.score:.1%}", each.index, each.label or "", *(round(side) for side in each.box))
        for each in detections
    ]
    headings = [">score", ">class", "label", ">left", ">top", ">right", ">bottom"]
    return table(headings, rows) if rows else ["nothing found"]


def result_lines(result: Result) -> list[str]:
    answer = result.answer
    lines, explained = [], set()
    if answer.detections is not None:
        lines = _detection_table(answer.detections)
        explained = {output["name"] for output in answer.outputs}
    elif answer.rankings:
        lines = _ranking_table(answer.rankings)
        explained = {ranking.output for ranking in answer.rankings if ranking.classes}
    rest = [each for each in answer.outputs if each["name"] not in explained or each["not_finite"]]
    if rest:
        lines += _value_table(rest)
    return lines + [f"wrote {path}" for path in (result.saved, result.drawn) if path]


def result_document(sample: Sample, result: Result | Failure) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"input": sample.name, "error": result}
    answer = result.answer
    return {
        "input": sample.name,
        "classes": [
            {"output": ranking.output, "row": ranking.row} | each._asdict()
            for ranking in answer.rankings
            for each in ranking.classes
        ],
        "detections": answer.detections and [each._asdict() for each in answer.detections],
        "outputs": answer.outputs,
        "saved": result.saved and str(result.saved),
        "drawn": result.drawn and str(result.drawn),
    }
