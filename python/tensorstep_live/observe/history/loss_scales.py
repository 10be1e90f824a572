"""Loss scaling differentiates a multiple of the loss. History shows the loss and its gradients without that factor."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from ... import tf_internals
from ...patching import after_import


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


def _watch_optimizers(method: str, module: ModuleType) -> None:
    for owner in vars(module).values():
        if isinstance(owner, type) and owner.__module__ == module.__name__ and method in vars(owner):
            setattr(owner, method, _noting(vars(owner)[method]))


def watch_loss_scales() -> None:
    for module, method in tf_internals.LOSS_SCALERS.items():
        after_import(module, functools.partial(_watch_optimizers, method))
