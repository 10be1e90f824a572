import type { Builder, Term } from "../builder.js";
import { type Backward, each, type Rules } from "./rule.js";

function allAxes(b: Builder, x: Term): Term {
  return b.op("Range", [b.constant(0, "int32"), b.op("Rank", [x]), 1]);
}

/** As a vector, and counted from the start. */
function reducedAxes({ b, x, inputs }: Backward): Term {
  return b.op("FloorMod", [b.op("Reshape", [b.cast(inputs[1], "int32"), [-1]]), b.op("Rank", [x])]);
}

/** Gives tensors of the output's shape the reduced axes back, with size 1, so that they broadcast against the input. */
function withKeptAxes(backward: Backward, ...terms: Term[]): Term[] {
  const { b, x, attrs } = backward;
  if (attrs.bool("keep_dims")) return terms;
  const axes = reducedAxes(backward);
  const shape = b.op("DynamicStitch", [allAxes(b, x), axes, b.shape(x), b.op("OnesLike", [axes])]);
  return terms.map((term) => b.op("Reshape", [term, shape]));
}

function spread(backward: Backward): Term {
  const { b, x, dy } = backward;
  return b.op("BroadcastTo", [withKeptAxes(backward, dy)[0], b.shape(x)]);
}

function sizeAlong(b: Builder, x: Term, axes: Term): Term {
  return b.op("Prod", [b.op("GatherV2", [b.shape(x), axes, 0]), 0]);
}

/** For each element, the product of the others that it is reduced with. It does not divide, as an element may be 0. */
function productOfOthers(backward: Backward): Term {
  const { b, x } = backward;
  const reduced = reducedAxes(backward);
  const kept = b.op("ListDiff", [allAxes(b, x), reduced]);
  const order = b.op("ConcatV2", [reduced, kept, 0]);
  const moved = b.op("Transpose", [x, order]);
  const columns = b.op("Reshape", [moved, b.op("Pack", [sizeAlong(b, x, reduced), sizeAlong(b, x, kept)])]);
  const [before, after] = [false, true].map((reverse) => b.op("Cumprod", [columns, 0], { exclusive: true, reverse }));
  return b.op("Transpose", [b.reshapeLike(b.mul(before, after), moved), b.op("InvertPermutation", [order])]);
}

function sumBackwards({ b, inputs, attrs }: Backward, terms: Term): Term {
  return b.op("Cumsum", [terms, inputs[1]], { ...attrs.given, reverse: !attrs.bool("reverse") });
}

export const REDUCTION_RULES: Rules = {
  Sum: spread,
  Mean(backward) {
    const { b, x } = backward;
    return b.div(spread(backward), b.cast(sizeAlong(b, x, reducedAxes(backward)), x.dtype));
  },
  Prod: (backward) => backward.b.mul(spread(backward), productOfOthers(backward)),
  // Elements that tie share the gradient.
  ...each("Max Min", (backward) => {
    const { b, x, inputs } = backward;
    const [extreme, dy] = withKeptAxes(backward, backward.out, backward.dy);
    const isChosen = b.cast(b.op("Equal", [extreme, x]), x.dtype);
    return b.mul(b.div(isChosen, b.op("Sum", [isChosen, inputs[1]], { keep_dims: true })), dy);
  }),
  EuclideanNorm(backward) {
    const [norm, dy] = withKeptAxes(backward, backward.out, backward.dy);
    return backward.b.div(backward.x, backward.b.div(norm, dy));
  },
  Cumsum: (backward) => sumBackwards(backward, backward.dy),
  Cumprod(backward) {
    const { b, x, out, dy } = backward;
    return b.op("DivNoNan", [sumBackwards(backward, b.mul(out, dy)), x]);
  },
  L2Loss: ({ b, x, dy }) => b.mul(x, dy),
  SegmentSum: ({ b, dy, inputs }) => b.op("GatherV2", [dy, inputs[1], 0]),
  SegmentMean({ b, x, dy, inputs: [, ids] }) {
    return b.op("GatherV2", [b.div(dy, b.op("SegmentSum", [b.op("OnesLike", [x]), ids])), ids, 0]);
  },
  UnsortedSegmentSum({ b, x, dy, inputs: [, ids] }) {
    // A negative id drops its row, which then reads from a row of zeros put in front.
    const rowShape = b.op("Slice", [b.shape(x), b.op("Pack", [b.op("Rank", [ids])]), [-1]]);
    const zeros = b.op("Fill", [b.op("ConcatV2", [[1], rowShape, 0]), b.constant(0, dy.dtype)]);
    return b.op("GatherV2", [b.op("ConcatV2", [zeros, dy, 0]), b.op("Maximum", [b.add(ids, 1), 0]), 0]);
  },
};
