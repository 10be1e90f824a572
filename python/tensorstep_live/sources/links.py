"""Adds to a trace what made the bad values that were fed to it, and answers questions about its data."""

from __future__ import annotations

import functools
import math
import sys
import time
from types import FrameType
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from ..model import stacks
from ..model.op_traits import gives_batch, has_flag
from ..model.steps import single_node
from ..model.values import Value
from ..tf_internals import dtypes
from ..wire.channel import Json
from ..wire.trace import Trace
from .batches import data_being_adapted, own_name_of, parts_of_batch
from .constants import watch_constants
from .maps import Element, MapObserver, array_in
from .matching import distinct_count, equal, kinds_in
from .numpy_faults import recent_faults
from .numpy_steps import steps_of
from .rows import RowFinder

_SECONDS = 10
_BAD_PARTS_TRIED = 16
_LOADING_CALLS = {"load_model", "load_weights", "restore", "load_partial"}


def _checkpoint() -> str | None:
    """The file from which a library is loading weights just now."""
    path = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in _LOADING_CALLS and stacks.is_library(frame.f_code.co_filename):
            names = frame.f_locals
            path = names.get("filepath") or names.get("save_path") or names.get("export_dir") or path
        frame = frame.f_back
    return path and str(path)


def _bad_parts(array: np.ndarray, rank: int) -> Iterator[tuple[int, np.ndarray]]:
    """The first few parts of that rank which hold Inf or NaN, each with its place."""
    parts = array.reshape(-1, *array.shape[array.ndim - rank :])
    is_bad = ~np.isfinite(parts.reshape(len(parts), -1)).all(axis=1)
    return ((place, parts[place, ...]) for place in np.flatnonzero(is_bad)[:_BAD_PARTS_TRIED])


def _begins_with(padded: np.ndarray, part: np.ndarray) -> bool:
    if padded.ndim != part.ndim or padded.dtype != part.dtype or any(np.less(padded.shape, part.shape)):
        return False
    return bool(np.all(equal(padded[(..., *map(slice, part.shape))], part)))


def _slot_that_gave(element: Element, batch: np.ndarray, others: Sequence[np.ndarray], kinds: set[str]) -> int | None:
    """The result of the element that is in the batch, after whatever batching, padding or unbatching came between."""
    results = [array_in(result) for result in element.results]
    telling = [it for it in results if it is not None and distinct_count(it) >= 2]

    def has_its_siblings(place: int) -> bool:
        parts = [other[place, ...] if batch.ndim and other.ndim and len(other) > place else other for other in others]
        return not telling or not parts or any(_begins_with(part, result) for part in parts for result in telling)

    for slot, result in enumerate(results):
        if result is None or result.dtype != batch.dtype or not kinds_in(result) & kinds:
            continue
        rank = min(batch.ndim, result.ndim)
        for each in (rank, rank - 1) if rank > 1 else (rank,):
            for place, taken in _bad_parts(batch, each):
                # One NaN is like any other, so the rest of the element must be there too.
                is_told = distinct_count(taken) >= 2 or (each == rank and has_its_siblings(place))
                if is_told and any(_begins_with(taken, made) for _, made in _bad_parts(result, each)):
                    return slot
    return None


class DataSources:
    def __init__(self, maps: MapObserver | None) -> None:
        self._maps, self._constants = maps, watch_constants()
        self._trace: Trace | None = None
        self._rows: Callable[[], RowFinder] = RowFinder
        self._deadline = 0.0

    def facts(self) -> Json:
        """What a trace's message says besides."""
        return {"checkpoint": _checkpoint(), "roundedConstants": list(self._constants.values())}

    def extend(self, trace: Trace) -> None:
        """The trace is then the one that questions are about."""
        self._trace, self._rows = trace, functools.lru_cache(maxsize=1)(RowFinder)
        self._deadline = time.monotonic() + _SECONDS
        if _checkpoint() is not None:
            return
        own = list(trace.events)
        trace.is_repeating, trace.place = True, None
        try:
            self._link(trace, 0, math.inf, math.inf)
        except Exception:
            trace.events = own
            raise
        places = {id(event): place for place, event in enumerate(trace.events)}
        starts = [*(places.pop(id(event)) for event in own), len(trace.events)]
        trace.steps = [it._replace(first_event=starts[it.first_event]) for it in trace.steps]
        for place in places.values():
            trace.events[place]["isBeforeRun"] = True

    def forget(self) -> None:
        self._trace, self._rows = None, RowFinder

    def sample_at(self, key: int, position: int | None) -> Json | None:
        trace = self._trace
        if trace is None:
            return None
        event = next((it for it in trace.events if key in it["out"]), None)
        array = trace.values[key].array if key in trace.values else None
        if event is None or array is None:
            return None
        is_element = self._maps is not None and any(it.body.id == event["scope"] for it in self._maps.maps)
        if position is None and not is_element:
            return None
        return self._rows().sample_at(array, position, _beside(trace, event, key), is_element)

    def _link(self, trace: Trace, start: int, maps_before: float, faults_before: float) -> None:
        """Puts each maker's ops just before the event, from `start` on, that took in what it made."""
        events, linked, links = trace.events[start:], [], []
        for event in events:
            end = len(trace.events)
            if _takes_in_bad_value(trace, event):
                trace.run = event["run"]
                made = [
                    it for key in event["out"] for it in self._makers(trace, event, key, maps_before, faults_before)
                ]
                links += [(event, made)] if made else []
                _name_outputs(trace, event)
            linked += [*trace.events[end:], event]
        trace.events[start:] = linked
        for event, made in links:
            event.update(upstream=trace.ids(made), isFed=True)

    def _makers(self, trace: Trace, event: Json, key: int, maps_before: float, faults_before: float) -> Iterator[Value]:
        """One for the value's NaN and one for its Inf, unless one made both."""
        value = trace.values[key]
        array: Any = value.array if value.is_bad else None
        kinds = set() if array is None else kinds_in(array)
        adapted = data_being_adapted() if kinds else None
        if adapted is not None and kinds_in(adapted) and adapted.ndim > array.ndim:
            first = len(trace.events)
            data = _add_adapted(trace, adapted)
            self._link(trace, first, 0, faults_before)
            yield data
            return
        others = _beside(trace, event, key) if kinds else []
        maps = [it for it in self._maps.maps if it.number < maps_before] if self._maps else []
        for watched in maps:
            for element in reversed(list(watched.bad_elements)):
                slot = _slot_that_gave(element, array, others, kinds) if self._goes_on(kinds) else None
                if slot is not None:
                    start = trace.mark()
                    results = watched.replay(element, trace, shows_data=True)
                    if not results or not results[slot].is_bad:
                        trace.cut_back(start)
                        continue
                    self._link(trace, start.events, watched.number, faults_before)
                    kinds -= kinds_in(results[slot].array)  # type: ignore[arg-type]
                    yield results[slot]
        whole = functools.lru_cache(maxsize=1)(lambda: self._rows().whole_of(array))
        faults = [fault for fault in recent_faults() if fault.number < faults_before]
        for fault in faults:
            steps = steps_of(fault) if self._goes_on(kinds) else []
            step = next(
                (it for it in steps if kinds & kinds_in(it.result) and it.gave(array, whole, fault is faults[0])), None
            )
            if step is not None:
                first = len(trace.events)
                result = step.write(trace)
                self._link(trace, first, 0, fault.number)
                kinds -= kinds_in(step.result)
                yield result

    def _goes_on(self, kinds: set[str]) -> bool:
        return bool(kinds) and time.monotonic() < self._deadline


def _takes_in_bad_value(trace: Trace, event: Json) -> bool:
    op = trace.scopes[event["scope"]].op_of(event["node"])
    is_from_outside = event.get("isFed") or has_flag(op, "constant") or has_flag(op, "callsPython")
    return is_from_outside and any(trace.values[key].is_bad and not trace.values[key].is_judged for key in event["out"])


def _name_outputs(trace: Trace, event: Json) -> None:
    scope, values = trace.scopes[event["scope"]], [trace.values[key] for key in event["out"]]
    op = scope.op_of(event["node"])
    names: Sequence[str | None] | None = None
    if gives_batch(op) or op == "OptionalGetValue":
        event["isBatch"], names = True, parts_of_batch(values)
    # A graph's tensors have the names under which it was traced.
    if names is None and len(scope.nodes) == 1 and not op.startswith("numpy."):
        names = [own_name_of(value) for value in values]
    if names and any(names):
        event["names"] = names


def _add_adapted(trace: Trace, data: np.ndarray) -> Value:
    value = Value(dtypes.as_dtype(data.dtype).as_datatype_enum, array=data)
    name = own_name_of(value) or "adapt's data"
    scope = single_node("numpy.ndarray", name, stacks.CreationSite(stacks.current_stack()))
    scope.expression = name
    trace.add(scope, name, None, [], [value], isRecorded=True, isFed=True, names=[name])
    return value


def _beside(trace: Trace, event: Json, key: int) -> list[np.ndarray]:
    """The other tensors of the same batch: the op's other outputs, or what else was given to the same function."""
    is_given = len(event["out"]) == 1 and not event["in"]
    events = [it for it in trace.events if it["scope"] == event["scope"] and is_given] or [event]
    keys = {other for it in events if it.get("isFed") or it.get("isArgument") for other in it["out"]} - {key}
    arrays = (trace.values[other].array for other in sorted(keys))
    return [array for array in arrays if array is not None]
