"""Measures how far a quantized model's answers are from the float model's."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .. import vision
from .._agreement import TASKS_WITH_OBJECTS, Channels, Matches, match, sure_score
from .._graph import Graph
from .._types import Array

# Two classes are tied if the second has this share of the first's score.
_TIED = 0.8
# A channel that is less alike than this is ruined, whatever the others are.
_SOUND_CHANNEL = 0.5


class Prepared(NamedTuple):
    """One run's inputs. A picture has its transform."""

    inputs: list[Array]
    transform: vision.Transform | None


@dataclasses.dataclass(frozen=True)
class Verdict:
    """How two models compare on some samples.

    Attributes:
        measure: What `agreement` is of: "objects", "top class" or "values".
        strict_agreement: The same, with no allowance for classes that were nearly tied.
        damage: It grows with any error, before answers change.
        count: Of the objects or the samples that were compared.
    """

    measure: str
    agreement: float
    strict_agreement: float
    damage: float
    count: int
    detail: str


class Judge:
    def __init__(self, reference: Graph) -> None:
        self._reference = reference
        self._model = vision.describe(reference)

    def with_answers(self, samples: Iterable[Prepared]) -> Iterator[tuple[Prepared, list[Array]]]:
        return ((each, self._reference.run(each.inputs)) for each in samples)

    def _decode(self, outputs: Sequence[Array], sample: Prepared) -> vision.Prediction:
        assert sample.transform is not None
        # A fixed batch has the picture first, and then blanks.
        has_blanks = sample.inputs[0].ndim == 4 and len(sample.inputs[0]) > 1
        descriptors = self._reference.outputs
        return vision.decode(
            outputs, descriptors, sample.transform, sample=0 if has_blanks else None
        )

    def _classes(self, outputs: Sequence[Array]) -> list[vision.Class]:
        names = [each.name for each in self._reference.outputs]
        index = names.index(self._model.get("scores") or names[0])
        scores = outputs[index]
        sample = 0 if scores.ndim > 1 and len(scores) > 1 else None
        return vision.top_k(scores, self._reference.outputs[index], sample=sample)

    def _compare_classes(
        self, expected: Sequence[Array], got: Sequence[Array]
    ) -> tuple[bool, bool, float]:
        """Whether the top class is the same, whether it is that or one that was nearly tied with
        it, and how far the best scores moved.
        """
        ranked, others = self._classes(expected), self._classes(got)
        scores = {each.index: each.score for each in others}
        moved = sum(abs(each.score - scores.get(each.index, 0)) for each in ranked)
        if len(ranked) == 1:  # One score decides between two classes.
            is_same = (ranked[0].score > 0.5) == (others[0].score > 0.5)
            return is_same, is_same or moved < (1 - _TIED) / 2, moved
        tied = [
            ranked[0].index,
            *(each.index for each in ranked if each.score >= _TIED * ranked[0].score),
        ]
        return others[0].index == tied[0], others[0].index in tied, moved

    def __call__(self, graph: Graph, answered: Iterable[tuple[Prepared, list[Array]]]) -> Verdict:
        channels = [Channels() for _ in graph.outputs]
        objects, has_objects, count = Matches(), False, 0
        classes: list[tuple[bool, bool, float]] = []
        for sample, expected in answered:
            got = graph.run(sample.inputs)
            count += 1
            if self._model.task in TASKS_WITH_OBJECTS and sample.transform:
                answers = self._decode(expected, sample), self._decode(got, sample)
                objects, has_objects = objects + match(*answers, sure_score(self._model)), True
                continue
            if self._model.task == "classify":
                classes.append(self._compare_classes(expected, got))
                continue
            for each, a, b in zip(channels, expected, got, strict=True):
                is_comparable = a.shape == b.shape and (np.isfinite(a) == np.isfinite(b)).all()
                each.add(a, b if is_comparable else np.zeros_like(a))
        if has_objects:
            damage = objects.drift / max(objects.count, 1)
            return Verdict(
                "objects", objects.agreement, objects.agreement, damage, objects.count, str(objects)
            )
        if classes:
            same, tied = (sum(each[column] for each in classes) for column in (0, 1))
            detail = f"{same:,} the same, {tied - same:,} nearly tied, {count - tied:,} changed"
            damage = sum(each[2] for each in classes) / count
            return Verdict("top class", tied / count, same / count, damage, count, detail)
        overall = min(each.overall() for each in channels)
        worst = min((found[1] for each in channels if (found := each.worst())), default=overall)
        detail = f"a likeness of {overall:.4f}, and {worst:.4f} in the worst channel"
        agreement = overall if worst >= _SOUND_CHANNEL else worst
        return Verdict("values", agreement, agreement, 2 - overall - worst, count, detail)
