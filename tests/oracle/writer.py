"""Writes .tflite files through the schema classes that LiteRT ships.

It checks nothing, so that it can write odd and damaged files too. Whatever it has no argument for
can be set on `Tensor.table` and `Subgraph.operators`, or by the `edit` hook of `Model.serialize`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike, DTypeLike

# Options tables that are not named after their operator.
_SHARED_TABLES = {
    "Pool2DOptions": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "ReducerOptions": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "L2NormOptions": "L2_NORMALIZATION",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "RandomOptions": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
}
_TABLES = {
    name.removesuffix("Options").upper(): name
    for name in [*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2)]
    if name.endswith("Options")
} | {op.replace("_", ""): name for name, ops in _SHARED_TABLES.items() for op in ops.split()}

_ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    "kernel_type": schema.LSTMKernelType,
}


@dataclass(frozen=True)
class Quant:
    """real = (q - zero_point) * scale. Several scales run along `axis`."""

    scale: ArrayLike
    zero_point: ArrayLike = 0
    axis: int = 0


@dataclass(frozen=True)
class Out:
    """Describes an operator's result. `check` fills in a shape that is left out."""

    dtype: DTypeLike
    quant: Quant | None = None
    shape: Sequence[int] | None = None
    name: str | None = None
    signature: Sequence[int] | None = None


@dataclass
class Tensor:
    """A tensor of one subgraph. `table` is its entry in the file."""

    index: int
    table: Any
    dtype: DTypeLike
    quant: Quant | None

    @property
    def name(self) -> str:
        return self.table.name


def tensor_type(dtype: DTypeLike) -> int:
    """The schema's code for a NumPy type, or for a name in capitals such as "RESOURCE"."""
    name = dtype if isinstance(dtype, str) and dtype.isupper() else np.dtype(dtype).name.upper()
    return getattr(schema.TensorType, name)


def _indices(tensors: Sequence[Tensor | None]) -> list[int]:
    return [-1 if tensor is None else tensor.index for tensor in tensors]


def _quantization(quant: Quant) -> Any:
    table = schema.QuantizationParametersT()
    table.scale = np.atleast_1d(np.asarray(quant.scale, np.float32))
    table.zeroPoint = np.broadcast_to(quant.zero_point, table.scale.shape).astype(np.int64)
    table.quantizedDimension = quant.axis
    return table


def _options(table_name: str, fields: Mapping[str, Any]) -> Any:
    table = getattr(schema, table_name + "T")()
    attributes = {name.lower(): name for name in vars(table)}
    for field, value in fields.items():
        if isinstance(value, Subgraph):
            value = value.index
        elif isinstance(value, str) and field in _ENUMS:
            value = getattr(_ENUMS[field], value)
        elif isinstance(value, type | np.dtype):
            value = tensor_type(value)
        setattr(table, attributes[field.replace("_", "")], value)
    return table


class Subgraph:
    """Tensors and the operators between them. Assign `outputs` to finish it."""

    def __init__(self, model: "Model", name: str) -> None:
        self.model = model
        self.name = name
        self.index = len(model.subgraphs)
        self.tensors: list[Tensor] = []
        self.operators: list[Any] = []
        self.inputs: list[Tensor] = []
        self.outputs: Sequence[Tensor] = []
        self.samples: list[np.ndarray] = []
        model.subgraphs.append(self)

    def tensor(
        self,
        dtype: DTypeLike,
        quant: Quant | None = None,
        shape: Sequence[int] | None = None,
        name: str | None = None,
        signature: Sequence[int] | None = None,
        variable: bool = False,
    ) -> Tensor:
        """A tensor with no data. `signature` is its shape_signature: -1 where it is open."""
        table = schema.TensorT()
        table.name = name or f"{self.name}/{len(self.tensors)}"
        table.type = tensor_type(dtype)
        table.shape = None if shape is None else [int(size) for size in shape]
        table.shapeSignature = None if signature is None else list(signature)
        table.hasRank = shape is not None
        table.quantization = None if quant is None else _quantization(quant)
        table.isVariable = variable
        self.tensors.append(Tensor(len(self.tensors), table, dtype, quant))
        return self.tensors[-1]

    def input(
        self,
        sample: ArrayLike,
        quant: Quant | None = None,
        name: str | None = None,
        open_axes: Sequence[int] = (),
    ) -> Tensor:
        """An input with the type and shape of `sample`, which is also what `check` feeds it.

        Like a converter, it stores a dynamic axis as 1, whatever the sample's size there.
        """
        sample = np.asarray(sample)
        signature = [-1 if axis in open_axes else size for axis, size in enumerate(sample.shape)]
        shape = [abs(size) for size in signature]
        tensor = self.tensor(sample.dtype, quant, shape, name, signature if open_axes else None)
        self.inputs.append(tensor)
        self.samples.append(sample)
        return tensor

    def constant(
        self, data: ArrayLike, quant: Quant | None = None, name: str | None = None
    ) -> Tensor:
        """A constant. Python ints and floats, and lists of them, become int32 and float32."""
        array = np.asarray(data)
        if not isinstance(data, np.ndarray | np.generic):
            array = array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, bool))
        tensor = self.tensor(array.dtype, quant, array.shape, name)
        tensor.table.buffer = len(self.model.buffers)
        self.model.buffers.append(array.tobytes())
        return tensor

    def op(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        outputs: Out | Sequence[Out] | None = None,
        *,
        version: int = 1,
        intermediates: Sequence[Tensor] = (),
        **options: Any,
    ) -> Any:
        """Adds a builtin operator, and returns a tensor for an `Out` or a list for a list of them.

        An input of None is absent. By default there is one output, with the first input's type and
        quantization. Options go by the schema's field names (`stride_w`); an enum goes by its name
        ("SAME", "RELU6"), a type by its NumPy type and a subgraph by itself.
        """
        operator = schema.OperatorT()
        operator.opcodeIndex = self.model.opcode(getattr(schema.BuiltinOperator, name), version)
        operator.intermediates = _indices(intermediates) or None
        table_name = _TABLES.get(name.replace("_", ""))
        if table_name and hasattr(schema.BuiltinOptions2, table_name):
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, table_name)
            operator.builtinOptions2 = _options(table_name, options)
        elif table_name:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table_name)
            operator.builtinOptions = _options(table_name, options)
        elif options:
            raise ValueError(f"{name} has no options table")
        return self._append(operator, inputs, outputs)

    def custom(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        outputs: Out | Sequence[Out] | None = None,
        options: Mapping[str, Any] | bytes = b"",
    ) -> Any:
        """Adds a custom operator, as `op` does. A dict of options is stored as a FlexBuffer."""
        operator = schema.OperatorT()
        operator.opcodeIndex = self.model.opcode(schema.BuiltinOperator.CUSTOM, 1, name)
        encoded = options if isinstance(options, bytes) else flexbuffers.Dumps(options)
        operator.customOptions = np.frombuffer(encoded, np.uint8)
        return self._append(operator, inputs, outputs)

    def _append(
        self, operator: Any, inputs: Sequence[Tensor | None], outputs: Out | Sequence[Out] | None
    ) -> Any:
        if outputs is None:
            outputs = Out(inputs[0].dtype, inputs[0].quant)
        single = isinstance(outputs, Out)
        results = [self.tensor(**vars(out)) for out in ([outputs] if single else outputs)]
        operator.inputs, operator.outputs = _indices(inputs), _indices(results)
        self.operators.append(operator)
        return results[0] if single else results

    def _table(self) -> Any:
        table = schema.SubGraphT()
        table.name = self.name
        table.tensors = [tensor.table for tensor in self.tensors]
        table.inputs, table.outputs = _indices(self.inputs), _indices(self.outputs)
        table.operators = self.operators
        return table


class Model(Subgraph):
    """A .tflite file, which is also its own first subgraph."""

    def __init__(self) -> None:
        self.subgraphs: list[Subgraph] = []
        self.buffers = [b""]
        self._opcodes: dict[tuple[int, int, str | None], int] = {}
        self._signatures: list[Any] = []
        super().__init__(self, "main")

    def subgraph(self, name: str) -> Subgraph:
        """Another subgraph: a loop's condition or body, a branch, or a signature's own graph."""
        return Subgraph(self, name)

    def signature(
        self,
        key: str,
        inputs: Mapping[str, Tensor],
        outputs: Mapping[str, Tensor],
        subgraph: Subgraph | None = None,
    ) -> None:
        """Names a subgraph, by default the first, and its inputs and outputs."""

        def entry(name: str, tensor: Tensor) -> Any:
            table = schema.TensorMapT()
            table.name, table.tensorIndex = name, tensor.index
            return table

        table = schema.SignatureDefT()
        table.signatureKey, table.subgraphIndex = key, (subgraph or self).index
        table.inputs = [entry(*pair) for pair in inputs.items()]
        table.outputs = [entry(*pair) for pair in outputs.items()]
        self._signatures.append(table)

    def opcode(self, builtin: int, version: int, custom: str | None = None) -> int:
        """The index of this entry in the table of operator codes, which is added if it is new."""
        return self._opcodes.setdefault((builtin, version, custom), len(self._opcodes))

    def serialize(self, edit: Callable[[Any], None] | None = None) -> bytes:
        """The file's bytes. `edit` may change the schema's ModelT just before it is packed."""
        root = schema.ModelT()
        root.version = 3
        root.subgraphs = [subgraph._table() for subgraph in self.subgraphs]
        root.signatureDefs = self._signatures or None
        root.operatorCodes, root.buffers = [], []
        for builtin, version, custom in self._opcodes:
            code = schema.OperatorCodeT()
            code.builtinCode, code.deprecatedBuiltinCode = builtin, min(builtin, 127)
            code.version, code.customCode = version, custom
            root.operatorCodes.append(code)
        for data in self.buffers:
            buffer = schema.BufferT()
            buffer.data = np.frombuffer(data, np.uint8) if data else None
            root.buffers.append(buffer)
        if edit:
            edit(root)
        builder = _AlignedBuilder()
        builder.Finish(root.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


class _AlignedBuilder(flatbuffers.Builder):
    """TensorFlow reads constants in place, and the schema's classes do not align them."""

    def CreateNumpyVector(self, x: np.ndarray) -> int:
        self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)
