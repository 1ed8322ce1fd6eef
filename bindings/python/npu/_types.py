"""Element types, and how NumPy holds each."""

import dataclasses
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from .errors import UnsupportedError, invalid_argument

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int | None, ...]

_NUMPY_DTYPES = {
    "pred": "bool",
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}
_ML_DTYPES = {
    "s2": "int2",
    "s4": "int4",
    "u2": "uint2",
    "u4": "uint4",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fn": "float8_e4m3fn",
    "bf16": "bfloat16",
}
_TYPES_BY_DTYPE = {dtype: name for name, dtype in (_NUMPY_DTYPES | _ML_DTYPES).items()}

for _name, _dtype in _NUMPY_DTYPES.items():
    _native.use_dtype(_name, np.dtype(_dtype))


def is_numpy_type(name: str | None) -> bool:
    return name in _NUMPY_DTYPES


@functools.cache
def dtype_of(name: str | None) -> np.dtype[Any]:
    if name in _NUMPY_DTYPES:
        return np.dtype(_NUMPY_DTYPES[name])
    if name not in _ML_DTYPES:
        raise UnsupportedError(f"unsupported: NumPy has no dtype for the type {name}")
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError(
            f"unsupported: {name} arrays need the package ml_dtypes: pip install ml_dtypes"
        ) from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[name]))
    return dtype


@functools.lru_cache  # NumPy works a name out afresh each time, which takes microseconds.
def type_of(dtype: np.dtype[Any]) -> str | None:
    return _TYPES_BY_DTYPE.get(dtype.name)


def type_name(spelling: DTypeLike | None) -> str:
    """The short name of a type. NumPy's codes are not read: its "u8" and "f16" are other types."""
    if isinstance(spelling, str):
        return _TYPES_BY_DTYPE.get(spelling) or _native.type_name(spelling)
    name = None if spelling is None else type_of(np.dtype(spelling))
    if name is None:
        raise invalid_argument(f"{spelling!r} is not an element type")
    return name


def as_shape(sizes: Iterable[int | None]) -> Shape:
    shape = tuple(None if size in (None, -1) else operator.index(size) for size in sizes)
    if any(size is not None and not 0 <= size < 2**63 for size in shape):
        raise invalid_argument(f"a dimension is a size, or None if it is open; got {shape}")
    return shape


def spell(name: str | None, shape: Sequence[int | None] | None) -> str:
    """A type and shape as the library's messages write them."""
    sizes = "..." if shape is None else ",".join("?" if n is None else str(n) for n in shape)
    return f"{name}[{sizes}]"


def _bit_offsets(bits: int) -> Array:
    return np.arange(0, 8, bits, dtype=np.uint8)


def pack(array: Array, name: str) -> _native.Encoded:
    """Lays out an array of the type `name` as the library reads it."""
    data = np.asarray(array, dtype_of(name), order="C")
    if not data.flags.aligned:
        data = data.copy()
    bits = _native.type_bits(name)
    if bits < 8:
        elements = data.reshape(-1).view(np.uint8) & ((1 << bits) - 1)
        rows = np.pad(elements, (0, -elements.size % (8 // bits))).reshape(-1, 8 // bits)
        data = np.bitwise_or.reduce(rows << _bit_offsets(bits), axis=1)
    return _native.Encoded(data, name, array.shape)


def unpack(value: Array | _native.Encoded) -> Array:
    """An output as an array. Those of NumPy's own types already are one."""
    if isinstance(value, np.ndarray):
        return value
    data = value.data
    if value.type == "token":
        return data
    bits = _native.type_bits(value.type)
    if bits < 8:
        elements = (data[:, None] >> _bit_offsets(bits)) & ((1 << bits) - 1)
        data = elements.reshape(-1)[: np.prod(value.shape, dtype=int)]
    return data.view(dtype_of(value.type)).reshape(value.shape)


@dataclasses.dataclass(frozen=True, init=False)
class Typespec:
    """An element type and a shape, such as `Typespec("u8", (1, 224, 224, 3))`.

    The type is given as a short name or a dtype. None stands for an open dimension.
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
        """The bytes in such a tensor, with sub-byte types packed; 0 if a dimension is open."""
        return _native.byte_size(self.type, [-1 if n is None else n for n in self.shape])

    def to_type(self, type: DTypeLike) -> "Typespec":
        """The same shape with another type."""
        return Typespec(type, self.shape)

    def to_shape(self, shape: Iterable[int | None]) -> "Typespec":
        """The same type with another shape."""
        return Typespec(self.type, shape)

    def __str__(self) -> str:
        return spell(self.type, self.shape)
