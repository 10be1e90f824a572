import { DENORMAL } from "../../simd/scan-flags.js";
import { type Span, spanSizeOf, spansOf } from "../../simd/spans.js";
import { isHalf } from "../../simd/halves.js";
import { Scratch } from "../../simd/scratch.js";
import type { DType } from "../../tensor/dtype.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import { mergedAxes } from "../math/sweep.js";

/** Fewer elements than this are done by a plain loop before they could be staged. */
export const MIN_ELEMENTS = 256;
/** Nor does staging pay for a tensor that falls apart into blocks smaller than this. */
export const MIN_BLOCK_ELEMENTS = 64;
/** Elements between two yields: a few milliseconds, for the slowest routine. */
export const SLICE_ELEMENTS = 2 ** 19;
/** What handing one block to a routine costs, in elements. */
const BLOCK_OVERHEAD = 512;

/** Whether the type is float32, or one of the narrower ones that are held in it. */
export function isHeldAsFloat32(dtype: DType): boolean {
  return dtype === "float32" || isHalf(dtype);
}

/** The routines do not flush what they read, so a tensor with a denormal is left to the plain kernels. */
export function isStageable(tensor: Tensor, unwanted = DENORMAL): boolean {
  return isHeldAsFloat32(tensor.dtype) && (tensor.scanFlags & unwanted) === 0;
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
 * Plans a walk in row-major order over tensors that broadcast to `shape`, in two-dimensional blocks of up to `limit`
 * elements and `maxColumns` columns. It is `undefined` where that would not pay.
 */
export function blockWalk(
  shape: Shape,
  tensors: readonly { readonly shape: Shape }[],
  limit: number,
  maxColumns: number,
): ((prepare: SlicePreparer) => Work<void>) | undefined {
  const axes = mergedAxes(shape, tensors);
  while (axes.length < 2) axes.push({ size: 1, strides: tensors.map(() => 0) });
  const [across, down] = axes;
  if (across.size * down.size < MIN_BLOCK_ELEMENTS) return undefined;
  const width = spanSizeOf(across.size, down.size === 1 ? limit : maxColumns);
  const height = spanSizeOf(down.size, Math.floor(limit / width));
  const [perBand, bands] = [Math.ceil(across.size / width), Math.ceil(down.size / height)];
  const placements = tensors.map((_, i) => ({ start: 0, rowStep: down.strides[i], columnStep: across.strides[i] }));

  function visitBlock(visit: BlockVisitor, index: number): void {
    const band = Math.floor(index / perBand);
    const row = (band % bands) * height;
    const column = (index % perBand) * width;
    for (let i = 0; i < placements.length; i++) {
      let start = row * down.strides[i] + column * across.strides[i];
      for (let axis = 2, rest = Math.floor(band / bands); axis < axes.length; axis++) {
        start += (rest % axes[axis].size) * axes[axis].strides[i];
        rest = Math.floor(rest / axes[axis].size);
      }
      placements[i].start = start;
    }
    visit(Math.min(height, down.size - row), Math.min(width, across.size - column), placements);
  }

  const blockCount = (sizeOf(shape) / (across.size * down.size)) * bands * perBand;
  return (prepare) =>
    inSlices(blockCount, height * width, ({ first, count }) => {
      const visit = prepare(new Scratch(), height, width);
      for (let index = first; index < first + count; index++) visitBlock(visit, index);
    });
}

/** Hands out `count` steps of `elements` each, in slices with a yield between them. */
export function* inSlices(count: number, elements: number, visit: (slice: Span) => void): Work<void> {
  for (const slice of spansOf(count, Math.floor(SLICE_ELEMENTS / (elements + BLOCK_OVERHEAD)))) {
    if (slice.first > 0) yield;
    visit(slice);
  }
}
