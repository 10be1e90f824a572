"""The few numbers that stand for an array."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from ...wire.channel import Json


def _real(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "c":
        return np.abs(array)
    return array if array.dtype.itemsize >= 4 else array.astype(np.float32)


def _norm(array: np.ndarray) -> float:
    """Not finite if an element is not. BLAS is avoided, since its threads would compete with TensorFlow's."""
    flat = array.ravel()
    norm = math.sqrt(np.einsum("i,i->", flat, flat, dtype=np.float64))
    if 1e-150 < norm < math.inf or array.dtype != np.float64 or not array.size:
        return norm
    # Squares of float64 values overflow and underflow long before the values do.
    peak = float(np.abs(flat).max())
    with np.errstate(all="ignore"):
        return peak * _norm(flat / peak) if 0 < peak < math.inf else peak


def summary_of(array: np.ndarray, scale: float = 1.0) -> Json:
    """Of the finite elements, each divided by `scale`, which is positive."""
    array = _real(np.asarray(array))
    norm, bad = _norm(array), 0
    if not math.isfinite(norm):
        finite = array[np.isfinite(array)]
        array, norm, bad = finite, min(_norm(finite), sys.float_info.max), array.size - finite.size
    if not array.size:
        return {"bad": bad}
    return {"min": float(array.min()) / scale, "max": float(array.max()) / scale, "norm": norm / scale, "bad": bad}


def summary_of_rows(rows: np.ndarray, indices: np.ndarray, row_count: int, scale: float) -> Json:
    """Of a sparse gradient, as if it were dense: rows with one index add up, and all others are zero."""
    distinct, places = np.unique(indices, return_inverse=True)
    has_gaps = len(distinct) < row_count
    sums = np.zeros((len(distinct) + has_gaps, *rows.shape[1:]), np.promote_types(_real(rows).dtype, np.float32))
    with np.errstate(all="ignore"):
        np.add.at(sums, places.ravel(), _real(rows))
    return summary_of(sums, scale)


def change_of(before: np.ndarray, after: np.ndarray | None) -> Json:
    """A weight's value at the end of a run and, if the run wrote it, its update."""
    if after is None or after.shape != before.shape:
        return {"value": summary_of(before if after is None else after)}
    with np.errstate(all="ignore"):
        update = [_norm(_real(after - before)), _norm(_real(before))]
    return {"value": summary_of(after), **({"update": update} if math.isfinite(sum(update)) else {})}


def total_of(loss: Any) -> float:
    """A tape differentiates the sum of a loss that is no scalar."""
    if not loss.shape:
        return float(loss.real)
    with np.errstate(all="ignore"):
        return float(loss.real.astype(np.float64).sum())
