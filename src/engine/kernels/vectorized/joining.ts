import { spansOf } from "../../simd/gemm.js";
import { Collector, Scratch } from "../../simd/scratch.js";
import { sameShape, type Shape, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import { marginsOf } from "../checks.js";
import { after, inSlices, isStageable, MIN_ELEMENTS, unfilled } from "./blocks.js";

// Joining and padding along the channels copy many short rows. Longer rows are copied as fast without staging.

const BLOCK_ELEMENTS = 2 ** 13;
const MAX_ROW_ELEMENTS = 256;

/** Lays the rows of the parts side by side, from the column `margin` on. All other columns are zeros. */
function joinRows(parts: readonly Tensor[], margin: number, shape: Shape): Work<Tensor> | undefined {
  const [size, width] = [sizeOf(shape), shape[shape.length - 1]];
  if (size < MIN_ELEMENTS || width > MAX_ROW_ELEMENTS || !parts.every((part) => isStageable(part))) return undefined;
  const result = unfilled(shape, parts[0].dtype);
  const collector = new Collector(result.data as Float32Array);
  const blocks = spansOf(size / width, Math.floor(BLOCK_ELEMENTS / width));
  const capacity = blocks[0].count * width;
  const work = inSlices(blocks.length, capacity, (slice) => {
    const scratch = new Scratch();
    const [staged, out] = [scratch.reserve(capacity), scratch.reserve(capacity)];
    scratch.fill(out, capacity, 0);
    for (const { first, count } of blocks.slice(slice.first, slice.first + slice.count)) {
      let column = margin;
      for (const { data, shape: partShape } of parts) {
        const columns = partShape[shape.length - 1];
        scratch.write(staged, data as Float32Array, first * columns, count * columns);
        scratch.routines.placeRows(staged, count, columns, out + column * 4, width);
        column += columns;
      }
      collector.take(scratch, out, first * width, count * width);
    }
  });
  return after(work, collector, result);
}

export function padFast([input, paddings]: readonly Tensor[]): Work<Tensor> | undefined {
  const margins = marginsOf("paddings", paddings, input.rank);
  const [before, behind] = margins.pop() ?? [0, 0];
  if (before + behind === 0 || margins.flat().some(Boolean)) return undefined;
  return joinRows([input], before, input.shape.with(-1, before + input.shape[input.rank - 1] + behind));
}

export function concatFast(inputs: readonly Tensor[]): Work<Tensor> | undefined {
  const [parts, axis] = [inputs.slice(0, -1), inputs[inputs.length - 1]];
  const { shape, rank } = parts[0];
  if (parts.length < 2 || rank < 2 || axis.rank !== 0 || ![-1, rank - 1].includes(axis.item())) return undefined;
  if (!parts.every((part) => sameShape(part.shape.slice(0, -1), shape.slice(0, -1)))) return undefined;
  const width = parts.reduce((sum, part) => sum + part.shape[rank - 1], 0);
  return joinRows(parts, 0, shape.with(-1, width));
}
