"""npu check."""

import argparse
import os

from .._context import Context
from .._devices import run_check
from .documents import print_json
from .failures import Exit
from .options import add_load_options, load_options
from .text import show

SUMMARY = "tries a model on a device, and prints a report to paste into a bug"
USAGE = "MODEL [--device DEVICE] [options]"
EXAMPLES = """examples:
  npu check model.cix --fallback model.onnx
  npu check model.tflite --device delegate:libteflon.so
  npu check model.onnx --device ort:zhouyi"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    add_load_options(parser)


def execute(arguments: argparse.Namespace) -> Exit:
    context = Context(threads=arguments.threads)
    found = run_check(os.fsencode(arguments.model), context, load_options(arguments))
    if arguments.json:
        print_json(found)
    else:
        show(*found.text.splitlines())
    return Exit.SUCCESS if found.passed else Exit.FAILURE
