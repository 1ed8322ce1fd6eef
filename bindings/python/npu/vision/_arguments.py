"""Checks of what the extension could only refuse with a bare TypeError."""

import numbers

from .._descriptor import Descriptor
from ..errors import invalid_argument


def whole(name: str, value: object) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= int(value) < 2**31:
        raise invalid_argument(f"{name} takes a whole number from 0 to {2**31 - 1}, got {value!r}")
    return int(value)


def described(value: object, example: str) -> Descriptor:
    if not isinstance(value, Descriptor):
        raise invalid_argument(
            f"a descriptor such as {example} is needed, got {type(value).__name__}"
        )
    return value
