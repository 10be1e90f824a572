"""
The latest eager ops. Sums and products are logged and not tested, since their Inf and NaN show in what is made of
them. The log leads from there back to the op at fault, and on through the healthy ops before it.
"""

from __future__ import annotations

import collections
import sys
from typing import Any, Callable, NamedTuple, Optional, Sequence

from ..model.stacks import CreationSite, site_at
from ..model.values import Value
from .forward_ops import ForwardOp

LONGEST_LOG = 128
# A larger tensor is tested at once. Beside its op that costs little, and the log would keep its memory in use.
MOST_LOGGED_ELEMENTS = 2**18
_KEPT_FOR_CAUSES = 64

# Gives the `Value` of a tensor whose past is known.
Finder = Callable[[Any], Optional[Value]]


class LoggedOp(NamedTuple):
    op: str
    inputs: Any
    attrs: Any
    outputs: Sequence[Any]
    # The user's instruction, or for a gradient op its forward op.
    source: Any

    @property
    def site(self) -> CreationSite:
        return self.source.site_of_gradient() if isinstance(self.source, ForwardOp) else site_at(self.source)


def loose_ends(entries: Sequence[Any]) -> list[Any]:
    """The ops' results that the script still holds, or that none of the ops has read. The rest went into those."""
    if len(entries) == 1:
        return list(entries[0][3])
    uses: dict[int, int] = {}
    for key in [id(given) for entry in entries for given in entry[1]]:
        uses[key] = uses.get(key, 0) + 1
    # A tensor is held by its entry, by `tensor`, and as the argument.
    return [
        tensor
        for entry in entries
        for tensor in entry[3]
        if id(tensor) not in uses or sys.getrefcount(tensor) > 3 + uses[id(tensor)]
    ]


class OpLog:
    """All threads share it, since a tensor can pass between them."""

    def __init__(self) -> None:
        # Plain tuples in the form of `LoggedOp`, which are quicker to make.
        self.untested: list[Any] = []
        self._tested: collections.deque[Any] = collections.deque(maxlen=_KEPT_FOR_CAUSES)
        # The tensors that the latest test found moderate. What is about to be written is often one of them.
        self.moderate: Sequence[Any] = ()

    def forget_tested(self) -> None:
        """Is due at each write to a variable, since an op that is recalled shows the variables as they are now."""
        self.moderate = ()
        self._tested.clear()

    def add_tested(self, entry: Any) -> None:
        self._tested.append(entry)

    def drop_untested(self, entries: Sequence[Any]) -> None:
        """They were all of `untested`. Another thread may have added more since, or dropped the first of them."""
        untested = self.untested
        for entry in entries:
            if untested and untested[0] is entry:
                del untested[0]

    def pass_untested(self, entries: Sequence[Any], moderate: Sequence[Any]) -> None:
        self.moderate = moderate
        self._tested.extend(entries)
        self.drop_untested(entries)

    def finder(self, recall: Callable[[LoggedOp, int, Finder], Sequence[Value]], otherwise: Finder) -> Finder:
        """
        `recall` makes the values of an op's outputs. It is asked only once, and only for ops that matter. It is told
        how many ops of that type the same instruction ran before, as a call of a model does for each layer.
        """
        counts: collections.Counter[Any] = collections.Counter()
        makers = {}
        for entry in map(LoggedOp._make, [*self._tested, *self.untested]):
            makers.update({id(tensor): (entry, counts[entry.op, entry.source]) for tensor in entry.outputs})
            counts[entry.op, entry.source] += 1
        values: dict[int, Value] = {}

        def find(tensor: Any) -> Value | None:
            known, made = otherwise(tensor), makers.pop(id(tensor), None)
            if known is None and made is not None and id(tensor) not in values:
                values.update(zip(map(id, made[0].outputs), recall(*made, find)))
            return known or values.get(id(tensor))

        return find
