"""Watches eager ops as cheaply as it can, and hands those that meet Inf or NaN to `EagerSteps`."""

from __future__ import annotations

import sys
import threading
from typing import Any, Sequence

from .. import tf_internals
from ..instrument.probes import is_risky, shows_values
from ..model import stacks
from ..model.bodies import Scope, op_def_of
from ..model.op_traits import has_flag, reads_variable, traits_of, writes_variable
from ..model.values import INEXACT, RESOURCE, VARIANT, Value, is_bad_tensor
from ..tf_internals import EagerTensor, context, dtype_of, is_tape_empty, size_of
from .calls import CallObserver
from .eager_steps import EagerSteps
from .forward_ops import ForwardOp, ForwardOps
from .op_log import LONGEST_LOG, LoggedOp, OpLog

# A larger tensor is tested at once. Beside its op that costs little, and the log would keep its memory in use.
_MOST_LOGGED_ELEMENTS = 2**18


# Kinds of op. They are plain numbers, since an enum's members are slow to look up.
# Its Inf and NaN can wait to be found.
PLAIN = 0
# The same, but only in a gradient, where no more is known of it later than now.
RISKY = 1
# A NaN in its input may end here.
READER = 2
WRITER = 3
# It has state, or works on containers.
OTHER = 4
# The same, and no Inf or NaN can go in or come out.
BLIND = 5


def _kind_of(op: str) -> int:
    traits = traits_of(op)
    if writes_variable(op):
        return WRITER
    if (op_def_of(op).is_stateful and not reads_variable(op)) or traits.container or has_flag(op, "dataset"):
        arguments = (*op_def_of(op).input_arg, *op_def_of(op).output_arg)
        return BLIND if all(arg.type and arg.type not in INEXACT for arg in arguments) else OTHER
    if is_risky(op) or op == "_EagerConst":
        return RISKY
    return READER if shows_values(op) or not traits.flags.isdisjoint(("hidesNan", "testsForBad")) else PLAIN


def _tensors_in(given: Sequence[Any]) -> list[Any]:
    tensors: list[Any] = []
    for each in given:
        if isinstance(each, EagerTensor):
            tensors.append(each)
        elif isinstance(each, (list, tuple)):
            tensors += [item for item in each if isinstance(item, EagerTensor)]
    return tensors


def _has_large(tensors: Sequence[Any]) -> bool:
    return bool(tensors) and max(map(size_of, tensors)) > _MOST_LOGGED_ELEMENTS


class _Gradient(threading.local):
    # The forward op whose gradient function is running.
    forward: ForwardOp | None = None


class EagerObserver:
    def __init__(self, calls: CallObserver) -> None:
        self.reporter, self.results = calls.reporter, calls.results
        self._log, self._forward_ops, self._gradient = OpLog(), ForwardOps(), _Gradient()
        self._steps = EagerSteps(calls, self._log)
        self._kinds: dict[str, int] = {}
        self._takes_lists: set[str] = set()
        self._busy, self._channel, self._bad = self.reporter.busy, self.reporter.channel, calls.bad.by_id
        # How many more ops may be working on a large tensor.
        self._large_nearby = 0

    def after_op(self, op: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        """TensorFlow calls this after every op, so the way through for a healthy one is short."""
        if graph is not None or self._busy.is_set:
            return
        kind, forward = self._kinds.get(op), self._gradient.forward
        if kind is None:
            if not isinstance(op, str) or op_def_of(op) is None:
                return
            kind = self._kinds[op] = _kind_of(op)
            if any(arg.number_attr or arg.type_list_attr for arg in op_def_of(op).input_arg):
                self._takes_lists.add(op)
        is_calm = not self._bad and not self._channel.interest.may_want_eager_ops
        if (outputs and type(outputs[0]) is not EagerTensor) or (is_calm and kind == BLIND):
            return
        # The caller gets this very list, and an eager TensorArray empties it as it reads.
        outputs = tuple(outputs or ())
        if op in self._takes_lists:
            # The script may go on to change a list that it gave.
            inputs = [given[:] if isinstance(given, list) else given for given in inputs]
        source = forward or stacks.current_user_line()
        if not is_tape_empty():
            # The gradient of a gradient is put down to the first forward op.
            self._forward_ops.add(attrs, op, source)
        if is_calm and (not kind or (forward and kind <= READER)) and not self._large_nearby:
            if not outputs or size_of(outputs[0]) <= _MOST_LOGGED_ELEMENTS:
                untested = self._log.untested
                untested.append((op, inputs, attrs, outputs, source))
                if len(untested) > LONGEST_LOG:
                    self.test_log()
                return
        if self._channel.is_open:
            self._test((op, inputs, attrs, outputs, source), kind, is_calm)

    def _test(self, entry: Any, kind: int, is_calm: bool) -> None:
        op, inputs, _, outputs, _ = entry
        is_large = _has_large(outputs)
        if is_large or self._large_nearby:
            self._large_nearby = LONGEST_LOG if is_large else self._large_nearby - 1
        if self._log.untested and (is_large or not is_calm or kind == WRITER):
            self.test_log()
        is_bad = any(map(is_bad_tensor, outputs))
        ending = self._bad_inputs_of(op, inputs, outputs) if kind in (READER, OTHER) and not is_bad else []
        if ending or (is_bad and self._log.untested):
            with self.reporter.working(f"an eager {op}"):
                self._catch_up()
                self._steps.note_unknown(ending if kind == READER else [])
        if is_bad or self._bad or not is_calm or (kind == WRITER and self._steps.may_spoil(op, inputs)):
            with self.reporter.working(f"an eager {op}"):
                self._steps.examine(LoggedOp(*entry), is_bad, lambda: self._current_site(entry[4]))
        if kind == WRITER:
            self._log.clear()
            if self.results.waiting or self.results.skipped.count or self.results.losses:
                with self.reporter.working(f"an eager {op}"):
                    self._steps.after_write(inputs)
        elif outputs and not is_bad and kind < OTHER and dtype_of(outputs[0]) not in (RESOURCE, VARIANT):
            if not self._large_nearby or not _has_large([*outputs, *_tensors_in(inputs)]):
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
        if any(map(is_bad_tensor, self._log.loose_ends())):
            with self.reporter.working("eager ops"):
                self._catch_up(is_last)
        else:
            self._log.pass_untested()

    def _catch_up(self, is_last: bool = False) -> None:
        """Goes through the untested ops as if each had been tested when it ran."""
        entries = [LoggedOp(*entry) for entry in self._log.take_untested()]
        used = {id(tensor) for entry in entries for tensor in _tensors_in(entry.inputs)}
        for entry in entries:
            if not any(map(is_bad_tensor, entry.outputs)):
                self._log.add_tested(entry)
                continue
            self._steps.examine(entry, True, lambda entry=entry: entry.site, is_now=False)  # type: ignore[misc]
            # NumPy may have read it while it was not known to be bad. It is held by its entry, and as the argument.
            is_gone = is_last or sys.getrefcount(entry.outputs[0]) <= 2
            if is_gone and id(entry.outputs[0]) not in used and not isinstance(entry.source, ForwardOp):
                self.results.deliver(self.results.bad.find(entry.outputs[0]) or Value(0), "left over")

    def run_gradient(self, compute: Any, op: str, attrs: Any, *rest: Any) -> Any:
        """Stands in for the function by which a tape differentiates one op."""
        gradient = self._gradient
        outer, gradient.forward = gradient.forward, self._forward_ops.find(attrs, op)
        try:
            return compute(op, attrs, *rest)
        finally:
            gradient.forward = outer

    def after_gradients(self, targets: Sequence[Any]) -> None:
        self.test_log()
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
        self._log.clear()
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
        if isinstance(source, ForwardOp) and source.line:
            return source.site_of_gradient(found.replica)
        return stacks.site_in(stacks.current_stack(), found)._replace(is_gradient=isinstance(source, ForwardOp))
