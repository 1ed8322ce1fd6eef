"""Numbers, counts, units and long names, as the command words them."""

from collections.abc import Sequence

from .._reports import Step

_LONGEST_NAME = 56


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str) -> str:
    """Converters join the names of all that they fuse, which would fill several lines."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if value < 999.5:
            return f"{value:.3g} {unit}".rstrip()
        value /= base
    return f"{number(float(f'{value:.3g}'))} {units[-1]}"


def quantity(count: float) -> str:
    return _scaled(count, 1000, ["", "k", "M", "G", "T"])


def byte_size(size: int) -> str:
    return _scaled(size, 1024, ["B", "KiB", "MiB", "GiB"])


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e6, 1000, ["us", "ms", "s"])


def operator_names(step: Step) -> str:
    return "+".join([step.op, *step.fused])
