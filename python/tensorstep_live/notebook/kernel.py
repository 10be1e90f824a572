"""Watches a live kernel. The engine runs beside it, and judges each cell as `find` judges a script."""

from __future__ import annotations

import _thread
import collections
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any, Iterator

from IPython.core.error import UsageError
from IPython.display import display

from .. import tf_internals
from ..frames.stops import line_stops
from ..patching import after_import, patch
from ..process import spawning
from ..process.life import Life
from ..wire import dial
from ..wire.channel import Channel, Interest, Json, Pipes
from .cells import Cells

_USAGE = "Type %tensorstep save FOLDER, %tensorstep ignore PATTERN, %tensorstep off or %tensorstep on."
_LOST = "TensorStep is no longer watching. Restart the kernel to load it again."


class CulpritFound(KeyboardInterrupt):
    """Code that cleans up after Ctrl+C does so after this, and `except Exception` lets it pass."""

    def _render_traceback_(self) -> list[str]:
        return ["TensorStep interrupted this cell at the culprit."]


def _start_engine(command: list[str]) -> Pipes:
    engine_input, messages = os.pipe()
    commands, engine_output = os.pipe()
    # Jupyter's Interrupt goes to the kernel's whole group. The engine ends when its input does.
    apart: Any = {"creationflags": 0x08000200} if os.name == "nt" else {"start_new_session": True}
    # Its reports are made from the terminal's, colours and all.
    environment = {**os.environ, "FORCE_COLOR": "1"}
    engine = subprocess.Popen([*command, "kernel"], stdin=engine_input, stdout=engine_output, env=environment, **apart)
    threading.Thread(target=engine.wait, name="tensorstep engine", daemon=True).start()
    os.close(engine_input)
    os.close(engine_output)
    return Pipes(commands, messages)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Watcher:
    """There is one for a kernel's life, since the hooks in TensorFlow cannot be taken out again."""

    def __init__(self, shell: Any, engine: list[str]) -> None:
        self.is_on = True
        self._depth = 0
        self._has_culprit = self._is_lost = False
        self._capsule: str | None = None
        self._ignored: list[str] = []
        self._reports: collections.deque[Json] = collections.deque()
        self._address = ""
        channel = self._channel = Channel(lambda: dial.join(self._address))
        channel.handlers.update(report=self._reports.append, interrupt=self._note_culprit, children=self._note_address)
        # A command with no handler yet would pass for a reply, and the kernel would be one reply ahead from then on.
        line_stops.connect(channel)
        channel.open(_start_engine(engine))
        if not channel.is_open:
            raise UsageError(f"TensorStep's engine did not start. To see why, run: {sys.executable} -m tensorstep")
        Cells(shell, channel)
        self._life = Life()
        self._life.observe(channel, self._give_up)
        self._follow_children()
        after_import("tensorflow", self._watch_reporter)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        shell.register_magic_function(self.tensorstep)
        # The rest of the cell that loads this is watched too.
        self._before_cell()

    def tensorstep(self, line: str) -> None:
        """`save FOLDER` keeps the last culprit's step, `ignore PATTERN` never blames those ops, `off` and `on`."""
        verb, _, operand = line.strip().partition(" ")
        operand = operand.strip().strip("\"'")
        if verb in ("on", "off") and not operand:
            self.is_on = verb == "on"
        elif verb == "ignore" and operand:
            self._ignored.append(operand)
        elif verb == "save" and operand:
            self._save(os.path.abspath(os.path.expanduser(operand)))
        else:
            raise UsageError(_USAGE)

    def _save(self, folder: str) -> None:
        if self._capsule is None:
            raise UsageError("No culprit's step has been kept in this kernel.")
        if os.path.exists(folder):
            raise UsageError(f"{folder} is already there, and is left as it is. Name a new folder.")
        try:
            shutil.copytree(self._capsule, folder)
        except OSError as error:
            raise UsageError(f"The step could not be saved: {error}") from None
        print(f"Saved the step in {folder}. In VS Code, right-click that folder and choose Debug with TensorStep.")
        print(f'In a terminal: "{sys.executable}" -m tensorstep debug "{folder}"')

    def _give_up(self, reason: str) -> None:
        print(reason, file=sys.stderr)
        self._channel.close()

    def _note_address(self, command: Json) -> None:
        self._address = command["address"]

    def _follow_children(self) -> None:
        spawning.follow_children(self._address)
        multiprocessing = sys.modules.get("multiprocessing")
        for child in multiprocessing.active_children() if multiprocessing else ():
            label = f"{child.name} (process {child.pid})"
            dial.tell_of_gap(self._address, f"The child process {label} is not observed, because it started earlier.")
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_cell)

    def _leave_cell(self) -> None:
        """A forked child has no cell to show reports under, or to interrupt."""
        self._depth = 0

    def _note_culprit(self, _: Json) -> None:
        self._has_culprit = True

    def _watch_reporter(self, _: Any) -> None:
        observers = self._life.observers
        if observers is None:
            return
        reporter = observers.reporter
        with reporter.working("what the kernel had made before"):
            observers.adopt_earlier_objects()

        @contextlib.contextmanager
        def working(work: Any, subject: str) -> Iterator[None]:
            """A cell is interrupted only once the debugger's own work is whole, since the kernel goes on using it."""
            if reporter.busy.is_set:
                with work(subject):
                    yield
                return
            with self._conversation(), work(subject):
                yield
            if self._depth == 1 and _is_main_thread():
                self._show_reports()
            if self._has_culprit and self._depth > 0:
                self._has_culprit = False
                if _is_main_thread():
                    raise CulpritFound from None
                _thread.interrupt_main()

        patch(reporter, "working")(working)

    @contextlib.contextmanager
    def _conversation(self) -> Iterator[None]:
        """The user's Interrupt waits for its end. A second one does not, and costs the connection."""
        usual = signal.getsignal(signal.SIGINT)
        if not _is_main_thread() or not callable(usual):
            yield
            return
        held: list[Any] = []

        def hold(*arguments: Any) -> None:
            if held:
                self._channel.close()
            held[:] = arguments

        signal.signal(signal.SIGINT, hold)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)
        if held:
            usual(*held)

    def _ask(self, message: Json) -> None:
        with self._conversation():
            self._channel.send(message)
            self._channel.receive()

    def _before_cell(self, _: Any = None) -> None:
        # A magic such as `%%capture` runs a cell within a cell.
        self._depth += 1
        if self._depth == 1:
            self._has_culprit = False
            if self._life.observers is not None:
                self._life.observers.begin_cell()
            self._ask({"kind": "cellStart", "isOn": self.is_on})
            if not self.is_on:
                self._channel.interest = Interest()

    def _after_cell(self, result: Any = None) -> None:
        # IPython begins no cell that is empty, but it ends one.
        if self._depth == 0:
            return
        self._depth -= 1
        if self._depth > 0:
            return
        observers, error = self._life.observers, getattr(result, "error_in_exec", None)
        if observers is not None and self.is_on and self._channel.is_open:
            # Any other error has a traceback that says all there is to say.
            if isinstance(error, tf_internals.errors.OpError):
                observers.examine_failure(error)
            observers.finish()
        self._ask({"kind": "cellEnd", "ignore": self._ignored})
        self._ignored = []
        self._show_reports()
        if not self._channel.is_open and not self._is_lost:
            self._is_lost = True
            print(_LOST, file=sys.stderr)

    def _show_reports(self) -> None:
        while self._reports:
            report = self._reports.popleft()
            self._capsule = report.get("capsule", self._capsule)
            display({"text/html": report["html"], "text/plain": report["text"]}, raw=True)
