"""
Tells a thread's hook of Python's calls, lines and returns, in the form of `sys.settrace`. Building a graph is mostly
library code, which a trace function makes twice as slow. From Python 3.12, `sys.monitoring` can leave that code alone.
"""

from __future__ import annotations

import atexit
import functools
import sys
import threading
import weakref
from types import CodeType, FrameType
from typing import Any, Callable, Sequence

from ..model import stacks

Hook = Callable[[FrameType, str, Any], Any]

# Python sets 0, 1, 2 and 5 aside for other tools, one of which may be a debugger that runs beside this one.
_TOOL, _NAME = 4, "tensorstep"


class TraceFunction:
    # For how many events one of a followed frame stands. Here the hook hears of the library's calls as well.
    weight_of_line = 1

    @property
    def is_taken(self) -> bool:
        return sys.gettrace() is not None

    @property
    def hook(self) -> Hook | None:
        return sys.gettrace()

    def start(self, hook: Hook, running: Sequence[FrameType], frame_hook: Hook) -> None:
        """`frame_hook` is for those of the frames that are running already which are to be followed."""
        for frame in running:
            frame.f_trace = frame_hook
        sys.settrace(hook)

    def stop(self) -> None:
        sys.settrace(None)
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            self.let_go(frame)
            frame = frame.f_back

    def let_go(self, frame: FrameType) -> None:
        """Before Python 3.10, a frame that has a hook tells the line of its last event, also in tracebacks."""
        frame.f_trace = None

    def include_next_calls(self) -> None:
        """It leaves out none."""


class _Listener:
    """Only its thread holds it, so a thread that has ended does not keep the events on when the others stop."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook


class _Own(threading.local):
    listener: _Listener | None = None


def _line_at(code: Any, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)


class Monitor:
    """Its events are the whole process's, so they are on while any thread listens."""

    # About as many library calls go with a line that runs ops.
    weight_of_line = 200

    def __init__(self, monitoring: Any) -> None:
        self._monitoring, events = monitoring, monitoring.events
        self._own = _Own()
        self._listeners: weakref.WeakSet[_Listener] = weakref.WeakSet()
        # Each with its thread and its hook.
        self._followed: dict[FrameType, tuple[int, Hook]] = {}
        self._everywhere = events.PY_START | events.PY_RESUME | events.PY_THROW | events.PY_UNWIND
        self._where_followed = events.LINE | events.JUMP | events.PY_RETURN | events.PY_YIELD
        self._callbacks = {
            events.PY_START: self._on_start,
            events.PY_RESUME: self._on_start,
            events.PY_THROW: self._on_throw,
            events.LINE: self._on_line,
            events.JUMP: self._on_jump,
            events.PY_RETURN: self._on_return,
            events.PY_YIELD: self._on_return,
            events.PY_UNWIND: self._on_unwind,
        }

    @property
    def is_taken(self) -> bool:
        return self._monitoring.get_tool(_TOOL) not in (None, _NAME)

    @property
    def hook(self) -> Hook | None:
        listener = self._own.listener
        return None if listener is None else listener.hook

    def start(self, hook: Hook, running: Sequence[FrameType], frame_hook: Hook) -> None:
        if self._monitoring.get_tool(_TOOL) is None:
            self._monitoring.use_tool_id(_TOOL, _NAME)
            for event, callback in self._callbacks.items():
                self._monitoring.register_callback(_TOOL, event, callback)
            # Python code still runs while modules such as this one are torn down.
            atexit.register(self._monitoring.set_events, _TOOL, 0)
        listener = self._own.listener = _Listener(hook)
        self._listeners.add(listener)
        self._switch()
        for frame in running:
            self._follow(frame, frame_hook)

    def stop(self) -> None:
        self._listeners.discard(self._own.listener)  # type: ignore[arg-type]
        self._own.listener = None
        for frame, (thread, _) in self._followed.copy().items():
            if thread == threading.get_ident():
                self.let_go(frame)
        self._switch()

    def let_go(self, frame: FrameType) -> None:
        if self._followed.pop(frame, None) is not None:
            self._switch_in(frame.f_code)

    def include_next_calls(self) -> None:
        """The next call of each library function is told of, once."""
        self._monitoring.restart_events()

    def _switch(self) -> None:
        api = self._monitoring
        _keep_setting(
            functools.partial(api.get_events, _TOOL),
            functools.partial(api.set_events, _TOOL),
            lambda: self._everywhere if self._listeners else 0,
        )

    def _switch_in(self, code: CodeType) -> None:
        api = self._monitoring
        _keep_setting(
            functools.partial(api.get_local_events, _TOOL, code),
            functools.partial(api.set_local_events, _TOOL, code),
            lambda: self._where_followed if any(it.f_code is code for it in self._followed.copy()) else 0,
        )

    def _follow(self, frame: FrameType, hook: Hook) -> None:
        self._followed[frame] = (threading.get_ident(), hook)
        self._switch_in(frame.f_code)

    def _on_start(self, code: CodeType, _: int) -> Any:
        self._enter(sys._getframe(1))
        is_wanted = stacks.is_users(code.co_filename) or stacks.is_layer_call(code)
        return None if is_wanted else self._monitoring.DISABLE

    def _on_throw(self, *_: object) -> None:
        self._enter(sys._getframe(1))

    def _enter(self, frame: FrameType) -> None:
        hook = self.hook
        frame_hook = None if hook is None else hook(frame, "call", None)
        if frame_hook is not None:
            self._follow(frame, frame_hook)

    def _on_line(self, *_: object) -> None:
        self._tell(sys._getframe(1), "line")

    def _on_jump(self, code: CodeType, source: int, target: int) -> Any:
        """A loop within one line begins that line anew."""
        if target > source or _line_at(code, source) != _line_at(code, target):
            return self._monitoring.DISABLE
        return self._tell(sys._getframe(1), "line")

    def _on_return(self, code: CodeType, offset: int, result: Any) -> None:
        self._tell(sys._getframe(1), "return", result)

    def _on_unwind(self, *_: object) -> None:
        self._tell(sys._getframe(1), "return")

    def _tell(self, frame: FrameType, event: str, argument: Any = None) -> None:
        followed = self._followed.get(frame)
        if followed is not None:
            followed[1](frame, event, argument)


def _keep_setting(read: Callable[[], int], write: Callable[[int], None], wanted: Callable[[], int]) -> None:
    """Another thread may change what is wanted meanwhile. A lock would not survive a fork."""
    while read() != wanted():
        write(wanted())


python_hooks = Monitor(sys.monitoring) if sys.version_info >= (3, 12) else TraceFunction()
