"""A tensor's type and shape, without its data."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._types import Shape, as_shape, dtype_of, spell, type_name


@dataclasses.dataclass(frozen=True, init=False)
class Typespec:
    """An element type and a shape, such as `Typespec("u8", (1, 224, 224, 3))`.

    The type is given as a short name or a dtype. None stands for a dynamic dimension.
    """

    type: str
    shape: Shape

    def __init__(self, type: DTypeLike, shape: Iterable[int | None] = ()) -> None:
        object.__setattr__(self, "type", type_name(type))
        object.__setattr__(self, "shape", as_shape(shape))

    @classmethod
    def token(cls) -> "Typespec":
        """The type that has no data."""
        return cls("token")

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of arrays of this type. bf16, f8 and sub-byte types need ml_dtypes."""
        return dtype_of(self.type)

    @property
    def byte_size(self) -> int:
        """The bytes in such a tensor, with sub-byte types packed; 0 if a dimension is dynamic."""
        return _native.byte_size(self.type, [-1 if n is None else n for n in self.shape])

    def to_type(self, type: DTypeLike) -> "Typespec":
        """The same shape with another type."""
        return Typespec(type, self.shape)

    def to_shape(self, shape: Iterable[int | None]) -> "Typespec":
        """The same type with another shape."""
        return Typespec(self.type, shape)

    def __str__(self) -> str:
        return spell(self.type, self.shape)
