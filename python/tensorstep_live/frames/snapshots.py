"""
A frame's names as they were at one point. A snapshot outlives its frame, so it copies what the script may change, and
holds what is large only weakly.
"""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import itertools
import sys
import types
import weakref
from typing import Any, Callable, NamedTuple, Sequence

from .. import tf_internals
from ..model import stacks
from .activations import Activation
from .syntax import Vocabulary

KEPT_ITEMS = 200
_KEPT_DEPTH = 3
_COPIED_ELEMENTS = 4096
# For all that lies under one name. Each line that builds a graph copies it anew, and it may be the whole data set.
_ITEMS_PER_NAME, _ELEMENTS_PER_ITEM = 1000, 64

_snapshot_ids = itertools.count()
_graph_ids = itertools.count()
by_id: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()


class Kind(enum.Enum):
    PLAIN = enum.auto()
    ARRAY = enum.auto()
    EAGER = enum.auto()
    SYMBOLIC = enum.auto()
    VARIABLE = enum.auto()
    SEQUENCE = enum.auto()
    MAPPING = enum.auto()
    # An object whose attributes are the user's data.
    RECORD = enum.auto()
    # A module, class or function.
    CODE = enum.auto()
    UNASSIGNED = enum.auto()
    OTHER = enum.auto()


_BY_BASE = (
    (Kind.PLAIN, (type(None), bool, int, float, complex, str, bytes, range, slice, enum.Enum)),
    (Kind.SEQUENCE, (list, tuple, collections.deque)),
    (Kind.MAPPING, (dict,)),
    (Kind.RECORD, (types.SimpleNamespace,)),
    (Kind.CODE, (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType)),
)


@functools.lru_cache(maxsize=4096)
def kind_of(cls: type) -> Kind:
    """It goes by the names of classes, since the script may not have imported their packages."""
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        kind = tf_internals.KINDS_OF_CLASSES.get(package, {}).get(base.__name__)
        if kind is not None:
            return Kind[kind]
    for builtin_kind, bases in _BY_BASE:
        if issubclass(cls, bases):
            return builtin_kind
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Kind.RECORD if cls.__module__ == "__main__" or (file and not stacks.is_library(file)) else Kind.OTHER


class Symbol(NamedTuple):
    """A tensor in a graph."""

    graph: int
    op: str
    slot: int
    type: str


class Operand(NamedTuple):
    """An eager tensor that is an input of the op at which the snapshot was taken."""

    position: int


class Copy(NamedTuple):
    """A list, tuple or dict. Of a long one it has only the first items."""

    cls: type
    length: int
    items: Any


class Reference(NamedTuple):
    cls: type
    get: Callable[[], Any]
    attributes: dict[str, Any] | None = None


def graph_id(graph: Any) -> int:
    if not hasattr(graph, "_tensorstep_id"):
        graph._tensorstep_id, graph._tensorstep_symbols = next(_graph_ids), {}
    return graph._tensorstep_id


def symbol_of(tensor: Any) -> Symbol:
    graph = tensor.graph
    number = graph_id(graph)
    # A graph keeps its tensors alive, so their ids are not used again.
    if id(tensor) not in graph._tensorstep_symbols:
        graph._tensorstep_symbols[id(tensor)] = Symbol(number, tensor.op.name, tensor.value_index, type_of(tensor))
    return graph._tensorstep_symbols[id(tensor)]


def type_of(tensor: Any) -> str:
    """Such as `float32[?,2]`."""
    known = tensor.shape.as_list() if hasattr(tensor.shape, "rank") and tensor.shape.rank is not None else tensor.shape
    sizes = ["?" if size is None else str(size) for size in known] if isinstance(known, (list, tuple)) else ["..."]
    return f"{getattr(tensor.dtype, 'name', tensor.dtype)}[{','.join(sizes)}]"


def attributes_of(value: Any) -> dict[str, Any]:
    """Those that the user would type, as far as they can be read without running any code."""
    held = getattr(value, "__dict__", None) or {}
    parts = tf_internals.parts_of_composite(value)
    return parts or {name: item for name, item in list(held.items()) if not name.startswith("_")}


class Freezer:
    def __init__(self, operands: Sequence[Any] = (), is_lasting: bool = False) -> None:
        """A lasting snapshot stays as long as a graph does, so it keeps no large tensor alive."""
        self._operands = {id(tensor): position for position, tensor in enumerate(operands)}
        self._is_lasting = is_lasting
        self._frozen: dict[int, Any] = {}
        self._items_left = 0

    def __call__(self, value: Any, depth: int = 0) -> Any:
        kind = kind_of(type(value))  # type: ignore[arg-type]
        if kind is Kind.PLAIN:
            return value
        if not depth:
            self._items_left = _ITEMS_PER_NAME
        if id(value) not in self._frozen:
            try:
                frozen = self._freeze(value, kind, depth)
            except (ValueError, TypeError, RuntimeError):
                # A shape of unknown rank has no length, and another thread may be changing a dict.
                frozen = Reference(type(value), lambda: None)
            # Holding the value keeps its id from being used again.
            self._frozen[id(value)] = (value, frozen)
        return self._frozen[id(value)][1]

    def _freeze(self, value: Any, kind: Kind, depth: int) -> Any:
        if kind is Kind.SYMBOLIC:
            return symbol_of(value)
        if kind is Kind.EAGER:
            return self._freeze_tensor(value)
        if kind is Kind.ARRAY and value.size <= _COPIED_ELEMENTS and self._items_left > 0:
            self._items_left -= value.size // _ELEMENTS_PER_ITEM
            return value.copy()
        count = KEPT_ITEMS if depth < _KEPT_DEPTH and self._items_left > 0 else 0
        if count and kind in (Kind.SEQUENCE, Kind.MAPPING):
            self._items_left -= min(count, len(value))
        if kind is Kind.SEQUENCE:
            return Copy(type(value), len(value), [self(item, depth + 1) for item in itertools.islice(value, count)])
        if kind is Kind.MAPPING:
            items = [(key, item) for key, item in itertools.islice(value.items(), count) if isinstance(key, (str, int))]
            return Copy(type(value), len(value), {key: self(item, depth + 1) for key, item in items})
        attributes = None
        if kind is Kind.RECORD and depth < 2:
            attributes = {name: self(item, depth + 2) for name, item in attributes_of(value).items()}
        try:
            return Reference(type(value), weakref.ref(value), attributes)
        except TypeError:
            return Reference(type(value), lambda: None, attributes)

    def _freeze_tensor(self, tensor: Any) -> Any:
        if id(tensor) in self._operands:
            return Operand(self._operands[id(tensor)])
        if self._is_lasting and tf_internals.size_of(tensor) > _COPIED_ELEMENTS:
            return Reference(type(tensor), weakref.ref(tensor))
        # A bad tensor is judged when the script lets go of it, which a snapshot must not put off.
        is_watched = self._is_lasting or weakref.getweakrefcount(tensor) > 0
        return tf_internals.elements_of(tensor) if is_watched and tensor.dtype.is_floating else tensor


def as_it_is(value: Any) -> Any:
    """Takes the place of a `Freezer` while the frame itself is stopped."""
    return value


class Snapshot:
    def __init__(self, values: dict[str, Any], is_live: bool = False) -> None:
        self.id = next(_snapshot_ids)
        self.values, self.is_live = values, is_live
        # Those of its module's names that the function uses.
        self.globals: dict[str, Any] = {}
        self.unassigned: list[str] = []
        by_id[self.id] = self


def _is_data(name: str, value: Any) -> bool:
    return not name.startswith("__") and kind_of(type(value)) is not Kind.CODE  # type: ignore[arg-type]


def release_locals(frame: types.FrameType | None) -> None:
    """
    Before Python 3.13, reading a function's names leaves a dict of them in its frame, which keeps alive what the script
    deletes later. This empties those of a frame and its callers. None of them may be the frame of a tracer's event,
    from whose dict Python sets the names.
    """
    while frame is not None and sys.version_info < (3, 13):
        code = frame.f_code
        if code.co_flags & inspect.CO_OPTIMIZED and stacks.role_of(code.co_filename) in ("user", "layer"):
            names = frame.f_locals
            # It is held by the frame, by `names` and as the argument, unless the script has it from `locals()`.
            if sys.getrefcount(names) <= 3:
                for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                    names.pop(name, None)
        frame = frame.f_back


def is_untraced() -> bool:
    """Whether no frame can be that of a trace function's event."""
    return sys.gettrace() is None and sys.getprofile() is None


def snapshot_of(
    activation: Activation, vocabulary: Vocabulary, freeze: Callable[[Any], Any], result: Any = None
) -> Snapshot:
    """`result` is what a layer returns."""
    own, held = activation.frames[0], {}
    for frame in activation.frames:
        held.update(frame.f_locals)
    if activation.layer is not None:
        given = held.get("args") or (held.get("inputs"),)
        held = {"self": activation.layer, "inputs": given[0], **({} if result is None else {"outputs": result})}
    elif own.f_code.co_name == "<module>":
        held = {name: value for name, value in held.items() if _is_data(name, value)}
    elif stacks.is_converted(own.f_code.co_filename):
        assigned = {name: value for name, value in held.items() if kind_of(type(value)) is not Kind.UNASSIGNED}  # type: ignore[arg-type]
        held = {name: value for name, value in assigned.items() if name in vocabulary.mentioned}
    values = {name: freeze(value) for name, value in held.items() if name.isidentifier() and name != "__class__"}
    snapshot = Snapshot(values, freeze is as_it_is)
    if activation.layer is not None:
        snapshot.unassigned = ["outputs"] if result is None else []
        return snapshot
    is_module = own.f_code.co_name == "<module>"
    assigned_here = set() if own.f_code.co_name == "<lambda>" else vocabulary.assigned
    snapshot.unassigned = sorted(assigned_here - set(own.f_globals if is_module else values))
    for name in () if is_module else vocabulary.mentioned - assigned_here - set(values):
        if name in own.f_globals and _is_data(name, own.f_globals[name]):
            snapshot.globals[name] = freeze(own.f_globals[name])
    return snapshot
