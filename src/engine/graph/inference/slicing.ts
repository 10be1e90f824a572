import { formatShape, type PartialShape } from "../../tensor/shape.js";
import {
  axisIn,
  knownScalar,
  knownValues,
  type Rule,
  type Rules,
  ShapeMismatch,
  type TensorType,
  UNKNOWN,
  unknownDimensions,
} from "./rule.js";

/** One axis of a slice. `start` is known whenever `length` is. */
interface AxisRange {
  readonly start: number;
  readonly length: number;
  readonly stride: number;
}

const UNKNOWN_RANGE: AxisRange = { start: 0, length: -1, stride: 1 };

/** A bound is `null` where it is left open, and `undefined` where it is not known. */
type Bound = number | null | undefined;

function rangeOf(size: number, begin: Bound, end: Bound, stride: number | undefined): AxisRange {
  if (size < 0 || begin === undefined || end === undefined || !stride) return UNKNOWN_RANGE;
  const [low, high] = stride > 0 ? [0, size] : [-1, size - 1];
  const place = (bound: number): number => Math.min(high, Math.max(low, bound < 0 ? bound + size : bound));
  const start = begin === null ? (stride > 0 ? low : high) : place(begin);
  const stop = end === null ? (stride > 0 ? high : low) : place(end);
  return { start, length: Math.max(0, Math.ceil((stop - start) / stride)), stride };
}

/** Slices of a vector keep their values, as sizes are picked from a Shape that way. */
function sliced(input: TensorType, shape: PartialShape, { start, length, stride }: AxisRange): TensorType {
  const { values } = input;
  if (!values || input.shape?.length !== 1 || length < 0 || length > values.length) return { shape };
  return { shape, values: Array.from({ length }, (_, index) => values[start + index * stride]) };
}

const stridedSlice: Rule = ([input, begin, end, strides], { attrs }) => {
  const { shape } = input;
  const count = begin.shape?.[0] ?? -1;
  if (!shape || count < 0 || count > 30) return UNKNOWN;
  const has = (mask: string, index: number): boolean => ((attrs.int(`${mask}_mask`) >> index) & 1) === 1;
  const indices = Array.from({ length: count }, (_, index) => index);
  const named = indices.filter((index) => !has("ellipsis", index) && !has("new_axis", index)).length;
  if (named > shape.length) throw new ShapeMismatch(`The slice has more indices than ${formatShape(shape)} has axes.`);
  if (indices.filter((index) => has("ellipsis", index)).length > 1) return UNKNOWN;
  const result: number[] = [];
  let axis = 0;
  let range = UNKNOWN_RANGE;
  for (const index of indices) {
    if (has("ellipsis", index)) result.push(...shape.slice(axis, (axis += shape.length - named)));
    else if (has("new_axis", index)) result.push(1);
    else {
      const size = shape[axis++];
      const from = has("begin", index) ? null : begin.values?.[index];
      if (!has("shrink_axis", index)) {
        range = rangeOf(size, from, has("end", index) ? null : end.values?.[index], strides.values?.[index]);
        result.push(range.length);
      } else if (from != null && size >= 0) {
        if (from < -size || from >= size) {
          throw new ShapeMismatch(`Index ${from} is out of range for axis ${axis - 1} of ${formatShape(shape)}.`);
        }
        range = { start: from < 0 ? from + size : from, length: 1, stride: 1 };
      }
    }
  }
  return sliced(input, [...result, ...shape.slice(axis)], range);
};

const slice: Rule = ([input, begin, sizes]) => {
  const shape = input.shape ?? unknownDimensions(sizes.shape?.[0]);
  if (!shape) return UNKNOWN;
  const result = shape.map((size, axis) => {
    const [start, length] = [begin.values?.[axis], sizes.values?.[axis]];
    if (size >= 0 && (start ?? 0) + Math.max(0, length ?? 0) > size) {
      throw new ShapeMismatch(`The slice reaches past the end of axis ${axis} of ${formatShape(shape)}.`);
    }
    if (length !== -1) return length ?? -1;
    return size < 0 || start === undefined ? -1 : size - start;
  });
  const start = knownScalar(begin);
  return sliced(input, result, start === undefined ? UNKNOWN_RANGE : { start, length: result[0], stride: 1 });
};

function gather(params: TensorType, indices: TensorType, given: number | undefined, batchAxes = 0): TensorType {
  if (!params.shape || !indices.shape || given === undefined || batchAxes < 0) return UNKNOWN;
  const shape = params.shape.toSpliced(axisIn(params.shape, given), 1, ...indices.shape.slice(batchAxes));
  const isVector = params.shape.length === 1;
  return { shape, values: isVector ? knownValues(indices)?.map((index) => params.values?.[index]) : undefined };
}

export const SLICING_RULES: Rules = {
  StridedSlice: stridedSlice,
  Slice: slice,
  Gather: ([params, indices]) => gather(params, indices, 0),
  GatherV2: ([params, indices, axis], { attrs }) => {
    const [given, batchAxes] = [knownScalar(axis), attrs.int("batch_dims")];
    return batchAxes > 0 && given === 0 ? UNKNOWN : gather(params, indices, given, batchAxes);
  },
  ResourceGather: ([{ held = UNKNOWN }, indices], { attrs }) =>
    gather(held, indices, attrs.int("batch_dims"), attrs.int("batch_dims")),
  GatherNd: ([params, indices]) => {
    const depth = indices.shape?.at(-1) ?? -1;
    return params.shape && depth >= 0
      ? { shape: indices.shape?.slice(0, -1).concat(params.shape.slice(depth)) }
      : UNKNOWN;
  },
};
