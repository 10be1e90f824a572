import { OpError } from "../support/errors.js";

export type Shape = readonly number[];

/** A declared shape: -1 is an unknown dimension, and `undefined` an unknown rank. */
export type PartialShape = Shape | undefined;

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis];
  return size;
}

export function sameShape(a: Shape, b: Shape): boolean {
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

export function isFullShape(shape: PartialShape): shape is Shape {
  return shape?.every((size) => size >= 0) ?? false;
}

export function fitsShape(shape: Shape, declared: PartialShape): boolean {
  if (!declared) return true;
  return shape.length === declared.length && declared.every((size, axis) => size < 0 || size === shape[axis]);
}

/** `[2,3]`, `[?,3]`, or `[...]` for an unknown rank. */
export function formatShape(shape: PartialShape): string {
  return shape ? `[${shape.map((size) => (size < 0 ? "?" : size)).join(",")}]` : "[...]";
}

/** Row-major strides, in elements. */
export function stridesOf(shape: Shape): number[] {
  const strides = new Array<number>(shape.length);
  for (let axis = shape.length - 1, stride = 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return strides;
}

/** The coordinates of the element at a row-major position. */
export function unravel(position: number, shape: Shape): number[] {
  return stridesOf(shape).map((stride, axis) => Math.floor(position / stride) % shape[axis]);
}

export function ravel(coordinates: readonly number[], shape: Shape): number {
  return coordinates.reduce((position, coordinate, axis) => position * shape[axis] + coordinate, 0);
}

/** Turns an axis that may count from the end into one that counts from the start. */
export function normalizeAxis(axis: number, rank: number): number {
  if (axis < -rank || axis >= rank) throw new OpError(`Axis ${axis} is out of range for ${rank} dimensions`);
  return axis < 0 ? axis + rank : axis;
}

export function broadcastShapes(a: Shape, b: Shape): Shape {
  if (b.length === 0 || sameShape(a, b)) return a;
  const shorter = a.length < b.length ? a : b;
  const shape = (shorter === a ? b : a).slice();
  for (let from = 0, axis = shape.length - shorter.length; from < shorter.length; from++, axis++) {
    if (shape[axis] === 1) shape[axis] = shorter[from];
    else if (shorter[from] !== 1 && shorter[from] !== shape[axis])
      throw new OpError(`Incompatible shapes: ${formatShape(a)} vs. ${formatShape(b)}`);
  }
  return shape;
}

/** Strides that read a tensor of `shape` as if it were broadcast to `target`. */
export function broadcastStrides(shape: Shape, target: Shape): number[] {
  const strides = stridesOf(shape);
  const added = target.length - shape.length;
  return target.map((_, axis) => (axis < added || shape[axis - added] === 1 ? 0 : strides[axis - added]));
}
