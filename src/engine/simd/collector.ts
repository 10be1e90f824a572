import type { Address, ScanFlags } from "./routines.js";
import type { Block, Scratch } from "./scratch.js";

/** Collects a result. Each block is flushed of denormals and scanned for Inf and NaN while it is still in the cache. */
export class Collector {
  scanFlags: ScanFlags = 0;

  private readonly home: Address | undefined;

  /** It fills an array, or the floats at an address. */
  constructor(private readonly target: Float32Array | Address) {
    this.home = typeof target === "number" ? target : undefined;
  }

  /**
   * Where to compute the elements from `start` on: where they will stay, or else in `buffer`. Routines write a little
   * past their end, so this is only for a kernel that goes through its result once and in order.
   */
  placeOf(start: number, buffer: Address): Address {
    return this.home === undefined ? buffer : this.home + start * 4;
  }

  /** `scanFlags` come with elements that have been settled already. */
  take(scratch: Scratch, address: Address, start: number, count: number, scanFlags?: ScanFlags): void {
    this.scanFlags |= scanFlags ?? scratch.routines.settle(address, count);
    if (this.home === undefined) scratch.read(address, this.target as Float32Array, start, count);
    else if (address !== this.home + start * 4)
      scratch.routines.copyRows(address, 0, 1, count, this.home + start * 4, 0);
  }

  takeBlock(scratch: Scratch, address: Address, block: Block): void {
    const count = block.rows * block.columns;
    if (block.columns === block.stride) return this.take(scratch, address, block.start, count);
    this.scanFlags |= scratch.routines.settle(address, count);
    this.park(scratch, address, block);
  }

  /** Keeps a block as it is, such as sums that are not finished. */
  park(scratch: Scratch, address: Address, block: Block): void {
    if (this.home === undefined) return scratch.readBlock(address, this.target as Float32Array, block);
    const { start, rows, columns, stride } = block;
    scratch.routines.copyRows(address, columns, rows, columns, this.home + start * 4, stride);
  }

  /** Stages a block that was parked. */
  unpark(scratch: Scratch, address: Address, block: Block): void {
    if (this.home === undefined) return scratch.writeBlock(address, this.target as Float32Array, block);
    const { start, rows, columns, stride } = block;
    scratch.routines.copyRows(this.home + start * 4, stride, rows, columns, address, columns);
  }
}
