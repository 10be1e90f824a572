"""
The Python lines that ran while a graph was built. A replay of the graph goes through them again, so the names and lines
of a `tf.function` cost nothing at each step.
"""

from __future__ import annotations

import bisect
import itertools
from typing import Any, Callable, NamedTuple, Sequence

from ..model import stacks
from ..wire.channel import Json
from .places import Place, PlaceTable
from .snapshots import graph_id

# By file, the lines that are known to be part of a graph that runs.
replayed: dict[str, set[int]] = {}


class TracedOp(NamedTuple):
    order: int
    place: Place | None


class LineEnd(NamedTuple):
    place: Place
    last_line: int
    # The line made the ops whose order lies above the first number, up to the second.
    orders: tuple[int, int]


def add_line(graph: Any, end: LineEnd) -> None:
    if not hasattr(graph, "_tensorstep_lines"):
        graph._tensorstep_lines = []
    graph._tensorstep_lines.append(end)


def _forward_op_of(op: Any) -> Any:
    """The one that the script made, of which this may be the gradient or the vectorized form."""
    while hasattr(getattr(op._tensorstep_context, "forward", None), "_tensorstep_traced"):
        op = op._tensorstep_context.forward
    return stacks.as_made(op)


def describe(names: Sequence[str], traced_op: Callable[[str], Any]) -> Json | None:
    """For the nodes of one function or Session run, in running order. None if Python did not make them."""
    ops = {index: op for index, op in enumerate(map(traced_op, names)) if hasattr(op, "_tensorstep_traced")}
    if not ops:
        return None
    graph, places = next(iter(ops.values())).graph, PlaceTable()
    made = sorted((op._tensorstep_traced.order, index) for index, op in ops.items())
    orders = [order for order, _ in made]
    latest = list(itertools.accumulate((index for _, index in made), max))
    lines = []
    for place, last_line, (since, until) in getattr(graph, "_tensorstep_lines", ()):
        start, end = bisect.bisect_right(orders, since), bisect.bisect_right(orders, until)
        # A Session runs only a part of its graph, and so only some of the lines.
        if start == end and not graph.building_function:
            continue
        own = [index for _, index in made[start:end]]
        after = (latest[end - 1] if end else 0) if graph.building_function else max(own)
        ops_made = (min(own), max(own)) if own else None
        lines.append({"place": places.add(place), "lastLine": last_line, "after": after, "ops": ops_made})
        # The line that made a layer runs as plain Python too.
        if place.layer is None:
            replayed.setdefault(place.file, set()).update(range(place.line, last_line + 1))
    forward = {index: _forward_op_of(op) for index, op in ops.items()}
    return {
        "graph": graph_id(graph),
        "arguments": [tensor.op.name for tensor in graph.inputs] if graph.building_function else [],
        "nodes": [
            places.add(forward[index]._tensorstep_traced.place) if index in ops else None for index in range(len(names))
        ],
        "lines": lines,
        "places": places.records,
    }
