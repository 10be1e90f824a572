import { isComplex } from "../../tensor/dtype.js";
import { broadcastShapes, type Shape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import type { Kernel } from "../kernel.js";
import { type Cursor, type Formulas, loopOf } from "./loops.js";

/** Elements that take a few milliseconds. */
export const QUICK_BATCH = 1 << 16;
export const SLOW_BATCH = 1 << 11;

/** Tells a kernel that counts its own steps when to yield. */
export class Meter {
  private left: number;

  constructor(private readonly batch = QUICK_BATCH * 8) {
    this.left = batch;
  }

  isDueAfter(steps: number): boolean {
    this.left -= steps;
    if (this.left > 0) return false;
    this.left = this.batch;
    return true;
  }
}

interface Axis {
  size: number;
  /** By tensor; 0 where it is broadcast. */
  readonly strides: number[];
}

/** The axes of `shape`, innermost first, with neighbours merged where every tensor runs through them evenly. */
export function mergedAxes(shape: Shape, tensors: readonly Tensor[]): Axis[] {
  const axes: Axis[] = [];
  const spans = tensors.map(() => 1);
  for (let fromEnd = 1; fromEnd <= shape.length; fromEnd++) {
    const size = shape[shape.length - fromEnd];
    if (size === 1) continue;
    const strides = tensors.map(({ shape: own }, index) =>
      own[own.length - fromEnd] === size ? (spans[index] *= size) / size : 0,
    );
    const inner = axes.at(-1);
    if (inner?.strides.every((stride, index) => stride * inner.size === strides[index])) inner.size *= size;
    else axes.push({ size, strides });
  }
  return axes;
}

/** Walks tensors that broadcast to `shape` in row-major order, and hands `visit` one evenly spaced run at a time. */
export function* sweep(
  shape: Shape,
  tensors: readonly Tensor[],
  batch: number,
  visit: (cursors: readonly Cursor[], count: number) => void,
): Work<void> {
  if (sizeOf(shape) === 0) return;
  const [row = { size: 1, strides: tensors.map(() => 0) }, ...outer] = mergedAxes(shape, tensors);
  const cursors = tensors.map(({ data }, index) => ({ data, at: 0, step: row.strides[index] }));
  const move = ({ strides }: Axis, distance: number): void => {
    for (let index = 0; index < cursors.length; index++) cursors[index].at += strides[index] * distance;
  };
  const coordinates = outer.map(() => 0);
  const meter = new Meter(batch);
  for (;;) {
    let done = 0;
    for (; row.size - done > batch; done += batch) {
      visit(cursors, batch);
      move(row, batch);
      yield;
    }
    visit(cursors, row.size - done);
    if (done > 0) move(row, -done);
    if (meter.isDueAfter(row.size - done)) yield;

    let axis = 0;
    for (; axis < outer.length && ++coordinates[axis] === outer[axis].size; axis++) {
      move(outer[axis], 1 - outer[axis].size);
      coordinates[axis] = 0;
    }
    if (axis === outer.length) return;
    move(outer[axis], 1);
  }
}

export function batchOf(formulas: Formulas, x: Tensor): number {
  return formulas.isSlow || isComplex(x.dtype) ? SLOW_BATCH : QUICK_BATCH;
}

/** Applies formulas to one tensor, or to two that broadcast. A small job is done at once. */
export function apply(formulas: Formulas, x: Tensor, y = x, parameter = 0): Tensor | Work<Tensor> {
  const loop = loopOf(formulas, x.dtype);
  const result = Tensor.zeros(formulas.output?.(x.dtype) ?? x.dtype, broadcastShapes(x.shape, y.shape));
  const { size } = result;
  const batch = batchOf(formulas, x);
  if (size <= batch && (x.size === size || x.size === 1) && (y.size === size || y.size === 1)) {
    loop(startOf(result), startOf(x), startOf(y), size, parameter);
    return result;
  }
  const work = sweep(result.shape, [result, x, y], batch, (at, count) => loop(at[0], at[1], at[2], count, parameter));
  return resultAfter(work, result);
}

function startOf({ data, size }: Tensor): Cursor {
  return { data, at: 0, step: size === 1 ? 0 : 1 };
}

function* resultAfter(work: Work<void>, result: Tensor): Work<Tensor> {
  yield* work;
  return result;
}

/** `apply`, for a kernel that has more to do afterwards. */
export function* applying(formulas: Formulas, x: Tensor, y = x, parameter = 0): Work<Tensor> {
  const result = apply(formulas, x, y, parameter);
  return result instanceof Tensor ? result : yield* result;
}

export function kernelOf(formulas: Formulas): Kernel {
  const { attr } = formulas;
  return (inputs, attrs) => apply(formulas, inputs[0], inputs[1], attr ? attrs.float(attr) : 0);
}

export function kernelsOf(table: Readonly<Record<string, Formulas>>, make = kernelOf): Record<string, Kernel> {
  return Object.fromEntries(Object.entries(table).map(([op, formulas]) => [op, make(formulas)]));
}
