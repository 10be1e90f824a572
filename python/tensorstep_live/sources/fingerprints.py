"""
Keeps the fingerprint of a `Dataset.snapshot` as it is in a plain run. TensorFlow takes it from the dataset's graph,
where our copies of map functions would change it, and the script would then not find the snapshot that it has written.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

from tensorflow.core.framework import graph_pb2

from ..model.values import array_of
from ..replay import kernels
from ..tf_internals import dtypes
from .map_functions import nodes_of, rename_functions

# TensorFlow's own fingerprint passes over the state that a dataset uses, too.
_IGNORE_STATE = 1


class Original(NamedTuple):
    """What a map's node would have had."""

    function: Any
    # How many arguments its copy takes besides.
    gate_count: int
    # The FunctionDefs of the function and its callees.
    definitions: Sequence[Any]


def plain_fingerprint(dataset: Any, originals: Mapping[str, Original], snapshot: Callable[[Any], Any]) -> int | None:
    """`originals` go by their copies' names. `snapshot` makes the op on a dataset. None if it has no copy."""
    graph = _graph_of(dataset)
    known = {function.signature.name for function in graph.library.function}
    if known.isdisjoint(originals):
        return None
    needed = {it.signature.name: it for name in known.intersection(originals) for it in originals[name].definitions}
    graph.library.function.extend(definition for name, definition in needed.items() if name not in known)
    for node in (node for node in nodes_of(graph) if "f" in node.attr and node.attr["f"].func.name in originals):
        function, gate_count, _ = originals[node.attr["f"].func.name]
        node.attr["f"].CopyFrom(function)
        types = node.attr["Targuments"].list.type
        kept = len(types) - gate_count
        del node.input[1 + kept : 1 + len(types)], types[kept:]
    rename_functions(graph)
    serialized = kernels.constant(graph.SerializeToString(), dtypes.string.as_datatype_enum)
    (plain,) = kernels.run("DatasetFromGraph", [serialized], ())
    # It touches no file until it is read. Of snapshots one after another, the last is this one.
    nodes = [node for node in _graph_of(snapshot(plain)).node if node.op == "SnapshotDatasetV2"]
    return nodes[-1].attr["hash"].i


def _graph_of(dataset: Any) -> Any:
    (serialized,) = kernels.run("DatasetToGraphV2", [dataset], ("external_state_policy", _IGNORE_STATE))
    return graph_pb2.GraphDef.FromString(array_of(serialized).item())
