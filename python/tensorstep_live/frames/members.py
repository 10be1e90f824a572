"""Answers the debugger's questions about a snapshot's names. It runs none of the user's code."""

from __future__ import annotations

import enum
import inspect
import itertools
from typing import Any, Callable, Sequence

from .. import tf_internals
from ..model import stacks
from ..wire.channel import Json
from . import snapshots
from .snapshots import KEPT_ITEMS, Copy, Kind, Operand, Reference, Symbol, attributes_of, kind_of, symbol_of, type_of

_LONGEST_TEXT = 200
# To sum up more elements than this would hold up the Variables panel.
_SUMMED_ELEMENTS = 2**24
_MOST_SENT_BYTES = 2**30
_NUMBERS = (bool, int, float)


class Missing(Exception):
    """The message completes "x has no value here: …"."""


def _kind(value: Any) -> Kind:
    return kind_of(type(value))  # type: ignore[arg-type]


def _target(reference: Reference) -> Any:
    value = reference.get()
    if value is None:
        raise Missing(f"this {reference.cls.__name__} was not kept")
    return value


def _item(value: Any, key: Any) -> Any:
    if isinstance(value, Reference):
        value = _target(value)
    if tf_internals.is_series(value) or tf_internals.is_indexer(value):
        try:
            return value[key]
        except (LookupError, TypeError):
            raise Missing(f"there is no item {key!r}") from None
    if _kind(value) in (Kind.ARRAY, Kind.EAGER, Kind.VARIABLE) and isinstance(key, int):
        value = _array_of(value)
    elif tf_internals.columns_of(value) is not None:
        value = tf_internals.columns_of(value)
    elif _kind(value) not in (Kind.SEQUENCE, Kind.MAPPING):
        raise Missing(f"a {type(value).__name__} has no items that TensorStep can read")
    items, length = (value.items, value.length) if isinstance(value, Copy) else (value, len(value))
    if _kind(items) is Kind.MAPPING:
        if key in items:
            return items[key]
        is_there = False
    else:
        is_there = isinstance(key, int) and -length <= key < length
        if is_there and key % length < len(items):
            return items[key % length]
    if len(items) < length and (is_there or _kind(items) is Kind.MAPPING):
        raise Missing(f"only {len(items)} of the {length} items were kept")
    raise Missing(f"there is no item {key!r}")


def _attribute(value: Any, name: str) -> Any:
    cls: Any = value.cls if isinstance(value, (Copy, Reference)) else type(value)
    if name in getattr(cls, "_fields", ()):
        return _item(value, cls._fields.index(name))
    if isinstance(value, Reference):
        if value.attributes is not None and name in value.attributes:
            return value.attributes[name]
        value = _target(value)
    found: Any = inspect.getattr_static(value, name, Missing) if not isinstance(value, Copy) else Missing
    if found is Missing and name in (tf_internals.columns_of(value) or ()):
        return _item(value, name)
    if found is Missing:
        raise Missing(f'a {cls.__name__} has no attribute "{name}"')
    if isinstance(found, property) or inspect.isdatadescriptor(found):
        code = getattr(getattr(found, "fget", None), "__code__", None)
        if code is not None and stacks.is_users(code.co_filename):
            raise Missing(f"{name} is a property, and TensorStep does not run your code")
        return getattr(value, name)
    return found


def _members(value: Any) -> list[tuple[Json, Any]]:
    if isinstance(value, Reference):
        own = value.get()
        named = {} if tf_internals.is_series(own) else {**_shown_attributes(own), **(value.attributes or {})}
        if named or own is None:
            return [({"attribute": name}, item) for name, item in named.items()]
        value = own
    if tf_internals.is_series(value):
        return [({"attribute": "values"}, value.values)]
    cls = value.cls if isinstance(value, Copy) else type(value)
    items = value.items if isinstance(value, Copy) else tf_internals.columns_of(value) or value
    if _kind(items) is Kind.MAPPING:
        pairs = itertools.islice(items.items(), KEPT_ITEMS)
        return [({"item": key}, item) for key, item in pairs if isinstance(key, (str, int))]
    if _kind(items) is Kind.SEQUENCE:
        fields = getattr(cls, "_fields", ())
        keys = [{"attribute": name} for name in fields] or [{"item": index} for index in range(KEPT_ITEMS)]
        return list(zip(keys, items))
    return [({"attribute": name}, item) for name, item in _shown_attributes(value).items()]


def _shown_attributes(value: Any) -> dict[str, Any]:
    named = {**tf_internals.parts_of_keras_object(value), **attributes_of(value)}
    return {name: item for name, item in named.items() if _kind(item) is not Kind.CODE and not _is_wrapper(item)}


def _is_wrapper(value: Any) -> bool:
    """Keras replaces some methods of a layer by objects that wrap them."""
    return "__wrapped__" in getattr(value, "__dict__", ()) and _kind(value) is Kind.OTHER


def _array_of(value: Any) -> Any:
    import numpy as np

    if isinstance(value, Reference):
        value = _target(value)
    if _kind(value) is Kind.VARIABLE:
        value = tf_internals.variable_behind(value).read_value()
    if _kind(value) is Kind.EAGER:
        return np.asarray(tf_internals.elements_of(value), dtype=object if value.dtype.name == "string" else None)
    return np.asarray(value.items if isinstance(value, Copy) else value)


def _dtype_of(array: Any) -> str:
    import numpy as np

    if array.dtype.kind in "SU":
        return "string"
    is_text = array.dtype.kind == "O" and all(isinstance(item, (str, bytes)) for item in np.ravel(array)[:KEPT_ITEMS])
    return "string" if is_text else array.dtype.name


def _describe_array(array: Any, with_summary: bool) -> Json:
    from ..model.elements import summarize

    facts = {"kind": "array", "dtype": _dtype_of(array), "shape": array.shape}
    return {**facts, **(summarize(array) if with_summary and array.size <= _SUMMED_ELEMENTS else {})}


def _describe_plain(value: Any) -> Json:
    if isinstance(value, enum.Enum):
        return {"kind": "object", "type": type(value).__name__, "text": f"{type(value).__name__}.{value.name}"}
    cls: Any = next((base for base in (*_NUMBERS, complex, str, bytes) if isinstance(value, base)), type(value))
    text = cls.__repr__(value[:_LONGEST_TEXT] if cls in (str, bytes) else value)
    if cls in (str, bytes) and len(value) > _LONGEST_TEXT:
        text += f"… ({len(value):,} long)"
    literal = {"literal": value if cls is str else text} if cls in (*_NUMBERS, str) else {}
    return {"kind": "plain" if literal else "object", "type": cls.__name__, "text": text, **literal}


def _describe_container(cls: type, length: int, items: Any) -> Json:
    name = "tuple" if issubclass(cls, tuple) else "dict" if kind_of(cls) is Kind.MAPPING else "list"  # type: ignore[arg-type]
    name = cls.__name__ if hasattr(cls, "_fields") else name
    facts = {"kind": "object", "type": name, "text": f"{name} of {length:,}", "length": length, "opens": length > 0}
    if _kind(items) is Kind.SEQUENCE and 0 < length == len(items) and all(map(_is_number, items)):
        if length <= 8:
            facts["text"] = ("({})" if name == "tuple" else "[{}]").format(", ".join(map(str, items)))
        facts["array"] = _describe_array(_array_of(list(items)), with_summary=True)
    return facts


def _is_number(value: Any) -> bool:
    return type(value) in _NUMBERS or (_kind(value) is Kind.ARRAY and not value.shape and value.dtype.kind in "fiub")


def _describe_object(cls: type, value: Any, has_attributes: bool) -> Json:
    text = cls.__name__
    if kind_of(cls) is Kind.CODE:  # type: ignore[arg-type]
        return {"kind": "object", "type": text, "text": f"{text} {getattr(value, '__name__', '')}".strip()}
    text = tf_internals.short_text_of(value, type_of) or text
    opens = has_attributes or (value is not None and bool(_members(value)))
    return {"kind": "object", "type": cls.__name__, "text": text, "opens": opens}


class Describer:
    def __init__(self, name_of_variable: Callable[[Any], str | None]) -> None:
        self._name_of_variable = name_of_variable

    def __call__(self, value: Any, with_summary: bool = True) -> Json:
        try:
            return self._describe(value, with_summary)
        except Missing as missing:
            return {"kind": "missing", "reason": str(missing)}
        except Exception as error:
            return {"kind": "missing", "reason": f"it could not be read ({type(error).__name__}: {str(error)[:200]})"}

    def _describe(self, value: Any, with_summary: bool) -> Json:
        if isinstance(value, Symbol):
            return {"kind": "symbol", "tensor": value[:3], "type": value.type}
        if isinstance(value, Operand):
            return {"kind": "operand", "position": value.position}
        if isinstance(value, Copy):
            return _describe_container(*value)
        if isinstance(value, Reference):
            if value.attributes is not None or kind_of(value.cls) in (Kind.OTHER, Kind.CODE):  # type: ignore[arg-type]
                return _describe_object(value.cls, value.get(), bool(value.attributes))
            value = _target(value)
        kind = _kind(value)
        if kind is Kind.PLAIN:
            return _describe_plain(value)
        if kind is Kind.SYMBOLIC:
            return self._describe(symbol_of(value), with_summary)
        if kind is Kind.VARIABLE:
            return self._describe_variable(value, with_summary)
        if tf_internals.is_series(value):
            text = f"Series {value.dtype}[{len(value)}]"
            return {"kind": "object", "type": "Series", "text": text, "length": len(value), "opens": True}
        if kind in (Kind.ARRAY, Kind.EAGER):
            return _describe_array(_array_of(value), with_summary)
        if kind in (Kind.SEQUENCE, Kind.MAPPING):
            return _describe_container(type(value), len(value), value)
        return _describe_object(type(value), value, False)

    def _describe_variable(self, value: Any, with_summary: bool) -> Json:
        variable = tf_internals.variable_behind(value)
        facts: Json = {"kind": "variable", "name": self._name_of_variable(variable)}
        if _kind(tf_internals.handle_of(variable)) is not Kind.EAGER:
            return {**facts, "name": variable.op.name}
        if with_summary:
            return {**facts, "array": _describe_array(_array_of(variable), True)}
        return {**facts, "array": {"kind": "array", "dtype": variable.dtype.name, "shape": variable.shape.as_list()}}

    def answer(self, request: Json) -> tuple[Json, Sequence[bytes]]:
        """`wants` is the value at the path, its members or its elements."""
        try:
            snapshot = snapshots.by_id.get(request["snapshot"])
            if snapshot is None:
                raise Missing("the script has gone on, and no longer holds it")
            with_summary = not request.get("isBrief")
            if not request["path"]:
                named = snapshot.values.items()
                return {"members": [({"attribute": name}, self(item, with_summary)) for name, item in named]}, ()
            value, is_current = _follow(snapshot, request["path"])
            if request["wants"] == "elements":
                return {}, [_encode(_array_of(value))]
            if request["wants"] == "members":
                return {"members": [(key, self(item, with_summary)) for key, item in _members(value)]}, ()
            return {"value": self(value), "isCurrent": is_current}, ()
        except Missing as missing:
            return {"value": {"kind": "missing", "reason": str(missing)}}, ()
        except Exception as error:
            reason = f"it could not be read ({type(error).__name__}: {str(error)[:200]})"
            return {"value": {"kind": "missing", "reason": reason}}, ()


def _follow(snapshot: snapshots.Snapshot, path: Sequence[Json]) -> tuple[Any, bool]:
    """Also says whether the value was read from an object as it is now, which the snapshot has no copy of."""
    value, is_current = {**snapshot.globals, **snapshot.values}[path[0]["attribute"]], False
    for step in path[1:]:
        if isinstance(value, Reference) and step.get("attribute") not in (value.attributes or ()):
            is_current = True
        value = _attribute(value, step["attribute"]) if "attribute" in step else _item(value, step["item"])
    return value, is_current


def _encode(array: Any) -> bytes:
    from ..model.elements import encode

    if array.nbytes > _MOST_SENT_BYTES:
        raise Missing(f"it is larger than {_MOST_SENT_BYTES >> 30} GiB. Pick one row of it")
    return encode(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))
