"""npu devices."""

import argparse

from .._devices import devices
from .documents import print_json
from .failures import Exit
from .text import show, table

SUMMARY = "lists the CPU and each way to an NPU, and says why it is usable or not"
USAGE = "[--json]"
EXAMPLES = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def execute(arguments: argparse.Namespace) -> Exit:
    found = devices()
    if arguments.json:
        print_json({"devices": found})
    else:
        rows = [(device.name, "yes" if device.usable else "no", device.reason) for device in found]
        show(*table(["device", "usable", "reason"], rows))
    return Exit.SUCCESS
