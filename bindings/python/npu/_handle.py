"""What contexts, graphs, jobs and builders share."""

from typing import Generic, Self, TypeVar

from . import _native

Native = TypeVar("Native", bound="_native.Closable")


class Handle(Generic[Native]):
    _native: Native

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._native.closed

    def close(self) -> None:
        """Lets go of it now, without waiting for garbage collection.

        Runs in progress go on to their end, and what was made from it stays usable. Later calls
        on it raise InvalidArgumentError, except for `close`.
        """
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
