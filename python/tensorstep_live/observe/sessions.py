"""Observes `Session.run`. It adds no node to the script's graph, which would change the seeds of later ones."""

from __future__ import annotations

import copy
import weakref
from typing import Any, Callable, Sequence, Tuple

import numpy as np

from .. import tf_internals
from ..model.steps import SPOILED, SyntheticNodes, trace_of
from ..model.values import bad_pattern, has_nan, is_finite
from ..replay.session_run import SessionRun
from ..replay.subgraph import Subgraph, endpoint_of
from ..tf_internals import errors
from ..wire.reporter import Reporter
from .history.graph_history import GraphHistory
from .history.summaries import total_of
from .training.graph_sampler import GraphSampler

# Does the script's run, and fetches some more tensors with it. Returns the script's result, and their values.
Execute = Callable[[Sequence[Any]], Tuple[Any, Sequence[Any]]]


class Watched:
    """What is known of one session."""

    def __init__(self) -> None:
        self.subgraphs: dict[Any, Subgraph | None] = {}
        # Variables' values after the last run, which are those before the next.
        self.values: dict[str, Any] = {}
        self.judged: set[str] = set()


def _feeds_by_tensor(graph: Any, feed_dict: Any) -> dict[Any, Any]:
    feeds = {}
    for feed, given in tf_internals.nest.flatten_dict_items(feed_dict or {}).items():
        expand = next(row[2] for row in tf_internals.feed_expansions if isinstance(feed, row[0]))
        feeds.update({graph.as_graph_element(part, allow_operation=False): it for part, it in expand(feed, given)})
    return feeds


class SessionObserver:
    def __init__(
        self, reporter: Reporter, synthetic: SyntheticNodes, sampler: GraphSampler, history: GraphHistory
    ) -> None:
        self._sampler, self._history = sampler, history
        self._reporter, self._synthetic = reporter, synthetic
        self._sessions: weakref.WeakKeyDictionary[Any, Watched] = weakref.WeakKeyDictionary()
        self._unobserved_run = tf_internals.session_run

    def run(self, session: Any, handle: Any, fetches: Any, feed_dict: Any, *rest: Any) -> Any:
        """Stands in for `BaseSession._run`."""

        def execute(extras: Sequence[Any]) -> Any:
            if not extras:
                return self._unobserved_run(session, handle, fetches, feed_dict, *rest), ()
            # TensorFlow refuses to fetch from any branch, but those of the taps are sure to be taken.
            refused = tf_internals.unfetchable_ops(session.graph)
            excused = {it.op for it in extras if it.op in refused and not any(it is own for own in elements or ())}
            refused.difference_update(excused)
            try:
                return self._unobserved_run(session, handle, (fetches, extras), feed_dict, *rest)
            finally:
                refused.update(excused)

        if handle is not None:
            self._reporter.say_once("Session.partial_run is not observed.")
            return self._pass_over(session, execute)
        try:
            with session.graph.as_default():
                elements = tf_internals.fetch_mapper(fetches).unique_fetches()
            feeds = _feeds_by_tensor(session.graph, feed_dict)
        except (TypeError, ValueError, KeyError, StopIteration):
            # TensorFlow will say what is wrong with them.
            elements = None
        return (
            self._pass_over(session, execute) if elements is None else self._observe(session, elements, feeds, execute)
        )

    def make_callable(self, make: Callable[[Any, Any], Any], session: Any, options: Any) -> Callable[..., Any]:
        """Stands in for `BaseSession._make_callable_from_options`, through which tf.keras runs its graphs."""
        find = session.graph.as_graph_element
        # By the names of the extra tensors that they fetch.
        callables = {(): make(session, options)}
        elements, fed = [find(name) for name in (*options.fetch, *options.target)], list(map(find, options.feed))
        connected = {find(link.to_tensor): find(link.from_tensor) for link in options.tensor_connection}

        def call(*values: Any, **keywords: Any) -> Any:
            def execute(extras: Sequence[Any]) -> Any:
                key: Any = tuple(tensor.name for tensor in extras)
                # A callable refuses to fetch what it is fed.
                given = {tensor.name: value for tensor, value in zip(fed, values)}
                more = [name for name in dict.fromkeys(key) if name not in options.fetch and name not in given]
                names = [*options.fetch, *more]
                if key not in callables:
                    wider = copy.deepcopy(options)
                    wider.fetch[:] = names
                    callables[key] = make(session, wider)
                arrays = callables[key](*values, **keywords)
                by_name = {**given, **dict(zip(names, arrays))}
                return arrays[: len(options.fetch)], [by_name[name] for name in key]

            return self._observe(session, elements, dict(zip(fed, values)), execute, connected)

        return call

    def _pass_over(self, session: Any, execute: Execute) -> Any:
        self._sessions.get(session, Watched()).values.clear()
        return execute(())[0]

    def _observe(
        self,
        session: Any,
        elements: Sequence[Any],
        feeds: dict[Any, Any],
        execute: Execute,
        connected: dict[Any, Any] | None = None,
    ) -> Any:
        """`connected` has the placeholders that are fed with other tensors of the graph."""
        reporter, connected = self._reporter, connected or {}
        watched = self._sessions.setdefault(session, Watched())
        is_observed = reporter.channel.is_open and not reporter.busy.is_set
        subgraph = self._subgraph(session.graph, watched, elements, [*feeds, *connected]) if is_observed else None
        if subgraph is None:
            return self._pass_over(session, execute)
        before = self._values_before(session, watched, subgraph)
        run = -1 if subgraph.is_setup else reporter.begin_run()

        def recorded() -> SessionRun:
            step = SessionRun(subgraph, run, feeds, self._synthetic, reporter.channel)
            unwritten = {name: reader for name, reader in subgraph.readers.items() if name not in subgraph.written}
            step.before, step.judged = {**self._read(session, unwritten), **before}, set(watched.judged)
            return step

        tested = [it for it in elements if hasattr(it, "dtype") and (it.dtype.is_floating or it.dtype.is_complex)]
        taps = subgraph.taps_for({**feeds, **dict.fromkeys(connected)})
        probes = subgraph.probes_for({**feeds, **dict.fromkeys(connected)})
        extras = [*tested, *probes, *connected.values(), *(tensor for tensors in taps.values() for tensor in tensors)]
        # A loss in a function of the graph cannot be fetched.
        losses = (
            [it if it.graph is session.graph else None for it in subgraph.history.losses] if subgraph.history else []
        )
        extras += [loss for loss in losses if loss is not None]
        try:
            result, arrays = execute(extras)
        except errors.OpError as error:
            if reporter.channel.interest.failures and not isinstance(error, errors.OutOfRangeError):
                recorded().fail_with(error)
            raise
        value_of = {tensor.name: array for tensor, array in zip(extras, arrays)}
        feeds.update((target, value_of[source.name]) for target, source in connected.items())
        after = self._read(session, subgraph.written)
        watched.values.update(after)
        bad = {name: array for name, array in after.items() if not is_finite(array)}
        spoiled = [
            name for name, it in bad.items() if name not in before or bad_pattern(before[name]) != bad_pattern(it)
        ]
        # For each fetch and probe that is bad, whether it holds NaN.
        checked = zip((*tested, *probes), map(np.asarray, arrays))
        alarms = {tensor.name: has_nan(array) for tensor, array in checked if not is_finite(array)}
        sign = (*alarms.items(), *spoiled)
        is_due = not subgraph.metrics.issuperset(spoiled) or (bool(sign) and subgraph.repeats.is_due(sign))

        def finished() -> SessionRun:
            step = recorded()
            step.after, step.fetched = after, dict(zip(tested, arrays))
            step.has_hidden_nan = any(tensor.name in alarms for tensor in probes)
            step.taps = {name: [value_of[tensor.name] for tensor in tensors] for name, tensors in taps.items()}
            if step.has_hidden_nan:
                step.other_fetches = [it for it in elements if hasattr(it, "dtype") and it not in step.fetched]
            return step

        if subgraph.history is not None:
            sums = [None if loss is None else total_of(value_of[loss.name]) for loss in losses]
            self._history.note_step(subgraph.history, run, sums, finished)
        is_sampled = self._sampler.is_due(subgraph.training)
        if is_due or is_sampled or reporter.channel.interest.may_want_healthy_runs:
            step = finished()
            with reporter.working("a Session run"):
                if is_sampled:
                    self._sampler.send(subgraph.training, step)
                is_wanted = reporter.wants_whole([subgraph, *subgraph.library.bodies])
                if is_wanted or (is_due and self._can_be_judged(step, subgraph)):
                    trace = trace_of(step, reporter.show_page if is_wanted else None)
                    subgraph.repeats.note(sign, reporter.report(trace))
        watched.judged.update(bad)
        return result

    def _subgraph(self, graph: Any, watched: Watched, elements: Sequence[Any], fed: Sequence[Any]) -> Subgraph | None:
        key = (frozenset(element.name for element in elements), frozenset(map(endpoint_of, fed)))
        if key not in watched.subgraphs:
            watched.subgraphs[key] = None
            with self._reporter.working("a Session run"):
                subgraph = watched.subgraphs[key] = Subgraph(graph, [getattr(it, "op", it) for it in elements], key[1])
                subgraph.training = self._sampler.loop_in(subgraph.library.bodies, subgraph, graph)
                subgraph.history = self._history.training_in(subgraph.training)
        return watched.subgraphs[key]

    def _values_before(self, session: Any, watched: Watched, subgraph: Subgraph) -> dict[str, Any]:
        # Others may write to the variables of a remote session.
        if session.sess_str:
            watched.values.clear()
        # An initializer's variables have no earlier values, and TensorFlow would log each failed read.
        if not subgraph.is_setup:
            missing = {name: reader for name, reader in subgraph.written.items() if name not in watched.values}
            watched.values.update(self._read(session, missing))
        return {name: watched.values.pop(name) for name in subgraph.written if name in watched.values}

    def _read(self, session: Any, readers: dict[str, Any]) -> dict[str, np.ndarray]:
        try:
            values = self._unobserved_run(session, None, readers, None, None, None) if readers else {}
        except errors.OpError:
            # Some are not initialized yet.
            parts = [self._read(session, {name: readers[name]}) for name in readers] if len(readers) > 1 else []
            values = {name: array for part in parts for name, array in part.items()}
        return {name: np.asarray(value) for name, value in values.items()}

    def _can_be_judged(self, step: SessionRun, subgraph: Subgraph) -> bool:
        if not self._reporter.channel.interest.culprits:
            return False
        is_spoiled = any(has_nan(step.before[name]) for name in (step.judged - subgraph.metrics) & step.before.keys())
        if is_spoiled:
            self._reporter.say_once(SPOILED)
        return not is_spoiled
