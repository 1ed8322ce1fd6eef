"""Cuts the error of 8 bits: tighter ranges, and rounding that suits a layer's inputs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._types import Array


class Histogram:
    """The values of a tensor, within the range that calibration found."""

    _BINS = 1024
    _VALUES_PER_SAMPLE = 20_000
    # Errors from rounding cancel in the next layer's sums. Those from cutting off have one sign and
    # come in patches, so they add up.
    _WEIGHT_OF_CUTTING_OFF = 16

    def __init__(self, low: float, high: float) -> None:
        self._range = min(low, 0), max(high, 0)
        self._counts = np.zeros(self._BINS)

    def add(self, tensor: Array, random: np.random.Generator) -> None:
        values = tensor.reshape(-1)
        if len(values) > self._VALUES_PER_SAMPLE:
            values = values[random.integers(len(values), size=self._VALUES_PER_SAMPLE)]
        # Zero is always exact.
        self._counts += np.histogram(values[values != 0], self._BINS, self._range)[0]

    def best_shares(self) -> tuple[float, float]:
        """Of each end of the range, for the least squared error from rounding and cutting off."""
        low, high = self._range
        edges = np.linspace(low, high, self._BINS + 1)
        centres, shares = (edges[1:] + edges[:-1]) / 2, np.linspace(1, 0.3, 29)[:, None]
        below = np.maximum(low * shares - centres, 0) ** 2 @ self._counts
        above = np.maximum(centres - high * shares, 0) ** 2 @ self._counts
        rounding = ((high * shares.T - low * shares) / 255) ** 2 / 12 * self._counts.sum()
        errors = (below[:, None] + above) * self._WEIGHT_OF_CUTTING_OFF + rounding
        lower, upper = np.unravel_index(errors.argmin(), errors.shape)
        return float(shares[lower, 0]), float(shares[upper, 0])


class FilterRounder:
    """Rounds a convolution's weights one at a time, and has the rest make up for each error.

    Rounding each to the nearest adds errors that neighbouring pixels, being alike, do not cancel.
    This is the method of GPTQ (Frantar et al., 2022), over blocks of input channels.
    """

    _MOST_IN_BLOCK = 600
    _WINDOWS_PER_SAMPLE = 128
    _DAMPING = 0.02

    def __init__(self, weights: Array, groups: int, dilations: Sequence[int]) -> None:
        """`weights` is [out, in / groups, window...]."""
        self._weights, self._groups = weights, groups
        self._dilations = dilations or [1] * (weights.ndim - 2)
        channels, taps = weights.shape[1], math.prod(weights.shape[2:])
        fitting = range(1, max(self._MOST_IN_BLOCK // taps, 1) + 1)
        self._block = taps * max(count for count in fitting if channels % count == 0)
        blocks = groups * channels * taps // self._block
        self._products = np.zeros((blocks, self._block, self._block), np.float32)

    def add(self, image: Array, random: np.random.Generator) -> None:
        """`image` is [batch, channels, space...]."""
        steps = zip(self._weights.shape[2:], self._dilations, strict=True)
        spans = [(size - 1) * step + 1 for size, step in steps]
        padded = np.pad(image[0], [(0, 0), *((span // 2, span // 2) for span in spans)])
        # NumPy's own annotations for several axes differ from one release to the next.
        space: Any = tuple(range(1, padded.ndim))
        windows: Any = sliding_window_view(padded, spans, space)
        places = [random.integers(size, size=self._WINDOWS_PER_SAMPLE) for size in image.shape[2:]]
        chosen = windows[:, *places, *(slice(None, None, step) for step in self._dilations)]
        columns = np.moveaxis(chosen, 1, -1).reshape(len(self._products), self._block, -1)
        self._products += columns @ columns.transpose(0, 2, 1)

    def round(self, scales: Array) -> Array:
        """There is a scale for each `out`."""
        shape, block = self._weights.shape, self._block
        exact = self._weights.reshape(shape[0], -1) / scales.reshape(-1, 1)
        # This is [groups, blocks, block, filters].
        grouped = exact.reshape(self._groups, shape[0] // self._groups, -1, block).transpose(
            0, 2, 3, 1
        )
        exact = grouped.reshape(len(self._products), block, -1)
        products = np.nan_to_num(self._products.astype(float), posinf=0, neginf=0)
        damping = self._DAMPING * np.trace(products, axis1=1, axis2=2) / block + 1e-20
        inverse = np.linalg.inv(products + damping[:, None, None] * np.eye(block))
        factor = np.linalg.cholesky((inverse + inverse.transpose(0, 2, 1)) / 2).astype(np.float32)
        rounded, errors = np.empty_like(exact), np.empty_like(exact)
        for at in range(block):
            wanted = exact[:, at] - (factor[:, at, None, :at] @ errors[:, :at])[:, 0]
            rounded[:, at] = np.clip(np.rint(wanted), -127, 127)
            errors[:, at] = (wanted - rounded[:, at]) / factor[:, at, at, None]
        return np.asarray(
            rounded.reshape(grouped.shape).transpose(0, 3, 1, 2).reshape(shape), np.int8
        )
