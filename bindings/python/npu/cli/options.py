"""The options that several commands share."""

import argparse
import os

from .._context import Context
from .._graph import Graph
from .._options import Options, encode_options
from .._recipe import FileModel, Recipe
from . import values
from .text import note


def add_load_options(parser: argparse.ArgumentParser, *, has_one_device: bool = True) -> None:
    group = parser.add_argument_group("loading")
    if has_one_device:
        group.add_argument(
            "--device",
            help="cpu, noe, delegate:PATH or ort:PROVIDER (default: noe for a .cix, or else cpu)",
        )
        group.add_argument(
            "--fallback", metavar="MODEL", help="runs on the CPU instead if the device is absent"
        )
    group.add_argument(
        "--threads", type=values.positive_count, metavar="N", help="threads for one run"
    )
    group.add_argument("--signature", metavar="NAME", help="which of the model's signatures")
    group.add_argument("--member", metavar="NAME", help="which model of a .task bundle")
    group.add_argument(
        "--shape",
        type=values.named_shape,
        action="append",
        metavar="NAME=1,8,8,3",
        help="fixes an input's dynamic dimensions; repeat for each",
    )
    group.add_argument(
        "--tensor",
        action="append",
        metavar="NAME",
        help="an inner tensor or NIR node to return instead of the outputs; repeat for each",
    )
    for receiver in ("delegate", "provider"):
        group.add_argument(
            f"--{receiver}-option",
            type=values.pair,
            action="append",
            metavar="KEY=VALUE",
            help=f"passed to the {receiver}; repeat for each",
        )
    group.add_argument(
        "--dt",
        type=values.positive_real,
        help="NIR: the length of a step (default: 1e-4, if the time constants fit that)",
    )
    group.add_argument(
        "--reset",
        metavar="KIND",
        help="NIR: value (default), subtract, snntorch or snntorch_immediate",
    )
    group.add_argument(
        "--option",
        type=values.pair,
        action="append",
        metavar="KEY=VALUE",
        help="any other load option, such as memory_limit=100000000; repeat for each",
    )


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=values.positive_real,
        metavar="SECONDS",
        help="the longest that a run may take",
    )


def load_options(arguments: argparse.Namespace, device: str | None = None) -> Options:
    """--option is passed on as it is, so it may repeat a key."""
    flags = {
        "device": getattr(arguments, "device", device),
        "fallback": getattr(arguments, "fallback", None),
        "signature": arguments.signature,
        "member": arguments.member,
        "shapes": dict(arguments.shape or ()),
        "outputs": arguments.tensor,
        "delegate_options": dict(arguments.delegate_option or ()),
        "provider_options": dict(arguments.provider_option or ()),
        "dt": arguments.dt,
        "reset": arguments.reset,
    }
    others = [
        pair for key, value in arguments.option or () for pair in encode_options({key: value})
    ]
    return encode_options(flags) + others


def load_graph(
    path: str,
    arguments: argparse.Namespace,
    *,
    context: Context | None = None,
    device: str | None = None,
) -> Graph:
    context = context or Context(threads=arguments.threads)
    model = FileModel(os.fsencode(path))
    graph = Graph._make(Recipe.from_disk(model, context, load_options(arguments, device)))
    if graph.fallback_reason:
        note(f"running on the CPU, as {graph.fallback_reason}")
    return graph
