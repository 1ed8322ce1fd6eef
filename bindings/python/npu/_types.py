"""Element types, and how NumPy holds each."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arguments import items, text, whole, wrong_type
from .errors import UnsupportedError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int | None, ...]

_NUMPY_DTYPES = _native.numpy_dtypes()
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
        return _TYPES_BY_DTYPE.get(spelling) or _native.type_name(text("type", spelling))
    name = None
    if isinstance(spelling, np.dtype | type):
        with contextlib.suppress(TypeError):  # An abstract type, such as np.number.
            name = type_of(np.dtype(spelling))
    if name is None:
        raise wrong_type("type", 'an element type, such as "u8" or np.uint8', spelling)
    return name


def as_shape(sizes: Iterable[int | None], name: str = "shape") -> Shape:
    """-1 also stands for a dynamic dimension."""
    shape = (
        -1 if size is None else whole(f"a dimension of {name}", size, -1, 2**63 - 1)
        for size in items(name, sizes, "a list of dimensions")
    )
    return tuple(None if size == -1 else size for size in shape)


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
    return _native.encode(data, name, array.shape)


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
