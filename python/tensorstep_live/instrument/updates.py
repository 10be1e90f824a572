"""
Keeps a large variable's old value without copying it. TensorFlow copies a variable that is updated in place while its
old value is held, and that would be most of what the debugger costs.
"""

from __future__ import annotations

from ..model.bodies import Body, Node
from ..model.values import FLOAT32, INEXACT
from .builder import AS_IT_IS, Builder, Tap

ROW_WRITERS = {f"ResourceScatter{kind}" for kind in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Update")}

_ARITHMETIC = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}
# Below this many elements, a copy costs less than the ops that avoid it.
LARGE = 16_384


def tap_rows(node: Node, builder: Builder) -> list[Tap]:
    """The rows' indices, the rows before, and a sum of squares that is not finite if the rows after are not."""
    copy, dtype = builder.nodes[node.name], node.attr("dtype").type
    handle, indices, updates, *controls = copy.input
    types = {"dtype": dtype, "Tindices": node.attr("Tindices").type}
    before = builder.add("ResourceGather", [handle, indices, *controls], copy.device, **types)
    copy.input.append(f"^{before}")
    if dtype == FLOAT32 and node.op not in ("ResourceScatterMul", "ResourceScatterDiv"):
        # Numbers whose squares are finite are far too small for their sum to overflow. That spares a second gather.
        tested = [f"{before}:output:0", updates]
    else:
        tested = [builder.add("ResourceGather", [handle, indices, f"^{node.name}"], copy.device, **types) + ":output:0"]
    sums = [builder.sum_of_squares(Tap(rows, dtype), copy.device) for rows in tested if dtype in INEXACT]
    return [Tap(indices, types["Tindices"]), Tap(f"{before}:output:0", dtype), builder.total(sums)]


def tap_update(body: Body, node: Node, builder: Builder, is_tested: bool) -> list[Tap]:
    """
    Turns `v += change` into `v = v + change`, whose sum takes over the memory of `change`. If it does, and the sum is
    to be tested, it returns its sum of squares.
    """
    if not _can_be_turned(body, node):
        return []
    copy = builder.nodes[node.name]
    handle, change, *controls = copy.input
    # The variable is read as late as the update would have read it.
    ready = builder.arrival(Tap(change, FLOAT32), copy.device)
    old = builder.add("ReadVariableOp", [handle, f"^{ready}", *controls], copy.device, dtype=FLOAT32) + ":value:0"
    new = builder.add(_ARITHMETIC[node.op], [old, f"{ready}:output:0"], copy.device, T=FLOAT32, **AS_IT_IS) + ":z:0"
    copy.op, copy.input[1] = "AssignVariableOp", new
    return [builder.sum_of_squares(Tap(new, FLOAT32), copy.device)] if is_tested else []


def _can_be_turned(body: Body, node: Node) -> bool:
    update = body.traced_op(node.name)
    if node.op not in _ARITHMETIC or node.attr("dtype").type != FLOAT32 or update is None:
        return False
    handle, change = update.inputs
    # TensorFlow copies a variable at each read and write once rows of it have been picked.
    if any(op.type.startswith("Resource") for op in handle.consumers()):
        return False
    # `+=` is atomic, which a shared accumulator relies on. A function that reads the variable first cannot.
    reads = [op for op in update.control_inputs if op.type == "ReadVariableOp" and op.inputs[0] is handle]
    # A sum would broadcast where the update fails.
    is_same_shape = bool(reads) and change.shape.is_fully_defined() and change.shape == reads[0].outputs[0].shape
    return is_same_shape and change.shape.num_elements() >= LARGE
