"""Contexts, which own the threads."""

import functools
from typing import Any

from . import _native
from ._arguments import instance
from ._handle import Handle
from ._options import encode_options
from .errors import invalid_argument


def isas() -> list[str]:
    """The instruction sets that this build and this CPU both have, slowest first."""
    return _native.isas()


class Context(Handle["_native.Context"]):
    """Owns the threads that its graphs run on. They start on first use, and again after fork.

    Args:
        threads: How many one run may use, the caller's included. By default $NPU_THREADS, or else
            the cores that the process may use.
        isa: One of `isas()`. By default $NPU_ISA, or else the best.
        queue: How many submitted runs may wait for their turn. By default 1024.

    The attributes of the same names hold the values in effect. A pickle holds the arguments, so
    defaults are chosen afresh on the machine that loads it.
    """

    def __init__(
        self, *, threads: int | None = None, isa: str | None = None, queue: int | None = None
    ) -> None:
        self._options = encode_options({"threads": threads, "isa": isa, "queue": queue})
        self._native = _native.create_context(self._options)
        self.threads, self.isa, self.queue = self._native.describe()

    def __reduce__(self) -> tuple[Any, ...]:
        from .pickles import _reduce_context  # It imports this module.

        return _reduce_context({key: value.decode() for key, value in self._options})

    def __repr__(self) -> str:
        state = " closed" if self.closed else ""
        return f"<npu.Context threads={self.threads} isa={self.isa!r} queue={self.queue}{state}>"


@functools.cache
def _shared_context() -> "_native.Context":
    """Callers never see this one, so none can close it under the others."""
    return _native.create_context([])


def choose_context(threads: int | None, context: Context | None) -> Context | None:
    """The context that the arguments ask for; None for the shared one."""
    if threads is not None and context is not None:
        raise invalid_argument("give threads or context, not both: a context has its own threads")
    return context if threads is None else Context(threads=threads)


def native_context(context: Context | None) -> "_native.Context":
    if context is None:
        return _shared_context()
    return instance("context", context, Context, "an npu.Context")._native
