"""
Keeps a large variable's old value without copying it, under XLA. XLA updates a variable in its own memory, so it first
copies one whose old value is held. Instead, the compiled function returns the new value, and its caller stores that.
"""

from __future__ import annotations

from typing import Any, Collection, Sequence

from ..model.bodies import CALLS
from ..model.values import FLOAT32
from .builder import Builder, Tap
from .taps import Planner, is_compiled


def move_writes_out(caller: Builder, handles: Collection[str], planner: Planner) -> bool:
    """`handles` are the caller's arguments that stand for large float32 variables. Says whether it changed."""
    has_changed = False
    for call in [node for node in caller.nodes.values() if node.op in CALLS]:
        places = _written_inputs(call, handles)
        if not places:
            continue
        name = call.attr["f"].func.name
        copies = (it for it in planner.definitions if it.signature.name == name)
        callee = Builder(name, next(copies, None) or planner.library.body(name).definition)
        arguments = [callee.definition.signature.input_arg[place].name for place in places]
        if is_compiled(call) or is_compiled(callee.definition):
            _return_instead(callee, arguments)
            _store_results(caller, call, [call.input[place] for place in places])
        elif not move_writes_out(callee, arguments, planner):
            continue
        call.attr["f"].func.name, has_changed = planner.register(callee), True
    return has_changed


def _written_inputs(call: Any, handles: Collection[str]) -> list[int]:
    inputs = list(call.input)
    only_read = call.attr["_read_only_resource_inputs"].list.i if "_read_only_resource_inputs" in call.attr else ()
    return [
        place for place, it in enumerate(inputs) if it in handles and place not in only_read and inputs.count(it) == 1
    ]


def _return_instead(compiled: Builder, handles: Sequence[str]) -> None:
    """XLA takes a variable that ends with its first value to be unchanged."""
    # A write may also go through a copy of the handle, but each comes before one of the function's effects.
    effects = [f"^{name}" for name in compiled.definition.control_ret.values()]
    for handle in handles:
        users = [node for node in compiled.nodes.values() if handle in node.input]
        old = compiled.add("ReadVariableOp", [handle], dtype=FLOAT32)
        for node in users:
            node.input.append(f"^{old}")
        ends = dict.fromkeys([*(f"^{node.name}" for node in users), *effects])
        new = compiled.add("ReadVariableOp", [handle, *ends], dtype=FLOAT32)
        compiled.keep(compiled.add("AssignVariableOp", [handle, f"{old}:value:0", f"^{new}"], dtype=FLOAT32))
        compiled.add_result(Tap(f"{new}:value:0", FLOAT32))


def _store_results(caller: Builder, call: Any, handles: Sequence[str]) -> None:
    waiting = [node for node in caller.nodes.values() if f"^{call.name}" in node.input]
    call.ClearField("experimental_type")
    for handle in handles:
        types = call.attr["Tout"].list.type
        store = caller.add("AssignVariableOp", [handle, f"{call.name}:output:{len(types)}"], dtype=FLOAT32)
        types.append(FLOAT32)
        if "_output_shapes" in call.attr:
            call.attr["_output_shapes"].list.shape.add(unknown_rank=True)
        caller.keep(store)
        for node in waiting:
            node.input.append(f"^{store}")
