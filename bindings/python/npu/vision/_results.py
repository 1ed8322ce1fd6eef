"""A model's answers, in the picture's pixels."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._transform import turn

# The pairs of keypoints that a drawing joins, by their count: COCO's body, and a hand.
SKELETONS: dict[int, tuple[tuple[int, int], ...]] = {
    17: (
        *((0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6)),
        *((5, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (6, 12)),
        *((11, 12), (11, 13), (13, 15), (12, 14), (14, 16)),
    ),
    21: tuple((0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, 21)),
}


class Class(NamedTuple):
    """A class by its number in the model. `label` is None if there are no labels."""

    index: int  # type: ignore[assignment]
    score: float
    label: str | None


class Keypoint(NamedTuple):
    """A point of an object. Its score is 1 if the model gives none."""

    x: float
    y: float
    score: float


@dataclasses.dataclass(frozen=True, eq=False)
class Mask:
    """An object's pixels. `np.asarray(mask)` has the whole picture's shape.

    Attributes:
        left, top: Where `pixels` lie in the picture. They cover only the object's box.
        area: How many of them are set.
        size: The picture's width and height.
    """

    left: int
    top: int
    pixels: NDArray[np.bool_] = dataclasses.field(repr=False)
    area: int
    size: tuple[int, int]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        whole = np.zeros(self.size[::-1], dtype or bool)
        rows, columns = self.pixels.shape
        whole[self.top : self.top + rows, self.left : self.left + columns] = self.pixels
        return whole


class _Box(NamedTuple):
    index: int  # type: ignore[assignment]
    score: float
    label: str | None
    box: tuple[float, float, float, float]


class Detection(_Box):
    """A class, and its box: left, top, right and bottom.

    Attributes:
        keypoints, mask: None if the model gives none.
        angle: By which the box is turned about its centre, clockwise in radians; otherwise None.
    """

    keypoints: tuple[Keypoint, ...] | None = None
    mask: Mask | None = None
    angle: float | None = None

    @property
    def corners(self) -> tuple[tuple[float, float], ...]:
        """Those of the box once it is turned, clockwise from its top left."""
        left, top, right, bottom = self.box
        x, y = (left + right) / 2, (top + bottom) / 2
        upright = (left, top), (right, top), (right, bottom), (left, bottom)
        turned = (turn(across - x, down - y, self.angle or 0) for across, down in upright)
        return tuple((x + across, y + down) for across, down in turned)

    def __repr__(self) -> str:
        extras = "".join(f", {name}={value!r}" for name, value in vars(self).items())
        return f"{super().__repr__()[:-1]}{extras})"


class Segment(NamedTuple):
    """A class that a `class_map` has, and its count of pixels."""

    index: int  # type: ignore[assignment]
    label: str | None
    area: int


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer for one picture. What its task does not give is empty or None.

    Attributes:
        task: "classify", "embed", "detect", "segment", "pose", "oriented" or "semantic".
        classes, detections: Best first.
        class_map: A class for each of the picture's pixels, or -1 outside what the model saw.
        segments: The classes in the map, largest first.
    """

    task: str
    classes: list[Class] = dataclasses.field(default_factory=list)
    detections: list[Detection] = dataclasses.field(default_factory=list)
    embedding: NDArray[np.float32] | None = None
    class_map: NDArray[np.int16] | None = None
    segments: list[Segment] = dataclasses.field(default_factory=list)


def _detection(fields: tuple[Any, ...], size: tuple[int, int]) -> Detection:
    angle, points, left, top, pixels, area = fields[4:]
    detection = Detection(*fields[:4])
    if angle is not None:
        detection.angle = angle
    if points:
        detection.keypoints = tuple(map(Keypoint, points[::3], points[1::3], points[2::3]))
    if pixels is not None:
        detection.mask = Mask(left, top, pixels, area, size)
    return detection


def prediction_of(fields: tuple[str, list[Any], Any, Any, tuple[int, int]]) -> Prediction:
    task, results, embedding, class_map, size = fields
    if task == "classify":
        return Prediction(task, classes=[Class(*result[:3]) for result in results])
    if task == "semantic":
        segments = [Segment(result[0], result[2], result[-1]) for result in results]
        return Prediction(task, class_map=class_map, segments=segments)
    detections = [_detection(result, size) for result in results]
    return Prediction(task, detections=detections, embedding=embedding)
