"""Observes the functions that the script gives to `Dataset.map`."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import itertools
import os
import weakref
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
from tensorflow.core.framework import attr_value_pb2

from .. import tf_internals
from ..model import stacks
from ..model.bodies import Body, Library
from ..model.values import RESOURCE, VARIANT, Value, array_of
from ..replay import kernels
from ..replay.interpreter import Replay
from ..replay.recording import CannotGoOn, Failed, Recording
from ..tf_internals import EagerTensor, context, ops, patch, size_of
from ..wire.channel import Channel
from ..wire.reporter import Reporter
from ..wire.trace import Trace
from .fingerprints import Original, plain_fingerprint
from .map_functions import BOOL, MapCopy, without_callbacks

# After so many bad elements that did no harm, they are masks or gaps that the model handles, and cost too much to keep.
_MOST_BAD_ELEMENTS = 4096
_KEPT_BYTES = 64 * 2**20
# A dataset may be gone by the time that its bad element does harm. One that gave none is not kept.
_KEPT_MAPS = 16
# TensorFlow's own tokens are numbered, and taking two would change those of the script's callbacks.
_TOKENS = ("tensorstep_arrays", "tensorstep_tensors")
_TENSORFLOW = os.sep + "tensorflow" + os.sep


class Element(NamedTuple):
    """One call of a map function."""

    arguments: list[Any]
    results: list[Any]
    taps: list[Any]
    size: int


class _Gate:
    """
    A truth value that a function is given, and that can be changed while it runs. A variable would make the function
    stateful, so this writes to a tensor of its own.
    """

    def __init__(self) -> None:
        with ops.device("/cpu:0"):
            (self.tensor,) = kernels.run("DeepCopy", [kernels.constant(False, BOOL)], ("T", BOOL))
        self._cell = ctypes.c_bool.from_address(np.asarray(memoryview(self.tensor)).ctypes.data)

    def set(self, is_open: bool) -> None:
        self._cell.value = is_open


class WatchedMap:
    def __init__(
        self, number: int, library: Library, body: Body, captured: Sequence[Any], graph: Any, channel: Channel
    ) -> None:
        self.number, self.library, self.body, self._channel = number, library, body, channel
        # The graph has the stacks of the function's ops.
        self._captured, self._graph = list(captured), graph
        self.copy = MapCopy(library, body, len(body.arguments) - len(captured))
        self.gates: list[_Gate] = []
        self.original = Original(None, 0, ())
        self.is_announced = False
        self.bad_elements: collections.deque[Element] = collections.deque()
        self.bad_count = self._bytes = 0

    def keep(self, element: Element) -> None:
        self.bad_count += 1
        self._bytes += element.size
        self.bad_elements.append(element)
        while self._bytes > _KEPT_BYTES and len(self.bad_elements) > 1:
            self._bytes -= self.bad_elements.popleft().size

    def replay(self, element: Element, trace: Trace, shows_data: bool) -> list[Value]:
        """Adds the call's ops to the trace. With `shows_data`, its arguments are shown as fed."""

        def value_of(given: Any, dtype: int) -> Value:
            if given is None or dtype == RESOURCE:
                return Value(dtype)
            return Value.of(given if isinstance(given, EagerTensor) else kernels.constant(given, dtype))

        declared = self.body.definition.signature.input_arg
        arguments = [value_of(it, arg.type) for it, arg in zip([*element.arguments, *self._captured], declared)]
        for name, value in zip(self.body.arguments, arguments[: len(element.arguments)] if shows_data else ()):
            trace.add(self.body, name, None, [], [value], isFed=True, isRecorded=True)
        taps = [value_of(it, dtype).tensor for it, dtype in zip(element.taps, self.copy.plan.dtypes)]
        with Replay(trace, self.library, self._channel) as replay, contextlib.suppress(CannotGoOn, Failed):
            return replay.run_body(self.body, arguments, None, Recording(self.copy.plan, taps))
        return []


def array_in(part: Any) -> np.ndarray | None:
    """Of something that the callback was given."""
    if isinstance(part, EagerTensor):
        return None if tf_internals.dtype_of(part) == VARIANT else array_of(part)
    return None if part is None else np.asarray(part, object if isinstance(part, bytes) else None)


def _is_called_by_user() -> bool:
    """Keras and other libraries map functions of their own."""
    callers = (file for file, _, _ in stacks.current_stack() if not (_TENSORFLOW in file and stacks.is_library(file)))
    return not stacks.is_library(next(callers, "<none>"))


def _release(names: Sequence[str]) -> None:
    for name in names:
        context.context().remove_function(name)


class MapObserver:
    def __init__(self, reporter: Reporter, new_library: Callable[[], Library]) -> None:
        self._reporter, self._new_library = reporter, new_library
        self._maps: weakref.WeakValueDictionary[int, WatchedMap] = weakref.WeakValueDictionary()
        self._recent: collections.deque[WatchedMap] = collections.deque(maxlen=_KEPT_MAPS)
        self._numbers = itertools.count()
        # TensorFlow holds its callbacks weakly.
        self._callbacks = (lambda *given: self._take(given), tf_internals.eager_callback(self._take))
        tf_internals.callbacks.update(zip(_TOKENS, self._callbacks))
        self._has_watched = False
        reporter.channel.on_interest = self._set_gates
        for name in ("map_dataset", "parallel_map_dataset"):
            patch(name)(self._make_dataset)
        patch("serialize_dataset")(self._serialize)
        patch("snapshot_dataset")(self._snapshot)

    @property
    def maps(self) -> list[WatchedMap]:
        """The latest first."""
        return sorted(self._maps.values(), key=lambda watched: -watched.number)

    def _make_dataset(self, make: Callable[..., Any], source: Any, captured: Any, *args: Any, **attrs: Any) -> Any:
        graph = None if context.executing_eagerly() else ops.get_default_graph()
        # Any other graph may be saved, and the copy must not get into a file.
        is_in_pipeline = graph is None or str(getattr(graph, "name", "")).startswith("Dataset_")
        # The executor for one thread cannot run a Switch.
        can_switch = attrs.get("use_inter_op_parallelism") is not False
        is_eager = ops.executing_eagerly_outside_functions()
        if is_eager and is_in_pipeline and can_switch and _is_called_by_user() and self._reporter.channel.is_open:
            function = attrs["f"]
            with self._reporter.working("a Dataset.map function"):
                watched = self._watch(function, captured if graph is None else (), is_nested=graph is not None)
                if watched is not None:
                    captured = [*captured, *(gate.tensor for gate in watched.gates)]
                    name = watched.copy.plan.builder.name
                    attrs["f"] = name if graph is None else attr_value_pb2.NameAttrList(name=name)
                    # The copy lasts as long as what calls it.
                    owner = function if graph is None else graph
                    owner._tensorstep_maps = [*getattr(owner, "_tensorstep_maps", ()), watched]
            if graph is not None:
                function.add_to_graph(graph)
        return make(source, captured, *args, **attrs)

    def _serialize(self, serialize: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A SavedModel that holds the dataset is loaded where there is no callback."""
        graph = serialize(*args, **kwargs)
        if self._has_watched and isinstance(graph, EagerTensor):
            with self._reporter.working("a dataset that is being saved"):
                graph = ops.convert_to_tensor(without_callbacks(array_of(graph).item(), _TOKENS))
        return graph

    def _snapshot(self, make: Callable[..., Any], source: Any, *args: Any, **attrs: Any) -> Any:
        if self._has_watched and context.executing_eagerly() and not attrs.get("hash_valid"):
            with self._reporter.working("the fingerprint of a Dataset.snapshot"):
                originals = {it.copy.plan.builder.name: it.original for it in self.maps}
                fingerprint = plain_fingerprint(source, originals, lambda plain: make(plain, *args, **attrs))
                if fingerprint is not None:
                    attrs.update(hash_valid=True, hash=fingerprint)
        return make(source, *args, **attrs)

    def _watch(self, function: Any, captured: Sequence[Any], is_nested: bool) -> WatchedMap | None:
        library = self._new_library()
        site = stacks.CreationSite(stacks.current_stack())
        body = library.body(function.name.decode(), lambda: site)
        if not body.results or all(node.op == "Identity" for node in body.nodes):
            return None
        watched = WatchedMap(next(self._numbers), library, body, captured, function.graph, self._reporter.channel)
        self._has_watched = True
        self._announce(watched)
        watched.gates = [] if is_nested else [_Gate(), _Gate()]
        # An eager op is given only its function's name.
        attribute = tf_internals.value_to_attr_value(function if is_nested else body.name, "func", "f")
        watched.original = Original(attribute, len(watched.gates), [it.definition for it in library.bodies])
        token = _TOKENS[watched.copy.takes_tensors]
        definitions = watched.copy.finish(token, watched.number, self._wants(watched) if is_nested else None)
        for definition in definitions:
            context.context().add_function_def(definition)
        release: Any = weakref.finalize(watched, _release, [definition.signature.name for definition in definitions])
        release.atexit = False
        self._maps[watched.number] = watched
        self._set_gates()
        return watched

    def _announce(self, watched: WatchedMap) -> None:
        if self._reporter.channel.interest.has_breakpoints and not watched.is_announced:
            self._reporter.announce(watched.library.bodies)
            watched.is_announced = True

    def _has_breakpoint(self, watched: WatchedMap) -> bool:
        """Until the debugger knows of its nodes, any breakpoint may be theirs."""
        interest = self._reporter.channel.interest
        is_watched = any(body.id in interest.watched for body in watched.library.bodies)
        return is_watched or (interest.has_breakpoints and not watched.is_announced)

    def _wants(self, watched: WatchedMap) -> tuple[bool, bool]:
        """Whether to call back for a healthy element, and for a bad one."""
        has_breakpoint = self._has_breakpoint(watched)
        return has_breakpoint, has_breakpoint or watched.bad_count < _MOST_BAD_ELEMENTS

    def _set_gates(self) -> None:
        for reference in self._maps.valuerefs():
            watched = reference()
            for gate, is_open in zip(watched.gates, self._wants(watched)) if watched else ():
                gate.set(is_open)

    def _take(self, given: Sequence[Any]) -> Any:
        """Runs in a thread of the pipeline, which no fault here may fail."""
        with contextlib.suppress(Exception):
            watched = self._maps[int(array_in(given[0]))]  # type: ignore[arg-type]
            size = sum(4 * size_of(it) if isinstance(it, EagerTensor) else _size_of(it) for it in given)
            element = Element(*watched.copy.split(given[1:]), size)
            if self._has_breakpoint(watched):
                self._show(watched, element)
            results = (array_in(result) for result in element.results)
            if any(it is not None and it.dtype.kind == "f" and not np.isfinite(it).all() for it in results):
                if not watched.bad_count:
                    self._recent.append(watched)
                watched.keep(element)
            if watched.bad_count == _MOST_BAD_ELEMENTS:
                self._set_gates()
        return given[0]

    def _show(self, watched: WatchedMap, element: Element) -> None:
        reporter = self._reporter
        with reporter.working("an element of a Dataset.map function"):
            self._announce(watched)
            self._set_gates()
            if self._has_breakpoint(watched):
                trace = Trace()
                trace.run, trace.is_whole, trace.show_page = reporter.current_run, True, reporter.show_page
                watched.replay(element, trace, shows_data=False)
                reporter.report(trace, ends_run=False)


def _size_of(given: Any) -> int:
    return len(given) if isinstance(given, bytes) else np.asarray(given).nbytes
