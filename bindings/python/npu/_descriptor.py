"""What a tensor holds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import flag, instance, items, real, text, whole
from ._inputs import Slot, as_array, as_raw, convert
from ._types import Array, Shape, as_shape, dtype_of, pack, spell, type_name, unpack
from ._typespec import Typespec
from .errors import invalid_argument

_Check: TypeAlias = Callable[[str, Any], object]


def _optional(check: _Check) -> _Check:
    return lambda name, value: None if value is None else check(name, value)


def _each(check: _Check) -> _Check:
    return lambda name, value: tuple(check(name, item) for item in items(name, value, "numbers"))


_signed = functools.partial(whole, least=-(2**31))
_count = functools.partial(whole, most=2**64 - 1)
_CHECKS: dict[str, _Check] = {
    "id": _count,
    "name": text,
    "type": _optional(lambda _, value: type_name(value)),
    "real_type": _optional(lambda _, value: type_name(value)),
    "shape": _optional(lambda _, value: as_shape(value)),
    "size": _count,
    "scale": real,
    "zero_point": _signed,
    "axis": _optional(_signed),
    "axis_scales": _each(real),
    "axis_zero_points": _each(_signed),
    "vendor_type": _count,
    "is_spike_train": flag,
    "raw_scale": _optional(real),
    "raw_zero_point": _optional(_signed),
    "vision": lambda name, value: instance(name, value, bytes, "another descriptor's bytes"),
}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Descriptor:
    """A tensor's name, type, shape and quantization: `real = (q - zero_point) * scale`.

    Attributes:
        id: The tensor's number in its graph.
        type: The short name of the element type, such as "u8".
        real_type: The type that a run with `quantize=True` takes or gives instead.
        shape: None where a dimension is dynamic, or as a whole if the rank is unknown.
        size: In bytes; 0 if the shape is dynamic.
        scale: 1 if the tensor is not quantized. 0 if it is quantized along `axis`, with a pair in
            `axis_scales` and `axis_zero_points` for each index.
        vendor_type: A device's own code for a type that has no name here; otherwise 0. Such a
            tensor's `type` is None, and it crosses as a flat array of bytes.
        is_spike_train: Of a NIR graph: an input also takes bools, integers, or no batch.
        raw_scale, raw_zero_point: For a .cix, the pair as libnoe reports it, which means
            `real = (q + raw_zero_point) / raw_scale`. Otherwise None.
        vision: What `npu.vision` knows of the model, as opaque bytes.
    """

    id: int = 0
    name: str = ""
    type: str | None = None
    real_type: str | None = None
    shape: Shape | None = None
    size: int = 0
    scale: float = 1.0
    zero_point: int = 0
    axis: int | None = None
    axis_scales: tuple[float, ...] = ()
    axis_zero_points: tuple[int, ...] = ()
    vendor_type: int = 0
    is_spike_train: bool = False
    raw_scale: float | None = None
    raw_zero_point: int | None = None
    vision: bytes = dataclasses.field(default=b"", compare=False)

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            vars(self)[name] = check(name, getattr(self, name))
        if self.axis_scales and self.axis is None:
            raise invalid_argument("axis_scales need an axis")

    @classmethod
    def _from_library(cls, fields: dict[str, Any]) -> Self:
        """Without the checks, which would be a large part of a small model's load."""
        descriptor = cls.__new__(cls)
        vars(descriptor).update(fields)
        return descriptor

    @property
    def _crossing_type(self) -> str | None:
        return "u8" if self.type is None and self.raw_scale is not None else self.type

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of its arrays. bf16, f8 and sub-byte types need ml_dtypes."""
        return dtype_of(self._crossing_type)

    @property
    def typespec(self) -> Typespec:
        """Its type and shape."""
        if self.type is None or self.shape is None:
            raise invalid_argument(f'the type or rank of "{self.name}" is not known before a run')
        return Typespec(self.type, self.shape)

    def quantize(self, real: ArrayLike) -> Array:
        """Converts real values to this tensor's type, keeping their shape.

        Integers round to nearest with ties away from zero, and saturate. NaN becomes the zero
        point.
        """
        slot = Slot("quantize", "real numbers")
        array = as_array(real, slot)
        if array.dtype.kind == "c":
            raise slot.refusal("complex numbers")
        reals = np.require(array, np.float32, ["C", "A", "E"])
        return unpack(_native.quantize(self._sized(array), reals))

    def dequantize(self, data: ArrayLike | bytes) -> NDArray[np.float32]:
        """Converts an array of this tensor's type, or its raw bytes, to real values."""
        raw = as_raw(data)
        if raw is None:
            array = convert(data, Slot(f'dequantize for "{self.name}"', self.type))
            assert self.type is not None
            return _native.dequantize(self._sized(array), pack(array, self.type))
        shape = self.typespec.shape
        if None in shape:
            raise invalid_argument(f"raw bytes need a fixed shape, not {self.typespec}")
        sizes = [size for size in shape if size is not None]
        return _native.dequantize(self, _native.encode(np.ascontiguousarray(raw), None, sizes))

    def _sized(self, array: Array) -> "Descriptor":
        """The library finds each element's place along `axis` from the descriptor's shape."""
        if self.axis is None:
            return self
        if array.shape[self.axis : self.axis + 1] != (len(self.axis_scales),):
            slot = Slot(f'"{self.name}"', f"{len(self.axis_scales)} values along axis {self.axis}")
            raise slot.refusal(f"the shape {array.shape}")
        return dataclasses.replace(self, shape=array.shape)

    def __repr__(self) -> str:
        text = f"<npu.Descriptor {self.name!r} {spell(self.type, self.shape)}"
        if self.axis is not None:
            return f"{text} with {len(self.axis_scales)} scales along axis {self.axis}>"
        if (self.scale, self.zero_point) != (1, 0):
            return f"{text} scale={self.scale:g} zero_point={self.zero_point}>"
        return f"{text}>"


def described(name: str, value: object) -> Descriptor:
    return instance(name, value, Descriptor, "a descriptor, such as graph.inputs[0]")


def is_quantized(tensor: Descriptor) -> bool:
    return tensor.real_type != tensor.type and str(tensor.type).startswith(("s", "u"))


def slot_of(role: str, index: int, tensor: Descriptor, quantize: bool) -> Slot:
    label = f'{role} {index} "{tensor.name}"'
    if quantize and tensor.real_type != tensor.type:
        return Slot(f"with quantize=True, {label}", tensor.real_type, tensor.shape)
    return Slot(
        label, tensor._crossing_type, tensor.shape, is_quantized(tensor), tensor.is_spike_train
    )
