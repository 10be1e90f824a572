"""Where in the user's code an op comes from."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import threading
import weakref
from os.path import normcase
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any, Iterable, NamedTuple, Sequence, Tuple

from .. import tf_internals

# File, line and function. A stack has the innermost first.
Line = Tuple[str, int, str]
Stack = Tuple[Line, ...]
# A frame's code, the offset in it, and the line.
Instruction = Tuple[CodeType, int, int]

# On Windows, `sysconfig` and code objects may spell one folder in different cases.
_OUR_FOLDER = normcase(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep)
_STANDARD_LIBRARY = normcase(sysconfig.get_paths()["stdlib"] + os.sep)
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}

# The program's own files, wherever they lie, and what the user calls each.
_scripts: dict[str, str] = {}
# Lines of the code that AutoGraph generates, and the lines that they stand for.
_original_lines: dict[tuple[str, int], Line] = {}
# Each generated file, and the first line that it stands for.
_converted: dict[str, Line] = {}
_layer_stacks: weakref.WeakKeyDictionary[Any, Stack] = weakref.WeakKeyDictionary()


class Context(NamedTuple):
    """What was going on while an op was made."""

    layer: str | None = None
    layer_stack: Stack = ()
    # For a gradient op, the forward op. In eager code it is known only by its attributes.
    forward: Any = None
    replica: int | None = None
    # For an op that `tf.vectorized_map` or a Jacobian made for a whole batch, the op that the script made for one item.
    original: Any = None


class CreationSite(NamedTuple):
    stack: Stack
    notes: tuple[str, ...] = ()
    is_gradient: bool = False
    replica: int | None = None
    # For an eager op, what the user's innermost frame was evaluating.
    instruction: Instruction | None = None


def treat_as_users(script: str | None, label: str | None = None) -> None:
    if script:
        _scripts[normcase(script)] = label or os.path.basename(script)


@functools.lru_cache(maxsize=None)
def is_ours(file: str) -> bool:
    return normcase(file).startswith(_OUR_FOLDER) or os.path.basename(file) in ("runpy.py", "<frozen runpy>")


@functools.lru_cache(maxsize=None)
def is_library(file: str) -> bool:
    file = normcase(file)
    if file in _scripts:
        return False
    is_generated = file.startswith("<") or os.path.basename(file).startswith("__autograph_generated")
    is_installed = file.startswith(_STANDARD_LIBRARY) or not _PACKAGE_FOLDERS.isdisjoint(file.split(os.sep))
    return is_generated or is_installed or is_ours(file)


def note_source_map(source_map: Any) -> None:
    """TensorFlow applies it to stacks itself, but not in the threads of a strategy's replicas."""
    for generated, original in source_map.items():
        line = (original.loc.filename, original.loc.lineno, original.function_name or "<lambda>")
        _original_lines[generated.filename, generated.lineno] = line
        _converted[generated.filename] = min(line, _converted.get(generated.filename, line))
    # The generated module has run before its map is known.
    role_of.cache_clear()


def is_converted(file: str) -> bool:
    return file in _converted


@functools.lru_cache(maxsize=None)
def role_of(file: str) -> str | None:
    """
    `user` for the user's code and what AutoGraph made of it, `layer` for the file in which Keras calls one, and
    `runner` for those in which it runs a model's layers.
    """
    if not is_library(_converted[file][0] if file in _converted else file):
        return "user"
    if file.endswith(tf_internals.LAYER_FILES):
        return "layer"
    return "runner" if file.endswith(tf_internals.LAYER_RUNNER_FILES) else None


def is_users(file: str) -> bool:
    return role_of(file) == "user"


def original_line(file: str, line: int, exactly: bool = False) -> Line | None:
    """For generated code. A line that stands for none is put down to its function's first, unless `exactly`."""
    return _original_lines.get((file, line)) or (None if exactly else _converted.get(file))


def _as_written(lines: Iterable[Line]) -> Stack:
    return tuple(_original_lines.get(line[:2], line) for line in lines if not is_ours(line[0]))


def current_stack() -> Stack:
    lines = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        lines.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return _as_written(lines)


def current_instruction() -> Instruction | None:
    """That of the user's innermost frame. Cheap enough for every op."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code, frame.f_lasti, frame.f_lineno) if frame else None


def stack_at(instruction: Instruction | None) -> Stack:
    """It has only that one line."""
    return ((instruction[0].co_filename, instruction[2], instruction[0].co_name),) if instruction else ()


def current_user_line() -> Stack:
    return stack_at(current_instruction())


def site_at(instruction: Instruction | None) -> CreationSite:
    return CreationSite(stack_at(instruction), instruction=instruction)


def is_layer_call(code: CodeType) -> bool:
    return code.co_name == "__call__" and code.co_filename.endswith(tf_internals.LAYER_FILES)


def is_built_in(layer: Any) -> bool:
    """Whether it is a library's layer, and no model."""
    file = getattr(sys.modules.get(type(layer).__module__), "__file__", None)
    return file is not None and is_library(file) and all(base.__name__ != "Model" for base in type(layer).__mro__)


def layer_label(layer: Any) -> str:
    return f"{layer.name} ({type(layer).__name__})"


def _stack_that_made(layer: Any) -> Stack:
    return _layer_stacks.get(layer, ()) if type(layer).__hash__ is object.__hash__ else ()


def line_that_made(layer: Any) -> Line | None:
    return user_line(_stack_that_made(layer))


def current_context(start: FrameType | None = None) -> Context:
    """Of built-in layers within each other, such as the parts of an attention layer, it names the outermost."""
    layer = forward = None
    may_be_in_layer = True
    frame: FrameType | None = start or sys._getframe(1)
    while frame is not None and forward is None:
        name = frame.f_code.co_name
        if name == "_MaybeCompile":
            forward = frame.f_locals.get("op")
        elif name == "_gradient_function":
            attrs = frame.f_locals.get("attr_tuple")
            forward = getattr(attrs, "forward", attrs)
        elif name == tf_internals.VECTORIZER and hasattr(frame.f_locals.get("y_op"), "_tensorstep_context"):
            original = frame.f_locals["y_op"]
            return original._tensorstep_context._replace(original=as_made(original))
        elif name == "__call__" and may_be_in_layer and is_layer_call(frame.f_code):
            own = frame.f_locals.get("self")
            may_be_in_layer = is_built_in(own)
            layer = own if may_be_in_layer else layer
        frame = frame.f_back
    replica = getattr(threading.current_thread(), "replica_id", None)
    if layer is None:
        return Context(forward=forward, replica=replica)
    return Context(layer_label(layer), _stack_that_made(layer), forward, replica)


def watch_layers(module: ModuleType) -> None:
    """Notes where each Keras layer is made."""
    # Keras reads the signature of `__init__` to build a layer's config, so that must stay as it is.
    make = module.Layer.__new__

    def make_and_note(cls: type, *args: Any, **kwargs: Any) -> Any:
        layer = make(cls, *args, **kwargs)
        if cls.__hash__ is object.__hash__:
            _layer_stacks[layer] = current_stack()
        return layer

    module.Layer.__new__ = staticmethod(make_and_note)


def user_line(stack: Stack) -> Line | None:
    return next((line for line in stack if not is_library(line[0])), None)


def site_in(stack: Stack, context: Context) -> CreationSite:
    if context.layer is None:
        return CreationSite(stack, replica=context.replica)
    made, called = user_line(context.layer_stack), user_line(stack)
    place = f", made at {_scripts.get(normcase(made[0])) or os.path.basename(made[0])}:{made[1]}" if made else ""
    below = stack[: stack.index(called)] if called else stack
    if made and any(file.endswith(tf_internals.LAYER_RUNNER_FILES) for file, _, _ in below):
        stack = (*below, (made[0], made[1], f"the layer {context.layer}"), *stack[len(below) :])
    return CreationSite(stack, (f"It is in the layer {context.layer}{place}.",), replica=context.replica)


def site_of_frames(frames: Sequence[tuple[FrameType, int]]) -> CreationSite:
    """For frames that have ended, innermost first, each with its line."""
    stack = _as_written((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames)
    return site_in(stack, current_context(frames[0][0]) if frames else Context())


def keep_whole_tracebacks(module: ModuleType) -> None:
    """Keras cuts its own frames out of an error's traceback, and they are what tells the layer."""
    cut = getattr(module, tf_internals.KERAS_TRACEBACK_FILTER, None)

    def keep_and_cut(traceback: TracebackType) -> Any:
        vars(sys.exc_info()[1]).setdefault("_tensorstep_tracebacks", []).append(traceback)
        return cut and cut(traceback)

    setattr(module, tf_internals.KERAS_TRACEBACK_FILTER, keep_and_cut)


def gradient_site(forward_label: str, forward: CreationSite, replica: int | None) -> CreationSite:
    if forward.is_gradient and forward.notes:
        first, *others = forward.notes
        notes = (first.replace("the gradient", "a higher gradient"), *others)
    else:
        notes = (f"It is part of the gradient of {forward_label}, whose line is shown.", *forward.notes)
    return forward._replace(notes=notes, is_gradient=True, replica=replica)


def as_made(op: Any) -> Any:
    """The op itself, unless it is the vectorized form of another."""
    original = op._tensorstep_context.original
    return op if original is None else original


def is_gradient(op: Any) -> bool:
    return getattr(op, "_tensorstep_context", Context()).forward is not None


def site_of(op: Any) -> CreationSite | None:
    """For an op in a graph. One that was imported, as from a SavedModel, has none."""
    context = getattr(op, "_tensorstep_context", None)
    if context is None:
        return None
    forward = site_of(context.forward)
    if forward is not None:
        return gradient_site(f"{context.forward.name} ({context.forward.type})", forward, context.replica)
    return site_in(_as_written(reversed(tf_internals.lines_that_made(as_made(op)))), context)


def line_of_new_weight() -> Line | None:
    """The line that made the layer which is adding a weight, or else the line that makes the variable."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "add_weight":
        frame = frame.f_back
    layer = frame.f_locals.get("self") if frame else None
    return (None if layer is None else line_that_made(layer)) or user_line(current_stack())
