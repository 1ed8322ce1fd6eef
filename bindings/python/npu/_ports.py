"""The inputs of a run, as a graph and its jobs both take them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _native
from ._arguments import text
from ._descriptor import Descriptor, slot_of
from ._inputs import encode
from .errors import invalid_input

Inputs: TypeAlias = Sequence[Any] | Mapping[str, Any]


def encode_all(
    inputs: object, tensors: Sequence[Descriptor], quantize: bool, ports: "_native.Ports"
) -> list[Any]:
    """`ports` is the native graph, or a job, which still answers once the graph is closed."""
    if isinstance(inputs, Mapping):
        indices = [ports.find_input(text("the name of an input", name)) for name in inputs]
        ports.check_input_indices(indices)
        by_index = dict(zip(indices, inputs.values(), strict=True))
        inputs = [by_index[index] for index in sorted(by_index)]
    if not isinstance(inputs, list | tuple):
        raise invalid_input(
            f"inputs come in a list or a dict, as in run([x]); got {type(inputs).__name__}"
        )
    ports.check_input_count(len(inputs))
    return [
        encode(value, slot_of("input", index, tensor, quantize))
        for index, (tensor, value) in enumerate(zip(tensors, inputs, strict=True))
    ]
