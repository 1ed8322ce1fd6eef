"""Measures how the tensors of two models differ."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np

from .._descriptor import Descriptor
from .._types import Array
from .tensors import as_doubles, class_scores


@dataclasses.dataclass(frozen=True)
class Difference:
    """Of a pair of outputs, on one sample.

    Attributes:
        rows: How many rows of class scores it has, of which `agreeing` have the same best class.
    """

    max_error: float
    total_error: float
    values: int
    cosine: float
    rows: int
    agreeing: int


def _cosine(a: Array, b: Array) -> float:
    if np.array_equal(a, b):
        return 1.0
    if not a.any() or not b.any():
        return 0.0
    # Scaled first, so that no square overflows or vanishes.
    a, b = a / np.abs(a).max(), b / np.abs(b).max()
    return float(np.clip(a @ b / math.sqrt((a @ a) * (b @ b)), -1, 1))


def measure(a: Array, b: Array, tensor: Descriptor) -> Difference:
    """`a` and `b` are real values in one shape, and `tensor` describes `a`.

    A NaN or an infinity that only one has is an infinite error, with a cosine of -1.
    """
    ours, theirs = class_scores(a, tensor), class_scores(b, tensor)
    agrees = np.zeros(0) if ours is None or theirs is None else ours.argmax(1) == theirs.argmax(1)
    if "c" in (a.dtype.kind, b.dtype.kind):
        a, b = a.astype(complex), b.astype(complex)
    x, y = as_doubles(a), as_doubles(b)
    is_finite = np.isfinite(x) & np.isfinite(y)
    if np.array_equal(x[~is_finite], y[~is_finite], equal_nan=True):
        errors, cosine = np.abs(x[is_finite] - y[is_finite]), _cosine(x[is_finite], y[is_finite])
    else:
        errors, cosine = np.array([math.inf]), -1.0
    return Difference(
        max_error=float(errors.max(initial=0)),
        total_error=float(errors.sum()),
        values=x.size,
        cosine=cosine,
        rows=len(agrees),
        agreeing=int(agrees.sum()),
    )


@dataclasses.dataclass(frozen=True)
class Summary:
    """Of several differences. `top1_agreement` is None if none is of class scores."""

    max_error: float
    mean_error: float
    min_cosine: float
    mean_cosine: float
    top1_agreement: float | None


def combine(differences: Sequence[Difference]) -> Summary:
    values = sum(each.values for each in differences)
    rows = sum(each.rows for each in differences)
    return Summary(
        max_error=max((each.max_error for each in differences), default=math.nan),
        mean_error=sum(each.total_error for each in differences) / max(values, 1),
        min_cosine=min((each.cosine for each in differences), default=math.nan),
        mean_cosine=statistics.fmean([each.cosine for each in differences] or [math.nan]),
        top1_agreement=sum(each.agreeing for each in differences) / rows if rows else None,
    )
