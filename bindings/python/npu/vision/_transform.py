"""Where a picture lies in a tensor."""

import math
from typing import Any, NamedTuple, Self

from .._arguments import instance, items, real, whole
from ..errors import invalid_argument


class _Scales(NamedTuple):
    width: int
    height: int
    tensor_width: int
    tensor_height: int
    scale_x: float
    scale_y: float
    offset_x: float
    offset_y: float


class Transform(_Scales):
    """A place in the picture is at `x * scale_x + offset_x` in the tensor, and likewise for y.

    Attributes:
        angle: Of a region. The picture is first turned back by it, about its top left corner.
        bars: The tensor's pixels left of a region, above it, right of it and below it.
    """

    angle: float = 0.0
    bars: tuple[int, ...] = (0, 0, 0, 0)

    @classmethod
    def _from_library(cls, fields: tuple[Any, ...]) -> Self:
        transform = cls(*fields[:-2])
        transform.angle, transform.bars = fields[-2], tuple(fields[-1])
        return transform

    def to_picture(self, x: float, y: float) -> tuple[float, float]:
        """Where a point in the tensor's pixels, such as a keypoint, lies in the picture."""
        x, y = real("x", x), real("y", y)
        *_, scale_x, scale_y, offset_x, offset_y, angle, _ = fields_of(self)
        if not scale_x or not scale_y or not math.isfinite(angle):
            raise invalid_argument("a transform's scales cannot be 0, and its angle is finite")
        return turn((x - offset_x) / scale_x, (y - offset_y) / scale_y, angle)


def turn(x: float, y: float, angle: float) -> tuple[float, float]:
    cosine, sine = math.cos(angle), math.sin(angle)
    return x * cosine - y * sine, x * sine + y * cosine


def fields_of(value: object) -> Any:
    """As the library takes them."""
    transform = instance("transform", value, Transform, "the Transform that prepare returned")
    scales = [
        (whole if kind is int else real)(f"a transform's {name}", getattr(transform, name))
        for name, kind in _Scales.__annotations__.items()
    ]
    name = "a transform's bars"
    bars = [whole(name, bar) for bar in items(name, transform.bars, "four numbers")]
    if len(bars) != 4:
        raise invalid_argument(f"{name} are four numbers, got {len(bars)}")
    return *scales, real("a transform's angle", transform.angle), bars
