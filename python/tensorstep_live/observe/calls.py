"""Observes top-level `tf.function` calls."""

from __future__ import annotations

import copy
import re
import weakref
from typing import Any, Hashable, Sequence

from .. import tf_internals
from ..instrument.alarms import CALM
from ..instrument.wrapper import Wrapper
from ..model import stacks
from ..model.bodies import Body, Endpoint, Library
from ..model.op_traits import has_flag
from ..model.steps import SPOILED, SyntheticNodes, settle
from ..model.values import FLOAT32, Value
from ..replay import kernels
from ..replay.function_run import Call, Function
from ..tf_internals import context, elements_of, errors
from ..wire.reporter import Reporter
from .gates import Gates, read_by_gates
from .history.graph_history import GraphHistory
from .results import Results
from .training.graph_sampler import GraphSampler
from .variables import Variables


class CallObserver:
    def __init__(
        self,
        reporter: Reporter,
        variables: Variables,
        results: Results,
        synthetic: SyntheticNodes,
        sampler: GraphSampler,
        history: GraphHistory,
    ) -> None:
        self._sampler, self._history = sampler, history
        self.reporter, self.variables, self.results, self.synthetic = reporter, variables, results, synthetic
        self.bad = results.bad
        self.graphs: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._functions: dict[str, Function | None] = {}

    def forget(self, name: str) -> None:
        function = self._functions.pop(name, None)
        if function is not None:
            function.wrapper.release()

    def doubts(self) -> list[str]:
        functions = [function for function in self._functions.values() if function]
        return [doubt for doubt in (function.skipped.doubt for function in functions) if doubt]

    def call(self, name: str, arguments: list[Any], count: int, attrs: Any) -> Any:
        # Even with no debugger the wrapper stays, since another copy of a function would restart its random ops.
        function = self._functions[name] if name in self._functions else self._first_sight(name, arguments)
        if function is None:
            return kernels.run(name, arguments, attrs, count) or None
        wrapper, reporter = function.wrapper, self.reporter
        if self.bad.by_id:
            self.variables.forget_snapshot()
        late = wrapper.read_late_variables(arguments) if wrapper.uninitialized else {}
        try:
            results = wrapper.run(arguments, attrs)
        except errors.OpError as error:
            # The message must name the script's functions, not our copies. TensorFlow looks their stacks up by name.
            tf_internals.set_message(error, re.sub(r"_observed_\d+", "", error.message))
            if reporter.channel.interest.failures and not isinstance(error, errors.OutOfRangeError):
                with reporter.working(f"the failure of {name}"):
                    failed = Call(function, reporter.begin_run(), arguments, None, late, self.synthetic)
                    failed.fail_with(error)
                    failed.freeze([], self.variables, self.bad)
            raise
        run = reporter.current_run if function.is_half or late else reporter.begin_run()
        outputs, interest = results[:count], reporter.channel.interest

        def recorded() -> Call:
            step = Call(function, run, arguments, results, late, self.synthetic)
            step.freeze(outputs, self.variables, self.bad)
            return step

        if function.training is not None and self._sampler.is_due(function.training):
            with reporter.working(f"the function {name}"):
                self._sampler.send(function.training, recorded())
            interest = reporter.channel.interest
        # This is the one value that a healthy call reads from its device.
        sums = elements_of(results[-1]).tolist()
        if function.history is not None:
            losses = [None if place is None else sums[place] for place in wrapper.loss_places]
            self._history.note_step(function.history, run, losses, recorded)
        alarms = wrapper.alarms.read(sums, bool(late)) if interest.culprits else CALM
        may_be_wanted = interest.may_want_healthy_runs and self._may_be_wanted(name, function, arguments, results, run)
        if alarms.is_skipped:
            function.skipped.note_skip(run)
        else:
            function.skipped.note_update()
        if alarms is CALM and not may_be_wanted and not function.optionals:
            return outputs or None
        call = Call(function, run, arguments, results, late, self.synthetic, alarms)
        is_suspect = alarms.has_bad_state or (bool(alarms.inside) and function.repeats.is_due(alarms.inside))
        if is_suspect or may_be_wanted or (alarms.is_skipped and function.skipped.needs_scalars):
            with reporter.working(f"the function {name}"):
                self._examine(call, outputs, alarms.inside if is_suspect else None, may_be_wanted)
        for slot, is_nan in alarms.outputs:
            self._remember(call, outputs, outputs[slot], slot, is_nan)
        if function.optionals and interest.culprits:
            self._keep_until_opened(call, outputs)
        return outputs or None

    def _may_be_wanted(self, name: str, function: Function, arguments: list[Any], results: Any, run: int) -> bool:
        if function.gates is None or function.gates.interest is not self.reporter.channel.interest:
            with self.reporter.working(f"the breakpoints in {name}"):
                self._renew_gates(name, function, arguments)
        return function.gates is None or function.gates.may_hold(results, run)

    def _renew_gates(self, name: str, function: Function, arguments: list[Any]) -> None:
        bodies = function.wrapper.library.bodies
        wanted = self._wanted_from(bodies)
        function.gates = Gates(self.reporter.channel.interest, function.wrapper)
        # Another copy of a function would restart its random ops.
        is_random = any(node.is_unrepeatable and has_flag(node.op, "random") for it in bodies for node in it.nodes)
        if wanted and wanted != function.wrapper.wanted and not is_random:
            following = self._functions[name] = copy.copy(function)
            following.wrapper, following.gates = (
                self._wrap(function.wrapper.library, function.wrapper.body, arguments, function.history),
                None,
            )

    def _wanted_from(self, bodies: Sequence[Body]) -> dict[int, list[Endpoint]]:
        if self.reporter.channel.interest.has_breakpoints:
            self.reporter.announce(bodies)
        return read_by_gates(self.reporter.channel.interest, bodies)

    def _wrap(self, library: Library, body: Body, arguments: list[Any], history: Any) -> Wrapper:
        metrics = {index for index, handle in enumerate(arguments) if self.variables.is_metric(handle)}
        return Wrapper(
            library, body, arguments, metrics, history.endpoints if history else (), self._wanted_from(library.bodies)
        )

    def _first_sight(self, name: str, arguments: list[Any]) -> Function | None:
        function = None
        if self.reporter.channel.is_open and not name.startswith(tf_internals.HOUSEKEEPING_FUNCTIONS):
            with self.reporter.working(f"the function {name}"):
                # Another thread may have been first.
                function = self._functions.get(name) or self._prepare(name, arguments)
                self._functions[name] = function
        return self._functions.setdefault(name, function)

    @staticmethod
    def _keep_until_opened(call: Call, outputs: list[Any]) -> None:
        """Keras wraps its results in an Optional, whose contents are seen only when it is opened."""
        others = outputs[:]
        for slot in call.function.optionals:
            others[slot] = None
            outputs[slot]._tensorstep_maker = (call, others, slot)

    def open_optional(self, optional: Any, contents: Sequence[Any]) -> bool:
        """Is told of an Optional with bad contents. Returns whether a call made it."""
        if "_tensorstep_maker" not in vars(optional):
            return False
        call, outputs, slot = vars(optional).pop("_tensorstep_maker")
        outputs = [optional if tensor is None else tensor for tensor in outputs]
        for index, tensor in enumerate(contents):
            value = Value.detached(tensor)
            if value.is_bad:
                self._remember(call, outputs, tensor, (slot, index), value.has_nan, contents)
        return True

    def new_library(self) -> Library:
        def lookup(name: str) -> tuple[Any, Any]:
            graph = self.graphs.get(name)
            return context.context().get_function_def(name), weakref.ref(graph) if graph is not None else lambda: None

        return Library(lookup)

    def _prepare(self, name: str, arguments: list[Any]) -> Function:
        if any(getattr(tensor, "is_packed", False) for tensor in arguments):
            raise NotImplementedError("it takes packed variables")

        library = self.new_library()
        # The ops of a loaded SavedModel have no stacks, so they get that of the call that is being shown.
        body = library.body(name, lambda: stacks.CreationSite(stacks.current_stack()))
        captures = len(getattr(self.graphs.get(name), "internal_captures", ()))
        loop = self._sampler.loop_in(library.bodies)
        history = self._history.training_in(loop)
        wrapper = self._wrap(library, body, arguments, history)
        function = Function(wrapper, captures, self.reporter.channel)
        function.training, function.history = loop, history
        return function

    def _examine(self, call: Call, outputs: list[Any], alarms: Hashable | None, may_be_wanted: bool) -> None:
        """Shows the call if the debugger wants it whole, or if it may have done harm. `alarms` are those inside it."""
        function = call.function
        is_wanted = may_be_wanted and self.reporter.wants_whole(function.wrapper.library.bodies)
        if not is_wanted and alarms is None and not function.skipped.needs_scalars:
            return
        call.freeze(outputs, self.variables, self.bad)
        for name, value in call.after.items() if function.skipped.needs_scalars else ():
            if value.dtype == FLOAT32 and value.size == 1 and value.array is not None:
                function.skipped.note_scalar(name, value.array.item())
        spoiled = call.newly_bad() if alarms is not None else []
        is_news = (
            bool(spoiled)
            or (alarms is not None and (call.has_hidden_nan or (call.alarms.has_bad_loss and call.is_update)))
            or function.skipped.is_stalled
        )
        if is_news and call.is_spoiled and not is_wanted:
            call.had_culprit = True
            self.reporter.say_once(SPOILED)
        elif is_news or is_wanted:
            trace = self.results.trace_with_losses(call, is_whole=is_wanted)
            if function.skipped.is_stalled:
                trace.sink_tested_gradients(function.skipped.count)
                function.skipped.note_stall()
            call.had_culprit = self.reporter.report(trace, ends_run=is_news or not function.is_half)
            if call.had_culprit or not call.metrics.issuperset(spoiled):
                settle(call)
        self.variables.judged.update(name for name, value in call.after.items() if value.is_bad)
        if alarms is not None:
            function.repeats.note(alarms, call.had_culprit)

    def _remember(
        self, call: Call, outputs: Sequence[Any], tensor: Any, slot: Any, is_nan: bool, parts: Sequence[Any] = ()
    ) -> None:
        """Keeps the call with an output that may be bad. An output in an Optional has a pair for its slot."""
        is_known = call.had_culprit or not call.function.repeats.is_due((slot, is_nan, call.alarms.raised))
        if is_known and not is_nan:
            # Inf that no step is known for is taken as a mask.
            return
        with self.reporter.working("a function's result"):
            value = Value.detached(tensor)
            if not value.is_bad:
                return
            if not is_known and not call.is_frozen:
                call.freeze(outputs, self.variables, self.bad)
            if is_known or call.is_spoiled:
                value.is_judged = True
            elif parts:
                optional = call.outputs[slot[0]]
                optional.parts = optional.parts or [Value.detached(part) for part in parts]
                value = optional.parts[slot[1]]
            else:
                value = call.outputs[slot]
            if not value.is_judged:
                value.slot = slot
                call.adopt([leaf for output in call.outputs for leaf in output.leaves()], self.synthetic)
            self.bad.add(tensor, value)
