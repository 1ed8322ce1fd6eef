"""Works through samples, past any that are bad."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from .failures import Failure, describe_failure, naming, wants_tracebacks
from .progress import Progress
from .samples import Sample
from .text import note

T = TypeVar("T")


def for_each(
    samples: Sequence[Sample], action: Callable[[Sample], T], *, is_printed: bool
) -> Iterator[tuple[Sample, T | Failure]]:
    """A failure is reported at once, or raised if there is no other sample.

    `is_printed` says that the caller prints each result, for which the progress bar makes way.
    """
    with Progress(len(samples)) as progress:
        for sample in samples:
            result: T | Failure
            try:
                with naming(sample.name):
                    result = action(sample)
            except Exception as error:
                if len(samples) == 1 or wants_tracebacks():
                    raise
                result = describe_failure(error)
                note(result.message)
            if is_printed and sys.stdout.isatty():
                progress.clear()
            yield sample, result
            progress.advance()
