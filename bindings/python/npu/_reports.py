"""Plans, profiles, costs and memory use."""

import dataclasses
from collections.abc import Sequence
from typing import Any, overload

from . import _native
from ._arguments import real, whole


@dataclasses.dataclass(frozen=True)
class Memory:
    """A graph's memory, in bytes.

    Attributes:
        weights: Constants and packed weights.
        arenas: What live jobs work in.
        pooled: What finished jobs left for the next ones. `Graph.trim` gives it back.
    """

    weights: int
    arenas: int
    pooled: int


@dataclasses.dataclass(frozen=True)
class Cost:
    """The time that some operations imply at a peak rate, beside the measured time if there is one.

    `estimated_seconds` assumes that the device runs at its peak throughout, so it is a lower bound.
    """

    operations: int
    peak_tops: float
    estimated_seconds: float
    measured_seconds: float | None = None
    measured_gops: float | None = None

    def __str__(self) -> str:
        text = (
            f"{self.operations:,} operations: an estimated {self.estimated_seconds * 1e3:.4g} ms "
            f"at a peak of {self.peak_tops:g} TOPS"
        )
        if self.measured_seconds is None:
            return text
        return (
            f"{text}; measured {self.measured_seconds * 1e3:.4g} ms, {self.measured_gops:.4g} GOPS"
        )


def cost(operations: int, peak_tops: float, measured_seconds: float | None = None) -> Cost:
    """Estimates the time of `operations` on a device with a peak of `peak_tops`."""
    seconds = 0.0 if measured_seconds is None else real("measured_seconds", measured_seconds)
    count = whole("operations", operations, most=2**64 - 1)
    return Cost(**_native.cost(count, True, real("peak_tops", peak_tops), seconds))


@dataclasses.dataclass(frozen=True)
class Step:
    """One step of a lowered graph.

    Attributes:
        op: The model's own name for the operator.
        name: The name of its first output.
        kind: "compute" or "move"; or "plan" for a profile's time in planning for new shapes.
        fused: The operators that were folded into it.
        input_offsets, output_offsets: In the arena; None for a tensor that lies outside it.
        bytes: Read and written, weights included.
        seconds, gops: Measured; 0 in a plan.
    """

    op: str
    name: str
    kind: str
    kernel: str
    device: str
    fused: tuple[str, ...]
    input_offsets: tuple[int | None, ...]
    output_offsets: tuple[int | None, ...]
    macs: int
    bytes: int
    seconds: float
    gops: float


@dataclasses.dataclass(frozen=True, repr=False)
class Report(Sequence[Step]):
    """A plan or a profile: a sequence of steps, which prints as a table.

    Attributes:
        macs: The multiply-accumulates of convolutions and matrix products.
        operations: Twice `macs`.
        seconds, gops: Measured; 0 in a plan.
        complete: False if only a run can tell the remaining steps, as with a loop.
    """

    steps: tuple[Step, ...]
    arena_size: int
    macs: int
    operations: int
    seconds: float
    gops: float
    complete: bool
    text: str

    def cost(self, peak_tops: float) -> Cost:
        """The time that its operations imply at `peak_tops`, beside a profile's measured rate.

        A plan that is not `complete` raises UnsupportedError.
        """
        peak = real("peak_tops", peak_tops)
        return Cost(**_native.cost(self.operations, self.complete, peak, self.seconds))

    def __len__(self) -> int:
        return len(self.steps)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Step, ...]: ...
    def __getitem__(self, index: int | slice) -> Step | tuple[Step, ...]:
        return self.steps[index]

    def __repr__(self) -> str:
        return self.text


def read_report(fields: dict[str, Any]) -> Report:
    steps = tuple(Step(**step) for step in fields.pop("steps"))
    return Report(steps, **fields)
