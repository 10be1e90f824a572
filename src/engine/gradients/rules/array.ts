import type { Builder, Term } from "../builder.js";
import { allGradients, type Backward, each, type Rule, type Rules } from "./rule.js";

/**
 * For an op that only picks elements of its first input. `pick` is applied to the elements' positions instead, which
 * tells where each gradient goes back to. An element that was picked twice gets the sum.
 */
function picking(pick: (positions: Term, backward: Backward) => Term): Rule {
  return (backward) => {
    const { b, x, dy } = backward;
    const shape = b.shape(x);
    const size = b.op("Prod", [shape, 0]);
    const picked = pick(b.op("Reshape", [b.op("Range", [0, size, 1]), shape]), backward);
    return b.op("Reshape", [b.op("UnsortedSegmentSum", [dy, picked, size]), shape]);
  };
}

/** For an op that moves elements and is undone by `inverse`, given the same other inputs. */
function undoneBy(inverse: string): Rule {
  return ({ b, dy, inputs, attrs }) => b.op(inverse, [dy, ...inputs.slice(1)], attrs.given);
}

function split(b: Builder, joined: Term, parts: readonly Term[], axis: Term): Term[] {
  const position = b.op("FloorMod", [b.cast(axis, "int32"), b.op("Rank", [joined])]);
  const sizes = parts.map((part) => b.op("GatherV2", [b.shape(part), position, 0]));
  return b.outputsOf("SplitV", [joined, b.op("Pack", sizes), position], { num_split: parts.length });
}

function join(backward: Backward, axis: Term): Term {
  const parts = allGradients(backward);
  return parts.length === 1 ? parts[0] : backward.b.op("ConcatV2", [...parts, axis]);
}

const RESHAPING: Rules = {
  ...each(
    `Identity RefIdentity EnsureShape PlaceholderWithDefault ReadVariableOp Print DebugGradientIdentity`,
    ({ dy }) => dy,
  ),
  IdentityN: ({ dys }) => dys,
  ...each("Reshape Squeeze ExpandDims", ({ b, dy, x }) => b.reshapeLike(dy, x)),
  Transpose: ({ b, dy, inputs }) => b.op("Transpose", [dy, b.op("InvertPermutation", [inputs[1]])]),
  BroadcastTo: ({ b, dy, x, out }) => b.unbroadcast(dy, x, out),
  Fill: ({ b, dy }) => [undefined, b.op("Sum", [b.op("Reshape", [dy, [-1]]), 0])],
  ReverseV2: undoneBy("ReverseV2"),
  ReverseSequence: undoneBy("ReverseSequence"),
  MatrixBandPart: undoneBy("MatrixBandPart"),
  SpaceToBatchND: undoneBy("BatchToSpaceND"),
  BatchToSpaceND: undoneBy("SpaceToBatchND"),
  SpaceToDepth: undoneBy("DepthToSpace"),
  DepthToSpace: undoneBy("SpaceToDepth"),
  MirrorPad: undoneBy("MirrorPadGrad"),
  Roll: ({ b, dy, inputs: [, shift, axis] }) => b.op("Roll", [dy, b.neg(shift), axis]),
};

const JOINING: Rules = {
  ConcatV2: ({ b, dy, inputs }) => split(b, dy, inputs.slice(0, -1), inputs[inputs.length - 1]),
  Concat: ({ b, dy, inputs: [axis, ...parts] }) => [undefined, ...split(b, dy, parts, axis)],
  Split: (backward) => [undefined, join(backward, backward.x)],
  SplitV: (backward) => join(backward, backward.inputs[2]),
  Pack: ({ b, dy, inputs, attrs }) => b.outputsOf("Unpack", [dy], { ...attrs.given, num: inputs.length }),
  Unpack: (backward) => backward.b.op("Pack", allGradients(backward), backward.attrs.given),
};

const PICKING: Rules = {
  ...each(
    "Gather GatherV2 GatherNd Tile",
    picking((positions, { b, op, inputs, attrs }) => b.op(op, [positions, ...inputs.slice(1)], attrs.given)),
  ),
  ResourceGather: picking((positions, { b, inputs, attrs }) =>
    b.op("GatherV2", [positions, inputs[1], attrs.int("batch_dims")], attrs.given),
  ),
  ResourceGatherNd: picking((positions, { b, inputs }) => b.op("GatherNd", [positions, inputs[1]])),
  TopKV2: picking((positions, { b, outputs: [, indices] }) => {
    const rowStarts = b.op("Min", [positions, -1], { keep_dims: true });
    return b.add(rowStarts, b.cast(indices, "int32"));
  }),
  Slice({ b, dy, x, out, inputs }) {
    const before = b.cast(inputs[1], "int32");
    const after = b.sub(b.sub(b.shape(x), b.shape(out)), before);
    return b.op("Pad", [dy, b.op("Pack", [before, after], { axis: 1 })]);
  },
  StridedSlice({ b, dy, x, inputs: [, ...bounds], attrs }) {
    return b.op("StridedSliceGrad", [b.cast(b.shape(x), bounds[0].dtype), ...bounds, dy], attrs.given);
  },
  ...each("Pad PadV2", ({ b, dy, x, inputs }) => {
    const before = b.op("Unpack", [b.cast(inputs[1], "int32")], { num: 2, axis: 1 });
    return b.op("Slice", [dy, before, b.shape(x)]);
  }),
  ScatterNd: ({ b, dy, x: indices }) => [undefined, b.op("GatherNd", [dy, indices])],
  TensorScatterAdd: ({ b, dy, inputs: [, indices] }) => [dy, undefined, b.op("GatherNd", [dy, indices])],
  TensorScatterUpdate: ({ b, op, dy, inputs: [, indices, updates] }) => [
    b.op(op, [dy, indices, b.zerosLike(updates)]),
    undefined,
    b.op("GatherNd", [dy, indices]),
  ],
};

/** The gradient flows only in the branch that was taken. The other branch's gradient ops do not run. */
const BRANCHING: Rules = {
  Switch: (backward) => backward.b.op("Merge", allGradients(backward)),
  Merge: ({ b, dy, inputs, outputs: [, taken] }) =>
    inputs.map((_, index) => b.outputsOf("Switch", [dy, b.op("Equal", [taken, index])])[1]),
};

export const ARRAY_RULES: Rules = { ...RESHAPING, ...JOINING, ...PICKING, ...BRANCHING };
