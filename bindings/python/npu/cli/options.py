"""The options that several commands share, and the types of their values."""

import argparse
import math
from typing import Any

from .._context import Context
from .._graph import Graph, load
from .text import note


def count(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"takes a whole number, got {text!r}")
    return int(text)


def positive_count(text: str) -> int:
    if count(text) == 0:
        raise argparse.ArgumentTypeError("takes at least 1, got 0")
    return int(text)


def real(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"takes a number, got {text!r}")
    return value


def positive_real(text: str) -> float:
    if real(text) <= 0:
        raise argparse.ArgumentTypeError(f"takes a number above 0, got {text!r}")
    return float(text)


def fraction(text: str) -> float:
    if not 0 <= real(text) <= 1:
        raise argparse.ArgumentTypeError(f"takes a number from 0 to 1, got {text!r}")
    return float(text)


def reals(text: str) -> list[float]:
    return [real(part) for part in text.split(",")]


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"takes KEY=VALUE, got {text!r}")
    return key, value


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, equals, sizes = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"takes a name and sizes, as in x=1,8,8,3; got {text!r}")
    return name, [count(size) for size in sizes.split(",")]


def add_load_options(parser: argparse.ArgumentParser, *, has_one_device: bool = True) -> None:
    group = parser.add_argument_group("loading")
    if has_one_device:
        group.add_argument(
            "--device", help="cpu, noe or delegate:PATH (default: noe for a .cix, or else cpu)"
        )
        group.add_argument(
            "--fallback", metavar="MODEL", help="runs on the CPU instead if the device is absent"
        )
    group.add_argument("--threads", type=positive_count, metavar="N", help="threads for one run")
    group.add_argument("--signature", metavar="NAME", help="which of the model's signatures")
    group.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        metavar="NAME=1,8,8,3",
        help="fixes an input's open dimensions; repeat for each",
    )
    group.add_argument(
        "--tensor",
        action="append",
        metavar="NAME",
        help="an inner tensor or NIR node to return instead of the outputs; repeat for each",
    )
    group.add_argument(
        "--delegate-option",
        type=_pair,
        action="append",
        metavar="KEY=VALUE",
        help="passed to the delegate; repeat for each",
    )
    group.add_argument("--dt", type=positive_real, help="NIR: the length of a step (default: 1e-4)")
    group.add_argument(
        "--reset",
        metavar="KIND",
        help="NIR: value (default), subtract, snntorch or snntorch_immediate",
    )


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=positive_real, metavar="SECONDS", help="the longest that a run may take"
    )


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "device": getattr(arguments, "device", None),
        "fallback": getattr(arguments, "fallback", None),
        "signature": arguments.signature,
        "shapes": dict(arguments.shape or ()),
        "outputs": arguments.tensor,
        "delegate_options": dict(arguments.delegate_option or ()),
        "dt": arguments.dt,
        "reset": arguments.reset,
    }


def load_graph(path: str, arguments: argparse.Namespace, **changes: Any) -> Graph:
    changes.setdefault("context", Context(threads=arguments.threads))
    graph = load(path, **load_options(arguments) | changes)
    if graph.fallback_reason:
        note(f"running on the CPU, as {graph.fallback_reason}")
    return graph
