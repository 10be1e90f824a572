"""Tells by their elements whether one array was taken from another."""

from __future__ import annotations

from typing import Any

import numpy as np


def distinct_count(array: np.ndarray) -> int:
    """How many different values it has, not counting Inf and NaN. The more, the less likely a match by chance."""
    if array.dtype.kind in "OSU":
        return 3 * len(set(array.ravel().tolist()))
    values = array.ravel()[:4096].astype(np.float64)
    return len(np.unique(values[np.isfinite(values)]))


def equal(a: Any, b: Any) -> Any:
    """Element by element, with NaN equal to NaN."""
    return (a == b) | ((a != a) & (b != b))


def kinds_in(array: np.ndarray) -> set[str]:
    tests = {"nan": np.isnan, "inf": np.isinf}
    return {kind for kind, test in tests.items() if array.dtype.kind == "f" and test(array).any()}


def has_same_gaps(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether they hold NaN at the same places, and Inf too."""
    return a.size == b.size and all(np.array_equal(test(a).ravel(), test(b).ravel()) for test in (np.isnan, np.isinf))


def holds_neighbours(source: np.ndarray, taken: np.ndarray) -> bool:
    """Whether `source` has all the finite values of the bad rows of `taken`, or of its first bad column."""
    if taken.ndim == 0:
        return False
    rows = taken.reshape(len(taken), -1)
    is_bad = ~np.isfinite(rows)
    candidates = source.astype(taken.dtype)
    for line in (rows[is_bad.any(axis=1)], rows[:, is_bad.any(axis=0).argmax()]):
        finite = line[np.isfinite(line)][:256]
        is_telling = distinct_count(finite) >= 3 or distinct_count(finite[finite != np.round(finite)]) == 2
        if is_telling and np.isin(finite, candidates).all():
            return True
    return False
