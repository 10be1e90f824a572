"""One eager op, kept so that it can be shown."""

from __future__ import annotations

import collections
from typing import Any, Callable, Hashable, Iterator, Sequence

from .. import tf_internals
from ..frames.expressions import computed_at
from ..frames.places import place_now
from ..model import stacks
from ..model.bodies import Scope, op_def_of
from ..model.op_traits import gives_batch, reads_variable
from ..model.steps import Step, SyntheticNodes, single_node, step_numbers
from ..model.values import RESOURCE, Value
from ..tf_internals import dtypes, ops
from ..wire.trace import Trace
from .variables import Variables


def flatten(op_def: Any, inputs: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Pairs each input with its declaration. TensorFlow hands over lists of tensors either nested or flat."""
    declared = list(op_def.input_arg)
    if len(inputs) != len(declared):
        lists = [arg for arg in declared if arg.number_attr or arg.type_list_attr]
        spare = len(inputs) - len(declared)
        declared = [same for arg in declared for same in [arg] * (1 + spare if lists and arg is lists[0] else 1)]
    for arg, given in zip(declared, inputs):
        is_nested = (arg.number_attr or arg.type_list_attr) and isinstance(given, (list, tuple))
        for item in given if is_nested else [given]:
            yield arg, item


class EagerScopes:
    """Ops of one type from one place in the code are one node."""

    def __init__(self) -> None:
        self._scopes: dict[Any, Scope] = {}
        self._name_counts: collections.Counter[str] = collections.Counter()

    def of(self, step: EagerOp) -> Scope:
        # An instruction's offset can change as Python warms up, and its expression does not.
        expression = computed_at(step.site.instruction)
        place = (step.site._replace(instruction=None), expression, step.occurrence)
        key = (step.op, place, tuple(step.names), repr(step.attrs))
        if key not in self._scopes:
            count = self._name_counts[step.op]
            self._name_counts[step.op] += 1
            name = f"{step.op}_{count}" if count else step.op
            scope = self._scopes[key] = single_node(step.op, name, step.site)
            if expression is not None:
                scope.expression, scope.target = expression.text, expression.target
            scope.arguments = [f"{name}/{argument}" for argument in step.names]
            node = scope.nodes[0]
            node.inputs = [(argument, 0) for argument in scope.arguments]
            for attr in node.op_def.attr:
                if step.attrs.get(attr.name) is not None and attr.type != "func":
                    value = tf_internals.value_to_attr_value(step.attrs[attr.name], attr.type, attr.name)
                    node.definition.attr[attr.name].CopyFrom(value)
        return self._scopes[key]


class EagerOp(Step):
    def __init__(
        self,
        run: int,
        op: str,
        inputs: Sequence[Any],
        attrs: Any,
        site: stacks.CreationSite,
        scopes: EagerScopes,
        synthetic: SyntheticNodes,
    ) -> None:
        super().__init__(run)
        self.op, self.site, self._scopes, self._synthetic = op, site, scopes, synthetic
        self.has_gradients = site.is_gradient
        # Tells apart the ops of which only the user's instruction was kept, so that each can have its own name.
        self.occurrence = 0
        self.metrics: set[str] = set()
        self.attrs = dict(zip(attrs[::2], attrs[1::2])) if attrs else {}
        self.outputs: list[Value] = []
        self.reads: dict[str, Value] = {}
        self.writes: dict[str, Value] = {}
        self.failure: str | None = None
        self.names: list[str] = []
        self.inputs: list[Value] = []
        self._given = list(flatten(op_def_of(op), inputs))
        counts = collections.Counter(arg.name for arg, _ in self._given)
        for index, (arg, _) in enumerate(self._given):
            self.names.append(arg.name if counts[arg.name] == 1 else f"{arg.name}_{index}")

    @property
    def scope(self) -> Scope:
        return self._scopes.of(self)

    @property
    def place(self) -> Hashable:  # type: ignore[override]
        return self.op, self.site.stack

    def keep_frames(self) -> None:
        """Only while the op has just run, and before `take_values`."""
        self.frames = place_now([given for _, given in self._given])

    def take_values(self, outputs: Sequence[Any], variables: Variables, known: Callable[[Any], Value | None]) -> None:
        """`known` gives the `Value` of an input that has one already."""
        self.snapshot, self.metrics = variables.snapshot(), variables.metrics
        self.inputs = [known(given) or self._value_of(arg, given, variables) for arg, given in self._given]
        self._given = []
        # `known` may have made steps, which come before this one.
        self.order = next(step_numbers)
        self.outputs = [Value.detached(tensor) for tensor in outputs]
        self.sources = [value for value in self.inputs if value.is_bad or value.step]
        if reads_variable(self.op):
            stored = self.snapshot.named()
            self.reads = {value.variable: stored[value.variable] for value in self.inputs if value.variable in stored}
            if self.op == "ReadVariableOp" and self.reads and self.outputs:
                self.outputs[0].is_judged = next(iter(self.reads.values())).is_judged

    def _value_of(self, arg: Any, given: Any, variables: Variables) -> Value:
        if not isinstance(given, ops.EagerTensor):
            dtype = arg.type or self.attrs.get(arg.type_attr)
            handle = tf_internals.handle_of(given)
            given = ops.convert_to_tensor(given, dtype=dtypes.as_dtype(dtype) if dtype else None)
            if handle is not None:
                value = variables.stored(variables.name_of(handle), Value.detached(given))
                value.read_from = variables.name_of(handle)
                return value
        value = Value.detached(given)
        if value.dtype == RESOURCE and variables.find(given) is not None:
            value.variable = variables.name_of(given)
        return value

    def write(self, trace: Trace) -> None:
        scope = self.scope
        name = scope.nodes[0].name
        before = self.snapshot.named()
        # An op is seen only after it has run. If the snapshot is no older, what it overwrote is gone.
        for variable in self.writes:
            if variable in before and before[variable].is_bad and not before[variable].is_judged:
                before[variable] = Value(before[variable].dtype)
        trace.set_variables(before)
        trace.metrics |= self.metrics
        for argument, value in zip(scope.arguments, self.inputs):
            self._synthetic.introduce(trace, argument, value, self.site.stack, may_be_mask=True)
            trace.add(
                scope, argument, None, [], [trace.what_if.swap(value) if trace.what_if else value], isArgument=True
            )
        is_fed = gives_batch(self.op) or self.op == "OptionalGetValue"
        is_recorded = is_fed or (op_def_of(self.op).is_stateful and not self.writes and not self.failure)
        real = (self.inputs, self.outputs, self.writes, self.failure)
        inputs, outputs, writes, failure = trace.what_if.redo_eager_op(trace, self) if trace.what_if else real
        details = {"isFed": is_fed, "isRecorded": is_recorded, "failure": failure}
        trace.add(scope, name, None, inputs, outputs, self.reads, writes, **details)
