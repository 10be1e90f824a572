"""Shows the debugger how a bad eager tensor came about, once Python has read it or its NaN has decided something."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..model import stacks
from ..model.op_traits import gives_batch
from ..model.steps import BadTensors, Step, roots_of, settle, trace_of
from ..model.values import Value
from ..tf_internals import EagerTensor
from ..wire.reporter import Reporter
from ..wire.trace import Trace
from .buffer_reads import BufferReads
from .handled import is_tested_by_reader
from .repeats import Repeats
from .skipped_steps import SkippedSteps

_MOST_WAITING = 64


class Waiting(NamedTuple):
    value: Value
    fate: str
    # For what a NaN decided, the NaN's roots. It is dropped if the script turns out to guard against them.
    guarded_by: frozenset[Value] = frozenset()


def _on_line(fate: str, stack: stacks.Stack) -> str:
    line = stacks.user_line(stack)
    return f"{fate} on line {line[1]}" if line else fate


class Results:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._repeats = reporter, Repeats()
        self._buffer_reads = BufferReads(EagerTensor, self._note_buffer_read)
        self.bad = BadTensors(on_first=self._buffer_reads.turn_on)
        self.skipped = SkippedSteps()
        self.waiting: list[Waiting] = []
        # The bad tensors that this run's eager tapes have differentiated.
        self.losses: list[Value] = []

    def trace_with_losses(self, step: Step, is_whole: bool = False) -> Trace:
        """A gradient is not computed from its loss, so a bad loss is not in the history of the spoiled weights."""
        losses = [value for value in self.losses if value.step is not None]
        step.sources += losses
        # Shown once more, they would be blamed for whatever goes bad next.
        self.losses.clear()
        trace = trace_of(step, self._reporter.show_page if is_whole else None)
        for value in losses:
            trace.sink("loss", "", value)
        return trace

    def read(self, tensor: Any) -> None:
        value, stack = self.bad.find(tensor), stacks.current_stack()
        if value is not None and not is_tested_by_reader(stack):
            self.deliver(value, _on_line("read by Python", stack))

    def printed(self, value: Value) -> None:
        self.deliver(value, _on_line("printed", stacks.current_stack()))

    def decided(self, outcome: Value, nans: list[Value], site: stacks.CreationSite) -> None:
        roots = frozenset(root for value in nans for root in roots_of(value))
        if not all(root.is_guarded for root in roots) and len(self.waiting) < _MOST_WAITING:
            self.waiting.append(Waiting(outcome, _on_line("computed", site.stack), roots))

    def guard(self, value: Value) -> None:
        """The script has tested the value for NaN, or thrown its NaN away."""
        for root in roots_of(value):
            root.is_guarded = True

    def deliver_waiting(self) -> None:
        while self.waiting:
            value, fate, roots = self.waiting.pop(0)
            if not roots or not all(root.is_guarded for root in roots):
                self.deliver(value, fate)

    def note_update(self) -> None:
        """Eager code has written to a weight."""
        while self.losses:
            loss = self.losses.pop()
            if not all(root.is_guarded for root in roots_of(loss)):
                self.deliver(loss, "", "loss")

    def rest(self) -> None:
        if self._buffer_reads.is_on and not self.bad.by_id:
            self._buffer_reads.turn_off()

    def deliver(self, value: Value, fate: str, kind: str = "result") -> None:
        step, interest = value.step, self._reporter.channel.interest
        is_wanted = interest.results if kind == "result" else interest.culprits
        # To look at a batch with gaps is no harm.
        if step is None or not is_wanted or gives_batch(getattr(step, "op", "")):
            return
        sign = (step.place, value.slot, value.has_nan, kind, *(root.step and root.step.place for root in step.roots))
        if not self._repeats.is_due(sign):
            return step.note_verdict(value, False)
        trace = trace_of(step)
        trace.is_skipped_step = trace.is_skipped_step or self.skipped.last_run == step.run
        trace.is_update = kind == "loss"
        trace.sink(kind, fate, value)
        if not any(key == value.id for _, key in trace.fetches):
            trace.fetch(fate if kind == "result" else kind, value)
        had_culprit = self._reporter.report(trace)
        self._repeats.note(sign, had_culprit)
        step.note_verdict(value, had_culprit)
        # Where only worse harm is still looked for, the same NaN may yet do that.
        if had_culprit and (kind != "result" or self._reporter.channel.interest.results):
            settle(step, [value])

    def _note_buffer_read(self, tensor: Any) -> None:
        value = self.bad.find(tensor)
        if value is not None and not self._reporter.busy.is_set and len(self.waiting) < _MOST_WAITING:
            stack = stacks.current_stack()
            if not is_tested_by_reader(stack):
                self.waiting.append(Waiting(value, _on_line("read by NumPy", stack)))
