"""One-call matrix products on the CPU engine's kernels."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from . import _native
from ._context import Context, native_context
from ._inputs import Slot, as_array, borrow, convert, is_literal
from ._types import Array, Typespec, dtype_of, pack, spell, type_of
from .errors import invalid_argument


def _operands(unit: str, *values: Any) -> list[_native.Encoded]:
    """Arrays keep their type, for the library to judge. Lists follow an int8 array, or are f32."""
    slot = Slot(unit, "f32 or s8 arrays")
    arrays = [value if is_literal(value) else as_array(value, slot) for value in values]
    types = [None if is_literal(array) else type_of(array.dtype) for array in arrays]
    default = "s8" if "s8" in types else "f32"
    names = [default if name is None else "f32" if name == "f64" else name for name in types]
    return [
        pack(convert(array, Slot(unit, name)), name)
        for array, name in zip(arrays, names, strict=True)
    ]


def _compute(
    unit: Callable[..., None], a: Any, b: Any, context: Context | None, out: Array | None
) -> Array:
    operands = _operands(unit.__name__, a, b)
    name, shape, _ = _native.describe_unit(unit.__name__, *operands)
    if out is None:
        out = np.empty(shape, dtype_of(name))
    elif not isinstance(out, np.ndarray) or out.shape != shape or not out.flags.writeable:
        raise invalid_argument(f"out takes a writable array of {spell(name, shape)}")
    elif any(np.may_share_memory(out, operand.data) for operand in operands):
        raise invalid_argument("out overlaps an operand")
    unit(native_context(context), *operands, borrow(out, Slot("out", name, shape)))
    return out


def gemm(a: Any, b: Any, *, context: Context | None = None, out: Array | None = None) -> Array:
    """(M,K) by (K,N) gives (M,N). float32 gives float32, and int8 gives int32."""
    return _compute(_native.gemm, a, b, context, out)


def batched_gemm(
    a: Any, b: Any, *, context: Context | None = None, out: Array | None = None
) -> Array:
    """(B,M,K) by (B,K,N) gives (B,M,N), in the types of `gemm`."""
    return _compute(_native.batched_gemm, a, b, context, out)


def conv1x1(
    input: Any, weights: Any, *, context: Context | None = None, out: Array | None = None
) -> Array:
    """(N,H,W,Cin) by (1,1,Cin,Cout) gives (N,H,W,Cout), in the types of `gemm`."""
    return _compute(_native.conv1x1, input, weights, context, out)


def count_operations(
    unit: Literal["gemm", "batched_gemm", "conv1x1"],
    a: Array | Typespec | tuple[int, ...],
    b: Array | Typespec | tuple[int, ...],
) -> int:
    """The exact count, 2*M*K*N, for two operands, each given as an array, a Typespec or a shape."""
    no_data = np.empty(0, np.uint8)
    shapes: list[Any] = [getattr(operand, "shape", operand) for operand in (a, b)]
    if any(size is None for shape in shapes for size in shape):
        raise invalid_argument(f"{unit} needs fixed shapes, got {shapes[0]} and {shapes[1]}")
    return _native.describe_unit(unit, *(_native.Encoded(no_data, "f32", s) for s in shapes))[2]
