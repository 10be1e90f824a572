"""Notes the steps of eager training loops that are due, and sends them."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from typing import Any, Callable, Iterator, Sequence

from ... import tf_internals
from ...model import stacks
from ...model.bodies import Scope, op_def_of
from ...model.steps import SyntheticNodes
from ...tf_internals import EagerTensor, context
from ...wire.trace import Trace
from .eager_step import EagerStep
from .graph_sampler import TOO_LONG, GraphSampler
from .schedule import Schedule
from .traced_step import MOST_OPS

# Outside its tape, an eager step is followed for about as many ops as an optimizer takes.
_UNTAPED_OPS, _UNTAPED_OPS_PER_WEIGHT = 500, 40
_MOST_MODELS = 16


class TapeLoop(Schedule):
    """The tapes of one line."""

    def __init__(self) -> None:
        super().__init__()
        # Each model's first variable, by its handle.
        self._models: list[weakref.ref[Any]] = []

    def note_model(self, handle: Any) -> None:
        """A line that goes on to train another model is examined anew, unless it makes models all the time."""
        if len(self._models) < _MOST_MODELS and id(handle) not in [id(known()) for known in self._models]:
            if self._models:
                self.restart()
            self._models.append(weakref.ref(handle))


class EagerSampler:
    """A step lasts from one gradient call, through the next tape of the same line, to the start of the one after."""

    def __init__(self, graphs: GraphSampler, synthetic: SyntheticNodes, scope_of: Callable[..., Scope]) -> None:
        self._graphs, self._reporter, self._synthetic, self._scope_of = graphs, graphs.reporter, synthetic, scope_of
        self.step: EagerStep | None = None
        self._schedules: dict[Any, TapeLoop] = {}
        self._current: TapeLoop | None = None
        # The loops whose tapes have begun in the step, and those of them for which it was due.
        self._begun: list[Schedule] = []
        self._due: list[Schedule] = []
        self._untaped_left = 0
        self._callback = self._after_op

    def begin_tape(self, place: stacks.Stack) -> None:
        # TensorFlow has tapes of its own, with no line, as in the thread that runs a `tf.py_function`.
        if not place or not self._reporter.channel.interest.suspects:
            return
        if self.step is not None and not self.step.thread.is_alive():
            self.finish()
        schedule = self._current = self._schedules.get(place) or self._schedules.setdefault(place, TapeLoop())
        if self.step is not None and not self._is_own_thread:
            return
        if schedule in self._begun:
            self.finish()
        if schedule.take_step():
            self._start()
            self._due.append(schedule)
        if self.step is not None:
            self._begun.append(schedule)

    def differentiate(self, proceed: Any, tape: Any, losses: Any, sources: Any, **options: Any) -> Any:
        """Stands in for a tape's backward pass, whose ops the rules do not need."""
        step = self.step if self._is_own_thread else None
        with step.differentiating() if step else contextlib.nullcontext():
            gradients = proceed(tape, losses, sources, **options)
        weighing = options.get("output_gradients")
        if not context.executing_eagerly():
            self._graphs.after_graph_gradients(gradients, losses, sources, weighing)
            return gradients
        if step is not None and step is self.step and weighing is None:
            with self._noting():
                step.add_gradient_call(self._graphs.weights.call_of(losses, sources, gradients))
        loop = self._current
        if loop is not None and sources and self._graphs.weights.is_trained(sources[0]):
            loop.note_model(sources[0])
            if self.step is None and loop.is_next_due:
                self._start()
        self._untaped_left = _UNTAPED_OPS + _UNTAPED_OPS_PER_WEIGHT * len(sources)
        return gradients

    def after_function(self, name: str, inputs: Sequence[Any], outputs: Any) -> None:
        if self._takes_op():
            with self._noting() as step:
                step.add_function_call(name, inputs, outputs or ())

    def before_read(self, tensor: Any) -> None:
        if self.step is not None and self._is_own_thread and not tf_internals.is_tape_empty():
            self.step.add_numpy_read(tensor)

    def finish(self, has_failed: bool = False) -> None:
        step, due = self.step, self._due
        self._drop()
        if step is not None and due and self._reporter.channel.interest.suspects:
            with self._reporter.working("an eager step"):
                started, trace = time.monotonic() - step.seconds, Trace()
                trace.run = self._reporter.current_run
                self._graphs.report(trace, step.write(trace) if step.calls else [], due, started, has_failed)

    @property
    def _is_own_thread(self) -> bool:
        return (
            self.step is not None and self.step.thread is threading.current_thread() and not self._reporter.busy.is_set
        )

    def _start(self) -> None:
        if self.step is None:
            self.step = EagerStep(self._graphs.weights, self._synthetic)
            context.context().add_op_callback(self._callback)
        self._untaped_left = _UNTAPED_OPS

    def _drop(self) -> None:
        # The callback is there only while a step is noted, so that other steps pay nothing for it.
        if self._callback in context.context().op_callbacks:
            context.context().remove_op_callback(self._callback)
        self.step, self._begun, self._due = None, [], []

    def _after_op(self, op: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        is_eager = graph is None and isinstance(op, str) and (not outputs or isinstance(outputs[0], EagerTensor))
        if is_eager and op_def_of(op) is not None and self._takes_op():
            with self._noting() as step:
                step.add_op(self._scope_of(op, inputs, attrs), op, inputs, attrs, outputs or ())

    def _takes_op(self) -> bool:
        if self.step is None or not self._is_own_thread:
            return False
        self.step.is_taping = not tf_internals.is_tape_empty()
        if self.step.is_taping:
            if len(self.step.events) > MOST_OPS:
                self._reporter.channel.send({"kind": "remark", "text": TOO_LONG})
                self._drop()
        elif self.step.is_differentiating:
            return False
        else:
            self._untaped_left -= 1
            if self._untaped_left < 0:
                self.finish()
        return self.step is not None

    @contextlib.contextmanager
    def _noting(self) -> Iterator[Any]:
        step, started = self.step, time.monotonic()
        assert step is not None
        with self._reporter.working("an eager step"):
            yield step
        step.seconds += time.monotonic() - started
