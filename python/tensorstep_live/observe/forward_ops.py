"""The eager ops that ran under a tape, so that a gradient op can be put down to its forward op's line."""

from __future__ import annotations

from typing import Any

from ..model.stacks import CreationSite, Instruction, gradient_site, site_at

# Keeping more would make Python's collector run often.
_KEPT = 200


class ForwardOp:
    __slots__ = ("instruction", "op")

    def __init__(self, op: str, instruction: Instruction | None) -> None:
        self.op, self.instruction = op, instruction

    def site_of_gradient(self, replica: int | None = None) -> CreationSite:
        return gradient_site(self.op, site_at(self.instruction), replica)


class ForwardOps:
    """A gradient function is handed the very tuple of attributes that the forward op had, so that is the key."""

    def __init__(self) -> None:
        # Holding the tuple keeps its id from being used again.
        self._by_attrs: dict[int, tuple[Any, str, Any]] = {}
        self._older: dict[int, tuple[Any, str, Any]] = {}

    def add(self, attrs: Any, op: str, source: ForwardOp | Instruction | None) -> None:
        self._by_attrs[id(attrs)] = (attrs, op, source)

    def begin_run(self) -> None:
        if len(self._by_attrs) > _KEPT:
            self._by_attrs, self._older = {}, self._by_attrs

    def find(self, attrs: Any, op: str) -> ForwardOp:
        """It has no instruction if it was not seen."""
        _, op, source = self._by_attrs.get(id(attrs)) or self._older.get(id(attrs)) or (None, op, None)
        return source if isinstance(source, ForwardOp) else ForwardOp(op, source)
