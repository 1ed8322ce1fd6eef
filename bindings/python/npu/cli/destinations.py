"""Where --save, --draw and --trace write."""

import collections
import dataclasses
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from .._descriptor import Descriptor
from .._graph import Graph
from .._types import Array
from ..errors import invalid_argument
from .samples import Sample
from .wording import counted

# A zip counts the bytes of a name, with its frame's number and ".npy", in 16 bits.
_LONGEST_KEY = 0xFFFF - len("4294967295/.npy")


@dataclasses.dataclass(frozen=True)
class Destination:
    """A file to write.

    Attributes:
        is_named: The user gave this very path, and not just its folder.
        may_replace: What is there may be lost.
    """

    path: Path
    is_named: bool = True
    may_replace: bool = True

    def open(self) -> IO[bytes]:
        if self.is_named:
            return self.path.open("wb")
        if self.may_replace:
            # Writing through a link would change a file outside the folder.
            self.path.unlink(missing_ok=True)
        # This fails on a file that has appeared since `make_room` looked.
        return self.path.open("xb")

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def place(self) -> str:
        """The same for two destinations that would write one file."""
        if self.is_named:
            return os.path.realpath(self.path)
        return os.path.join(os.path.realpath(self.path.parent), self.path.name)


def _identity(path: str | bytes | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _refuse_taken(taken: Sequence[Path]) -> None:
    others = f", as would {counted(len(taken) - 1, 'other file')}" * (len(taken) > 1)
    raise invalid_argument(
        f'"{taken[0]}" exists, and would be replaced{others}; '
        "choose another folder, or give --overwrite"
    )


def make_room(targets: Sequence[Destination], graph: Graph, read: Iterable[str | Path]) -> None:
    """Checks every file before any is written, and makes their folders.

    None may be one of `read`, or one that the graph was loaded from.
    """
    assert graph._recipe is not None
    needed: list[str | bytes | Path] = [*read, *graph._recipe.files.paths()]
    identities = {_identity(path) for path in needed if os.path.exists(path)}
    places: dict[str, Destination] = {}
    for target in targets:
        path = target.path
        if path.exists() and _identity(path) in identities:
            raise invalid_argument(f'writing "{path}" would replace a file that is being read')
        if path.is_dir():
            raise invalid_argument(f'"{path}" cannot be written, as it is a folder')
        if (other := places.setdefault(target.place, target)) is not target:
            raise invalid_argument(f'"{other.path}" and "{path}" are one file, through a link')
    if taken := [t.path for t in targets if not t.may_replace and os.path.lexists(t.path)]:
        _refuse_taken(taken)
    for target in targets:
        target.path.parent.mkdir(parents=True, exist_ok=True)


def choose_files(
    option: str,
    path: str,
    samples: Sequence[Sample],
    suffixes_for: Callable[[Sample], Sequence[str]],
    overwrite: bool,
) -> list[Destination]:
    """`path` is a file with one of a sample's suffixes, or a folder for files with the first."""
    suffix = Path(path).suffix.lower()
    if path.endswith("/") or os.path.isdir(path) or not suffix:
        return [
            Destination(
                Path(path, sample.stem + suffixes_for(sample)[0]),
                is_named=False,
                may_replace=overwrite,
            )
            for sample in samples
        ]
    suffixes = suffixes_for(samples[0])
    if suffix not in suffixes:
        raise invalid_argument(
            f'for "{samples[0].name}", {option} writes {", ".join(suffixes)}, got "{path}"; '
            "end a new folder's name with /"
        )
    if len(samples) > 1:
        raise invalid_argument(f'{option} takes a folder for {len(samples)} samples, got "{path}"')
    return [Destination(Path(path))]


def _keys(names: Sequence[str]) -> list[str]:
    """The outputs' names, but for those that are no safe and distinct name for a zip's member."""
    counts = collections.Counter(names)

    def is_fit(name: str) -> bool:
        climbs = ".." in re.split(r"[/\\]", name)
        return counts[name] == 1 and 0 < len(name.encode()) <= _LONGEST_KEY and not climbs

    keys = []
    for index, name in enumerate(names):
        key = name if is_fit(name) else f"output_{index}"
        while key != name and key in counts:
            key += "_"
        keys.append(key)
    return keys


def add_outputs(
    archive: zipfile.ZipFile, tensors: Sequence[Descriptor], arrays: Sequence[Array], prefix: str
) -> None:
    """Not np.savez, whose keywords would collide with an output called "file"."""
    for key, array in zip(_keys([tensor.name for tensor in tensors]), arrays, strict=True):
        with archive.open(f"{prefix}{key}.npy", "w", force_zip64=True) as member:
            np.save(member, array)


def save_picture(destination: Destination, picture: Image.Image) -> None:
    """It is encoded first, so that one which its format cannot hold replaces nothing."""
    encoded = io.BytesIO()
    picture.save(encoded, Image.registered_extensions()[destination.suffix])
    with destination.open() as file:
        file.write(encoded.getbuffer())
