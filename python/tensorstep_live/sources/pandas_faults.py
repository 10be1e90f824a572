"""pandas turns NumPy's warnings off for its arithmetic, so a division by zero is noted where pandas is asked for it."""

from __future__ import annotations

import contextlib
import sys
from types import ModuleType
from typing import Any

from ..patching import patch
from .numpy_faults import note_fault


def _is_aligned(operand: Any, result: Any) -> bool:
    """Otherwise pandas has matched them by label, and an element's operands are not where NumPy would have them."""
    return all(own.equals(axis) for own, axis in zip(getattr(operand, "axes", [])[::-1], result.axes[::-1]))


def _note_if_by_zero(dividend: Any, divisor: Any, result: Any) -> None:
    with contextlib.suppress(Exception):
        is_aligned = _is_aligned(dividend, result) and _is_aligned(divisor, result)
        if is_aligned and (sys.modules["numpy"].asarray(divisor) == 0).any():
            note_fault("divide", sys._getframe(3))


def _divide(divide: Any, own: Any, other: Any) -> Any:
    result = divide(own, other)
    _note_if_by_zero(own, other, result)
    return result


def _divide_other(divide: Any, own: Any, other: Any) -> Any:
    result = divide(own, other)
    _note_if_by_zero(other, own, result)
    return result


def watch_divisions(pandas: ModuleType) -> None:
    for owner in (pandas.DataFrame, pandas.Series):
        patch(owner, "__truediv__")(_divide)
        patch(owner, "__rtruediv__")(_divide_other)
