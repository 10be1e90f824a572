"""Tells the debugger how far a process was observed. One that vanishes without a word was cut short."""

from __future__ import annotations

import atexit
import os
from typing import TYPE_CHECKING, Any, Callable

from ..patching import after_import, patch

if TYPE_CHECKING:
    from ..wire.channel import Channel

# The debugger sends Ctrl+C, and then says that it did.
_STOP_NOTICE_SECONDS = 0.5


class Life:
    def __init__(self) -> None:
        self.channel: Channel | None = None
        self.observers: Any = None
        self._runs_before_fork = 0
        atexit.register(self._rest)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_parent)
        self._watch_exits()
        after_import("multiprocessing.process", self._watch_process)
        after_import("multiprocessing.pool", self._watch_pool)

    def observe(self, channel: Channel, refuse: Callable[[str], None]) -> None:
        """Hooks TensorFlow once it is imported."""
        from .. import tf_internals
        from ..frames.stops import line_stops
        from ..model import stacks
        from ..sources import loaders, numpy_faults, pandas_faults

        def hook(tensorflow: Any) -> None:
            try:
                tf_internals.self_test()
                from ..observe.hooks import Observers

                self.observers = Observers(channel)
                # Handlers run in reverse, so this one comes before TensorFlow's own.
                atexit.register(self._judge_leftovers)
            except (ImportError, AttributeError) as error:
                version = getattr(tensorflow, "__version__", "of this version")
                refuse(
                    f"TensorStep cannot observe TensorFlow {version}, whose internals differ from those it knows "
                    f"({error}). It is tested with TensorFlow 1.14, 2.10, 2.15 and 2.19."
                )

        self.channel = channel
        after_import("tensorflow", hook)
        after_import("numpy", lambda _: numpy_faults.listen())
        after_import("pandas", pandas_faults.watch_divisions)
        loaders.watch_loaders()
        line_stops.connect(channel)
        for module in tf_internals.LAYER_MODULES:
            after_import(module, stacks.watch_layers)
        for module in tf_internals.KERAS_TRACEBACK_MODULES:
            after_import(module, stacks.keep_whole_tracebacks)

    def end(self, error: BaseException) -> None:
        """An error has ended the process's main code."""
        if self.observers is not None and isinstance(error, Exception):
            # A child may connect only now.
            if self.observers.reporter.channel.is_open:
                self._tell("ending")
            self.observers.examine_failure(error)

    def was_stopped_by_debugger(self, error: BaseException) -> bool:
        """Then the error's traceback is of no interest."""
        if self.channel is None or not isinstance(error, KeyboardInterrupt):
            return False
        return self.channel.was_stopped.wait(_STOP_NOTICE_SECONDS if self.channel.is_listening else 0)

    def _is_observed(self) -> bool:
        return self.channel is not None and self.channel.is_connected

    def _runs(self) -> int:
        return self.observers.reporter.runs_begun if self.observers else 0

    def _tell(self, phase: str, **more: Any) -> None:
        if self.channel is not None and self.channel.is_connected:
            runs = self._runs() - self._runs_before_fork if self.observers else None
            self.channel.send({"kind": "phase", "phase": phase, "runs": runs, **more})

    def _judge_leftovers(self) -> None:
        if self.observers is not None and self._is_observed():
            self.observers.finish()

    def _rest(self, **more: Any) -> None:
        """Nothing would be missed if the process ended now."""
        self._judge_leftovers()
        self._tell("done", **more)

    def _forget_parent(self) -> None:
        self._runs_before_fork = self._runs()

    def _watch_exits(self) -> None:
        @patch(os, "_exit")
        def _exit(leave: Any, status: int) -> None:
            try:
                self._rest()
            finally:
                leave(status)

        def _replace(execute: Any, path: Any, *args: Any, **kwargs: Any) -> None:
            self._rest(replacedBy=str(path))
            try:
                execute(path, *args, **kwargs)
            finally:
                self._tell("working")

        # The other `os.exec*` functions call these two.
        patch(os, "execv")(_replace)
        patch(os, "execve")(_replace)

    def _watch_process(self, module: Any) -> None:
        @patch(module.BaseProcess, "_bootstrap")
        def _bootstrap(bootstrap: Any, process: Any, *args: Any, **kwargs: Any) -> Any:
            # A subclass may have its own `run`.
            @patch(process, "run")
            def _run(run: Any) -> None:
                try:
                    run()
                except BaseException as error:
                    if self.was_stopped_by_debugger(error):
                        raise SystemExit(1) from None
                    self.end(error)
                    raise

            return bootstrap(process, *args, **kwargs)

    def _watch_pool(self, module: Any) -> None:
        """A pool ends its workers with a signal, as soon as it has their last result."""

        @patch(module, "worker")
        def _work(work: Any, tasks: Any, results: Any, *args: Any, **kwargs: Any) -> None:
            # The workers of a ThreadPool have plain queues, and are no processes.
            if type(results).__module__.startswith("multiprocessing"):
                patch(tasks, "get")(self._take_task)
                patch(results, "put")(self._give_result)
            work(tasks, results, *args, **kwargs)

    def _take_task(self, get: Any) -> Any:
        self._tell("done")
        task = get()
        if task is not None:
            self._tell("working")
        return task

    def _give_result(self, put: Any, result: Any) -> None:
        self._rest()
        put(result)
