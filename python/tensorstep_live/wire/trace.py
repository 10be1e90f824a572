"""What the ops of one run did, in the form in which the debugger is told."""

from __future__ import annotations

from typing import Any, Callable, Iterable, NamedTuple, Sequence

from ..frames.places import Place, PlaceTable
from ..model.bodies import Scope
from ..model.keras_progress import keras_progress
from ..model.op_traits import has_flag
from ..model.values import Value
from .channel import Json

# The culprit rule is sharper where it has the elements of bad values, so some are sent unasked.
_UNASKED_BYTES = 48 * 2**20
# A loop keeps all of its iterations until they have given so many events.
KEPT_EVENTS = 3_000
# Where every iteration is wanted, the later ones are shown in pages of so many events, and left out after that.
PAGE_EVENTS = 500_000


class Mark(NamedTuple):
    """How long a trace was."""

    events: int
    frames: int
    values: int
    unasked: int


class Written(NamedTuple):
    step: Any
    first_event: int
    is_repeating: bool


class Trace:
    """What the ops of one run did."""

    shows_progress = True

    def __init__(self) -> None:
        self.run = 0
        self.events: list[Json] = []
        self.frames: list[Json] = []
        self.fetches: list[tuple[str, int]] = []
        self.values: dict[int, Value] = {}
        self.scopes: dict[int, Scope] = {}
        self.facts = keras_progress()
        self.caveats: list[str] = []
        self.notes: list[str] = []
        # Where values left TensorFlow: a kind of sink that the culprit rule knows, a name, and the value.
        self.sinks: list[tuple[str, str, int]] = []
        # The variables that hold a metric other than the loss.
        self.metrics: set[str] = set()
        # The script tested this step's gradients and skipped it, so what it logs of them is no harm.
        self.is_skipped_step = False
        # The step went on to write to the model's variables.
        self.is_update = False
        # Every iteration of a loop is wanted, as it is for a breakpoint.
        self.is_whole = False
        # Shows the trace so far, and says whether every iteration is still wanted.
        self.show_page: Callable[[Trace], bool] | None = None
        self.is_paged = False
        self.unasked: dict[int, Value] = {}
        self.bad_results = self._unasked_bytes = 0
        self._tested: list[int] = []
        # The nodes that have made or met Inf or NaN.
        self.near_bad: set[tuple[int, str]] = set()
        # The debugger has seen these ops already, so breakpoints must not fire again.
        self.is_repeating = False
        self._variables: Json | None = None
        # The user's frames while the step that is being written ran.
        self.place: Place | None = None
        self.places = PlaceTable()
        # What a what-if needs to write the trace again. Sinks after the steps' own are the script's uses of results.
        self.steps: list[Written] = []
        self.sinks_of_steps = 0
        # Set if this is a what-if.
        self.what_if: Any = None

    def write_step(self, step: Any, is_repeating: bool) -> None:
        self.run, self.is_repeating, self.place = step.run, is_repeating, step.frames
        self.steps.append(Written(step, len(self.events), is_repeating))
        step.write(self)
        self.sinks_of_steps = len(self.sinks)

    def ids(self, values: Iterable[Value]) -> list[int]:
        return [self.values.setdefault(value.id, value.recomputable or value).id for value in values]

    def named(self, values: dict[str, Value]) -> Json:
        return dict(zip(values, self.ids(values.values())))

    def set_variables(self, variables: dict[str, Value]) -> None:
        """Their values just before the next event."""
        self._variables = self.named(variables)

    def add(
        self,
        scope: Scope,
        node: str,
        frame: int | None,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        reads: dict[str, Value] | None = None,
        writes: dict[str, Value] | None = None,
        **details: Any,
    ) -> None:
        self.scopes[scope.id] = scope
        event = {"scope": scope.id, "node": node, "run": self.run, "in": self.ids(inputs), "out": self.ids(outputs)}
        details.update(
            reads=self.named(reads or {}),
            writes=self.named(writes or {}),
            isRepeat=self.is_repeating or details.get("isRepeat"),
        )
        event.update((key, value) for key, value in details.items() if value)
        if frame is not None:
            event["frame"] = frame
        if self.place is not None:
            event["place"] = self.places.add(self.place)
        if self._variables is not None:
            event["variables"], self._variables = self._variables, None
        self.events.append(event)
        if self.what_if is not None:
            self.what_if.note_event(self, outputs)
        results = [*outputs, *(writes or {}).values()]
        bad_results, bad_inputs = [it for it in results if it.is_bad], [it for it in inputs if it.is_bad]
        self.bad_results += len(bad_results)
        if bad_results or bad_inputs:
            self.near_bad.add((scope.id, node))
        if bad_inputs and has_flag(scope.op_of(node), "testsForBad"):
            self._tested += self.ids(bad_inputs)
        if bad_results and "isArgument" not in event and scope.is_loss(node):
            self.sink("loss", "", bad_results[0])
        is_all_nan = bool(bad_inputs) and all(it.nan_count == it.size for it in (*bad_results, *bad_inputs))
        if "failure" in event or (bad_results and not is_all_nan):
            self._send_unasked([*results, *inputs])

    def _send_unasked(self, values: Sequence[Value]) -> None:
        new = {value.id: value for value in values if value.id not in self.unasked and value.has_elements}
        size = sum(4 * value.size for value in new.values())
        if self._unasked_bytes + size <= _UNASKED_BYTES:
            self._unasked_bytes += size
            self.unasked.update(new)

    def mark(self) -> Mark:
        return Mark(len(self.events), len(self.frames), len(self.values), len(self.unasked))

    def leave_out(self, mark: Mark) -> bool:
        """Is offered the iterations since `mark`, which show nothing new. Says whether it has taken them out."""
        if self.is_whole:
            if len(self.events) - mark.events < PAGE_EVENTS:
                return False
            self.is_paged = True
            self.is_whole = self.show_page is not None and self.show_page(self)
            for event in self.events[: mark.events]:
                event["isRepeat"] = True
        self.cut_back(mark)
        return True

    def cut_back(self, mark: Mark) -> None:
        del self.events[mark.events :], self.frames[mark.frames :]
        while len(self.values) > mark.values:
            self.values.popitem()
        while len(self.unasked) > mark.unasked:
            self._unasked_bytes -= 4 * self.unasked.popitem()[1].size

    def sink(self, kind: str, name: str, value: Value) -> None:
        self.sinks += [(kind, name, leaf) for leaf in self.ids(value.leaves())]

    def sink_tested_gradients(self, steps: float) -> None:
        self.sinks += [("gradients", f"{steps:.0f}", key) for key in self._tested if key in self.values]

    def warn(self, caveat: str) -> None:
        """Says where the replay may not show the real step. One cause brings many, so only the first few are kept."""
        if caveat not in self.caveats and len(self.caveats) < 3:
            self.caveats.append(caveat)

    def enter(self, name: str, parent: int | None, iteration: int | None, caller: Json | None = None) -> int:
        self.frames.append({"name": name, "parent": parent, "iteration": iteration, "caller": caller})
        return len(self.frames) - 1

    def fetch(self, name: str, value: Value) -> None:
        leaves = value.leaves()
        for index, leaf in enumerate(self.ids(leaves)):
            self.fetches.append((name if len(leaves) == 1 else f"{name}.{index}", leaf))
