"""
Measures training that runs as a graph. The loss comes with each real step. Gradients and activations come from a replay
of a step now and then, since to return them from the real one would change its memory, its speed and perhaps its bits.
"""

from __future__ import annotations

import contextlib
import time
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from ... import tf_internals
from ...model import stacks
from ...model.bodies import Endpoint, Scope
from ...model.values import Value
from ...wire.channel import Json
from ...wire.reporter import Reporter
from ...wire.trace import Trace
from ..runs import Run
from ..training.gradient_calls import Weights
from ..training.graph_sampler import Loop
from ..training.traced_step import Enough, GraphCall
from .loss_scales import unscaled
from .places import places_of
from .recorder import MOST_WEIGHTS, Recorder, loss_name
from .stuck_units import StuckUnits
from .summaries import change_of, summary_of, summary_of_rows, total_of

# A replay is given up after so much CPU time, and this share of what the script has used so far.
_REPLAY_SECONDS, _REPLAY_SHARE = 1.0, 0.1


def _replica_of(tensor: Any) -> int:
    site = stacks.site_of(tensor.op)
    return (site and site.replica) or 0


class Target:
    """One gradient call in a graph."""

    def __init__(self, each: GraphCall, weights: Weights) -> None:
        assert each.scope is not None
        call, self.scope = each.call, each.scope
        self.name = loss_name(call.scope.site_of("").stack)
        self.losses = [unscaled(loss) for loss in call.losses]
        self.replica = _replica_of(call.losses[0])
        self.is_scaled = self.losses[0] is not call.losses[0]
        factors = [it for it in call.losses[0].op.inputs if it is not self.losses[0]]
        self.scale = factors[0] if self.is_scaled and call.losses[0].op.type == "Mul" and factors else None
        named = ((weights.name_of(handle), it, rows) for (handle, it), rows in zip(call.gradients, call.indices))
        self.gradients = {name: (it, rows) for name, it, rows in list(named)[:MOST_WEIGHTS] if name}
        self.places = places_of([handle for handle, _ in call.gradients], weights)
        running = {node.name for node in self.scope.nodes}
        # A loss that the step has no need of is not computed for our sake.
        self.computes_loss = all(hasattr(it, "op") and it.op.name in running for it in self.losses)
        is_one_node = self.computes_loss and len(self.losses) == 1 and self.losses[0].shape.ndims == 0
        self.node = {"name": self.losses[0].op.name, "function": self.scope.function} if is_one_node else None


class GraphTraining:
    """The gradient calls of a function, or of the part of a Session's graph that a run needs."""

    def __init__(self, calls: Sequence[GraphCall], weights: Weights) -> None:
        firsts: dict[tuple[str, int], Target] = {}
        for target in (Target(each, weights) for each in calls):
            firsts.setdefault((target.name, target.replica), target)
        self.targets = list(firsts.values())
        self.has_replicas = any(target.replica for target in self.targets)
        # Each tensor of a loss that the real step can return, with its target.
        self.parts = [
            (target, loss)
            for target in self.targets
            for loss in target.losses
            if target.computes_loss and tf_internals.control_flow_context_of(loss.op) is None
        ]

    @property
    def losses(self) -> list[Any]:
        return [loss for _, loss in self.parts]

    @property
    def endpoints(self) -> list[tuple[Scope, Endpoint]]:
        return [(target.scope, (loss.op.name, loss.value_index)) for target, loss in self.parts]


class SummaryTrace(Trace):
    """Keeps no event. It summarizes the tensors that are wanted, and ends the replay once it has seen them."""

    def __init__(self, targets: Sequence[Target], shapes: Mapping[str, Sequence[int]]) -> None:
        super().__init__()
        self.stuck = StuckUnits()
        self._shapes = shapes
        self._matrices: dict[int, str] = {}
        self._deadline = _REPLAY_SECONDS + (1 + _REPLAY_SHARE) * time.process_time()
        self._wanted = {
            (target.scope.id, tensor.op.name)
            for target in targets
            for tensor in (
                target.scale,
                *(target.losses if target.computes_loss else ()),
                *sum(target.gradients.values(), ()),
            )
            if tensor is not None
        }
        self._outputs: dict[tuple[int, str], Sequence[Value]] = {}

    def set_variables(self, variables: dict[str, Value]) -> None:
        # An op reads a Session's reference variable with no event of its own, so weights are known by their values too.
        self._matrices = {value.id: name for name, value in variables.items() if self._is_matrix(name)}

    def _is_matrix(self, name: str) -> bool:
        return len(self._shapes.get(name, ())) > 1

    def add(
        self,
        scope: Scope,
        node: str,
        frame: int | None,
        inputs: Any,
        outputs: Any,
        reads: Any = None,
        *_: Any,
        **__: Any,
    ) -> None:
        # A loop counts events, to know when it may run whole.
        self.events.append({})
        key = (scope.id, node)
        if key in self._wanted:
            if key in self._outputs:
                raise Enough
            self._outputs[key] = outputs
        if outputs and not stacks.is_gradient(scope.traced_op(node)):
            matrices = [
                *filter(self._is_matrix, reads or ()),
                *filter(None, (self._matrices.get(it.id) for it in inputs)),
            ]
            self.stuck.note_op(
                scope.op_of(node),
                matrices,
                (it.id for it in inputs),
                (it.id for it in outputs),
                lambda: outputs[0].array,
            )
        if len(self._outputs) == len(self._wanted) or time.process_time() > self._deadline:
            raise Enough

    def array_of(self, target: Target, tensor: Any) -> np.ndarray | None:
        """None where the replay did not get to it, or may differ from the real step."""
        outputs = None if tensor is None or self.caveats else self._outputs.get((target.scope.id, tensor.op.name))
        return outputs[tensor.value_index].array if outputs else None

    def gradient_of(self, target: Target, name: str) -> Json | None:
        gradient, indices, scale = (self.array_of(target, it) for it in (*target.gradients[name], target.scale))
        is_sparse = target.gradients[name][1] is not None
        if gradient is None or (is_sparse and indices is None) or (target.is_scaled and not scale):
            return None
        factor = float(scale) if scale is not None else 1.0
        if indices is None:
            summary = summary_of(gradient, factor)
        else:
            summary = summary_of_rows(gradient, indices, self._shapes[name][0], factor)
        # An overflow that loss scaling skips says nothing of the true gradient.
        return None if target.is_scaled and summary["bad"] else summary


class GraphHistory:
    def __init__(self, reporter: Reporter, recorder: Recorder, weights: Weights) -> None:
        self._reporter, self._recorder, self._weights = reporter, recorder, weights

    def training_in(self, loop: Loop | None) -> GraphTraining | None:
        return None if loop is None else GraphTraining(loop.calls, self._weights)

    def note_step(
        self, training: GraphTraining, run: int, sums: Sequence[float | None], recorded: Callable[[], Run]
    ) -> None:
        """`sums` has each of the training's `parts`, if the real step gave it. `recorded` gives it for a replay."""
        losses: dict[str, float] = {}
        for (target, _), value in zip(training.parts, sums):
            if value is not None:
                losses[target.name] = losses.get(target.name, 0.0) + value
        for target in training.targets:
            if target.name in losses and not target.replica:
                self._recorder.add_loss(
                    target.name, run, losses[target.name], None if training.has_replicas else target.node
                )
        budget = self._recorder.budget_for(losses)
        if budget is not None:
            with budget.spending(), self._reporter.working("a step's history"):
                self._measure(training, recorded(), losses)
            budget.end_step()
        self._recorder.send_if_due()

    def _measure(self, training: GraphTraining, step: Run, known_losses: Mapping[str, float]) -> None:
        targets = [target for target in training.targets if not target.replica]
        changes = step.changes({name for target in targets for name in target.gradients})
        trace = SummaryTrace(targets, {name: before.shape for name, (before, _) in changes.items()})
        # A replica has only its share of each gradient.
        if not training.has_replicas:
            with contextlib.suppress(Enough):
                step.write(trace)
        weights = {name: {"name": name, **change_of(*change)} for name, change in changes.items()}
        for target in targets:
            for name in weights.keys() & target.gradients.keys():
                gradient = trace.gradient_of(target, name)
                if gradient is not None:
                    weights[name]["gradient"] = gradient
            arrays = [trace.array_of(target, loss) for loss in target.losses] if target.computes_loss else [None]
            if target.name not in known_losses and all(array is not None for array in arrays):
                loss = sum(total_of(array) for array in arrays)
                self._recorder.add_loss(target.name, step.run, loss, target.node)
        ordered = dict.fromkeys(name for target in targets for name in target.gradients if name in weights)
        places = {name: line for target in targets for name, line in target.places.items()}
        self._recorder.add_step(
            step.run, map(weights.__getitem__, ordered), places, {} if trace.caveats else trace.stuck.counts
        )
