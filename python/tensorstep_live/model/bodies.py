"""Functions and graphs as lists of nodes, in an order in which they can run."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Iterable, Sequence, Tuple

from ..tf_internals import EagerTensor, op_def_registry
from . import stacks
from .op_traits import is_unrepeatable
from .stacks import CreationSite

Endpoint = Tuple[str, int]

CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
LOOPS = {"While", "StatelessWhile"}
# Of `for batch in dataset`, AutoGraph makes a scan that holds the body, and a reduction that drives the scan.
SCAN, REDUCE = "ScanDataset", "ReduceDataset"
DATASET_LOOPS = {SCAN, REDUCE}

_scope_ids = itertools.count()


@functools.lru_cache(maxsize=4096)
def op_def_of(op: str) -> Any:
    if hasattr(op_def_registry, "get"):
        return op_def_registry.get(op)
    return op_def_registry.get_registered_ops().get(op)


def mark_as_losses(targets: Iterable[Any]) -> None:
    """What a script differentiates is taken to be its loss."""
    for target in targets:
        if not isinstance(target, EagerTensor) and hasattr(target, "value_index"):
            target.op._tensorstep_is_loss = True


class Node:
    def __init__(self, definition: Any, op_def: Any) -> None:
        self.definition, self.op_def = definition, op_def
        self.name: str = definition.name
        self.op: str = definition.op
        self.device: str = definition.device
        self.inputs: list[Endpoint] = []
        # Links such a scan and its reduction, both ways.
        self.partner: Node | None = None
        self.controls = [name[1:] for name in definition.input if name.startswith("^")]
        # Each output's dtype, and how a function's text spells it.
        self.dtypes: list[int] = []
        self.references: list[str] = []
        for arg in op_def.output_arg:
            for index, dtype in enumerate(self._dtypes_of(arg)):
                self.dtypes.append(dtype)
                self.references.append(f"{self.name}:{arg.name}:{index}")

    def attr(self, name: str) -> Any:
        if name in self.definition.attr:
            return self.definition.attr[name]
        return next(attr.default_value for attr in self.op_def.attr if attr.name == name)

    def _dtypes_of(self, arg: Any) -> list[int]:
        if arg.type_list_attr:
            return list(self.attr(arg.type_list_attr).list.type)
        dtype = self.attr(arg.type_attr).type if arg.type_attr else arg.type
        return [dtype] * (self.attr(arg.number_attr).i if arg.number_attr else 1)

    def callees(self) -> list[Any]:
        """The `NameAttrList`s of the functions that a replay goes into."""
        if self.op in CALLS or self.op == (SCAN if self.partner else REDUCE):
            return [self.attr("f").func]
        if self.op in LOOPS:
            return [self.attr("cond").func, self.attr("body").func]
        if self.op in ("If", "StatelessIf"):
            return [self.attr("else_branch").func, self.attr("then_branch").func]
        return list(self.attr("branches").list.func) if self.op in BRANCHES else []

    @property
    def state_count(self) -> int:
        """How many values a loop carries."""
        return len(self.attr("Tstate").list.type) if self.op in DATASET_LOOPS else len(self.dtypes)

    @property
    def is_unrepeatable(self) -> bool:
        """Whether running it again would give another result, or have an effect. A replay never does."""
        return not self.callees() and is_unrepeatable(self.op, self.op_def.is_stateful)


def in_running_order(nodes: dict[str, Node], roots: Iterable[str]) -> list[Node]:
    """The nodes that the roots need. They keep the order in which they were made, as far as their edges allow."""

    def needs(name: str) -> list[str]:
        return [other for other in (*(source for source, _ in nodes[name].inputs), *nodes[name].controls)]

    needed, pending = set(), list(roots)
    while pending:
        name = pending.pop()
        if name in nodes and name not in needed:
            needed.add(name)
            pending += needs(name)
    order: list[Node] = []
    entered = set()
    stack = [(name, False) for name in reversed(list(nodes)) if name in needed]
    while stack:
        name, is_ready = stack.pop()
        if is_ready:
            order.append(nodes[name])
        elif name in nodes and name not in entered:
            entered.add(name)
            stack += [(name, True), *((other, False) for other in reversed(needs(name)))]
    return order


class Scope:
    """Nodes that are announced to the debugger together."""

    # For a single node, the Python that made it, where that is known exactly, and the name that this is given.
    expression: str | None = None
    target: str | None = None

    def __init__(self, function: str | None, site_of: Callable[[str], CreationSite]) -> None:
        self.id = next(_scope_ids)
        self.function, self.site_of = function, site_of
        self.arguments: Sequence[str] = ()
        self.nodes: list[Node] = []
        # A node's op in the graph that it was traced in, or None.
        self.traced_op: Callable[[str], Any] = lambda _: None
        self._ops: dict[str, str] = {}

    def is_loss(self, name: str) -> bool:
        return hasattr(self.traced_op(name), "_tensorstep_is_loss")

    def op_of(self, name: str) -> str:
        self._ops = self._ops or {node.name: node.op for node in self.nodes}
        return self._ops.get(name, "Placeholder")


class Body(Scope):
    """A FunctionDef, with its edges resolved."""

    def __init__(
        self,
        definition: Any,
        traced_op: Callable[[str], Any],
        site_of: Callable[[str], CreationSite],
        find: Callable[[str], Body],
    ) -> None:
        super().__init__(definition.signature.name, site_of)
        self.definition = definition
        self.traced_op = traced_op
        self.name: str = definition.signature.name
        self.arguments = [arg.name for arg in definition.signature.input_arg]
        nodes = {
            node.name: Node(node, op_def_of(node.op) or find(node.op).definition.signature)
            for node in definition.node_def
        }
        endpoints = {name: (name, 0) for name in self.arguments}
        for node in nodes.values():
            endpoints.update({reference: (node.name, slot) for slot, reference in enumerate(node.references)})
        for node in nodes.values():
            node.inputs = [endpoints[name] for name in node.definition.input if not name.startswith("^")]
        for node in nodes.values():
            source = nodes.get(node.inputs[0][0]) if node.op == REDUCE else None
            while source is not None and source.op in ("TakeWhileDataset", "OptionsDataset", "Identity"):
                source = nodes.get(source.inputs[0][0])
            if source is not None and source.op == SCAN and not source.attr("use_default_device").b:
                node.partner, source.partner = source, node
        self.results = [endpoints[definition.ret[arg.name]] for arg in definition.signature.output_arg]
        self.nodes = in_running_order(nodes, [*(name for name, _ in self.results), *definition.control_ret.values()])
        self._spent_after: list[list[Endpoint]] = []

    @property
    def spent_after(self) -> list[list[Endpoint]]:
        """For each node, the tensors that nothing after it needs."""
        if not self._spent_after:
            needed = set(self.results)
            for node in reversed(self.nodes):
                touched = {*node.inputs, *((node.name, slot) for slot in range(len(node.dtypes)))}
                self._spent_after.append(list(touched - needed))
                needed |= touched
            self._spent_after.reverse()
        return self._spent_after


class Library:
    """Functions by name. `lookup` gives a FunctionDef, and a weak reference to the graph that it was traced in."""

    def __init__(self, lookup: Callable[[str], tuple[Any, Callable[[], Any]]]) -> None:
        self._lookup = lookup
        self._bodies: dict[str, Body] = {}

    def body(self, name: str, caller: Callable[[], CreationSite] = lambda: CreationSite(())) -> Body:
        """Nodes with no stack of their own get the caller's."""
        if name not in self._bodies:
            definition, graph = self._lookup(name)

            def traced_op(node: str) -> Any:
                try:
                    return graph().get_operation_by_name(node)
                except (KeyError, ValueError, AttributeError):
                    return None

            def site_of(node: str) -> CreationSite:
                site = stacks.site_of(traced_op(node))
                return site if site and site.stack else caller()

            body = self._bodies[name] = Body(definition, traced_op, site_of, self.body)
            self.include_callees(body)
        return self._bodies[name]

    def include_callees(self, scope: Scope) -> None:
        for node in scope.nodes:
            for callee in node.callees():
                self.body(callee.name, lambda name=node.name: scope.site_of(name))  # type: ignore[misc]

    def reached_from(self, node: Node) -> list[Body]:
        """Its callees, and theirs."""
        found = [self.body(callee.name) for callee in node.callees()]
        for body in found:
            inner = (self.body(callee.name) for each in body.nodes for callee in each.callees())
            found += [callee for callee in dict.fromkeys(inner) if callee not in found]
        return found

    @property
    def bodies(self) -> list[Body]:
        return list(self._bodies.values())
