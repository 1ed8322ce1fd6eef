"""One exception class for each kind of error.

Each derives from `Error`, and from the built-in that a caller would catch anyway.
"""

import builtins
import concurrent.futures
import errno

__all__ = [
    "CancelledError",
    "DeviceError",
    "Error",
    "IOError",
    "InternalError",
    "InvalidArgumentError",
    "InvalidInputError",
    "InvalidModelError",
    "LimitError",
    "TimeoutError",
    "UnsupportedError",
]


class Error(Exception):
    """The base of npu's errors. The message opens with the kind, such as "invalid input"."""


class InvalidArgumentError(Error, ValueError):
    """A bad index or option, a call out of order, or a closed handle.

    For an object of the wrong type it is also a TypeError.
    """


class _TypeError(InvalidArgumentError, TypeError):
    pass


class InvalidInputError(Error, ValueError):
    """Tensors that the graph does not take."""


class InvalidModelError(Error, ValueError):
    """A damaged or foreign file, or a graph that contradicts itself."""


class UnsupportedError(Error, NotImplementedError):
    """Well formed, but beyond this library or this CPU."""


class IOError(Error, OSError):
    """A file could not be read. The usual causes also derive from their own built-in."""


class _FileNotFoundError(IOError, FileNotFoundError):
    pass


class _PermissionError(IOError, PermissionError):
    pass


class _IsADirectoryError(IOError, IsADirectoryError):
    pass


class DeviceError(Error, RuntimeError):
    """An accelerator is missing or has failed."""


class TimeoutError(Error, builtins.TimeoutError):
    """A run did not end within its timeout."""


class CancelledError(Error, concurrent.futures.CancelledError):
    """A run was cancelled."""


class LimitError(Error, RuntimeError):
    """Out of memory, a full queue, or past a stated limit."""


class InternalError(Error, RuntimeError):
    """A fault in npu itself."""


# By kind and errno, where 0 stands for any other. The extension raises from this table.
CLASSES: dict[tuple[str, int], type[Error]] = {
    ("invalid argument", 0): InvalidArgumentError,
    ("invalid input", 0): InvalidInputError,
    ("invalid model", 0): InvalidModelError,
    ("unsupported", 0): UnsupportedError,
    ("io", 0): IOError,
    ("io", errno.ENOENT): _FileNotFoundError,
    ("io", errno.EACCES): _PermissionError,
    ("io", errno.EISDIR): _IsADirectoryError,
    ("device", 0): DeviceError,
    ("timeout", 0): TimeoutError,
    ("cancelled", 0): CancelledError,
    ("limit", 0): LimitError,
    ("internal", 0): InternalError,
}


def invalid_argument(reason: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"invalid argument: {reason}")


def invalid_input(reason: str) -> InvalidInputError:
    return InvalidInputError(f"invalid input: {reason}")
