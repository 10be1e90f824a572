import { Scratch } from "../../simd/scratch.js";
import { spansOf } from "../../simd/spans.js";
import { sameShape, type Shape, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import { marginsOf } from "../checks.js";
import { inSlices, isStageable, MIN_ELEMENTS } from "./blocks.js";
import { collect, PASS_COST, sourceOf } from "./results.js";

// Joining and padding along the channels copy many short rows. Longer rows are copied as fast without staging.

const BLOCK_ELEMENTS = 2 ** 13;
const MAX_ROW_ELEMENTS = 256;
const MAX_LINE_ELEMENTS = 2 ** 18;

/** Lays the rows of the parts side by side, from the column `margin` on. All other columns are zeros. */
function joinRows(parts: readonly Tensor[], margin: number, shape: Shape): Work<Tensor> | undefined {
  const [size, width] = [sizeOf(shape), shape[shape.length - 1]];
  if (size < MIN_ELEMENTS || width > MAX_ROW_ELEMENTS || !parts.every((part) => isStageable(part))) return undefined;
  const blocks = spansOf(size / width, Math.floor(BLOCK_ELEMENTS / width));
  const capacity = blocks[0].count * width;
  const hasZeros = parts.reduce((sum, part) => sum + part.size, 0) < size;
  const scanFlags = parts.reduce((all, part) => all | part.scanFlags, 0);
  return collect(shape, parts[0].dtype, parts.map(sourceOf), PASS_COST, (result) =>
    inSlices(blocks.length, capacity, (slice) => {
      const scratch = new Scratch();
      const [staged, buffer] = [scratch.reserve(capacity), scratch.reserve(capacity)];
      for (const { first, count } of blocks.slice(slice.first, slice.first + slice.count)) {
        const out = result.placeOf(first * width, buffer);
        if (hasZeros) scratch.fill(out, count * width, 0);
        let column = margin;
        for (const part of parts) {
          const columns = part.shape[shape.length - 1];
          const rows = scratch.reach(staged, sourceOf(part), first * columns, count * columns);
          scratch.routines.copyRows(rows, columns, count, columns, out + column * 4, width);
          column += columns;
        }
        result.take(scratch, out, first * width, count * width, scanFlags);
      }
    }),
  );
}

/** Pads the height and width of images that are still in the WebAssembly memory, which saves copying them out and in. */
function padImages(
  input: Tensor,
  [top, bottom]: readonly number[],
  [left, right]: readonly number[],
): Work<Tensor> | undefined {
  const [batch, height, width, channels] = input.shape;
  const shape = [batch, top + height + bottom, left + width + right, channels];
  const [length, outLength] = [width * channels, shape[2] * channels];
  const isWorthwhile = input.resident && outLength >= MIN_ELEMENTS && outLength <= MAX_LINE_ELEMENTS;
  if (!isWorthwhile || sizeOf(shape) === input.size || !isStageable(input)) return undefined;
  const source = sourceOf(input);
  const { scanFlags } = input;
  return collect(shape, input.dtype, [source], PASS_COST, (result) =>
    inSlices(batch * shape[1], outLength, ({ first, count }) => {
      const scratch = new Scratch();
      const buffer = scratch.reserve(outLength);
      for (let line = first; line < first + count; line++) {
        const out = result.placeOf(line * outLength, buffer);
        const row = (line % shape[1]) - top;
        if (row < 0 || row >= height) {
          scratch.fill(out, outLength, 0);
        } else {
          scratch.fill(out, left * channels, 0);
          scratch.write(
            out + left * channels * 4,
            source,
            (Math.floor(line / shape[1]) * height + row) * length,
            length,
          );
          scratch.fill(out + (left * channels + length) * 4, right * channels, 0);
        }
        result.take(scratch, out, line * outLength, outLength, scanFlags);
      }
    }),
  );
}

export function padFast([input, paddings]: readonly Tensor[]): Work<Tensor> | undefined {
  const margins = marginsOf("paddings", paddings, input.rank);
  const [before, behind] = margins.pop() ?? [0, 0];
  if (before + behind === 0)
    return input.rank === 4 && !margins[0].some(Boolean) ? padImages(input, margins[1], margins[2]) : undefined;
  if (margins.flat().some(Boolean)) return undefined;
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
