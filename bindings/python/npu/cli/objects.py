"""The objects that the two models of npu compare find."""

import argparse
from collections.abc import Sequence

import numpy as np

from .. import vision
from .._agreement import TASKS_WITH_OBJECTS, Matches, match, sure_score
from .._descriptor import is_quantized
from .._graph import Graph
from .._types import Array
from .answers import Interpreter
from .pictures import Picture
from .tensors import real_values, rearranged


class ObjectMatcher:
    def __init__(
        self, a: Graph, b: Graph, pairs: Sequence[tuple[int, int]], arguments: argparse.Namespace
    ) -> None:
        self._graphs, self._pairs = (a, b), pairs
        self._interpreters = [Interpreter(each, arguments) for each in self._graphs]
        models = [vision.describe(each) for each in self._graphs]
        self._sure = sure_score(models[models[0].task is None], arguments.threshold)
        self.classifies = any(each.task == "classify" for each in models)

    def _predict(
        self, side: int, outputs: Sequence[Array], picture: Picture | None
    ) -> vision.Prediction | None:
        found = self._interpreters[side].answer(outputs, picture).prediction if picture else None
        return found if found and found.task in TASKS_WITH_OBJECTS else None

    def _as_twins(self, side: int, outputs: Sequence[Sequence[Array]]) -> list[Array]:
        """One side's outputs as the other would give them, for a model that is not recognized."""
        own, twin = self._graphs[side], self._graphs[1 - side]
        arrays = list(outputs[1 - side])
        for pair in self._pairs:
            source, target = pair[side], pair[1 - side]
            real = real_values(outputs[side][source], own.outputs[source])
            real, tensor = rearranged(real, arrays[target].shape), twin.outputs[target]
            arrays[target] = (
                tensor.quantize(real) if is_quantized(tensor) else np.asarray(real, tensor.dtype)
            )
        return arrays

    def match(
        self, from_a: Sequence[Array], from_b: Sequence[Array], pictures: Sequence[Picture | None]
    ) -> Matches | None:
        """None unless the models find objects in pictures."""
        outputs = from_a, from_b
        found = [self._predict(side, outputs[side], pictures[side]) for side in (0, 1)]
        for side in (0, 1):
            if found[side] is None and found[1 - side] is not None:
                found[side] = self._predict(1 - side, self._as_twins(side, outputs), pictures[side])
        a, b = found
        return match(a, b, self._sure) if a and b else None
