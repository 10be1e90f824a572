import type { Work } from "../work.js";
import type { Address } from "./routines.js";
import { type Collector, Scratch } from "./scratch.js";
import { residentBlock } from "./weights.js";

/** A matrix inside an array. If it is transposed, it is stored as `columns` rows of `rows` entries. */
export interface Matrix<Data = Float32Array> {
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

/** A range of rows or columns. */
export interface Span {
  readonly first: number;
  readonly count: number;
}

export const PANEL_WIDTH = 8;
const TILE_HEIGHT = 4;
/** Multiply-adds between two yields: about 2 ms, and under 10 ms before the routines have been optimised. */
export const SLICE_COST = 2 ** 25;
/** Floats of input and output in one block of rows, which should stay in the second-level cache. */
export const BLOCK_FLOATS = 2 ** 15;
export const MAX_PACKED_FLOATS = 2 ** 19;
const MAX_DEPTH = 2048;

function roundUp(count: number, multiple: number): number {
  return Math.ceil(count / multiple) * multiple;
}

/** Cuts `total` into near-equal spans of at most `limit`, which start at multiples of `multiple`. */
export function spansOf(total: number, limit: number, multiple = 1): Span[] {
  const size = roundUp(total / Math.ceil(total / Math.max(multiple, limit - (limit % multiple))), multiple);
  const spans: Span[] = [];
  for (let first = 0; first < total; first += size) spans.push({ first, count: Math.min(size, total - first) });
  return spans;
}

/** Stages part of a matrix in row-major order. `spare` must be as large, if the matrix is transposed. */
function stage(scratch: Scratch, matrix: Matrix, rows: Span, columns: Span, to: Address, spare: Address): void {
  const [outer, inner, stride] = matrix.isTransposed ? [columns, rows, matrix.rows] : [rows, columns, matrix.columns];
  const start = matrix.start + outer.first * stride + inner.first;
  const block = { start, rows: outer.count, columns: inner.count, stride };
  scratch.writeBlock(matrix.isTransposed ? spare : to, matrix.data, block);
  if (matrix.isTransposed) scratch.routines.transpose(spare, outer.count, inner.count, to);
}

/** Part of a right-hand matrix, as the panels that `multiply` reads. */
export function stagePanels(scratch: Scratch, matrix: Matrix, rows: Span, columns: Span): Address {
  const count = rows.count * roundUp(columns.count, PANEL_WIDTH);
  const pack = (to: Address): void => {
    const staged = scratch.reserve(count);
    stage(scratch, matrix, rows, columns, staged, to);
    scratch.routines.packPanels(staged, rows.count, columns.count, to);
  };
  if (matrix.rows * matrix.columns === matrix.data.length) {
    const key = `${matrix.rows} ${matrix.isTransposed} ${rows.first} ${rows.count} ${columns.first} ${columns.count}`;
    const resident = residentBlock(matrix.data, key, count, pack);
    if (resident !== undefined) return resident;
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
  const sums = scratch.reserve(height * columns.count);
  const addend = isFirst ? stageBias(scratch, epilogue, columns) : scratch.reserve(height * columns.count);
  const rowTable = scratch.grid(staged, height, depth.count * 4);
  const oneRun = scratch.grid(0, 1, 0);
  const panels = stagePanels(scratch, right, depth, columns);

  for (const { first, count } of blocks) {
    const at = start + (rows.first + first) * right.columns + columns.first;
    const block = { start: at, rows: count, columns: columns.count, stride: right.columns };
    stage(scratch, left, { first: rows.first + first, count }, depth, staged, spare);
    if (!isFirst) scratch.writeBlock(addend, result.data, block);
    const stride = isFirst ? 0 : columns.count;
    scratch.routines.multiply(
      rowTable,
      count,
      oneRun,
      1,
      depth.count,
      panels,
      columns.count,
      addend,
      stride,
      low,
      high,
      sums,
    );
    if (isLast) result.takeBlock(scratch, sums, block);
    else scratch.readBlock(sums, result.data, block);
  }
}
