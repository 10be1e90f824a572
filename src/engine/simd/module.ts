import { WebAssembly } from "./webassembly.js";
import { UserError } from "../support/errors.js";
import { FUSED, PLAIN } from "./generated/binary.js";
import { setEngineFlag } from "./process.js";
import type { Routines } from "./routines.js";

// The memory has a fixed size, so views of it never detach. Pages that are not touched cost nothing.
const MIB = 2 ** 20;
const PAGE_BYTES = 2 ** 16;
/** Scans and roundings have a place of their own, so that a kernel can use them while it has blocks staged. */
export const SCAN_AREA = { start: 1024, floats: 4096 };
export const SCRATCH_AREA = { start: 32 * 1024, end: 32 * MIB };
/** Small enough to stay in the last-level cache. */
export const FAST_RING_AREA = { start: SCRATCH_AREA.end, end: SCRATCH_AREA.end + 8 * MIB };
export const SLOW_RING_AREA = { start: FAST_RING_AREA.end, end: FAST_RING_AREA.end + 32 * MIB };
export const WEIGHTS_AREA = { start: SLOW_RING_AREA.end, end: SLOW_RING_AREA.end + 128 * MIB };

/** Routines may read and write this far past the end of a buffer. */
const SLACK_BYTES = 128;
const CACHE_LINE_BYTES = 64;

/** The bytes from the start of a buffer of `count` floats to the start of the next. */
export function strideOf(count: number): number {
  return Math.ceil((count * 4 + SLACK_BYTES) / CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
}

export interface Simd {
  readonly routines: Routines;
  /** What another thread needs to call them too. */
  readonly module: object;
  readonly memory: object;
  readonly floats: Float32Array;
  readonly doubles: Float64Array;
  readonly addresses: Uint32Array;
  readonly bytes: Buffer;
}

let instance: Simd | undefined;

/** Compiled at its first use: a graph of tiny tensors never pays for it. */
export function simd(): Simd {
  return (instance ??= instantiate());
}

function allocate(pages: number): { buffer: ArrayBuffer } {
  try {
    return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  } catch {
    // Node.js reserves 10 GB of addresses around it, so that it need not check each access.
    throw new UserError(
      "This process may not reserve enough address space, as under ulimit -v. Raise that limit by 10 GB, or set " +
        "NODE_OPTIONS=--disable-wasm-trap-handler (Node.js 20.15 or later), and try again.",
    );
  }
}

function bestBinary(): Buffer {
  const fused = Buffer.from(FUSED, "base64");
  if (WebAssembly.validate(fused)) return fused;
  // Node.js 20 has relaxed SIMD behind a flag. Later ones have it anyway, and may not know the flag.
  setEngineFlag("--experimental-wasm-relaxed-simd");
  return WebAssembly.validate(fused) ? fused : Buffer.from(PLAIN, "base64");
}

function instantiate(): Simd {
  const memory = allocate(WEIGHTS_AREA.end / PAGE_BYTES);
  const module = new WebAssembly.Module(bestBinary());
  const { exports } = new WebAssembly.Instance<Routines>(module, { env: { memory } });
  const { buffer } = memory;
  return {
    routines: exports,
    module,
    memory,
    floats: new Float32Array(buffer),
    doubles: new Float64Array(buffer),
    addresses: new Uint32Array(buffer),
    bytes: Buffer.from(buffer),
  };
}
