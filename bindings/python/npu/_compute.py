"""One-call matrix products on the CPU engine's kernels."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from . import _native
from ._arguments import text
from ._context import Context, native_context
from ._inputs import Slot, as_array, convert, is_literal, result_buffer
from ._types import Array, as_shape, pack, type_of
from ._typespec import Typespec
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
    out, buffer = result_buffer(out, name, shape, (operand.data for operand in operands))
    unit(native_context(context), *operands, buffer)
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
    shapes = [
        as_shape(operand.shape if isinstance(operand, np.ndarray | Typespec) else operand, name)
        for name, operand in (("a", a), ("b", b))
    ]
    if any(None in shape for shape in shapes):
        raise invalid_argument(f"a count needs fixed shapes, got {shapes[0]} and {shapes[1]}")
    no_data = np.empty(0, np.uint8)
    operands = (_native.encode(no_data, "f32", [size or 0 for size in each]) for each in shapes)
    return _native.describe_unit(text("unit", unit), *operands)[2]
