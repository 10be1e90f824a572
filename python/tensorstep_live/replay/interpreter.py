"""Goes through a recorded run op by op, on copies of the variables. It never touches the script's state."""

from __future__ import annotations

from typing import Any, Sequence

from ..instrument.taps import tapped_slots
from ..model.bodies import BRANCHES, CALLS, DATASET_LOOPS, Body, Endpoint, Library, Node, Scope
from ..model.op_traits import gives_batch, has_flag, traits_of, writes_variable
from ..model.values import RESOURCE, VARIANT, Value
from ..tf_internals import errors, tensor_util
from ..wire.channel import Channel
from ..wire.progress import Progress
from ..wire.trace import Trace
from . import kernels
from .loops import Loop
from .recompute import Recipe, TensorCache, make_recomputable
from .recording import CannotGoOn, Failed, Recording, failure_message, known, truth_of
from .unchecked import run_unchecked

# StopGradient is none of them, since `grad` must tell its result from its input.
_HANDS_ON = {"Identity", "IdentityN", "Snapshot", "RefIdentity"}


class Replay:
    def __init__(self, trace: Trace, library: Library, channel: Channel, has_failed: bool = False) -> None:
        """`has_failed` is about the real run."""
        self.trace, self.library, self._has_failed = trace, library, has_failed
        self.variables: dict[str, Value] = {}
        # For the scan of a loop over a dataset, which its reduction hands on.
        self.final_states: dict[Node, list[Value]] = {}
        # Names the iterations that were last passed over, whose lists are taken from the real run.
        self.unrecorded: str | None = None
        self._handles: dict[str, Value] = {}
        self._attrs: dict[Node, tuple[Any, ...]] = {}
        self._constants: dict[Node, Any] = {}
        self._channel = channel
        self._cache, self._progress = TensorCache(), Progress(channel)

    def __enter__(self) -> Replay:
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.end()
        for handle in self._handles.values():
            kernels.destroy_variable(handle.tensor)

    def shadow(self, name: str, dtype: int, value: Value | None, device: str = "") -> Value:
        """A handle to a copy of a variable."""
        if name not in self._handles:
            handle = self._handles[name] = Value.of(kernels.new_variable(dtype, value and value.tensor, device=device))
            handle.variable = name
            if value is not None:
                self.variables[name] = value
        return self._handles[name]

    def overwrite(self, name: str, value: Value) -> None:
        """Gives the copy of a variable a new value."""
        kernels.run("AssignVariableOp", [self._handles[name].tensor, value.tensor], ("dtype", value.dtype), 0)
        self.variables[name] = value

    def is_watched(self, loop: Node) -> bool:
        """Whether a breakpoint may fire inside it."""
        interest = self._channel.interest
        return interest.bad_outputs or any(body.id in interest.watched for body in self.library.reached_from(loop))

    def run_body(self, body: Body, arguments: Sequence[Value], frame: int | None, recording: Recording) -> list[Value]:
        held: dict[Endpoint, Value] = {}
        for name, value in zip(body.arguments, arguments):
            held[name, 0] = value
            self.trace.add(body, name, frame, [], [value], isArgument=True)
        for node, spent in zip(body.nodes, body.spent_after):
            outputs = self.run_node(body, node, [held[endpoint] for endpoint in node.inputs], frame, recording)
            held.update(((node.name, slot), value) for slot, value in enumerate(outputs))
            for endpoint in spent:
                held.pop(endpoint, None)
        return [held[endpoint] for endpoint in body.results]

    def run_node(
        self, scope: Scope, node: Node, inputs: list[Value], frame: int | None, recording: Recording
    ) -> list[Value]:
        if self.trace.shows_progress and not self._progress.count_op():
            raise CannotGoOn("it was cancelled")
        if self.trace.what_if:
            inputs = self.trace.what_if.before_node(self, inputs)
        details: dict[str, Any] = {}
        try:
            if node.callees():
                outputs = self._run_callees(scope, node, inputs, frame, recording)
            elif node.name in recording.taps and not writes_variable(node.op):
                outputs = [Value(dtype) for dtype in node.dtypes]
                for slot, tensor in zip(tapped_slots(node), recording.taps[node.name]):
                    outputs[slot] = Value.of(tensor)
                details = {"isRecorded": True, "isFed": gives_batch(node.op)}
            else:
                outputs = self.compute(node, inputs, details)
        except errors.OpError as error:
            unchecked = None if self._has_failed else run_unchecked(node, inputs, self.trace)
            if unchecked is None:
                self.trace.add(scope, node.name, frame, inputs, [], failure=failure_message(error))
                raise Failed(error) from None
            outputs, details = unchecked, {"isRecorded": True}
        self.trace.add(scope, node.name, frame, inputs, outputs, **details)
        return outputs

    def compute(self, node: Node, inputs: list[Value], details: dict[str, Any]) -> list[Value]:
        if node.op in _HANDS_ON:
            return inputs
        if node.partner is not None:
            return self.final_states[node.partner]
        if node.op == "NoOp":
            return []
        if node.op == "Const":
            if node not in self._constants:
                array = tensor_util.MakeNdarray(node.attr("value").tensor)
                self._constants[node] = kernels.constant(array, node.dtypes[0])
            return [Value.of(self._constants[node])]
        if node.op == "OptionalGetValue" and inputs[0].parts is not None:
            return list(inputs[0].parts)
        is_random = node.is_unrepeatable and has_flag(node.op, "random")
        gives_elements = any(dtype not in (RESOURCE, VARIANT) for dtype in node.dtypes)
        only_looks_up = traits_of(node.op).container == "table" and gives_elements
        is_missing = node.is_unrepeatable and not is_random and not only_looks_up
        details["isRecorded"] = node.is_unrepeatable
        if is_missing or any(value.tensor is None for value in inputs):
            details["isRecorded"] = True
            if gives_elements and not self.trace.caveats:
                self.trace.warn(
                    f"The outputs of {node.name} ({node.op}) were not recorded, so the replay lacks what follows."
                )
            return [Value(dtype) for dtype in node.dtypes]
        if is_random:
            self.trace.warn(f"The random numbers of {node.name} ({node.op}) were not recorded. The replay drew others.")
        if node not in self._attrs:
            self._attrs[node] = kernels.flat(kernels.attrs_of(node))
        recipe = Recipe(node.op, self._attrs[node], node.device, inputs, len(node.dtypes))
        outputs = self.run_kernel(recipe, details)
        if not is_random and node.op != "ReadVariableOp":
            make_recomputable(outputs, recipe, self._cache)
        if any(value.is_bad for value in outputs) and not any(value.is_bad for value in inputs):
            self._cache.is_frozen = True
            if self.unrecorded and traits_of(node.op).container and not any(it.holds_bad for it in inputs):
                self.trace.warn(f"What {node.name} reads may be from {self.unrecorded}, which were not recorded.")
        if node.op == "OptionalFromValue":
            outputs[0].parts = inputs
        # An Optional that was not built here holds a batch.
        details["isFed"] = node.op == "OptionalGetValue"
        return outputs

    def run_kernel(self, recipe: Recipe, details: dict[str, Any]) -> list[Value]:
        op, attrs, device, inputs, count = recipe
        names = [value.variable for value in inputs if value.variable is not None]
        if op != "AssignVariableOp":
            details["reads"] = {name: self.variables[name] for name in names if name in self.variables}
        if op == "ReadVariableOp" and details["reads"]:
            return list(details["reads"].values())
        outputs = [
            Value.of(tensor) for tensor in kernels.run_on(device, op, [it.tensor for it in inputs], attrs, count)
        ]
        for value in outputs:
            value.holds_bad = value.dtype == VARIANT and any(it.holds_bad or it.is_bad for it in inputs)
        if op == "AssignVariableOp":
            details["writes"] = {name: inputs[1] for name in names}
        elif writes_variable(op):
            details["writes"] = {
                name: Value.of(kernels.read_variable(self._handles[name].tensor, self.variables[name].dtype))
                for name in names
            }
        self.variables.update(details.get("writes", {}))
        return outputs

    def _run_callees(
        self, scope: Scope, node: Node, inputs: list[Value], frame: int | None, recording: Recording
    ) -> list[Value]:
        bodies = [self.library.body(callee.name) for callee in node.callees()]
        packed = recording.taps.get(node.name, [None])[0]

        def call(index: int, arguments: list[Value], kept: Recording, iteration: int | None = None) -> list[Value]:
            caller = {"scope": scope.id, "node": node.name, "in": self.trace.ids(inputs)}
            self.trace.scopes[scope.id] = scope
            inner = self.trace.enter(bodies[index].name, frame, iteration, caller)
            return self.run_body(bodies[index], arguments, inner, kept)

        if node.op in CALLS:
            return call(0, inputs, recording.callee(node, 0))
        if node.op in BRANCHES:
            choice = int(truth_of(node, inputs[0]) if node.op.endswith("If") else known(node, inputs[0]))
            choice = choice if 0 <= choice < len(bodies) else len(bodies) - 1
            return call(choice, inputs[1:], recording.callee(node, choice, packed))
        loop = Loop(self, scope, node, frame, recording, call)
        if node.op not in DATASET_LOOPS:
            return loop.run_while(inputs)
        self.final_states[node] = loop.run_over_batches(inputs)
        return [Value(VARIANT)] if node.partner else self.final_states[node]
