import { lanesOf } from "./dtype.js";
import { type Shape, sizeOf, stridesOf } from "./shape.js";
import { type Element, Tensor, type TensorData } from "./tensor.js";

/** Places a box of elements in a tensor's storage: the one at `coordinates` is at `offset + coordinates · strides`. */
export interface Placement {
  readonly offset: number;
  readonly strides: readonly number[];
}

/** The box of a row-major tensor whose first corner is at `begin`. */
export function placementIn(shape: Shape, begin: readonly number[] = []): Placement {
  const strides = stridesOf(shape);
  return { offset: begin.reduce((sum, coordinate, axis) => sum + coordinate * strides[axis], 0), strides };
}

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

/** From here on, a native copy repays the cost of making a subarray. */
const BULK_FLOATS = 48;

/** Copies `count` runs of `length` array entries. Each side's runs begin a step apart. */
export function copyRuns(
  from: TensorData,
  start: number,
  fromStep: number,
  to: TensorData,
  at: number,
  toStep: number,
  length: number,
  count: number,
): void {
  // A loop that only ever sees one kind of array is several times faster, and float32 is the one that matters.
  if (length < BULK_FLOATS && from instanceof Float32Array && to instanceof Float32Array) {
    if (length === 1) {
      for (let run = 0; run < count; run++, start += fromStep, at += toStep) to[at] = from[start];
    } else {
      for (let run = 0; run < count; run++, start += fromStep, at += toStep) {
        for (let i = 0; i < length; i++) to[at + i] = from[start + i];
      }
    }
  } else {
    for (let run = 0; run < count; run++, start += fromStep, at += toStep) copyEntries(from, start, to, at, length);
  }
}

interface Loop {
  count: number;
  readonly fromStep: number;
  readonly toStep: number;
}

/** The nested loops that walk a box, innermost first, with neighbours merged where both sides are contiguous. */
function loopsOver(shape: Shape, from: Placement, to: Placement, lanes: number): Loop[] {
  const loops: Loop[] = [{ count: lanes, fromStep: 1, toStep: 1 }];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (shape[axis] === 1) continue;
    const [inner, fromStep, toStep] = [loops[loops.length - 1], from.strides[axis] * lanes, to.strides[axis] * lanes];
    if (fromStep === inner.count * inner.fromStep && toStep === inner.count * inner.toStep) inner.count *= shape[axis];
    else loops.push({ count: shape[axis], fromStep, toStep });
  }
  return loops;
}

/** Rows copied at a time when they lie far apart, so that their cache lines serve the next column too. */
const TILE_ROWS = 64;

/** Copies a box of elements into a tensor that is still being filled. The caller has checked that both sides hold it. */
export function copyBox(shape: Shape, source: Tensor, from: Placement, target: Tensor, to: Placement): void {
  if (sizeOf(shape) === 0) return;
  const lanes = lanesOf(source.dtype);
  const loops = loopsOver(shape, from, to, lanes);
  while (loops.length < 3) loops.push({ count: 1, fromStep: 0, toStep: 0 });
  // A short innermost loop, such as one over three colour channels, would spend its time on calls.
  if (loops[1].count < 8 && loops[2].count > loops[1].count) [loops[1], loops[2]] = [loops[2], loops[1]];
  const [{ count: length }, rows, columns] = loops;
  const tile = length < BULK_FLOATS && columns.count > 1 ? TILE_ROWS : rows.count;

  const copyPlanes = (depth: number, start: number, at: number): void => {
    if (depth > 2) {
      const { count, fromStep, toStep } = loops[depth];
      for (let i = 0; i < count; i++) copyPlanes(depth - 1, start + i * fromStep, at + i * toStep);
      return;
    }
    for (let row = 0; row < rows.count; row += tile) {
      const count = Math.min(tile, rows.count - row);
      for (let column = 0; column < columns.count; column++) {
        const tileStart = start + row * rows.fromStep + column * columns.fromStep;
        const tileAt = at + row * rows.toStep + column * columns.toStep;
        copyRuns(source.data, tileStart, rows.fromStep, target.data, tileAt, rows.toStep, length, count);
      }
    }
  };
  copyPlanes(loops.length - 1, from.offset * lanes, to.offset * lanes);
}

/** A box of `source` as a new tensor. */
export function readBox(source: Tensor, shape: Shape, from: Placement): Tensor {
  const result = Tensor.zeros(source.dtype, shape);
  copyBox(shape, source, from, result, placementIn(shape));
  return result;
}

/** Copies `count` consecutive elements into a tensor that is still being filled. */
export function copyElements(source: Tensor, start: number, target: Tensor, at: number, count = 1): void {
  const lanes = lanesOf(source.dtype);
  copyRuns(source.data, start * lanes, 0, target.data, at * lanes, 0, count * lanes, 1);
}

/** A tensor with storage of its own, which a kernel may change before handing it on. */
export function copyOf(source: Tensor): Tensor {
  return new Tensor(source.dtype, source.shape, source.data.slice());
}

/** A tensor whose elements all equal the only one of `value`. */
export function filled(shape: Shape, value: Tensor): Tensor {
  const result = Tensor.zeros(value.dtype, shape);
  if (lanesOf(value.dtype) === 2) copyRuns(value.data, 0, 0, result.data, 0, 2, 2, result.size);
  else if (!Object.is(value.data[0], 0)) (result.data as Element[]).fill(value.data[0]);
  return result;
}
