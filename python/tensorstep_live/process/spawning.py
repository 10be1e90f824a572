"""Makes every Python that a process starts load `child.py`, and names those that cannot."""

from __future__ import annotations

import atexit
import os
from typing import Any, MutableMapping

from ..patching import after_import, patch

ADDRESS_VARIABLE = "TENSORSTEP_DEBUGGER"

_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), "startup")
# These run their command on another machine, or with an environment of its own.
_ISOLATING_PROGRAMS = {"ssh", "srun", "sbatch", "qsub", "bsub", "docker", "podman", "apptainer", "singularity", "sudo"}
_SHELLS = {"sh", "bash", "dash", "zsh", "cmd"}
_LONGEST_COMMAND_SHOWN = 100


def _words_of(command: Any) -> list[str]:
    """Near enough to a shell's own splitting to find programs and flags."""
    if isinstance(command, (str, bytes, os.PathLike)):
        return [word.strip("\"';") for word in os.fsdecode(command).split()]
    words = [os.fsdecode(word) for word in command]
    return _words_of(" ".join(words)) if words and _program_in(words[0]) in _SHELLS else words


def _program_in(word: str) -> str:
    name = os.path.basename(word).lower()
    return name[:-4] if name.endswith(".exe") else name


def _is_python(word: str) -> bool:
    return _program_in(word).rstrip("0123456789.") in ("python", "pythonw", "py") or word.endswith(".py")


def obstacle_in(words: list[str]) -> str | None:
    """Why a command's Python would not load `child.py`. None also if it has no Python."""
    first = next((index for index, word in enumerate(words) if _is_python(word)), None)
    if first is None:
        return None
    for word in words[:first]:
        if _program_in(word) in _ISOLATING_PROGRAMS:
            return f"{_program_in(word)} starts it"
        if word.startswith("PYTHONPATH=") and word.count("PYTHONPATH") == 1:
            return "it replaces PYTHONPATH"
    if _program_in(words[0]) == "env" and "-i" in words[:first]:
        return "env -i empties its environment"
    for word in [] if words[first].endswith(".py") else words[first + 1 :]:
        if not word.startswith("-") or word[1:2] in ("c", "m"):
            break
        if word[1:2] not in ("W", "X", "-") and set(word) & set("IES"):
            return f"Python's {word} keeps the debugger out"
    return None


class _Spawner:
    def __init__(self, address: str) -> None:
        self._address = address
        self._pythons: list[tuple[Any, list[str]]] = []

    def mark(self, environment: MutableMapping[Any, Any]) -> None:
        """The script may have set PYTHONPATH since the last time."""
        path = os.fsdecode(environment.get("PYTHONPATH", ""))
        if not path.startswith(_STARTUP_FOLDER):
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, (_STARTUP_FOLDER, path)))
        environment.setdefault(ADDRESS_VARIABLE, self._address)

    def marked_copy(self, environment: Any) -> dict[str, Any]:
        copy = {os.fsdecode(name): value for name, value in environment.items()}
        self.mark(copy)
        return copy

    def watch_subprocess(self, module: Any) -> None:
        @patch(module.Popen, "__init__")
        def _start(start: Any, process: Any, *args: Any, **options: Any) -> None:
            if options.get("env") is None:
                self.mark(os.environ)
            else:
                options["env"] = self.marked_copy(options["env"])
            start(process, *args, **options)
            words = _words_of(process.args)
            if self._can_follow(words) and any(map(_is_python, words)):
                self._pythons = [each for each in self._pythons if each[0].returncode is None] + [(process, words)]

    def watch_multiprocessing(self, module: Any) -> None:
        @patch(module.BaseProcess, "start")
        def _start(start: Any, process: Any) -> None:
            self.mark(os.environ)
            start(process)

    def run_in_shell(self, system: Any, command: Any) -> Any:
        self.mark(os.environ)
        self._can_follow(_words_of(command))
        return system(command)

    def execute(self, execute: Any, path: Any, argv: Any, env: Any = None) -> None:
        """IPython starts a `!` command so."""
        self._can_follow(_words_of(argv))
        if env is not None:
            return execute(path, argv, self.marked_copy(env))
        self.mark(os.environ)
        execute(path, argv)

    def name_survivors(self) -> None:
        """The debugger ends with the script, so it cannot know what they go on to run."""
        for process, words in self._pythons:
            if process.poll() is None:
                self._name(
                    words, "was still running when its parent ended, so it may not have been observed to its end"
                )

    def _can_follow(self, words: list[str]) -> bool:
        obstacle = obstacle_in(words)
        if obstacle is not None:
            self._name(words, f"was not observed, because {obstacle}")
        return obstacle is None

    def _name(self, words: list[str], fate: str) -> None:
        from ..wire.dial import tell_of_gap

        command = " ".join(" ".join([os.path.basename(words[0]), *words[1:]]).split())
        tell_of_gap(self._address, f'The child process "{command[:_LONGEST_COMMAND_SHOWN]}" {fate}.')


def follow_children(address: str) -> None:
    spawner = _Spawner(address)
    spawner.mark(os.environ)
    after_import("subprocess", spawner.watch_subprocess)
    after_import("multiprocessing.process", spawner.watch_multiprocessing)
    patch(os, "system")(spawner.run_in_shell)
    patch(os, "execv")(spawner.execute)
    patch(os, "execve")(spawner.execute)
    atexit.register(spawner.name_survivors)
