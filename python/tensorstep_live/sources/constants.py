"""Notes the Python numbers that become 0, 1 or Inf as tensors. No op shows what was written."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .. import tf_internals
from ..model import stacks
from ..wire.channel import Json

_MOST_KEPT = 256


@functools.lru_cache(maxsize=1024)
def _rounded(written: float, dtype: Any) -> float | None:
    if not dtype.is_floating:
        return None
    with np.errstate(all="ignore"):
        held = float(np.asarray(written, np.float64).astype(dtype.as_numpy_dtype))
    return held if held != written and abs(held) in (0, 1, math.inf) else None


def watch_constants() -> dict[Any, Json]:
    """Returns the notes, which grow as the script goes on."""
    notes: dict[Any, Json] = {}
    make = tf_internals.make_constant

    def note(written: float, dtype: Any) -> None:
        held = _rounded(written, dtype) if len(notes) < _MOST_KEPT else None
        line = None if held is None else stacks.user_line(stacks.current_stack())
        if line is not None:
            # JSON has no Inf.
            numbers = {"written": float(written), "held": str(held).replace("inf", "Infinity")}
            notes[line, written, dtype] = {"file": line[0], "line": line[1], "dtype": dtype.name, **numbers}

    def make_and_note(written: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = make(written, *args, **kwargs)
        if isinstance(written, (float, int)):
            size = abs(written)
            if 0 < size < 1e-7 or size > 6e4 or (0.99 < size < 1.01 and size != 1):
                note(written, tensor.dtype)
        return tensor

    tf_internals.replace("make_constant", make_and_note)
    return notes
