"""Graphs from operations."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import by_name, items, real, text, whole, wrong_type
from ._context import Context, choose_context
from ._descriptor import Descriptor
from ._graph import Graph
from ._handle import Handle
from ._inputs import Slot, as_array, convert, is_literal
from ._layers import In, Layers, Operand, Result
from ._options import encode_options
from ._recipe import BuiltModel, Call, Recipe
from ._sources import BuiltSource  # noqa: F401 (pickles of version 1 name it here)
from ._types import Shape, as_shape, pack, type_name, type_of
from .errors import invalid_argument


def _one_or_many(name: str, value: ArrayLike) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.ravel()
    return items(name, value, "a number or several") if isinstance(value, Iterable) else [value]


def _declaration(
    name: str = "",
    type: DTypeLike | None = None,
    shape: Shape | None = None,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike = 0,
    axis: int | None = None,
) -> Descriptor:
    tensor = Descriptor(
        name=name, type=None if type is None else type_name(type), shape=shape, scale=0.0
    )
    zero_points = [
        whole("zero_point", point, -(2**31)) for point in _one_or_many("zero_point", zero_point)
    ]
    if scale is None:
        if any(zero_points):
            raise invalid_argument("a zero_point needs a scale")
        return tensor
    scales = [real("scale", factor) for factor in _one_or_many("scale", scale)]
    if not scales or not all(factor > 0 for factor in scales):
        raise invalid_argument(f"scale takes positive numbers, got {scales}")
    if len(scales) == len(zero_points) == 1:
        return dataclasses.replace(tensor, scale=scales[0], zero_point=zero_points[0])
    if axis is None:
        raise invalid_argument("several scales or zero points need a constant and its axis")
    axis = whole("axis", axis, -(2**31))
    if len(zero_points) == 1:
        zero_points *= len(scales)
    return dataclasses.replace(
        tensor,
        axis=axis + len(tensor.shape or ()) if axis < 0 else axis,
        axis_scales=tuple(scales),
        axis_zero_points=tuple(zero_points),
    )


class Builder(Handle[_native.Builder], Layers):
    """Makes a graph from operators. Each call checks its own types and shapes.

        b = npu.Builder()
        x = b.input("f32", [None, 4])
        graph = b.build([b.relu(b.fully_connected(x, weights))])

    An operator's method also takes its result's `name`, `type`, `scale` and `zero_point`. An array
    may stand in for a constant that is not quantized. A builder serves one thread at a time.
    """

    def __init__(self) -> None:
        self._native = _native.create_builder()
        self._calls: list[Call] = []
        self._identity = object()

    @staticmethod
    def ops() -> list[str]:
        """The names that `op` takes. Each is also a method."""
        return _native.operators()

    def input(
        self,
        type: DTypeLike,
        shape: Iterable[int | None],
        *,
        name: str = "",
        scale: float | None = None,
        zero_point: int = 0,
    ) -> Operand:
        """Declares the graph's next input. None stands for a dynamic dimension."""
        tensor = _declaration(name, type_name(type), as_shape(shape), scale, zero_point)
        return self._operand(self._call("input", tensor))

    def constant(
        self,
        value: ArrayLike,
        type: DTypeLike | None = None,
        *,
        name: str = "",
        scale: ArrayLike | None = None,
        zero_point: ArrayLike = 0,
        axis: int | None = None,
    ) -> Operand:
        """Declares a copy of `value`, with one scale or with one for each index along `axis`.

        Without `type` an array keeps its own, except that float64 becomes f32. Python's numbers
        become f32 or s32.
        """
        own_type = type_of(as_array(value, Slot("a constant", "numbers")).dtype)
        if type is None:
            is_integer_literal = own_type == "s64" and is_literal(value)
            type = "f32" if own_type == "f64" else "s32" if is_integer_literal else own_type
        kind = type_name(type)
        array = convert(value, Slot("the constant", kind))
        tensor = _declaration(name, kind, array.shape, scale, zero_point, axis)
        return self._operand(self._call("constant", tensor, pack(array, kind).data.tobytes()))

    def op(
        self,
        op: str,
        inputs: Sequence[In | None],
        attributes: Mapping[str, object] | None = None,
        **result: Unpack[Result],
    ) -> Operand:
        """Adds an operator by name. Trailing inputs that are None are left off."""
        if unknown := sorted(result.keys() - Result.__annotations__.keys()):
            raise wrong_type(
                text("op", op), f"the keywords {[*Result.__annotations__]}", unknown[0]
            )
        options = encode_options(by_name("attributes", attributes))
        operands = items("inputs", inputs, "a list of tensors")
        while operands and operands[-1] is None:
            operands.pop()
        ids = [self._id(operand) for operand in operands]
        output = self._call("tensor", _declaration(**result))
        self._call("add", text("op", op), ids, [output], options)
        return self._operand(output)

    def build(
        self,
        outputs: Operand | Sequence[Operand],
        *,
        threads: int | None = None,
        context: Context | None = None,
        **options: object,
    ) -> Graph:
        """Compiles a graph that returns `outputs`, with the options of `load`.

        The builder stays usable, and the graph does not need it.
        """
        tensors = (
            [outputs] if isinstance(outputs, Operand) else items("outputs", outputs, "tensors")
        )
        ids = [self._id(tensor) for tensor in tensors]
        model = BuiltModel(tuple(self._calls), ids, self._native)
        context = choose_context(threads, context)
        return Graph._make(Recipe.from_disk(model, context, encode_options(options)))

    def close(self) -> None:
        self._calls = []
        super().close()

    def _call(self, method: str, *arguments: object) -> Any:
        result = getattr(self._native, method)(*arguments)
        self._calls.append((method, arguments))
        return result

    def _operand(self, id: int) -> Operand:
        return Operand._from_library(self._native.describe(id) | {"_owner": self._identity})

    def _id(self, tensor: In | None) -> int:
        if not isinstance(tensor, Operand):
            return self.constant(tensor).id  # type: ignore[arg-type]
        if tensor._owner is not self._identity:
            raise invalid_argument(f"{tensor!r} belongs to another builder")
        return tensor.id

    def __repr__(self) -> str:
        count = sum(method == "add" for method, _ in self._calls)
        return "<npu.Builder closed>" if self.closed else f"<npu.Builder of {count} operators>"
