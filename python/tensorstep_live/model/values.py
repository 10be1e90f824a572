"""Tensors as the debugger knows them."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, Hashable, Sequence

import numpy as np

from ..tf_internals import context, dtype_of, dtypes, elements_of, quick_execute, size_of, unique_id
from ..wire.channel import Json
from .elements import encode, native, summarize

INEXACT = {dtype.as_datatype_enum for dtype in (dtypes.half, dtypes.bfloat16, dtypes.float32, dtypes.float64)}
COMPLEX = {dtypes.complex64.as_datatype_enum, dtypes.complex128.as_datatype_enum}
INEXACT |= COMPLEX
HALF, FLOAT32 = dtypes.half.as_datatype_enum, dtypes.float32.as_datatype_enum
INT32, INT64 = dtypes.int32.as_datatype_enum, dtypes.int64.as_datatype_enum
BOOL = dtypes.bool.as_datatype_enum
RESOURCE, VARIANT = dtypes.resource.as_datatype_enum, dtypes.variant.as_datatype_enum

_FEW = 2**16
_LARGEST_MODERATE = math.sqrt(np.finfo(np.float32).max)
_ids = itertools.count()


def array_of(tensor: Any) -> np.ndarray:
    """Shares the tensor's memory where it can, and is not seen by the hook on `numpy()`."""
    return np.asarray(elements_of(tensor), dtype=object if tensor.dtype == dtypes.string else None)


def is_finite(array: np.ndarray) -> bool:
    array = native(array)
    return array.dtype.kind not in "fc" or bool(np.isfinite(array).all())


def has_nan(array: np.ndarray) -> bool:
    array = native(array)
    return array.dtype.kind in "fc" and bool(np.isnan(array).any())


def is_moderate(tensor: Any) -> bool:
    """Whether it is float32 with a finite sum of squares. That takes one pass, and only one number leaves a GPU."""
    if dtype_of(tensor) != FLOAT32:
        return False
    size = size_of(tensor)
    if size == 1:
        return abs(elements_of(tensor).item()) < _LARGEST_MODERATE
    if size > _FEW or _has_accelerator():
        return math.isfinite(elements_of(quick_execute("L2Loss", 1, [tensor], ("T", FLOAT32), context.context())[0]))
    array = elements_of(tensor)
    return math.isfinite(np.vdot(array, array))


def is_bad_tensor(tensor: Any) -> bool:
    return not is_moderate(tensor) and dtype_of(tensor) in INEXACT and not is_finite(array_of(tensor))


@functools.lru_cache(maxsize=None)
def _has_accelerator() -> bool:
    return any(":CPU:" not in name.upper() for name in context.context().devices())


def bad_pattern(array: np.ndarray) -> int:
    """Equal for arrays that hold the same kinds of Inf and NaN at the same places."""
    array = native(array)
    return hash((np.isnan(array).tobytes(), np.isinf(array).tobytes()))


def agree(replayed: np.ndarray, real: np.ndarray) -> bool:
    """Whether they are alike in all that a verdict rests on. Sums in another order can differ in every digit."""
    replayed, real = native(replayed), native(real)
    if replayed.shape != real.shape or real.dtype.kind not in "fc":
        return replayed.shape == real.shape
    return is_finite(replayed) == is_finite(real)


class Value:
    """The debugger follows a value by its id, so an op that only hands one on must return the same `Value`."""

    # For a variable's handle, the variable's name.
    variable: str | None = None
    # The variable that an eager op took it from, with no op of its own.
    read_from: str | None = None
    # For an Optional, what it holds.
    parts: Sequence[Value] | None = None
    # For a list, whether Inf or NaN may have been put in it.
    holds_bad = False
    # Its Inf or NaN has been shown to the debugger in an earlier run.
    is_judged = False
    # For a bad tensor in eager code, the step that made it.
    step: Any = None
    slot: Hashable = 0
    # The script has tested its NaN, or has thrown it away.
    is_guarded = False
    # What a trace keeps in its place, so that its elements can be freed.
    recomputable: Value | None = None
    # For an eager tensor, a number that no other tensor has.
    tensor_id: int | None = None
    _summary: Json | None = None
    _is_bad: bool | None = None

    def __init__(self, dtype: int, tensor: Any = None, array: np.ndarray | None = None) -> None:
        self.id = next(_ids)
        self.dtype, self._tensor, self._array = dtype, tensor, array

    @staticmethod
    def of(tensor: Any) -> Value:
        return Value(dtype_of(tensor), tensor)

    @staticmethod
    def detached(tensor: Any) -> Value:
        """Holds the elements, but does not keep the tensor alive."""
        dtype = dtype_of(tensor)
        value = Value(dtype, array=None if dtype in (RESOURCE, VARIANT) else array_of(tensor))
        value.tensor_id = unique_id(tensor)
        return value

    @property
    def tensor(self) -> Any:
        return self._tensor

    @property
    def has_elements(self) -> bool:
        return self._array is not None or (self._tensor is not None and self.dtype not in (RESOURCE, VARIANT))

    @property
    def array(self) -> np.ndarray | None:
        if self._array is None and self.has_elements:
            self._array = array_of(self._tensor)
        return self._array

    @property
    def size(self) -> int:
        return self.array.size if self.array is not None else 0

    @property
    def summary(self) -> Json:
        if self._summary is None:
            self._summary = {} if self.array is None else summarize(self.array)
        return self._summary

    @property
    def is_bad(self) -> bool:
        if self._is_bad is None:
            if self.dtype not in INEXACT or self._summary is not None:
                self._is_bad = self.dtype in INEXACT and "counts" in self.summary
            else:
                self._is_bad = self.array is not None and not is_finite(self.array)
        return self._is_bad

    @property
    def nan_count(self) -> int:
        return self.summary["counts"]["nan"] if self.is_bad else 0

    @property
    def has_nan(self) -> bool:
        return self.nan_count > 0

    def leaves(self) -> list[Value]:
        return [self] if self.parts is None else [leaf for part in self.parts for leaf in part.leaves()]

    def describe(self) -> Json:
        facts: Json = {"id": self.id, "dtype": self.dtype}
        if self.variable is not None:
            facts["variable"] = self.variable
        if self.is_judged:
            facts["isJudged"] = True
        return {**facts, **self.summary}

    def encode(self) -> bytes:
        array = self.array
        assert array is not None
        return encode(array)
