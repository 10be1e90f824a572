import { actorName } from "../../graph/graph.js";
import type { Held, Op } from "../producers.js";
import type { Hop } from "../chain.js";
import { type Element, madeOf, operandName, tensorName } from "../element.js";
import type { Fault, FaultKind } from "../fault.js";
import { startText } from "../phrases.js";
import { handedOn, membersOf, sourcesOf } from "../sources.js";
import type { ReplayCache } from "../replay-cache.js";
import { tensorflowOp } from "../../graph/ops/tflite-ops.js";

/** All that the rules judge by. */
export interface Case {
  readonly cache: ReplayCache;
  /** The op that was given no bad element. */
  readonly origin: Hop;
  readonly fault?: Fault;
  /** The op after it that turned Inf into NaN. */
  readonly meeting?: Hop;
  /** The zeros that the bad element met after its origin. Absent if the chain began at the origin. */
  readonly zeros?: readonly Element[];
  /** What made the origin's operand zero, negative or large. */
  readonly trail: readonly Hop[];
}

export interface Finding {
  /** In a sentence. */
  readonly cause: string;
  /** It cures the fault, and is not what the program does already. */
  readonly fix: string;
  /** The element that is at fault, where that is not the origin's operand. */
  readonly element?: Element;
}

type Match = Finding | false | undefined;

export interface Rule {
  readonly id: string;
  /** The faults that it may explain. Any, if absent. */
  readonly faults?: readonly FaultKind[];
  /** The finding, if the evidence shows it. */
  match(evidence: Case): Match | Promise<Match>;
}

export const DIVIDING: readonly FaultKind[] = ["zeroOverZero", "divisionByZero", "divisionByZeroOrTiny"];
export const BELOW_ZERO: readonly FaultKind[] = ["logOfNegative", "rootOfNegative"];

export function opOf(step: Hop | Op | undefined): string {
  return tensorflowOp((step && ("made" in step ? step.made.op : step).event.node.op) ?? "");
}

export function operandsOf(hop: Hop | undefined): Element[] {
  return hop?.sources?.form === "formula" ? membersOf(hop.sources) : [];
}

export function culpritName({ origin }: Case): string {
  return actorName(origin.made.producer.node);
}

/** The hops of the trail that compute something, without those that only move or cast a value. */
export function computing({ trail }: Case): Hop[] {
  return trail.filter(({ made, sources }, index) => {
    if (tensorflowOp(made.producer.node.op) === "Cast" && index < trail.length - 1) return false;
    return sources ? sources.form !== "copy" : index === trail.length - 1 || made.producer.isStored || !handedOn(made);
  });
}

/** ` from x`, or nothing where the op that made the operand was not recorded. */
export function fromSuspect(evidence: Case): string {
  const written = evidence.fault?.suspect && operandName(evidence.origin.made.op, evidence.fault.suspect);
  if (written) return ` from ${written}`;
  const producer = computing(evidence)[0]?.made.producer ?? evidence.fault?.suspect?.producer;
  return producer ? ` from ${tensorName(producer)}` : "";
}

/** A tensor as it was before the ops that only reshape or cast it. */
export async function sourceOf(held: Pick<Held, "producer">, cache: ReplayCache): Promise<Pick<Held, "producer">> {
  while (held.producer && !held.producer.isStored) {
    const op = await cache.opAt(held.producer);
    const earlier = handedOn({ op, producer: held.producer }) ?? (opOf(op) === "Cast" ? op.operands[0] : undefined);
    if (!earlier) break;
    held = earlier;
  }
  return held;
}

/** The op that computed a tensor, behind any that only reshape or cast it. */
export async function makerOf(held: Pick<Held, "producer">, cache: ReplayCache): Promise<Op | undefined> {
  const { producer } = await sourceOf(held, cache);
  return producer && cache.opAt(producer);
}

/** The op that computed an element, behind any that only move or cast it. */
export async function computingHopOf(
  element: Element | undefined,
  cache: ReplayCache,
  { stopsAtCast = false } = {},
): Promise<Hop | undefined> {
  for (let made = element && (await madeOf(element, cache)); made;) {
    await cache.yieldIfDue();
    const sources = startText(made) ? undefined : await sourcesOf(made, cache);
    const goesOn = sources?.form === "copy" || (tensorflowOp(made.producer.node.op) === "Cast" && !stopsAtCast);
    if (!sources || !goesOn) return { made, sources };
    made = await madeOf(membersOf(sources)[0], cache);
  }
  return undefined;
}
