"""Turns what callers pass as a tensor into what the library reads, never by a silent cast."""

import mmap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import shown
from ._types import Array, Shape, dtype_of, pack, spell, type_of
from .errors import InvalidInputError, invalid_argument, invalid_input

_LITERALS = (int, float, complex, list, tuple, range)
_RAW = (bytes, bytearray, mmap.mmap, memoryview)


class Slot(NamedTuple):
    """Where a value is going."""

    label: str
    type: str | None
    shape: Shape | None = None
    quantized: bool = False
    takes_spikes: bool = False

    def refusal(self, got: str) -> InvalidInputError:
        wanted = self.type if self.shape is None else spell(self.type, self.shape)
        return invalid_input(f"{self.label} takes {wanted}, got {got}")


def is_literal(value: object) -> bool:
    """Python's numbers and lists have values but no element type. np.float64 is also a float."""
    return isinstance(value, _LITERALS) and not isinstance(value, np.generic)


def as_raw(value: object) -> Array | None:
    """The bytes of a value that has neither type nor shape."""
    if not isinstance(value, _RAW):
        return None
    try:
        view = memoryview(value)
    except ValueError as error:  # It has been closed or released.
        raise invalid_input(f"a {type(value).__name__} cannot be read: {error}") from None
    return np.asarray(view) if view.format == "B" and view.ndim == 1 else None


def _is_number(value: object) -> bool:
    return isinstance(value, float | complex | np.number) or (
        isinstance(value, int) and -(2**63) <= value < 2**64
    )


def _odd_one(array: Array) -> str:
    """An item that keeps a list from being an array of numbers."""
    values = array.ravel().tolist()
    return shown(next((each for each in values if not _is_number(each)), array))


def as_array(value: Any, slot: Slot) -> Array:
    """Reads any form of array, with its own dtype."""
    exports = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    try:
        array = np.from_dlpack(value) if exports else np.asarray(value)
    except (ValueError, TypeError, BufferError, RuntimeError, OverflowError) as error:
        raise slot.refusal(f"a {type(value).__name__} that NumPy cannot read: {error}") from error
    if type_of(array.dtype) is None:
        if is_literal(value):
            raise slot.refusal(f"{_odd_one(array)}: values must be numbers of at most 64 bits")
        is_array = isinstance(value, np.ndarray)
        raise slot.refusal(f"an array of {array.dtype}" if is_array else type(value).__name__)
    return array


def _remedy(array: Array, slot: Slot) -> str:
    dtype = dtype_of(slot.type)
    cast = f"convert it with .astype({dtype.type.__module__}.{dtype.name})"
    if not slot.quantized:
        return cast
    real = "for real values pass quantize=True or use Descriptor.quantize"
    return f"{real}; if it is quantized already, {cast}"


def _fit(array: Array, slot: Slot) -> Array:
    """Converts numbers that Python wrote, if the slot's type can hold them."""
    dtype = dtype_of(slot.type)
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise slot.refusal("complex numbers")
    if slot.quantized and array.dtype.kind == "f" and array.size > 0:
        raise slot.refusal(f"floats: {_remedy(array, slot)}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if str(slot.type).startswith(("f", "bf", "c")):
        misfits = np.isfinite(array) & ~np.isfinite(result)
    else:
        misfits = array.astype(object) != result.astype(object)
    if np.any(misfits):
        raise slot.refusal(f"{array[misfits].flat[0]}, which does not fit")
    if result.ndim == 0 and slot.shape and all(size in (1, None) for size in slot.shape):
        return result.reshape((1,) * len(slot.shape))
    return result


def convert(value: object, slot: Slot) -> Array:
    """An array of the slot's type, in any stride or byte order."""
    array = as_array(value, slot)
    if is_literal(value):
        return _fit(array, slot)
    given = type_of(array.dtype)
    if given == slot.type:
        return array
    if (given, slot.type) == ("f64", "f32") or (slot.takes_spikes and array.dtype.kind in "biu"):
        return array.astype(np.float32)
    raise slot.refusal(f"{spell(given, array.shape)} ({array.dtype.name}): {_remedy(array, slot)}")


def _is_flat_buffer(value: object) -> bool:
    """Whether a value is like array.array, which has a type but cannot have a shape."""
    if isinstance(value, np.ndarray):
        return False
    try:
        return memoryview(value).ndim == 1  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False


def encode(value: object, slot: Slot) -> _native.Encoded:
    """A graph's input. The library checks its shape or its size."""
    raw = as_raw(value)
    if raw is None:
        array = convert(value, slot)
        assert slot.type is not None
        encoded = pack(array, slot.type)
        if not _is_flat_buffer(value):
            return encoded
        raw = encoded.data
    return _native.encode(np.ascontiguousarray(raw), None, ())


def borrow(value: object, slot: Slot) -> _native.Encoded:
    """A buffer that the library can use where it lies."""
    raw = as_raw(value)
    if raw is None and (is_literal(value) or isinstance(value, np.generic)):
        raise slot.refusal(f"a {type(value).__name__}: only an array or a buffer can be bound")
    original = as_array(value, slot) if raw is None else raw
    encoded = encode(value, slot)
    if original.size > 0 and not np.may_share_memory(encoded.data, original):
        raise slot.refusal(
            "a buffer that would need a copy: a bound one is C-contiguous and aligned, and has "
            "that very type in the machine's byte order (sub-byte types as packed bytes)"
        )
    return encoded


def result_buffer(
    out: Array | None, type: str | None, shape: tuple[int, ...], read: Iterable[Array]
) -> tuple[Array, _native.Encoded]:
    """The caller's `out` or else a new array, for a call that reads the arrays `read`."""
    if out is None:
        out = np.empty(shape, dtype_of(type))
    elif not isinstance(out, np.ndarray) or out.shape != shape or not out.flags.writeable:
        raise invalid_argument(f"out takes a writable array of {spell(type, shape)}")
    elif any(np.may_share_memory(out, array) for array in read):
        raise invalid_argument("out overlaps what the call reads")
    return out, borrow(out, Slot("out", type, shape))
