"""One call of a `tf.function`, kept so that it can be replayed."""

from __future__ import annotations

import itertools
from typing import Any, Container, Hashable, Iterator, Sequence

from .. import tf_internals
from ..frames.places import place_now
from ..instrument.alarms import CALM, Alarms
from ..instrument.wrapper import Wrapper
from ..model import stacks
from ..model.keras_progress import keras_progress
from ..model.steps import BadTensors, SyntheticNodes
from ..model.values import VARIANT, Value, array_of, bad_pattern
from ..observe.repeats import Repeats
from ..observe.runs import Result, Run
from ..observe.skipped_steps import SkippedSteps
from ..observe.variables import Variables
from ..wire.channel import Channel
from ..wire.trace import Trace
from . import kernels
from .interpreter import Replay
from .recording import Recording


class Function:
    def __init__(self, wrapper: Wrapper, captures: int, channel: Channel) -> None:
        self.wrapper, self.channel = wrapper, channel
        # Its training loop, if it computes gradients.
        self.training: Any = None
        self.history: Any = None
        # The tests of its breakpoints' conditions, if it has been called while there were any.
        self.gates: Any = None
        self.first_capture = len(wrapper.body.arguments) - captures
        self.is_half = wrapper.body.name.startswith(tf_internals.HALF_FUNCTIONS)
        outputs = wrapper.body.definition.signature.output_arg
        self.optionals = [slot for slot, arg in enumerate(outputs) if arg.type == VARIANT]
        self.has_gradients = any(
            stacks.is_gradient(body.traced_op(node.name)) for body in wrapper.library.bodies for node in body.nodes
        )
        self.repeats, self.skipped = Repeats(), SkippedSteps()


class Call(Run):
    def __init__(
        self,
        function: Function,
        run: int,
        arguments: list[Any],
        results: Any,
        late: dict[int, Any],
        synthetic: SyntheticNodes,
        alarms: Alarms = CALM,
    ) -> None:
        """A failed call has no results. `late` has the old values that the wrapper could not keep."""
        super().__init__(run, synthetic, "StatefulPartitionedCall", function.wrapper.body.name)
        self.function, self._arguments = function, arguments
        self.has_gradients = function.has_gradients
        self.alarms, self.has_hidden_nan = alarms, alarms.has_hidden_nan
        self.is_frozen = self.had_culprit = False
        self.metrics: set[str] = set()
        # The outputs are left out, since a bad one's history goes when the script lets go of it.
        self._results = results and [None] * function.wrapper.output_count + results[function.wrapper.output_count :]
        self._taps: Any = None
        self._late = late
        self.outputs: list[Value] = []
        self.before: dict[int, tuple[str, Value | None]] = {}
        self.after: dict[str, Value] = {}
        self.facts: dict[str, Any] = {}

    def freeze(self, outputs: Sequence[Any], variables: Variables, bad: BadTensors) -> None:
        """Takes what else a replay needs. No variable may have been written since the call."""
        wrapper, self.is_frozen = self.function.wrapper, True
        self.metrics = variables.metrics
        self.outputs = [Value.detached(tensor) for tensor in outputs]
        self._taps = self._results and wrapper.taps_in(self._results)
        saved = {**wrapper.old_values(self._results), **self._late}
        self.facts, self.stack = keras_progress(), stacks.current_stack()
        self.frames = place_now()
        self._known = [bad.find(tensor) for tensor in self._arguments]
        self.sources = [value for value in self._known if value]
        for index, usage in wrapper.variables.items():
            handle, dtype = self._arguments[index], usage.dtype or 0
            name = variables.name_of(handle, wrapper.body.arguments[index])
            if not kernels.is_initialized(handle):
                self.before[index] = (name, None)
                continue
            now = kernels.read_variable(handle, dtype)
            if usage.write_count:
                self.after[name] = Value.of(now)
            old = saved.get(index, now)
            if index not in saved and usage.row_taps and self._taps:
                old = self._undo_rows(now, dtype, usage.row_taps)
            value = None if old is None else variables.stored(name, Value.of(old))
            # A failed call may have spoiled rows, whose reads are then not to blame.
            if value and usage.row_taps and index not in saved and not self._taps:
                value.is_judged = value.is_bad
            self.before[index] = (name, value)

    def _undo_rows(self, now: Any, dtype: int, row_taps: Sequence[int]) -> Any:
        array = array_of(now).copy()
        for first in reversed(row_taps):
            array[array_of(self._taps[first])] = array_of(self._taps[first + 1])
        return kernels.constant(array, dtype)

    @property
    def place(self) -> Hashable:  # type: ignore[override]
        return self.function.wrapper.name, self.alarms.raised

    def note_verdict(self, output: Value, had_culprit: bool) -> None:
        self.function.repeats.note((output.slot, output.has_nan, self.alarms.raised), had_culprit)

    def changes(self, names: Container[str]) -> dict[str, tuple[Any, Any]]:
        return {
            name: (old.array, self.after[name].array if name in self.after else None)
            for name, old in self.before.values()
            if name in names and old is not None
        }

    @property
    def is_update(self) -> bool:
        return not self.alarms.is_skipped and not self.metrics.issuperset(self.after)

    def newly_bad(self) -> list[str]:
        """The variables that it spoiled."""
        old = {name: value for name, value in self.before.values() if value and value.is_bad}
        return [
            name
            for name, value in self.after.items()
            if value.is_bad and not (name in old and bad_pattern(old[name].array) == bad_pattern(value.array))
        ]

    @property
    def is_spoiled(self) -> bool:
        stored = (value for name, value in self.before.values() if value and name not in self.metrics)
        return any(value.is_judged and value.has_nan for value in stored)

    def write(self, trace: Trace) -> None:
        wrapper, body = self.function.wrapper, self.function.wrapper.body
        trace.facts, trace.is_skipped_step = self.facts, trace.is_skipped_step or self.alarms.is_skipped
        trace.metrics |= self.metrics
        trace.is_update = self.is_update
        with Replay(trace, wrapper.library, self.function.channel, has_failed=self.error is not None) as replay:
            arguments = [self._argument(index, replay) for index in range(len(self._arguments))]
            trace.set_variables(replay.variables)
            for index, (name, value) in enumerate(zip(body.arguments, arguments)):
                self.synthetic.introduce(
                    trace, name, value, self.stack, may_be_mask=index >= self.function.first_capture
                )
            results: list[Value] = []
            recording = Recording(wrapper.plan, self._taps)
            self.attempt(trace, lambda: results.extend(replay.run_body(body, arguments, None, recording)))
            if self.error is not None:
                return
            outputs = list(self._paired(results))
            if trace.what_if:
                return trace.what_if.end_run(trace, outputs, is_last=not self.function.is_half)
            writes = [(name, replay.variables.get(name), real) for name, real in self.after.items()]
            for (name, _, real), value in zip(outputs, self.reconcile(trace, outputs, writes)):
                real.id = value.id
                if not self.function.is_half:
                    trace.fetch(name, value)
                # A bad result does harm only once it is used. What a NaN decided cannot be followed so far.
                trace.sink("unused" if real.is_bad else "result", name, value)

    def _paired(self, results: Sequence[Value]) -> Iterator[Result]:
        for slot, (replayed, real) in enumerate(itertools.zip_longest(results, self.outputs)):
            if real.parts is None and replayed and replayed.parts is not None:
                real = replayed
            leaves = itertools.zip_longest(replayed.leaves() if replayed else (), real.leaves())
            for index, (replayed_leaf, real_leaf) in enumerate(leaves):
                yield f"output {slot}" + (f".{index}" if real.parts else ""), replayed_leaf, real_leaf

    def _argument(self, index: int, replay: Replay) -> Value:
        if index in self.before:
            name, old = self.before[index]
            return replay.shadow(
                name, self.function.wrapper.variables[index].dtype or 0, old, self._arguments[index].device
            )
        value, known = Value.of(self._arguments[index]), self._known[index]
        if known is not None:
            value.id, value.step, value.is_judged = known.id, known.step, known.is_judged
        return value
