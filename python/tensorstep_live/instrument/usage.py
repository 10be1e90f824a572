"""Which variables a function reads and writes, also in the functions that it calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

from ..model.bodies import BRANCHES, DATASET_LOOPS, LOOPS, Body, Library
from ..model.op_traits import reads_variable, traits_of, writes_variable
from ..model.values import INT64, RESOURCE
from .updates import ROW_WRITERS

if TYPE_CHECKING:
    from .taps import Plan


class Usage:
    """What a function does with a variable that it is given."""

    def __init__(self) -> None:
        self.dtype: int | None = None
        self.write_count = 0
        # Where the taps of each write begin, for those that `tap_rows` and `tap_update` gave some.
        self.row_taps: list[int] = []
        self.sum_taps: list[int] = []
        # A variable that a write of this one is sure to pass Inf and NaN on to.
        self.covered_by: Usage | None = None

    @property
    def is_covered(self) -> bool:
        """A second write of either could undo what the first did."""
        return self.covered_by is not None and self.write_count == self.covered_by.write_count == 1


def find_usages(library: Library, plan: Plan) -> dict[int, Usage]:
    """By the position of the argument that is the variable's handle."""
    usages = [Usage() if arg.type == RESOURCE else None for arg in plan.body.definition.signature.input_arg]
    _follow(library, plan.body, plan, usages, 0)
    return {index: usage for index, usage in enumerate(usages) if usage and usage.dtype}


def written_variables(library: Library, bodies: Sequence[Body]) -> dict[int, int]:
    """Their dtypes, by the position of the argument. The bodies take the same arguments, as those of a loop do."""
    usages = [Usage() if arg.type == RESOURCE else None for arg in bodies[0].definition.signature.input_arg]
    for body in bodies:
        _follow(library, body, None, usages, 0)
    return {index: usage.dtype for index, usage in enumerate(usages) if usage and usage.dtype and usage.write_count}


def _follow(
    library: Library, body: Body, plan: Plan | None, given: Sequence[Usage | None], first_tap: int
) -> list[Any]:
    """Follows handles through a function, and returns those that it hands back."""
    held = {(name, 0): usage for name, usage in zip(body.arguments, given)}
    for node in body.nodes:
        inputs = [held.get(endpoint) for endpoint in node.inputs]
        if not any(inputs):
            continue
        span = plan.spans.get(node.name) if plan else None
        outputs: Sequence[Usage | None] = inputs if node.op in ("Identity", "IdentityN") or node.op in LOOPS else []
        for index, callee in enumerate(node.callees()):
            inner = library.body(callee.name)
            passed = inputs[1:] if node.op in BRANCHES else inputs
            if node.op in DATASET_LOOPS:
                captured = inputs[1 + node.state_count :]
                passed = [*[None] * (len(inner.arguments) - len(captured)), *captured]
            inner_plan = plan.callees[node.name][index] if plan and node.name in plan.callees else None
            results = _follow(library, inner, inner_plan, passed, first_tap + (span.start if span else 0))
            outputs = outputs or results
        held.update({(node.name, slot): usage for slot, usage in enumerate(outputs)})
        if reads_variable(node.op) or writes_variable(node.op):
            attrs = node.definition.attr
            for usage in filter(None, inputs):
                if traits_of(node.op).variable == "advances":
                    usage.dtype = usage.dtype or INT64
                elif "dtype" in attrs or "T" in attrs:
                    usage.dtype = attrs["dtype" if "dtype" in attrs else "T"].type
                usage.write_count += writes_variable(node.op)
                if plan and node.name in plan.covering_writes:
                    usage.covered_by = held.get(plan.covering_writes[node.name].inputs[0]) or Usage()
                if span:
                    (usage.row_taps if node.op in ROW_WRITERS else usage.sum_taps).append(first_tap + span.start)
    return [held.get(endpoint) for endpoint in body.results]
