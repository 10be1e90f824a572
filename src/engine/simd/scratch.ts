import { type Findings, rememberFindings } from "./findings.js";
import { SCRATCH_AREA, simd } from "./module.js";
import type { Address } from "./routines.js";

/** Routines may read and write this far past the end of a buffer. */
const SLACK_BYTES = 128;
const CACHE_LINE_BYTES = 64;

/** Below this, a loop beats the cost of making a subarray. */
const BULK_COPY_LENGTH = 24;

/** Part of a row-major array: `rows` rows of `columns` floats, `stride` apart. */
export interface Block {
  readonly start: number;
  readonly rows: number;
  readonly columns: number;
  readonly stride: number;
}

/**
 * Buffers in the WebAssembly memory, through which a kernel passes its tensors block by block.
 *
 * All kernels share that memory, and others may run while one is suspended. So a `Scratch` must not be kept across a
 * `yield`: a kernel makes a new one for each slice of its work.
 */
export class Scratch {
  private readonly simd = simd();
  readonly routines = this.simd.routines;
  private next: Address = SCRATCH_AREA.start;

  reserve(count: number): Address {
    const address = this.next;
    this.next += Math.ceil((count * 4 + SLACK_BYTES) / CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
    if (this.next > SCRATCH_AREA.end) throw new RangeError(`No scratch memory is left for ${count} floats`);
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

  /** Repeats the first `length` floats until there are `count`. */
  repeat(address: Address, length: number, count: number): void {
    for (let at = address / 4, done = length; done < count; done *= 2) {
      this.simd.floats.copyWithin(at + done, at, at + Math.min(done, count - done));
    }
  }

  /** The float64 values at an address, in place. */
  doublesAt(address: Address, count: number): Float64Array {
    return this.simd.doubles.subarray(address / 8, address / 8 + count);
  }

  fill(address: Address, count: number, value: number): void {
    this.simd.floats.fill(value, address / 4, address / 4 + count);
  }

  write(address: Address, data: Float32Array, start = 0, count = data.length): void {
    const { floats } = this.simd;
    const at = address / 4;
    if (count === data.length) floats.set(data, at);
    else if (count >= BULK_COPY_LENGTH) floats.set(data.subarray(start, start + count), at);
    else for (let i = 0; i < count; i++) floats[at + i] = data[start + i];
  }

  /** Stages a block, with no gaps between its rows. */
  writeBlock(address: Address, data: Float32Array, { start, rows, columns, stride }: Block): void {
    if (columns === stride) return this.write(address, data, start, rows * columns);
    for (let row = 0; row < rows; row++) this.write(address + row * columns * 4, data, start + row * stride, columns);
  }

  read(address: Address, data: Float32Array, start: number, count: number): void {
    if (count >= BULK_COPY_LENGTH) return data.set(this.simd.view(address, count), start);
    const { floats } = this.simd;
    for (let i = 0, at = address / 4; i < count; i++) data[start + i] = floats[at + i];
  }

  readBlock(address: Address, data: Float32Array, { start, rows, columns, stride }: Block): void {
    if (columns === stride) return this.read(address, data, start, rows * columns);
    for (let row = 0; row < rows; row++) this.read(address + row * columns * 4, data, start + row * stride, columns);
  }
}

/** Collects a result. Each block is flushed of denormals and scanned for Inf and NaN while it is still in the cache. */
export class Collector {
  private findings: Findings = 0;

  constructor(readonly data: Float32Array) {}

  take(scratch: Scratch, address: Address, start: number, count: number): void {
    this.findings |= scratch.routines.settle(address, count);
    scratch.read(address, this.data, start, count);
  }

  takeBlock(scratch: Scratch, address: Address, block: Block): void {
    this.findings |= scratch.routines.settle(address, block.rows * block.columns);
    scratch.readBlock(address, this.data, block);
  }

  /** Every element must have been taken, and none may change from here on. */
  finish(): void {
    rememberFindings(this.data, this.findings);
  }
}
