"""Seeded random tensors and quantization that lean towards the edges of their ranges."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from .writer import Quant

T = TypeVar("T")

BYTE_TYPES = [np.uint8, np.int8]
ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]
# Sizes on both sides of the usual vector and tile widths.
EDGE_SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 64, 65]


def pick(rng: Generator, choices: Sequence[T]) -> T:
    """One of `choices`, as it is: `rng.choice` would make it a NumPy value."""
    return choices[rng.integers(len(choices))]


def between(rng: Generator, low: int, high: int) -> int:
    """An integer from `low` to `high`, both included."""
    return int(rng.integers(low, high, endpoint=True))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A float32 value, as likely in one octave of the range as in another."""
    return float(np.float32(np.exp(rng.uniform(np.log(low), np.log(high)))))


def shape(rng: Generator, rank: int, largest: int = 6) -> list[int]:
    return [between(rng, 1, largest) for _ in range(rank)]


def values(rng: Generator, dtype: DTypeLike, shape: Sequence[int]) -> np.ndarray:
    """Standard normal floats, or integers over their whole range with a tenth at its two ends."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    limits = np.iinfo(dtype)
    data = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    ends = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    return np.where(rng.random(shape) < 0.1, ends, data)


def every_value(dtype: DTypeLike) -> np.ndarray:
    """All the values of an 8-bit or 16-bit type, in order."""
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype)


def zero_point(rng: Generator, dtype: DTypeLike) -> int:
    """Anywhere in an 8-bit type's range, often at an end or the middle; 0 for a wider type."""
    limits = np.iinfo(dtype)
    if limits.bits > 8:
        return 0
    anywhere = between(rng, limits.min, limits.max)
    return pick(rng, [limits.min, limits.min, limits.max, limits.min + 128, *[anywhere] * 8])


def quant(rng: Generator, dtype: DTypeLike, low: float = 1e-3, high: float = 0.2) -> Quant | None:
    """A scale from `low` to `high` with any zero point; None for a type that is not an integer.

    One scale in five is rounded to a power of two, since those put results exactly on ties.
    """
    if np.dtype(dtype).kind not in "iu":
        return None
    scale = log_uniform(rng, low, high)
    if rng.random() < 0.2:
        scale = float(np.clip(2.0 ** round(np.log2(scale)), low, high))
    return Quant(scale, zero_point(rng, dtype))
