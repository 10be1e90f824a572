"""
Keeps the eager ops that meet Inf or NaN. Each bad tensor remembers the op that made it, and that history is shown to
the debugger when the tensor does harm.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from ..instrument.probes import shows_values
from ..instrument.updates import ROW_WRITERS
from ..model import stacks
from ..model.bodies import Scope, op_def_of
from ..model.op_traits import has_flag, traits_of, writes_variable
from ..model.steps import SPOILED, settle
from ..model.values import FLOAT32, INEXACT, Value, array_of, bad_pattern, has_nan, is_bad_tensor, is_moderate
from ..replay import kernels
from ..replay.recording import failure_message
from ..tf_internals import EagerTensor, dtype_of, handle_of, ops
from ..wire.trace import Trace
from .calls import CallObserver
from .eager_op import EagerOp, EagerScopes, flatten
from .forward_ops import ForwardOp
from .op_log import Finder, LoggedOp, OpLog
from .repeats import Repeats

_WHOLE_WRITERS = {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}


class EagerSteps:
    def __init__(self, calls: CallObserver, log: OpLog) -> None:
        self._calls, self._log, self._scopes, self._repeats = calls, log, EagerScopes(), Repeats()
        self.reporter, self.variables, self.results, self.bad = (
            calls.reporter,
            calls.variables,
            calls.results,
            calls.bad,
        )
        self._first_write: LoggedOp | None = None
        # The patterns of Inf that variables were made with. A checkpoint may well hold them too.
        self._initial_masks: set[int] = set()

    def note_new_variable(self, variable: Any) -> LoggedOp | None:
        """Returns the write of its first value, which came before it could be known by its handle, if that was bad."""
        self.variables.register(variable)
        write, self._first_write = self._first_write, None
        if write is None or write.inputs[0] is not handle_of(variable):
            return None
        first = write.inputs[1]
        if isinstance(first, EagerTensor) and is_bad_tensor(first) and not has_nan(array_of(first)):
            self._initial_masks.add(bad_pattern(array_of(first)))
        return write

    def may_spoil(self, op: str, inputs: Any) -> bool:
        """The quick test of a write, while no tensor is known to be bad."""
        self.variables.forget_snapshot()
        # The sum of two finite numbers overflows only if both are huge, and then their squares are not finite.
        if op in _WHOLE_WRITERS and isinstance(inputs[1], EagerTensor):
            is_known = id(inputs[1]) in map(id, self._log.moderate)
            return not is_known and dtype_of(inputs[1]) in INEXACT and not is_moderate(inputs[1])
        return True

    def note_unknown(self, tensors: Sequence[Any]) -> None:
        """Takes in bad tensors that no observed op made, such as constants."""
        for tensor in tensors:
            if self.bad.find(tensor) is None:
                value = Value.detached(tensor)
                # An op that is given a variable reads it with no op of its own.
                holders = self.variables.holders_of(value) if self.variables.judged or value.has_nan else []
                value.is_judged = not self.variables.judged.isdisjoint(holders)
                value.read_from = next(iter(holders), None)
                self.bad.add(tensor, value)

    def examine(
        self, made: LoggedOp, is_bad: bool, site: Callable[[], stacks.CreationSite], is_now: bool = True
    ) -> None:
        """Unless `is_now`, the script has gone on since the op ran."""
        op, inputs, _, outputs, _ = made
        reporter = self.reporter
        if is_bad:
            tensors = (given for _, given in flatten(op_def_of(op), inputs) if isinstance(given, EagerTensor))
            self.note_unknown([it for it in tensors if id(it) not in self.bad.by_id and is_bad_tensor(it)])
        met = [value for _, given in flatten(op_def_of(op), inputs) for value in [self.bad.find(given)] if value]
        if op == "OptionalFromValue" and met:
            optional = Value.detached(outputs[0])
            optional.parts = [self.bad.find(given) or Value(0) for _, given in flatten(op_def_of(op), inputs)]
            self.bad.add(outputs[0], optional)
        if op == "OptionalGetValue" and is_bad and self._opens_known_optional(inputs[0], outputs):
            return
        handles = [given for given in inputs if self.variables.find(given) is not None] if writes_variable(op) else []
        if op == "AssignVariableOp" and not handles:
            self._first_write = made
        if has_flag(op, "restores") and is_bad:
            is_bad = any(is_bad_tensor(it) and bad_pattern(array_of(it)) not in self._initial_masks for it in outputs)
        spoils = bool(handles) and self._spoils(op, inputs, handles)
        decided_by = self._meet(made, met) if met else []
        interest = reporter.channel.interest
        is_wanted = interest.every_op or (is_bad and interest.bad_outputs)
        is_kept = is_bad or spoils or bool(decided_by)
        step = self._step(made, site()) if is_kept or is_wanted or interest.has_op_breakpoints else None
        if step is not None and interest.has_op_breakpoints:
            reporter.announce([step.scope])
            is_wanted = is_wanted or step.scope.id in reporter.channel.interest.watched
        if step is not None and (is_kept or is_wanted):
            # Only an origin can be the culprit, and healthy code with masks has many ops that merely pass Inf on.
            makes_nan = (
                is_bad and not any(it.has_nan for it in met) and any(Value.detached(it).has_nan for it in outputs)
            )
            if is_now and (is_wanted or not met or makes_nan):
                step.keep_frames()
            self._take_values(step, outputs, with_past=is_bad or spoils)
            self._record(step, outputs, handles, spoils, is_wanted)
            if decided_by:
                step.outputs[0].step = step
                self.results.decided(step.outputs[0], decided_by, step.site)
        for handle in handles:
            self.variables.note_write(handle)

    def _meet(self, made: LoggedOp, met: list[Value]) -> list[Value]:
        """Deals with an op that was given bad values. Returns those whose NaN decided its result."""
        op, inputs, _, outputs, source = made
        results, nans = self.results, [value for value in met if value.has_nan and not value.is_judged]
        if shows_values(op):
            for value in met:
                results.printed(value)
        elif has_flag(op, "testsForBad") or (has_flag(op, "compares") and inputs[0] is inputs[1]):
            results.guard(met[0])
            if met[0].step and met[0].step.has_gradients:
                results.skipped.note_skip(self.reporter.current_run)
                if results.skipped.is_stalled:
                    results.deliver(met[0], f"{results.skipped.count:.0f}", "gradients")
                    results.skipped.note_stall()
        elif nans and outputs and not any(Value.detached(tensor).has_nan for tensor in outputs):
            if traits_of(op).elements in ("selected", "moved"):
                for value in nans:
                    results.guard(value)
            elif has_flag(op, "hidesNan") and not isinstance(source, ForwardOp):
                return nans
        return []

    def after_write(self, inputs: Any) -> None:
        self.results.deliver_waiting()
        variable = self.variables.find(inputs[0])
        if (
            variable is not None
            and variable.dtype.as_datatype_enum in INEXACT
            and not self.variables.is_metric(inputs[0])
        ):
            if variable.shape.rank != 0 or variable.trainable:
                self.results.skipped.note_update()
                self.results.note_update()
            elif variable.dtype.as_datatype_enum == FLOAT32:
                now = array_of(kernels.read_variable(inputs[0], FLOAT32)).item()
                self.results.skipped.note_scalar(self.variables.name_of(inputs[0]), now)

    def note_failure(self, error: Any, made: LoggedOp, site: stacks.CreationSite) -> None:
        step = self._step(made, site)
        step.keep_frames()
        self._take_values(step, [], with_past=True)
        step.failure, error._tensorstep_step = failure_message(error), step

    def scope_of(self, made: LoggedOp, site: stacks.CreationSite) -> Scope:
        return self._step(made, site).scope

    def _step(self, made: LoggedOp, site: stacks.CreationSite) -> EagerOp:
        run, synthetic = self.reporter.current_run, self._calls.synthetic
        return EagerOp(run, made.op, made.inputs, made.attrs, site, self._scopes, synthetic)

    def _take_values(self, step: EagerOp, outputs: Sequence[Any], with_past: bool) -> None:
        """The past is the healthy ops that led up to it, through which `why` goes on."""
        find = self._log.finder(self._recall, self.bad.find) if with_past else self.bad.find
        step.take_values(outputs, self.variables, find)

    def _recall(self, made: LoggedOp, occurrence: int, find: Finder) -> Sequence[Value]:
        step = self._step(made, made.site)
        step.occurrence = occurrence
        # The script may have changed an array or a list since.
        step.take_values(made.outputs, self.variables, lambda it: Value(0) if isinstance(it, np.ndarray) else find(it))
        step.was_shown = True
        for value in step.outputs:
            value.step = step
        return step.outputs

    def _opens_known_optional(self, optional: Any, contents: Sequence[Any]) -> bool:
        known = self.bad.find(optional)
        if known is None or known.parts is None:
            return self._calls.open_optional(optional, contents)
        for tensor, part in zip(contents, known.parts):
            if part.is_bad:
                self.bad.add(tensor, part)
        return True

    def _spoils(self, op: str, inputs: Any, handles: Sequence[Any]) -> bool:
        for handle in handles:
            dtype = self.variables.find(handle).dtype.as_datatype_enum
            if dtype in INEXACT and op in ROW_WRITERS:
                indices = ops.convert_to_tensor(inputs[1])
                attrs = ("dtype", dtype, "Tindices", dtype_of(indices))
                return is_bad_tensor(kernels.run("ResourceGather", [handle, indices], attrs)[0])
            if dtype in INEXACT and is_bad_tensor(kernels.read_variable(handle, dtype)):
                return True
        return False

    def _record(
        self, step: EagerOp, outputs: Sequence[Any], handles: Sequence[Any], spoils: bool, is_wanted: bool
    ) -> None:
        variables = self.variables
        # A variable that was judged may have been restored since, and be spoiled anew.
        brings_new_nan = any(value.has_nan and not value.is_judged for value in step.sources)
        for handle in handles:
            name, dtype = variables.name_of(handle), variables.find(handle).dtype.as_datatype_enum
            now = Value(dtype, array=array_of(kernels.read_variable(handle, dtype)))
            step.writes[name] = step.inputs[1] if step.op == "AssignVariableOp" else now
            if step.op != "AssignVariableOp" and name in variables.judged and not brings_new_nan:
                step.reads[name] = variables.stored(name, Value(dtype, array=now.array))
        causes = [value for value in (*step.sources, *step.reads.values()) if value.is_bad]
        # What follows only from NaN that the debugger has seen is no news.
        is_old = any(value.is_judged and value.has_nan for value in causes) or (
            bool(causes) and all(value.is_judged for value in causes) and not any(v.has_nan for v in step.outputs)
        )
        if not is_old:
            step.adopt(step.outputs, self._calls.synthetic)
        for slot, (tensor, value) in enumerate(zip(outputs, step.outputs)):
            if value.is_bad:
                value.slot, value.is_judged = slot, is_old
                self.bad.add(tensor, value)
        is_metric = variables.metrics.issuperset(step.writes)
        # Metrics and variables that hold a mask are written again and again.
        sign = (step.place, *step.writes, any(value.has_nan for value in step.writes.values()))
        if spoils and not is_old and self.reporter.channel.interest.culprits and self._repeats.is_due(sign):
            trace = self.results.trace_with_losses(step)
            trace.is_skipped_step = self.results.skipped.last_run == step.run
            self._repeats.note(sign, self.reporter.report(trace))
            if not is_metric:
                settle(step)
                self.results.losses.clear()
        elif is_wanted:
            trace = Trace()
            trace.write_step(step, is_repeating=False)
            step.was_shown = True
            self.reporter.report(trace, ends_run=False)
        if spoils:
            if (
                is_old
                and not is_metric
                and any(name in variables.judged and it.has_nan for name, it in step.writes.items())
            ):
                self.reporter.say_once(SPOILED)
            variables.judged.update(name for name, value in step.writes.items() if value.is_bad)
