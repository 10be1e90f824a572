"""
What a loop keeps for its replay, in memory that does not grow with its length. Its iterations are cut into windows. It
keeps the taps of the first window, of the last, and of those in which a tensor first holds Inf or NaN. The loop's state
and variables are kept at the start of each, so that a replay can go on from there.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from tensorflow.core.framework import attr_value_pb2

from ..model.bodies import Body
from ..model.values import BOOL, COMPLEX, INEXACT, INT32, RESOURCE, VARIANT, array_of
from ..replay import kernels
from ..tf_internals import dtypes
from .builder import Builder, Tap

# In iterations.
WINDOW = 1024
_FLOAT64 = dtypes.float64.as_datatype_enum
# The windows before it, the length of the log, which tensors have held Inf and NaN so far, and the saved values.
_CHECKPOINT = [INT32, INT32, INT32, VARIANT]


class Checkpoint(NamedTuple):
    """Where a stretch of recorded iterations begins."""

    iteration: int
    # Where their taps are in the log.
    taps: range
    # Whether any tested tensor had held Inf or NaN by then, and whether an alarm had.
    was_bad: bool
    had_alarm: bool
    # By the position of the body's argument: the state, and the values of the variables.
    saved: dict[int, Any]


class LoopLog:
    def __init__(self, body: Body, state: dict[int, Tap], variables: dict[int, int], alarm_count: int) -> None:
        """`state` has what an iteration gives the next, and `variables` the dtypes of those that the loop writes."""
        self._body, self._variables, self._alarm_count = body, variables, alarm_count
        self._state = {position: tap for position, tap in state.items() if tap.dtype != RESOURCE}

    @staticmethod
    def begin(builder: Builder) -> list[Tap]:
        """The log and the checkpoints, before the first iteration."""
        unknown, zero = builder.integer(-1), Tap(builder.integer(0), INT32)
        log, checkpoints = (
            builder.add("EmptyTensorList", [unknown, unknown], element_dtype=VARIANT, shape_type=INT32) + ":handle:0"
            for _ in range(2)
        )
        checkpoints = _push(builder, checkpoints, builder.pack([zero, zero, zero, builder.pack([])]))
        return [Tap(log, VARIANT), Tap(checkpoints, VARIANT)]

    def append(
        self, builder: Builder, lists: Sequence[str], taps: Sequence[Tap], alarms: Sequence[Tap], stored: Tap
    ) -> tuple[list[str], list[Builder]]:
        """
        Ends an iteration. `stored` sums up what has gone into lists. Returns the new log and checkpoints, and the
        functions that they need.
        """
        log = _push(builder, lists[0], builder.pack(taps))
        place = builder.add("FloorMod", [_length(builder, log), builder.integer(WINDOW)], T=INT32) + ":z:0"
        is_within = builder.add("Greater", [place, builder.integer(0)], T=INT32) + ":z:0"
        handles = [Tap(self._body.arguments[position], RESOURCE) for position in self._variables]
        given = [Tap(log, VARIANT), Tap(lists[1], VARIANT), *alarms, stored, *self._state.values(), *handles]
        within, ending = Builder("within_window"), Builder("end_of_window")
        for tap in _add_arguments(within, given)[:2]:
            within.add_result(Tap(within.add("Identity", [tap.reference], T=VARIANT) + ":output:0", VARIANT))
        self._end_window(ending, _add_arguments(ending, given))
        writes = [f"^{node}" for node in sorted(self._body.definition.control_ret.values()) if handles]
        branch = builder.add(
            "If" if handles else "StatelessIf",
            [is_within, *(tap.reference for tap in given), *writes],
            Tcond=BOOL,
            Tin=[tap.dtype for tap in given],
            Tout=[VARIANT, VARIANT],
            then_branch=attr_value_pb2.AttrValue(func={"name": within.name}),
            else_branch=attr_value_pb2.AttrValue(func={"name": ending.name}),
            _lower_using_switch_merge=attr_value_pb2.AttrValue(b=True),
        )
        if handles:
            # The next iteration's writes wait for it.
            builder.keep(branch)
        return [f"{branch}:output:{slot}" for slot in range(2)], [within, ending]

    def _end_window(self, builder: Builder, given: list[Tap]) -> None:
        def add(op: str, *inputs: str, output: str = "z", **attrs: Any) -> str:
            return f"{builder.add(op, inputs, **attrs)}:{output}:0"

        (log, _), (checkpoints, _), *tested = given
        for index, dtype in enumerate(self._variables.values(), len(tested) - len(self._variables)):
            read = builder.add("ReadVariableOp", [tested[index].reference], dtype=dtype)
            builder.keep(read)
            tested[index] = Tap(f"{read}:value:0", dtype)
        zero, one = builder.integer(0), builder.integer(1)
        count = _length(builder, checkpoints)
        last = add("Sub", count, one, T=INT32)
        packed = add("TensorListGetItem", checkpoints, last, builder.integer(-1), output="item", element_dtype=VARIANT)
        shapes = attr_value_pb2.AttrValue(list={"shape": [{"unknown_rank": True}] * len(_CHECKPOINT)})
        opened = builder.add("OptionalGetValue", [packed], output_types=_CHECKPOINT, output_shapes=shapes)
        windows, start, seen = (f"{opened}:components:{slot}" for slot in range(3))

        flags = _flags(builder, tested)
        is_new = add("Any", add("Greater", flags, seen, T=INT32), zero, output="output")
        is_kept = add("LogicalOr", is_new, add("Equal", windows, zero, T=INT32))
        length = add("Select", is_kept, _length(builder, log), start, output="output", T=INT32)
        header = [add("AddV2", windows, one, T=INT32), length, add("Maximum", flags, seen, T=INT32)]
        saved = builder.pack(tested[self._alarm_count + 1 :])
        checkpoint = builder.pack([*(Tap(reference, INT32) for reference in header), saved])
        # The checkpoint at the start of a window goes with the window.
        kept = add("Select", is_kept, count, last, output="output", T=INT32)
        checkpoints = _push(builder, add("TensorListResize", checkpoints, kept, output="output_handle"), checkpoint)
        builder.add_result(Tap(add("TensorListResize", log, length, output="output_handle"), VARIANT))
        builder.add_result(Tap(checkpoints, VARIANT))

    def read(self, checkpoints: Any, log_length: int) -> list[Checkpoint]:
        """The first is the start of the loop, and has no values."""
        positions = [*self._state, *self._variables]
        types = [*(tap.dtype for tap in self._state.values()), *self._variables.values()]
        items = [kernels.unpack_optional(item, _CHECKPOINT) for item in kernels.list_items(checkpoints)]
        starts = [*(int(array_of(item[1])) for item in items), log_length]
        found = [Checkpoint(0, range(starts[1]), False, False, {})]
        for (windows, _, seen, saved), start, end in zip(items[1:], starts[1:], starts[2:]):
            is_bad = array_of(seen).reshape(2, -1).any(axis=0)
            values = dict(zip(positions, kernels.unpack_optional(saved, types)))
            facts = (bool(is_bad.any()), bool(is_bad[: self._alarm_count].any()))
            found.append(Checkpoint(WINDOW * int(array_of(windows)), range(start, end), *facts, values))
        return found


def _add_arguments(builder: Builder, like: Sequence[Tap]) -> list[Tap]:
    return [Tap(builder.add_argument(position, tap.dtype), tap.dtype) for position, tap in enumerate(like)]


def _push(builder: Builder, items: str, item: Tap) -> str:
    return builder.add("TensorListPushBack", [items, item.reference], element_dtype=VARIANT) + ":output_handle:0"


def _length(builder: Builder, items: str) -> str:
    return builder.add("TensorListLength", [items]) + ":length:0"


def _flags(builder: Builder, tested: Sequence[Tap]) -> str:
    """For each inexact tensor 1 if it holds Inf, then for each 1 if it holds NaN. In float64, no square overflows."""
    sums = []
    for reference, dtype in (tap for tap in tested if tap.dtype in INEXACT):
        if dtype in COMPLEX:
            real = dtypes.as_dtype(dtype).real_dtype.as_datatype_enum
            reference, dtype = builder.add("ComplexAbs", [reference], T=dtype, Tout=real) + ":y:0", real
        wide = builder.add("Cast", [reference], SrcT=dtype, DstT=_FLOAT64) + ":y:0"
        sums.append(builder.add("L2Loss", [wide], T=_FLOAT64) + ":output:0")
    vector = builder.add("Pack", sums, T=_FLOAT64, N=attr_value_pb2.AttrValue(i=len(sums))) + ":output:0"
    tests = [builder.add(test, [vector], T=_FLOAT64) + ":y:0" for test in ("IsInf", "IsNan")]
    both = builder.add("ConcatV2", [*tests, builder.integer(0)], T=BOOL, N=attr_value_pb2.AttrValue(i=2)) + ":output:0"
    return builder.add("Cast", [both], SrcT=BOOL, DstT=INT32) + ":y:0"
