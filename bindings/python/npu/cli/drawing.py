"""Draws answers on a picture."""

import colorsys
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont

from .. import vision
from .._types import Array

# A smaller picture is enlarged, to have room for words.
_LEAST_SIDE = 400
# It keeps apart COCO's person, car, bus, truck and dog.
_HUE_STEP = 0.27
_MASK_OPACITY = 0.45
_LEAST_KEYPOINT_SCORE = 0.3
# Pillow's lines are jagged, so they are drawn larger and then shrunk.
_OVERSAMPLING = 3
_LUMA = (0.299, 0.587, 0.114)
_WHITE = (255, 255, 255)

_Box: TypeAlias = tuple[float, float, float, float]
_Point: TypeAlias = tuple[float, float]
_Colour: TypeAlias = tuple[int, ...]


def _colour(index: int) -> _Colour:
    """Far from those of neighbouring classes."""
    hue = (0.3 + index * _HUE_STEP) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 1))


def _overlap(a: _Box, b: _Box) -> float:
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


class _Canvas:
    """Its methods take the coordinates of the picture before it was enlarged."""

    def __init__(self, pixels: Array) -> None:
        picture = Image.fromarray(pixels)
        self._zoom = -(-_LEAST_SIDE // max(picture.size))
        self.picture = self._enlarged(picture)
        self._pen = ImageDraw.Draw(self.picture)
        self._stroke = max(self.picture.size) // 500 + 2
        self._font_size = max(13, max(self.picture.size) // 50)
        self._font = ImageFont.load_default(self._font_size)
        self._tags: list[_Box] = []

    def _enlarged(self, picture: Image.Image) -> Image.Image:
        size = picture.width * self._zoom, picture.height * self._zoom
        return picture.resize(size, Image.Resampling.NEAREST)

    def box(self, box: _Box, colour: _Colour) -> None:
        sides = [round(side * self._zoom) for side in box]
        self._pen.rectangle(sides, outline=colour, width=self._stroke)

    def tint(self, left: int, top: int, inside: Array, colour: _Colour) -> None:
        """With a solid edge, which tells apart neighbours of one class."""
        if not inside.size:
            return
        shape = self._enlarged(Image.fromarray(inside.astype(np.uint8) * np.uint8(255)))
        core, edge = shape, self._stroke // 2
        for x, y in (edge, 0), (-edge, 0), (0, edge), (0, -edge):
            core = ImageChops.darker(core, shape.crop((x, y, x + shape.width, y + shape.height)))
        opacity = ImageChops.subtract(shape, core.point(lambda v: round(v * (1 - _MASK_OPACITY))))
        self.picture.paste(colour, (left * self._zoom, top * self._zoom), opacity)

    def figure(
        self,
        lines: Sequence[tuple[_Point, _Point, _Colour]],
        dots: Sequence[tuple[_Point, _Colour]] = (),
        weight: float = 1,
    ) -> None:
        """Smooth lines with round ends, and dots with white rims."""
        points = [end for line in lines for end in line[:2]] + [dot[0] for dot in dots]
        if not points:
            return
        places = np.array(points) * self._zoom
        margin = 3 * self._stroke
        low = np.clip(places.min(axis=0) - margin, 0, self.picture.size).astype(int)
        high = np.clip(places.max(axis=0) + margin, 0, self.picture.size).astype(int)
        width, height = ((high - low) * _OVERSAMPLING).tolist()
        if not width or not height:
            return
        layer = Image.new("RGBA", (width, height))
        pen = ImageDraw.Draw(layer)
        stroke = self._stroke * _OVERSAMPLING * weight

        def place(point: _Point) -> _Point:
            x, y = (np.array(point) * self._zoom - low) * _OVERSAMPLING
            return float(x), float(y)

        def disc(point: _Point, radius: float, colour: _Colour) -> None:
            x, y = place(point)
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

        for start, end, colour in lines:
            pen.line([place(start), place(end)], colour, round(stroke))
            disc(end, stroke / 2, colour)
        for point, colour in dots:
            disc(point, 1.5 * stroke, _WHITE)
            disc(point, 1.1 * stroke, colour)
        layer = layer.reduce(_OVERSAMPLING)
        self.picture.paste(layer, (int(low[0]), int(low[1])), layer)

    def _tag_size(self, text: str) -> _Point:
        height = round(self._font_size * 1.4)
        return self._pen.textlength(text, self._font) + height / 2, height

    def _tag(self, corners: Sequence[_Point], text: str, colour: _Colour) -> None:
        """Words on a patch, at the first of `corners` where they hide the least of other words."""
        width, height = self._tag_size(text)

        def within_picture(corner: _Point) -> _Box:
            left = max(0, min(corner[0], self.picture.width - width))
            top = max(0, min(corner[1], self.picture.height - height))
            return left, top, left + width, top + height

        patch = min(
            map(within_picture, corners),
            key=lambda patch: sum(_overlap(patch, other) for other in self._tags),
        )
        self._tags.append(patch)
        self._pen.rectangle(patch, colour)
        ink = "black" if np.dot(colour, _LUMA) > 140 else "white"
        self._pen.text((patch[0] + height / 4, patch[1] + height / 2), text, ink, self._font, "lm")

    def tag_beside(self, box: _Box, text: str, colour: _Colour) -> None:
        width, height = self._tag_size(text)
        left, top, right, bottom = (round(side * self._zoom) for side in box)
        rows = top - height, top, bottom, bottom - height
        self._tag([(x, y) for y in rows for x in (left, right - width)], text, colour)

    def tag_at(self, point: _Point, text: str, colour: _Colour) -> None:
        width, height = self._tag_size(text)
        x, y = point[0] * self._zoom - width / 2, point[1] * self._zoom - height / 2
        self._tag([(x, y), (x, y + height), (x, y - height)], text, colour)

    def tag_in_list(self, text: str) -> None:
        self._tag([(0, self._tags[-1][3] if self._tags else 0)], text, _WHITE)


def _draw_keypoints(canvas: _Canvas, keypoints: Sequence[vision.Keypoint], weight: float) -> None:
    seen = {
        index: (each.x, each.y)
        for index, each in enumerate(keypoints)
        if each.score >= _LEAST_KEYPOINT_SCORE and np.isfinite(each).all()
    }
    is_body = len(keypoints) == 17

    def colour(index: int) -> _Colour:
        """A body's odd joints are its left ones."""
        return _colour(1 + index % 2) if is_body and index > 4 else _colour(3)

    bones = [
        (seen[a], seen[b], colour(b) if colour(a) == colour(b) else _colour(3))
        for a, b in vision.SKELETONS.get(len(keypoints), ())
        if a in seen and b in seen
    ]
    canvas.figure(bones, [(point, colour(index)) for index, point in seen.items()], weight)


def draw_detections(
    pixels: Array, detections: Sequence[vision.Detection], captions: Sequence[str]
) -> Image.Image:
    canvas = _Canvas(pixels)
    # Small masks lie over large ones, and good boxes over poor ones.
    masks = [(each.mask, _colour(each.index)) for each in detections if each.mask]
    for mask, colour in sorted(masks, key=lambda pair: -pair[0].area):
        canvas.tint(mask.left, mask.top, mask.pixels, colour)
    for each in reversed(detections):
        if each.angle is None:
            canvas.box(each.box, _colour(each.index))
        else:
            corners = each.corners
            canvas.figure([(corners[i - 1], corners[i], _colour(each.index)) for i in range(4)])
        if each.keypoints:
            left, top, right, bottom = each.box
            is_small = max(right - left, bottom - top) < max(pixels.shape) / 6
            _draw_keypoints(canvas, each.keypoints, 0.5 if is_small else 1)
    for each, caption in zip(detections, captions, strict=True):
        x, y = min(each.corners, key=lambda corner: corner[1])
        beside = each.box if each.angle is None else (x, y, x, y)
        canvas.tag_beside(beside, caption, _colour(each.index))
    return canvas.picture


def _middle(inside: Array) -> _Point:
    """A point of a region, even one that is bent or in pieces."""
    row = np.searchsorted(inside.sum(axis=1).cumsum(), inside.sum() / 2)
    columns = np.flatnonzero(inside[row])
    longest = max(np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1), key=len)
    return float(longest.mean()), float(row)


def draw_segments(
    pixels: Array, class_map: Array, segments: Sequence[vision.Segment], captions: Sequence[str]
) -> Image.Image:
    canvas = _Canvas(pixels)
    shown = [
        (class_map == each.index, caption, _colour(each.index))
        for each, caption in zip(segments, captions, strict=True)
        if each.index > 0 or "background" not in (each.label or "background").lower()
    ]
    for inside, _, colour in shown:
        canvas.tint(0, 0, inside, colour)
    for inside, caption, colour in shown:
        canvas.tag_at(_middle(inside), caption, colour)
    return canvas.picture


def draw_captions(pixels: Array, captions: Sequence[str]) -> Image.Image:
    canvas = _Canvas(pixels)
    for caption in captions:
        canvas.tag_in_list(caption)
    return canvas.picture
