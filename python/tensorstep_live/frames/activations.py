"""Picks the user's own calls out of Python's stack."""

from __future__ import annotations

import re
from types import FrameType
from typing import Any, Iterable, Iterator, NamedTuple

from .. import tf_internals
from ..model import stacks

_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
# AutoGraph moves the blocks of a function into functions of their own.
_BLOCK = re.compile(r"(loop_body|loop_test|extra_test|if_body|else_body)(_\d+)?$")
_HELPER = re.compile(r"(get_state|set_state)(_\d+)?$|<lambda>$")


class Cursor(NamedTuple):
    """Where a frame stands. In a traceback, that is not where the frame itself says."""

    frame: FrameType
    offset: int
    line: int


class Activation(NamedTuple):
    """One call of a function of the user's, or of a built-in layer that a Keras model runs."""

    cursor: Cursor
    # The frames whose names it sees, from the function's own to the innermost block or comprehension.
    frames: tuple[FrameType, ...]
    layer: Any = None
    # It began outside the graph that is being built, as a function does whose loop body is being traced.
    continues: bool = False


def cursors_from(frame: FrameType | None) -> Iterator[Cursor]:
    """Those that `activations` looks at. This runs for each op of a graph, where most frames are TensorFlow's."""
    while frame is not None:
        code = frame.f_code
        if stacks.role_of(code.co_filename) is not None or code.co_name == tf_internals.GRAPH_TRACER:
            yield Cursor(frame, frame.f_lasti, frame.f_lineno or code.co_firstlineno)
        frame = frame.f_back


def _is_part(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    if name in _COMPREHENSIONS:
        return True
    return stacks.is_converted(frame.f_code.co_filename) and bool(_BLOCK.match(name) or _HELPER.match(name))


def frames_of(frame: FrameType) -> tuple[FrameType, ...]:
    """The function's own frame, and those of its parts down to `frame`."""
    frames, outer = [frame], frame.f_back
    while outer is not None and _is_part(frames[0]):
        if outer.f_code.co_filename == frame.f_code.co_filename:
            # A generator may be read in another function than the one that made it.
            if frames[0].f_code.co_name == "<genexpr>" and frames[0].f_code not in outer.f_code.co_consts:
                break
            frames.insert(0, outer)
        outer = outer.f_back
    return tuple(frames)


def has_own_lines(frame: FrameType) -> bool:
    """False for a frame that only computes a piece of a line."""
    name = frame.f_code.co_name
    if name in _COMPREHENSIONS:
        return False
    return not _is_part(frame) or bool(_BLOCK.match(name)) or (name == "<lambda>" and len(frames_of(frame)) == 1)


def activations(cursors: Iterable[Cursor], within_graph: bool = False) -> Iterator[Activation]:
    """Innermost first. `within_graph` ends them where the tracing of the innermost function or loop body began."""
    layer: Activation | None = None
    taken: tuple[FrameType, ...] = ()
    for cursor in cursors:
        frame = cursor.frame
        code = frame.f_code
        if stacks.is_users(code.co_filename):
            layer = None
            if frame not in taken:
                taken = frames_of(frame)
                yield Activation(cursor, taken, None, within_graph and _spans_a_graph(taken))
        elif within_graph and code.co_name == tf_internals.GRAPH_TRACER:
            return
        elif layer is not None and stacks.role_of(code.co_filename) == "runner":
            yield layer
            layer = None
        elif stacks.is_layer_call(code):
            own = frame.f_locals.get("self")
            if stacks.is_built_in(own) and stacks.line_that_made(own):
                layer = Activation(cursor, (frame,), own)


def _spans_a_graph(frames: tuple[FrameType, ...]) -> bool:
    frame: FrameType | None = frames[-1]
    while frame is not None and frame is not frames[0]:
        if frame.f_code.co_name == tf_internals.GRAPH_TRACER:
            return True
        frame = frame.f_back
    return False


def line_of(activation: Activation) -> stacks.Line:
    if activation.layer is not None:
        file, line, _ = stacks.line_that_made(activation.layer) or ("", 0, "")
        return file, line, f"the layer {stacks.layer_label(activation.layer)}"
    code, line = activation.frames[0].f_code, activation.cursor.line
    return stacks.original_line(code.co_filename, line) or (code.co_filename, line, code.co_name)
