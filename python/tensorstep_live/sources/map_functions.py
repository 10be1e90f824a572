"""
Writes the copy of a `Dataset.map` function that runs in its place. The copy computes the same, tests its results, and
calls Python only for an element that is bad or has a breakpoint. It is as stateless as the original, so `tf.data`
optimizes it in the same ways.
"""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.core.framework import attr_value_pb2, graph_pb2

from ..instrument.builder import Tap, fresh_name
from ..instrument.taps import Plan, Planner, Surroundings
from ..model.bodies import Body, Library, Node
from ..model.op_traits import reads_variable, writes_variable
from ..model.values import INEXACT, INT32, RESOURCE, VARIANT
from ..tf_internals import dtypes, tensor_util

BOOL = dtypes.bool.as_datatype_enum


def without_callbacks(serialized: bytes, tokens: Sequence[str]) -> bytes:
    """Of a dataset's GraphDef. Each callback with one of these tokens only hands on its first input instead."""
    graph = graph_pb2.GraphDef.FromString(serialized)
    callbacks = [node for node in nodes_of(graph) if "token" in node.attr and node.attr["token"].s.decode() in tokens]
    if not callbacks:
        return serialized
    for node in callbacks:
        node.op = "Identity"
        del node.input[1:]
        node.ClearField("attr")
        node.attr["T"].type = INT32
    rename_functions(graph)
    return graph.SerializeToString()


def nodes_of(graph: Any) -> list[Any]:
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def rename_functions(graph: Any) -> None:
    """After a change. TensorFlow refuses a second function of a name that it knows."""
    suffix = fresh_name("")
    names = {function.signature.name: f"{function.signature.name}_{suffix}" for function in graph.library.function}
    for function in graph.library.function:
        function.signature.name = names[function.signature.name]
    for node in nodes_of(graph):
        node.op = names.get(node.op, node.op)
        for value in node.attr.values():
            for callee in [value.func] if value.HasField("func") else value.list.func:
                callee.name = names.get(callee.name, callee.name)


class _MapPlan(Plan):
    """Other elements write the variables meanwhile, so a replay needs each read, and no variable."""

    def _tap(self, node: Node, copy: Any) -> list[Tap]:
        if reads_variable(node.op):
            return [Tap(*output) for output in zip(node.references, node.dtypes)]
        return [] if writes_variable(node.op) else super()._tap(node, copy)

    def _add_alarms(self, arguments: Any) -> None:
        """The results are all that is tested."""


class MapCopy:
    def __init__(self, library: Library, body: Body, element_count: int) -> None:
        """The first `element_count` arguments are given to the callback. The rest are known already."""
        self._planner = Planner(library, losses=(), wanted={})
        self.plan = _MapPlan(body, self._planner, Surroundings())
        signature = body.definition.signature
        # Only the callback for stateful functions can take a variant, such as the taps of a branch.
        self.takes_tensors = signature.is_stateful
        self._arguments = [Tap(arg.name, arg.type) for arg in signature.input_arg[:element_count]]
        self._results = [Tap(body.definition.ret[arg.name], arg.type) for arg in signature.output_arg]
        self._counts = (len(self._arguments), len(self._results))

    def _is_passed(self, tap: Tap) -> bool:
        return tap.dtype != RESOURCE and (self.takes_tensors or tap.dtype != VARIANT)

    def split(self, given: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """What the callback is given, as arguments, results and taps. What could not be passed is None."""
        passed = iter(given)
        parts = [next(passed) if self._is_passed(tap) else None for tap in self._all_taps()]
        arguments, results = self._counts
        return parts[:arguments], parts[arguments : arguments + results], parts[arguments + results :]

    def _all_taps(self) -> list[Tap]:
        return [*self._arguments, *self._results, *self.plan.taps]

    def finish(self, token: str, number: int, gates: Sequence[bool] | None) -> list[Any]:
        """
        Returns the FunctionDefs, the copy's last. Two gates say whether to call back for a healthy element, and for a
        bad one. Unless they are given here, they are its last two arguments.
        """
        builder = self.plan.builder
        add = builder.add
        if gates is None:
            position = len(builder.definition.signature.input_arg)
            if_healthy, if_bad = (builder.add_argument(position + index, BOOL) for index in range(2))
        else:
            values = (attr_value_pb2.AttrValue(tensor=tensor_util.make_tensor_proto(gate)) for gate in gates)
            if_healthy, if_bad = (add("Const", [], dtype=BOOL, value=value) + ":output:0" for value in values)
        squares = [builder.sum_of_squares(tap, "") for tap in self._results if tap.dtype in INEXACT]
        total = squares[0] if len(squares) == 1 else builder.total(squares)
        is_healthy = add("IsFinite", [total.reference], T=total.dtype)
        is_wanted = add("Select", [f"{is_healthy}:y:0", if_healthy, if_bad], T=BOOL)
        switch = add("Switch", [builder.integer(number), f"{is_wanted}:output:0"], T=INT32)
        passed = [Tap(f"{switch}:output_true:0", INT32), *filter(self._is_passed, self._all_taps())]
        call = add(
            "EagerPyFunc" if self.takes_tensors else "PyFuncStateless",
            [tap.reference for tap in passed],
            token=attr_value_pb2.AttrValue(s=token.encode()),
            Tin=[tap.dtype for tap in passed],
            Tout=[INT32],
        )
        two = attr_value_pb2.AttrValue(i=2)
        done = add("Merge", [f"{switch}:output_false:0", f"{call}:output:0"], T=INT32, N=two)
        # A result waits for the callback, which would otherwise be pruned.
        first, name = self._results[0], builder.definition.signature.output_arg[0].name
        builder.definition.ret[name] = add("Identity", [first.reference, f"^{done}"], T=first.dtype) + ":output:0"
        self._planner.register(builder)
        return self._planner.definitions
