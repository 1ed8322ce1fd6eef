"""An inference runtime for edge boards.

graph = npu.load("model.tflite")
[scores] = graph.run([image])
"""

from . import _native, nir, vision
from . import pickles as pickles
from ._builder import Builder
from ._compute import batched_gemm, conv1x1, count_operations, gemm
from ._context import Context, isas
from ._descriptor import Descriptor
from ._devices import Check, CheckStep, Device, Placement, check, devices
from ._generator import Generator
from ._graph import Graph, load
from ._job import Job
from ._layers import Operand
from ._outline import Operator, Outline, outline
from ._quantization import AccuracyError, ModelFigures, Quantization, quantize_model
from ._reports import Cost, Memory, Report, Step, cost
from ._typespec import Typespec
from .errors import (
    CancelledError,
    DeviceError,
    Error,
    InternalError,
    InvalidArgumentError,
    InvalidInputError,
    InvalidModelError,
    IOError,
    LimitError,
    TimeoutError,
    UnsupportedError,
)

__version__ = _native.version()

__all__ = [
    "AccuracyError",
    "Builder",
    "CancelledError",
    "Check",
    "CheckStep",
    "Context",
    "Cost",
    "Descriptor",
    "Device",
    "DeviceError",
    "Error",
    "Generator",
    "Graph",
    "IOError",
    "InternalError",
    "InvalidArgumentError",
    "InvalidInputError",
    "InvalidModelError",
    "Job",
    "LimitError",
    "Memory",
    "ModelFigures",
    "Operand",
    "Operator",
    "Outline",
    "Placement",
    "Quantization",
    "Report",
    "Step",
    "TimeoutError",
    "Typespec",
    "UnsupportedError",
    "batched_gemm",
    "check",
    "conv1x1",
    "cost",
    "count_operations",
    "devices",
    "gemm",
    "isas",
    "load",
    "nir",
    "outline",
    "quantize_model",
    "vision",
]
