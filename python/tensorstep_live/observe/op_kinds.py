"""How closely each type of eager op must be watched."""

from __future__ import annotations

from typing import NamedTuple

from ..instrument.probes import is_risky, shows_values
from ..model.bodies import op_def_of
from ..model.op_traits import has_flag, reads_variable, traits_of, writes_variable
from ..model.values import INEXACT

# These are plain numbers, since an enum's members are slow to look up.
# Its Inf and NaN can wait to be found.
PLAIN = 0
# The same, but only in a gradient, where no more is known of it later than now.
RISKY = 1
# A NaN in its input may end here.
READER = 2
WRITER = 3
# It has state, or works on containers.
OTHER = 4
# The same, and no Inf or NaN can go in or come out.
BLIND = 5


class OpFacts(NamedTuple):
    kind: int
    takes_lists: bool
    # None of its tensors is larger than its first output.
    is_first_largest: bool


def facts_of(op: str) -> OpFacts:
    takes_lists = any(arg.number_attr or arg.type_list_attr for arg in op_def_of(op).input_arg)
    keeps_size = traits_of(op).elements in ("elementwise", "same", "reshaped") or op == "ReadVariableOp"
    return OpFacts(_kind_of(op), takes_lists, keeps_size and not takes_lists)


def _kind_of(op: str) -> int:
    traits, op_def = traits_of(op), op_def_of(op)
    if writes_variable(op):
        return WRITER
    if (op_def.is_stateful and not reads_variable(op)) or traits.container or has_flag(op, "dataset"):
        arguments = (*op_def.input_arg, *op_def.output_arg)
        return BLIND if all(arg.type and arg.type not in INEXACT for arg in arguments) else OTHER
    if is_risky(op) or op == "_EagerConst":
        return RISKY
    return READER if shows_values(op) or not traits.flags.isdisjoint(("hidesNan", "testsForBad")) else PLAIN
