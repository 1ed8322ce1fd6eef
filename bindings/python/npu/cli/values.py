"""The types of the options' values, for argparse."""

import argparse
import math


def count(text: str) -> int:
    if not text.isdecimal() or len(text) > 10 or int(text) >= 2**31:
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


def counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"takes KEY=VALUE, got {text!r}")
    return key, value


def named_shape(text: str) -> tuple[str, list[int]]:
    name, equals, sizes = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"takes a name and sizes, as in x=1,8,8,3; got {text!r}")
    return name, counts(sizes)
