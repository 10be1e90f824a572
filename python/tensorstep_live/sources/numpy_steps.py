"""Shows the NumPy operations that made a bad value as ops."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from .. import tf_internals
from ..model.stacks import CreationSite
from ..model.steps import single_node
from ..model.values import FLOAT32, Value, array_of
from ..tf_internals import EagerTensor, dtypes
from ..wire.trace import Trace
from .expressions import Term
from .matching import has_same_gaps, holds_neighbours, kinds_in
from .numpy_faults import Fault

_COLUMNS_NAMED = 8


def _computed(term: Term, known: dict[int, Any]) -> Any:
    """`known` takes the value of each term, by its id."""
    if term.function is not None:
        known[id(term)] = term.function(*(_computed(operand, known) for operand in term.operands))
    else:
        known[id(term)] = array_of(term.value) if isinstance(term.value, EagerTensor) else term.value
    return known[id(term)]


def _is_log_of_mask(term: Term, known: dict[int, Any]) -> bool:
    if term.operation != "log":
        return False
    return bool(np.isin(np.asarray(known[id(term.operands[0])]), (0, 1)).all())


def _notes_on(result: Any) -> tuple[str, ...]:
    columns = tf_internals.columns_of(result) or {}
    names = [f'"{name}"' for name, column in columns.items() if kinds_in(np.asarray(column))]
    listed = ", ".join(names[:_COLUMNS_NAMED]) + (" and more" if len(names) > _COLUMNS_NAMED else "")
    return (f"It is in the column{'s' if len(names) > 1 else ''} {listed}.",) if names else ()


class NumPyStep:
    """A fault whose result is known."""

    def __init__(self, fault: Fault, term: Term, known: dict[int, Any]) -> None:
        self.fault, self._term, self._known = fault, term, known
        self.result = np.asarray(known[id(term)])

    def gave(self, taken: np.ndarray, whole: Callable[[], np.ndarray | None], is_last: bool) -> bool:
        """`whole` gives the user's array that `taken` is a batch of. `is_last` says that no fault came after this."""
        if not kinds_in(taken) & kinds_in(self.result):
            return False
        if has_same_gaps(self.result, taken):
            # A value that is bad all over could be any such value.
            return is_last or bool(np.isfinite(taken).any())
        if holds_neighbours(self.result, taken):
            return True
        source = whole()
        return source is not None and source.dtype.kind == "f" and has_same_gaps(self.result, source)

    def write(self, trace: Trace) -> Value:
        if self._term.function is not None:
            return self._write(self._term, trace)
        right = self.fault.right_operand
        operands = [(Term("operand"), Value(FLOAT32))]
        if right is not None:
            operands.append((right, self._compute_and_write(right, trace)))
        # Which of their elements went into which of the result's is not known.
        upstream = [self._compute_and_write(it, trace) for it in self.fault.bad_inputs]
        return self._add(self._term, self.fault.operation, operands, trace, upstream)

    def _compute_and_write(self, term: Term, trace: Trace) -> Value:
        _computed(term, self._known)
        return self._write(term, trace)

    def _write(self, term: Term, trace: Trace) -> Value:
        operands = [(operand, self._write(operand, trace)) for operand in term.operands]
        return self._add(term, term.operation or "ndarray", operands, trace)

    def _add(
        self,
        term: Term,
        operation: str,
        operands: list[tuple[Term, Value]],
        trace: Trace,
        upstream: Sequence[Value] = (),
    ) -> Value:
        array = np.asarray(self._known[id(term)])
        value = Value(dtypes.as_dtype(array.dtype).as_datatype_enum, array=array)
        scope = single_node(
            f"numpy.{operation}", term.text, CreationSite(self.fault.stack, _notes_on(self._known[id(term)]))
        )
        scope.expression = term.text if term.text != operation else None
        scope.arguments = list(dict.fromkeys(operand.text for operand, _ in operands if operand.text != term.text))
        scope.nodes[0].inputs = [(operand.text, 0) for operand, _ in operands]
        inputs = [given for _, given in operands]
        trace.add(
            scope, term.text, None, inputs, [value], isRecorded=True, isFed=not operands, upstream=trace.ids(upstream)
        )
        return value


def steps_of(fault: Fault) -> list[NumPyStep]:
    """Computes the expressions of a fault's line again, and returns those that give Inf or NaN."""
    steps = []
    for term in (*fault.terms, *fault.results):
        known: dict[int, Any] = {}
        try:
            is_bad = bool(kinds_in(np.asarray(_computed(term, known))))
        except (ArithmeticError, AttributeError, TypeError, ValueError):
            continue
        if is_bad and not _is_log_of_mask(term, known):
            steps.append(NumPyStep(fault, term, known))
    # An outer expression holds the inner ones.
    return steps[::-1]
