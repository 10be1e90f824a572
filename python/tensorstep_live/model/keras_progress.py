"""Keras's epoch and batch, read from its frames."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any

from .. import tf_internals

_GRAPH_MODE_VERBS = {"train": "fit", "test": "evaluate", "predict": "predict"}
_BETWEEN_BATCHES = ("on_epoch_begin", "on_epoch_end", "on_train_end")


def _batches_in(names: dict[str, Any]) -> int | str | None:
    """With `steps_per_execution`, one run takes several. Only late Keras 3 knows the last of them beforehand."""
    if "begin_step" not in names:
        return names.get("step")
    first, last = names["begin_step"], names.get("end_step")
    return first if last in (first, None) else f"{first} to {last}"


def keras_progress(frame: FrameType | None = None) -> dict[str, Any]:
    """Where `fit`, `evaluate` or `predict` stands, if one of them is running."""
    facts: dict[str, Any] = {}
    frame = frame or sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if code.co_name in _BETWEEN_BATCHES:
            facts.setdefault("batch", None)
        elif code.co_name in ("fit", "evaluate", "predict") and code.co_filename.endswith(tf_internals.TRAINER_FILES):
            names = frame.f_locals
            facts.setdefault("Keras", code.co_name)
            facts["epoch"] = names.get("epoch", facts.get("epoch"))
            facts.setdefault("batch", _batches_in(names))
        elif code.co_name == "model_iteration" and os.path.basename(code.co_filename).startswith("training_"):
            names = frame.f_locals
            facts.setdefault("Keras", _GRAPH_MODE_VERBS.get(names.get("mode", "")))
            facts["epoch"] = names.get("epoch") if names.get("mode") == "train" else None
            facts.setdefault("batch", names.get("batch_index", names.get("step")))
        frame = frame.f_back
    return {name: value for name, value in facts.items() if isinstance(value, (int, str))}
