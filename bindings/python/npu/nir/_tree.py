"""Python values to and from the trees that the extension takes and gives."""

import numbers
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._arguments import shown
from .._types import pack, type_of
from ..errors import invalid_argument

Tree: TypeAlias = dict[bytes, Any]


def _bytes(text: str | bytes, place: str) -> bytes:
    try:
        encoded = text.encode(errors="surrogateescape") if isinstance(text, str) else bytes(text)
    except UnicodeEncodeError:
        raise invalid_argument(f"at {place!r}: UTF-8 cannot hold {text!r}") from None
    if b"\0" in encoded:
        raise invalid_argument(f"at {place!r}: a NIR file cannot hold the null in {text!r}")
    return encoded


def _text(encoded: bytes) -> str:
    return encoded.decode(errors="surrogateescape")


def _leaf(value: object, place: str) -> tuple[Any, ...]:
    refusal = f"at {place!r}: a NIR file cannot hold"
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise invalid_argument(f"{refusal} this {type(value).__name__}: {error}") from error
    if name := type_of(array.dtype):
        return name, array.shape, pack(array, name).data
    # Afresh, since NumPy's own strings would turn numbers into text, and drop nulls at the end.
    items = np.asarray(value, object).ravel().tolist()
    if others := [item for item in items if not isinstance(item, str | bytes)]:
        odd = next((item for item in others if not isinstance(item, numbers.Number)), others[0])
        raise invalid_argument(f"{refusal} {shown(odd)}: an entry is all numbers or all strings")
    return None, array.shape, [_bytes(item, place) for item in items]


def to_tree(group: Mapping[Any, Any], place: str = "") -> Tree:
    """The result may share memory with the arrays in `group`."""
    tree = {}
    for name, value in group.items():
        if not isinstance(name, str):
            raise invalid_argument(f"in {place or '/'!r}: a name is a string, got {shown(name)}")
        inner = f"{place}/{name}"
        is_group = isinstance(value, Mapping)
        tree[_bytes(name, inner)] = to_tree(value, inner) if is_group else _leaf(value, inner)
    # The library keeps members in order, and so adds each at the end.
    return dict(sorted(tree.items()))


def _value(member: Any) -> Any:
    if isinstance(member, dict):
        return from_tree(member)
    name, shape, data = member
    if name is not None:
        return data
    strings = np.array([_text(item) for item in data], object).reshape(shape)
    # An empty list would not say that it is of strings.
    return strings.tolist() if len(shape) <= 1 and data else strings


def from_tree(tree: Tree) -> dict[str, Any]:
    return {_text(name): _value(member) for name, member in tree.items()}
