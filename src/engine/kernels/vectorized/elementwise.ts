import type { Collector } from "../../simd/collector.js";
import { isHalf, ROUNDINGS } from "../../simd/halves.js";
import type { Source } from "../../simd/resident.js";
import type { Address, ElementwiseOp } from "../../simd/routines.js";
import { Scratch } from "../../simd/scratch.js";
import type { DType } from "../../tensor/dtype.js";
import { broadcastShapes, type Shape, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import { blockWalk, isStageable, MIN_ELEMENTS, type Placement, SLICE_ELEMENTS } from "./blocks.js";
import { collect, type Fill, FUNCTION_COST, PASS_COST, sourceOf } from "./results.js";

const BLOCK_ELEMENTS = 2 ** 13;
/** A repeated operand of this size stays in the first-level cache. */
const REPEATED_ELEMENTS = 2 ** 11;

/** The plain kernels of these round between their steps, so for float16 and bfloat16 a routine would differ. */
const ROUNDED_INSIDE = new Set<ElementwiseOp>([
  "SquaredDifference",
  "LeakyRelu",
  "Elu",
  "Sigmoid",
  "SigmoidGrad",
  "TanhGrad",
]);

const FUNCTIONS = new Set<ElementwiseOp>(["Rsqrt", "Exp", "Log", "Erf", "Erfc", "Elu", "Sigmoid", "Tanh"]);

/** An op whose first input is the result so far. */
export type Step<Op = ElementwiseOp> = readonly [op: Op, operand?: Tensor];

/** One operand's buffer, which is filled with its broadcast to each block in turn. */
class Operand {
  private readonly address: Address;
  private readonly line: Address;
  /** What a repeated row or scalar was last staged for. The next block can often use it as it is. */
  private repeated = { start: -1, rows: 0, columns: 0 };

  constructor(
    private readonly scratch: Scratch,
    private readonly data: Source,
    maxRows: number,
    maxColumns: number,
  ) {
    this.address = scratch.reserve(maxRows * maxColumns);
    this.line = scratch.reserve(Math.max(maxRows, maxColumns));
  }

  stage(rows: number, columns: number, { start, rowStep, columnStep }: Placement): Address {
    const { scratch, data, address, repeated } = this;
    if (columnStep && (rowStep || rows === 1)) {
      repeated.start = -1;
      return scratch.reachBlock(address, data, { start, rows, columns, stride: rowStep || columns });
    }
    if (rowStep) {
      scratch.routines.spread(scratch.reach(this.line, data, start, rows), rows, columns, address);
    } else if (repeated.start !== start || repeated.columns !== columns || repeated.rows < rows) {
      const source = scratch.reach(this.line, data, start, columnStep ? columns : 1);
      if (columnStep) scratch.routines.repeatRow(source, rows, columns, address);
      else scratch.routines.spread(source, 1, rows * columns, address);
      this.repeated = { start, rows, columns };
    }
    return address;
  }
}

/** Ops in turn. `sources` has the first one's input, and then the operand of each that has one. */
interface Plan {
  readonly steps: readonly Step[];
  readonly sources: readonly Source[];
  readonly rounding: (typeof ROUNDINGS)[keyof typeof ROUNDINGS] | undefined;
}

/** Computes the elements from `start` on, from the block of each source that lies at its place. */
function sweepBlock(
  { steps, rounding }: Plan,
  scratch: Scratch,
  places: readonly Address[],
  buffer: Address,
  result: Collector,
  start: number,
  count: number,
): void {
  const out = result.placeOf(start, buffer);
  let scanFlags;
  for (let index = 0, next = 1, x = places[0]; index < steps.length; index++, x = out) {
    const step = steps[index];
    scanFlags = scratch.routines[step[0]](x, step[1] ? places[next++] : x, out, count);
    if (rounding) scratch.routines[rounding](out, count);
  }
  result.take(scratch, out, start, count, rounding ? undefined : scanFlags);
}

/**
 * After how many elements of the result all smaller operands repeat, as a scalar or a bias does. It is `undefined` if
 * one is broadcast along a later axis. In whole sixteens, routines leave the next block alone.
 */
function periodOf(shape: Shape, size: number, operands: readonly Tensor[]): number | undefined {
  let period = 1;
  for (const operand of operands) {
    if (operand.size === size) continue;
    let tail = 1;
    for (let back = 1; tail < operand.size; tail *= shape[shape.length - back++])
      if (operand.shape[operand.rank - back] !== shape[shape.length - back]) return undefined;
    period = Math.max(period, operand.size);
  }
  while (period % 16 !== 0) period *= 2;
  return period;
}

/** Most ops have a short period. They need no walk over axes, which costs more than a small op does. */
function* sweepFlat(plan: Plan, size: number, period: number, result: Collector): Work<void> {
  const { sources } = plan;
  const limit = sources.some(({ length }) => length < size) ? REPEATED_ELEMENTS : BLOCK_ELEMENTS;
  const block = Math.min(size, Math.ceil(limit / period) * period);
  for (let start = 0; start < size;) {
    if (start > 0) yield;
    const scratch = new Scratch();
    const buffer = scratch.reserve(block);
    const buffers = sources.map((source) => stageRepeated(scratch, source, size, block, buffer));
    const places = buffers.slice();
    for (const end = Math.min(size, start + SLICE_ELEMENTS); start < end; start += block) {
      const count = Math.min(block, size - start);
      for (let i = 0; i < sources.length; i++)
        if (sources[i].length === size) places[i] = scratch.reach(buffers[i], sources[i], start, count);
      sweepBlock(plan, scratch, places, buffer, result, start, count);
    }
  }
}

/** A new buffer for a block. If the source is shorter than the result, it is repeated there, by way of `spare`. */
function stageRepeated(scratch: Scratch, source: Source, size: number, block: number, spare: Address): Address {
  const { length } = source;
  const address = scratch.reserve(block);
  if (length === size) return address;
  const line = scratch.reach(spare, source, 0, length);
  if (length === 1) scratch.routines.spread(line, 1, block, address);
  else scratch.routines.repeatRow(line, block / length, length, address);
  return address;
}

function blockwise(plan: Plan, shape: Shape, operands: readonly Tensor[]): Fill | undefined {
  const walk = blockWalk(shape, [...operands, { shape }], BLOCK_ELEMENTS, BLOCK_ELEMENTS);
  if (!walk) return undefined;
  return (result) =>
    walk((scratch, maxRows, maxColumns) => {
      const buffer = scratch.reserve(maxRows * maxColumns);
      const buffers = plan.sources.map((source) => new Operand(scratch, source, maxRows, maxColumns));
      return (rows, columns, placements) => {
        const places = buffers.map((operand, index) => operand.stage(rows, columns, placements[index]));
        // A block is narrower than the result only if it has one row.
        sweepBlock(plan, scratch, places, buffer, result, placements[places.length].start, rows * columns);
      };
    });
}

/** Applies ops one after another, with broadcasting, while each block is in the cache. */
export function sweepFast(first: Tensor, steps: readonly Step[], dtype = first.dtype): Work<Tensor> | undefined {
  return sweep(first, steps, dtype, false);
}

/** For a kernel that does nothing else with its inputs, so that the result may take the place of one. */
export function sweepOnce(first: Tensor, step: Step): Work<Tensor> | undefined {
  return sweep(first, [step], first.dtype, true);
}

function sweep(first: Tensor, steps: readonly Step[], dtype: DType, mayOverwrite: boolean): Work<Tensor> | undefined {
  const operands = [first];
  let { shape } = first;
  let unitCost = 0;
  for (const step of steps) {
    unitCost += FUNCTIONS.has(step[0]) ? FUNCTION_COST : PASS_COST;
    if (!step[1]) continue;
    operands.push(step[1]);
    shape = broadcastShapes(shape, step[1].shape);
  }
  const size = sizeOf(shape);
  if (size < MIN_ELEMENTS || !operands.every((operand) => isStageable(operand))) return undefined;
  const rounding = isHalf(dtype) ? ROUNDINGS[dtype] : undefined;
  if (rounding && steps.some(([op]) => ROUNDED_INSIDE.has(op))) return undefined;

  const sources = operands.map(sourceOf);
  const plan = { steps, sources, rounding };
  const period = periodOf(shape, size, operands) ?? Infinity;
  if (period <= BLOCK_ELEMENTS) {
    const fill: Fill = (result) => sweepFlat(plan, size, period, result);
    return collect(shape, dtype, sources, unitCost, fill, mayOverwrite && !rounding);
  }
  const fill = blockwise(plan, shape, operands);
  return fill && collect(shape, dtype, sources, unitCost, fill);
}
