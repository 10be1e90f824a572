import type { Work } from "../support/work.js";
import type { Collector } from "./collector.js";
import type { Source } from "./resident.js";
import type { Address } from "./routines.js";
import { Scratch } from "./scratch.js";
import { roundUp, type Span, spansOf } from "./spans.js";
import { partsFor, share } from "./threads.js";
import { packedBlock } from "./weights.js";

/** A matrix inside an array. If it is transposed, it is stored as `columns` rows of `rows` entries. */
export interface Matrix<Data = Source> {
  readonly data: Data;
  readonly start: number;
  readonly rows: number;
  readonly columns: number;
  readonly isTransposed: boolean;
}

/** What a fused op does to its sums: it adds a bias per column, and clamps. NaN is passed on. */
export interface Epilogue {
  readonly bias?: Float32Array;
  readonly low: number;
  readonly high: number;
}

export const NO_EPILOGUE: Epilogue = { low: -Infinity, high: Infinity };

export const PANEL_WIDTH = 8;
const TILE_HEIGHT = 4;
/** Multiply-adds between two yields: about 2 ms, and under 10 ms before the routines have been optimised. */
export const SLICE_COST = 2 ** 25;
/** Floats of input and output in one block of rows, which should stay in the second-level cache. */
const BLOCK_FLOATS = 2 ** 15;
export const MAX_PACKED_FLOATS = 2 ** 19;
const MAX_DEPTH = 2048;

/** Where part of a matrix can be read in row-major order. It may need `to`, and `spare` too if it is transposed. */
function stage(scratch: Scratch, matrix: Matrix, rows: Span, columns: Span, to: Address, spare: Address): Address {
  const [outer, inner, stride] = matrix.isTransposed ? [columns, rows, matrix.rows] : [rows, columns, matrix.columns];
  const start = matrix.start + outer.first * stride + inner.first;
  const block = { start, rows: outer.count, columns: inner.count, stride };
  if (!matrix.isTransposed) return scratch.reachBlock(to, matrix.data, block);
  scratch.routines.transpose(scratch.reachBlock(spare, matrix.data, block), outer.count, inner.count, to);
  return to;
}

/** Part of a right-hand matrix, as the panels that `multiply` reads. */
export function stagePanels(scratch: Scratch, matrix: Matrix, rows: Span, columns: Span): Address {
  const count = rows.count * roundUp(columns.count, PANEL_WIDTH);
  const pack = (to: Address): void => {
    const staged = stage(scratch, matrix, rows, columns, scratch.reserve(count), to);
    scratch.routines.packPanels(staged, rows.count, columns.count, to);
  };
  // Keeping weights may clear those that the kernel around a nested one is using.
  if (matrix.rows * matrix.columns === matrix.data.length && !Scratch.isNested) {
    const key = [
      matrix.isTransposed ? -matrix.rows : matrix.rows,
      rows.first,
      rows.count,
      columns.first,
      columns.count,
    ];
    const kept = packedBlock(matrix.data, key, count, pack);
    if (kept !== undefined) return kept;
  }
  const panels = scratch.reserve(count);
  pack(panels);
  return panels;
}

export function stageBias(scratch: Scratch, { bias }: Epilogue, columns: Span): Address {
  const address = scratch.reserve(columns.count);
  if (bias) scratch.write(address, bias, columns.first, columns.count);
  else scratch.fill(address, columns.count, 0);
  return address;
}

/** The operands of the routine `multiply`, as it describes them. */
interface Product {
  readonly rows: Address;
  readonly runs: Address;
  readonly runCount: number;
  readonly runLength: number;
  readonly panels: Address;
  readonly columns: number;
  readonly addend: Address;
  readonly addendStride: number;
  readonly low: number;
  readonly high: number;
}

/** Threads divide the longer side, so that each reads only its share of the larger operand. */
export function multiply(product: Product, rowCount: number, out: Address): void {
  const { rows, runs, runCount, runLength, panels, columns, addend, addendStride, low, high } = product;
  const depth = runCount * runLength;
  // A ragged last panel spills into the next row, which might be another thread's.
  const parts = columns % PANEL_WIDTH === 0 ? partsFor(Math.max(TILE_HEIGHT, rowCount) * depth * columns) : 1;
  const isByRows = rowCount >= columns;
  share("multiply", parts, isByRows ? rowCount : columns, isByRows ? TILE_HEIGHT : 2 * PANEL_WIDTH, (span) => {
    const row = isByRows ? span.first : 0;
    const column = isByRows ? 0 : span.first;
    return [
      rows + row * 4,
      isByRows ? span.count : rowCount,
      runs,
      runCount,
      runLength,
      panels + column * depth * 4,
      isByRows ? columns : span.count,
      addend + (row * addendStride + column) * 4,
      addendStride,
      low,
      high,
      out + (row * columns + column) * 4,
      columns,
    ];
  });
}

/** Writes `left × right` to `result` from `start` on. No dimension may be 0, and no operand may hold a denormal. */
export function* gemm(left: Matrix, right: Matrix, epilogue: Epilogue, result: Collector, start: number): Work<void> {
  const depths = spansOf(left.columns, MAX_DEPTH);
  const width = Math.min(BLOCK_FLOATS / TILE_HEIGHT, Math.floor(MAX_PACKED_FLOATS / depths[0].count));
  for (const columns of spansOf(right.columns, width, PANEL_WIDTH)) {
    for (const depth of depths) {
      const sliceRows = Math.floor(SLICE_COST / (roundUp(depth.count, 16) * roundUp(columns.count, 16)));
      for (const rows of spansOf(left.rows, sliceRows, TILE_HEIGHT)) {
        multiplySlice(left, right, epilogue, result, start, { rows, depth, columns });
        yield;
      }
    }
  }
}

function multiplySlice(
  left: Matrix,
  right: Matrix,
  epilogue: Epilogue,
  result: Collector,
  start: number,
  { rows, depth, columns }: Record<"rows" | "depth" | "columns", Span>,
): void {
  const scratch = new Scratch();
  const isFirst = depth.first === 0;
  const isLast = depth.first + depth.count === left.columns;
  const { low, high } = isLast ? epilogue : NO_EPILOGUE;
  // A transposed block is gathered from `depth` separate pieces, so it pays to make those longer.
  const fitting = Math.max(left.isTransposed ? 256 : 16, Math.floor(BLOCK_FLOATS / (depth.count + columns.count)));
  const blocks = spansOf(rows.count, Math.min(fitting, Math.floor(MAX_PACKED_FLOATS / columns.count)), TILE_HEIGHT);
  const height = blocks[0].count;

  const staged = scratch.reserve(height * depth.count);
  const spare = left.isTransposed ? scratch.reserve(height * depth.count) : staged;
  const buffer = scratch.reserve(height * columns.count);
  const addend = isFirst ? stageBias(scratch, epilogue, columns) : scratch.reserve(height * columns.count);
  const rowTable = scratch.grid(0, height, depth.count * 4);
  const oneRun = scratch.reserve(1);
  const product = {
    rows: rowTable,
    runs: oneRun,
    runCount: 1,
    runLength: depth.count,
    panels: stagePanels(scratch, right, depth, columns),
    columns: columns.count,
    addend,
    addendStride: isFirst ? 0 : columns.count,
    low,
    high,
  };

  for (const { first, count } of blocks) {
    const at = start + (rows.first + first) * right.columns + columns.first;
    const block = { start: at, rows: count, columns: columns.count, stride: right.columns };
    const address = stage(scratch, left, { first: rows.first + first, count }, depth, staged, spare);
    scratch.writeTable(oneRun, 1, () => address);
    if (!isFirst) result.unpark(scratch, addend, block);
    const sums = isFirst && isLast && columns.count === right.columns ? result.placeOf(at, buffer) : buffer;
    multiply(product, count, sums);
    if (isLast) result.takeBlock(scratch, sums, block);
    else result.park(scratch, sums, block);
  }
}
