"""The script's variables: their names, and which of them the debugger knows to be bad."""

from __future__ import annotations

import collections
import contextlib
import sys
import weakref
from types import FrameType
from typing import Any, Iterator

from .. import tf_internals
from ..model.values import INEXACT, Value
from ..replay import kernels
from ..tf_internals import errors
from .op_log import MOST_LOGGED_ELEMENTS

# Eager ops on small tensors are tested late, when a variable that they read may be gone. So the last few are kept.
_MOST_DELETED = 64


class Snapshot:
    """Variables' values at one time. It costs no copy unless a variable is written while it is held."""

    def __init__(self, values: dict[int, tuple[str, Value]]) -> None:
        self.by_handle = values

    def named(self) -> dict[str, Value]:
        return dict(self.by_handle.values())


def _metric_being_built() -> str | None:
    """The name of the Keras metric that is adding a variable, in any version of Keras."""
    metric = name = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if metric is None and frame.f_code.co_name in ("add_variable", "add_weight"):
            owner = frame.f_locals.get("self")
            if hasattr(type(owner), "update_state") and hasattr(type(owner), "result"):
                metric, name = owner, str(getattr(owner, "name", "metric"))
        elif metric is not None and frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is metric:
            # Keras 3 gives a plain function's metric its name only later.
            name = getattr(frame.f_locals.get("fn"), "__name__", name) if frame.f_locals.get("name") is None else name
        frame = frame.f_back
    return name


class Variables:
    def __init__(self) -> None:
        self._by_handle: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._name_counts: collections.Counter[str] = collections.Counter()
        self._last_snapshot: weakref.ref[Snapshot] | None = None
        self._changed: set[int] = set()
        self._deleted: collections.deque[tuple[str, Any, int]] = collections.deque(maxlen=_MOST_DELETED)
        # The names of those that the debugger has seen get Inf or NaN.
        self.judged: set[str] = set()
        # The names of those that hold a metric other than the loss.
        self.metrics: set[str] = set()

    def register(self, variable: Any) -> None:
        handle = tf_internals.handle_of(variable)
        if isinstance(handle, tf_internals.EagerTensor) and id(handle) not in self._by_handle:
            self._by_handle[id(handle)] = variable
            name = tf_internals.name_of_variable(variable)
            metric = _metric_being_built()
            name = name if metric is None else f"{metric}/{name.rpartition('/')[2]}"
            count = self._name_counts[name]
            self._name_counts[name] += 1
            variable._tensorstep_name = f"{name}_{count}" if count else name
            variable._tensorstep_is_nameless = name == "Variable" and metric is None
            if metric is not None and "loss" not in metric.lower():
                self.metrics.add(variable._tensorstep_name)
            self._last_snapshot = None
            self._keep_past_deletion(variable, handle)

    def _keep_past_deletion(self, variable: Any, handle: Any) -> None:
        # The write of the new variable's first value has had the ops before it tested.
        self._deleted.clear()
        dtype, size = variable.dtype.as_datatype_enum, variable.shape.num_elements()
        if dtype in INEXACT and size is not None and size <= MOST_LOGGED_ELEMENTS:
            weakref.finalize(variable, self._deleted.append, (variable._tensorstep_name, handle, dtype))

    def _held_by_deleted(self) -> Iterator[tuple[str, Value]]:
        for name, handle, dtype in list(self._deleted):
            with contextlib.suppress(errors.OpError):
                if name not in self.judged:
                    yield name, Value.of(kernels.read_variable(handle, dtype))

    def find(self, handle: Any) -> Any:
        return self._by_handle.get(id(handle))

    def is_metric(self, handle: Any) -> bool:
        return getattr(self.find(handle), "_tensorstep_name", None) in self.metrics

    def name_of(self, handle: Any, otherwise: str = "variable") -> str:
        variable = self.find(handle)
        if variable is None:
            return otherwise
        if variable._tensorstep_is_nameless:
            # The script's own name for it says more than `Variable_3`.
            names = (name for name, value in list(vars(sys.modules["__main__"]).items()) if value is variable)
            name = next(names, None)
            if name is not None and not self._name_counts[name] and variable._tensorstep_name not in self.judged:
                self._name_counts[name] += 1
                variable._tensorstep_name, variable._tensorstep_is_nameless = name, False
        return variable._tensorstep_name

    def by_name(self) -> dict[str, Any]:
        return {self.name_of(tf_internals.handle_of(variable)): variable for variable in list(self._by_handle.values())}

    def stored(self, name: str, value: Value) -> Value:
        """Marks a value that a variable held before a run."""
        value.is_judged = name in self.judged and value.is_bad
        return value

    def holders_of(self, value: Value) -> list[str]:
        """The names of the variables that hold just these elements."""
        wanted: Any = value.array
        stored = [*self.snapshot().by_handle.values(), *self._held_by_deleted()]
        held = ((name, it.array) for name, it in stored if it.dtype == value.dtype)
        alike = ((name, it) for name, it in held if it is not None and it.shape == wanted.shape)
        return [name for name, it in alike if it.tobytes() == wanted.tobytes()]

    def note_write(self, handle: Any) -> None:
        if self._last_snapshot is not None:
            self._changed.add(id(handle))

    def forget_snapshot(self) -> None:
        self._last_snapshot = None

    def snapshot(self) -> Snapshot:
        last = self._last_snapshot() if self._last_snapshot else None
        if last is not None and not self._changed:
            return last
        values = dict(last.by_handle) if last else {}
        for key in list(self._changed if last else self._by_handle):
            variable = self._by_handle.get(key)
            if variable is not None:
                name, dtype = self.name_of(tf_internals.handle_of(variable)), variable.dtype.as_datatype_enum
                try:
                    value = Value.of(kernels.read_variable(tf_internals.handle_of(variable), dtype))
                except errors.OpError:
                    continue
                values[key] = (name, self.stored(name, value) if dtype in INEXACT else value)
        snapshot = Snapshot(values)
        self._last_snapshot, self._changed = weakref.ref(snapshot), set()
        return snapshot
