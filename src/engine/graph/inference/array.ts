import { formatShape, type PartialShape, sizeOf } from "../../tensor/shape.js";
import {
  axisIn,
  broadcast,
  differ,
  forOps,
  incompatible,
  knownScalar,
  knownSize,
  knownValues,
  likeFirstInput,
  mergeAll,
  type Rule,
  type Rules,
  shapeIn,
  ShapeMismatch,
  type TensorType,
  UNKNOWN,
  unknownDimensions,
  type Values,
} from "./rule.js";

function shapeOf({ shape }: TensorType): TensorType {
  return { shape: [shape?.length ?? -1], values: shape?.map((size) => (size < 0 ? undefined : size)) };
}

/** The inputs' elements, one input after another. */
function joinedValues(parts: readonly TensorType[]): Values | undefined {
  const lists = parts.map(({ shape, values }) => values ?? unknownDimensions(knownSize(shape))?.map(() => undefined));
  return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}

const reshape: Rule = ([input, sizes]) => {
  const shape = shapeIn(sizes);
  const total = knownSize(input.shape);
  if (!shape || total === undefined || !knownValues(sizes)) return { shape };
  const stated = shape.filter((size) => size >= 0);
  const open = shape.length - stated.length;
  if (open > 1) throw new ShapeMismatch(`Only one size may be -1, but the new shape is [${shape.join(",")}].`);
  if (open === 1 && sizeOf(stated) === 0) return { shape };
  if (open === 0 ? total !== sizeOf(stated) : total % sizeOf(stated) !== 0) {
    throw new ShapeMismatch(`The shape ${formatShape(input.shape)} cannot be reshaped to [${shape.join(",")}].`);
  }
  return { shape: shape.map((size) => (size < 0 ? total / sizeOf(stated) : size)), values: input.values };
};

const squeeze: Rule = ([{ shape, values }], { attrs }) => {
  if (!shape) return UNKNOWN;
  const axes = attrs.ints("squeeze_dims").map((axis) => axisIn(shape, axis));
  if (axes.length === 0) return shape.includes(-1) ? UNKNOWN : { shape: shape.filter((size) => size !== 1), values };
  const wide = axes.find((axis) => differ(shape[axis], 1));
  if (wide !== undefined) throw new ShapeMismatch(`Axis ${wide} of ${formatShape(shape)} must have size 1.`);
  return { shape: shape.filter((_, axis) => !axes.includes(axis)), values };
};

const transpose: Rule = ([{ shape }, permutation]) => {
  const order = knownValues(permutation);
  if (!shape || !order) return { shape: unknownDimensions(shape?.length ?? order?.length) };
  if (order.length !== shape.length) {
    throw new ShapeMismatch(`The order [${order.join(",")}] does not name each axis of ${formatShape(shape)} once.`);
  }
  return { shape: order.map((axis) => shape[axisIn(shape, axis)]) };
};

function concat(parts: readonly TensorType[], axisInput: TensorType): TensorType {
  const first = parts.find(({ shape }) => shape)?.shape;
  const given = knownScalar(axisInput);
  // Early versions of TensorFlow joined scalars as if they were vectors.
  if (!first || parts.some(({ shape }) => shape?.length === 0)) return UNKNOWN;
  if (given === undefined) return { shape: unknownDimensions(first.length) };
  const axis = axisIn(first, given);
  let joined = first.with(axis, 0);
  for (const { shape = first.map(() => -1) } of parts) {
    if (shape.length !== first.length || shape.some((size, at) => at !== axis && differ(size, joined[at]))) {
      throw incompatible(joined.with(axis, first[axis]), shape, `cannot be joined along axis ${axis}`);
    }
    const length = joined[axis] < 0 || shape[axis] < 0 ? -1 : joined[axis] + shape[axis];
    joined = joined.map((size, at) => (at === axis ? length : Math.max(size, shape[at])));
  }
  return { shape: joined, values: axis === 0 ? joinedValues(parts) : undefined };
}

function repeated(count: number, shape: PartialShape): TensorType[] {
  return new Array<TensorType>(count).fill({ shape });
}

const pad: Rule = ([{ shape }, paddings]) => {
  const rank = shape?.length ?? paddings.shape?.[0];
  const amounts = knownValues(paddings);
  if (!shape || amounts?.length !== 2 * shape.length) return { shape: unknownDimensions(rank) };
  return { shape: shape.map((size, axis) => (size < 0 ? -1 : size + amounts[2 * axis] + amounts[2 * axis + 1])) };
};

const RANDOM = `RandomStandardNormal RandomUniform RandomUniformInt StatelessRandomNormal StatelessRandomNormalV2
  StatelessRandomUniform StatelessRandomUniformV2 StatelessTruncatedNormal StatelessTruncatedNormalV2 TruncatedNormal`;

export const ARRAY_RULES: Rules = {
  ...forOps(
    `FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars InvertPermutation MatrixBandPart OnesLike RandomShuffle
      ReverseSequence ReverseV2 Roll TensorScatterAdd TensorScatterUpdate ZerosLike`,
    likeFirstInput,
  ),
  ...forOps(`${RANDOM} Empty Fill StridedSliceGrad`, ([sizes]) => ({ shape: shapeIn(sizes) })),
  Shape: ([input]) => shapeOf(input),
  ShapeN: (inputs) => inputs.map(shapeOf),
  Rank: ([{ shape }]) => ({ shape: [], values: [shape?.length] }),
  BroadcastGradientArgs: () => repeated(2, [-1]),
  BroadcastTo: ([input, sizes]) => {
    const shape = shapeIn(sizes);
    broadcast(input.shape, shape);
    return { shape };
  },
  ScatterNd: ([, , sizes]) => ({ shape: shapeIn(sizes) }),
  Where: ([{ shape }]) => ({ shape: [-1, shape?.length ?? -1] }),
  Unique: ([{ shape }]) => [{ shape: [-1] }, { shape }],

  Reshape: reshape,
  Squeeze: squeeze,
  ExpandDims: ([{ shape, values }, dimension]) => {
    const axis = knownScalar(dimension);
    return shape && axis !== undefined ? { shape: shape.toSpliced(axisIn(shape, axis, 1), 0, 1), values } : UNKNOWN;
  },
  ...forOps("ConjugateTranspose Transpose", transpose),
  ...forOps("MirrorPad Pad PadV2", pad),
  Tile: ([{ shape }, multiples]) => {
    const counts = shapeIn(multiples);
    if (!shape || counts?.length !== shape.length) return { shape: unknownDimensions(shape?.length ?? counts?.length) };
    return { shape: shape.map((size, axis) => (size < 0 || counts[axis] < 0 ? -1 : size * counts[axis])) };
  },
  OneHot: ([{ shape }, depth], { attrs }) => ({
    shape: shape?.toSpliced(axisIn(shape, attrs.int("axis"), 1), 0, knownScalar(depth) ?? -1),
  }),

  Concat: ([axis, ...parts]) => concat(parts, axis),
  ConcatV2: (inputs) => concat(inputs.slice(0, -1), inputs[inputs.length - 1]),
  Pack: (inputs, { attrs }) => {
    const shape = mergeAll(inputs);
    if (!shape) return UNKNOWN;
    const axis = axisIn(shape, attrs.int("axis"), 1);
    const values = axis === 0 ? joinedValues(inputs.map((input) => ({ ...input, shape }))) : undefined;
    return { shape: shape.toSpliced(axis, 0, inputs.length), values };
  },
  Unpack: ([{ shape, values }], { attrs }) => {
    if (!shape) return UNKNOWN;
    const [axis, count] = [axisIn(shape, attrs.int("axis")), attrs.int("num")];
    if (differ(shape[axis], count)) {
      throw new ShapeMismatch(`Axis ${axis} of ${formatShape(shape)} does not unpack into ${count} tensors.`);
    }
    if (values && shape.length === 1) return values.map((value) => ({ shape: [], values: [value] }));
    return repeated(count, shape.toSpliced(axis, 1));
  },
  Split: ([dimension, { shape }], { attrs }) => {
    const [given, count] = [knownScalar(dimension), attrs.int("num_split")];
    if (!shape || given === undefined) return repeated(count, unknownDimensions(shape?.length));
    const axis = axisIn(shape, given);
    if (shape[axis] % count > 0) {
      throw new ShapeMismatch(`Axis ${axis} of ${formatShape(shape)} does not split evenly into ${count} parts.`);
    }
    return repeated(count, shape.with(axis, shape[axis] < 0 ? -1 : shape[axis] / count));
  },
  SplitV: ([{ shape }, lengths, dimension], { attrs }) => {
    const [given, sizes] = [knownScalar(dimension), knownValues(lengths)];
    if (!shape || given === undefined) return repeated(attrs.int("num_split"), unknownDimensions(shape?.length));
    const axis = axisIn(shape, given);
    if (!sizes) return repeated(attrs.int("num_split"), shape.with(axis, -1));
    const rest = shape[axis] < 0 ? -1 : sizes.reduce((left, size) => left - Math.max(0, size), shape[axis]);
    return sizes.map((size) => ({ shape: shape.with(axis, size < 0 ? rest : size) }));
  },
};
