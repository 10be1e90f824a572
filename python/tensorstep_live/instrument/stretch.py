"""A copy of a While loop that stops after so many iterations, or after the first that makes Inf or NaN."""

from __future__ import annotations

import math
from typing import Any, Sequence

from tensorflow.core.framework import attr_value_pb2

from ..model.bodies import Body, Endpoint, Library, Node
from ..model.op_traits import can_make_bad, traits_of, writes_variable
from ..model.values import FLOAT32, INEXACT, INT32, array_of
from ..replay import kernels
from ..tf_internals import context
from .builder import Builder, Tap

_NO_LIMIT = 2**31 - 1


def can_run_whole(library: Library, loop: Node) -> bool:
    nodes = (node for body in library.reached_from(loop) for node in body.nodes)
    return not any(node.is_unrepeatable or writes_variable(node.op) for node in nodes)


def unchanged_state(body: Body) -> list[bool]:
    """For each result of a loop's body, whether it is the argument at its position."""
    identities = {node.name: node for node in body.nodes if node.op == "Identity"}

    def source_of(endpoint: Endpoint) -> Endpoint:
        while endpoint[0] in identities:
            endpoint = identities[endpoint[0]].inputs[0]
        return endpoint

    return [source_of(result) == (name, 0) for result, name in zip(body.results, body.arguments)]


class Stretch:
    """Its loop carries two more values: the iterations left, and a sum that is finite while all is well."""

    def __init__(self, library: Library, loop: Node, is_tested: bool) -> None:
        condition, body = (library.body(callee.name) for callee in loop.callees())
        self._dtypes = [*loop.dtypes, INT32, FLOAT32]
        self.is_constant = unchanged_state(body)
        self._builders = [self._condition(condition), self._body(body, is_tested)]
        self._builders.append(self._caller())

    def __enter__(self) -> Stretch:
        for builder in self._builders:
            context.context().add_function_def(builder.definition)
        return self

    def __exit__(self, *_: object) -> None:
        for builder in reversed(self._builders):
            context.context().remove_function(builder.name)

    def run(self, state: Sequence[Any], limit: int = _NO_LIMIT) -> tuple[list[Any], int, bool]:
        """Returns the state, how many iterations ran, and whether they were healthy."""
        given = [*state, kernels.constant(limit, INT32), kernels.constant(0, FLOAT32)]
        *results, left, alarm = kernels.run(self._builders[-1].name, given, (), len(given))
        return results, limit - int(array_of(left)), math.isfinite(array_of(alarm))

    def _widened(self, body: Body) -> tuple[Builder, str, str]:
        builder, count = Builder(body.name, body.definition), len(body.arguments)
        return builder, builder.add_argument(count, INT32), builder.add_argument(count + 1, FLOAT32)

    def _condition(self, body: Body) -> Builder:
        builder, left, alarm = self._widened(body)
        (name,) = builder.definition.ret
        has_more = builder.add("Greater", [left, builder.integer(0)], T=INT32) + ":z:0"
        for test in (has_more, builder.add("IsFinite", [alarm], T=FLOAT32) + ":y:0"):
            builder.definition.ret[name] = builder.add("LogicalAnd", [builder.definition.ret[name], test]) + ":z:0"
        return builder

    def _body(self, body: Body, is_tested: bool) -> Builder:
        builder, left, alarm = self._widened(body)
        sums = [
            builder.sum_of_squares(Tap(reference, dtype), node.device)
            for node in body.nodes
            if is_tested and (can_make_bad(node.op) or node.callees() or traits_of(node.op).container)
            for reference, dtype in zip(node.references, node.dtypes)
            if dtype in INEXACT
        ]
        builder.add_result(Tap(builder.add("Sub", [left, builder.integer(1)], T=INT32) + ":z:0", INT32))
        builder.add_result(builder.total([Tap(alarm, FLOAT32), *sums]))
        return builder

    def _caller(self) -> Builder:
        builder = Builder("stretch")
        arguments = [builder.add_argument(position, dtype) for position, dtype in enumerate(self._dtypes)]
        condition, body = (attr_value_pb2.AttrValue(func={"name": it.name}) for it in self._builders)
        lowered = attr_value_pb2.AttrValue(b=True)
        loop = builder.add(
            "While", arguments, T=self._dtypes, cond=condition, body=body, _lower_using_switch_merge=lowered
        )
        for slot, dtype in enumerate(self._dtypes):
            builder.add_result(Tap(f"{loop}:output:{slot}", dtype))
        return builder
