import { copyFloats } from "./copy.js";
import { SCRATCH_AREA, simd, strideOf } from "./module.js";
import { Resident, type Source } from "./resident.js";
import type { Address } from "./routines.js";

/** Part of a row-major array: `rows` rows of `columns` floats, `stride` apart. */
export interface Block {
  readonly start: number;
  readonly rows: number;
  readonly columns: number;
  readonly stride: number;
}

// The buffers of the current `Scratch` lie between these.
let base: Address = SCRATCH_AREA.start;
let top = base;

/**
 * Buffers in the WebAssembly memory, through which a kernel passes its tensors block by block.
 *
 * All kernels share that memory, and others may run while one is suspended. So a `Scratch` must not be kept across a
 * `yield`: a kernel makes a new one for each slice of its work.
 */
export class Scratch {
  private readonly simd = simd();
  readonly routines = this.simd.routines;

  constructor() {
    top = base;
  }

  /** Runs a whole kernel in the middle of another's slice, whose buffers stay as they are. */
  static nest(run: () => void): void {
    const outer = base;
    base = top;
    try {
      run();
    } finally {
      [base, top] = [outer, base];
    }
  }

  static get isNested(): boolean {
    return base !== SCRATCH_AREA.start;
  }

  reserve(count: number): Address {
    const address = top;
    if (address + strideOf(count) > SCRATCH_AREA.end)
      throw new RangeError(`No scratch memory is left for ${count} floats`);
    top += strideOf(count);
    return address;
  }

  writeTable(address: Address, count: number, entry: (index: number) => number): void {
    const { addresses } = this.simd;
    for (let i = 0, at = address / 4; i < count; i++) addresses[at + i] = entry(i);
  }

  /** A new table whose entry for a row and column is `first + row * rowStep + column * columnStep`. */
  grid(first: number, rows: number, rowStep: number, columns = 1, columnStep = 0): Address {
    const address = this.reserve(rows * columns);
    const { addresses } = this.simd;
    for (let row = 0, at = address / 4; row < rows; row++) {
      for (let column = 0; column < columns; column++) addresses[at++] = first + row * rowStep + column * columnStep;
    }
    return address;
  }

  /** The float64 values at an address, in place. */
  doublesAt(address: Address, count: number): Float64Array {
    return this.simd.doubles.subarray(address / 8, address / 8 + count);
  }

  fill(address: Address, count: number, value: number): void {
    this.routines.fill(address, count, value);
  }

  write(address: Address, source: Source, start = 0, count = source.length): void {
    const resting = addressOf(source, start);
    if (resting !== undefined) return this.routines.copyRows(resting, 0, 1, count, address, 0);
    copyFloats(source instanceof Resident ? source.toArray() : source, start, this.simd.floats, address / 4, count);
  }

  /** Stages a block. Its rows begin `pitch` floats apart, and nothing between them is touched. */
  writeBlock(address: Address, source: Source, { start, rows, columns, stride }: Block, pitch = columns): void {
    if (columns === stride && columns === pitch) return this.write(address, source, start, rows * columns);
    const resting = addressOf(source, start);
    if (resting !== undefined) return this.routines.copyRows(resting, stride, rows, columns, address, pitch);
    for (let row = 0; row < rows; row++) this.write(address + row * pitch * 4, source, start + row * stride, columns);
  }

  /** Where a routine can read some floats, but not write: where they already lie, or else staged in `buffer`. */
  reach(buffer: Address, source: Source, start: number, count: number): Address {
    const resting = addressOf(source, start);
    if (resting === undefined) this.write(buffer, source, start, count);
    return resting ?? buffer;
  }

  reachBlock(buffer: Address, source: Source, block: Block): Address {
    if (block.columns === block.stride || block.rows === 1)
      return this.reach(buffer, source, block.start, block.rows * block.columns);
    this.writeBlock(buffer, source, block);
    return buffer;
  }

  read(address: Address, data: Float32Array, start: number, count: number): void {
    copyFloats(this.simd.floats, address / 4, data, start, count);
  }

  readBlock(address: Address, data: Float32Array, { start, rows, columns, stride }: Block): void {
    if (columns === stride) return this.read(address, data, start, rows * columns);
    for (let row = 0; row < rows; row++) this.read(address + row * columns * 4, data, start + row * stride, columns);
  }
}

function addressOf(source: Source, index: number): Address | undefined {
  const address = source instanceof Resident ? source.address : undefined;
  return address === undefined ? undefined : address + index * 4;
}
