"""Works through samples, past any that are bad."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from .failures import Failure, describe_failure, naming, wants_tracebacks
from .progress import progress
from .samples import Sample
from .text import note

T = TypeVar("T")


def for_each(
    samples: Sequence[Sample], action: Callable[[Sample], Iterable[T]]
) -> Iterator[tuple[Sample, T | Failure]]:
    """`action` gives a result for each frame.

    A failure ends its sample. It is reported at once, or raised if there is no other sample.
    """
    for sample in progress(samples, len(samples), "sample"):
        try:
            with naming(sample.name):
                for result in action(sample):
                    yield sample, result
        except BrokenPipeError:
            raise
        except Exception as error:
            if len(samples) == 1 or wants_tracebacks():
                raise
            failure = describe_failure(error)
            note(failure.message)
            yield sample, failure
