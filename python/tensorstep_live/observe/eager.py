"""Watches eager ops as cheaply as it can, and hands those that meet Inf or NaN to `EagerSteps`."""

from __future__ import annotations

import itertools
import sys
import threading
from typing import Any, Sequence

from .. import tf_internals
from ..model import stacks
from ..model.bodies import Scope, op_def_of
from ..model.values import INEXACT, RESOURCE, VARIANT, Value, is_bad_tensor, is_moderate
from ..tf_internals import EagerTensor, context, dtype_of, gradient_function, is_tape_empty, size_of
from .calls import CallObserver
from .eager_steps import EagerSteps
from .forward_ops import ForwardOp, ForwardOps
from .op_kinds import BLIND, OTHER, READER, WRITER, OpFacts, facts_of
from .op_log import LONGEST_LOG, MOST_LOGGED_ELEMENTS, LoggedOp, OpLog, loose_ends


def _tensors_in(given: Sequence[Any]) -> list[Any]:
    tensors: list[Any] = []
    for each in given:
        if isinstance(each, EagerTensor):
            tensors.append(each)
        elif isinstance(each, (list, tuple)):
            tensors += [item for item in each if isinstance(item, EagerTensor)]
    return tensors


def _has_large(inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    try:
        for tensor in (*outputs, *inputs):
            if size_of(tensor) > MOST_LOGGED_ELEMENTS:
                return True
    except TypeError:
        # Outside TensorFlow's fast path, an input can be a list, or no tensor yet.
        return _has_large(_tensors_in(inputs), outputs)
    return False


class _Gradient(threading.local):
    # The forward op whose gradient function is running.
    forward: ForwardOp | None = None

    def __init__(self) -> None:
        # Those that the running backward pass has been through. The script has not moved since their gradient ops ran.
        self.passed: list[ForwardOp] = []


class EagerObserver:
    def __init__(self, calls: CallObserver) -> None:
        self.reporter, self.results = calls.reporter, calls.results
        self._log, self._forward_ops, self._gradient = OpLog(), ForwardOps(), _Gradient()
        self._steps = EagerSteps(calls, self._log)
        self._facts: dict[str, OpFacts] = {}
        self._busy, self._channel, self._bad = self.reporter.busy, self.reporter.channel, calls.bad.by_id

    def after_op(self, op: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        """TensorFlow calls this after every op, so the way through for a healthy one is short."""
        if graph is not None or self._busy.is_set:
            return
        facts, forward = self._facts.get(op), self._gradient.forward
        if facts is None:
            if not isinstance(op, str) or op_def_of(op) is None:
                return
            facts = self._facts[op] = facts_of(op)
        kind, takes_lists, is_first_largest = facts
        is_calm = not self._bad and not self._channel.interest.may_want_eager_ops
        if (outputs and type(outputs[0]) is not EagerTensor) or (is_calm and kind == BLIND):
            return
        # The caller gets this very list, and an eager TensorArray empties it as it reads.
        outputs = tuple(outputs or ())
        if takes_lists:
            # The script may go on to change a list that it gave.
            inputs = [given[:] if isinstance(given, list) else given for given in inputs]
        is_taped = not is_tape_empty()
        # An op that is never logged is examined at once, while its whole stack is there.
        source = forward or (stacks.current_instruction() if is_taped or kind <= READER else None)
        if is_taped:
            # The gradient of a gradient is put down to the first forward op.
            self._forward_ops.add(attrs, op, source)
        entry = (op, inputs, attrs, outputs, source)
        is_large = size_of(outputs[0]) > MOST_LOGGED_ELEMENTS if is_first_largest else _has_large(inputs, outputs)
        if is_calm and (not kind or (forward and kind <= READER)) and not is_large:
            untested = self._log.untested
            untested.append(entry)
            if len(untested) > LONGEST_LOG:
                self.test_log()
        elif self._channel.is_open:
            self._test(entry, kind, is_calm, is_large)

    def _test(self, entry: Any, kind: int, is_calm: bool, is_large: bool) -> None:
        op, inputs, _, outputs, _ = entry
        if self._log.untested and (is_large or not is_calm or kind == WRITER):
            self.test_log()
        is_bad = any(map(is_bad_tensor, outputs))
        may_end_nan = not is_bad and (kind == READER or (kind == OTHER and self._log.untested))
        ending = self._bad_inputs_of(op, inputs, outputs) if may_end_nan else []
        if ending or (is_bad and self._log.untested):
            with self.reporter.working(f"an eager {op}"):
                self._catch_up()
                self._steps.note_unknown(ending if kind == READER else [])
        if is_bad or self._bad or not is_calm or (kind == WRITER and self._steps.may_spoil(op, inputs)):
            with self.reporter.working(f"an eager {op}"):
                self._steps.examine(LoggedOp(*entry), is_bad, lambda: self._current_site(entry[4]))
        if kind == WRITER:
            self._log.forget_tested()
            if self.results.waiting or self.results.skipped.count or self.results.losses:
                with self.reporter.working(f"an eager {op}"):
                    self._steps.after_write(inputs)
        elif outputs and not is_bad and not is_large and kind < OTHER:
            if dtype_of(outputs[0]) not in (RESOURCE, VARIANT):
                self._log.add_tested(entry)

    @staticmethod
    def _bad_inputs_of(op: str, inputs: Any, outputs: Sequence[Any]) -> list[Any]:
        """For an op whose healthy output does not rule them out."""
        passes_on = op == "Cast" and dtype_of(outputs[0]) in INEXACT
        return [] if passes_on else list(filter(is_bad_tensor, _tensors_in(inputs)))

    def test_log(self, is_last: bool = False) -> None:
        """Is called before anything that the log must not outlast, such as a write."""
        if self._busy.is_set or not self._log.untested:
            return
        entries = self._log.untested[:]
        ends = loose_ends(entries)
        doubtful = list(itertools.filterfalse(is_moderate, ends))
        if doubtful and any(map(is_bad_tensor, doubtful)):
            with self.reporter.working("eager ops"):
                self._catch_up(is_last)
        else:
            self._log.pass_untested(entries, moderate=() if doubtful else ends)

    def _catch_up(self, is_last: bool = False) -> None:
        """Goes through the untested ops as if each had been tested when it ran."""
        entries = self._log.untested[:]
        try:
            self._examine_late([LoggedOp(*entry) for entry in entries], is_last)
        finally:
            # Until now, another thread that reads one of their tensors must still see that it has to wait.
            self._log.drop_untested(entries)

    def _examine_late(self, entries: list[LoggedOp], is_last: bool) -> None:
        used = {id(tensor) for entry in entries for tensor in _tensors_in(entry.inputs)}
        for entry in entries:
            if not any(map(is_bad_tensor, entry.outputs)):
                self._log.add_tested(entry)
                continue
            is_now = entry.source in self._gradient.passed
            self._steps.examine(entry, True, lambda entry=entry: entry.site, is_now)  # type: ignore[misc]
            # NumPy may have read it while it was not known to be bad. It is held by its entry, and as the argument.
            is_gone = is_last or sys.getrefcount(entry.outputs[0]) <= 2
            if is_gone and id(entry.outputs[0]) not in used and not isinstance(entry.source, ForwardOp):
                self.results.deliver(self.results.bad.find(entry.outputs[0]) or Value(0), "left over")

    def run_gradient(self, op: str, attrs: Any, *rest: Any) -> Any:
        """Stands in for the function by which a tape differentiates one op."""
        gradient = self._gradient
        outer = gradient.forward
        forward = gradient.forward = self._forward_ops.find(attrs, op)
        gradient.passed.append(forward)
        try:
            return gradient_function(op, attrs, *rest)
        finally:
            gradient.forward = outer

    def after_gradients(self, targets: Sequence[Any]) -> None:
        """Is due also when the backward pass has failed."""
        self.test_log()
        self._gradient.passed.clear()
        if self._bad:
            self.results.losses += filter(None, map(self.results.bad.find, targets))

    def begin_step(self) -> None:
        self.before_call()
        self._forward_ops.begin_run()
        self.results.losses.clear()
        self.reporter.begin_run()

    def before_call(self) -> None:
        """A function may write to variables."""
        if self._log.untested:
            self.test_log()
        self._log.forget_tested()
        self.results.rest()
        if self.results.waiting:
            self.deliver_waiting()

    def deliver_waiting(self) -> None:
        if self.results.waiting and not self._busy.is_set:
            with self.reporter.working("an eager result"):
                self.results.deliver_waiting()

    def after_new_variable(self, variable: Any) -> None:
        write = self._steps.note_new_variable(variable)
        if write is not None:
            self.after_op(write.op, write.inputs, write.attrs, ())

    def before_read(self, tensor: Any) -> None:
        """Python is about to read a tensor's elements."""
        is_untested = bool(self._log.untested) and id(tensor) not in self._bad and is_bad_tensor(tensor)
        if not (is_untested or id(tensor) in self._bad or self.results.waiting) or self._busy.is_set:
            return
        if context.executing_eagerly() and not tf_internals.is_reading_for_itself(sys._getframe(2)):
            with self.reporter.working("an eager tensor"):
                if is_untested:
                    self._catch_up()
                self.results.deliver_waiting()
                self.results.read(tensor)

    def finish(self) -> None:
        self.test_log(is_last=True)
        self.deliver_waiting()

    def scope_of(self, op: str, inputs: Any, attrs: Any) -> Scope:
        """The node of the op that has just run."""
        made = LoggedOp(op, inputs, attrs, (), None)
        return self._steps.scope_of(made, self._current_site(self._gradient.forward))

    def note_failure(self, error: Any, op: str, inputs: Sequence[Any], attrs: Any) -> None:
        if self._channel.interest.failures and not self._busy.is_set:
            self.test_log()
            with self.reporter.working(f"a failed {op}"):
                site = self._current_site(self._gradient.forward)
                self._steps.note_failure(error, LoggedOp(op, inputs, attrs, (), None), site)

    @staticmethod
    def _current_site(source: Any) -> stacks.CreationSite:
        found = stacks.current_context()
        if isinstance(source, ForwardOp) and source.instruction:
            return source.site_of_gradient(found.replica)
        site = stacks.site_in(stacks.current_stack(), found)
        instruction = None if found.layer else stacks.current_instruction()
        return site._replace(is_gradient=isinstance(source, ForwardOp), instruction=instruction)
