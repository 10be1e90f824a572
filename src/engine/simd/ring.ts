import { strideOf } from "./module.js";
import type { Address } from "./routines.js";
import { roundUp } from "./spans.js";

/** A processor stalls on a load whose place in its page is that of a recent store, so all buffers start alike. */
const PAGE_BYTES = 4096;

/** Hands out buffers in an area of the WebAssembly memory, each new one over the oldest. */
export class Ring {
  private readonly bytes: number;
  /** How far it has been written. Like all positions, this counts every lap. */
  private head = 0;

  constructor(private readonly area: { readonly start: Address; readonly end: Address }) {
    this.bytes = area.end - area.start;
  }

  /** The position of a new buffer of `count` floats. */
  reserve(count: number): number {
    const bytes = roundUp(strideOf(count), PAGE_BYTES);
    const room = this.bytes - (this.head % this.bytes);
    this.head += bytes <= room ? bytes : room + bytes;
    return this.head - bytes;
  }

  /** Whether that buffer will last for half a lap more. */
  isRecent(position: number): boolean {
    return this.head - position <= this.bytes / 2;
  }

  /** `undefined` once that buffer has been overwritten. */
  addressOf(position: number): Address | undefined {
    return this.head - position <= this.bytes ? this.area.start + (position % this.bytes) : undefined;
  }
}
