"""Image files, through Pillow."""

import builtins
import errno
import io
import os
import re
import struct
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._arguments import File, path_or_contents, wrong_type
from .._text import harmless
from ..errors import CLASSES, Error, IOError, LimitError, invalid_input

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

_CONVERT = "which this Pillow does not read; convert it to JPEG or PNG"
# What people pass by mistake, by its first bytes. An ISO media file opens with a list of brands.
_LOOKALIKES = {
    rb"\Z": "empty",
    rb".{4}ftyp(.{4}){0,8}avi[fs]": f"an AVIF image, {_CONVERT}",
    rb".{4}ftyp(.{4}){0,8}(hei[cxms]|hev[cxms]|mif1|msf1)": f"a HEIC (HEIF) image, {_CONVERT}",
    rb".{4}ftypcrx ": f"a camera's raw image, {_CONVERT}",
    rb".{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ": "a video; save one of its frames as a picture",
    rb"\xff\x0a|.{4}JXL ": f"a JPEG XL image, {_CONVERT}",
    rb"%PDF": f"a PDF document, {_CONVERT}",
    rb"\0*PK\x03\x04": "a zip archive; unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer, not the picture itself; run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*){0,8}<svg": f"an SVG drawing, {_CONVERT}",
    rb"(?i)[\xef\xbb\xbf\xfe\xff\s\0]*<\0?[a-z!?]": "a web page; download the raw picture",
}
_OPENING_BYTES = 1 << 16


def _explain_unknown(file: IO[bytes]) -> str:
    file.seek(0)
    opening = file.read(_OPENING_BYTES)
    known = (what for start, what in _LOOKALIKES.items() if re.match(start, opening, re.DOTALL))
    return next(known, "not an image file that Pillow reads")


def _decode(file: IO[bytes], name: str) -> NDArray[np.uint8]:
    from PIL import Image, UnidentifiedImageError

    try:
        file.seek(0)
    except (AttributeError, OSError):  # A pipe, which Pillow too would read whole.
        file = io.BytesIO(file.read())
    try:
        with Image.open(file) as image:
            return _as_rgb(image)
    except UnidentifiedImageError as error:
        raise invalid_input(f"{name} is {_explain_unknown(file)}") from error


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
    from PIL import Image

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
        if not isinstance(picture, str):
            return _decode(picture, name)
        with builtins.open(picture, "rb") as file:
            return _decode(file, name)
    except Error:
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"limit: {name}: {error}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        if not isinstance(error, OSError) or error.errno in (None, errno.EINVAL):
            raise invalid_input(f"{name} cannot be decoded: {harmless(str(error))}") from error
        kind = CLASSES.get(("io", error.errno or 0), IOError)
        raise kind(f"io: cannot read {name}: {error.strerror}") from error
