"""Observes top-level `tf.function` calls."""

from __future__ import annotations

import math
import re
import weakref
from typing import Any, Callable, Sequence

from tensorflow.python.eager import context
from tensorflow.python.framework import errors

from . import kernels, stacks
from .bodies import Library
from .replay import CannotGoOn, Failed, Recording, Replay, failure_message
from .reporter import Reporter, Trace
from .steps import NOT_REPRODUCED, SPOILED, BadTensors, Step, Strays, reconcile, settle, trace_of
from .values import INEXACT, VARIANT, Value, array_of, bad_pattern
from .variables import Variables
from .wrapper import Wrapper

# TensorFlow's own housekeeping, which is no run of the model.
_HOUSEKEEPING = ("__inference__traced_save", "__inference__traced_restore", "__inference_initialize_variables")
# The halves of a function under an eager tape. They pass intermediate values on, masked ones too.
_HALVES = ("__forward_", "__inference___backward_")


class Function:
    def __init__(self, wrapper: Wrapper, captures: int) -> None:
        self.wrapper = wrapper
        self.first_capture = len(wrapper.body.arguments) - captures
        self.scope_ids = frozenset(body.id for body in wrapper.library.bodies)
        self.is_half = wrapper.body.name.startswith(_HALVES)
        outputs = wrapper.body.definition.signature.output_arg
        self.optionals = [slot for slot, arg in enumerate(outputs) if arg.type == VARIANT]
        # Where the Inf stood in the results that were last shown, so that a mask is not replayed at every call.
        self.shown_pattern: object = None
        self.has_shown_bad_batch = False


class Call(Step):
    def __init__(
        self, observer: CallObserver, function: Function, run: int, arguments: list[Any], results: Any
    ) -> None:
        super().__init__(run)
        self._observer, self.function, self._arguments = observer, function, arguments
        wrapper = function.wrapper
        taps_end = wrapper.output_count + len(wrapper.plan.taps)
        self._taps = results and results[wrapper.output_count : taps_end]
        self._saved = dict(zip(wrapper.saved, results[taps_end:])) if results else {}
        self.outputs: list[Value] = []
        self.before: dict[int, tuple[str, Value | None]] = {}
        self.after: dict[str, Value] = {}
        self.error: Any = None
        self.facts: dict[str, Any] = {}

    def freeze(self, outputs: Sequence[Any]) -> None:
        """Takes what else a replay needs. No variable may have been written since the call."""
        wrapper, variables = self.function.wrapper, self._observer.variables
        self.outputs = [Value.detached(tensor) for tensor in outputs]
        self.facts, self._stack = stacks.keras_progress(), stacks.current_stack()
        self._known = [self._observer.bad.find(tensor) for tensor in self._arguments]
        self.sources = [value for value in self._known if value]
        for index, usage in wrapper.variables.items():
            handle, dtype = self._arguments[index], usage.dtype or 0
            name = variables.name_of(handle, wrapper.body.arguments[index])
            if not kernels.is_initialized(handle):
                self.before[index] = (name, None)
                continue
            now = old = kernels.read_variable(handle, dtype)
            if index in self._saved:
                old = self._saved[index]
            elif usage.update_taps and self._taps:
                old = self._taps[usage.update_taps[0]]
            elif usage.row_taps and self._taps:
                old = self._undo_rows(now, dtype, usage.row_taps)
            self.before[index] = (name, variables.stored(name, Value.of(old)))
            if index in wrapper.written:
                self.after[name] = Value.of(now)

    def _undo_rows(self, now: Any, dtype: int, row_taps: Sequence[int]) -> Any:
        array = array_of(now).copy()
        for first in reversed(row_taps):
            array[array_of(self._taps[first])] = array_of(self._taps[first + 1])
        return kernels.constant(array, dtype)

    def newly_bad(self) -> list[Value]:
        old = {name: value for name, value in self.before.values() if value and value.is_bad}
        return [
            value
            for name, value in self.after.items()
            if value.is_bad and not (name in old and bad_pattern(old[name].array) == bad_pattern(value.array))
        ]

    def nan_in_batch(self) -> list[Value]:
        batch = (Value.of(self._taps[index]) for index in self.function.wrapper.batch_taps)
        return [value for value in batch if value.has_nan]

    @property
    def is_spoiled(self) -> bool:
        return any(value and value.is_judged and value.has_nan for _, value in self.before.values())

    def write(self, trace: Trace) -> None:
        wrapper, strays = self.function.wrapper, self._observer.strays
        body = wrapper.body
        trace.facts = self.facts
        with Replay(trace, wrapper.library) as replay:
            arguments = [self._argument(index, replay) for index in range(len(self._arguments))]
            trace.set_variables(replay.variables)
            for index, (name, value) in enumerate(zip(body.arguments, arguments)):
                strays.introduce(trace, name, value, self._stack, may_be_mask=index >= self.function.first_capture)
            results: Sequence[Value | None] = [None] * len(self.outputs)
            try:
                results = replay.run_body(body, arguments, None, Recording(wrapper.plan, self._taps))
            except CannotGoOn as reason:
                trace.caveats.append(f"The replay of {body.name} ended early, because {reason}.")
            except Failed as failed:
                if type(failed.error) is type(self.error):
                    return
                trace.events.pop()
                trace.has_failed = False
                trace.caveats.append(f"The replay of {body.name} ended early: {failure_message(failed.error)}")
            stand_in = strays.scope("StatefulPartitionedCall", body.name, self._stack, NOT_REPRODUCED)
            if self.error is not None:
                trace.add(stand_in, body.name, None, [], [], failure=failure_message(self.error))
                return
            outputs: list[tuple[str, Value | None, Value]] = []
            for slot, (replayed, real) in enumerate(zip(results, self.outputs)):
                leaves: Sequence[Value | None] = replayed.leaves() if replayed else [None] * len(real.leaves())
                if real.parts is None and replayed and replayed.parts is not None:
                    outputs += [(f"output {slot}.{index}", leaf, leaf) for index, leaf in enumerate(replayed.leaves())]
                    continue
                names = [f"output {slot}" + (f".{index}" if real.parts else "") for index in range(len(leaves))]
                outputs += zip(names, leaves, real.leaves())
            writes = [(name, replay.variables.get(name), real) for name, real in self.after.items()]
            shown = reconcile(trace, stand_in, outputs, writes)
            for (name, _, real), value in zip(outputs, shown):
                real.id = value.id
                if not self.function.is_half:
                    trace.fetch(name, value)

    def _argument(self, index: int, replay: Replay) -> Value:
        if index in self.before:
            name, old = self.before[index]
            return replay.shadow(name, self.function.wrapper.variables[index].dtype or 0, old)
        value, known = Value.of(self._arguments[index]), self._known[index]
        if known is not None:
            value.id, value.step, value.is_judged = known.id, known.step, known.is_judged
        return value


class CallObserver:
    def __init__(self, reporter: Reporter, variables: Variables, bad: BadTensors, strays: Strays) -> None:
        self.reporter, self.variables, self.bad, self.strays = reporter, variables, bad, strays
        self.graphs: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._functions: dict[bytes, Function | None] = {}
        # The last call that returned an Optional, in which Keras wraps its results. They are seen when it is opened.
        self._unopened: dict[int, tuple[Any, Call, list[Any], int]] = {}

    def forget(self, name: bytes) -> None:
        function = self._functions.pop(name, None)
        if function is not None:
            function.wrapper.release()

    def call(
        self, proceed: Callable[[bytes, list[Any], int], Any], name: bytes, arguments: list[Any], count: int
    ) -> Any:
        if name not in self._functions:
            self._functions[name] = None
            if self.reporter.channel.is_open and not name.decode().startswith(_HOUSEKEEPING):
                with self.reporter.working(f"the function {name.decode()}"):
                    self._functions[name] = self._prepare(name.decode(), arguments)
        # Even with no debugger the wrapper stays, since another copy of a function would restart its random ops.
        function = self._functions[name]
        if function is None:
            return proceed(name, arguments, count)
        wrapper, reporter = function.wrapper, self.reporter
        if self.bad.by_id:
            self.bad.mark_used(arguments)
            self.variables.forget_snapshot()
        try:
            results = proceed(wrapper.name, arguments, wrapper.result_count)
        except errors.OpError as error:
            # The message must name the script's functions, not our copies. TensorFlow looks their stacks up by name.
            error._message = re.sub(r"_observed_\d+", "", error.message)
            if reporter.channel.interest.failures and not isinstance(error, errors.OutOfRangeError):
                with reporter.working(f"the failure of {name.decode()}"):
                    failed = Call(self, function, reporter.begin_run(), arguments, None)
                    failed.error, error._tensorstep_step = error, failed
                    failed.freeze([])
            raise
        run = reporter.current_run if function.is_half or wrapper.uninitialized else reporter.begin_run()
        outputs, interest = results[:count], reporter.channel.interest
        is_suspect = interest.culprits and not math.isfinite(results[-1]._numpy_internal())
        was_shown = False
        if is_suspect or interest.every_call or interest.bad_outputs or interest.has_breakpoints:
            with reporter.working(f"the function {name.decode()}"):
                was_shown = self._examine(Call(self, function, run, arguments, results), outputs, is_suspect)
        if function.optionals and interest.culprits:
            call, unopened = Call(self, function, run, arguments, results), self._unopened
            call.was_shown = was_shown
            for slot in function.optionals:
                key = id(outputs[slot])
                others = [None if index in function.optionals else tensor for index, tensor in enumerate(outputs)]
                reference = weakref.ref(outputs[slot], lambda _, key=key: unopened.pop(key, None))  # type: ignore[misc]
                unopened[key] = (reference, call, others, slot)
        return outputs or None

    def open_optional(self, optional: Any, contents: Sequence[Any]) -> bool:
        """Is told of an Optional with bad contents. Returns whether a call made it."""
        if id(optional) not in self._unopened:
            return False
        _, call, outputs, slot = self._unopened.pop(id(optional))
        parts = [Value.detached(tensor) for tensor in contents]
        if not call.was_shown:
            call.freeze([optional if tensor is None else tensor for tensor in outputs])
            call.outputs[slot].parts = parts
            self._show_if_new(call, [part for part in parts if part.is_bad])
        self._remember(contents, parts, None)
        return True

    def _prepare(self, name: str, arguments: list[Any]) -> Function:
        if any(getattr(tensor, "is_packed", False) for tensor in arguments):
            raise NotImplementedError("it takes packed variables")

        def lookup(name: str) -> tuple[Any, Any]:
            graph = self.graphs.get(name)
            return context.context().get_function_def(name), weakref.ref(graph) if graph is not None else lambda: None

        library = Library(lookup)
        # The ops of a loaded SavedModel have no stacks, so they get that of the call that is being shown.
        body = library.body(name, lambda: stacks.Origin(stacks.current_stack()))
        captures = len(getattr(self.graphs.get(name), "internal_captures", ()))
        return Function(Wrapper(library, body, arguments), captures)

    def _examine(self, call: Call, outputs: list[Any], is_suspect: bool) -> bool:
        """Returns whether the call was dealt with."""
        function, reporter = call.function, self.reporter
        if reporter.channel.interest.has_breakpoints:
            reporter.announce(function.wrapper.library.bodies)
        interest = reporter.channel.interest
        is_wanted = interest.every_call or interest.bad_outputs or not interest.watched.isdisjoint(function.scope_ids)
        if not is_wanted and not is_suspect:
            return False
        call.freeze(outputs)
        bad_outputs = [value for value in call.outputs if value.is_bad]
        news = call.newly_bad() + ([] if function.is_half else bad_outputs)
        # Data with gaps that the model masks would be replayed at every step, so a batch alone counts only once.
        if not function.has_shown_bad_batch and call.nan_in_batch():
            news, function.has_shown_bad_batch = news + call.nan_in_batch(), True
        was_shown = self._show(call) if is_wanted else self._show_if_new(call, news)
        self._remember(outputs, call.outputs, call if function.is_half and not call.is_spoiled else None)
        return was_shown

    def _remember(self, tensors: Sequence[Any], values: Sequence[Value], step: Step | None) -> None:
        for tensor, value in zip(tensors, values):
            if value.dtype in INEXACT and value.is_bad:
                value.step, value.is_judged, value.is_used = step, step is None, True
                self.bad.add(tensor, value)

    def _show_if_new(self, call: Call, news: Sequence[Value]) -> bool:
        if not news:
            return False
        if call.is_spoiled:
            self.variables.judged.update(name for name, value in call.after.items() if value.is_bad)
            self.reporter.say_once(SPOILED)
            return False
        pattern = [bad_pattern(value.array) for value in news]
        if pattern == call.function.shown_pattern and not any(value.has_nan for value in news):
            return False
        call.function.shown_pattern = pattern
        return self._show(call)

    def _show(self, call: Call) -> bool:
        self.reporter.report(trace_of(call))
        self.variables.judged.update(name for name, value in call.after.items() if value.is_bad)
        if call.newly_bad() or not call.function.is_half:
            settle(call)
        return True
