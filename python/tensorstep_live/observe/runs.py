"""What function calls and Session runs have in common: when to show one, and how to compare it with its replay."""

from __future__ import annotations

from typing import Any, Callable, Container, Optional, Sequence, Tuple

from ..model.bodies import Scope
from ..model.stacks import Stack
from ..model.steps import Step, SyntheticNodes
from ..model.values import Value, agree
from ..replay.recording import CannotGoOn, Failed, Spread, failure_message
from ..wire.trace import Trace

_NOT_REPRODUCED = "The real run gave this and its replay did not, so the op that made it is not known."

_SWALLOWED = (
    "In the real step, a kernel that TensorFlow had fused turned the NaN into an ordinary number, such as 0. "
    "So the script sees wrong results where this shows NaN."
)

# A name, the replay's value and the real one.
Result = Tuple[str, Optional[Value], Value]


class Run(Step):
    """What only the real run did is put down to a node that stands for the run as a whole."""

    is_replayed = True

    def __init__(self, run: int, synthetic: SyntheticNodes, op: str, name: str) -> None:
        super().__init__(run)
        self.synthetic, self._op, self._name = synthetic, op, name
        self.stack: Stack = ()
        self.error: Any = None
        # A test inside the run found Inf or NaN.
        self.has_hidden_nan = False
        self._spread: list[Value] = []
        self._why_unknown = _NOT_REPRODUCED

    def fail_with(self, error: Any) -> None:
        self.error, error._tensorstep_step = error, self

    @property
    def _stand_in(self) -> Scope:
        return self.synthetic.scope(self._op, self._name, self.stack, self._why_unknown)

    def changes(self, names: Container[str]) -> dict[str, tuple[Any, Any]]:
        """For each of these variables, its elements before the run and, if the run wrote it, after."""
        raise NotImplementedError

    def attempt(self, trace: Trace, replay: Callable[[], object]) -> None:
        """Afterwards the trace ends in a failure if, and only if, the real run did."""
        try:
            replay()
        except Spread as spread:
            self._spread = [spread.value]
        except CannotGoOn as reason:
            self._why_unknown = f"The op that made this is not known. The replay ended early, because {reason}."
            trace.caveats.append(f"The replay of {self._name} ended early, because {reason}.")
        except Failed as failed:
            # Of several ops that would fail, TensorFlow reports the first that it comes to.
            if self.error is not None or trace.what_if:
                return
            trace.events.pop()
            trace.caveats.append(f"The replay of {self._name} ended early: {failure_message(failed.error)}")
        if self.error is not None and not trace.what_if:
            trace.add(self._stand_in, self._name, None, [], [], failure=failure_message(self.error))

    def reconcile(self, trace: Trace, outputs: Sequence[Result], writes: Sequence[Result]) -> list[Value]:
        """Says where the replay differs from the real run, and returns the outputs to show."""

        def is_missed(replayed: Value | None, real: Value) -> bool:
            return real.is_bad and not real.is_judged and (replayed is None or not replayed.is_bad)

        def differs(replayed: Value | None, real: Value) -> bool:
            if self._spread or replayed is None or replayed.array is None or real.array is None:
                return False
            # A fused kernel can swallow a NaN that the single ops pass on.
            return not (self.has_hidden_nan and replayed.is_bad) and not agree(replayed.array, real.array)

        differing = [name for name, replayed, real in (*outputs, *writes) if differs(replayed, real)]
        if differing:
            more = f" and {len(differing) - 1} more" if len(differing) > 1 else ""
            trace.caveats.append(
                f"The replay differs from the real step in {differing[0]}{more}, so the values shown may not be the "
                "real ones. TensorFlow fuses and reorders ops, and the replay runs them one by one."
            )
        if self.has_hidden_nan and any(it and it.has_nan and not real.is_bad for _, it, real in (*outputs, *writes)):
            trace.notes.append(_SWALLOWED)
        missed_outputs = [real for _, replayed, real in outputs if is_missed(replayed, real)]
        missed_writes = {name: real for name, replayed, real in writes if is_missed(replayed, real)}
        if missed_outputs or missed_writes:
            trace.add(
                self._stand_in, self._name, None, self._spread, missed_outputs, writes=missed_writes, isRecorded=True
            )
        return [real if replayed is None or is_missed(replayed, real) else replayed for _, replayed, real in outputs]
