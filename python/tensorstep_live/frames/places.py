"""A place is one of the user's frames at one point: its line, its expression, its names and its caller."""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterable, Iterator, Sequence

from ..wire.channel import Json
from .activations import Activation, Cursor, activations, cursors_from, line_of
from .expressions import expression_at
from .snapshots import Copy, Freezer, Operand, Reference, Snapshot, Symbol, is_untraced, release_locals, snapshot_of
from .syntax import source_of

_LABELLED_ITEMS = 8


class Place:
    """It holds no frame."""

    def __init__(
        self,
        activation: Activation,
        caller: Place | None,
        freeze: Callable[[Any], Any],
        finished_line: int | None = None,
        result: Any = None,
    ) -> None:
        self.file, line, self.function = line_of(activation)
        self.line = finished_line or line
        self.caller, self.continues = caller, activation.continues
        self.layer: str | None = None if activation.layer is None else activation.layer.name
        self.names = snapshot_of(activation, source_of(self.file).statement_at(self.line).vocabulary, freeze, result)
        frame, offset, running_line = activation.cursor
        is_midway = finished_line is None and activation.layer is None
        self._instruction = (frame.f_code.co_filename, frame.f_code, offset, running_line) if is_midway else None

    def describe(self) -> Json:
        expression = self._instruction and expression_at(*self._instruction)
        facts: Json = {"expression": expression.text, "span": expression.span} if expression else {}
        facts.update({key: value for key, value in (("layer", self.layer), ("continues", self.continues)) if value})
        return {"file": self.file, "line": self.line, "function": self.function, **facts, **_names_in(self.names)}


def chain(stack: Sequence[Activation], freeze: Callable[[Any], Any]) -> Place | None:
    """The innermost of the places, which leads to the others."""
    place = None
    for activation in reversed(stack):
        place = Place(activation, place, freeze)
    return place


def place_now(operands: Sequence[Any] = (), cursors: Iterable[Cursor] | None = None) -> Place | None:
    """The user's frames, for a step that may be shown when the script has gone on. `operands` are an eager op's."""
    place = chain(list(activations(cursors_from(sys._getframe(1)) if cursors is None else cursors)), Freezer(operands))
    if is_untraced():
        release_locals(sys._getframe(1))
    return place


def _tensors_in(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Symbol):
        yield name, value[:3]
    elif isinstance(value, Operand):
        yield name, value.position
    elif isinstance(value, Copy) and value.length <= _LABELLED_ITEMS and depth == 0:
        for key, item in value.items.items() if isinstance(value.items, dict) else enumerate(value.items):
            yield from _tensors_in(f'{name}["{key}"]' if isinstance(key, str) else f"{name}[{key}]", item, 1)
    elif depth == 0 and isinstance(value, Reference):
        for key, item in (value.attributes or {}).items():
            yield from _tensors_in(f"{name}.{key}", item, 1)


def _names_in(snapshot: Snapshot) -> Json:
    """What the debugger must know without asking: which names there are, and which of them are the run's tensors."""
    held = {} if snapshot.is_live else {**snapshot.globals, **snapshot.values}
    tensors = [pair for name, value in held.items() for pair in _tensors_in(name, value)]
    return {
        "snapshot": snapshot.id,
        "locals": list(snapshot.values),
        "globals": list(snapshot.globals),
        "unassigned": snapshot.unassigned,
        # A plain name says more than an item of a list.
        "tensors": sorted(tensors, key=lambda pair: not pair[0].isidentifier()),
    }


class PlaceTable:
    """Numbers the places of one message. A caller comes before those that it called."""

    def __init__(self) -> None:
        self.records: list[Json] = []
        self._numbers: dict[Place, int] = {}

    def add(self, place: Place | None) -> int | None:
        new, outer = [], place
        while outer is not None and outer not in self._numbers:
            new.append(outer)
            outer = outer.caller
        for each in reversed(new):
            self._numbers[each] = len(self.records)
            self.records.append({**each.describe(), "caller": each.caller and self._numbers[each.caller]})
        return place and self._numbers[place]  # type: ignore[return-value]
