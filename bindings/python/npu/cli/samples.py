"""From the INPUT arguments to samples, each with a file for every input of the model."""

import collections
import dataclasses
import errno
import os
import re
from collections.abc import Sequence
from pathlib import Path

from .._descriptor import Descriptor
from .._folders import PICTURE_SUFFIXES, files_in
from ..errors import invalid_input
from .tensors import spelled
from .text import note
from .wording import counted

_VIDEO_SUFFIXES = frozenset(
    {".264", ".265", ".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".ivf", ".m2ts"}
    | {".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv"}
    | {".ts", ".webm", ".wmv", ".y4m"}
)
RAW_SUFFIXES = frozenset({".bin", ".raw"})
_ARRAY_SUFFIXES = RAW_SUFFIXES | {".npy", ".npz"}
_SUFFIXES = PICTURE_SUFFIXES | _ARRAY_SUFFIXES


@dataclasses.dataclass(frozen=True)
class Source:
    """A file, or the array `key` of an .npz.

    Attributes:
        within: Its path in the folder that it was found in; None if it was named itself.
    """

    path: Path
    key: str | None = None
    within: Path | None = None

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_picture(self) -> bool:
        """Or a video. Any other name is left to Pillow, which knows a picture by its contents."""
        return self.suffix not in _ARRAY_SUFFIXES

    @property
    def is_video(self) -> bool:
        return self.suffix in _VIDEO_SUFFIXES

    @property
    def stem(self) -> str:
        return str((self.within or Path(self.path.name)).with_suffix(""))

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.path}:{self.key}"


@dataclasses.dataclass(frozen=True)
class Sample:
    """What one run takes.

    Attributes:
        stem: For the files that are written about it. No two samples share one.
        sources: For each input.
    """

    name: str
    stem: str
    sources: tuple[Source, ...]


def list_folder(folder: Path, *, is_quiet: bool = False) -> list[Source]:
    paths = files_in(folder)
    # Videos are long, so those among photographs are run only if they are named.
    has_stills = any(path.suffix.lower() in _SUFFIXES for path in paths)
    suffixes = _SUFFIXES if has_stills else _VIDEO_SUFFIXES
    known = [path for path in paths if path.suffix.lower() in suffixes]
    if not known:
        raise invalid_input(
            f'"{folder}" holds no picture or video, and no .npy, .npz, .bin or .raw file'
        )
    others = [path for path in paths if path.suffix.lower() not in suffixes]
    if others and not is_quiet:
        note(f'passing over {counted(len(others), "file")} of other kinds, such as "{others[0]}"')
    return [Source(path, within=path.relative_to(folder)) for path in known]


def names_array(word: str) -> bool:
    """Whether an INPUT is an array, or a folder with one."""
    if os.path.isdir(word):
        return any(path.suffix.lower() in _ARRAY_SUFFIXES for path in files_in(Path(word)))
    return Path(word).suffix.lower() in _ARRAY_SUFFIXES or ".npz:" in word.lower()


def _expand(word: str) -> list[Source]:
    if os.path.isdir(word):
        return list_folder(Path(word))
    if os.path.exists(word):
        return [Source(Path(word))]
    archive = re.fullmatch(r"(.*?\.npz):(.+)", word, re.IGNORECASE | re.DOTALL)
    if archive and os.path.isfile(archive[1]):
        return [Source(Path(archive[1]), archive[2])]
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), word)


def _split_name(word: str, inputs: Sequence[Descriptor]) -> tuple[int | None, str]:
    """Reads NAME=FILE, unless a file is called that."""
    if "=" not in word or os.path.exists(word):
        return None, word
    for index, tensor in enumerate(inputs):
        if word.startswith(f"{tensor.name}="):
            return index, word.removeprefix(f"{tensor.name}=")
    name, _, path = word.partition("=")
    if os.path.exists(path):
        raise invalid_input(f'the model has no input "{name}"; it has {_list_inputs(inputs)}')
    return None, word


def _list_inputs(inputs: Sequence[Descriptor]) -> str:
    return ", ".join(f'"{tensor.name}" {spelled(tensor)}' for tensor in inputs) or "none"


def _zip_by_stem(columns: list[list[Source]]) -> list[tuple[Source, ...]]:
    """Folders pair their files by name, and a lone file serves every sample."""
    folders = [column for column in columns if column[0].within]
    if not folders:
        return [tuple(column[0] for column in columns)]
    stems = collections.Counter(source.stem for source in folders[0])
    for folder in folders:
        others = collections.Counter(source.stem for source in folder)
        if odd := (stems - others) or (others - stems):
            raise invalid_input(f'the folders pair files by name, but "{min(odd)}" is not in each')
    position = {stem: index for index, stem in enumerate(stems)}
    for folder in folders:
        folder.sort(key=lambda source: position[source.stem])
    return [
        tuple(column[index if column[0].within else 0] for column in columns)
        for index in range(len(folders[0]))
    ]


def _group(words: Sequence[str], inputs: Sequence[Descriptor]) -> list[tuple[Source, ...]]:
    given = [_split_name(word, inputs) for word in words]
    columns = [_expand(path) for _, path in given]
    sources = [source for column in columns for source in column]
    are_archives = all(index is None for index, _ in given) and all(
        source.suffix == ".npz" and source.key is None for source in sources
    )
    if sources and inputs and (len(inputs) == 1 or are_archives):
        return [(source,) * len(inputs) for source in sources]
    if len(words) != len(inputs):
        advice = "; give a file or a folder for each, or .npz files that hold them all"
        raise invalid_input(
            f"the model takes {counted(len(inputs), 'input')} ({_list_inputs(inputs)}), "
            f"got {len(words)}{advice * (len(inputs) > 1)}"
        )
    named = [index for index, _ in given if index is not None]
    if twice := [index for index in named if named.count(index) > 1]:
        raise invalid_input(f'input {twice[0]} "{inputs[twice[0]].name}" is given twice')
    unnamed = (index for index in range(len(inputs)) if index not in named)
    places = [next(unnamed) if index is None else index for index, _ in given]
    return _zip_by_stem([columns[places.index(index)] for index in range(len(inputs))])


def find_samples(words: Sequence[str], inputs: Sequence[Descriptor]) -> list[Sample]:
    samples = []
    stems: set[str] = set()
    for sources in _group(words, inputs):
        varying = [source for source in sources if source.within] or sources
        stem = wanted = varying[0].stem if varying else "outputs"
        repeat = 1
        while stem.casefold() in stems:
            repeat += 1
            stem = f"{wanted}-{repeat}"
        stems.add(stem.casefold())
        name = ", ".join(dict.fromkeys(str(source) for source in varying))
        samples.append(Sample(name or "no inputs", stem, sources))
    return samples
