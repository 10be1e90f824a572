import { copyFloats } from "./copy.js";
import { rememberScanFlags } from "./scan-flags.js";
import { FAST_RING_AREA, simd, SLOW_RING_AREA } from "./module.js";
import { Ring } from "./ring.js";
import type { Address, ScanFlags } from "./routines.js";
import { unfilledFloats } from "./unfilled.js";

// Copying a result out of the WebAssembly memory, and collecting that copy later, costs more than most ops do. So a
// result stays where it was made, in a ring, and the next kernel reads it there. Nothing is freed by hand: the ring
// overwrites its oldest results, and one that is needed after that is computed again from its operands.

/** A result must last while the next few are made. */
export const MAX_RESIDENT_FLOATS = (SLOW_RING_AREA.end - SLOW_RING_AREA.start) / 4 / 4;
const MAX_FAST_FLOATS = (FAST_RING_AREA.end - FAST_RING_AREA.start) / 4 / 4;

/** The most multiply-adds that computing a result again may take, with all that it is made from: about 40 ms. */
const MAX_DEBT = 2 ** 29;
/** Copying a float out takes about as long as this many. */
const COPY_COST = 16;
/** The most memory that a result may keep from being collected, in multiples of its own. */
const MAX_HELD = 8;
/** What a recipe itself holds, in floats. */
const RECIPE_FLOATS = 512;
/** A position that every ring has overwritten. */
const GIVEN_UP = -Infinity;
const MAX_KINDS = 4096;
const HASH_PRIME = 65521;

/** Floats that a kernel can stage. */
export type Source = Float32Array | Resident;

export interface Recipe {
  /** In multiply-adds. */
  readonly cost: number;
  /** What `remake` reads, and so keeps from being collected. */
  readonly operands: readonly Source[];
  /** Whether its maker reads each element of an operand of the same length just before it writes that element. */
  readonly isElementwise: boolean;
  /** Writes the very same elements to an array. It makes no resident, and may be called in the middle of a kernel. */
  remake(copy: Float32Array): void;
}

const [FAST_RING, SLOW_RING] = [new Ring(FAST_RING_AREA), new Ring(SLOW_RING_AREA)];

/**
 * How results of a kind are kept, if one was needed after it had been overwritten, as by a skip connection or a backward
 * pass. The slow ring takes only those and the largest, so they last longer there.
 */
type Keeping = "in the slow ring" | "copied out";
const keepings = new Map<number, Keeping>();

/** The cost of all residents so far. */
let spent = 0;
/** The memory that all residents so far have held by themselves, in floats. */
let allHeld = 0;

/** Smaller operands are not worth looking up. */
const MIN_SHARED_FLOATS = 2 ** 12;
const readerCounts = new WeakMap<Source, { count: number }>();

/** The part of an array's memory that one more reader answers for. Weights that a loop reads soon cost next to nothing. */
function shareOf(operand: Source): number {
  if (operand.length < MIN_SHARED_FLOATS) return operand.length;
  let readers = readerCounts.get(operand);
  if (!readers) readerCounts.set(operand, (readers = { count: 0 }));
  return operand.length / ++readers.count;
}

let spare: Resident | undefined;

/**
 * Names an operand that the next op is the last to read, as far as is known. An element-wise result takes its place,
 * which is still in the cache. A wrong guess costs only time.
 */
export function offerPlace(operand: Resident | undefined): void {
  spare = operand;
}

/** A hash of the last few steps that lead to a result, by which a node is known again in the next run. */
function kindOf({ cost, operands }: Recipe): number {
  let kind = cost % HASH_PRIME;
  // Shifting lets the steps from long ago drop out.
  for (const operand of operands) kind += operand instanceof Resident ? operand.kind << 4 : operand.length % HASH_PRIME;
  return kind | 0;
}

/** The elements of a result, which are copied out of the WebAssembly memory only if somebody needs that. */
export class Resident {
  /** It decides speed only. */
  readonly kind: number;
  scanFlags: ScanFlags = 0;
  private readonly keeping: Keeping | undefined;
  private readonly ring: Ring;
  private position: number;
  /** The operand whose place it takes, until it has been filled. */
  private replaced: Resident | undefined;
  /** Already counted towards its kind's placement. */
  private isCounted = false;
  /** Until then, no other tensor can be made of its array. */
  private isHandedOut = false;
  private copy: Float32Array | undefined;
  private recipe: Recipe | undefined;
  /** What had been spent before the first of the residents that computing this one again would need. */
  private since = spent;
  private debt: number;
  private held = 0;
  /** Like `since`, for `allHeld`. */
  private heldSince = allHeld;

  /** Takes the next place in a ring. Its maker must fill that and call `finish`, before it yields. */
  constructor(
    readonly length: number,
    recipe: Recipe,
  ) {
    this.recipe = recipe;
    this.kind = kindOf(recipe);
    this.keeping = keepings.get(this.kind);
    const ring = this.keeping === "in the slow ring" || length > MAX_FAST_FLOATS ? SLOW_RING : FAST_RING;
    const canReplace = recipe.isElementwise && spare?.length === length && recipe.operands.includes(spare);
    this.replaced = canReplace && spare?.canGiveUpPlaceIn(ring) ? spare : undefined;
    this.ring = ring;
    this.position = this.replaced?.position ?? ring.reserve(length);
    this.debt = recipe.cost + COPY_COST * length;
    spent += this.debt;
  }

  /** Where the elements lie until the next resident is made, unless they have been overwritten. */
  get address(): Address | undefined {
    return this.ring.addressOf(this.position);
  }

  finish(scanFlags: ScanFlags): void {
    this.scanFlags = scanFlags;
    if (this.replaced) this.replaced.position = GIVEN_UP;
    this.replaced = undefined;
    let own = RECIPE_FLOATS;
    for (const operand of (this.recipe as Recipe).operands) {
      if (operand instanceof Resident && !operand.copy) {
        this.since = Math.min(this.since, operand.since);
        this.heldSince = Math.min(this.heldSince, operand.heldSince);
        this.debt += operand.debt;
        this.held += operand.held;
      } else {
        own += shareOf(operand);
      }
    }
    allHeld += own;
    // The sums count twice what two operands share.
    this.debt = Math.min(this.debt, spent - this.since);
    this.held = Math.min(this.held + own, allHeld - this.heldSince);
    if (this.debt > MAX_DEBT || this.held > MAX_HELD * this.length || this.keeping === "copied out") this.copyOut();
  }

  /** The elements in an array of their own, which is always the same one. */
  toArray(): Float32Array {
    if (!this.isCounted && this.address === undefined) {
      if (keepings.size === MAX_KINDS) keepings.clear();
      const wasLapped = this.ring === SLOW_RING && this.position !== GIVEN_UP;
      keepings.set(this.kind, this.keeping || wasLapped ? "copied out" : "in the slow ring");
      this.isCounted = true;
    }
    const copy = this.copy ?? this.copyOut();
    if (!this.isHandedOut) rememberScanFlags(copy, this.scanFlags);
    this.isHandedOut = true;
    return copy;
  }

  private canGiveUpPlaceIn(ring: Ring): boolean {
    return this.ring === ring && !this.keeping && ring.isRecent(this.position);
  }

  private copyOut(): Float32Array {
    const { address, length } = this;
    const recipe = this.recipe as Recipe;
    const copy = unfilledFloats(length);
    if (address === undefined) {
      // Operands first, so that only one recipe at a time needs scratch memory.
      for (const operand of recipe.operands) {
        if (!(operand instanceof Resident)) continue;
        // It is needed only because this one is, which says nothing about its kind.
        operand.isCounted = true;
        if (!operand.copy) operand.copyOut();
      }
      recipe.remake(copy);
    } else {
      copyFloats(simd().floats, address / 4, copy, 0, length);
    }
    this.recipe = undefined;
    return (this.copy = copy);
  }
}
