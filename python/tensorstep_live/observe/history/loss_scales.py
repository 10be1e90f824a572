"""Loss scaling differentiates a multiple of the loss. History shows the loss and its gradients without that factor."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ... import tf_internals


def unscaled(loss: Any) -> Any:
    # A tensor is slow to say that it lacks an attribute.
    return getattr(loss, "__dict__", {}).get("_tensorstep_unscaled", loss)


def _noting(scale: Any) -> Any:
    @functools.wraps(scale)
    def scale_and_note(optimizer: Any, loss: Any) -> Any:
        scaled = scale(optimizer, loss)
        if scaled is not loss and hasattr(scaled, "dtype") and hasattr(scaled, "__dict__"):
            scaled._tensorstep_unscaled = loss
        return scaled

    # Tells AutoGraph to leave it as it is.
    scale_and_note.autograph_info__ = None  # type: ignore[attr-defined]
    return scale_and_note


class LossScales:
    def __init__(self) -> None:
        self._awaited = dict(tf_internals.LOSS_SCALERS)

    def watch_new_optimizers(self) -> None:
        """Keras may be imported at any time before a tape begins."""
        for name in [name for name in self._awaited if name in sys.modules]:
            # Another thread may have been first.
            method = self._awaited.pop(name, "")
            for owner in vars(sys.modules[name]).values():
                if isinstance(owner, type) and owner.__module__ == name and method in vars(owner):
                    setattr(owner, method, _noting(vars(owner)[method]))
