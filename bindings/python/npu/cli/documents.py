"""Results as JSON."""

import dataclasses
import json
import math
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .failures import describe_failure
from .text import write

_PRINTED = "The JSON document ends with this error."


def _well_formed(text: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    """What JSON can hold. It has no NaN or infinity, so those become null."""
    if dataclasses.is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        value = {name: each for name, each in members.items() if not isinstance(each, bytes)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_well_formed(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return _well_formed(value) if isinstance(value, str) else value


def _encode(value: object) -> str:
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def print_json(document: object) -> None:
    print(_encode(document))


def print_error(error: BaseException) -> None:
    if _PRINTED not in getattr(error, "__notes__", ()):
        print_json({"error": describe_failure(error)})


def stream_json(members: Mapping[str, object], results: Iterable[object]) -> None:
    """One document, whose "results" are printed as they come. An error among them ends it."""
    opening = _encode(members).removesuffix("\n}") + ',\n  "results": [\n'
    has_begun = False
    try:
        for result in results:
            text = (",\n" if has_begun else opening) + textwrap.indent(_encode(result), "    ")
            has_begun = True
            write(text, sys.stdout)
            sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        if has_begun:
            print("\n  ]," + _encode({"error": describe_failure(error)}).removeprefix("{"))
            error.add_note(_PRINTED)
        raise
    print("\n  ]\n}" if has_begun else opening + "  ]\n}")
