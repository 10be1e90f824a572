"""Observes `Session.run`. It adds no node to the script's graph, which would change the seeds of later ones."""

from __future__ import annotations

import weakref
from typing import Any, Callable, Sequence

import numpy as np
from tensorflow.python.client import session as session_module
from tensorflow.python.framework import errors

from . import kernels, stacks
from .bodies import Endpoint, Library, Node, Scope, in_running_order, writes_variable
from .dataflow import REF_VARIABLES, Dataflow, is_emulated, written_refs
from .replay import CannotGoOn, Failed, Recording, Replay, failure_message
from .reporter import Reporter, Trace
from .steps import NOT_REPRODUCED, SPOILED, Step, Strays, reconcile, trace_of
from .taps import tapped_slots
from .values import RESOURCE, VARIANT, Value, bad_pattern, is_finite

_PASSES_HANDLE = {"Identity", "Enter", "RefEnter", "Switch", "RefSwitch", "RefIdentity"}


def _endpoint(tensor: Any) -> Endpoint:
    return tensor.op.name, tensor.value_index


def _variable_behind(tensor: Any) -> Any:
    op = tensor.op
    while op.type in _PASSES_HANDLE or written_refs(op.type, op.op_def):
        op = op.inputs[0].op
    return op if op.type in REF_VARIABLES or op.type == "VarHandleOp" else None


def _reader_of(variable: Any) -> Any:
    """A tensor that can be fetched, with no effect, for the variable's value."""
    if variable.type in REF_VARIABLES:
        return variable.outputs[0]
    reads = [op for op in variable.outputs[0].consumers() if op.type == "ReadVariableOp" and not op.control_inputs]
    return min(reads, key=lambda op: op._id).outputs[0] if reads else None


class Subgraph(Scope):
    """The part of a graph that a run with certain fetches and feeds needs."""

    def __init__(self, graph: Any, roots: Sequence[Any], fed: frozenset[Endpoint]) -> None:
        stack, graph_reference = stacks.current_stack(), weakref.ref(graph)
        super().__init__(
            None,
            lambda name: stacks.origin_of(graph_reference().get_operation_by_name(name)) or stacks.Origin(stack),  # type: ignore[union-attr]
        )
        ops, pending = {}, list(roots)
        fed_nodes = {name for name, _ in fed}
        while pending:
            op = pending.pop()
            if op.name not in ops:
                ops[op.name] = op
                if op.name not in fed_nodes:
                    pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
        nodes = {}
        for op in sorted(ops.values(), key=lambda op: op._id):
            node = nodes[op.name] = Node(op.node_def, op.op_def)
            if op.name in fed_nodes:
                node.controls = []
            else:
                node.inputs = [_endpoint(tensor) for tensor in op.inputs]
        self.nodes = in_running_order(nodes, nodes)

        def lookup(name: str) -> tuple[Any, Any]:
            function = graph._get_function(name)
            traced = getattr(function, "_cached_graph", None)
            return function.definition, lambda: traced

        self.library = Library(lookup)
        self.library.include_callees(self)
        self.scope_ids = frozenset(scope.id for scope in (self, *self.library.bodies))

        variables = [op for op in ops.values() if op.type in REF_VARIABLES or op.type == "VarHandleOp"]
        self.readers = {op.name: _reader_of(op) for op in variables if _reader_of(op) is not None}
        written, self.taps = set(), {}
        for node in self.nodes:
            op = ops[node.name]
            if node.name in fed_nodes:
                continue
            if writes_variable(node.op) or node.callees():
                handles = [tensor for tensor in op.inputs if tensor.dtype.as_datatype_enum == RESOURCE]
            else:
                handles = [op.inputs[index] for index in written_refs(node.op, node.op_def)]
            written |= {variable.name for variable in map(_variable_behind, handles) if variable is not None}
            outputs = [op.outputs[slot] for slot in tapped_slots(node)]
            can_be_fetched = op._get_control_flow_context() is None and graph.is_fetchable(op)
            is_plain = all(t.dtype.as_datatype_enum != VARIANT and not t.dtype._is_ref_dtype for t in outputs)
            if node.is_unrepeatable and not is_emulated(node) and outputs and can_be_fetched and is_plain:
                self.taps[node.name] = outputs
        self.written = {name: reader for name, reader in self.readers.items() if name in written}
        # One that only fills variables, such as the initializer, is not counted as a run.
        self.is_setup = (
            not fed
            and all(root.type in ("Assign", "AssignVariableOp") or root.type == "NoOp" for root in roots)
            and not any("Apply" in node.op or node.op.startswith(("AssignAdd", "AssignSub")) for node in self.nodes)
        )
        self.shown_pattern: object = None


class SessionRun(Step):
    def __init__(self, observer: SessionObserver, subgraph: Subgraph, run: int, feeds: dict[Any, Any]) -> None:
        super().__init__(run)
        self._observer, self._subgraph, self._feeds = observer, subgraph, feeds
        self._stack = stacks.current_stack()
        self.before: dict[str, Any] = {}
        self.after: dict[str, Any] = {}
        self.taps: dict[str, Any] = {}
        self.fetched: dict[Any, Any] = {}
        self.judged: set[str] = set()
        self.error: Any = None

    def write(self, trace: Trace) -> None:
        subgraph = self._subgraph
        nodes = {node.name: node for node in subgraph.nodes}

        def value_of(array: Any, tensor: Any) -> Value:
            dtype = tensor.dtype.base_dtype
            return Value.of(kernels.constant(np.asarray(array, dtype.as_numpy_dtype), dtype.as_datatype_enum))

        before = {name: value_of(array, subgraph.readers[name]) for name, array in self.before.items()}
        for name, value in before.items():
            value.is_judged = name in self.judged and value.is_bad
        recording = Recording()
        for name, arrays in self.taps.items():
            recording.taps[name] = [value_of(*pair).tensor for pair in zip(arrays, subgraph.taps[name])]
        feeds = {_endpoint(tensor): value_of(array, tensor) for tensor, array in self._feeds.items()}
        with Replay(trace, subgraph.library) as replay:
            for name, node in nodes.items():
                if node.op in REF_VARIABLES or node.op == "VarHandleOp":
                    replay.shadow(name, node.attr("dtype").type, before.get(name))
            trace.set_variables(replay.variables)
            flow = Dataflow(replay, subgraph, feeds, recording)
            try:
                flow.run()
            except CannotGoOn as reason:
                trace.caveats.append(f"The replay ended early, because {reason}.")
            except Failed as failed:
                if type(failed.error) is type(self.error):
                    return
                trace.events.pop()
                trace.caveats.append(f"The replay ended early: {failure_message(failed.error)}")
            stand_in = self._observer.strays.scope("NoOp", "Session.run", self._stack, NOT_REPRODUCED)
            if self.error is not None:
                trace.add(stand_in, "Session.run", None, [], [], failure=failure_message(self.error))
                return
            outputs = [
                (tensor.name, flow.result(_endpoint(tensor)), value_of(array, tensor))
                for tensor, array in self.fetched.items()
            ]
            writes = [
                (name, replay.variables.get(name), value_of(array, subgraph.readers[name]))
                for name, array in self.after.items()
            ]
            for (name, _, _), value in zip(outputs, reconcile(trace, stand_in, outputs, writes)):
                trace.fetch(name, value)


class Watched:
    """What is known of one session."""

    def __init__(self) -> None:
        self.subgraphs: dict[Any, Subgraph | None] = {}
        # Variables' values after the last run, which are those before the next.
        self.values: dict[str, Any] = {}
        self.judged: set[str] = set()


class SessionObserver:
    def __init__(self, reporter: Reporter, strays: Strays) -> None:
        self.reporter, self.strays = reporter, strays
        self.has_unseen_runs = False
        self._sessions: weakref.WeakKeyDictionary[Any, Watched] = weakref.WeakKeyDictionary()

    def run(
        self, proceed: Callable[..., Any], session: Any, handle: Any, fetches: Any, feed_dict: Any, *rest: Any
    ) -> Any:
        reporter = self.reporter
        if handle is not None:
            reporter.say_once("Session.partial_run is not observed.")
        is_observed = handle is None and reporter.channel.is_open and not reporter.busy.is_set
        prepared = self._prepare(session, fetches, feed_dict) if is_observed else None
        if prepared is None:
            self._sessions.get(session, Watched()).values.clear()
            return proceed(session, handle, fetches, feed_dict, *rest)
        watched, subgraph, tensors, feeds = prepared

        def read(readers: dict[str, Any]) -> dict[str, Any]:
            try:
                return proceed(session, None, readers, None, None, None) if readers else {}
            except errors.OpError:
                # Some are not initialized yet.
                parts = [read({name: reader}) for name, reader in readers.items()] if len(readers) > 1 else []
                return {name: array for part in parts for name, array in part.items()}

        if self.has_unseen_runs or session.sess_str:
            watched.values.clear()
        # An initializer's variables have no earlier values, and TensorFlow would log each failed read.
        missing = {} if subgraph.is_setup else {k: v for k, v in subgraph.written.items() if k not in watched.values}
        watched.values.update(read(missing))
        before = {name: watched.values.pop(name) for name in subgraph.written if name in watched.values}

        def recorded(run: int) -> SessionRun:
            step = SessionRun(self, subgraph, run, feeds)
            unwritten = {name: reader for name, reader in subgraph.readers.items() if name not in subgraph.written}
            step.before, step.judged = {**read(unwritten), **before}, set(watched.judged)
            return step

        run = -1 if subgraph.is_setup else reporter.begin_run()
        try:
            result, fetched, taps = proceed(session, None, (fetches, tensors, subgraph.taps), feed_dict, *rest)
        except errors.OpError as error:
            if reporter.channel.interest.failures and not isinstance(error, errors.OutOfRangeError):
                error._tensorstep_step = recorded(run)
                error._tensorstep_step.error = error
            raise
        after = read(subgraph.written)
        watched.values.update(after)
        news = [array for array in map(np.asarray, fetched) if not is_finite(array)]
        bad_names = [name for name, array in after.items() if not is_finite(np.asarray(array))]
        news += [
            np.asarray(after[name])
            for name in bad_names
            if name not in before or bad_pattern(np.asarray(before[name])) != bad_pattern(np.asarray(after[name]))
        ]
        interest = reporter.channel.interest
        if news or interest.every_call or interest.bad_outputs or interest.has_breakpoints:
            step = recorded(run)
            step.after, step.taps, step.fetched = after, taps, dict(zip(tensors, fetched))
            with reporter.working("a Session run"):
                self._examine(step, subgraph, news)
            watched.judged.update(bad_names)
        return result

    def _examine(self, step: SessionRun, subgraph: Subgraph, news: Sequence[np.ndarray]) -> None:
        reporter = self.reporter
        if reporter.channel.interest.has_breakpoints:
            reporter.announce([subgraph, *subgraph.library.bodies])
        interest = reporter.channel.interest
        if not (interest.every_call or interest.bad_outputs or not interest.watched.isdisjoint(subgraph.scope_ids)):
            if not news or not interest.culprits:
                return
            if any(np.isnan(array).any() for name, array in step.before.items() if name in step.judged):
                return reporter.say_once(SPOILED)
            pattern = [bad_pattern(array) for array in news]
            if pattern == subgraph.shown_pattern and not any(np.isnan(array).any() for array in news):
                return
            subgraph.shown_pattern = pattern
        reporter.report(trace_of(step))

    def _prepare(self, session: Any, fetches: Any, feed_dict: Any) -> tuple[Watched, Subgraph, list[Any], Any] | None:
        graph = session.graph
        try:
            with graph.as_default():
                elements = session_module._FetchMapper.for_fetch(fetches).unique_fetches()
            feeds = {
                graph.as_graph_element(part, allow_operation=False): value
                for feed, given in session_module.nest.flatten_dict_items(feed_dict or {}).items()
                for kind, _, expand, _ in [
                    next(e for e in session_module._REGISTERED_EXPANSIONS if isinstance(feed, e[0]))
                ]
                for part, value in expand(feed, given)
            }
        except (TypeError, ValueError, KeyError):
            # TensorFlow will say what is wrong with them.
            return None
        watched = self._sessions.setdefault(session, Watched())
        fed = frozenset(map(_endpoint, feeds))
        key = (frozenset(element.name for element in elements), fed)
        if key not in watched.subgraphs:
            watched.subgraphs[key] = None
            with self.reporter.working("a Session run"):
                watched.subgraphs[key] = Subgraph(graph, [getattr(element, "op", element) for element in elements], fed)
        subgraph = watched.subgraphs[key]
        tensors = [e for e in elements if hasattr(e, "dtype") and (e.dtype.is_floating or e.dtype.is_complex)]
        return (watched, subgraph, tensors, feeds) if subgraph else None
