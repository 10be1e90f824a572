"""Runs single ops with TensorFlow's own kernels, unseen by tapes and by our hooks."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Iterator, Sequence

from ..model.bodies import Node
from ..model.values import INT32, VARIANT
from ..tf_internals import (
    anonymous_name,
    context,
    dtypes,
    elements_of,
    ops,
    quick_execute,
    stop_recording,
    tensor_shape,
)


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    with context.eager_mode(), stop_recording():
        yield


def run(op: str, inputs: Sequence[Any], attrs: tuple[Any, ...], outputs: int = 1) -> list[Any]:
    return quick_execute(op, outputs, list(inputs), attrs, context.context()) or []


def run_on(device: str, op: str, inputs: Sequence[Any], attrs: tuple[Any, ...], outputs: int = 1) -> list[Any]:
    """With no device, it runs where TensorFlow would put it."""
    if not device:
        return run(op, inputs, attrs, outputs)
    with context.device(device):
        return run(op, inputs, attrs, outputs)


def constant(array: Any, dtype: int) -> Any:
    return ops.convert_to_tensor(array, dtype=dtypes.as_dtype(dtype))


def _shape(proto: Any) -> list[int] | None:
    return None if tensor_shape.TensorShape(proto).rank is None else [dim.size for dim in proto.dim]


def _attr_value(kind: str, value: Any) -> Any:
    fields = {"string": "s", "int": "i", "float": "f", "bool": "b"}
    is_list = kind.startswith("list(")
    kind = kind[5:-1] if is_list else kind
    convert = {"shape": _shape, "func": lambda func: func.name}.get(kind, lambda item: item)
    held = getattr(value.list if is_list else value, fields.get(kind, kind))
    return [convert(item) for item in held] if is_list else convert(held)


def attrs_of(node: Node) -> dict[str, Any]:
    return {attr.name: _attr_value(attr.type, node.attr(attr.name)) for attr in node.op_def.attr}


def flat(attrs: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(itertools.chain.from_iterable(attrs.items()))


def read_variable(handle: Any, dtype: int) -> Any:
    return run("ReadVariableOp", [handle], ("dtype", dtype))[0]


def is_initialized(handle: Any) -> bool:
    return bool(elements_of(run("VarIsInitializedOp", [handle], ())[0]))


def new_variable(dtype: int, value: Any = None, name: str | None = None, device: str = "") -> Any:
    """One with a name lasts until it is destroyed."""
    # A name of its own would need a kernel of its own, which takes twenty times as long.
    name = name or anonymous_name()
    handle = run_on(device, "VarHandleOp", [], ("container", "", "shared_name", name, "dtype", dtype, "shape", None))[0]
    if value is not None:
        run("AssignVariableOp", [handle, value], ("dtype", dtype), 0)
    return handle


def destroy_variable(handle: Any) -> None:
    run("DestroyResourceOp", [handle], ("ignore_lookup_error", True), 0)


def unpack_optional(optional: Any, types: Sequence[int]) -> list[Any]:
    if not types:
        return []
    return run(
        "OptionalGetValue", [optional], ("output_types", types, "output_shapes", [None] * len(types)), len(types)
    )


def list_items(items: Any) -> list[Any]:
    """The elements of a TensorList of variants."""
    length = int(elements_of(run("TensorListLength", [items], ())[0]))
    any_shape = constant(-1, INT32)
    indices = (constant(index, INT32) for index in range(length))
    return [run("TensorListGetItem", [items, index, any_shape], ("element_dtype", VARIANT))[0] for index in indices]
