"""The files that a folder of samples holds."""

import re
from collections.abc import Iterator
from pathlib import Path

PICTURE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif"}
    | {".apng", ".tiff", ".webp"}
    # Pillow does not read these, but a photo that is left out is a failure, with its cause.
    | {".heic", ".heif", ".jxl"}
)


def _in_natural_order(path: Path) -> list[str | int]:
    parts = re.split("([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        else:
            yield path


def files_in(folder: Path) -> list[Path]:
    """At any depth, but for hidden ones, with "9" before "10"."""
    return sorted(_walk(folder), key=_in_natural_order)
