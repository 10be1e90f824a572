"""Copies of functions that also return what a replay could not compute again: batches, random draws and the like."""

from __future__ import annotations

import collections
from typing import Any, Callable, NamedTuple, Sequence

from ..model import stacks
from ..model.bodies import (
    BRANCHES,
    CALLS,
    DATASET_LOOPS,
    LOOPS,
    REDUCE,
    Body,
    Endpoint,
    Library,
    Node,
    Scope,
)
from ..model.op_traits import gives_batch, has_flag, writes_variable
from ..model.values import FLOAT32, HALF, INEXACT, RESOURCE, VARIANT
from ..tf_internals import dtypes
from .builder import Builder, Tap, fresh_name
from .failure_snapshot import Stash
from .loop_log import LoopLog
from .probes import HIDDEN, Probe, ProbeFinder
from .redundant_checks import find_covering_writes
from .stretch import unchanged_state
from .updates import ROW_WRITERS, tap_rows, tap_update
from .usage import written_variables

EXPOSED = "exposed"
_HOST = "/device:CPU:0"
_FITS_FLOAT32 = (FLOAT32, HALF, dtypes.bfloat16.as_datatype_enum)


def loss_kind(index: int) -> str:
    return f"loss {index}"


def is_compiled(definition: Any) -> bool:
    return "_XlaMustCompile" in definition.attr and definition.attr["_XlaMustCompile"].b


def tapped_slots(node: Node) -> list[int]:
    is_dataset = has_flag(node.op, "dataset") and not gives_batch(node.op)
    return [
        slot for slot, dtype in enumerate(node.dtypes) if dtype != RESOURCE and not (is_dataset and dtype == VARIANT)
    ]


class Surroundings(NamedTuple):
    in_xla: bool = False
    in_control_flow: bool = False
    # Optionals and lists of them carry taps out of loops and branches, and XLA can compile neither.
    can_tap: bool = True


class Alarm(NamedTuple):
    """A float32 scalar that is finite while all is well."""

    kind: str
    tap: Tap


class Carried(NamedTuple):
    """The values that are added to a loop's state."""

    firsts: list[Tap]
    update: Callable[[list[str]], list[str]]


class Plan:
    """A function's taps, in the order in which its copy returns them."""

    def __init__(self, body: Body, planner: Planner, around: Surroundings, masks: Sequence[Endpoint] = ()) -> None:
        """`masks` are the arguments that hold Inf."""
        self.body, self._planner = body, planner
        self._in_xla, self._in_control_flow = around.in_xla or is_compiled(body.definition), around.in_control_flow
        self._can_tap = around.can_tap
        self.builder = Builder(body.name, body.definition)
        self.taps: list[Tap] = []
        self.alarms: list[Alarm] = []
        self.spans: dict[str, slice] = {}
        self.callees: dict[str, list[Plan]] = {}
        self.stashes: dict[str, Stash] = {}
        self.loop_logs: dict[str, LoopLog] = {}
        self.covering_writes = {} if self._in_control_flow else find_covering_writes(body)
        arguments = {(arg.name, 0): Tap(arg.name, arg.type) for arg in body.definition.signature.input_arg}
        inexact = [endpoint for endpoint, tap in arguments.items() if tap.dtype in INEXACT]
        self._finder = ProbeFinder(body, inexact, lambda name: stacks.is_gradient(body.traced_op(name)))
        self._probes = [*self._finder.probes(self._in_xla), *self._finder.beside_masks(body, masks)]
        for node in body.nodes:
            taps = self._tap(node, self.builder.nodes[node.name])
            if taps:
                self.spans[node.name] = slice(len(self.taps), len(self.taps) + len(taps))
                self.taps += taps
        self._add_alarms(arguments)
        if not self._in_control_flow:
            self._add_losses()
        self._expose(arguments)

    @property
    def dtypes(self) -> list[int]:
        return [tap.dtype for tap in self.taps]

    @property
    def results(self) -> list[Tap]:
        """What its copy returns to a plain call, after the function's own results."""
        return [*self.taps, *(alarm.tap for alarm in self.alarms)]

    def _add_alarms(self, arguments: dict[Endpoint, Tap]) -> None:
        nodes = {node.name: node for node in self.body.nodes}
        for kind, (name, slot) in dict.fromkeys(self._probes):
            node = nodes.get(name)
            tap = Tap(node.references[slot], node.dtypes[slot]) if node else arguments[name, slot]
            self.alarms.append(Alarm(kind, self.builder.sum_of_squares(tap, node.device if node else "")))
        for node in self.body.nodes:
            if self._in_xla and node.op == "Assert":
                self.alarms.append(Alarm(HIDDEN, self.builder.nan_unless(node.definition.input[0])))

    def _add_losses(self) -> None:
        """They travel with the alarms, so that reading them costs no more. In a loop they would be added up."""
        nodes = {node.name: node for node in self.body.nodes}
        for index, (scope, (name, slot)) in enumerate(self._planner.losses):
            if scope is self.body and nodes[name].dtypes[slot] in _FITS_FLOAT32:
                tap = Tap(nodes[name].references[slot], nodes[name].dtypes[slot])
                self.alarms.append(Alarm(loss_kind(index), self.builder.sum(tap, nodes[name].device)))

    def _expose(self, arguments: dict[Endpoint, Tap]) -> None:
        """Hands out the tensors that breakpoints' conditions read. They travel as alarms do."""
        if self.body.id not in self._planner.wanted:
            return
        tensors = {
            (node.name, slot): Tap(node.references[slot], node.dtypes[slot])
            for node in self.body.nodes
            for slot in tapped_slots(node)
        }
        tensors.update(arguments)
        # A loop has many values for each, and one more result could change how XLA rounds the others.
        can_expose = not self._in_control_flow and not self._in_xla
        kinds = {it: EXPOSED + fresh_name("") for it in self._planner.wanted[self.body.id] if it in tensors}
        self.alarms += [Alarm(kind, tensors[endpoint]) for endpoint, kind in kinds.items() if can_expose]
        self._planner.exposed[self.body.id].append(kinds if can_expose else {})

    def _total(self, kind: str, *more: Tap) -> Tap:
        return self.builder.total([*more, *(alarm.tap for alarm in self.alarms if alarm.kind == kind)])

    def finish(self, results: Sequence[Tap]) -> str:
        for tap in results:
            self.builder.add_result(tap)
        return self._planner.register(self.builder)

    def _tap(self, node: Node, copy: Any) -> list[Tap]:
        if node.op == REDUCE and node.partner is not None:
            return []
        if node.op in CALLS:
            return self._tap_call(node, copy)
        if node.callees():
            return self._tap_branches(node, copy) if node.op in BRANCHES else self._tap_loop(node, copy)
        if writes_variable(node.op) and not self._in_xla and not self._in_control_flow:
            if node.op in ROW_WRITERS:
                return tap_rows(node, self.builder)
            return tap_update(self.body, node, self.builder, is_tested=node.name not in self.covering_writes)
        if not self._can_tap:
            return []
        # XLA's stateless random ops give other numbers than the ordinary kernels.
        if not node.is_unrepeatable and not (self._in_xla and has_flag(node.op, "randomFromSeed")):
            return []
        taps = [Tap(node.references[slot], node.dtypes[slot]) for slot in tapped_slots(node)]
        if gives_batch(node.op) and not self._in_control_flow and not self._in_xla:
            self._stash(node, taps)
        return taps

    def _plan_callees(self, node: Node) -> list[Plan]:
        in_xla, is_call = self._in_xla or is_compiled(node.definition), node.op in CALLS
        around = Surroundings(in_xla, self._in_control_flow or not is_call, self._can_tap and (is_call or not in_xla))
        bodies = [self._planner.library.body(callee.name) for callee in node.callees()]
        self.callees[node.name] = [type(self)(body, self._planner, around) for body in bodies]
        return self.callees[node.name]

    def _tap_call(self, node: Node, copy: Any) -> list[Tap]:
        (plan,) = self._plan_callees(node)
        if not plan.results:
            return []
        copy.attr["f"].func.name = plan.finish(plan.results)
        added = self._widen(node, copy, "Tout", [tap.dtype for tap in plan.results])
        return self._take_alarms([alarm.kind for alarm in plan.alarms], added)

    def _take_alarms(self, kinds: Sequence[str], added: list[Tap]) -> list[Tap]:
        """The last of a node's added outputs are alarms. Returns the others."""
        count = len(added) - len(kinds)
        self.alarms += map(Alarm, kinds, added[count:])
        return added[:count]

    def _tap_branches(self, node: Node, copy: Any) -> list[Tap]:
        plans = self._plan_callees(node)
        kinds, has_taps = sorted({alarm.kind for plan in plans for alarm in plan.alarms}), any(it.taps for it in plans)
        if not kinds and not has_taps:
            return []
        for callee, plan in zip(Node(copy, node.op_def).callees(), plans):
            packed = [plan.builder.pack(plan.taps)] if has_taps else []
            callee.name = plan.finish([*packed, *map(plan._total, kinds)])
        return self._take_alarms(kinds, self._widen(node, copy, "Tout", [VARIANT] * has_taps + [FLOAT32] * len(kinds)))

    def _tap_loop(self, node: Node, copy: Any) -> list[Tap]:
        """The loop carries more values: its log, if it has taps, and the sums of its alarms."""
        *condition, plan = self._plan_callees(node)
        position = node.state_count
        if node.op in DATASET_LOOPS:
            batch = plan.body.definition.signature.input_arg[position : -len(node.attr("Targuments").list.type) or None]
            plan.spans[""] = slice(len(plan.taps), len(plan.taps) + len(batch))
            plan.taps += [Tap(arg.name, arg.type) for arg in batch]
        for tested in condition:
            # A NaN that ends the loop is still in its state.
            used = {name for each in tested.body.nodes for name, _ in each.inputs} if tested.alarms else set()
            ends = [(node.name, slot) for slot, name in enumerate(tested.body.arguments) if name in used]
            self._probes += [Probe(HIDDEN, endpoint) for endpoint in self._finder.unsure(ends)]
        kinds = sorted({alarm.kind for alarm in plan.alarms})
        if not kinds and not plan.taps:
            return []
        firsts, update = carried = self._carried(node, plan, kinds)
        if node.partner is not None:
            added = self._carry_through_scan(node.partner, plan, carried)
            copy.attr["f"].func.name = plan.finish([])
            return self._take_alarms(kinds, added)
        places, dtypes = range(position, position + len(firsts)), [first.dtype for first in firsts]
        given = [plan.builder.add_argument(place, dtype) for place, dtype in zip(places, dtypes)]
        results = list(map(Tap, update(given), dtypes))
        copy.attr["body" if node.op in LOOPS else "f"].func.name = plan.finish(results)
        for unchanged in condition:
            builder = Builder(unchanged.body.name, unchanged.body.definition)
            for place, dtype in zip(places, dtypes):
                builder.add_argument(place, dtype)
            copy.attr["cond"].func.name = self._planner.register(builder)
        for place, first in zip(places, firsts):
            copy.input.insert(place + (node.op == REDUCE), first.reference)
        if node.op == REDUCE:
            copy.attr["Tstate"].list.type.extend(dtypes)
            if "_read_only_resource_inputs" in copy.attr:
                del copy.attr["_read_only_resource_inputs"]
        return self._take_alarms(kinds, self._widen(node, copy, "T" if node.op in LOOPS else "output_types", dtypes))

    def _carried(self, node: Node, plan: Plan, kinds: Sequence[str]) -> Carried:
        def add_alarms(totals: list[str]) -> list[str]:
            return [plan._total(kind, Tap(total, FLOAT32)).reference for kind, total in zip(kinds, totals)]

        zeros = [self.builder.total([]) for _ in kinds]
        if not plan.taps:
            return Carried(zeros, add_alarms)
        body, inner = plan.body, plan.builder
        results = zip(body.definition.signature.output_arg[: node.state_count], unchanged_state(body))
        state = {at: Tap(body.definition.ret[it.name], it.type) for at, (it, same) in enumerate(results) if not same}
        variables = written_variables(self._planner.library, [it.body for it in self.callees[node.name]])
        log = self.loop_logs[node.name] = LoopLog(body, state, variables, len(kinds))

        def update(given: list[str]) -> list[str]:
            # What goes into a TensorArray may be in no other tensor of the state.
            items = [
                inner.sum_of_squares(Tap(each.definition.input[2], each.attr("element_dtype").type), each.device)
                for each in body.nodes
                if each.op == "TensorListSetItem" and each.attr("element_dtype").type in INEXACT
            ]
            stored, totals = inner.total([Tap(given[2], FLOAT32), *items]), add_alarms(given[3:])
            alarms = [Tap(total, FLOAT32) for total in totals]
            lists, functions = log.append(inner, given[:2], plan.taps, alarms, stored)
            for function in functions:
                self._planner.register(function)
            return [*lists, stored.reference, *totals]

        return Carried([*log.begin(self.builder), self.builder.total([]), *zeros], update)

    def _carry_through_scan(self, reduction: Node, plan: Plan, carried: Carried) -> list[Tap]:
        """A scan's state never comes out, so the values are kept in variables of ours."""
        inner, outer = plan.builder, self.builder
        variables = [(fresh_name("carried"), first.dtype) for first in carried.firsts]
        handles = [(inner.variable(name, _HOST, dtype), dtype) for name, dtype in variables]
        given = [inner.add("ReadVariableOp", [handle], dtype=dtype) + ":value:0" for handle, dtype in handles]
        for (handle, dtype), updated in zip(handles, carried.update(given)):
            inner.keep(inner.add("AssignVariableOp", [handle, updated], dtype=dtype))
        finals = []
        for (name, dtype), (first, _) in zip(variables, carried.firsts):
            handle = outer.variable(name, _HOST, dtype)
            outer.nodes[reduction.name].input.append("^" + outer.add("AssignVariableOp", [handle, first], dtype=dtype))
            read = outer.add("ReadVariableOp", [handle, f"^{reduction.name}"], dtype=dtype)
            finals.append(Tap(f"{read}:value:0", dtype))
        return finals

    def _widen(self, node: Node, copy: Any, types_attr: str, added: Sequence[int]) -> list[Tap]:
        copy.attr[types_attr].list.type.extend(added)
        copy.ClearField("experimental_type")
        for name in ("output_shapes", "_output_shapes"):
            if name in copy.attr and (copy.attr[name].list.shape or node.op == REDUCE):
                for _ in added:
                    copy.attr[name].list.shape.add(unknown_rank=node.op in CALLS)
        output = node.op_def.output_arg[0].name
        return [Tap(f"{node.name}:{output}:{len(node.dtypes) + index}", dtype) for index, dtype in enumerate(added)]

    def _stash(self, node: Node, taps: Sequence[Tap]) -> None:
        """
        The batch's consumers do not wait for it. Where a gradient does not need the forward pass, TensorFlow lets a
        variable's update race with its read, and holding the forward pass back would change who wins.
        """
        stash = self.stashes[node.name] = Stash(self.builder, taps, _HOST)
        self.builder.keep(stash.store)
        self._planner.stashes.append(stash)


class Planner:
    def __init__(
        self, library: Library, losses: Sequence[tuple[Scope, Endpoint]], wanted: dict[int, list[Endpoint]]
    ) -> None:
        """`wanted` has tensors to hand out, by scope."""
        self.library, self.losses, self.wanted = library, losses, wanted
        # For each call of such a scope, the kind of alarm under which each tensor comes.
        self.exposed: dict[int, list[dict[Endpoint, str]]] = collections.defaultdict(list)
        # Callees come before their callers.
        self.definitions: list[Any] = []
        self.stashes: list[Stash] = []

    def register(self, builder: Builder) -> str:
        self.definitions.append(builder.definition)
        return builder.name
