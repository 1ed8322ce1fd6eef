"""Where --save, --draw and --trace write."""

import collections
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from .._descriptor import Descriptor
from .._types import Array
from ..errors import invalid_argument
from .samples import Sample

# A zip counts the bytes of a name, ".npy" included, in 16 bits.
_LONGEST_KEY = 0xFFFF - len(".npy")


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def make_room(targets: Iterable[Path], read: Iterable[str | Path]) -> None:
    """Makes the folders for files, none of which may be one that the command reads."""
    taken = {_identity(path) for path in read if os.path.exists(path)}
    for target in targets:
        if target.exists() and _identity(target) in taken:
            raise invalid_argument(f'writing "{target}" would replace a file that is being read')
        target.parent.mkdir(parents=True, exist_ok=True)


def choose_files(
    option: str, path: str, samples: Sequence[Sample], suffixes: Sequence[str]
) -> list[Path]:
    """`path` is a file with one of `suffixes`, or a folder for files with the first."""
    suffix = Path(path).suffix.lower()
    if path.endswith("/") or os.path.isdir(path) or not suffix:
        return [Path(path, sample.stem + suffixes[0]) for sample in samples]
    if suffix not in suffixes:
        raise invalid_argument(
            f'{option} writes {", ".join(suffixes)}, got "{path}"; end a new folder\'s name with /'
        )
    if len(samples) > 1:
        raise invalid_argument(f'{option} takes a folder for {len(samples)} samples, got "{path}"')
    return [Path(path)]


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


def save_outputs(path: Path, tensors: Sequence[Descriptor], arrays: Sequence[Array]) -> None:
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, arrays[0])
        return
    # Not np.savez, whose keywords would collide with an output called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for key, array in zip(_keys([tensor.name for tensor in tensors]), arrays, strict=True):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
