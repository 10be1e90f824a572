import { OpError } from "../../errors.js";
import { normalizeAxis, ravel, sameShape, type Shape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { formatList, requireAtLeast, requireRank, requireShape, scalarOf, shapeOf, vectorOf } from "../checks.js";
import { combineWith } from "../array/combine.js";
import { copyElements, filled } from "../../tensor/copy.js";
import { gather, indicesBelow } from "../array/indexing.js";
import { concat, joinedSize } from "../array/joining.js";
import { resolveShape } from "../array/shapes.js";
import type { Kernel, Kernels } from "../kernel.js";
import {
  compareCoordinates,
  type Coordinates,
  coordinatesOf,
  indicesOf,
  pickEntries,
  readSparse,
  reordered,
  requireInBounds,
  type SparseTensor,
  tensorsOf,
} from "./sparse-tensor.js";

function requireOrdered(coordinates: readonly Coordinates[]): void {
  for (let i = 1; i < coordinates.length; i++) {
    const order = compareCoordinates(coordinates[i - 1], coordinates[i]);
    if (order < 0) continue;
    const fault = order === 0 ? "repeated" : "out of order: sort the indices with tf.sparse.reorder";
    throw new OpError(`indices[${i}] = ${formatList(coordinates[i])} is ${fault}`);
  }
}

const sparseToDense: Kernel = ([indices, outputShape, values, fallback], attrs) => {
  const shape = shapeOf("output_shape", outputShape);
  const coordinates = coordinatesOf(indices.rank < 2 ? indices.reshape([indices.size, 1]) : indices, shape.length);
  if (values.rank > 0) requireShape("sparse_values", values, [coordinates.length]);
  requireRank("default_value", fallback, 0);
  requireInBounds(coordinates, shape);
  if (attrs.bool("validate_indices")) requireOrdered(coordinates);
  const result = filled(shape, fallback);
  coordinates.forEach((point, i) => copyElements(values, values.rank > 0 ? i : 0, result, ravel(point, shape)));
  return result;
};

const sparseReshape: Kernel = ([indices, oldShape, newShape]) => {
  const from = shapeOf("input_shape", oldShape);
  const [coordinates, to] = [coordinatesOf(indices, from.length), resolveShape(from, vectorOf("new_shape", newShape))];
  if (sameShape(from, to)) return [indices, oldShape];
  requireInBounds(coordinates, from);
  const moved = coordinates.map((point) => move(point, from, to));
  return [indicesOf(moved, to.length), Tensor.of("int64", to)];
};

/** Counts in bigints, as the dense shape of hashed features can have more places than a double counts exactly. */
function move(point: Coordinates, from: Shape, to: Shape): Coordinates {
  let position = point.reduce((sum, index, axis) => sum * BigInt(from[axis]) + BigInt(index), 0n);
  const moved = new Array<number>(to.length);
  for (let axis = to.length - 1; axis >= 0; position /= BigInt(to[axis--])) {
    moved[axis] = Number(position % BigInt(to[axis]));
  }
  return moved;
}

const fillEmptyRows: Kernel = ([indices, values, denseShape, fallback]) => {
  const { coordinates, shape } = readSparse(indices, values, denseShape);
  requireAtLeast("The rank of the sparse tensor", shape.length, 1);
  requireRank("default_value", fallback, 0);
  const rows = coordinates.map((point) => point.slice(0, 1));
  requireInBounds(rows, shape.slice(0, 1));
  const counts = Tensor.zeros("int32", [shape[0]]).data as Int32Array;
  for (const [row] of rows) counts[row]++;
  const isEmpty = new Tensor("bool", [shape[0]], new Uint8Array(counts.map((count) => Number(count === 0))));

  const total = counts.reduce((sum, count) => sum + Math.max(count, 1), 0);
  const [newIndices, newValues] = [Tensor.zeros("int64", [total, shape.length]), filled([total], fallback)];
  const nextInRow = new Int32Array(counts.length);
  for (let row = 0, start = 0; row < counts.length; start += Math.max(counts[row++], 1)) {
    nextInRow[row] = start;
    newIndices.bigints[start * shape.length] = BigInt(row);
  }
  const places = rows.map(([row], i) => {
    copyElements(indices, i * shape.length, newIndices, nextInRow[row] * shape.length, shape.length);
    copyElements(values, i, newValues, nextInRow[row]);
    return nextInRow[row]++;
  });
  return [newIndices, newValues, isEmpty, Tensor.of("int64", places)];
};

const fillEmptyRowsGrad: Kernel = ([places, gradient]) => {
  requireRank("reverse_index_map", places, 1);
  requireRank("grad_values", gradient, 1);
  const given = new Set(Array.from(indicesBelow(gradient.size, places, "reverse_index_map")));
  const [toDefault, add] = [Tensor.zeros(gradient.dtype, []), combineWith("add", gradient.dtype)];
  for (let i = 0; i < gradient.size; i++) if (!given.has(i)) add(gradient, i, toDefault, 0, 1);
  return [gather(gradient, places), toDefault];
};

function sliceSparse(sparse: SparseTensor, start: readonly number[], size: readonly number[]): SparseTensor {
  const coordinates = sparse.coordinates.map((point) => point.map((index, axis) => index - start[axis]));
  const shape = sparse.shape.map((whole, axis) => Math.max(0, Math.min(size[axis], whole - start[axis])));
  const isInside = (i: number): boolean => coordinates[i].every((index, axis) => index >= 0 && index < size[axis]);
  return pickEntries({ coordinates, values: sparse.values, shape }, [...coordinates.keys()].filter(isInside));
}

const sparseSplit: Kernel = ([axisInput, indices, values, denseShape], attrs) => {
  const [sparse, count] = [readSparse(indices, values, denseShape), attrs.int("num_split")];
  const axis = normalizeAxis(scalarOf("split_dim", axisInput), sparse.shape.length);
  const whole = sparse.shape[axis];
  if (count < 1 || count > whole) throw new OpError(`num_split must be from 1 to ${whole}, but is ${count}`);
  const startOf = (piece: number): number => piece * Math.floor(whole / count) + Math.min(piece, whole % count);
  const pieces = Array.from({ length: count }, (_, piece) => {
    const start = sparse.shape.map((_size, other) => (other === axis ? startOf(piece) : 0));
    return tensorsOf(sliceSparse(sparse, start, sparse.shape.with(axis, startOf(piece + 1) - startOf(piece))));
  });
  return [0, 1, 2].flatMap((component) => pieces.map((piece) => piece[component]));
};

const sparseConcat: Kernel = (inputs, attrs) => {
  const count = inputs.length / 3;
  const parts = inputs
    .slice(0, count)
    .map((indices, i) => readSparse(indices, inputs[count + i], inputs[2 * count + i]));
  const shapes = parts.map(({ shape }) => shape);
  const axis = normalizeAxis(attrs.int("concat_dim"), shapes[0].length);
  const shape = shapes[0].with(axis, joinedSize(shapes, axis));
  let end = 0;
  const coordinates = parts.flatMap((part) => {
    const start = (end += part.shape[axis]) - part.shape[axis];
    return part.coordinates.map((point) => point.with(axis, point[axis] + start));
  });
  return tensorsOf(reordered({ coordinates, values: concat(inputs.slice(count, 2 * count), 0), shape }));
};

export const layoutKernels: Kernels = {
  SparseToDense: sparseToDense,
  SparseReshape: sparseReshape,
  SparseReorder: ([indices, values, shape]) => tensorsOf(reordered(readSparse(indices, values, shape))).slice(0, 2),
  SparseFillEmptyRows: fillEmptyRows,
  SparseFillEmptyRowsGrad: fillEmptyRowsGrad,
  SparseSlice: ([indices, values, shape, start, size]) => {
    const sparse = readSparse(indices, values, shape);
    return tensorsOf(sliceSparse(sparse, vectorOf("start", start, shape.size), vectorOf("size", size, shape.size)));
  },
  SparseSplit: sparseSplit,
  SparseConcat: sparseConcat,
};
