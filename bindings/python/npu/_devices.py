"""The devices at hand, and which of them runs each operator."""

import dataclasses
from typing import Literal

from . import _native
from ._arguments import Path, file_path
from ._context import Context, choose_context, native_context
from ._options import Options, encode_options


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


@dataclasses.dataclass(frozen=True)
class CheckStep:
    """One thing that `check` tried.

    Attributes:
        cause: The likely cause of a failure, or None.
    """

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str
    cause: str | None


@dataclasses.dataclass(frozen=True)
class Check:
    """What a model did on a device. Printing it gives `text`, the report to paste into a bug."""

    passed: bool
    steps: list[CheckStep]
    text: str

    def __str__(self) -> str:
        return self.text


def devices() -> list[Device]:
    """The CPU, and then each way to an NPU, which is tried in a worker process."""
    return [
        Device(name, usable, reason, isa or None, cores or None)
        for name, usable, reason, isa, cores in _native.devices()
    ]


def check(
    model: Path, *, threads: int | None = None, context: Context | None = None, **options: object
) -> Check:
    """Tries a model on a device, with the options of `load`. What fails is in the result.

    The model is loaded, run repeatedly, compared with the CPU or its `fallback`, given a deadline
    that it misses, and has its worker killed.
    """
    path = file_path("model", model)
    return run_check(path, choose_context(threads, context), encode_options(options))


def run_check(path: bytes, context: Context | None, options: Options) -> Check:
    passed, steps, text = _native.check(native_context(context), path, options)
    return Check(passed, [CheckStep(*step[:3], step[3] or None) for step in steps], text)
