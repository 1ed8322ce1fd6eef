"""Exit codes, and any exception as one line."""

import contextlib
import dataclasses
import enum
import os
from collections.abc import Iterator

from .._text import harmless
from ..errors import Error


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


def describe_failure(error: BaseException) -> Failure:
    """The message opens with its kind, as the library's do."""
    if isinstance(error, Error):
        message = str(error)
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
