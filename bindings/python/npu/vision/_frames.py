"""Pictures of every kind, as the frames that the library reads."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._arguments import text, whole
from .._inputs import Slot, as_array
from .._types import Array, spell, type_of
from . import _pictures

Image: TypeAlias = "Frame | Array | _pictures.Picture"

_FORMATS_BY_CHANNELS = {1: "gray", 3: "rgb", 4: "rgba"}


class Frame(NamedTuple):
    """Pixels as a camera gives them.

    Attributes:
        data: Bytes, or any buffer or array of them.
        format: "rgb", "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "i420", "yuyv" or "uyvy".
            Alpha is ignored.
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


def frame_of(image: object) -> Frame:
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
