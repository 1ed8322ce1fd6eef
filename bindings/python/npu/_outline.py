"""What a model's file declares."""

import dataclasses
import os
from typing import NamedTuple

from . import _native
from ._context import native_context
from ._descriptor import Descriptor
from ._options import encode_options


class Operator(NamedTuple):
    """An operator's number and name in the model, and the name of its first output."""

    number: int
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


def outline(path: str | os.PathLike[str], **options: object) -> Outline:
    """Reads a model without compiling it, so it need not be one that can run.

    It takes the options of `load`, other than `threads` and `context`.
    """
    fields = _native.outline(native_context(None), os.fsencode(path), encode_options(**options))
    return Outline(
        inputs=[Descriptor(**tensor) for tensor in fields["inputs"]],
        outputs=[Descriptor(**tensor) for tensor in fields["outputs"]],
        operators=[Operator(*row) for row in fields["operators"]],
        constant_size=fields["constant_size"],
        signature=fields["signature"] or None,
        signatures=list(fields["signatures"]),
    )
