import { DENORMAL, findingsOf } from "../../simd/findings.js";
import { type Span, spansOf } from "../../simd/gemm.js";
import { isHalf } from "../../simd/halves.js";
import { type Collector, Scratch } from "../../simd/scratch.js";
import type { DType } from "../../tensor/dtype.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import { mergedAxes } from "../math/sweep.js";

/** Fewer elements than this are done by a plain loop before they could be staged. */
export const MIN_ELEMENTS = 256;
/** Nor does staging pay for a tensor that falls apart into blocks smaller than this. */
export const MIN_BLOCK_ELEMENTS = 64;
/** Elements between two yields: a few milliseconds, for the slowest routine. */
const SLICE_ELEMENTS = 2 ** 19;
/** What handing one block to a routine costs, in elements. */
const BLOCK_OVERHEAD = 512;

/** Whether the type is float32, or one of the narrower ones that are held in it. */
export function isHeldAsFloat32(dtype: DType): boolean {
  return dtype === "float32" || isHalf(dtype);
}

/** The routines do not flush what they read, so a tensor with a denormal is left to the plain kernels. */
export function isStageable(tensor: Tensor, unwanted = DENORMAL): boolean {
  return isHeldAsFloat32(tensor.dtype) && (findingsOf(tensor.data as Float32Array) & unwanted) === 0;
}

/** Where a tensor holds a block's elements. A step of 0 means that it is broadcast in that direction. */
export interface Placement {
  start: number;
  readonly rowStep: number;
  readonly columnStep: number;
}

/** Is handed a block's size, and its placement in each tensor. */
type BlockVisitor = (rows: number, columns: number, placements: readonly Placement[]) => void;

/** Stages what a slice of the work needs, and returns what to do with each of its blocks. */
export type SlicePreparer = (scratch: Scratch, maxRows: number, maxColumns: number) => BlockVisitor;

/**
 * Walks tensors that broadcast to `shape` in two-dimensional blocks of up to `limit` elements and `maxColumns` columns.
 * It is `undefined` where that would not pay.
 */
export function walkBlocks(
  shape: Shape,
  tensors: readonly Tensor[],
  limit: number,
  maxColumns: number,
  prepare: SlicePreparer,
): Work<void> | undefined {
  const absent = { size: 1, strides: tensors.map(() => 0) };
  const [across = absent, down = absent, ...outer] = mergedAxes(shape, tensors);
  if (across.size * down.size < MIN_BLOCK_ELEMENTS) return undefined;
  const columnSpans = spansOf(across.size, down.size === 1 ? limit : maxColumns);
  const width = columnSpans[0].count;
  const rowSpans = spansOf(down.size, Math.floor(limit / width));
  const height = rowSpans[0].count;
  const placements = tensors.map((_, i) => ({ start: 0, rowStep: down.strides[i], columnStep: across.strides[i] }));

  function visitSlice({ first, count }: Span): void {
    const visit = prepare(new Scratch(), height, width);
    for (let index = first; index < first + count; index++) {
      const rows = rowSpans[index % rowSpans.length];
      const strip = Math.floor(index / rowSpans.length);
      const columns = columnSpans[strip % columnSpans.length];
      for (let i = 0; i < placements.length; i++) {
        let start = rows.first * down.strides[i] + columns.first * across.strides[i];
        for (let axis = 0, rest = Math.floor(strip / columnSpans.length); axis < outer.length; axis++) {
          start += (rest % outer[axis].size) * outer[axis].strides[i];
          rest = Math.floor(rest / outer[axis].size);
        }
        placements[i].start = start;
      }
      visit(rows.count, columns.count, placements);
    }
  }

  const blockCount = (sizeOf(shape) / (across.size * down.size)) * rowSpans.length * columnSpans.length;
  return inSlices(blockCount, height * width, visitSlice);
}

/** Hands out `count` steps of `elements` each, in slices with a yield between them. */
export function* inSlices(count: number, elements: number, visit: (slice: Span) => void): Work<void> {
  for (const slice of spansOf(count, Math.floor(SLICE_ELEMENTS / (elements + BLOCK_OVERHEAD)))) {
    if (slice.first > 0) yield;
    visit(slice);
  }
}

/** The result, once the work has handed all of it to the collector. */
export function* after(work: Work<void>, collector: Collector, result: Tensor): Work<Tensor> {
  yield* work;
  collector.finish();
  return result;
}

/** Between these sizes, zeroing costs a pass over cold memory. Larger tensors get fresh pages, which are zero anyway. */
const UNFILLED_SIZES = { least: 2 ** 12, most: 2 ** 23 };

/** A tensor of arbitrary contents, held as float32, for a routine that sets every element. */
export function unfilled(shape: Shape, dtype: DType = "float32"): Tensor {
  const size = sizeOf(shape);
  if (size < UNFILLED_SIZES.least || size > UNFILLED_SIZES.most) return Tensor.zeros(dtype, shape);
  return new Tensor(dtype, shape, new Float32Array(Buffer.allocUnsafeSlow(size * 4).buffer));
}
