"""Puts the observers between the script and TensorFlow."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any

from .. import tf_internals
from ..frames.stops import line_stops
from ..model import stacks
from ..model.bodies import mark_as_losses, op_def_of
from ..model.op_traits import writes_variable
from ..model.steps import SPOILED, SyntheticNodes, trace_of
from ..sources.links import DataSources
from ..sources.maps import MapObserver
from ..tf_internals import context, errors, patch, quick_execute
from ..wire.channel import Channel
from ..wire.reporter import Reporter
from . import repeats
from .earlier import adopt_earlier_objects
from .failures import failed_step
from .history.graph_history import GraphHistory
from .history.loss_scales import watch_loss_scales
from .history.places import note_new_variable
from .history.recorder import Recorder
from .sessions import SessionObserver
from .training.graph_sampler import GraphSampler


class ForwardAttrs(tuple):  # type: ignore[type-arg]
    """A tape hands an op's attributes to its gradient function, so they can carry the op along."""

    forward: Any


class Observers:
    def __init__(self, channel: Channel) -> None:
        self.reporter = Reporter(channel)
        self._synthetic = SyntheticNodes()
        self._sampler = GraphSampler(self.reporter)
        self._recorder = Recorder(channel)
        self._history = GraphHistory(self.reporter, self._recorder, self._sampler.weights)
        self.reporter.before_stop = self._recorder.send
        self._eager_sampler: Any = None
        self._eager: Any = None
        self._calls: Any = None
        line_stops.attach(self.reporter)
        self._watch_graphs()
        self._watch_sessions()
        if tf_internals.is_version_1():
            self._warn_of_eager_code()
        else:
            self._watch_eager_code()
        maps = self._calls and MapObserver(self.reporter, self._calls.new_library)
        self.reporter.data_sources = DataSources(maps)

    def examine_failure(self, error: BaseException) -> None:
        """Only an error that ends the script is a failure. One that it catches is its own business."""
        if isinstance(error, Exception):
            self._sampler.explain_failure()
        if self._eager is not None:
            self._eager_sampler.finish(has_failed=isinstance(error, Exception))
            self._eager.finish()
        if isinstance(error, Exception) and self.reporter.channel.interest.failures:
            with self.reporter.working("the error that ended the script"):
                self.reporter.report(trace_of(failed_step(error, self.reporter.current_run)))

    def adopt_earlier_objects(self) -> None:
        """For a kernel, which may have used TensorFlow before it was watched."""
        if self._calls is not None:
            adopt_earlier_objects(self._calls)

    def begin_cell(self) -> None:
        """What a kernel's earlier cells were told is out of sight."""
        repeats.forget_all()
        self.reporter.allow_again(SPOILED)

    def finish(self) -> None:
        self._recorder.send()
        if self._eager is not None:
            self._eager_sampler.finish()
            self._eager.finish()
            for doubt in filter(None, [*self._calls.doubts(), self._calls.results.skipped.doubt]):
                self.reporter.say_once(doubt)

    def _watch_graphs(self) -> None:
        @patch("create_op")
        def _create(create: Any, *args: Any, **kwargs: Any) -> Any:
            op = create(*args, **kwargs)
            op._tensorstep_context = stacks.current_context()
            line_stops.note_graph_op(op)
            return op

        @patch("run_py_func")
        def _run_python(run: Any, *args: Any) -> Any:
            # TensorFlow's own threads call generators and `py_function`s, and Python did not start those.
            line_stops.follow_thread()
            return run(*args)

        @patch("graph_gradients")
        def _differentiate(differentiate: Any, targets: Any, *args: Any, **kwargs: Any) -> Any:
            # With that argument, TensorFlow differentiates a function or a loop for ends of its own.
            if "src_graph" not in kwargs:
                mark_as_losses(targets if isinstance(targets, (list, tuple)) else [targets])
            gradients = differentiate(targets, *args, **kwargs)
            self._sampler.after_graph_gradients(gradients, targets, *args[:2])
            return gradients

    def _watch_sessions(self) -> None:
        observer = SessionObserver(self.reporter, self._synthetic, self._sampler, self._history)
        patch("session_run")(lambda _, *args: observer.run(*args))
        patch("make_callable_from_options")(observer.make_callable)

        @patch("make_callable")
        def _make_plain_callable(_: Any, own: Any, fetches: Any, feed_list: Any = None, *__: Any, **___: Any) -> Any:
            return lambda *feeds, **options: own.run(fetches, dict(zip(feed_list or (), feeds)), **options)

    def _warn_of_eager_code(self) -> None:
        @patch("enable_eager_execution")
        def _enable(enable: Any, *args: Any, **kwargs: Any) -> Any:
            self.reporter.say_once("Eager code and tf.function are not observed under TensorFlow 1. Sessions are.")
            return enable(*args, **kwargs)

    def _watch_eager_code(self) -> None:
        from .calls import CallObserver
        from .eager import EagerObserver
        from .history.eager_history import EagerHistory
        from .results import Results
        from .training.eager_sampler import EagerSampler
        from .variables import Variables

        calls = self._calls = CallObserver(
            self.reporter, Variables(), Results(self.reporter), self._synthetic, self._sampler, self._history
        )
        line_stops.attach(self.reporter, calls.variables)
        eager = self._eager = EagerObserver(calls)
        sampler = self._eager_sampler = EagerSampler(self._sampler, self._synthetic, eager.scope_of)
        self._sampler.weights.variables = calls.variables
        history = EagerHistory(self.reporter, self._recorder, self._sampler.weights)
        watch_loss_scales()
        busy, after_op = self.reporter.busy, eager.after_op

        # TensorFlow leaves these folders out of the tracebacks that it writes.
        tf_internals.replace("library_paths", (*tf_internals.library_paths, os.path.dirname(tf_internals.__file__)))

        start_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

        def _start_thread(own: Any) -> None:
            context.context().add_op_callback(after_op)
            start_thread(own)

        threading.Thread._bootstrap_inner = _start_thread  # type: ignore[attr-defined]

        @patch("remove_function")
        def _remove(remove: Any, own: Any, name: bytes) -> None:
            calls.forget(name.decode() if isinstance(name, bytes) else name)
            remove(own, name)

        @patch("define_function")
        def _define(initialize: Any, own: Any, *args: Any, **kwargs: Any) -> None:
            initialize(own, *args, **kwargs)
            graph = tf_internals.traced_graph_of(own)
            if graph is not None:
                calls.graphs[own.name.decode()] = graph

        @patch("convert_function")
        def _convert(convert: Any, *args: Any) -> Any:
            converted = convert(*args)
            stacks.note_source_map(converted.ag_source_map)
            return converted

        @patch("make_variable")
        def _make_variable(initialize: Any, own: Any, *args: Any, **kwargs: Any) -> None:
            initialize(own, *args, **kwargs)
            # Each write returns one more object for its variable.
            if calls.variables.find(tf_internals.handle_of(own)) is None:
                note_new_variable(own)
                eager.after_new_variable(own)

        @patch("record_gradient")
        def _record(record: Any, op: str, inputs: Any, attrs: Any, outputs: Any) -> None:
            if outputs and isinstance(attrs, tuple) and not context.executing_eagerly():
                attrs = ForwardAttrs(attrs)
                attrs.forward = getattr(outputs[0], "op", None)
            record(op, inputs, attrs, outputs)

        @patch("enter_tape")
        def _enter_tape(enter: Any, own: Any) -> Any:
            context.context().add_op_callback(after_op)
            if tf_internals.is_tape_empty() and context.executing_eagerly():
                # A strategy's replica has only its share of the loss and of each gradient.
                tape = None if tf_internals.is_in_replica() else stacks.current_user_line()
                if tape is not None:
                    sampler.begin_tape(tape)
                eager.begin_step()
                if tape is not None and not busy.is_set:
                    history.begin_tape(tape)
            return enter(own)

        tf_internals.register_gradient_function(eager.run_gradient)

        def _test_first(proceed: Any, *args: Any, **kwargs: Any) -> Any:
            eager.test_log()
            return proceed(*args, **kwargs)

        # An op's callback comes after it has run, when the variable's old value is gone.
        tf_internals.patch_variable_ops(writes_variable, _test_first)

        @patch("tape_gradient")
        def _differentiate(differentiate: Any, tape: Any, targets: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                gradients = sampler.differentiate(differentiate, tape, targets, *args, **kwargs)
                mark_as_losses(targets)
                history.after_gradients(targets, args[0], gradients)
                return gradients
            finally:
                eager.after_gradients(targets)

        read = tf_internals.read_tensor

        def _numpy(tensor: Any) -> Any:
            eager.before_read(tensor)
            if sampler.step is not None:
                sampler.before_read(tensor)
            return read(tensor)

        tf_internals.replace("read_tensor", _numpy)

        @patch("raise_op_error")
        def _raise(raise_error: Any, *args: Any) -> None:
            try:
                raise_error(*args)
            except errors.OpError as error:
                # The caller is the op's generated function, whose parameters are the op's inputs.
                frame = sys._getframe(2)
                op = next((name for name in frame.f_code.co_consts if isinstance(name, str) and op_def_of(name)), None)
                if op is not None and not isinstance(error, errors.OutOfRangeError):
                    given, op_def = frame.f_locals, op_def_of(op)
                    inputs = [given.get(arg.name, given.get(arg.name + "_")) for arg in op_def.input_arg]
                    attrs = [item for attr in op_def.attr for item in (attr.name, given.get(attr.name))]
                    eager.note_failure(error, op, inputs, attrs)
                raise

        def _execute(op: Any, num_outputs: int, inputs: Any, attrs: Any, ctx: Any, name: Any = None) -> Any:
            op = op.decode() if isinstance(op, bytes) else op
            if not busy.is_set and op_def_of(op) is None:
                # Op callbacks belong to a thread, and this one may not have been started by Python.
                ctx.add_op_callback(after_op)
                eager.before_call()
                results = calls.call(op, inputs, num_outputs, attrs)
                if sampler.step is not None:
                    sampler.after_function(op, inputs, results)
                return results
            try:
                outputs = quick_execute(op, num_outputs, inputs, attrs, ctx, name)
            except errors.OpError as error:
                if not isinstance(error, errors.OutOfRangeError):
                    eager.note_failure(error, op, inputs, attrs)
                raise
            for callback in ctx.op_callbacks:
                callback(op, tuple(inputs), attrs, outputs, name)
            return outputs

        # TensorFlow switches to the second when the script adds an op callback of its own.
        tf_internals.replace("execute_op", _execute)
        tf_internals.replace("execute_with_callbacks", _execute)
        context.context().add_op_callback(after_op)
