"""Pictures as a model's input."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

from .. import _native
from .._context import Context, native_context
from .._descriptor import Descriptor, described
from .._inputs import result_buffer
from .._options import Options, encode_options
from .._types import Array
from ..errors import invalid_argument
from ._frames import Frame, Image, frame_of
from ._results import Detection
from ._transform import Transform

Fit: TypeAlias = Literal["stretch", "crop", "letterbox", "letterbox_top_left"]
Scaling: TypeAlias = Literal["0..1", "-1..1", "0..255", "imagenet", "caffe"]
Region: TypeAlias = Detection | Sequence[float]

FITS: tuple[str, ...] = get_args(Fit)
SCALINGS: tuple[str, ...] = get_args(Scaling)


def region_option(region: object) -> Options:
    if isinstance(region, Detection):
        region = (*region.box, region.angle or 0)
    return encode_options({"region": region})


def _is_list_of_regions(region: object) -> bool:
    return isinstance(region, list) and all(hasattr(each, "__len__") for each in region)


def prepare(
    image: "Image | list[Image]",
    input: Descriptor,
    *,
    fit: Fit | None = None,
    scaling: Scaling | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    order: Literal["rgb", "bgr"] | None = None,
    layout: Literal["nhwc", "nchw"] | None = None,
    size: tuple[int, int] | None = None,
    pad: int | None = None,
    antialias: bool | None = None,
    region: Region | list[Region] | None = None,
    angle: float | None = None,
    padding: float | None = None,
    head: str | None = None,
    out: Array | None = None,
    context: Context | None = None,
) -> tuple[Array, Any]:
    """Resizes a picture to the tensor that `input` describes, and returns it with its `Transform`.

    An option that is left out takes what is known of the model. A list of pictures, or of regions,
    makes a batch, and gives a list of transforms.

    Args:
        image: A `Frame`, an RGB, RGBA or grey array of uint8, or whatever `open` takes.
        fit: Whether to distort the picture, keep its middle, or add bars of the level `pad` (114).
        scaling: A float input needs this, or `mean` and `std`, unless its scaling is known.
        mean, std: An element's real value is `(level - mean) / std`, for levels from 0 to 255.
        order: Of the tensor's channels.
        layout: By default, whichever the shape has.
        size: The width and the height, for an input that leaves them dynamic.
        antialias: Whether shrinking averages all the pixels.
        region: A `Detection`, or left, top, right, bottom and perhaps an angle. It may overhang.
        angle: Turns the region, or the view of the whole picture, clockwise in radians.
        padding: Adds this share of the region's size on each side.
        head: Prepares as for this family of models, one of `HEADS`.
        out: An array to write, in place of a new one.
    """
    described("input", input)
    regions: Any = region if _is_list_of_regions(region) else [region]
    frames: list[Frame]
    if isinstance(image, list):
        frames = [frame_of(each) for each in image]
    else:
        frames = [frame_of(image)] * len(regions)
    if not frames or not regions:
        raise invalid_argument("there is nothing to prepare: the list is empty")
    options = encode_options(
        {"fit": fit, "scaling": scaling, "mean": mean, "std": std, "order": order}
        | {"layout": layout, "size": size, "pad": pad, "antialias": antialias}
        | {"angle": angle, "padding": padding, "head": head}
    )
    options += [pair for each in regions for pair in region_option(each)]
    shape = _native.prepared_shape(frames, input, options)
    out, tensor = result_buffer(out, input.type, shape, [frame.data for frame in frames])
    made = _native.prepare(native_context(context), frames, input, options, tensor)
    transforms = [Transform._from_library(fields) for fields in made]
    return out, transforms if isinstance(image, list) or regions is region else transforms[0]
