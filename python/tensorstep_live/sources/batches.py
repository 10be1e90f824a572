"""Says what a bad value that came from outside is to the user: a part of Keras's batch, or an array of their own."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, Iterator, Sequence

import numpy as np

from .. import tf_internals
from ..frames.snapshots import is_untraced, release_locals
from ..model import stacks
from ..model.values import Value, array_of
from .matching import equal
from .tables import frames_now

# What Keras takes the items of a batch for.
_PARTS = ("the batch's inputs", "the batch's labels", "the batch's sample weights")
_STEPS = {"fit": "train_step", "evaluate": "test_step", "predict": "predict_step"}


def _library_calls(*names: str) -> Iterator[FrameType]:
    """The innermost first."""
    for frame in reversed(frames_now()):
        if frame.f_code.co_name in names and stacks.is_library(frame.f_code.co_filename):
            yield frame


def _fits(spec: Any, value: Value) -> bool:
    is_tensor = type(spec).__name__ == "TensorSpec" and spec.dtype.as_datatype_enum == value.dtype
    return is_tensor and (value.array is None or spec.shape.is_compatible_with(value.array.shape))


def parts_of_batch(values: Sequence[Value]) -> list[str] | None:
    """A name for each tensor, if they are a batch of the `fit`, `evaluate` or `predict` that is running."""
    frame = next(_library_calls(*_STEPS), None)
    if frame is None:
        return None
    step = getattr(frame.f_locals.get("self"), _STEPS[frame.f_code.co_name], None)
    code = getattr(step, "__code__", None)
    # The second is its name in the `evaluate` of late Keras 2.
    iterator = frame.f_locals.get("iterator", frame.f_locals.get("dataset_or_iterator"))
    spec = getattr(iterator, "element_spec", None)
    # A step of the user's own may give the items any meaning, and has its own names for them.
    if spec is None or code is None or not stacks.is_library(code.co_filename):
        return None
    names = _PARTS if frame.f_locals.get("class_weight") is None else (*_PARTS[:2], "the batch's class weights")
    parts = [
        (name + "".join(f'["{key}"]' if isinstance(key, str) else f"[{key}]" for key in path), leaf)
        for name, item in zip(names, spec if isinstance(spec, tuple) else (spec,))
        for path, leaf in tf_internals.nest.flatten_with_tuple_paths(item)
    ]
    is_it = len(parts) == len(values) and all(_fits(leaf, value) for (_, leaf), value in zip(parts, values))
    return [name for name, _ in parts] if is_it else None


def _has_elements_of(held: Any, array: np.ndarray) -> bool:
    if not isinstance(held, (np.ndarray, tf_internals.EagerTensor)) or tuple(held.shape) != array.shape:
        return False
    if isinstance(held, tf_internals.EagerTensor):
        return held.dtype.is_floating and _has_elements_of(array_of(held), array)
    return held.dtype.kind == "f" and bool(np.all(equal(np.asarray(held, array.dtype), array)))


def own_name_of(value: Value) -> str | None:
    """The script's innermost name for the one array that has just these elements."""
    array = value.array if value.is_bad else None
    # One that is bad all over is like any other.
    if array is None or not np.isfinite(array).any():
        return None
    frames = (frame for frame in reversed(frames_now()) if stacks.is_users(frame.f_code.co_filename))
    named = (pair for frame in frames for pair in list(frame.f_locals.items()) if not pair[0].startswith("_"))
    found = [(name, id(held)) for name, held in named if _has_elements_of(held, array)]
    if is_untraced():
        release_locals(sys._getframe())
    return found[0][0] if len({key for _, key in found}) == 1 else None


def data_being_adapted() -> np.ndarray | None:
    """The array of which a Keras layer's `adapt` is taking statistics. NumPy passes NaN on to those with no warning."""
    data = next((frame.f_locals.get("data") for frame in _library_calls("adapt")), None)
    return data if isinstance(data, np.ndarray) and data.dtype.kind == "f" else None
