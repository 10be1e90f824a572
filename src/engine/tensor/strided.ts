import { lanesOf } from "./dtype.js";
import { broadcastStrides, sameShape, type Shape, stridesOf } from "./shape.js";
import { type Element, Tensor, type TensorData } from "./tensor.js";

/** Below this, a loop beats the cost of making a subarray. */
const BULK_COPY_LENGTH = 32;

/** Copies array entries between storages of the same dtype. */
export function copyEntries(from: TensorData, start: number, to: TensorData, at: number, length: number): void {
  if (length >= BULK_COPY_LENGTH && !Array.isArray(from)) {
    (to as Float32Array).set((from as Float32Array).subarray(start, start + length), at);
  } else {
    for (let i = 0; i < length; i++) (to as Element[])[at + i] = from[start + i];
  }
}

/** A new tensor whose element at `coordinates` is `source`'s at `offset + coordinates · strides`. */
export function gatherStrided(source: Tensor, shape: Shape, strides: readonly number[], offset = 0): Tensor {
  const result = Tensor.zeros(source.dtype, shape);
  if (result.size === 0) return result;
  const lanes = lanesOf(source.dtype);

  // Trailing axes that are contiguous in the source are copied as one block.
  let outerRank = shape.length;
  let block = 1;
  while (outerRank > 0 && (strides[outerRank - 1] === block || shape[outerRank - 1] === 1)) block *= shape[--outerRank];

  const [from, to, length] = [source.data, result.data, block * lanes];
  const rowCount = outerRank > 0 ? shape[outerRank - 1] : 1;
  const rowStride = outerRank > 0 ? strides[outerRank - 1] * lanes : 0;
  const coordinates = new Array<number>(outerRank).fill(0);
  for (let at = 0, position = offset; at < to.length;) {
    for (let row = 0, start = position * lanes; row < rowCount; row++, start += rowStride, at += length) {
      if (length === 1) (to as Element[])[at] = from[start];
      else copyEntries(from, start, to, at, length);
    }
    for (let axis = outerRank - 2; axis >= 0; axis--) {
      position += strides[axis];
      if (++coordinates[axis] < shape[axis]) break;
      position -= strides[axis] * shape[axis];
      coordinates[axis] = 0;
    }
  }
  return result;
}

/** The caller has checked that the shapes broadcast. */
export function broadcastTo(source: Tensor, shape: Shape): Tensor {
  return sameShape(source.shape, shape) ? source : gatherStrided(source, shape, broadcastStrides(source.shape, shape));
}

export function transpose(source: Tensor, permutation: readonly number[]): Tensor {
  const strides = stridesOf(source.shape);
  return gatherStrided(
    source,
    permutation.map((axis) => source.shape[axis]),
    permutation.map((axis) => strides[axis]),
  );
}

/** `source[index]` along the first axis. It shares the source's storage where it can. */
export function rowOf(source: Tensor, index: number): Tensor {
  const length = source.data.length / source.shape[0];
  const [start, end] = [index * length, (index + 1) * length];
  const data = Array.isArray(source.data) ? source.data.slice(start, end) : source.data.subarray(start, end);
  return new Tensor(source.dtype, source.shape.slice(1), data);
}
