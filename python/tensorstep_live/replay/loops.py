"""
Replays a loop. A long one keeps only its first iterations and those in which Inf or NaN appear or spread. Each stretch
between them is one event. It runs at full speed where it can, and is taken from the real run where that has no taps.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Dict, List, Optional, Tuple

from ..instrument.loop_log import Checkpoint
from ..instrument.stretch import Stretch, can_run_whole
from ..model.bodies import Node, Scope
from ..model.values import VARIANT, Value
from ..tf_internals import errors
from ..wire.trace import KEPT_EVENTS, Mark
from . import kernels
from .recording import CannotGoOn, Recording, truth_of

if TYPE_CHECKING:
    from .interpreter import Replay

# Runs a callee, by its position, on arguments with their recording, as an iteration.
RunCallee = Callable[[int, List[Value], Recording, Optional[int]], List[Value]]
# A loop's state, and the variables.
Before = Tuple[List[Value], Dict[str, Value]]


def _health(values: list[Value]) -> list[tuple[bool, bool]]:
    return [(value.is_bad or value.holds_bad, value.has_nan) for value in values]


class Loop:
    def __init__(
        self, replay: Replay, scope: Scope, node: Node, frame: int | None, recording: Recording, call: RunCallee
    ) -> None:
        self._replay, self._trace, self._library = replay, replay.trace, replay.library
        self._variables = replay.variables
        self._scope, self._node, self._frame, self._recording, self._call = scope, node, frame, recording, call
        taps = recording.taps.get(node.name)
        self._log = None if taps is None else kernels.list_items(taps[0])
        # The first is that of the iterations at hand.
        self._checkpoints: list[Checkpoint] = []
        if taps and recording.plan:
            self._checkpoints = recording.plan.loop_logs[node.name].read(taps[1], len(self._log or ()))
        self._limit = len(self._trace.events) + KEPT_EVENTS
        # The state and the variables before the iterations that are left out just now.
        self._left_out: Before | None = None
        # The same, and the trace's length, before the iterations that show nothing new and are still in the trace.
        self._spare: tuple[Before, Mark] | None = None

    def run_over_batches(self, inputs: list[Value]) -> list[Value]:
        node, (body, *_) = self._node, self._library.reached_from(self._node)
        if self._log is None:
            raise CannotGoOn(f"the batches of {node.name} were not recorded")
        state, captured = inputs[1 : 1 + node.state_count], inputs[1 + node.state_count :]
        handles = dict(enumerate(captured, len(body.arguments) - len(captured)))

        def iterate(state: list[Value], iteration: int) -> list[Value]:
            kept = self._recording_of(0, iteration)
            batch = [Value.of(tensor) for tensor in kept.taps[""]]
            for name, value in zip(body.arguments[len(state) :], batch):
                if value.is_bad:
                    frame = self._trace.enter(body.name, self._frame, iteration)
                    self._trace.add(body, name, frame, [], [value], isFed=True)
            return self._call(0, [*state, *batch, *captured], kept, iteration)[: len(state)]

        last, iteration = self._checkpoints[-1], 0
        while iteration < last.iteration + len(last.taps):
            state = self._step(state, iteration, iterate) or []
            state, iteration = self._pass_over(state, iteration + 1, handles)
        self._tell_of_left_out(state)
        return state

    def run_while(self, state: list[Value]) -> list[Value]:
        def iterate(state: list[Value], iteration: int) -> list[Value] | None:
            if not truth_of(self._node, self._call(0, state, Recording(), iteration)[0]):
                return None
            return self._call(1, state, self._recording_of(1, iteration), iteration)

        is_pure = self._log is None and can_run_whole(self._library, self._node)
        handles, iteration, next_try, pause = dict(enumerate(state)), 0, 0, 4
        while True:
            following = self._step(state, iteration, iterate)
            if following is None:
                return state
            is_spreading = any(new is not old and new.has_nan for new, old in zip(following, state))
            state, iteration = self._pass_over(following, iteration + 1, handles)
            is_due = is_pure and self._is_skimming and iteration >= next_try
            if is_due and all(it.tensor is not None for it in state):
                state, count = self._run_whole(state, is_tested=not is_spreading)
                # A mask stops every stretch at once, so the tries get rarer.
                iteration, next_try, pause = iteration + count, iteration + count + pause, pause * 4

    @property
    def _is_skimming(self) -> bool:
        return self._left_out is not None and not self._trace.is_whole

    def _recording_of(self, callee: int, iteration: int) -> Recording:
        if self._log is None:
            return self._recording.callee(self._node, callee)
        start, taps, *_ = self._checkpoints[0]
        if iteration - start >= len(taps):
            raise CannotGoOn(f"{self._node.name} looped longer than in the real run")
        return self._recording.callee(self._node, callee, self._log[taps[iteration - start]])

    def _pass_over(self, state: list[Value], iteration: int, handles: dict[int, Value]) -> tuple[list[Value], int]:
        """Goes on from the real run's next checkpoint, if the taps end here or all is well up to there."""
        if len(self._checkpoints) < 2:
            return state, iteration
        trace, (current, following, *_) = self._trace, self._checkpoints
        is_changed = trace.what_if is not None and bool(trace.what_if.applied)
        is_recorded = iteration < current.iteration + len(current.taps)
        if is_recorded and (following.was_bad or is_changed or not self._is_skimming):
            return state, iteration
        del self._checkpoints[0]
        if iteration == following.iteration:
            return state, iteration
        unrecorded = f"iterations {iteration:,} to {following.iteration - 1:,} of {self._node.name}"
        if is_changed:
            raise CannotGoOn(f"{unrecorded} were not recorded")
        self._replay.unrecorded, self._spare = unrecorded, None
        self._left_out = self._left_out or (state, dict(self._variables))
        before, state = _health([*state, *self._variables.values()]), list(state)
        for position, tensor in following.saved.items():
            value, name = Value.of(tensor), handles[position].variable if position in handles else None
            if name is not None:
                self._replay.overwrite(name, value)
            elif position < len(state) and state[position].dtype == value.dtype:
                value.holds_bad = state[position].holds_bad
                state[position] = value
        after = _health([*state, *self._variables.values()])
        # An alarm that has gone off tells of no later NaN. That matters only while there is no NaN to explain.
        is_deaf = following.had_alarm and not any(has_nan for _, has_nan in after)
        if is_deaf or any(new > old for new, old in zip(after, before)):
            trace.warn(f"Inf or NaN may have done harm in {unrecorded}, which were not recorded.")
        elif trace.is_whole and self._replay.is_watched(self._node):
            trace.warn(f"Breakpoints were not tried on {unrecorded}, whose data was not kept.")
        return state, following.iteration

    def _step(self, state: list[Value], iteration: int, iterate: Callable[..., Any]) -> list[Value] | None:
        """Runs one iteration, and takes it out of the trace again if it shows nothing new."""
        trace = self._trace
        mark, known, variables = trace.mark(), self._count_news(), dict(self._variables)
        (before, first), self._spare = self._spare or (self._left_out or (state, variables), mark), None
        self._tell_of_left_out(state)
        following = iterate(state, iteration)
        if following is None or mark.events < self._limit or known != self._count_news():
            return following
        if _health([*state, *variables.values()]) != _health([*following, *self._variables.values()]):
            return following
        if not trace.leave_out(first):
            self._spare = (before, first)
            return following
        self._left_out = before
        for value in (*following, *self._variables.values()):
            # Its recipe would keep every iteration alive.
            value.recomputable = None
        return following

    def _count_news(self) -> tuple[int, ...]:
        trace = self._trace
        return len(trace.near_bad), len(trace.sinks), len(trace.what_if.applied) if trace.what_if else 0

    def _tell_of_left_out(self, state: list[Value]) -> None:
        if self._left_out is not None:
            (before, variables), self._left_out = self._left_out, None
            writes = {name: value for name, value in self._variables.items() if value is not variables.get(name)}
            reads = {name: variables[name] for name in writes if name in variables}
            facts = {"isRecorded": True, "isRepeat": True}
            self._trace.add(self._scope, self._node.name, self._frame, before, state, reads, writes, **facts)

    def _run_whole(self, state: list[Value], is_tested: bool) -> tuple[list[Value], int]:
        """Goes on to the loop's end or, if tested, to just before an iteration with Inf or NaN. Counts those run."""
        tensors = [value.tensor for value in state]
        try:
            with Stretch(self._library, self._node, is_tested) as stretch:
                results, count, is_healthy = stretch.run(tensors)
                if not is_healthy:
                    # The iteration before the bad one is left for the cause chain.
                    results, count, _ = stretch.run(tensors, max(0, count - 2))
        except errors.OpError:
            return state, 0
        following = [
            old if is_same else Value.of(new) for old, new, is_same in zip(state, results, stretch.is_constant)
        ]
        for old, new in zip(state, following):
            new.holds_bad = old.holds_bad or (new is not old and new.dtype == VARIANT and not is_tested)
        return following, count
