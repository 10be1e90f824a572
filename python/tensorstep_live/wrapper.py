"""The function that is called in place of the script's. It records what a replay needs, and tests the results."""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.eager import context

from . import kernels
from .bodies import BRANCHES, DATASET_LOOPS, LOOPS, Body, Library, reads_variable, writes_variable
from .builder import Builder, Tap
from .taps import Plan, Planner, is_compiled
from .updates import ROW_WRITERS
from .values import INEXACT, INT64, RESOURCE

_KEPT_ATTRIBUTES = ("_input_shapes", "_construction_context")


class Usage:
    """What a function does with a variable that it is given."""

    def __init__(self) -> None:
        self.dtype: int | None = None
        self.write_count = 0
        # Where the taps of each write begin, for those that `tap_rows` and `tap_update` gave some.
        self.row_taps: list[int] = []
        self.update_taps: list[int] = []
        # A variable that a write of this one is sure to pass Inf and NaN on to.
        self.heir: Usage | None = None

    @property
    def is_told_by_taps(self) -> bool:
        """Whether they give its old value."""
        return self.write_count in (len(self.row_taps), len(self.update_taps))

    @property
    def is_told_by_heir(self) -> bool:
        """A second write of either could undo what the first did."""
        return self.heir is not None and self.write_count == self.heir.write_count == 1


def _find_usage(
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
            inner_plan = plan.callees[node.name][index] if plan and span else None
            results = _find_usage(library, inner, inner_plan, passed, first_tap + (span.start if span else 0))
            outputs = outputs or results
        held.update({(node.name, slot): usage for slot, usage in enumerate(outputs)})
        if reads_variable(node.op) or writes_variable(node.op):
            attrs = node.definition.attr
            for usage in filter(None, inputs):
                if node.op.startswith(("Rng", "Stateful")):
                    usage.dtype = usage.dtype or INT64
                elif "dtype" in attrs or "T" in attrs:
                    usage.dtype = attrs["dtype" if "dtype" in attrs else "T"].type
                usage.write_count += writes_variable(node.op)
                if plan and node.name in plan.heirs:
                    usage.heir = held.get(plan.heirs[node.name].inputs[0]) or Usage()
                if span:
                    (usage.row_taps if node.op in ROW_WRITERS else usage.update_taps).append(first_tap + span.start)
    return [held.get(endpoint) for endpoint in body.results]


class Wrapper:
    """It returns the function's results, the taps, variables' old values, and a sum that is finite if all is well."""

    def __init__(self, library: Library, body: Body, arguments: Sequence[Any]) -> None:
        self.library, self.body = library, body
        planner = Planner(library)
        self.plan = Plan(body, planner, in_xla=False, in_control_flow=False)
        signature = body.definition.signature
        usages = [Usage() if arg.type == RESOURCE else None for arg in signature.input_arg]
        _find_usage(library, body, self.plan, usages, 0)
        self.variables = {index: usage for index, usage in enumerate(usages) if usage and usage.dtype}
        self.uninitialized = {index for index in self.variables if not kernels.is_initialized(arguments[index])}
        self.written = [i for i, usage in self.variables.items() if usage.write_count and i not in self.uninitialized]
        self.saved = [index for index in self.written if not self.variables[index].is_told_by_taps]
        # The batch is tested too, since a fused Relu can turn its NaN into 0.
        spans = [self.plan.spans[name] for name in self.plan.stashes]
        self.batch_taps = [index for span in spans for index in range(span.start, span.stop)]
        self.output_count = len(signature.output_arg)
        self.result_count = self.output_count + len(self.plan.taps) + len(self.saved) + 1
        self.name = planner.register(self._build(arguments)).encode()
        self._definitions = [definition.signature.name for definition in planner.definitions]
        for definition in planner.definitions:
            context.context().add_function_def(definition)

    def release(self) -> None:
        for name in self._definitions:
            context.context().remove_function(name)

    def _build(self, arguments: Sequence[Any]) -> Builder:
        original, names = self.body.definition, self.body.arguments
        builder = Builder(self.body.name)
        definition = builder.definition
        definition.signature.input_arg.extend(original.signature.input_arg)
        definition.signature.is_distributed_communication = original.signature.is_distributed_communication
        for index in original.arg_attr:
            definition.arg_attr[index].CopyFrom(original.arg_attr[index])
        definition.resource_arg_unique_id.update(original.resource_arg_unique_id)
        for name in _KEPT_ATTRIBUTES:
            if name in original.attr:
                definition.attr[name].CopyFrom(original.attr[name])

        def read(index: int, *after: str) -> Tap:
            dtype = self.variables[index].dtype or 0
            return Tap(builder.add("ReadVariableOp", [names[index], *after], dtype=dtype) + ":value:0", dtype)

        before = [read(index) for index in self.saved]
        types = [*(arg.type for arg in original.signature.output_arg), *self.plan.dtypes]
        callee = self.plan.finish(self.plan.taps) if self.plan.taps else self.body.name
        call = builder.add(
            "StatefulPartitionedCall",
            [*names, *("^" + tap.reference.partition(":")[0] for tap in before)],
            Tin=[arg.type for arg in original.signature.input_arg],
            Tout=types,
            f=attr_value_pb2.AttrValue(func={"name": callee}),
            config_proto=attr_value_pb2.AttrValue(s=context.context().function_call_options.config_proto_serialized),
        )
        if is_compiled(original):
            builder.nodes[call].attr["_XlaMustCompile"].b = True
        builder.keep(call)
        results = [Tap(f"{call}:output:{index}", dtype) for index, dtype in enumerate(types)]

        tapped = results[self.output_count :]
        tested = [(tap, "") for tap in (*results[: self.output_count], *(tapped[index] for index in self.batch_taps))]
        sums = []
        for index in self.written:
            usage, device = self.variables[index], arguments[index].device
            if usage.dtype not in INEXACT or (usage.is_told_by_heir and not self.uninitialized):
                continue
            if index in self.saved or usage.heir:
                tested.append((read(index, f"^{call}"), device))
            else:
                tested += [(tapped[first + 2], device) for first in usage.row_taps]
                sums += [tapped[first + 1] for first in usage.update_taps]
        sums += [builder.sum_of_squares(tap, device) for tap, device in tested if tap.dtype in INEXACT]
        for tap in (*results, *before, builder.total(sums)):
            builder.add_result(tap)
        return builder
