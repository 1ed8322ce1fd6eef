"""Which tensor of one model stands for which of another."""

import math
from collections.abc import Callable, Hashable, Sequence

from .._descriptor import Descriptor
from ..errors import invalid_argument
from .tensors import spelled


def _sizes(tensor: Descriptor) -> tuple[int | None, ...] | None:
    """Without axes of 1, or a dynamic batch."""
    if tensor.shape is None:
        return None
    shape = tensor.shape[1:] if tensor.shape[:1] == (None,) else tensor.shape
    return tuple(size for size in shape if size != 1)


def _count(tensor: Descriptor) -> int | None:
    sizes = _sizes(tensor)
    return None if sizes is None or None in sizes else math.prod(filter(None, sizes))


def label(tensors: Sequence[Descriptor], index: int) -> str:
    """As --pair takes it."""
    return tensors[index].name or str(index)


def pair_up(
    a: Sequence[Descriptor],
    b: Sequence[Descriptor],
    noun: str,
    given: Sequence[tuple[str, str]] = (),
) -> list[tuple[int, int]]:
    """As given, then by name, and then where their shapes leave one choice.

    Position tells nothing, since converters reorder tensors.
    """
    free_a, free_b = dict(enumerate(a)), dict(enumerate(b))
    pairs = []

    def pair(ours: Sequence[int], theirs: Sequence[int]) -> None:
        for i, j in zip(ours, theirs, strict=False):
            pairs.append((i, j))
            del free_a[i], free_b[j]

    namesakes = [(each.name, each.name) for each in a if each.name]
    for of_a, of_b in [*given, *namesakes]:
        pair([i for i in free_a if label(a, i) == of_a], [j for j in free_b if label(b, j) == of_b])
    keys: list[Callable[[Descriptor], Hashable]] = [_sizes, _count]
    for key in keys:
        for value in {key(each) for each in free_a.values()} - {None}:
            ours = [i for i, each in free_a.items() if key(each) == value]
            theirs = [j for j, each in free_b.items() if key(each) == value]
            if len(ours) == len(theirs) == 1:
                pair(ours, theirs)
    if len(free_a) == len(free_b) == 1:
        pair(list(free_a), list(free_b))
    if free_a and free_b:
        left_a, left_b = (
            ", ".join(f'"{label(tensors, index)}" {spelled(each)}' for index, each in free.items())
            for tensors, free in ((a, free_a), (b, free_b))
        )
        raise invalid_argument(
            f"neither names nor shapes tell which of A's {noun}s ({left_a}) is which of B's "
            f"({left_b}); give --pair NAME_IN_A=NAME_IN_B for each"
        )
    return sorted(pairs)
