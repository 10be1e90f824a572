"""
Notes each time that NumPy makes Inf or NaN. It listens to NumPy's warnings through a filter of its own, so `np.seterr`
is untouched, and every thread is heard.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import itertools
import re
import sys
import threading
import warnings
from types import FrameType
from typing import Any

from ..model import stacks
from .expressions import Reader, Term, Unreadable, bytes_of, is_array, kept, nodes_on, operation_of, usual_name

# The warning's text is the only place where NumPy names the operation.
_WARNING = re.compile(r"(?:divide by zero|invalid value|overflow) encountered in (?:scalar )?(\w+)$")
_KEPT_PER_LINE = 256
_CALLS_AWAITED = 20_000
_KEPT_BYTES = 256 * 2**20

_numbers = itertools.count()


class Fault:
    """One NumPy operation that warned."""

    def __init__(self, operation: str, stack: stacks.Stack) -> None:
        self.number, self.operation, self.stack = next(_numbers), operation, stack
        # The expressions on its line that may be the one.
        self.terms: list[Term] = []
        # Where none could be read: what the line went on to assign or return, and for `x /= y` the `y`.
        self.results: list[Term] = []
        self.right_operand: Term | None = None
        # The arrays on that line that held Inf or NaN before it.
        self.bad_inputs: list[Term] = []

    @property
    def size(self) -> int:
        return sum(bytes_of(leaf) for term in (*self.terms, *self.results, *self.bad_inputs) for leaf in term.leaves())


_by_line: dict[stacks.Line, collections.deque[Fault]] = {}
_lock = threading.RLock()


def recent_faults() -> list[Fault]:
    """The latest first."""
    with _lock:
        return sorted(itertools.chain(*_by_line.values()), key=lambda fault: -fault.number)


class _Budget:
    held = 0

    def keep(self, fault: Fault, line: stacks.Line) -> None:
        size = fault.size
        with _lock:
            if size > _KEPT_BYTES:
                return
            faults = _by_line.setdefault(line, collections.deque())
            faults.append(fault)
            self.held += size
            while len(faults) > _KEPT_PER_LINE or self.held > _KEPT_BYTES:
                fullest = faults if len(faults) > _KEPT_PER_LINE else max(_by_line.values(), key=len)
                self.held -= fullest.popleft().size


_budget = _Budget()


def note_fault(operation: str, frame: FrameType) -> None:
    """`frame` has run the operation."""
    if stacks.is_ours(frame.f_code.co_filename):
        return
    stack = stacks.current_stack()
    line, user = stacks.user_line(stack), frame
    while user.f_back is not None and stacks.is_library(user.f_code.co_filename):
        user = user.f_back
    if line is None:
        return
    # Before NumPy 1.24, arithmetic on scalars has one name for all operations.
    fault = Fault("divide" if operation.endswith("_scalars") else usual_name(operation), stack)
    for each in (user, frame):
        if not fault.terms and not fault.results:
            _read_operands(fault, each)
    if fault.terms or fault.results:
        _budget.keep(fault, line)
    elif sys.getprofile() is None:
        _await_results(fault, line, user)


def _read_operands(fault: Fault, frame: FrameType) -> None:
    reader = Reader(frame)
    for node, text in nodes_on(frame.f_code.co_filename, frame.f_lineno):
        if operation_of(node) != fault.operation:
            continue
        with contextlib.suppress(Unreadable, LookupError):
            if not isinstance(node, ast.AugAssign):
                fault.terms.append(reader.term(node))
            elif is_array(reader.value(node.target)):
                # It has worked in place, so its first operand is gone.
                fault.results.append(Term(text or fault.operation, kept(reader.value(node.target))))
                divisor = reader.term(node.value)
                if ast.dump(node.target).replace("Store", "Load") not in ast.dump(node.value):
                    fault.right_operand = divisor


def _await_results(fault: Fault, line: stacks.Line, frame: FrameType) -> None:
    """Looks at the frame once it has left the statement, which shows at its next call or its return."""
    nodes = nodes_on(frame.f_code.co_filename, frame.f_lineno)
    statement = next((node for node, _ in nodes if isinstance(node, ast.stmt)), None)
    text = dict(nodes).get(getattr(statement, "value", None))  # type: ignore[arg-type]
    targets = [node for node, _ in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    reader = Reader(frame)
    given = {}
    for node, _ in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and is_array(reader.value(node)):
            given[node.id] = reader.value(node)
    lines = range(getattr(statement, "lineno", 0), (getattr(statement, "end_lineno", None) or frame.f_lineno) + 1)

    def look(active: FrameType, event: str, returned: Any) -> None:
        has_returned = active is frame and event == "return"
        if frame.f_lineno in lines and not has_returned:
            return
        sys.setprofile(None)
        with contextlib.suppress(Exception):
            made = [Reader(frame).value(target) for target in targets]
            if has_returned and frame.f_lineno in lines:
                made += returned if type(returned) is tuple else [returned]
            bad = {name: it for name, it in given.items() if _kinds_in(it) and not any(it is own for own in made)}
            # Inf or NaN that the line was given may be all that its results hold.
            old = set().union(*map(_kinds_in, bad.values()))
            new = [it for it in made if is_array(it) and _kinds_in(it) - old]
            if new:
                fault.results = [Term(text or fault.operation, kept(it)) for it in new]
                fault.bad_inputs = [Term(name, kept(it)) for name, it in bad.items()]
                _budget.keep(fault, line)

    # A line such as `history = model.fit(np.log(load()))` runs on for long, and must not be slowed.
    calls_left = iter(range(_CALLS_AWAITED))
    sys.setprofile(lambda *event: sys.setprofile(None) if next(calls_left, None) is None else look(*event))


def _kinds_in(array: Any) -> set[str]:
    # It imports NumPy, which the script must be the first to do.
    from .matching import kinds_in

    return kinds_in(sys.modules["numpy"].asarray(array))


class _Listener(threading.local):
    """
    Stands in the first warning filter for its pattern. Python skips the filters for a warning that it has shown once,
    so this takes NumPy's away, and issues them again with a registry of its own.
    """

    pattern = "(?!)"
    _is_busy = False

    def __init__(self, registries: dict[str, dict[Any, Any]]) -> None:
        self._registries = registries

    def __reduce__(self) -> Any:
        """Libraries hand the filters to their worker processes."""
        return re.compile, (self.pattern,)

    def match(self, text: str) -> bool:
        found = None if self._is_busy else _WARNING.match(text)
        if found is None:
            return False
        frame = sys._getframe(1)
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "<string>")
        self._is_busy = True
        try:
            with contextlib.suppress(Exception):
                note_fault(found.group(1), frame)
            registry = self._registries.setdefault(module, {})
            warnings.warn_explicit(text, RuntimeWarning, file, frame.f_lineno, module, registry)
        finally:
            self._is_busy = False
        return True


def listen() -> None:
    own = ("ignore", _Listener({}), RuntimeWarning, None, 0)
    note_change = warnings._filters_mutated  # type: ignore[attr-defined]

    def stay_first() -> None:
        filters: Any = warnings.filters
        if not filters or filters[0] is not own:
            filters[:] = [own, *(other for other in filters if other is not own)]
        note_change()

    warnings._filters_mutated = stay_first  # type: ignore[attr-defined]
    stay_first()
