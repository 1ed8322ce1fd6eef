"""Results as JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def _well_formed(text: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    """What JSON can hold. It has no NaN or infinity, so those become null."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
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


def print_json(document: object) -> None:
    print(json.dumps(_plain(document), indent=2, allow_nan=False))
