import { isHalf, ROUNDINGS } from "../../simd/halves.js";
import type { Address, ElementwiseOp } from "../../simd/routines.js";
import { Collector, type Scratch } from "../../simd/scratch.js";
import { broadcastShapes, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import {
  after,
  isStageable,
  MIN_ELEMENTS,
  type Placement,
  type SlicePreparer,
  unfilled,
  walkBlocks,
} from "./blocks.js";

const BLOCK_ELEMENTS = 2 ** 12;

/** The plain kernels of these round between their steps, so for float16 and bfloat16 a routine would differ. */
const ROUNDED_INSIDE = new Set<ElementwiseOp>([
  "SquaredDifference",
  "LeakyRelu",
  "Elu",
  "Sigmoid",
  "SigmoidGrad",
  "TanhGrad",
]);

/** An op whose first input is the result so far. */
export type Step<Op = ElementwiseOp> = readonly [op: Op, operand?: Tensor];

/** One operand's buffer, which is filled with its broadcast to each block in turn. */
class Operand {
  private readonly address: Address;
  private readonly column: Address;
  /** What a repeated row or scalar was last staged for. The next block can often use it as it is. */
  private repeated = { start: -1, rows: 0, columns: 0 };

  constructor(
    private readonly scratch: Scratch,
    private readonly data: Float32Array,
    maxRows: number,
    maxColumns: number,
  ) {
    this.address = scratch.reserve(maxRows * maxColumns);
    this.column = scratch.reserve(maxRows);
  }

  stage(rows: number, columns: number, { start, rowStep, columnStep }: Placement): Address {
    const { scratch, data, address, repeated } = this;
    if (columnStep && (rowStep || rows === 1)) {
      scratch.writeBlock(address, data, { start, rows, columns, stride: rowStep || columns });
      repeated.start = -1;
    } else if (rowStep) {
      scratch.write(this.column, data, start, rows);
      scratch.routines.spread(this.column, rows, columns, address);
    } else if (repeated.start !== start || repeated.columns !== columns || repeated.rows < rows) {
      const length = columnStep ? columns : 1;
      scratch.write(address, data, start, length);
      scratch.repeat(address, length, rows * columns);
      this.repeated = { start, rows, columns };
    }
    return address;
  }
}

/** Applies ops one after another, with broadcasting, while each block is in the cache. */
export function sweepFast(first: Tensor, steps: readonly Step[], dtype = first.dtype): Work<Tensor> | undefined {
  const operands = [first];
  let { shape } = first;
  for (const [, operand] of steps) {
    if (!operand) continue;
    operands.push(operand);
    shape = broadcastShapes(shape, operand.shape);
  }
  if (sizeOf(shape) < MIN_ELEMENTS || !operands.every((operand) => isStageable(operand))) return undefined;
  const rounding = isHalf(dtype) ? ROUNDINGS[dtype] : undefined;
  if (rounding && steps.some(([op]) => ROUNDED_INSIDE.has(op))) return undefined;
  const result = unfilled(shape, dtype);
  const collector = new Collector(result.data as Float32Array);

  const prepare: SlicePreparer = (scratch, maxRows, maxColumns) => {
    const buffers = operands.map(({ data }) => new Operand(scratch, data as Float32Array, maxRows, maxColumns));
    const out = scratch.reserve(maxRows * maxColumns);
    return (rows, columns, placements) => {
      const count = rows * columns;
      let x = buffers[0].stage(rows, columns, placements[0]);
      for (let index = 0, next = 1; index < steps.length; index++, x = out) {
        const [op, operand] = steps[index];
        scratch.routines[op](x, operand ? buffers[next].stage(rows, columns, placements[next++]) : x, out, count);
        if (rounding || index < steps.length - 1) scratch.routines.settle(out, count);
        if (rounding) scratch.routines[rounding](out, count);
      }
      // A block is narrower than the result only if it has one row.
      collector.take(scratch, out, placements[operands.length].start, count);
    };
  };
  const work = walkBlocks(shape, [...operands, result], BLOCK_ELEMENTS, BLOCK_ELEMENTS, prepare);
  return work && after(work, collector, result);
}
