import { Scratch } from "../../simd/scratch.js";
import { spansOf } from "../../simd/spans.js";
import { type Shape, sizeOf, stridesOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import { inSlices, isStageable, MIN_BLOCK_ELEMENTS, MIN_ELEMENTS } from "./blocks.js";
import { collect, PASS_COST, sourceOf } from "./results.js";

const BLOCK_ELEMENTS = 2 ** 13;

/** The axes that are walked, innermost first, with neighbours merged where they are contiguous. */
function walkOver(shape: Shape, strides: readonly number[]): { size: number; stride: number }[] {
  const axes = [{ size: 1, stride: 1 }];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    const inner = axes[axes.length - 1];
    if (strides[axis] === inner.size * inner.stride) inner.size *= shape[axis];
    else if (shape[axis] > 1) axes.push({ size: shape[axis], stride: strides[axis] });
  }
  return axes;
}

/** Like `gatherStrided`, for whole rows of a result that is still in the WebAssembly memory, which saves copying it out. */
export function gatherFast(
  input: Tensor,
  shape: Shape,
  strides: readonly number[],
  offset = 0,
): Work<Tensor> | undefined {
  const size = sizeOf(shape);
  if (input.resident?.address === undefined || size < MIN_ELEMENTS || !isStageable(input)) return undefined;
  const [{ size: columns }, down = { size: 1, stride: 0 }, ...outer] = walkOver(shape, strides);
  if (columns < 4 || columns > BLOCK_ELEMENTS || down.size * columns < MIN_BLOCK_ELEMENTS) return undefined;
  const bands = spansOf(down.size, Math.floor(BLOCK_ELEMENTS / columns));
  const capacity = bands[0].count * columns;
  const source = sourceOf(input);
  // A part of a clean tensor needs no scan.
  const scanFlags = input.scanFlags === 0 ? 0 : undefined;

  return collect(shape, input.dtype, [source], PASS_COST, (result) =>
    inSlices((size / (down.size * columns)) * bands.length, capacity, (slice) => {
      const scratch = new Scratch();
      const buffer = scratch.reserve(capacity);
      for (let index = slice.first; index < slice.first + slice.count; index++) {
        const plane = Math.floor(index / bands.length);
        const { first, count } = bands[index % bands.length];
        let start = offset + first * down.stride;
        for (let axis = 0, rest = plane; axis < outer.length; rest = Math.floor(rest / outer[axis++].size))
          start += (rest % outer[axis].size) * outer[axis].stride;
        const at = (plane * down.size + first) * columns;
        const out = result.placeOf(at, buffer);
        scratch.writeBlock(out, source, { start, rows: count, columns, stride: down.stride });
        result.take(scratch, out, at, count * columns, scanFlags);
      }
    }),
  );
}

function* each(works: readonly Work<Tensor>[]): Work<Tensor[]> {
  const results = [];
  for (const work of works) results.push(yield* work);
  return results;
}

export function splitFast(input: Tensor, given: Tensor, count: number): Work<Tensor[]> | undefined {
  const axis = given.rank === 0 ? given.item() : NaN;
  const along = axis < 0 ? axis + input.rank : axis;
  const size = input.shape[along] / count;
  if (count < 2 || !Number.isInteger(size)) return undefined;
  const shape = input.shape.with(along, size);
  const strides = stridesOf(input.shape);
  const pieces = [];
  for (let index = 0; index < count; index++) {
    const piece = gatherFast(input, shape, strides, index * size * strides[along]);
    if (!piece) return undefined;
    pieces.push(piece);
  }
  return each(pieces);
}
