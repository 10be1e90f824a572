"""The function that is called in place of the script's. It records what a replay needs, and tests the results."""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import dtypes

from . import kernels
from .bodies import BRANCHES, DATASET_LOOPS, LOOPS, Body, Library, reads_variable, writes_variable
from .taps import ROW_WRITERS, Builder, Plan, Planner, Tap, is_compiled
from .values import COMPLEX, INEXACT, RESOURCE

FLOAT32 = dtypes.float32.as_datatype_enum
_KEPT_ATTRIBUTES = ("_input_shapes", "_construction_context")


class Usage:
    """What a function does with a variable that it is given."""

    def __init__(self) -> None:
        self.dtype: int | None = None
        self.is_written_whole = False
        # For each write to some rows, where its three taps begin.
        self.row_taps: list[int] = []

    @property
    def is_written(self) -> bool:
        return self.is_written_whole or bool(self.row_taps)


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
                    usage.dtype = usage.dtype or dtypes.int64.as_datatype_enum
                elif "dtype" in attrs or "T" in attrs:
                    usage.dtype = attrs["dtype" if "dtype" in attrs else "T"].type
                if node.op in ROW_WRITERS and span:
                    usage.row_taps.append(first_tap + span.start)
                elif writes_variable(node.op):
                    usage.is_written_whole = True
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
        self.written = [i for i, usage in self.variables.items() if usage.is_written and i not in self.uninitialized]
        self.saved = [index for index in self.written if self.variables[index].is_written_whole]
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

        tested = [(tap, "") for tap in results[: self.output_count]]
        tested += [(results[self.output_count + index], "") for index in self.batch_taps]
        for index in self.written:
            usage, device = self.variables[index], arguments[index].device
            if usage.dtype in INEXACT and usage.is_written_whole:
                tested.append((read(index, f"^{call}"), device))
            else:
                tested += [(results[self.output_count + first + 2], device) for first in usage.row_taps]
        for tap in (*results, *before, _sum_of_squares(builder, tested)):
            builder.add_result(tap)
        return builder


def _sum_of_squares(builder: Builder, tensors: Sequence[tuple[Tap, str]]) -> Tap:
    """One pass and no temporary for each tensor. It can overflow, so a hit must be confirmed."""
    terms = []
    for (reference, dtype), device in tensors:
        if dtype not in INEXACT:
            continue
        if dtype in COMPLEX:
            real = dtypes.as_dtype(dtype).real_dtype.as_datatype_enum
            reference, dtype = builder.add("ComplexAbs", [reference], device, T=dtype, Tout=real) + ":y:0", real
        if dtype != FLOAT32:
            reference = builder.add("Cast", [reference], device, SrcT=dtype, DstT=FLOAT32) + ":y:0"
        terms.append(builder.add("L2Loss", [reference], device, T=FLOAT32) + ":output:0")
    if not terms:
        return Tap(
            builder.add("Cast", [builder.integer(0)], SrcT=dtypes.int32.as_datatype_enum, DstT=FLOAT32) + ":y:0",
            FLOAT32,
        )
    return Tap(builder.add("AddN", terms, T=FLOAT32, N=attr_value_pb2.AttrValue(i=len(terms))) + ":sum:0", FLOAT32)
