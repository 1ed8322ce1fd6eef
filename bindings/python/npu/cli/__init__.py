"""The command `npu`. Its modules are not a public interface; docs/command.md describes it."""

import argparse
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from .. import __version__
from ..errors import invalid_argument
from . import bench, check, compare, devices, evaluate, inspect, quantize, run
from .documents import print_error
from .failures import Exit, describe_failure, wants_tracebacks
from .text import note

_COMMANDS = {
    "devices": devices,
    "check": check,
    "inspect": inspect,
    "run": run,
    "bench": bench,
    "compare": compare,
    "eval": evaluate,
    "quantize": quantize,
}


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message}; see {self.prog} --help")


def make_parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """That of `npu` itself, and each command's."""
    parser = _Parser(
        prog="npu",
        description="Inspects, runs, measures and quantizes .tflite, .onnx, .nir and .cix models.",
        epilog="npu COMMAND --help describes a command.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"npu {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=f"npu {name} {module.SUMMARY}.",
            usage=f"npu {name} {module.USAGE}",
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--json", action="store_true", help="print one JSON document")
        command.set_defaults(execute=module.execute)
        module.add_arguments(command)
    return parser, commands.choices


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser, commands = make_parsers()
    words = list(words)
    # argparse would take this value for an option.
    for index in reversed(range(len(words))):
        if words[index : index + 2] == ["--scaling", "-1..1"]:
            words[index : index + 2] = ["--scaling=-1..1"]
    if words and words[0] in commands:
        # Only a parser without subcommands lets options stand between the files.
        return commands[words[0]].parse_intermixed_args(words[1:])
    return parser.parse_args(words or ["--help"])


def _execute(words: Sequence[str]) -> int:
    try:
        arguments = _parse(words)
        status: Exit = arguments.execute(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except SystemExit:  # After --help or --version.
        return Exit.SUCCESS
    except _UsageError as error:
        return _report(invalid_argument(str(error)), Exit.USAGE, words)
    except KeyboardInterrupt as error:
        return _report(error, Exit.INTERRUPTED, words)
    except Exception as error:
        if wants_tracebacks():
            raise
        return _report(error, Exit.FAILURE, words)
    return status


def _report(error: BaseException, status: Exit, words: Sequence[str]) -> Exit:
    note(describe_failure(error).message)
    if "--json" in words:
        print_error(error)
    return status


def main(words: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit code."""
    if sys.stdout is None:
        note("io: standard output is closed")
        return Exit.FAILURE
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.showwarning = lambda message, *_: note(f"warning: {message}")
        try:
            status = _execute(sys.argv[1:] if words is None else words)
            sys.stdout.flush()
        except OSError as error:
            # Python would try the unwritten text again at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Exit.CLOSED_PIPE if isinstance(error, BrokenPipeError) else Exit.FAILURE
    return status
