"""The user's data, as far as it can be found from the script's frames: arrays, data frames and files."""

from __future__ import annotations

import dis
import os
import sys
from types import CodeType, FrameType
from typing import Any, Iterator, NamedTuple

import numpy as np

from .. import tf_internals
from ..model import stacks
from ..model.values import RESOURCE, VARIANT, array_of
from .expressions import package_of
from .loaders import read_again

# How far into lists, dicts and the script's own objects arrays are looked for.
_DEPTH, _ITEMS = 3, 256
_LARGEST_STACKED = 2**25
# The parameters through which Keras is given data.
_KERAS_CALLS = {"fit": ("x", "y"), "evaluate": ("x", "y"), "predict": ("x",), "adapt": ("data",)}


class Table(NamedTuple):
    """Its first axis counts samples."""

    array: Any
    name: str | None = None
    columns: tuple[Any, ...] | None = None
    file: str | None = None
    # The script gives its name a new value again and again, so it may be only a batch.
    may_be_batch: bool = False
    # The index of a data frame or a series.
    labels: Any = None


def _tables_in(value: Any, table: Table, depth: int, seen: dict[int, Any]) -> Iterator[Table]:
    """`table` says how the value is named."""
    if id(value) in seen or depth < 0 or isinstance(value, (str, int, float, type)):
        return
    seen[id(value)] = value

    def parts(named: Any) -> Iterator[Table]:
        for suffix, column, part in named:
            name = table.name and table.name + suffix
            yield from _tables_in(part, table._replace(name=name, columns=column and (column,)), depth - 1, seen)

    kind, package = type(value).__name__, package_of(value)
    if isinstance(value, tf_internals.EagerTensor) and tf_internals.dtype_of(value) not in (RESOURCE, VARIANT):
        value = array_of(value)
    if isinstance(value, np.ndarray):
        if value.ndim > 0 and value.size > 0:
            yield table._replace(array=np.asarray(value))
    elif package == "pandas" and kind == "Series":
        column = None if value.name is None else (str(value.name),)
        yield table._replace(array=np.asarray(value), columns=column, labels=value.index)
    elif package == "pandas" and kind == "DataFrame":
        numbers = value.select_dtypes(["number", "bool"])
        if numbers.size:
            columns = tuple(map(str, numbers.columns))
            yield table._replace(array=np.asarray(numbers, np.float64), columns=columns, labels=value.index)
    elif type(value) in (list, tuple) and len(value) > 3 and all(isinstance(it, str) for it in value):
        yield table._replace(array=np.array(value, object))
    elif type(value) in (list, tuple) and len(value) > 3 and _can_be_stacked(value):
        yield table._replace(array=np.stack(value))
    elif type(value) in (list, tuple):
        yield from parts((f"[{index}]", None, part) for index, part in enumerate(value[:_ITEMS]))
    elif type(value) is dict or kind == "NpzFile":
        yield from parts((f"[{key!r}]", str(key), value[key]) for key in list(value)[:_ITEMS])
    elif package == "tensorflow" and kind.endswith("Dataset"):
        for part in tf_internals.tensors_under(value):
            yield from _tables_in(part, table._replace(name=f"the data of {table.name}"), 0, seen)
    elif _is_users_object(value):
        yield from parts((f".{name}", None, part) for name, part in list(vars(value).items())[:_ITEMS])


def _can_be_stacked(items: Any) -> bool:
    is_alike = all(isinstance(it, np.ndarray) and it.shape == items[0].shape for it in items)
    return is_alike and items[0].size * len(items) <= _LARGEST_STACKED


def _is_users_object(value: Any) -> bool:
    module = sys.modules.get(type(value).__module__)
    file = getattr(module, "__file__", None)
    is_own = type(value).__module__ == "__main__" or (file is not None and not stacks.is_library(file))
    return is_own and hasattr(value, "__dict__")


def _names_that_change(code: CodeType) -> set[str]:
    """The parameters, and the names that are assigned in a loop."""
    steps = list(dis.get_instructions(code))
    loops = [range(it.argval, it.offset) for it in steps if "JUMP" in it.opname and it.argval < it.offset]
    stores = [it for it in steps if it.opname.startswith("STORE_") and any(it.offset in loop for loop in loops)]
    names = [name for it in stores for name in (it.argval if isinstance(it.argval, tuple) else [it.argval])]
    return {*names, *code.co_varnames[: code.co_argcount]}


def frames_now() -> list[FrameType]:
    """The outermost first."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def tables_in_memory() -> Iterator[Table]:
    """What the script has a name for comes first."""
    seen: dict[int, Any] = {}
    frames = frames_now()
    for frame in (it for it in frames if not stacks.is_library(it.f_code.co_filename)):
        changing = _names_that_change(frame.f_code)
        for name, value in [*frame.f_locals.items(), *frame.f_globals.items()]:
            if not name.startswith("_"):
                yield from _tables_in(value, Table(None, name, may_be_batch=name in changing), _DEPTH, seen)
    for frame in frames:
        call = frame.f_code.co_name
        if call in _KERAS_CALLS and stacks.is_library(frame.f_code.co_filename):
            for name in _KERAS_CALLS[call]:
                given = frame.f_locals.get(name)
                label = type(given).__name__ if _is_users_object(given) else f"{call}'s {name}"
                yield from _tables_in(given, Table(None, label), _DEPTH, seen)


def tables_in_files() -> Iterator[Table]:
    for path, loaded in read_again():
        yield from _tables_in(loaded, Table(None, file=path), 1, {})


def paths_in(table: Table) -> list[str]:
    """The files that a table of names lists."""
    names = table.array.ravel()[:10_000].tolist() if table.array.dtype.kind in "OSU" else []
    paths = [os.fsdecode(name) for name in names if isinstance(name, (str, bytes)) and len(name) < 4096]
    return [path for path in paths if "\0" not in path and os.path.isfile(path)]
