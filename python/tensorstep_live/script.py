"""Starts the user's script as Python itself would, and hooks TensorFlow once the script imports it."""

from __future__ import annotations

import atexit
import importlib.abc
import importlib.util
import io
import json
import os
import runpy
import sys
from types import ModuleType, TracebackType
from typing import Any, Callable, NoReturn

from . import stacks
from .channel import Channel


class AfterImport(importlib.abc.MetaPathFinder):
    """Importing TensorFlow ourselves would be too early for a script that first sets environment variables."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name, self._action, self._is_finding = name, action, False

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> Any:
        if fullname != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(fullname)
        finally:
            self._is_finding = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == self._name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._action(module)

            spec.loader.exec_module = execute_and_act
        return spec


class ForgivingOutput(io.FileIO):
    """A print must not end the training because the debugger that read it has gone."""

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        except OSError:
            discard_output()
        return size


def discard_output() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.close(nowhere)


def _forgiving(stream: Any) -> io.TextIOWrapper:
    raw: Any = ForgivingOutput(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors=stream.errors, write_through=True)


def _refuse(channel: Channel, text: str) -> NoReturn:
    channel.send({"kind": "refusal", "text": text})
    os._exit(2)


def _without_our_frames(trace: TracebackType | None) -> TracebackType | None:
    frames = []
    while trace is not None:
        if not stacks.is_ours(trace.tb_frame.f_code.co_filename):
            frames.append(trace)
        trace = trace.tb_next
    for frame in reversed(frames):
        trace = TracebackType(trace, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)
    return trace


def main(settings_json: str, arguments: list[str]) -> None:
    settings = json.loads(settings_json)
    program, module = settings.get("program"), settings.get("module")
    channel = Channel(on_loss=discard_output)
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)
    sys.argv = [program or module, *arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(program)) if program else os.getcwd()
    stacks.treat_as_users(program)
    if importlib.util.find_spec("tensorflow") is None:
        _refuse(
            channel, f'{sys.executable} has no TensorFlow. Install it there, or set "python" (--python) to another.'
        )
    if module and importlib.util.find_spec(module.partition(".")[0]) is None:
        _refuse(channel, f'{sys.executable} finds no module "{module}" from {os.getcwd()}. Check "module" and "cwd".')

    observers = []

    def hook(tensorflow: ModuleType) -> None:
        try:
            from .hooks import Observers

            observers.append(Observers(channel))
        except (ImportError, AttributeError) as error:
            version = getattr(sys.modules["tensorflow"], "__version__", "of this version")
            _refuse(
                channel,
                f"TensorStep cannot observe TensorFlow {version}, whose internals differ from those it knows "
                f"({error}). It is tested with TensorFlow 2.19 and 1.14.",
            )

    def say_goodbye() -> None:
        channel.send({"kind": "end", "runs": observers[0].reporter.runs_begun if observers else None})

    sys.meta_path[:0] = [AfterImport("tensorflow", hook), AfterImport("keras.src.layers.layer", stacks.watch_layers)]
    atexit.register(say_goodbye)
    channel.send({"kind": "ready"})
    channel.receive()

    try:
        if program:
            # Objects that the script left in its globals stay alive for the last look below.
            _globals = runpy.run_path(program, run_name="__main__")
        else:
            _globals = runpy.run_module(module, run_name="__main__", alter_sys=True)
    except Exception as error:
        for observer in observers:
            observer.examine_failure(error)
        trace = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
    finally:
        for observer in observers:
            observer.finish()
