"""Whether two models give the same answers, which close tensors do not prove."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from . import vision
from ._types import Array

TASKS_WITH_OBJECTS = ("detect", "segment", "pose", "oriented", "semantic")
# An object must pass the threshold by this much to count, since one near it comes and goes.
_MARGIN = 0.15
_SAME_BOX = 0.5
_SAME_MASK = 0.7
# A share of the box's diagonal.
_SAME_KEYPOINTS = 0.05
_SAME_ANGLE = math.radians(10)
_LEAST_SEGMENT = 0.01


@dataclasses.dataclass(frozen=True)
class Matches:
    """What became of the first model's objects in the second's answer.

    Attributes:
        changed: Found by both, with another mask, other keypoints or another angle.
        gained: Found by the second alone.
        drift: How far scores and boxes moved, in all. An object that is not kept adds 1.
    """

    kept: int = 0
    changed: int = 0
    lost: int = 0
    gained: int = 0
    drift: float = 0

    def __add__(self, other: Self) -> "Matches":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Matches(*(a + b for a, b in pairs))

    @property
    def count(self) -> int:
        """Of whichever model found more."""
        return self.kept + self.changed + max(self.lost, self.gained)

    @property
    def agreement(self) -> float:
        return self.kept / self.count if self.count else 1.0

    def __str__(self) -> str:
        changed = f"{self.changed:,} changed, " * bool(self.changed)
        return f"{self.kept:,} kept, {changed}{self.lost:,} lost, {self.gained:,} gained"


def sure_score(model: vision.Model, threshold: float | None = None) -> float:
    """The least score of an object that counts."""
    least = float(model.get("threshold") or 0.25) if threshold is None else threshold
    return min(least + _MARGIN, (least + 1) / 2)


def _box_overlap(a: Sequence[float], b: Sequence[float]) -> float:
    def area(left: float, top: float, right: float, bottom: float) -> float:
        return max(right - left, 0) * max(bottom - top, 0)

    shared = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    either = area(*a) + area(*b) - shared
    return shared / either if either > 0 else float(a == b)


def _mask_overlap(a: Array, b: Array) -> float:
    either = np.count_nonzero(a | b)
    return float(np.count_nonzero(a & b) / either) if either else 1.0


def _has_same_details(a: vision.Detection, b: vision.Detection) -> bool:
    if a.mask and b.mask and _mask_overlap(np.asarray(a.mask), np.asarray(b.mask)) < _SAME_MASK:
        return False
    if a.angle is not None and b.angle is not None:
        # A box is the same after half a turn, and a square one after a quarter.
        width, height = a.box[2] - a.box[0], a.box[3] - a.box[1]
        period = math.pi / 2 if abs(width - height) < 0.1 * width else math.pi
        if abs(math.remainder(a.angle - b.angle, period)) > _SAME_ANGLE:
            return False
    distances = [
        # One that only one model sees is as bad as one that is far off.
        math.dist(p[:2], q[:2]) if abs(p.score - q.score) < 0.5 else math.dist(a.box[:2], a.box[2:])
        for p, q in zip(a.keypoints or (), b.keypoints or (), strict=False)
        if max(p.score, q.score) >= 0.5
    ]
    return sum(distances) <= _SAME_KEYPOINTS * math.dist(a.box[:2], a.box[2:]) * len(distances)


def _match_segments(a: vision.Prediction, b: vision.Prediction) -> Matches:
    assert a.class_map is not None and b.class_map is not None
    least = _LEAST_SEGMENT * a.class_map.size
    total = Matches()
    for index in {each.index for each in (*a.segments, *b.segments) if each.area >= least}:
        first, second = a.class_map == index, b.class_map == index
        overlap = _mask_overlap(first, second)
        if overlap >= _SAME_MASK:
            total += Matches(kept=1, drift=1 - overlap)
        elif overlap > 0:
            total += Matches(changed=1, drift=1)
        else:
            total += Matches(lost=1, drift=1) if first.any() else Matches(gained=1, drift=1)
    return total


def match(a: vision.Prediction, b: vision.Prediction, sure: float) -> Matches:
    """Pairs objects of one class, the closest first. A map's objects are its larger classes."""
    if a.class_map is not None and b.class_map is not None:
        return _match_segments(a, b)
    free_a, free_b = dict(enumerate(a.detections)), dict(enumerate(b.detections))
    candidates = [
        (overlap, i, j)
        for i, first in free_a.items()
        for j, second in free_b.items()
        if first.index == second.index and max(first.score, second.score) >= sure
        if (overlap := _box_overlap(first.box, second.box)) >= _SAME_BOX
    ]
    total = Matches()
    for overlap, i, j in sorted(candidates, reverse=True):
        if i in free_a and j in free_b:
            first, second = free_a.pop(i), free_b.pop(j)
            drift = min(1 - overlap + abs(first.score - second.score), 1)
            is_same = _has_same_details(first, second)
            total += Matches(kept=1, drift=drift) if is_same else Matches(changed=1, drift=1)
    lost, gained = (sum(each.score >= sure for each in free.values()) for free in (free_a, free_b))
    return total + Matches(lost=lost, gained=gained, drift=lost + gained)


class Channels:
    """Compares each channel of an output over all samples, so a large one hides no small one.

    A likeness is 2ab / (a² + b²): 1 if they are equal, and 0 if one is zero or they are unrelated.
    """

    _MOST = 1024
    # Fewer values than this say little of a channel, unless the whole tensor has no more.
    _LEAST_VALUES = 8
    # Among probabilities, a channel that stays below this decides nothing.
    _FAINT = 0.05

    def __init__(self) -> None:
        self.axis = 0
        self._products = self._squares = self._peaks = np.zeros(0)
        self._values = 0
        self._are_probabilities = True

    def add(self, a: Array, b: Array) -> None:
        """Real values in one shape. Channels come after the batch or last, whichever are fewer."""
        if a.dtype.kind == "c" or a.size == 0:
            return
        a, b = (np.nan_to_num(np.atleast_1d(x).astype(float), posinf=0, neginf=0) for x in (a, b))
        if not self._values:
            axes = [axis for axis in (min(1, a.ndim - 1), a.ndim - 1) if a.shape[axis] > 1]
            self.axis = min(axes, key=a.shape.__getitem__, default=a.ndim - 1)
        count = a.shape[self.axis] if self.axis < a.ndim else 0
        if not self._values:
            self._products, self._squares, self._peaks = np.zeros((3, count))
        if count != len(self._peaks):  # That axis counts something else, such as time.
            return
        a, b = (np.moveaxis(x, self.axis, 0).reshape(count, -1) for x in (a, b))
        self._products = self._products + (a * b).sum(1)
        self._squares = self._squares + (a * a + b * b).sum(1)
        self._peaks = np.maximum(self._peaks, np.maximum(abs(a), abs(b)).max(1))
        self._are_probabilities &= bool(min(a.min(), b.min()) >= 0 and self._peaks.max() <= 1)
        self._values += a.shape[1]

    def overall(self) -> float:
        total = self._squares.sum()
        return float(2 * self._products.sum() / total) if total > 0 else 1.0

    def worst(self) -> tuple[int, float] | None:
        """A channel and its likeness. None if there is too little to judge by."""
        count = len(self._peaks)
        is_telling = self._values >= self._LEAST_VALUES or count <= self._LEAST_VALUES
        if not is_telling or not 1 < count <= self._MOST:
            return None
        counts = self._peaks > (self._FAINT if self._are_probabilities else 0)
        likeness = np.divide(2 * self._products, self._squares, out=np.ones(count), where=counts)
        return int(likeness.argmin()), float(likeness.min())
