"""Draws answers on a picture."""

import colorsys
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from .. import vision
from .._types import Array

# A smaller picture is enlarged, to have room for words.
_LEAST_SIDE = 400
_GOLDEN_RATIO = 0.618

_Box = tuple[float, float, float, float]


def _colour(index: int) -> tuple[int, ...]:
    """Light enough for black words, and far from those of neighbouring classes."""
    hue = (0.3 + index * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.6, 1))


def _overlap(a: _Box, b: _Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


class _Canvas:
    def __init__(self, pixels: Array) -> None:
        picture = Image.fromarray(pixels)
        self.zoom = -(-_LEAST_SIDE // max(picture.size))
        size = picture.width * self.zoom, picture.height * self.zoom
        self.picture = picture.resize(size, Image.Resampling.NEAREST)
        self.pen = ImageDraw.Draw(self.picture)
        self.stroke = max(size) // 400 + 1
        self._font_size = max(14, max(size) // 40)
        self._font = ImageFont.load_default(self._font_size)
        self._tags: list[_Box] = []

    def tag(self, left: float, bottom: float, text: str, colour: tuple[int, ...]) -> None:
        """Words on a patch, moved to lie within the picture and clear of earlier ones."""
        height = round(self._font_size * 1.4)
        width = self.pen.textlength(text, self._font) + height / 2
        left = max(0, min(left, self.picture.width - width))
        top = max(0, bottom - height)
        while top + 2 * height <= self.picture.height and any(
            _overlap((left, top, left + width, top + height), tag) for tag in self._tags
        ):
            top += height
        self._tags.append((left, top, left + width, top + height))
        self.pen.rectangle(self._tags[-1], colour)
        self.pen.text((left + height / 4, top + height / 2), text, "black", self._font, "lm")


def draw_boxes(
    pixels: Array, detections: Sequence[vision.Detection], captions: Sequence[str]
) -> Image.Image:
    canvas = _Canvas(pixels)
    boxes = [[round(side * canvas.zoom) for side in each.box] for each in detections]
    for detection, box in zip(reversed(detections), reversed(boxes), strict=True):
        canvas.pen.rectangle(box, outline=_colour(detection.index), width=canvas.stroke)
    for detection, box, caption in zip(detections, boxes, captions, strict=True):
        canvas.tag(box[0], box[1], caption, _colour(detection.index))
    return canvas.picture


def draw_captions(pixels: Array, captions: Sequence[str]) -> Image.Image:
    canvas = _Canvas(pixels)
    for caption in captions:
        canvas.tag(0, 0, caption, (255, 255, 255))
    return canvas.picture
