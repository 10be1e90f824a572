import { OpError } from "../../support/errors.js";
import type { DType } from "../../tensor/dtype.js";
import { fitsShape, formatShape, isFullShape, type PartialShape, type Shape } from "../../tensor/shape.js";
import { rowOf } from "../../tensor/strided.js";
import { Tensor } from "../../tensor/tensor.js";
import { requireMinRank, vectorOf } from "../checks.js";
import { concat, split, stack } from "../array/joining.js";

// What TensorArrays and TensorLists share: elements of a shape that may be known only in part.

/** The most that two partial shapes say together. */
export function mergeShapes(a: PartialShape, b: PartialShape): PartialShape {
  if (!a || !b) return a ?? b;
  if (a.length !== b.length || a.some((size, axis) => size >= 0 && b[axis] >= 0 && size !== b[axis])) {
    throw new OpError(`The element shapes ${formatShape(a)} and ${formatShape(b)} are not compatible`);
  }
  return a.map((size, axis) => (size < 0 ? b[axis] : size));
}

/** The shape of the zeros that stand for an element that was never written. */
export function fullShape(shape: PartialShape): Shape {
  if (shape && isFullShape(shape)) return shape;
  throw new OpError(
    `An element that was never written is read, and its shape is known only as ${formatShape(shape)}. ` +
      "Write it first, or give the full element_shape.",
  );
}

export function requireElementShape(shape: Shape, declared: PartialShape): void {
  if (fitsShape(shape, declared)) return;
  throw new OpError(`An element of the shape ${formatShape(shape)} does not fit the shape ${formatShape(declared)}`);
}

export function requireIndex(index: number, size: number, container: string): void {
  if (index < 0 || index >= size) throw new OpError(`Index ${index} is outside a ${container} of size ${size}`);
}

/** `shape` is that of an element, and is needed only if there are none. */
export function stackElements(elements: readonly Tensor[], dtype: DType, shape: PartialShape): Tensor {
  return elements.length > 0 ? stack(elements) : Tensor.zeros(dtype, [0, ...fullShape(shape)]);
}

/** The elements joined along their first axis, and their lengths. `rowShape` is needed only if there are none. */
export function concatElements(elements: readonly Tensor[], dtype: DType, rowShape: PartialShape): Tensor[] {
  for (const element of elements) requireMinRank("An element", element, 1);
  const lengths = elements.map(({ shape }) => shape[0]);
  const joined = elements.length > 0 ? concat(elements, 0) : Tensor.zeros(dtype, [0, ...fullShape(rowShape)]);
  return [joined, Tensor.of("int64", lengths)];
}

export function splitElements(value: Tensor, lengths: Tensor): Tensor[] {
  requireMinRank("The tensor to split", value, 1);
  return split(value, vectorOf("lengths", lengths), 0);
}

/** The rows of a tensor, which must be as many as `count` if that is given. */
export function rowsToScatter(value: Tensor, count?: number): Tensor[] {
  requireMinRank("The tensor to take elements from", value, 1);
  if (count !== undefined && value.shape[0] !== count) {
    throw new OpError(`There are ${count} indices, but the tensor has the shape ${formatShape(value.shape)}`);
  }
  return Array.from({ length: value.shape[0] }, (_, index) => rowOf(value, index));
}
