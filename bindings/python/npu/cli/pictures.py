"""Pictures as inputs: their options, and how their pixels are scaled."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

from .. import vision
from .._descriptor import Descriptor
from .._graph import Graph
from .._types import Array
from ..errors import Error
from . import values
from .samples import Sample
from .text import note

# The keywords `mean` and `std` of vision.prepare.
Scaling: TypeAlias = dict[str, Any]

_OPTIONS = ("mean", "std", "fit", "order")


@dataclasses.dataclass(frozen=True)
class Picture:
    """An upright picture, and the way back to it from a tensor's coordinates."""

    pixels: Array
    transform: vision.Transform


def add_picture_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "pictures", "A model is given (pixel - mean) / std, where a pixel is from 0 to 255."
    )
    for name in ("--mean", "--std"):
        group.add_argument(
            name, type=values.reals, metavar="X", help="one number, or one for each channel: R,G,B"
        )
    group.add_argument(
        "--fit", choices=["stretch", "crop", "letterbox"], help="how to resize (default: stretch)"
    )
    group.add_argument("--order", choices=["rgb", "bgr"], help="the model's (default: rgb)")


def note_idle_options(samples: Sequence[Sample], arguments: argparse.Namespace) -> None:
    given = [name for name in _OPTIONS if getattr(arguments, name) is not None]
    if given and not any(source.is_picture for each in samples for source in each.sources):
        note(f"--{given[0]} has no effect, as no input is a picture")


def read_metadata(graph: Graph, model: str, arguments: argparse.Namespace) -> vision.Metadata:
    """A model that runs is not refused for its metadata."""
    fallback = getattr(arguments, "fallback", None)
    try:
        return vision.metadata(fallback if fallback and graph.fallback_reason else model)
    except Error as error:
        note(f"passing over the model's metadata: {error}")
        return vision.Metadata((), None, None)


def takes_pixels(tensor: Descriptor) -> bool:
    return tensor.type in ("u8", "s8")


def _of_pixels(tensor: Descriptor) -> Scaling:
    """What an 8-bit input makes of pixels that fill its range."""
    return {
        "mean": tensor.zero_point + (128 if tensor.type == "s8" else 0),
        "std": 1 / tensor.scale,
    }


class Preparer:
    """Prepares pictures for one input, or for the matching inputs of two models.

    Without --mean and --std, an 8-bit input takes the pixels as they are. Any other is scaled as
    its 8-bit twin would, so that both see the same real values, or else as the metadata says.
    """

    def __init__(
        self,
        tensors: Sequence[Descriptor],
        metadata: Sequence[vision.Metadata],
        arguments: argparse.Namespace,
    ) -> None:
        self._layout: dict[str, Any] = {
            "fit": arguments.fit or "stretch",
            "order": arguments.order or "rgb",
        }
        self._given = {
            name: levels[0] if len(levels) == 1 else levels
            for name in ("mean", "std")
            if (levels := getattr(arguments, name))
        }
        implied = [_of_pixels(each) for each in tensors if takes_pixels(each) and each.scale > 0]
        implied += [{"mean": each.mean, "std": each.std} for each in metadata if each.std]
        self._implied = implied[0] if implied else {}
        self._has_warned = False

    def prepare(self, pixels: Array, tensor: Descriptor) -> tuple[Array, Picture]:
        scaling = self._given or ({} if takes_pixels(tensor) else self._implied)
        array, transform = vision.prepare(pixels, tensor, **self._layout, **scaling)
        if not scaling and not takes_pixels(tensor) and not self._has_warned:
            self._has_warned = True
            note("the model does not say how to scale pixels; using 0 to 1 (see --mean and --std)")
        return array, Picture(pixels, transform)
