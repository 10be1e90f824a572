import { rememberFindings } from "./findings.js";
import { RESIDENT_AREA, simd, strideOf } from "./module.js";
import type { Address, Findings } from "./routines.js";
import { roundUp } from "./spans.js";
import { unfilledFloats } from "./unfilled.js";

// Copying a result out of the WebAssembly memory, and collecting that copy later, costs more than most ops do. So a
// result stays where it was made, in a ring, and the next kernel reads it there. Nothing is freed by hand: the ring
// overwrites its oldest results, and one that is needed after that is computed again from its operands.

const RING_BYTES = RESIDENT_AREA.end - RESIDENT_AREA.start;
/** A result must last while the next few are made. */
export const MAX_RESIDENT_FLOATS = RING_BYTES / 4 / 4;
/** A processor stalls on a load whose place in its page is that of a recent store, so residents all start alike. */
const PAGE_BYTES = 4096;

/** The most multiply-adds that computing a result again may take, with all that it is made from: about 10 ms. */
export const MAX_DEBT = 2 ** 27;
/** Copying a float out takes about as long as this many. */
const COPY_COST = 16;
/** The most memory that a result may keep from being collected, in multiples of its own. */
const MAX_HELD = 4;
/** What a recipe itself holds, in floats. */
const RECIPE_FLOATS = 512;
const MAX_LONG_LIVED_KINDS = 4096;
const HASH_PRIME = 65521;

/** Floats that a kernel can stage. */
export type Source = Float32Array | Resident;

export interface Recipe {
  /** In multiply-adds. */
  readonly cost: number;
  /** What `remake` reads, and so keeps from being collected. */
  readonly operands: readonly Source[];
  /** Writes the very same elements to an array. It makes no resident, and may be called in the middle of a kernel. */
  remake(copy: Float32Array): void;
}

/** How far the ring has been written, counting every lap. */
let head = 0;
/** Results of these kinds were needed after the ring had moved on, as by a skip connection or a backward pass. */
const longLivedKinds = new Set<number>();

/** The elements of a result, which are copied out of the WebAssembly memory only if somebody needs that. */
export class Resident {
  findings: Findings = 0;
  private readonly position: number;
  /** A hash of the last few steps that led here, by which a node is known again in the next run. It decides speed only. */
  private kind = 0;
  /** Whether nothing more is to be learnt about its kind from this one. */
  private isJudged = false;
  private copy: Float32Array | undefined;
  private recipe: Recipe | undefined;
  private debt = 0;
  private held = RECIPE_FLOATS;

  /** Takes the next place in the ring. Its maker must fill that and call `finish`, before it yields. */
  constructor(readonly length: number) {
    const bytes = roundUp(strideOf(length), PAGE_BYTES);
    const room = RING_BYTES - (head % RING_BYTES);
    this.position = bytes <= room ? head : head + room;
    head = this.position + bytes;
  }

  /** Where the elements lie until the next resident is made, unless they have been overwritten. */
  get address(): Address | undefined {
    return head - this.position <= RING_BYTES ? RESIDENT_AREA.start + (this.position % RING_BYTES) : undefined;
  }

  finish(findings: Findings, recipe: Recipe): void {
    this.findings = findings;
    this.recipe = recipe;
    this.kind = recipe.cost % HASH_PRIME;
    this.debt = recipe.cost + COPY_COST * this.length;
    for (const operand of recipe.operands) {
      // Shifting lets the steps from long ago drop out.
      this.kind = (this.kind + (operand instanceof Resident ? operand.kind << 4 : operand.length % HASH_PRIME)) | 0;
      const isPending = operand instanceof Resident && !operand.copy;
      if (isPending) this.debt += operand.debt;
      this.held += isPending ? operand.held : operand.length;
    }
    if (this.debt > MAX_DEBT || this.held > MAX_HELD * this.length || longLivedKinds.has(this.kind)) this.copyOut();
  }

  /** The elements in an array of their own, which is always the same one. */
  toArray(): Float32Array {
    if (!this.isJudged && this.address === undefined) {
      if (longLivedKinds.size === MAX_LONG_LIVED_KINDS) longLivedKinds.clear();
      longLivedKinds.add(this.kind);
      this.isJudged = true;
    }
    return this.copy ?? this.copyOut();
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
        operand.isJudged = true;
        if (!operand.copy) operand.copyOut();
      }
      recipe.remake(copy);
    } else {
      copy.set(simd().view(address, length));
    }
    rememberFindings(copy, this.findings);
    this.recipe = undefined;
    return (this.copy = copy);
  }
}
