"""A step is an eager op, a function call or a Session run, kept so that it can be shown to the debugger later."""

from __future__ import annotations

import itertools
import weakref
from typing import Any, Callable, Hashable, Sequence

from tensorflow.core.framework import node_def_pb2

from ..frames.places import Place
from ..wire.trace import Trace
from .bodies import Node, Scope, op_def_of
from .stacks import CreationSite, Stack
from .values import Value

step_numbers = itertools.count()


# A history that is longer, as that of a sum that has been NaN for many steps, is cut down to its roots.
_LONGEST_HISTORY, _MOST_ROOTS = 512, 8


class Step:
    # The same for steps that the same code made.
    place: Hashable = None
    # Whether it computes gradients, or works on them.
    has_gradients = False
    # Whether its ops are run again to show it, on copies of the variables.
    is_replayed = False

    def __init__(self, run: int) -> None:
        self.run, self.order = run, next(step_numbers)
        # Its inputs that are bad, or whose own step is known.
        self.sources: list[Value] = []
        self.was_shown = False
        self.depth = 0
        # The values in which its Inf and NaN were first seen.
        self.roots: list[Value] = []
        # The innermost of the user's frames, with its names as they were when the step ran.
        self.frames: Place | None = None

    def write(self, trace: Trace) -> None:
        raise NotImplementedError

    def note_verdict(self, output: Value, had_culprit: bool) -> None:
        """Is told what the debugger made of an output that Python read."""

    def adopt(self, outputs: Sequence[Value], synthetic: SyntheticNodes) -> None:
        """Becomes the history of its bad outputs."""
        causes = [value for value in self.sources if value.is_bad and not value.is_judged]
        bad = [value for value in outputs if value.is_bad]
        is_first_nan = any(value.has_nan for value in bad) and not any(value.has_nan for value in causes)
        inherited = [root for value in causes for root in roots_of(value)]
        self.roots = list(dict.fromkeys([*(bad if is_first_nan or not causes else ()), *inherited]))[:_MOST_ROOTS]
        for value in (value for value in causes if value.step):
            if value.step.depth >= _LONGEST_HISTORY and value not in value.step.roots:
                value.step = Shortcut(value, synthetic)
            self.depth = max(self.depth, value.step.depth + 1)
            self.has_gradients = self.has_gradients or value.step.has_gradients
        for value in bad:
            value.step = self


def roots_of(value: Value) -> list[Value]:
    return value.step.roots if value.step else [value]


class Shortcut(Step):
    """Stands for the ops between a value and its roots."""

    def __init__(self, value: Value, synthetic: SyntheticNodes) -> None:
        super().__init__(value.step.run)
        self.order, self.has_gradients = value.step.order, value.step.has_gradients
        self.sources = self.roots = value.step.roots
        self._value, self._scope = value, synthetic.scope("NoOp", "ops that are no longer kept", ())

    def write(self, trace: Trace) -> None:
        trace.add(self._scope, self._scope.nodes[0].name, None, self.roots, [self._value], isRecorded=True)


def single_node(op: str, name: str, site: CreationSite, function: str | None = None) -> Scope:
    """A scope for an op that is in no graph."""
    scope = Scope(function, lambda _: site)
    node = Node.__new__(Node)
    node.definition, node.op_def = node_def_pb2.NodeDef(name=name, op=op), op_def_of(op)
    node.name, node.op, node.inputs, node.controls = name, op, [], []
    node.partner = None
    scope.nodes = [node]
    return scope


class SyntheticNodes:
    """Nodes for values that no observed op made."""

    def __init__(self) -> None:
        self._scopes: dict[tuple[str, str, Stack, str | None], Scope] = {}

    def scope(self, op: str, name: str, stack: Stack, note: str | None = None) -> Scope:
        key = (op, name, stack, note)
        if key not in self._scopes:
            self._scopes[key] = single_node(op, name, CreationSite(stack, (note,) if note else ()))
        return self._scopes[key]

    def introduce(self, trace: Trace, name: str, value: Value, stack: Stack, may_be_mask: bool) -> None:
        """Says where a bad input came from, if nothing else has. Inf that Python code wrote is like that of a Const."""
        if value.is_bad and value.step is None and not value.is_judged and value.id not in trace.values:
            is_mask = may_be_mask and not value.has_nan
            if value.read_from is not None and not is_mask:
                scope = self.scope("ReadVariableOp", name, stack)
                return trace.add(scope, name, None, [], [value], reads={value.read_from: value}, isRepeat=True)
            scope = self.scope("Const" if is_mask else "Placeholder", name, stack)
            trace.add(scope, name, None, [], [value], isFed=not is_mask, isRepeat=True)


class BadTensors:
    """The eager tensors that hold Inf or NaN. An entry, and the history behind it, goes when its tensor does."""

    def __init__(self, on_first: Callable[[], None]) -> None:
        self.by_id: dict[int, tuple[Value, Any]] = {}
        self._on_first = on_first

    def add(self, tensor: Any, value: Value) -> None:
        key = id(tensor)
        if not self.by_id:
            self._on_first()
        self.by_id[key] = (value, weakref.ref(tensor, lambda _: self.by_id.pop(key, None)))

    def find(self, tensor: Any) -> Value | None:
        entry = self.by_id.get(id(tensor))
        return entry[0] if entry else None


def trace_of(last: Step, show_page: Callable[[Trace], bool] | None = None) -> Trace:
    """The step, after those from which its bad inputs came. With `show_page`, every iteration of a loop is wanted."""
    steps, pending = {last.order: last}, [last]
    while pending:
        for value in pending.pop().sources:
            if value.step is not None and value.step.order not in steps:
                steps[value.step.order] = value.step
                pending.append(value.step)
    trace = Trace()
    trace.is_whole, trace.show_page = show_page is not None, show_page
    for _, step in sorted(steps.items()):
        trace.write_step(step, step.was_shown)
        step.was_shown = True
    return trace


def settle(last: Step, values: Sequence[Value] = ()) -> None:
    """Drops the history that the debugger has judged. Inf may be a mask that is used again, so its history stays."""
    seen, pending = set(), [*last.sources, *values]
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            pending += value.step.sources if value.step else []
            if value.has_nan or any(value is reported for reported in values):
                value.step, value.is_judged = None, True


SPOILED = "Variables still hold NaN from an earlier run. Runs that use them are not examined for another culprit."
