"""One process's conversation with the debugger."""

from __future__ import annotations

import dataclasses
import json
import os
import queue
import signal
import struct
import threading
from typing import Any, Callable, Dict, Sequence

Json = Dict[str, Any]

COMMANDS_FD, MESSAGES_FD = 3, 4


@dataclasses.dataclass(eq=False)
class Interest:
    """What the debugger would stop for. By default, nothing."""

    every_op: bool = False
    every_call: bool = False
    culprits: bool = False
    # Also culprits whose only harm is a result that Python reads.
    results: bool = False
    # A few steps of each training loop, in which it looks for suspects.
    suspects: bool = False
    bad_outputs: bool = False
    failures: bool = False
    has_breakpoints: bool = False
    # Other than on lines, which need no eager op to be shown.
    has_op_breakpoints: bool = False
    # The scopes that hold a node with a breakpoint.
    watched: frozenset[int] = frozenset()
    # Those of them that matter only in the calls that pass a test, each with that test.
    gates: Sequence[tuple[int, Json]] = ()

    def __post_init__(self) -> None:
        # These are read at every op, where a property would cost too much.
        self.may_want_healthy_runs = self.every_call or self.bad_outputs or self.has_breakpoints
        self.may_want_eager_ops = self.every_op or self.bad_outputs or self.has_op_breakpoints


class Pipes:
    """Two inherited pipes, under a socket's names. No other process can open them."""

    def __init__(self, commands: int = COMMANDS_FD, messages: int = MESSAGES_FD) -> None:
        # Copies are not inherited by the script's own child processes.
        self._commands, self._messages = os.dup(commands), os.dup(messages)
        os.close(commands)
        os.close(messages)

    def recv(self, size: int) -> bytes:
        return os.read(self._commands, size)

    def send(self, data: memoryview) -> int:
        return os.write(self._messages, data)

    def close(self) -> None:
        os.close(self._commands)
        os.close(self._messages)


class Channel:
    """`dial` gives a child process its own connection, or None.

    It is called when `is_open` or `interest` is first read. So a child that runs no op never connects.
    """

    is_open: bool
    interest: Interest

    def __init__(self, dial: Callable[[], Any] = lambda: None) -> None:
        self._dial = dial
        self._connection: Any = None
        self.on_interest: Callable[[], None] = lambda: None
        # By kind, what takes a command at once, in the listening thread.
        self.handlers: dict[str, Callable[[Json], None]] = {}
        self._start_over()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_over)

    def __getattr__(self, name: str) -> Any:
        if name not in ("is_open", "interest"):
            raise AttributeError(name)
        with self._dialling:
            if name not in vars(self):
                self.open(self._dial())
        return vars(self)[name]

    @property
    def is_connected(self) -> bool:
        """Unlike `is_open`, it does not dial."""
        return bool(vars(self).get("is_open"))

    @property
    def is_closed(self) -> bool:
        """False also before the first connection. It does not dial."""
        return vars(self).get("is_open") is False

    def open(self, connection: Any, greeting: Json | None = None, on_loss: Callable[[], None] = lambda: None) -> None:
        """Returns when the debugger has said what it wants."""
        self._connection = connection
        if connection is None:
            return self.close()
        self.is_listening = True
        threading.Thread(target=self._listen, args=(connection, on_loss), name="tensorstep", daemon=True).start()
        self._write(greeting or {"kind": "ready", "pid": os.getpid()})
        self._requests.get()
        vars(self).setdefault("interest", Interest())
        vars(self).setdefault("is_open", True)

    def send(self, message: Json, blobs: Sequence[bytes] = ()) -> None:
        if self.is_open:
            self._write(message, blobs)

    def receive(self) -> Json:
        """The next request. With no debugger, that is always to go on."""
        return self._requests.get() if self.is_open else {"kind": "resume"}

    def close(self) -> None:
        self.is_open, self.interest = False, Interest()
        self._requests.put({"kind": "resume"})

    def _write(self, message: Json, blobs: Sequence[bytes] = ()) -> None:
        text = json.dumps(message, separators=(",", ":")).encode()
        with self._sending:
            try:
                for part in (struct.pack("<II", len(text), sum(map(len, blobs))) + text, *blobs):
                    rest = memoryview(part)
                    while rest:
                        rest = rest[self._connection.send(rest) :]
            except OSError:
                self.close()
            except BaseException:
                # A signal's handler raised it. Nothing can follow half a message.
                self.close()
                raise

    def _listen(self, connection: Any, on_loss: Callable[[], None]) -> None:
        unread: list[bytes] = []
        try:
            for received in iter(lambda: connection.recv(2**16), b""):
                unread.append(received)
                if b"\n" not in received:
                    continue
                *lines, rest = b"".join(unread).split(b"\n")
                unread = [rest]
                for line in lines:
                    self._take(json.loads(line))
        except (OSError, ValueError):
            pass
        self.is_listening = False
        on_loss()
        self.close()

    def _take(self, command: Json) -> None:
        if command["kind"] == "stop":
            self.was_stopped.set()
            if command["raisesInterrupt"]:
                _press_ctrl_c()
            self.close()
        elif command["kind"] == "cancelReplay":
            self.cancels_replay.set()
        elif command["kind"] in self.handlers:
            self.handlers[command["kind"]](command)
        elif command["kind"] != "interest":
            self._requests.put(command)
        elif vars(self).get("is_open", True):
            self.interest = Interest(**{**command["interest"], "watched": frozenset(command["interest"]["watched"])})
            self.on_interest()

    def _start_over(self) -> None:
        """After a fork, the connection is the parent's, and a thread that is gone may hold the locks."""
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        # Commands still come in after a message that Ctrl+C has cut short, when no more can be sent.
        self.is_listening = False
        self._requests: queue.Queue[Json] = queue.Queue()
        self._sending, self._dialling = threading.RLock(), threading.RLock()
        self.was_stopped, self.cancels_replay = threading.Event(), threading.Event()
        for name in ("is_open", "interest"):
            vars(self).pop(name, None)


def _press_ctrl_c() -> None:
    """Unlike `_thread.interrupt_main`, a real signal also ends a sleep."""
    if os.name == "nt":
        import ctypes

        ctypes.CDLL("ucrtbase")["raise"](signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)
