"""Measures training that runs eagerly, where the tape hands over the loss and the gradients."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple, Sequence

import numpy as np

from ... import tf_internals
from ...model import stacks
from ...model.values import array_of
from ...replay import kernels
from ...tf_internals import EagerTensor, context, elements_of
from ...wire.channel import Json
from ...wire.reporter import Reporter
from ..training.gradient_calls import GradientCall, Weights
from .budget import Budget
from .loss_scales import unscaled
from .places import places_of
from .recorder import MOST_WEIGHTS, Recorder, loss_name
from .stuck_units import StuckUnits
from .summaries import change_of, summary_of, summary_of_rows, total_of

# Each holds a copy of its weights.
_MOST_UNFINISHED = 4


class Unfinished(NamedTuple):
    """A measured step, whose update is known when the tape of the same line begins again."""

    tape: stacks.Stack
    run: int
    budget: Budget
    # By name: the weight's handle, and its value at the gradient call.
    weights: dict[str, tuple[Any, np.ndarray]]


class EagerHistory:
    def __init__(self, reporter: Reporter, recorder: Recorder, weights: Weights) -> None:
        self._reporter, self._recorder, self._weights = reporter, recorder, weights
        self._latest_losses: dict[str, float] = {}
        self._places: dict[str, Any] = {}
        self._unfinished: dict[stacks.Stack, Unfinished] = {}
        # The step that is being measured, with its thread.
        self._step: Unfinished | None = None
        self._thread = 0
        self._stuck = StuckUnits()
        self._callback = self._after_op

    def begin_tape(self, tape: stacks.Stack) -> None:
        """Is called once the run has begun."""
        if tape in self._unfinished:
            self._finish(self._unfinished.pop(tape))
        self._stop_watching()
        if self._step is not None and not self._step.weights:
            # That tape trained nothing, but watching it took time too.
            self._step.budget.end_step()
        budget = self._recorder.budget_for(self._latest_losses)
        self._step = None if budget is None else Unfinished(tape, self._reporter.current_run, budget, {})
        if self._step is not None:
            self._thread, self._stuck = threading.get_ident(), StuckUnits()
            context.context().add_op_callback(self._callback)

    def after_gradients(self, losses: Sequence[Any], sources: Sequence[Any], gradients: Sequence[Any]) -> None:
        if not self._is_eager_training() or not any(map(self._weights.is_trained, sources)):
            return
        loss = 0.0
        for part in map(unscaled, losses):
            if not isinstance(part, EagerTensor):
                return
            loss += total_of(elements_of(part))
        name = loss_name(stacks.current_user_line())
        self._recorder.add_loss(name, self._reporter.current_run, loss)
        self._latest_losses[name] = loss
        step = self._step
        if step is not None and self._thread == threading.get_ident():
            self._stop_watching()
            with step.budget.spending(), self._reporter.working("a step's history"):
                trained = [pair for pair in zip(sources, gradients) if self._weights.is_trained(pair[0])]
                self._measure(step, GradientCall(losses, trained[:MOST_WEIGHTS]), loss)
        self._recorder.send_if_due()

    def _is_eager_training(self) -> bool:
        return context.executing_eagerly() and not tf_internals.is_in_replica() and not self._reporter.busy.is_set

    def _measure(self, step: Unfinished, call: GradientCall, loss: float) -> None:
        is_scaled = unscaled(call.losses[0]) is not call.losses[0]
        scale = (total_of(elements_of(call.losses[0])) / loss if loss else 0.0) if is_scaled else 1.0
        samples: list[Json] = []
        for (handle, gradient), indices in zip(call.gradients, call.indices):
            name, before = self._weights.name_of(handle) or "", self._read(handle)
            step.weights[name] = (handle, before)
            samples.append({"name": name})
            if gradient is not None and 0 < scale < np.inf:
                array = array_of(gradient)
                summary = (
                    summary_of(array, scale)
                    if indices is None
                    else summary_of_rows(array, array_of(indices), len(before), scale)
                )
                # An overflow that loss scaling skips says nothing of the true gradient.
                if not (is_scaled and summary["bad"]):
                    samples[-1]["gradient"] = summary
        if not self._places.keys() >= step.weights.keys():
            self._places.update(places_of([handle for handle, _ in call.gradients], self._weights))
        self._recorder.add_step(step.run, samples, self._places, self._stuck.counts)
        self._unfinished[step.tape] = step
        if len(self._unfinished) > _MOST_UNFINISHED:
            self._unfinished.pop(next(iter(self._unfinished))).budget.end_step()

    def _finish(self, step: Unfinished) -> None:
        with step.budget.spending(), self._reporter.working("a step's history"):
            samples = [
                {"name": name, **change_of(before, self._read(handle))}
                for name, (handle, before) in step.weights.items()
                if self._weights.is_trained(handle)
            ]
            self._recorder.add_step(step.run, samples, self._places, {})
        step.budget.end_step()

    def _read(self, handle: Any) -> np.ndarray:
        return array_of(kernels.read_variable(handle, self._weights.variables.find(handle).dtype.as_datatype_enum))

    def _stop_watching(self) -> None:
        # The callback is there only in a measured step, so that the others pay nothing for it.
        if self._callback in context.context().op_callbacks:
            context.context().remove_op_callback(self._callback)

    def _after_op(self, op: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        step = self._step
        if step is None or not outputs or not isinstance(outputs[0], EagerTensor) or self._reporter.busy.is_set:
            return
        if tf_internals.is_tape_empty():
            return
        with step.budget.spending(), self._reporter.working("a step's history"):
            # An op can be given the variable itself, which it then reads.
            handles = (it if isinstance(it, EagerTensor) else tf_internals.handle_of(it) for it in inputs)
            trained = (it for it in handles if isinstance(it, EagerTensor) and self._weights.is_trained(it))
            matrices = [
                self._weights.name_of(it) or ""
                for it in trained
                if (self._weights.variables.find(it).shape.rank or 0) > 1
            ]
            self._stuck.note_op(op, matrices, map(id, inputs), map(id, outputs), lambda: array_of(outputs[0]))
