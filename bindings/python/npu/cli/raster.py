"""Draws spike trains: a row for each neuron, with time running to the right."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._types import Array
from .tensors import is_spikes, summarize
from .wording import counted, number, shortened

_WIDTH = 1000
_MOST_HEIGHT = 320
_LEAST_HEIGHT = 48
_ROW_HEIGHT = 12
_LEFT, _RIGHT, _ABOVE, _BELOW = 64, 32, 32, 28
_PAPER = np.array([255, 255, 255])
_INK = np.array([20, 60, 140])
_NEGATIVE_INK = np.array([200, 70, 30])
_GREY = (110, 110, 110)


def _stretch(values: Array, axis: int, pixels: int, gap: float) -> Array:
    """Cells that share a pixel show the strongest of them, so that no spike is lost.

    `gap` is the part of a large cell that stays blank on each side.
    """
    cells = values.shape[axis]
    if cells > pixels:
        starts = np.arange(pixels) * cells // pixels
        high, low = (each.reduceat(values, starts, axis) for each in (np.maximum, np.minimum))
        return np.where(high >= -low, high, low)
    places = (np.arange(pixels) + 0.5) * cells / pixels
    is_drawn = (abs(places % 1 - 0.5) <= 0.5 - gap) | (pixels < 3 * cells)
    stretched: Array = values.take(places.astype(int), axis) * np.expand_dims(is_drawn, 1 - axis)
    return stretched


def _plot(train: Array) -> Image.Image:
    """`train` is [steps, neurons]. A value other than a spike is a shade of blue, or of red."""
    values = np.nan_to_num(train.T.astype(np.float32), nan=0, posinf=0, neginf=0)
    height = min(max(len(values) * _ROW_HEIGHT, _LEAST_HEIGHT), _MOST_HEIGHT)
    if is_spikes(train):
        values = _stretch(_stretch(np.minimum(values, 1), 0, height, 0.12), 1, _WIDTH, 0.2)
    else:
        values = _stretch(_stretch(values / (abs(values).max() or 1), 0, height, 0), 1, _WIDTH, 0)
    ink = np.where(values[..., None] < 0, _NEGATIVE_INK, _INK)
    return Image.fromarray((_PAPER + (ink - _PAPER) * abs(values[..., None])).astype(np.uint8))


def _ticks(count: int, most: int) -> range:
    """Round numbers below `count`."""
    power = 10 ** int(math.log10(max(count / most, 1)))
    return range(0, count, next(power * n for n in (1, 2, 5, 10) if count <= most * power * n))


def _caption(name: str, train: Array) -> str:
    if is_spikes(train):
        content = counted(int(train.sum()), "spike")
    else:
        statistics = summarize(train)
        content = f"values from {number(statistics.min)} to {number(statistics.max)}"
    steps, neurons = train.shape
    return f"{shortened(name)}: {counted(neurons, 'neuron')}, {counted(steps, 'step')}, {content}"


def draw_raster(trains: Sequence[tuple[str, Array]]) -> Image.Image:
    """A panel for each named train of [steps, neurons], one under another."""
    panels = [(name, train, _plot(train)) for name, train in trains if train.size]
    height = sum(_ABOVE + plot.height + _BELOW for _, _, plot in panels) + _BELOW
    picture = Image.new("RGB", (_LEFT + _WIDTH + _RIGHT, height), "white")
    pen = ImageDraw.Draw(picture)
    title, small = ImageFont.load_default(15), ImageFont.load_default(12)
    top = _ABOVE
    for name, train, plot in panels:
        steps, neurons = train.shape
        bottom = top + plot.height
        picture.paste(plot, (_LEFT, top))
        pen.rectangle((_LEFT - 1, top - 1, _LEFT + _WIDTH, bottom), outline=_GREY)
        pen.text((_LEFT, top - 8), _caption(name, train), "black", title, "ls")
        for step in _ticks(steps, 12):
            x = _LEFT + (step + 0.5) * _WIDTH / steps
            pen.line((x, bottom, x, bottom + 4), _GREY)
            pen.text((x, bottom + 6), str(step), _GREY, small, "ma")
        for neuron in _ticks(neurons, plot.height // _ROW_HEIGHT if neurons <= 12 else 6):
            y = top + (neuron + 0.5) * plot.height / neurons
            pen.text((_LEFT - 6, y), str(neuron), _GREY, small, "rm")
        top = bottom + _BELOW + _ABOVE
    pen.text((_LEFT + _WIDTH / 2, height - _BELOW), "step", _GREY, title, "ma")
    return picture
