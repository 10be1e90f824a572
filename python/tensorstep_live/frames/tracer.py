"""
Follows the user's lines in one thread. That slows Python, so it is on only while a graph is being built, while the user
steps, and while a breakpoint may be on a line that no graph holds.
"""

from __future__ import annotations

import itertools
import os
import sys
import traceback
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import tf_internals
from ..model import stacks
from . import graph_lines
from .activations import Activation, activations, cursors_from, frames_of, has_own_lines, line_of
from .places import Place
from .python_hooks import python_hooks
from .snapshots import Freezer, is_untraced, release_locals
from .syntax import Statement, Vocabulary, source_of

if TYPE_CHECKING:
    from .stops import LineStops

# After so many calls and lines, the tracer asks itself whether it is still needed.
_EVENTS_BETWEEN_REVIEWS = 20_000
# These run once, as plain Python, even if a graph is being built at the time.
_SETUP_FUNCTIONS = ("__init__", "build")

_op_orders = itertools.count(1)


class EagerOp(NamedTuple):
    op: str
    inputs: Any
    outputs: Any


class Counts(NamedTuple):
    """Where the thread stood when a line began."""

    graph_op: int
    eager_ops: int
    bad_ops: int
    runs: int


class _Progress:
    """The line that one activation is running."""

    def __init__(self) -> None:
        self.statement: Statement | None = None
        self.file = ""
        self.is_silent = False
        self.frame: Any = None
        self.offset = 0
        self.graph: Any = None
        self.counts = Counts(0, 0, 0, 0)
        # The place of its last op, and the instruction that made that op.
        self.place: tuple[tuple[FrameType, int], Place] | None = None


class Tracer:
    def __init__(self, stops: LineStops) -> None:
        self._stops = stops
        self._progress: dict[FrameType, _Progress] = {}
        self._events_left = 0
        self._graph_op = self._eager_ops = self._bad_ops = 0
        self._last_eager_op: EagerOp | None = None
        # Each mention of a method makes a new object, and these two are compared and handed out at every call.
        self._call_hook, self._frame_hook = self._on_call, self._on_event

    @property
    def is_on(self) -> bool:
        return python_hooks.hook is self._call_hook

    def start(self) -> None:
        """Takes up the frames that are running already, too."""
        if self.is_on:
            return
        if python_hooks.is_taken:
            return self._stops.tell("Another tool is tracing Python, so TensorStep cannot stop at the ends of lines.")
        self._progress.clear()
        self._events_left = _EVENTS_BETWEEN_REVIEWS
        running: list[FrameType] = []
        for activation in activations(cursors_from(sys._getframe(1))):
            followed = [frame for frame in activation.frames if has_own_lines(frame)]
            running += followed
            if followed:
                self._take_up(activation, followed[-1])
        python_hooks.start(self._call_hook, running, self._frame_hook)

    def review_soon(self) -> None:
        python_hooks.include_next_calls()
        self._events_left = 0

    def note_graph_op(self, op: Any) -> None:
        try:
            self.start()
            self._events_left = _EVENTS_BETWEEN_REVIEWS
            self._graph_op = next(_op_orders)
            stack = list(activations(cursors_from(sys._getframe(1)), within_graph=True))
            op._tensorstep_traced = graph_lines.TracedOp(self._graph_op, self._place_in_graph(stack))
        except Exception as error:
            self._report(error)

    def note_eager_op(self, op: EagerOp, is_bad: bool) -> None:
        self._last_eager_op = op
        self._eager_ops += 1
        self._bad_ops += is_bad

    def _take_up(self, activation: Activation, frame: FrameType) -> None:
        file, line, _ = line_of(activation)
        statement = source_of(file).statement_at(line) if activation.layer is None else Statement(line, Vocabulary())
        progress = self._progress[activation.frames[0]] = _Progress()
        self._begin(progress, file, statement, frame)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._events_left -= 1
        if self._events_left < 0 and not self._review(frame):
            return None
        role = stacks.role_of(frame.f_code.co_filename)
        if role is None:
            return None
        try:
            if role == "user":
                return self._frame_hook if has_own_lines(frame) else None
            return self._frame_hook if stacks.is_layer_call(frame.f_code) and self._enters_layer(frame) else None
        except Exception as error:
            return self._report(error)

    def _enters_layer(self, frame: FrameType) -> bool:
        innermost = next(activations(cursors_from(frame)), None)
        if innermost is None or innermost.frames[0] is not frame:
            return False
        self._take_up(innermost, frame)
        return True

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._events_left -= python_hooks.weight_of_line
        if self._events_left < 0 and not self._review(frame):
            return None
        try:
            if event == "return":
                self._leave(frame, argument)
            elif event == "line" and stacks.role_of(frame.f_code.co_filename) == "user":
                self._reach_line(frame)
                # With few events, the next review may be far off.
                if is_untraced() and self._stops.current_graph() is None:
                    release_locals(frame)
        except Exception as error:
            self._report(error)
        if event == "return":
            python_hooks.let_go(frame)
            return None
        return self._frame_hook

    def _review(self, frame: FrameType) -> bool:
        self._stops.wait_while_paused()
        graph = self._stops.current_graph()
        self._events_left = _EVENTS_BETWEEN_REVIEWS
        if self._stops.needs_tracing() or (graph is not None and graph.building_function):
            return True
        python_hooks.stop()
        self._progress.clear()
        self._last_eager_op = None
        release_locals(frame.f_back)
        return False

    def _reach_line(self, frame: FrameType) -> None:
        file, line, own = frame.f_code.co_filename, frame.f_lineno, frame
        is_converted = stacks.is_converted(file)
        if is_converted:
            file, line, _ = stacks.original_line(file, line, exactly=True) or ("", 0, "")
            own = frames_of(frame)[0]
        statement = source_of(file).statement_at(line)
        # AutoGraph puts its own bookkeeping down to the `def` line, or to none.
        if is_converted and (not line or statement.is_definition):
            return
        progress = self._progress.get(own) or self._progress.setdefault(own, _Progress())
        previous, progress.place = progress.statement, None
        is_repeated = frame is progress.frame and frame.f_lasti <= progress.offset
        if statement is not previous or is_repeated:
            self._finish(progress)
            self._begin(progress, file, statement, frame)
            progress.is_silent = statement.closes_after(previous)
        elif frame is not progress.frame:
            progress.frame, progress.offset = frame, frame.f_lasti
        progress.graph = self._stops.current_graph()

    def _leave(self, frame: FrameType, result: Any) -> None:
        progress = self._progress.get(frames_of(frame)[0])
        if progress is not None and progress.frame is frame:
            self._finish(progress, result)
        self._progress.pop(frame, None)

    def _begin(self, progress: _Progress, file: str, statement: Statement, frame: FrameType) -> None:
        progress.file, progress.statement, progress.frame, progress.offset = file, statement, frame, frame.f_lasti
        progress.counts = Counts(self._graph_op, self._eager_ops, self._bad_ops, self._stops.count_runs())

    def _finish(self, progress: _Progress, result: Any = None) -> None:
        statement, progress.statement = progress.statement, None
        if statement is None or progress.is_silent:
            return
        stops, frame, began = self._stops, progress.frame, progress.counts
        is_layer = stacks.role_of(frame.f_code.co_filename) == "layer"
        if is_layer and not tf_internals.is_computed(result):
            return
        graph = progress.graph or stops.current_graph()
        is_in_function = graph is not None and graph.building_function
        is_setup = frame.f_code.co_name in _SETUP_FUNCTIONS
        is_replayed = graph is not None and (not is_setup if is_in_function else self._graph_op > began.graph_op)
        if is_replayed:
            own, *callers = activations(cursors_from(frame), within_graph=True)
            place = Place(own, self._place_in_graph(callers), Freezer(is_lasting=True), statement.first, result)
            graph_lines.add_line(graph, graph_lines.LineEnd(place, statement.last, (began.graph_op, self._graph_op)))
        # No replay shows a pipeline's function, nor a line that ran a Session before the line's end was known.
        waits_for_replay = is_replayed and not tf_internals.is_pipeline(graph) and began.runs == stops.count_runs()
        is_hit = not waits_for_replay and stops.has_breakpoint(progress.file, statement)
        if is_hit or (not is_in_function and stops.ends_step(frame)):
            last_op = self._last_eager_op if self._eager_ops > began.eager_ops else None
            stops.stop_after(frame, statement, result, last_op, self._bad_ops > began.bad_ops)

    def _place_in_graph(self, stack: list[Activation]) -> Place | None:
        """A caller stands still while it waits, so its place is made once."""
        place, freeze = None, Freezer(is_lasting=True)
        for activation in reversed(stack):
            progress = self._progress.get(activation.frames[0]) or _Progress()
            key = (activation.cursor.frame, activation.cursor.offset)
            is_known = progress.place is not None and progress.place[0] == key and progress.place[1].caller is place
            # A comprehension's names change with no line that the tracer would see.
            if progress.place is None or not is_known or not has_own_lines(activation.cursor.frame):
                progress.place = (key, Place(activation, place, freeze))
            place = progress.place[1]
        return place

    def _report(self, error: Exception) -> None:
        """A fault of ours must never reach the script."""
        if os.environ.get("TENSORSTEP_TRACE"):
            traceback.print_exc()
        self._stops.tell(f"TensorStep could not follow a Python line: {type(error).__name__}: {str(error)[:300]}")
