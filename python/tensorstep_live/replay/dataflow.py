"""Replays what only Session graphs have: reference variables, Switch and Merge, TensorArrays and stacks."""

from __future__ import annotations

import collections
import heapq
from typing import Any, Optional, Tuple

from ..model.bodies import Endpoint, Node, Scope, op_def_of
from ..model.op_traits import declares_variable, traits_of
from ..model.values import Value
from ..tf_internals import errors
from ..wire.trace import KEPT_EVENTS
from . import kernels
from .containers import Containers
from .interpreter import Replay
from .recompute import Recipe
from .recording import Failed, Recording, Spread, failure_message, known

REF_VARIABLES = {"Variable", "VariableV2"}
_AS_RESOURCE_OP = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}
_CONTROL = -1
_NAN_ITERATIONS = 16

# The loops around an execution, outermost first, each as its name and iteration.
Tag = Tuple[Tuple[str, int], ...]
# `None` is on a branch that was not taken.
Token = Optional[Value]


def _resource_op(op: str) -> str | None:
    name = _AS_RESOURCE_OP.get(op, f"Resource{op}")
    return name if traits_of(op).variable and op_def_of(name) else None


def written_refs(op: str, op_def: Any) -> list[int]:
    if op == "IsVariableInitialized" or _resource_op(op) is None:
        return []
    return [index for index, arg in enumerate(op_def.input_arg) if arg.is_ref]


def is_emulated(node: Node) -> bool:
    return declares_variable(node.op) or Containers.handles(node.op)


def _role(node: Node) -> str:
    return node.op[3:] if node.op.startswith("Ref") else node.op


class Dataflow:
    """Runs each node when its inputs have arrived, the earliest made first."""

    def __init__(
        self, replay: Replay, scope: Scope, feeds: dict[Endpoint, Value], recording: Recording, ends_in_nan: bool
    ) -> None:
        """`ends_in_nan` is about the real run."""
        self._ends_in_nan, self._nan_iterations = ends_in_nan, 0
        self._replay, self._scope, self._feeds, self._recording = replay, scope, feeds, recording
        self._fed = {name for name, _ in feeds}
        self._containers = Containers()
        self._rank = {node.name: rank for rank, node in enumerate(scope.nodes)}
        self._consumers: dict[str, list[tuple[int, Node, int]]] = collections.defaultdict(list)
        for node in scope.nodes:
            for port, (name, slot) in enumerate([*node.inputs, *((name, _CONTROL) for name in node.controls)]):
                self._consumers[name].append((slot, node, port))
        self._loop_merges = {
            consumer.name
            for node in scope.nodes
            if _role(node) == "NextIteration"
            for _, consumer, _ in self._consumers[node.name]
        }
        self._arrived: dict[tuple[str, Tag], dict[int, Token]] = {}
        self._merged: set[tuple[str, Tag]] = set()
        self._ready: list[tuple[Tag, int]] = [
            ((), self._rank[n.name]) for n in scope.nodes if not n.inputs and not n.controls
        ]
        self._invariants: dict[tuple[Tag, str], list[tuple[Node, Token]]] = collections.defaultdict(list)
        self._iterations: dict[tuple[Tag, str], int] = {}
        self._frames: dict[Tag, int | None] = {(): None}
        # The iteration of the outermost loop, and how things stood before those that may be left out.
        self._outermost: Tag = ()
        self._mark, self._frame_count, self._news = replay.trace.mark(), 1, (0, 0)
        self._results: dict[Endpoint, Token] = {}

    def result(self, endpoint: Endpoint) -> Value | None:
        value = self._results.get(endpoint)
        return self._replay.variables.get(value.variable) if value and value.variable else value

    def run(self) -> None:
        while self._ready:
            tag, rank = heapq.heappop(self._ready)
            if tag[:1] != self._outermost:
                self._begin_iteration(tag[:1])
            node = self._scope.nodes[rank]
            arrived = self._arrived.pop((node.name, tag), {})
            role = _role(node)
            if role == "Merge":
                live = [(port, token) for port, token in arrived.items() if token and port < len(node.inputs)]
                outputs: list[Token] | None = None
                if live:
                    outputs = [live[0][1], Value.of(kernels.constant(live[0][0], node.dtypes[1]))]
            elif None in arrived.values() and role != "ControlTrigger":
                outputs = None
            else:
                outputs = self._execute(node, [arrived[port] for port in range(len(node.inputs))], tag)  # type: ignore[misc]
            self._route(node, role, outputs, tag)

    def _begin_iteration(self, outermost: Tag) -> None:
        """Takes the iteration before out of a long trace again, if it made no Inf or NaN."""
        trace = self._replay.trace
        is_spare = bool(self._outermost) and self._mark.events > KEPT_EVENTS and self._news == self._count_news()
        self._outermost = outermost
        if is_spare and (outermost or not trace.is_whole):
            if not trace.leave_out(self._mark):
                return
            trace.set_variables(self._replay.variables)
            while len(self._frames) > self._frame_count:
                self._frames.popitem()
        self._mark, self._frame_count, self._news = trace.mark(), len(self._frames), self._count_news()

    def _count_news(self) -> tuple[int, int]:
        return self._replay.trace.bad_results, len(self._replay.trace.near_bad)

    def _route(self, node: Node, role: str, outputs: list[Token] | None, tag: Tag) -> None:
        if role == "Enter":
            loop = (tag, node.attr("frame_name").s.decode())
            count = self._iterations.setdefault(loop, 1)
            if node.attr("is_constant").b:
                self._invariants[loop].append((node, outputs[0] if outputs else None))
            for iteration in range(count if node.attr("is_constant").b else 1):
                self._send(node, outputs, (*tag, (loop[1], iteration)))
        elif role == "Exit":
            # Every iteration but the last sends a dead value here, which does not leave the loop.
            if outputs is not None:
                self._send(node, outputs, tag[:-1])
        elif role == "NextIteration":
            if outputs is not None:
                self._stop_if_spread(outputs[0])
                loop, following = (tag[:-1], tag[-1][0]), (*tag[:-1], (tag[-1][0], tag[-1][1] + 1))
                if self._iterations[loop] == following[-1][1]:
                    self._iterations[loop] += 1
                    for enter, token in self._invariants[loop]:
                        self._send(enter, [token] if token else None, following)
                self._send(node, outputs, following)
        else:
            self._send(node, outputs, tag)

    def _stop_if_spread(self, carried: Token) -> None:
        """The rest of a long loop that carries NaN along would only take time."""
        trace = self._replay.trace
        if carried and carried.has_nan and self._ends_in_nan and not trace.is_whole:
            self._nan_iterations += 1
            if self._nan_iterations > _NAN_ITERATIONS and len(trace.events) > KEPT_EVENTS:
                raise Spread(carried)

    def _send(self, node: Node, outputs: list[Token] | None, tag: Tag) -> None:
        if outputs is not None and not tag:
            kept = (token and (token.recomputable or token) for token in outputs)
            self._results.update(((node.name, slot), token) for slot, token in enumerate(kept))
        for slot, consumer, port in self._consumers[node.name]:
            key = (consumer.name, tag)
            if key in self._merged:
                continue
            arrived = self._arrived.setdefault(key, {})
            arrived[port] = None if outputs is None else Value(0) if slot == _CONTROL else outputs[slot]
            count = len(consumer.inputs)
            is_ready = len(arrived) == count + len(consumer.controls)
            if _role(consumer) == "Merge":
                data = [token for index, token in arrived.items() if index < count]
                is_decided = any(data) or len(data) == count or (bool(data) and consumer.name in self._loop_merges)
                is_ready = is_decided and len(arrived) - len(data) == len(consumer.controls)
                if is_ready:
                    self._merged.add(key)
            if is_ready:
                heapq.heappush(self._ready, (tag, self._rank[consumer.name]))

    def _frame(self, tag: Tag) -> int | None:
        if tag not in self._frames:
            self._frames[tag] = self._replay.trace.enter(tag[-1][0], self._frame(tag[:-1]), tag[-1][1])
        return self._frames[tag]

    def _execute(self, node: Node, inputs: list[Value], tag: Tag) -> list[Token]:
        replay, role, frame = self._replay, _role(node), self._frame(tag)
        if replay.trace.what_if:
            inputs = replay.trace.what_if.before_node(replay, inputs)
        if node.name in self._fed:
            fed = [self._feeds.get((node.name, slot)) or Value(dtype) for slot, dtype in enumerate(node.dtypes)]
            replay.trace.add(self._scope, node.name, frame, [], fed, isFed=True, isRecorded=True)
            return list(fed)
        if declares_variable(node.op):
            handle = replay.shadow(node.name, 0, None)
            replay.trace.add(self._scope, node.name, frame, [], [handle], isArgument=True)
            return [handle]
        if role == "Switch":
            return [None, inputs[0]] if known(node, inputs[1]) else [inputs[0], None]
        if role in ("Enter", "Exit", "NextIteration", "LoopCond", "ControlTrigger"):
            return list(inputs)

        # A reference stands for the variable's value wherever no reference is asked for.
        declared = node.op_def.input_arg
        for index, (value, (source, _)) in enumerate(zip(inputs, node.inputs)):
            is_ref = value.variable and self._scope.nodes[self._rank[value.variable]].op in REF_VARIABLES
            if is_ref and not (index < len(declared) and declared[index].is_ref):
                inputs[index] = replay.variables.get(value.variable or source) or Value(value.dtype)
        if node.op == "PlaceholderWithDefault":
            replay.trace.add(self._scope, node.name, frame, inputs, inputs)
            return list(inputs)
        resource_op = _resource_op(node.op) if declared and declared[0].is_ref else None
        if resource_op is None and not Containers.handles(node.op):
            return list(replay.run_node(self._scope, node, inputs, frame, self._recording))

        details: dict[str, Any] = {}
        try:
            if resource_op is None:
                outputs, inputs = self._containers.run(node, inputs)
                details["isRecorded"] = True
            else:
                given = kernels.attrs_of(node)
                given.setdefault("dtype", given.get("T"))
                attrs = {attr.name: given[attr.name] for attr in op_def_of(resource_op).attr if attr.name in given}
                count = len(op_def_of(resource_op).output_arg)
                outputs = (
                    replay.run_kernel(Recipe(resource_op, kernels.flat(attrs), "", inputs, count), details)
                    or inputs[:1]
                )
        except errors.OpError as error:
            replay.trace.add(self._scope, node.name, frame, inputs, [], failure=failure_message(error))
            raise Failed(error) from None
        replay.trace.add(self._scope, node.name, frame, inputs, outputs, **details)
        return list(outputs)
