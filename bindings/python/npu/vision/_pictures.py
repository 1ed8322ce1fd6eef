"""Image files, through Pillow."""

import errno
import io
import os
import struct
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._arguments import File, path_or_contents, wrong_type
from .._text import harmless
from ..errors import CLASSES, IOError, LimitError, invalid_input

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "File | IO[bytes] | Image"

_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def _upright(image: "Image") -> "Image":
    """ImageOps.exif_transpose also rewrites the other tags, and fails on any that is malformed."""
    from PIL.Image import Transpose

    image.load()
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError, struct.error):
        return image
    turn = _TURNS.get(orientation) if isinstance(orientation, int) else None
    return image if turn is None else image.transpose(Transpose[turn])


def _as_eight_bits(levels: NDArray[Any], has_sixteen: bool) -> NDArray[np.uint8]:
    """Pillow's own conversion would clip at 255."""
    if has_sixteen:
        return ((levels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    if np.any((levels < 0) | (levels > 255)):
        raise ValueError(
            f"its pixels are integers from {levels.min()} to {levels.max()}, whose full range is "
            "not known; save it with 8 or 16 unsigned bits"
        )
    return levels.astype(np.uint8)


def _as_rgb(image: "Image") -> NDArray[np.uint8]:
    from PIL import Image

    # Pillow widens the 16 bits of these two formats to 32.
    has_sixteen_bits = image.mode.startswith("I;16") or image.format in ("PNG", "PPM")
    image = _upright(image)
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is not known")
    if image.mode.startswith("I"):
        image = Image.fromarray(_as_eight_bits(np.asarray(image), has_sixteen_bits))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _is_binary_file(value: object) -> bool:
    return hasattr(value, "read") and not isinstance(value, io.TextIOBase | type)


def open(picture: Picture) -> NDArray[np.uint8]:
    """Decodes a path, a file, its bytes or a Pillow image, to RGB of the shape (height, width, 3).

    It is turned upright by its EXIF tag, and what is transparent becomes white.
    """
    from PIL import Image, UnidentifiedImageError

    name = "the picture"
    if isinstance(picture, str | os.PathLike | bytes | bytearray | memoryview):
        data, is_path = path_or_contents("picture", picture)
        picture = os.fsdecode(data) if is_path else io.BytesIO(data)
        name = f'"{harmless(os.fsdecode(data))}"' if is_path else name
    elif not isinstance(picture, Image.Image) and not _is_binary_file(picture):
        raise wrong_type("picture", "a path, bytes, a binary file or a Pillow image", picture)
    try:
        if isinstance(picture, Image.Image):
            return _as_rgb(picture)
        with Image.open(picture) as image:
            return _as_rgb(image)
    except Image.DecompressionBombError as error:
        raise LimitError(f"limit: {name}: {error}") from error
    except UnidentifiedImageError as error:
        raise invalid_input(f"{name} is not an image file that Pillow reads") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        if not isinstance(error, OSError) or error.errno in (None, errno.EINVAL):
            raise invalid_input(f"{name} cannot be decoded: {harmless(str(error))}") from error
        kind = CLASSES.get(("io", error.errno or 0), IOError)
        raise kind(f"io: cannot read {name}: {error.strerror}") from error
