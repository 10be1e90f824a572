"""The function that is called in place of the script's. It records what a replay needs, and tests the results."""

from __future__ import annotations

import collections
import threading
from typing import Any, Container, Sequence

import numpy as np
from tensorflow.core.framework import attr_value_pb2

from ..model.bodies import Body, Endpoint, Library, Scope
from ..model.values import FLOAT32, INEXACT, is_bad_tensor
from ..replay import kernels
from ..tf_internals import context, size_of
from .alarms import METRIC, OUTPUT, STATE, AlarmReader, Key
from .builder import Builder, Tap
from .compiled_updates import move_writes_out
from .failure_snapshot import Stash
from .probes import GRADIENT
from .taps import EXPOSED, Plan, Planner, Surroundings, is_compiled, loss_kind
from .updates import LARGE
from .usage import find_usages

_KEPT_ATTRIBUTES = ("_input_shapes", "_construction_context")


def _keep_freed_memory() -> None:
    """
    Old values are freed all at once, so glibc would hand their pages to the system and fault them in again at every
    step. It keeps up to twice the size of the largest block that it has seen freed.
    """
    np.empty(16 * 2**20, np.uint8)


class Wrapper:
    """It returns the function's results, the taps, variables' old values, and a vector of alarms."""

    def __init__(
        self,
        library: Library,
        body: Body,
        arguments: Sequence[Any],
        metrics: Container[int],
        losses: Sequence[tuple[Scope, Endpoint]],
        wanted: dict[int, list[Endpoint]],
    ) -> None:
        """`metrics` has the positions of a metric's variables. `wanted` are tensors to return."""
        self.library, self.body, self.wanted = library, body, wanted
        self._places: dict[str, int] = {}
        planner = Planner(library, losses, wanted)
        masks = [(name, 0) for name, tensor in zip(body.arguments, arguments) if is_bad_tensor(tensor)]
        self.plan = Plan(body, planner, Surroundings(), masks)
        self.variables = find_usages(library, self.plan)
        self.uninitialized = {index for index in self.variables if not kernels.is_initialized(arguments[index])}
        self.written = [i for i, usage in self.variables.items() if usage.write_count and i not in self.uninitialized]
        self._alarm_keys: list[Key] = []
        self.output_count = len(body.definition.signature.output_arg)
        # For each device, the variables whose old values are kept whole.
        self._saved: list[tuple[list[int], Stash]] = []
        builder = self._build(arguments, planner.stashes, metrics)
        # XLA locks a step's variables while it runs, which no longer covers the writes that are moved out of it.
        self._lock = threading.Lock() if move_writes_out(builder, self._large_handles(arguments), planner) else None
        kinds = [kind for kind, _ in self._alarm_keys]
        # For each loss, its place among the alarms, if it has one.
        self.loss_places = [kinds.index(it) if it in kinds else None for it in map(loss_kind, range(len(losses)))]
        self.alarms = AlarmReader(self._alarm_keys, self.loss_places)
        # By scope, and for each call of it, the positions of its wanted tensors among the results.
        self.exposed = {
            scope: [{endpoint: self._places[kind] for endpoint, kind in kinds.items()} for kinds in calls]
            for scope, calls in planner.exposed.items()
        }
        self.result_count = len(builder.definition.signature.output_arg)
        self.name = planner.register(builder)
        self._definitions = [definition.signature.name for definition in planner.definitions]
        for definition in planner.definitions:
            context.context().add_function_def(definition)
        _keep_freed_memory()

    def run(self, arguments: Sequence[Any], attrs: Any) -> list[Any]:
        if self._lock is None:
            return kernels.run(self.name, arguments, attrs, self.result_count)
        with self._lock:
            return kernels.run(self.name, arguments, attrs, self.result_count)

    def release(self) -> None:
        for name in self._definitions:
            context.context().remove_function(name)

    def taps_in(self, results: Sequence[Any]) -> Sequence[Any]:
        return results[self.output_count : self.output_count + len(self.plan.taps)]

    def read_late_variables(self, arguments: Sequence[Any]) -> dict[int, Any]:
        """It can neither keep nor test those that had no value when it was built. They may still have none."""
        return {
            index: kernels.read_variable(arguments[index], self.variables[index].dtype or 0)
            if kernels.is_initialized(arguments[index])
            else None
            for index in self.uninitialized
        }

    def old_values(self, results: Sequence[Any] | None) -> dict[int, Any]:
        """By argument. A call with no results has failed."""
        values: dict[int, Any] = {}
        for position, (indices, stash) in enumerate(self._saved, -1 - len(self._saved)):
            packed = results[position] if results else stash.take()
            if packed is not None:
                values.update(zip(indices, kernels.unpack_optional(packed, stash.dtypes)))
        return values

    def _build(self, arguments: Sequence[Any], batches: Sequence[Stash], metrics: Container[int]) -> Builder:
        builder = self._with_signature()
        by_device = collections.defaultdict(list)
        for index in self.written:
            if self.variables[index].write_count > len(self.variables[index].row_taps):
                by_device[arguments[index].device].append(index)
        for device, indices in by_device.items():
            self._saved.append((indices, Stash(builder, [self._read(builder, index) for index in indices], device)))
        stashes = [stash for _, stash in self._saved]
        call, results = self._add_call(builder, [stash.store for stash in stashes])
        # To wait for a call is to wait only for its effects, and an op that gives a result can fail later.
        ends = [builder.arrival(tap) for tap in results[: self.output_count] if stashes or batches]
        for stash in (*stashes, *batches):
            stash.empty_after(builder, [call, *ends])

        returned = results[: self.output_count + len(self.plan.taps)]
        sums: dict[Key, list[Tap]] = collections.defaultdict(list, {(STATE, 0): []})
        for slot, tap in enumerate(results[: self.output_count]):
            if tap.dtype in INEXACT:
                sums[OUTPUT, slot].append(builder.sum_of_squares(tap, ""))
        for position, (alarm, tap) in enumerate(zip(self.plan.alarms, results[len(returned) :])):
            if not alarm.kind.startswith(EXPOSED):
                sums[alarm.kind, 0 if alarm.kind == GRADIENT else position].append(tap)
            else:
                self._places[alarm.kind] = len(returned)
                returned.append(tap)
        for index in self.written:
            tests = self._test_variable(builder, index, arguments[index].device, call, self.taps_in(results))
            sums[(METRIC, index) if index in metrics else (STATE, 0)] += tests
        self._alarm_keys = [key for key, terms in sums.items() if terms] or [(STATE, 0)]
        alarms = builder.vector([builder.total(sums[key]) for key in self._alarm_keys])
        for tap in (*returned, *(stash.packed for stash in stashes), alarms):
            builder.add_result(tap)
        return builder

    def _large_handles(self, arguments: Sequence[Any]) -> list[str]:
        if not any(is_compiled(body.definition) for body in self.library.bodies):
            return []
        counts = collections.Counter(map(id, arguments))
        return [
            self.body.arguments[index]
            for index in self.written
            if self.variables[index].dtype == FLOAT32
            and counts[id(arguments[index])] == 1
            and size_of(kernels.read_variable(arguments[index], FLOAT32)) >= LARGE
        ]

    def _test_variable(self, builder: Builder, index: int, device: str, call: str, taps: Sequence[Tap]) -> list[Tap]:
        usage = self.variables[index]
        if usage.dtype not in INEXACT or (usage.is_covered and not self.uninitialized):
            return []
        if usage.write_count == len(usage.sum_taps):
            return [taps[position] for position in usage.sum_taps]
        if usage.write_count == len(usage.row_taps):
            return [taps[first + 2] for first in usage.row_taps]
        return [builder.sum_of_squares(self._read(builder, index, f"^{call}"), device)]

    def _with_signature(self) -> Builder:
        builder = Builder(self.body.name)
        definition, original = builder.definition, self.body.definition
        definition.signature.input_arg.extend(original.signature.input_arg)
        definition.signature.is_distributed_communication = original.signature.is_distributed_communication
        for index in original.arg_attr:
            definition.arg_attr[index].CopyFrom(original.arg_attr[index])
        definition.resource_arg_unique_id.update(original.resource_arg_unique_id)
        for name in _KEPT_ATTRIBUTES:
            if name in original.attr:
                definition.attr[name].CopyFrom(original.attr[name])
        return builder

    def _read(self, builder: Builder, index: int, *after: str) -> Tap:
        dtype = self.variables[index].dtype or 0
        node = builder.add("ReadVariableOp", [self.body.arguments[index], *after], dtype=dtype)
        return Tap(f"{node}:value:0", dtype)

    def _add_call(self, builder: Builder, after: Sequence[str]) -> tuple[str, list[Tap]]:
        original = self.body.definition
        types = [*(arg.type for arg in original.signature.output_arg), *(tap.dtype for tap in self.plan.results)]
        callee = self.plan.finish(self.plan.results) if self.plan.results else self.body.name
        call = builder.add(
            "StatefulPartitionedCall",
            [*self.body.arguments, *(f"^{node}" for node in after)],
            Tin=[arg.type for arg in original.signature.input_arg],
            Tout=types,
            f=attr_value_pb2.AttrValue(func={"name": callee}),
            config_proto=attr_value_pb2.AttrValue(s=context.context().function_call_options.config_proto_serialized),
        )
        if is_compiled(original):
            builder.nodes[call].attr["_XlaMustCompile"].b = True
        builder.keep(call)
        return call, [Tap(f"{call}:output:{index}", dtype) for index, dtype in enumerate(types)]
