import type { OpEvent } from "../../graph/events.js";
import type { GraphNode } from "../../graph/graph.js";
import { opSignature } from "../../graph/op-registry.js";
import { formatRoughly } from "../../tensor/format.js";
import { sameShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { dtypeOf } from "../../tensor/value.js";
import { type Birth, type Held, type Op, sameBirth } from "./births.js";
import type { Hop } from "./chain.js";
import {
  type Element,
  elementOf,
  isBadElement,
  isConstant,
  isGradient,
  isInput,
  isZero,
  withElements,
} from "./element.js";
import type { Fault } from "./fault.js";
import { type Sample, type Series, seriesOf } from "./history.js";
import { conditionPosition, handedOn, isSelect, memberOf } from "./sources.js";
import type { Tape } from "./tape.js";
import { followFinite } from "./trail.js";

/** All that the rules judge by. */
export interface Case {
  readonly tape: Tape;
  /** The op that was given no bad element. */
  readonly origin: Hop;
  readonly fault?: Fault;
  /** The op after it that turned Inf into NaN. */
  readonly meeting?: Hop;
  /** What made the origin's operand zero, negative or large. */
  readonly trail: readonly Hop[];
}

const MAX_ANCESTORS = 200;
const MAX_ZEROS_TRACED = 8;
/** Growth by less than this is not called a blow-up. */
const LEAST_GROWTH = 100;

export function opOf(hop: Hop | undefined): string | undefined {
  return hop?.made.birth.node.op;
}

/** The hops that compute something, without those that only move a value. */
export function computing(trail: readonly Hop[]): Hop[] {
  return trail.filter(({ made, sources }) =>
    sources ? sources.form !== "copy" : made.birth.isStored || !handedOn(made),
  );
}

/** The op that computed a tensor, behind any that only reshape or cast it. */
export async function makerOf({ birth }: Pick<Held, "birth">, tape: Tape): Promise<Op | undefined> {
  while (birth) {
    const op = await tape.opAt(birth);
    const handed = birth.isStored ? undefined : handedOn({ op, birth, tensor: op.event.outputs[0] });
    if (!handed && op.event.node.op !== "Cast") return op;
    birth = (handed ?? op.operands[0]).birth;
  }
  return undefined;
}

export function isSquare(op: Op | undefined): boolean {
  const name = op?.event.node.op;
  const [a, b] = op?.operands ?? [];
  if (name === "Pow") return elementOf(b, undefined).value === 2;
  return name === "Square" || name === "SquaredDifference" || (name === "Mul" && sameBirth(a.birth, b.birth));
}

/** The op that squares the terms, if the tensor is a sum or mean of squares. */
export async function squaresIn(op: Op | undefined, tape: Tape): Promise<Op | undefined> {
  if (op?.event.node.op !== "Sum" && op?.event.node.op !== "Mean") return undefined;
  const terms = await makerOf(op.operands[0], tape);
  return isSquare(terms) ? terms : undefined;
}

async function descendsFrom(held: Held, ancestors: readonly (Birth | undefined)[], tape: Tape): Promise<boolean> {
  const earliest = Math.min(...ancestors.map((birth) => birth?.index ?? Infinity));
  const [queue, seen] = [[held.birth], new Set<number>()];
  for (const birth of queue) {
    if (ancestors.some((ancestor) => sameBirth(ancestor, birth))) return true;
    if (!birth || birth.index <= earliest || seen.has(birth.index) || seen.size > MAX_ANCESTORS) continue;
    seen.add(birth.index);
    queue.push(...(await tape.opAt(birth)).operands.map((operand) => operand.birth));
  }
  return false;
}

/** The zeros that the origin's bad element is multiplied by or made from, on the chain or further on in the run. */
async function zerosMet({ origin, meeting, tape }: Case): Promise<Element[]> {
  const zeros = [meeting, origin].flatMap((hop) =>
    hop?.sources?.form === "formula" ? hop.sources.groups.map((group) => memberOf(group)).filter(isZero) : [],
  );
  const { birth, tensor, position } = origin.made;
  if (!(tensor instanceof Tensor)) return zeros;
  const spoiled = new Set([birth.index]);
  const isAligned = (held: Held): boolean => held.value instanceof Tensor && sameShape(held.value.shape, tensor.shape);
  for (const { event, operands, results } of tape.heldOps(birth.run)) {
    if (zeros.length >= MAX_ZEROS_TRACED) break;
    if (results.length === 0 || !operands.some((held) => held.birth && spoiled.has(held.birth.index))) continue;
    const result = await withElements(results[0]);
    if (!isAligned(result) || !isBadElement(elementOf(result, position))) continue;
    spoiled.add(event.index);
    if (!/^(Mul|RealDiv|Div|\w+Grad)$/.test(event.node.op)) continue;
    const aligned = (await Promise.all(operands.map(withElements))).filter(isAligned);
    zeros.push(...aligned.map((held) => elementOf(held, position)).filter(isZero));
  }
  return zeros;
}

/**
 * The `where` that threw the origin's element away going forward, if the gradient that it sends back in its place is the
 * zero that meets the bad value. A gradient's Select is known by having the same condition as an earlier one.
 */
export async function discardingWhere(evidence: Case): Promise<GraphNode | undefined> {
  const { tape, origin } = evidence;
  const ancestors = [origin.made.birth, ...origin.made.op.operands.map(({ birth }) => birth)].filter(
    (birth) => !isConstant(birth?.node),
  );
  for (const zero of await zerosMet(evidence)) {
    for (const { made } of await followFinite(zero, "zero", tape)) {
      const { birth, op, tensor, position } = made;
      if (!isSelect(birth.node.op) || !(tensor instanceof Tensor) || position === undefined) continue;
      const { value: condition, birth: conditionBirth } = await withElements(op.operands[0]);
      if (!(condition instanceof Tensor) || !conditionBirth) continue;
      const discarded = condition.numbers[conditionPosition(birth.node.op, condition, tensor, position)] ? 2 : 1;
      const twins = tape
        .heldOps(birth.run)
        .filter(({ event }) => event.index < birth.index && isSelect(event.node.op) && !isGradient(event.node))
        .filter(({ operands }) => sameBirth(operands[0].birth, conditionBirth));
      for (const twin of twins) {
        if (await descendsFrom(twin.operands[discarded], ancestors, tape)) return twin.event.node;
      }
      // The gradients of Maximum and the like have a Select too, but they compute its condition themselves.
      if (twins.length === 0 && isGradient(birth.node) && !isGradient(conditionBirth.node)) return birth.node;
    }
  }
  return undefined;
}

/** A value that moved one way at every step. */
export interface Trend extends Series {
  readonly hop: Hop;
}

/** `1, 0.75, 0.5 and 0 in runs 0 to 3`. */
export function describeSamples({ samples, unit }: Series, pick: (sample: Sample) => number): string {
  const values = samples.map((sample) => formatRoughly(pick(sample)));
  const shown = values.length > 5 ? [...values.slice(0, 2), "…", ...values.slice(-2)] : values;
  return `${shown.join(", ")} in ${unit}s ${samples[0][unit]} to ${samples[samples.length - 1][unit]}`;
}

/** The series of a value that is zero or negative now, if it began above zero and has only fallen. */
export async function decayOf({ trail, tape }: Case): Promise<Trend | undefined> {
  const hop = computing(trail).findLast(({ made }) => !isConstant(made.birth.node) && dtypeOf(made.tensor) !== "bool");
  if (!hop || hop.made.value === undefined) return undefined;
  const { birth, op, tensor } = hop.made;
  // Elements of a batch may fall a few times by chance, and replaying the runs to see that would be time lost.
  const isScalar = "size" in tensor && tensor.size === 1;
  if (!birth.isStored && !isScalar && (op.event.frame === undefined || isInput(op.event))) return undefined;
  const series = await seriesOf(hop.made, tape);
  const values = series?.samples.map(({ value }) => value) ?? [];
  const falls = values.filter((value, index) => index > 0 && value < values[index - 1]).length;
  const neverRises = values.every((value, index) => index === 0 || value <= values[index - 1]);
  const leastFalls = trail.some(({ made }) => isInput(made.op.event)) ? 4 : 2;
  return series && values[0] > 0 && neverRises && falls >= leastFalls ? { ...series, hop } : undefined;
}

const growths = new WeakMap<Case, Trend | undefined>();

/** The series of the variable or loop value behind an overflow, from where it began to blow up. */
export async function growthOf(evidence: Case): Promise<Trend | undefined> {
  if (!growths.has(evidence)) growths.set(evidence, await findGrowth(evidence));
  return growths.get(evidence);
}

async function findGrowth({ fault, trail, tape }: Case): Promise<Trend | undefined> {
  const last = trail.at(-1);
  const hop = last?.made.birth.isStored ? last : trail.find(({ made }) => made.op.event.frame?.iteration !== undefined);
  const series = fault?.kind === "overflow" && hop ? await seriesOf(hop.made, tape) : undefined;
  if (!hop || !series) return undefined;
  const all = series.samples;
  // One step in a row may fail to grow, as when two layers take turns.
  let start = all.length - 1;
  while (start > 0 && all[start - 1].magnitude < Math.max(all[start].magnitude, all[start + 1]?.magnitude ?? 0))
    start--;
  const samples = all.slice(start);
  const least = samples.find(({ magnitude }) => magnitude > 0)?.magnitude ?? Infinity;
  const hasGrown = samples.length >= 3 && samples[samples.length - 1].magnitude >= LEAST_GROWTH * least;
  return hasGrown ? { ...series, samples, hop } : undefined;
}

/** Whether the op is an optimizer's, or applies a step that the names around it call a gradient's. */
export function isDescent({ node }: OpEvent, tape: Tape): boolean {
  let nodes = [node];
  for (let depth = 0; depth < 5; depth++) {
    if (nodes.some(({ op, name }) => /Apply[A-Z]/.test(op) || /grad|learning_?rate|\blr\b|\bSGD\b/i.test(name)))
      return true;
    const names = new Set(nodes.flatMap(({ inputs }) => inputs.map((input) => input.node)));
    nodes = [...names].flatMap((name) => tape.backend.node(name, node.functionName) ?? []);
  }
  return false;
}

export function learningRateOf({ node, inputs }: OpEvent): number | undefined {
  const slot = opSignature(node.op)?.inputs.findIndex(({ name }) => name === "lr" || name === "alpha") ?? -1;
  return inputs[slot] && elementOf({ value: inputs[slot] }, undefined).value;
}
