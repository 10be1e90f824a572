"""
Replays a trace once more, with values that the user has replaced. Like any replay it works on copies, so the script's
own tensors and variables stay as they are.
"""

from __future__ import annotations

import base64
import bisect
from typing import Any, Hashable, NamedTuple, Sequence

import numpy as np

from ..model.steps import Shortcut
from ..model.values import Value
from ..tf_internals import dtypes, errors
from ..wire.channel import Json
from ..wire.trace import Trace
from . import kernels
from .recording import failure_message

TOO_LONG = "A loop of this step is so long that it is shown in parts, so a change cannot be tried."


class Refused(Exception):
    """The message is for the user."""


class Execution(NamedTuple):
    """One event, in a form that stays the same when a replay leaves out other iterations of a loop."""

    step: int
    scope: int
    node: str
    frames: Hashable


class Change(NamedTuple):
    # The output that is replaced, or else the variable.
    made_by: Execution | None
    slot: int
    variable: str | None
    # The new value holds from the end of this event on. It has the same position in every replay that keeps the change.
    after: Execution
    position: int
    value: Value


def _execution_of(trace: Trace, position: int) -> Execution:
    event = trace.events[position]
    frames, frame = [], event.get("frame")
    while frame is not None:
        record = trace.frames[frame]
        frames.append((record["name"], record["iteration"], record["caller"] and record["caller"]["node"]))
        frame = record["parent"]
    step = bisect.bisect_right([written.first_event for written in trace.steps], position)
    return Execution(step, event["scope"], event["node"], tuple(frames))


def _value_in(request: Json) -> Value:
    dtype = dtypes.as_dtype(request["dtype"])
    array = np.frombuffer(base64.b64decode(request["elements"]), dtype.as_numpy_dtype).reshape(request["shape"])
    return Value.of(kernels.constant(array, dtype.as_datatype_enum))


def _identity_of(value: Value) -> list[Hashable]:
    """Each eager op has a `Value` of its own for a healthy tensor."""
    return [value.id] if value.tensor_id is None else [value.id, ("tensor", value.tensor_id)]


class WhatIf:
    def __init__(self, real: Trace, changes: Sequence[Change]) -> None:
        self.real, self.changes = real, changes
        # What the debugger is told of each change.
        self.applied: list[Json] = []
        self._replacements: dict[Hashable, Value] = {}
        self._replaced: dict[int, Value] = {}
        self._unwritten: dict[str, Value] = {}
        self._nodes = {it[1:3] for change in changes for it in (change.made_by, change.after) if it}

    def swap(self, value: Value) -> Value:
        while True:
            new = next((self._replacements[key] for key in _identity_of(value) if key in self._replacements), value)
            if new is value:
                return value
            value = new

    def _replace(self, old: Value, new: Value) -> None:
        if old.id != new.id:
            self._replacements.update(dict.fromkeys(_identity_of(old), new))

    def note_event(self, trace: Trace, outputs: Sequence[Value]) -> None:
        """Is told of each event, once it is in the trace."""
        event = trace.events[-1]
        if (event["scope"], event["node"]) not in self._nodes:
            return
        execution = _execution_of(trace, len(trace.events) - 1)
        for number, change in enumerate(self.changes):
            if execution == change.made_by:
                self._replaced[number] = outputs[change.slot]
            if execution == change.after and number == len(self.applied):
                old = self._replaced.get(number)
                if old is not None:
                    self._replace(self.swap(old), change.value)
                if change.variable is not None:
                    self._unwritten[change.variable] = change.value
                ids = {"old": old and trace.ids([old])[0], "value": trace.ids([change.value])[0]}
                self.applied.append({"after": change.position, "variable": change.variable, **ids})

    def before_node(self, replay: Any, inputs: Sequence[Value]) -> list[Value]:
        while self._unwritten:
            name, value = self._unwritten.popitem()
            # What the step has read of the variable, and not used yet, changes with it.
            if name in replay.variables:
                self._replace(replay.variables[name], value)
                replay.overwrite(name, value)
        return [self.swap(value) for value in inputs]

    def end_run(self, trace: Trace, outputs: Sequence[tuple[str, Value | None, Value]], is_last: bool = True) -> None:
        """There is no real run to compare with. Later steps get the new results in place of the real ones."""
        for name, replayed, real in outputs:
            if replayed is not None:
                self._replace(real, self.swap(replayed))
                if is_last:
                    trace.fetch(name, self.swap(replayed))
                    trace.sink("result", name, self.swap(replayed))

    def redo_eager_op(self, trace: Trace, step: Any) -> tuple[list[Value], list[Value], dict[str, Value], str | None]:
        """Returns the op's inputs, outputs, writes and failure."""
        inputs = [self.swap(value) for value in step.inputs]
        if all(new is old for new, old in zip(inputs, step.inputs)):
            return inputs, step.outputs, step.writes, step.failure
        if step.writes:
            # What the variable held before is gone, but nothing bad is added to it.
            is_cured = not any(value.is_bad for value in inputs)
            return inputs, [], {name: Value(it.dtype) if is_cured else it for name, it in step.writes.items()}, None
        if step.failure or not all(value.has_elements for value in inputs):
            trace.warn(f"The eager {step.op} cannot be computed again.")
            return inputs, step.outputs, {}, step.failure
        tensors = [kernels.constant(value.array, value.dtype) for value in inputs]
        try:
            outputs = [
                Value.of(it) for it in kernels.run(step.op, tensors, kernels.flat(step.attrs), len(step.outputs))
            ]
        except errors.OpError as error:
            return inputs, [], {}, failure_message(error)
        for old, new in zip(step.outputs, outputs):
            self._replace(old, new)
        return inputs, outputs, {}, None


def try_change(shown: Trace, request: Json) -> Trace:
    """Earlier changes stay, unless they were made further on in the step."""
    real, position = shown.what_if.real if shown.what_if else shown, request["after"]
    if shown.is_paged:
        raise Refused(TOO_LONG)
    if any(shown.events[at].get("isBeforeRun") for at in (position, request["madeBy"]) if at is not None):
        raise Refused("That was computed before the step, in NumPy or the input pipeline. Change what the step is fed.")
    after = _execution_of(shown, position)
    if request["variable"] is not None and not real.steps[after.step - 1].step.is_replayed:
        raise Refused("A variable can be changed only inside a tf.function. Change a tensor that is made from it.")
    made_by = None if request["madeBy"] is None else _execution_of(shown, request["madeBy"])
    change = Change(made_by, request["slot"], request["variable"], after, position, _value_in(request))
    earlier = [it for it in (shown.what_if.changes if shown.what_if else ()) if it.position <= position]

    trace = Trace()
    what_if = trace.what_if = WhatIf(real, [*earlier, change])
    trace.is_whole, trace.facts = real.is_whole, real.facts
    for step, _, is_repeating in real.steps:
        if isinstance(step, Shortcut) and any(what_if.swap(value) is not value for value in step.sources):
            trace.warn("Some of the ops that follow are no longer kept.")
        trace.write_step(step, is_repeating)
        if trace.events and "failure" in trace.events[-1]:
            break
    if len(what_if.applied) < len(what_if.changes):
        raise Refused("The replay did not come to this point again, so the change could not be tried.")
    # These say where the script used the steps' results.
    for kind, name, key in real.sinks[real.sinks_of_steps :]:
        trace.sink(kind, name, what_if.swap(real.values[key]))
    return trace
