"""What a model's file declares."""

import dataclasses

from . import _native
from ._arguments import File, path_or_contents
from ._context import native_context
from ._descriptor import Descriptor
from ._options import Options, encode_options


@dataclasses.dataclass(frozen=True)
class Operator:
    """An operator's number and name in the model, and the name of its first output."""

    index: int
    op: str
    name: str


@dataclasses.dataclass(frozen=True)
class Outline:
    """A model as its file declares it.

    Attributes:
        inputs, outputs: Their descriptors. A string, a resource or the like has the type None.
        constant_size: The bytes of weights and other constants, before any packing.
        signature: The signature that is described; None if the model has none.
    """

    inputs: list[Descriptor]
    outputs: list[Descriptor]
    operators: list[Operator]
    constant_size: int
    signature: str | None
    signatures: list[str]


def outline(model: File, **options: object) -> Outline:
    """Reads a model, by its path or its bytes, without compiling it, so it need not be able to run.

    It takes the options of `load`, other than `threads` and `context`.
    """
    return read_outline(model, encode_options(options))


def read_outline(model: File, options: Options) -> Outline:
    fields = _native.outline(native_context(None), *path_or_contents("model", model), options)
    return Outline(
        inputs=[Descriptor._from_library(tensor) for tensor in fields["inputs"]],
        outputs=[Descriptor._from_library(tensor) for tensor in fields["outputs"]],
        operators=[Operator(*row) for row in fields["operators"]],
        constant_size=fields["constant_size"],
        signature=fields["signature"] or None,
        signatures=list(fields["signatures"]),
    )
