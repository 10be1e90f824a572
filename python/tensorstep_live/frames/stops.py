"""Stops the script itself: after a line with a breakpoint, after a step, or wherever a pause finds it."""

from __future__ import annotations

import contextlib
import ctypes
import dis
import functools
import os
import sys
import threading
import time
from types import CodeType, FrameType
from typing import Any, ContextManager, Iterator, Sequence

from .. import tf_internals
from ..model.keras_progress import keras_progress
from ..wire.channel import Channel, Json
from . import graph_lines
from .activations import activations, cursors_from
from .members import Describer
from .places import Place, PlaceTable, chain
from .snapshots import Snapshot, as_it_is
from .syntax import Statement
from .tracer import EagerOp, Tracer

# A stop inside a training step shows more than one in the Python around it, so a pause first waits for an op.
_SECONDS_FOR_AN_OP = 0.5
_SECONDS_TO_SETTLE = 0.02


@functools.lru_cache(maxsize=None)
def _key_of(file: str) -> str:
    return os.path.normcase(os.path.realpath(file))


@functools.lru_cache(maxsize=1024)
def _lines_in(code: CodeType) -> frozenset[int | None]:
    return frozenset(line for _, line in dis.findlinestarts(code))


class _Tracers(threading.local):
    def __init__(self, stops: LineStops) -> None:
        self.own = Tracer(stops)


class LineStops:
    def __init__(self) -> None:
        self._channel: Any = None
        self._reporter: Any = None
        self._variables: Any = None
        self._tracers = _Tracers(self)
        self._describe = Describer(self._name_of_variable)
        self._said: set[str] = set()
        self._start_over()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_over)
        self._in_main_thread = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self._refresh)

    def _start_over(self) -> None:
        """After a fork, the debugger says anew what it wants, and a thread that is gone may hold the locks."""
        self._breakpoints: dict[str, frozenset[int]] = {}
        self._step_depth = 0
        self._stepping_thread = threading.main_thread()
        self._wants_pause = self._runs_eagerly = False
        self._turn, self._pause_gate = threading.RLock(), threading.Lock()

    def connect(self, channel: Channel) -> None:
        self._channel = channel
        channel.handlers.update(lines=self._take_interest, look=self._answer)

    def attach(self, reporter: Any, variables: Any = None) -> None:
        """Once TensorFlow is imported. Under TensorFlow 1, only a Session knows the variables."""
        self._reporter, self._variables = reporter, variables
        self._watch_eager_ops()

    def note_graph_op(self, op: Any) -> None:
        if not self._reporter.busy.is_set:
            self._tracers.own.note_graph_op(op)

    def follow_thread(self) -> None:
        if self._breakpoints and self.needs_tracing():
            self._watch_eager_ops()
            self._tracers.own.start()

    def _watch_eager_ops(self) -> None:
        """In this thread. With no breakpoint and no step, an eager op costs nothing here."""
        if self._variables is not None and (self._breakpoints or self._step_depth):
            tf_internals.context.context().add_op_callback(self._after_op)

    def _after_op(self, op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        # These import TensorFlow.
        from ..model.bodies import op_def_of
        from ..model.values import is_bad_tensor

        if graph is not None or self._reporter.busy.is_set or not isinstance(op, str) or op_def_of(op) is None:
            return
        if not self._breakpoints and not self._step_depth:
            return
        tracer = self._tracers.own
        # A function that a graph holds may be called eagerly too.
        if not tracer.is_on and self._is_in_function_with_breakpoint():
            self._runs_eagerly = True
            tracer.start()
        if tracer.is_on and all(isinstance(tensor, tf_internals.EagerTensor) for tensor in outputs or ()):
            tracer.note_eager_op(EagerOp(op, inputs, outputs), any(map(is_bad_tensor, outputs or ())))

    def current_graph(self) -> Any:
        """None in eager code."""
        return self._reporter and tf_internals.graph_being_built()

    def count_runs(self) -> int:
        return self._reporter.runs_begun if self._reporter else 0

    def needs_tracing(self) -> bool:
        if self._channel.is_closed:
            return False
        replayed = {_key_of(file): lines for file, lines in list(graph_lines.replayed.items())}
        has_live_lines = any(lines - replayed.get(file, set()) for file, lines in self._breakpoints.items())
        return self._step_depth > 0 or self._runs_eagerly or has_live_lines

    def has_breakpoint(self, file: str, statement: Statement) -> bool:
        lines = self._breakpoints.get(_key_of(file), ())
        return any(statement.first <= line <= statement.last for line in lines)

    def ends_step(self, frame: FrameType) -> bool:
        if not self._step_depth or threading.current_thread() not in (self._stepping_thread, threading.main_thread()):
            return False
        return sum(1 for _ in activations(cursors_from(frame))) <= self._step_depth

    def stop_after(self, frame: FrameType, line: Statement, result: Any, op: EagerOp | None, has_bad: bool) -> None:
        with self._alone():
            own, *callers = activations(cursors_from(frame))
            place = Place(own, chain(callers, as_it_is), as_it_is, line.first, result)
            self._stepping_thread = threading.current_thread()
            self._hold(place, frame, op, lastLine=line.last, hasBad=has_bad)

    def wait_while_paused(self) -> None:
        if threading.current_thread() is threading.main_thread():
            with self._pause_gate:
                pass

    def tell(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._channel.send({"kind": "remark", "text": text})

    def _take_interest(self, command: Json) -> None:
        breakpoints = {_key_of(file): frozenset(lines) for file, lines in command["breakpoints"].items()}
        self._runs_eagerly = self._runs_eagerly and breakpoints == self._breakpoints
        self._breakpoints, self._step_depth = breakpoints, command["stepDepth"]
        if command["wantsPause"] and not self._wants_pause:
            timer = threading.Timer(_SECONDS_FOR_AN_OP, self._pause)
            timer.daemon = True
            timer.start()
        self._wants_pause = command["wantsPause"]
        if breakpoints or self._step_depth:
            self._reach_main_thread()

    def _reach_main_thread(self) -> None:
        """Only a thread itself can turn its tracing on. Unlike a signal, this interrupts none of its system calls."""
        ctypes.pythonapi.Py_AddPendingCall(self._in_main_thread, None)

    def _refresh(self, _: object) -> int:
        tracer = self._tracers.own
        self._watch_eager_ops()
        if self.needs_tracing() or self._pause_gate.locked():
            tracer.start()
        if self._pause_gate.locked():
            tracer.review_soon()
        if tracer.is_on:
            threading.settrace(self._begin_thread)
        return 0

    def _begin_thread(self, *_: object) -> None:
        sys.settrace(None)
        self.follow_thread()

    def _is_in_function_with_breakpoint(self) -> bool:
        for frame, _, _ in cursors_from(sys._getframe(1)):
            lines = self._breakpoints.get(_key_of(frame.f_code.co_filename))
            if lines and not lines.isdisjoint(_lines_in(frame.f_code)):
                return True
        return False

    def _pause(self) -> None:
        """The main thread may be deep in a sleep or a read, so this one speaks for it, and it waits when it wakes."""
        with self._alone(), self._pause_gate:
            if not self._wants_pause:
                return
            self._reach_main_thread()
            time.sleep(_SECONDS_TO_SETTLE)
            frame = sys._current_frames().get(threading.main_thread().ident or 0)
            place = chain(list(activations(cursors_from(frame))), as_it_is)
            if frame is not None and place is not None:
                self._hold(place, frame, None, lastLine=place.line, hasBad=False, isUnderWay=True)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """The debugger looks at one stop at a time."""
        working: ContextManager[Any] = self._reporter.working("a line") if self._reporter else self._turn
        with working:
            yield

    def _hold(self, place: Place, frame: FrameType, op: EagerOp | None, **facts: Any) -> None:
        variables = self._variables.by_name() if self._variables else {}
        held = {"inputs": _flat(op.inputs if op else ()), "outputs": _flat(op.outputs if op else ())}
        state, places = Snapshot({**held, "variables": variables}, is_live=True), PlaceTable()
        message = {
            "kind": "line",
            "place": places.add(place),
            "places": places.records,
            "snapshot": state.id,
            "op": op and op.op,
            **{key: [self._describe(value) for value in values] for key, values in held.items()},
            "variables": {name: self._describe(value, with_summary=False) for name, value in variables.items()},
            "facts": keras_progress(frame),
            "runs": self.count_runs(),
        }
        if self._reporter:
            self._reporter.before_stop()
        self._channel.send({**message, **facts})
        self._channel.receive()

    def _answer(self, request: Json) -> None:
        reply, blobs = self._describe.answer(request)
        self._channel.send({"kind": "seen", **reply}, blobs)

    def _name_of_variable(self, variable: Any) -> str | None:
        handle = tf_internals.handle_of(variable)
        is_known = self._variables is not None and self._variables.find(handle) is not None
        return self._variables.name_of(handle) if is_known else None


def _flat(values: Sequence[Any] | None) -> list[Any]:
    """An op takes a list of tensors as one input."""

    def holds_tensors(value: Any) -> bool:
        return isinstance(value, (list, tuple)) and any(isinstance(item, tf_internals.EagerTensor) for item in value)

    return [item for value in values or () for item in (value if holds_tensors(value) else [value])]


line_stops = LineStops()
