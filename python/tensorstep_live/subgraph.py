"""What a Session run with certain fetches and feeds executes, reads and writes."""

from __future__ import annotations

import weakref
from typing import Any, Sequence

from . import stacks
from .bodies import Endpoint, Library, Node, Scope, in_running_order, writes_variable
from .dataflow import REF_VARIABLES, is_emulated, written_refs
from .runs import ShownInf
from .taps import tapped_slots
from .values import RESOURCE, VARIANT

_PASSES_HANDLE = {"Identity", "Enter", "RefEnter", "Switch", "RefSwitch", "RefIdentity"}


def endpoint_of(tensor: Any) -> Endpoint:
    return tensor.op.name, tensor.value_index


def _variable_behind(tensor: Any) -> Any:
    op = tensor.op
    while op.type in _PASSES_HANDLE or written_refs(op.type, op.op_def):
        op = op.inputs[0].op
    return op if op.type in REF_VARIABLES or op.type == "VarHandleOp" else None


def _reader_of(variable: Any) -> Any:
    """A tensor that can be fetched, with no effect, for the variable's value."""
    if variable.type in REF_VARIABLES:
        return variable.outputs[0]
    reads = [op for op in variable.outputs[0].consumers() if op.type == "ReadVariableOp" and not op.control_inputs]
    return min(reads, key=lambda op: op._id).outputs[0] if reads else None


class Subgraph(Scope):
    """The part of a graph that a run with certain fetches and feeds needs."""

    def __init__(self, graph: Any, roots: Sequence[Any], fed: frozenset[Endpoint]) -> None:
        stack, graph_reference = stacks.current_stack(), weakref.ref(graph)
        super().__init__(
            None,
            lambda name: stacks.origin_of(graph_reference().get_operation_by_name(name)) or stacks.Origin(stack),  # type: ignore[union-attr]
        )
        ops, pending = {}, list(roots)
        fed_nodes = {name for name, _ in fed}
        while pending:
            op = pending.pop()
            if op.name not in ops:
                ops[op.name] = op
                if op.name not in fed_nodes:
                    pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
        nodes = {}
        for op in sorted(ops.values(), key=lambda op: op._id):
            node = nodes[op.name] = Node(op.node_def, op.op_def)
            if op.name in fed_nodes:
                node.controls = []
            else:
                node.inputs = [endpoint_of(tensor) for tensor in op.inputs]
        self.nodes = in_running_order(nodes, nodes)

        def lookup(name: str) -> tuple[Any, Any]:
            function = graph._get_function(name)
            traced = getattr(function, "_cached_graph", None)
            return function.definition, lambda: traced

        self.library = Library(lookup)
        self.library.include_callees(self)

        variables = [op for op in ops.values() if op.type in REF_VARIABLES or op.type == "VarHandleOp"]
        self.readers = {op.name: _reader_of(op) for op in variables if _reader_of(op) is not None}
        written, self.taps = set(), {}
        for node in self.nodes:
            op = ops[node.name]
            if node.name in fed_nodes:
                continue
            if writes_variable(node.op) or node.callees():
                handles = [tensor for tensor in op.inputs if tensor.dtype.as_datatype_enum == RESOURCE]
            else:
                handles = [op.inputs[index] for index in written_refs(node.op, node.op_def)]
            written |= {variable.name for variable in map(_variable_behind, handles) if variable is not None}
            outputs = [op.outputs[slot] for slot in tapped_slots(node)]
            can_be_fetched = op._get_control_flow_context() is None and graph.is_fetchable(op)
            is_plain = all(t.dtype.as_datatype_enum != VARIANT and not t.dtype._is_ref_dtype for t in outputs)
            if node.is_unrepeatable and not is_emulated(node) and outputs and can_be_fetched and is_plain:
                self.taps[node.name] = outputs
        self.written = {name: reader for name, reader in self.readers.items() if name in written}
        # One that only fills variables, such as the initializer, is not counted as a run.
        self.is_setup = (
            not fed
            and all(root.type in ("Assign", "AssignVariableOp") or root.type == "NoOp" for root in roots)
            and not any("Apply" in node.op or node.op.startswith(("AssignAdd", "AssignSub")) for node in self.nodes)
        )
        self.shown = ShownInf()
