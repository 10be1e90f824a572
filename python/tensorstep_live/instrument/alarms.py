"""What the sums that a wrapper returns say of its call."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, Sequence, Tuple

from .probes import GRADIENT, HIDDEN

# Kinds of alarm, besides those of the probes.
STATE, METRIC, OUTPUT = "state", "metric", "output"

# The kind of an alarm, and the output or argument that it is about.
Key = Tuple[str, int]


class Alarms(NamedTuple):
    # Each that went off, and whether it is NaN.
    raised: tuple[tuple[Key, bool], ...] = ()
    # Those of them that no result or variable shows.
    inside: tuple[tuple[Key, bool], ...] = ()
    # The slots of the bad outputs, and whether each holds NaN.
    outputs: tuple[tuple[int, bool], ...] = ()
    has_bad_state: bool = False
    has_bad_loss: bool = False
    has_hidden_nan: bool = False
    # The call found its gradients bad, and so left the update out.
    is_skipped: bool = False


CALM = Alarms()


class AlarmReader:
    def __init__(self, keys: Sequence[Key], loss_places: Sequence[int | None]) -> None:
        self._keys, self._losses = keys, {keys[place] for place in loss_places if place is not None}
        # A mask or a missing label raises the same alarms at every call.
        self._alarms_of = functools.lru_cache(maxsize=64)(self._work_out)

    def read(self, sums: Sequence[float], has_untested_state: bool) -> Alarms:
        if math.isfinite(sum(sums)) and not has_untested_state:
            return CALM
        return self._alarms_of(has_untested_state, *[None if it - it == 0 else it != it for it in sums])

    def _work_out(self, has_untested_state: bool, *are_nan: bool | None) -> Alarms:
        raised = {key: is_nan for key, is_nan in zip(self._keys, are_nan) if is_nan is not None}
        if has_untested_state:
            raised[STATE, 0] = True
        return Alarms(
            raised=tuple(raised.items()),
            inside=tuple(alarm for alarm in raised.items() if alarm[0][0] not in (STATE, OUTPUT, GRADIENT)),
            outputs=tuple((slot, is_nan) for (kind, slot), is_nan in raised.items() if kind == OUTPUT),
            has_bad_state=(STATE, 0) in raised,
            has_bad_loss=not self._losses.isdisjoint(raised),
            has_hidden_nan=any(kind == HIDDEN for kind, _ in raised),
            is_skipped=(GRADIENT, 0) in raised,
        )
