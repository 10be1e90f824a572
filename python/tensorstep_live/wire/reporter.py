"""Tells the debugger of nodes and of what they did, and holds the script while the debugger looks."""

from __future__ import annotations

import contextlib
import os
import threading
import traceback
from typing import Any, Callable, Iterable, Iterator, Sequence

import numpy as np
from tensorflow.core.framework import graph_pb2

from ..frames import graph_lines
from ..frames.expressions import computed_on
from ..model import stacks
from ..model.bodies import Node, Scope
from ..model.values import Value
from ..replay import kernels
from ..replay.what_if import TOO_LONG, Refused, try_change
from .channel import Channel, Json
from .trace import Trace

# So few elements are sent unasked.
_FEW_ELEMENTS = 16
_LARGEST_SENT_ATTRIBUTE = 4096


def _definition_to_send(node: Node, into: Any) -> None:
    into.name, into.op, into.device = node.name, node.op, node.definition.device
    into.input.extend([*(f"{name}:{slot}" for name, slot in node.inputs), *(f"^{name}" for name in node.controls)])
    for name, value in node.definition.attr.items():
        if not name.startswith("_") and (node.op != "Const" or value.ByteSize() <= _LARGEST_SENT_ATTRIBUTE):
            into.attr[name].CopyFrom(value)


class _Busy(threading.local):
    is_set = False


class Reporter:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.runs_begun = 0
        # Sends what a stop will want to have, and has not been sent yet.
        self.before_stop: Callable[[], None] = lambda: None
        # Set in a thread while it runs our own ops.
        self.busy = _Busy()
        # Knows what made the values that a run is fed.
        self.data_sources: Any = None
        self._start_over()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_over)

    def _start_over(self) -> None:
        """A forked process has a connection of its own, on which nothing has been said."""
        self._turn = threading.RLock()
        self._said: set[str] = set()
        self._announced: set[int] = set()
        self._held: dict[int, Value] = {}

    def begin_run(self) -> int:
        self.runs_begun += 1
        return self.runs_begun - 1

    @property
    def current_run(self) -> int:
        return max(0, self.runs_begun - 1)

    def allow_again(self, text: str) -> None:
        self._said.discard(text)

    def say_once(self, text: str) -> None:
        """Tells of something that could not be observed."""
        if text not in self._said:
            self._said.add(text)
            self.channel.send({"kind": "notice", "text": text})

    @contextlib.contextmanager
    def working(self, subject: str) -> Iterator[None]:
        """For the debugger's own work, whose faults must never reach the script."""
        with self._turn, kernels.eagerly(), np.errstate(all="ignore"):
            was_busy, self.busy.is_set = self.busy.is_set, True
            try:
                yield
            except Exception as error:
                if os.environ.get("TENSORSTEP_TRACE"):
                    traceback.print_exc()
                self.say_once(f"TensorStep could not examine {subject}: {type(error).__name__}: {str(error)[:300]}")
            finally:
                self.busy.is_set = was_busy

    def announce(self, scopes: Iterable[Scope]) -> None:
        """Returns when the debugger has bound its breakpoints to the new nodes."""
        if self._send_scopes(scopes):
            self.channel.send({"kind": "bind"})
            self._serve()

    def _send_scopes(self, scopes: Iterable[Scope]) -> bool:
        """Says whether any was new."""
        new = [scope for scope in scopes if scope.id not in self._announced]
        for scope in new:
            self._announced.add(scope.id)
            graph = graph_pb2.GraphDef()
            for name in scope.arguments:
                graph.node.add(name=name, op="Placeholder")
            for node in scope.nodes:
                _definition_to_send(node, graph.node.add())
            lines: dict[stacks.Line, int] = {}
            sites = [
                {
                    "stack": [lines.setdefault(line, len(lines)) for line in site.stack],
                    "notes": site.notes,
                    "isGradient": site.is_gradient,
                    "replica": site.replica,
                }
                for site in (scope.site_of(node.name) for node in graph.node)
            ]
            table = [(file, line or 0, name, stacks.is_library(file)) for file, line, name in lines]
            message = {"kind": "scope", "id": scope.id, "function": scope.function, "lines": table, "sites": sites}
            message["python"] = graph_lines.describe([node.name for node in scope.nodes], scope.traced_op)
            if len(scope.nodes) == 1:
                line = stacks.user_line(scope.site_of(scope.nodes[0].name).stack)
                message.update(expression=scope.expression or computed_on(line), target=scope.target)
            self.channel.send(message, [graph.SerializeToString()])
        return bool(new)

    def wants_whole(self, scopes: Sequence[Scope]) -> bool:
        """Whether the debugger would look at a run of these even if it is healthy."""
        if self.channel.interest.has_breakpoints:
            self.announce(scopes)
        interest = self.channel.interest
        return interest.every_call or interest.bad_outputs or any(scope.id in interest.watched for scope in scopes)

    def report(self, trace: Trace, ends_run: bool = True, training: Json | None = None) -> bool:
        """Returns when the debugger has gone past the trace's last event, and says whether it had a culprit."""
        self.before_stop()
        self._follow_data(trace)
        self.announce(trace.scopes.values())
        for caveat in trace.caveats:
            self.say_once(caveat)
        self._send_trace(trace, ends_run, training)
        resume = self._serve()
        while resume["kind"] == "whatIf":
            trace = self._try_change(trace, resume, ends_run)
            resume = self._serve()
        self._held = {}
        self.data_sources.forget()
        return bool(resume.get("hadCulprit"))

    def show_page(self, trace: Trace) -> bool:
        """For a trace that is still being written. Says whether the debugger wants the next page too."""
        self.before_stop()
        self.announce(trace.scopes.values())
        self._send_trace(trace, ends_run=False, is_preview=True)
        while self._serve()["kind"] == "whatIf":
            self.channel.send({"kind": "refusal", "text": TOO_LONG})
        self._held = {}
        return self.wants_whole(list(trace.scopes.values()))

    def _follow_data(self, trace: Trace) -> None:
        with self.working("the source of a bad input"):
            self.data_sources.extend(trace)

    def _try_change(self, shown: Trace, request: Json, ends_run: bool) -> Trace:
        try:
            trace = try_change(shown, request)
        except Exception as error:
            reason = str(error) if isinstance(error, Refused) else f"The change could not be tried: {error!r:.300}"
            self.channel.send({"kind": "refusal", "text": reason})
            return shown
        self._follow_data(trace)
        self._send_scopes(trace.scopes.values())
        self._send_trace(trace, ends_run)
        return trace

    def _send_trace(self, trace: Trace, ends_run: bool, training: Json | None = None, is_preview: bool = False) -> None:
        described = {key: value.describe() for key, value in trace.values.items()}
        few = {key: value for key, value in trace.values.items() if value.has_elements and value.size <= _FEW_ELEMENTS}
        blobs, offset = [], 0
        for key, value in {**few, **trace.unasked}.items():
            blobs.append(value.encode())
            described[key]["bytes"] = (offset, offset + len(blobs[-1]))
            offset += len(blobs[-1])
        message = {
            "kind": "trace",
            "events": trace.events,
            "frames": trace.frames,
            "places": trace.places.records,
            "values": list(described.values()),
            "fetches": trace.fetches,
            "sinks": trace.sinks,
            "metrics": sorted(trace.metrics),
            "isUpdate": trace.is_update,
            "isSkippedStep": trace.is_skipped_step,
            "facts": trace.facts,
            "caveats": trace.caveats,
            "notes": trace.notes,
            "training": training,
            **self.data_sources.facts(),
            "endsRun": ends_run,
            "isPreview": is_preview,
            "runs": self.runs_begun,
        }
        # The debugger may still ask for the values that it showed before a what-if.
        self._held = {**self._held, **trace.values}
        self.channel.send({**message, "changes": trace.what_if.applied if trace.what_if else []}, blobs)

    def _serve(self) -> Json:
        while True:
            request = self.channel.receive()
            if request["kind"] in ("resume", "whatIf"):
                return request
            if request["kind"] == "sample":
                sample = None
                with self.working("the data for a sample's row"):
                    sample = self.data_sources.sample_at(request["id"], request["position"])
                self.channel.send({"kind": "sample", "sample": sample})
                continue
            value = self._held.get(request["id"])
            blobs = [value.encode()] if value is not None and value.has_elements else []
            self.channel.send({"kind": "elements", "isHeld": bool(blobs)}, blobs)
