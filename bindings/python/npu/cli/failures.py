"""Exit codes, and any exception as one line."""

import contextlib
import dataclasses
import enum
import os
import re
from collections.abc import Iterator

from .._text import harmless
from ..errors import Error

# The library's options that the command has under the same name, and under another.
_FLAGS = {
    name: f"--{name.replace('_', '-')}"
    for name in (
        *("scaling", "mean", "std", "fit", "order", "pad", "size", "antialias", "head", "layout"),
        *("task", "activation", "threshold", "iou", "boxes", "keypoints", "keypoint_unit"),
        *("scores", "anchors", "anchor_strides", "anchor_scales", "anchor_ratios", "offsets"),
        *("offset_scales", "device", "fallback", "signature", "member", "dt", "reset", "threads"),
    )
} | {"k": "--top", "limit": "--top", "shapes": "--shape", "outputs": "--tensor"}
_OPTIONS = re.compile(r'(?:the )?options? ("\w+"(?:(?:,| and| or|, or) "\w+")*)|("mean" and "std")')


class Exit(enum.IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USAGE = 2
    THRESHOLD = 3
    # What a shell reports for SIGINT and SIGPIPE.
    INTERRUPTED = 130
    CLOSED_PIPE = 141


@dataclasses.dataclass(frozen=True)
class Failure:
    kind: str
    message: str


def wants_tracebacks() -> bool:
    return os.environ.get("NPU_LOG") == "debug"


def with_flags(message: str) -> str:
    """Spells the library's options as the command does."""

    def respell(match: re.Match[str]) -> str:
        names = match[1] or match[2]
        flags = re.sub(r'"(\w+)"', lambda name: _FLAGS.get(name[1], name[0]), names)
        return match[0] if flags == names else flags

    return _OPTIONS.sub(respell, message)


def describe_failure(error: BaseException) -> Failure:
    """The message opens with its kind, as the library's do."""
    if isinstance(error, Error):
        message = with_flags(str(error))
    elif isinstance(error, OSError):
        place = "" if error.filename is None else f'"{os.fsdecode(error.filename)}": '
        message = f"io: {place}{error.strerror or error}"
    elif isinstance(error, MemoryError):
        message = "limit: out of memory"
    elif isinstance(error, KeyboardInterrupt):
        message = "cancelled: interrupted"
    else:
        message = f"internal: {type(error).__name__}: {error} (NPU_LOG=debug shows where)"
    return Failure(message.partition(":")[0], harmless(message))


@contextlib.contextmanager
def naming(subject: object) -> Iterator[None]:
    """Puts a file's name into the errors that lack it."""
    try:
        yield
    except Error as error:
        kind, _, detail = str(error).partition(": ")
        name = f'"{harmless(str(subject))}"'
        if name in detail:
            raise
        raise type(error)(f"{kind}: {name}: {detail}") from error
