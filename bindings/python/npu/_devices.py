"""The devices at hand, and which of them runs each operator."""

import dataclasses

from . import _native


@dataclasses.dataclass(frozen=True)
class Device:
    """The CPU, or a way to an NPU.

    Attributes:
        name: As the `device` of `load` takes it.
        reason: Why it is, or is not, usable.
        isa, cores: The CPU's instruction set, and the cores that the process may use. None for an
            NPU.
    """

    name: str
    usable: bool
    reason: str
    isa: str | None
    cores: int | None


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where an operator runs, and why.

    Attributes:
        index, op: Its number and its name in the model.
        name: The name of its first output.
    """

    index: int
    op: str
    name: str
    device: str
    reason: str


def devices() -> list[Device]:
    """The CPU, and then each way to an NPU, which is tried in a worker process."""
    return [
        Device(name, usable, reason, isa or None, cores or None)
        for name, usable, reason, isa, cores in _native.devices()
    ]
