"""Gathers what is measured of a training, and sends it a few times a second."""

from __future__ import annotations

import collections
import functools
import math
import os
import threading
import time
from typing import Any, Iterable, Mapping

from ...model import stacks
from ...wire.channel import Channel, Json
from .budget import Budget

_SEND_SECONDS = 0.25
# The debugger keeps no more.
MOST_WEIGHTS = 2000
# A loss so many times the greatest that was measured looks like the start of a blow-up.
_JUMP = 2
# These are all measured, so that a short script and a quick blow-up each have a whole history.
_FIRST_STEPS, _STEPS_OF_A_BLOW_UP = 16, 64


@functools.lru_cache(maxsize=256)
def loss_name(stack: stacks.Stack) -> str:
    """A loss is known by the line that takes its gradients."""
    line = stacks.user_line(stack)
    return f"at {os.path.basename(line[0])}:{line[1]}" if line else "of the training"


class Recorder:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # The second is saved for the steps in which the loss jumps, since those matter most after a NaN.
        self._budget, self._reserve = Budget(_FIRST_STEPS), Budget(_STEPS_OF_A_BLOW_UP)
        self._peaks: dict[str, float] = {}
        self._lock = threading.Lock()
        self._losses: dict[str, Json] = {}
        self._steps: list[Json] = []
        self._next_send = 0.0

    def budget_for(self, losses: Mapping[str, float]) -> Budget | None:
        """None if this step is not to be measured. `losses` are the latest, by name."""
        if not self._channel.is_open:
            return None
        budget = self._budget if self._budget.is_due else None
        for name, loss in () if budget else losses.items():
            if _JUMP * self._peaks.get(name, math.inf) < abs(loss) < math.inf and self._reserve.is_due:
                budget = self._reserve
        if budget is None:
            return None
        self._peaks.update((name, max(abs(it), self._peaks.get(name, 0))) for name, it in losses.items())
        return budget

    def add_loss(self, name: str, run: int, value: float, node: Json | None = None) -> None:
        with self._lock:
            samples = self._losses.get(name)
            if samples is None:
                samples = self._losses[name] = {"name": name, "node": node, "runs": [], "values": []}
            samples["runs"].append(run)
            samples["values"].append(value if math.isfinite(value) else "bad")

    def add_step(
        self, run: int, weights: Iterable[Json], places: Mapping[str, Any], stuck: Mapping[str, tuple[int, int]]
    ) -> None:
        """`places` has the line that made each weight's layer. `stuck` has the counts of `StuckUnits`."""
        by_layer = collections.defaultdict(list)
        for weight in weights:
            by_layer[weight["name"].rpartition("/")[0] or weight["name"]].append(weight)
        layers = []
        for name, members in by_layer.items():
            layer: Json = {"name": name, "weights": members}
            line = places.get(members[0]["name"])
            if line:
                layer["place"] = {"file": os.path.abspath(line[0]), "line": line[1]}
            counts = [stuck[it["name"]] for it in members if it["name"] in stuck]
            if counts:
                layer["stuck"] = sum(count for count, _ in counts) / sum(seen for _, seen in counts)
            layers.append(layer)
        with self._lock:
            self._steps.append({"run": run, "layers": layers})

    def send_if_due(self) -> None:
        if time.monotonic() >= self._next_send:
            self.send()

    def send(self) -> None:
        with self._lock:
            self._next_send = time.monotonic() + _SEND_SECONDS
            if self._losses or self._steps:
                self._channel.send({"kind": "samples", "losses": list(self._losses.values()), "steps": self._steps})
                self._losses, self._steps = {}, []
