"""Pictures as inputs: their options, and their preparation for one model or for two."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import vision
from .._descriptor import Descriptor
from .._graph import Graph
from .._types import Array
from ..errors import InvalidArgumentError
from . import values
from .samples import Sample
from .text import note

# Keywords of vision.prepare.
Keywords: TypeAlias = dict[str, Any]

_SCALING_OPTIONS = ("scaling", "mean", "std")
PICTURE_OPTIONS = (*_SCALING_OPTIONS, "fit", "order", "pad", "size", "antialias", "head", "layout")
_PICTURE_LAYOUTS = ("nhwc", "nchw")
ANCHOR_LAYOUTS = ("anchors_last", "anchors_first")


@dataclasses.dataclass(frozen=True)
class Picture:
    """An upright picture, its tensor, and the way back from the tensor's coordinates."""

    pixels: Array
    tensor: Array
    transform: vision.Transform

    @property
    def batch(self) -> int:
        """A model with a fixed batch gets the picture first, and then blanks."""
        return len(self.tensor) if self.tensor.ndim == 4 else 1


def add_picture_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "pictures", "Each overrides what is known of the model, which npu inspect shows."
    )
    group.add_argument("--scaling", choices=vision.SCALINGS, help="of the pixels, by name")
    for name in ("--mean", "--std"):
        group.add_argument(
            name,
            type=values.reals,
            metavar="X",
            help="for (pixel - mean) / std, with pixels from 0 to 255; one number, or R,G,B",
        )
    group.add_argument("--fit", choices=vision.FITS, help="how to resize")
    group.add_argument("--order", choices=["rgb", "bgr"], help="of the model's channels")
    group.add_argument("--pad", type=values.count, metavar="N", help="the level of the bars")
    group.add_argument(
        "--size", type=values.counts, metavar="W,H", help="for an input that leaves them dynamic"
    )
    group.add_argument(
        "--antialias",
        action=argparse.BooleanOptionalAction,
        help="whether shrinking averages all the pixels",
    )
    group.add_argument(
        "--head",
        choices=vision.HEADS,
        metavar="NAME",
        help=f"the model's family: {', '.join(vision.HEADS)}",
    )
    group.add_argument(
        "--layout",
        choices=_PICTURE_LAYOUTS + ANCHOR_LAYOUTS,
        action="append",
        help="of the input, or of a YOLO's output; repeat for both",
    )


def given_layout(arguments: argparse.Namespace, choices: Sequence[str]) -> str | None:
    return next((each for each in reversed(arguments.layout or ()) if each in choices), None)


def note_idle_options(samples: Sequence[Sample], arguments: argparse.Namespace) -> None:
    given = [name for name in PICTURE_OPTIONS if getattr(arguments, name) is not None]
    if given and not any(source.is_picture for each in samples for source in each.sources):
        note(f"--{given[0]} has no effect, as no input is a picture")


def given_keywords(arguments: argparse.Namespace) -> Keywords:
    given = {name: getattr(arguments, name) for name in PICTURE_OPTIONS}
    given["layout"] = given_layout(arguments, _PICTURE_LAYOUTS)
    return {name: value for name, value in given.items() if value is not None}


def prepare(pixels: Array, tensor: Descriptor, keywords: Keywords) -> Picture:
    return Picture(pixels, *vision.prepare(pixels, tensor, **keywords))


def lacks_scaling(error: InvalidArgumentError, keywords: Keywords) -> bool:
    return 'the option "scaling"' in str(error) and keywords.keys().isdisjoint(_SCALING_OPTIONS)


def _known(model: vision.Model, names: Sequence[str]) -> Keywords:
    return {name: value for name in names if (value := model.get(name)) is not None}


class TwinPreparer:
    """Prepares a picture for two models, each as it needs. What only one says holds for both."""

    def __init__(self, ports: Sequence[tuple[Graph, int]], arguments: argparse.Namespace) -> None:
        self._given = given_keywords(arguments)
        self._models = [vision.describe(graph) for graph, _ in ports]
        tensors = [graph.inputs[index] for graph, index in ports]
        # Nothing is known of a .cix, which was compiled from its twin.
        self._tensors = [
            dataclasses.replace(own, vision=own.vision or twin.vision)
            for own, twin in zip(tensors, tensors[::-1], strict=True)
        ]

    def _scaling_of(self, side: int, pixels: Array) -> Keywords:
        """What gives a float input the real values that this side gets."""
        tensor, model = self._tensors[side], self._models[side]
        is_flat = tensor.shape is not None and len(tensor.shape) == 1  # As a .cix may be.
        if tensor.type in ("u8", "s8") and tensor.scale > 0 and not is_flat:
            lowest = -128 if tensor.type == "s8" else 0
            levels = {"mean": tensor.zero_point - lowest, "std": 1 / tensor.scale}
            probe = np.full_like(pixels, (40, 128, 220))
            plain = self._given | {"fit": "stretch", "order": "rgb"}
            own = prepare(probe, tensor, plain).tensor
            bare = prepare(probe, dataclasses.replace(tensor, vision=b""), plain).tensor
            if own.min() == bare.min() and own.max() == bare.max():
                return levels | _known(model, ["order"])
        return _known(model, [*_SCALING_OPTIONS, "order"])

    def prepare_one(self, side: int, pixels: Array, size: Sequence[int] | None = None) -> Picture:
        keywords: Keywords = {"size": size}
        if self._models[side].get("fit") is None and "head" not in self._given:
            keywords |= _known(self._models[1 - side], ["fit", "pad", "antialias"])
        keywords |= self._given
        try:
            return prepare(pixels, self._tensors[side], keywords)
        except InvalidArgumentError as error:
            if not lacks_scaling(error, keywords):
                raise
        return prepare(pixels, self._tensors[side], self._scaling_of(1 - side, pixels) | keywords)

    def prepare_both(self, pixels: Array) -> list[Picture]:
        """An input whose sides are dynamic takes the other's."""
        is_open = [each.shape is None or None in each.shape[-3:] for each in self._tensors]
        side = int(is_open[0] and not is_open[1])
        first = self.prepare_one(side, pixels)
        size = first.transform.tensor_width, first.transform.tensor_height
        second = self.prepare_one(1 - side, pixels, size if is_open[1 - side] else None)
        return [second, first] if side else [first, second]
