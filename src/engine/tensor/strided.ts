import { readBox } from "./copy.js";
import { broadcastStrides, sameShape, type Shape, stridesOf } from "./shape.js";
import { Tensor } from "./tensor.js";

/** A new tensor whose element at `coordinates` is `source`'s at `offset + coordinates · strides`. */
export function gatherStrided(source: Tensor, shape: Shape, strides: readonly number[], offset = 0): Tensor {
  return readBox(source, shape, { offset, strides });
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
