import { WEIGHTS_AREA } from "./module.js";
import type { Source } from "./resident.js";
import type { Address } from "./routines.js";

// Weights are packed for the matrix routine once, and then stay in the WebAssembly memory. A block counts as weights
// when it is asked for a second time, which an activation seldom is.

const BUDGET_BYTES = WEIGHTS_AREA.end - WEIGHTS_AREA.start;
/** A full area is cleared only after turning this much away, or a model larger than it would clear it in every run. */
const PATIENCE_BYTES = 16 * BUDGET_BYTES;

interface Block {
  readonly key: readonly number[];
  /** Absent while it has been asked for only once. */
  address?: Address;
}

let places = new WeakMap<Source, Map<number, Block>>();
let usedBytes = 0;
let refusedBytes = 0;

function reserve(bytes: number): Address | undefined {
  if (usedBytes + bytes <= BUDGET_BYTES) return WEIGHTS_AREA.start + (usedBytes += bytes) - bytes;
  refusedBytes += bytes;
  if (refusedBytes > PATIENCE_BYTES) [places, usedBytes, refusedBytes] = [new WeakMap(), 0, 0];
  return undefined;
}

/**
 * Where the block of `data` that `key` names lies packed, or `undefined` if it is not kept. `pack` is called to put it
 * there. The address is good until the next call.
 */
export function packedBlock(
  data: Source,
  key: readonly number[],
  count: number,
  pack: (address: Address) => void,
): Address | undefined {
  let blocks = places.get(data);
  if (!blocks) places.set(data, (blocks = new Map()));
  // Two keys with one hash only take each other's place.
  const hash = key.reduce((sum, part) => (Math.imul(sum, 1_000_003) + part) | 0, 0);
  const block = blocks.get(hash);
  if (block?.key.length !== key.length || block.key.some((part, index) => part !== key[index]))
    return void blocks.set(hash, { key });
  if (block.address === undefined) {
    block.address = reserve(count * 4);
    if (block.address !== undefined) pack(block.address);
  }
  return block.address;
}
