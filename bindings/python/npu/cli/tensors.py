"""Arrays as real values: converting, arranging and summarizing them."""

import dataclasses
import math

import numpy as np

from .._descriptor import Descriptor
from .._types import Array, Shape, spell


def spelled(tensor: Descriptor) -> str:
    return spell(tensor.type or f"vendor{tensor.vendor_type}", tensor.shape)


def real_values(array: Array, tensor: Descriptor) -> Array:
    """`array` has the tensor's own type."""
    return array if tensor.real_type == tensor.type else tensor.dequantize(array)


def as_doubles(array: Array) -> Array:
    """Flat, with a complex number as its two parts."""
    if array.dtype.kind == "c":
        return array.astype(np.complex128).reshape(-1).view(np.float64)
    return array.astype(np.float64).reshape(-1)


def fits(sizes: tuple[int, ...], shape: Shape | None) -> bool:
    return shape is None or (
        len(sizes) == len(shape)
        and all(wanted in (None, size) for size, wanted in zip(sizes, shape, strict=True))
    )


def rearranged(array: Array, shape: Shape | None) -> Array:
    """One model's tensor as another lays it out: flat, with other axes of 1, or channel-first.

    An array that none of those turns into `shape` comes back as it is.
    """
    if shape is None or fits(array.shape, shape):
        return array
    sizes = [1 if size is None else size for size in shape]
    ours, theirs = ([size for size in each if size != 1] for each in (array.shape, sizes))
    if array.size == math.prod(sizes) and (ours == theirs or 1 in (array.ndim, len(sizes))):
        return array.reshape(sizes)
    if array.ndim == 4:
        for order in ((0, 3, 1, 2), (0, 2, 3, 1)):
            if fits(array.transpose(order).shape, shape):
                return array.transpose(order)
    return array


def in_one_shape(a: Array, b: Array) -> tuple[Array, Array]:
    """Their shapes still differ if `rearranged` cannot make one of the other."""
    # A .cix may know no shape, and then the other's says what the values are.
    if a.ndim == 1:
        a = rearranged(a, b.shape)
    return a, rearranged(b, a.shape)


def class_scores(array: Array, tensor: Descriptor) -> Array | None:
    """[batch, classes], if real values could be a score for each class. Spikes are counted."""
    if tensor.is_spike_train:
        return spike_trains(array, tensor).sum(axis=1) if is_spikes(array) else None
    if array.dtype.kind != "f" or array.size == 0 or array.ndim == 0:
        return None
    rows = array.reshape(1 if array.ndim == 1 else len(array), -1)
    return rows if rows.shape[1] > 1 and rows.shape[1] in array.shape else None


@dataclasses.dataclass(frozen=True)
class Statistics:
    """Of the finite values; NaN if there are none."""

    min: float
    max: float
    mean: float
    not_finite: int


def summarize(array: Array) -> Statistics:
    values = as_doubles(array)
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return Statistics(math.nan, math.nan, math.nan, values.size)
    return Statistics(finite.min(), finite.max(), finite.mean(), values.size - finite.size)


def is_spikes(array: Array) -> bool:
    """Whether it holds counts of spikes, and not voltages or currents."""
    values = as_doubles(array)
    return bool(np.all(np.isfinite(values) & (values >= 0) & (values == np.round(values))))


def spike_trains(array: Array, tensor: Descriptor) -> Array:
    """[batch, steps, neurons], whether or not the array has a batch."""
    assert tensor.shape is not None
    neurons = math.prod(size or 1 for size in tensor.shape[2:])
    batch = math.prod(array.shape[1:]) // neurons
    return array.reshape(len(array), batch, neurons).transpose(1, 0, 2)
