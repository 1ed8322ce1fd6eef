"""A picture as a model's input."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import _native
from .._arguments import instance, real, text, whole
from .._context import Context, native_context
from .._descriptor import Descriptor, described
from .._inputs import Slot, as_array, result_buffer
from .._options import encode_options
from .._types import Array, spell, type_of
from ..errors import invalid_argument
from . import _pictures

_FORMATS_BY_CHANNELS = {1: "gray", 3: "rgb", 4: "rgba"}


class Frame(NamedTuple):
    """Pixels as a camera gives them.

    Attributes:
        data: Bytes, or any buffer or array of them.
        format: "rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420" or "yuyv". Alpha is ignored.
        stride: The bytes from one row to the next; 0 if the rows are dense.
        chroma_offset: Where the second plane starts; 0 for `height * stride`.
        color: Of YUV: "bt601", "bt709", "bt601_full" or "bt709_full".
    """

    data: Any
    width: int
    height: int
    format: str = "rgb"
    stride: int = 0
    chroma_offset: int = 0
    color: str = "bt601"


class Transform(NamedTuple):
    """A place in the picture is at `x * scale_x + offset_x` in the tensor, and likewise for y."""

    width: int
    height: int
    tensor_width: int
    tensor_height: int
    scale_x: float
    scale_y: float
    offset_x: float
    offset_y: float

    def to_picture(self, x: float, y: float) -> tuple[float, float]:
        """Where a point in the tensor's pixels, such as a keypoint, lies in the picture."""
        x, y = real("x", x), real("y", y)
        *_, scale_x, scale_y, offset_x, offset_y = checked_transform(self)
        if not scale_x or not scale_y:
            raise invalid_argument("a transform's scales cannot be 0")
        return (x - offset_x) / scale_x, (y - offset_y) / scale_y


def checked_transform(value: object) -> Transform:
    transform = instance("transform", value, Transform, "the Transform that prepare returned")
    fields: list[Any] = [
        (whole if kind is int else real)(f"a transform's {name}", getattr(transform, name))
        for name, kind in Transform.__annotations__.items()
    ]
    return Transform(*fields)


def _frame_of_array(image: object) -> Frame:
    slot = Slot("prepare", "u8[H,W], u8[H,W,3] or u8[H,W,4]")
    array = as_array(image, slot)
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in _FORMATS_BY_CHANNELS:
        raise slot.refusal(spell(type_of(array.dtype), array.shape))
    height, width, channels = pixels.shape
    format = _FORMATS_BY_CHANNELS[channels]
    # A crop, and `bgr[..., ::-1]`, are read where they lie.
    if channels == 3 and pixels.strides[2] == -1:
        pixels, format = pixels[..., ::-1], "bgr"
    stride = pixels.strides[0]
    if pixels.size == 0 or not pixels[0].flags.c_contiguous or stride < width * channels:
        return Frame(pixels, width, height, format)
    size = (height - 1) * stride + width * channels
    return Frame(as_strided(pixels, (size,), (1,), writeable=False), width, height, format, stride)


def _frame_of(image: object) -> Frame:
    if not isinstance(image, Frame):
        is_array = isinstance(image, np.ndarray) or hasattr(image, "__dlpack__")
        image = _frame_of_array(image if is_array else _pictures.open(image))  # type: ignore[arg-type]
    slot = Slot("a frame", "bytes")
    data = as_array(memoryview(image.data) if isinstance(image.data, bytes) else image.data, slot)
    if data.dtype != np.uint8:
        raise slot.refusal(spell(type_of(data.dtype), data.shape))
    return Frame(
        np.ascontiguousarray(data),
        whole("width", image.width),
        whole("height", image.height),
        text("format", image.format),
        whole("stride", image.stride),
        whole("chroma_offset", image.chroma_offset),
        text("color", image.color),
    )


def prepare(
    image: "Frame | Array | _pictures.Picture",
    input: Descriptor,
    *,
    fit: Literal["stretch", "crop", "letterbox"] = "stretch",
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    order: Literal["rgb", "bgr"] = "rgb",
    layout: Literal["nhwc", "nchw"] | None = None,
    size: tuple[int, int] | None = None,
    pad: int | None = None,
    out: Array | None = None,
    context: Context | None = None,
) -> tuple[Array, Transform]:
    """Resizes a picture to the tensor that `input` describes, ready for `run`.

    Args:
        image: A `Frame`, an RGB, RGBA or grey array of uint8, or whatever `open` takes.
        fit: Whether to distort the picture, keep its middle, or add bars of the level `pad` (114).
        mean, std: An element's real value is `(level - mean) / std`, for levels from 0 to 255.
            With neither, the levels span the whole of an 8-bit type, and 0 to 1 in a float.
        order: Of the tensor's channels.
        layout: By default, whichever the shape has.
        size: The width and the height, for an input that leaves them open.
        out: An array to write, in place of a new one.
    """
    described("input", input)
    frame = _frame_of(image)
    options = encode_options(
        {"fit": fit, "mean": mean, "std": std, "order": order}
        | {"layout": layout, "size": size, "pad": pad}
    )
    shape = _native.prepared_shape(frame, input, options)
    out, tensor = result_buffer(out, input.type, shape, [frame.data])
    return out, Transform(*_native.prepare(native_context(context), frame, input, options, tensor))
