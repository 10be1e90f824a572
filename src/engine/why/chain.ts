import { FLOW_ROLES } from "../graph/control-flow.js";
import { INIT_RUN, runLabel } from "../graph/events.js";
import { type GraphNode, nodeLabel } from "../graph/graph.js";
import { isElementwise, traitsOf } from "../graph/ops/op-traits.js";
import { sameShape } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { badCountsOf, isBad } from "../tensor/value.js";
import type { Producer } from "./producer.js";
import type { Held } from "./producers.js";
import {
  badElementOf,
  claimOf,
  type Element,
  elementOf,
  heldAt,
  isBadElement,
  isZero,
  type Made,
  madeOf,
  nameOf,
  stepOf,
  tensorName,
  valueText,
  withElements,
} from "./element.js";
import type { Draft } from "./explanation.js";
import { firstBadExecution, spoilingWrite } from "./history.js";
import { actorText, formulaText, startText } from "./phrases.js";
import { spoiledBy } from "./probing.js";
import { findMember, type Group, handedOn, isUpdate, memberOf, membersOf, type Sources, sourcesOf } from "./sources.js";
import { DeadEnd, type ReplayCache } from "./replay-cache.js";

const MAX_HOPS = 50_000;
/** After so many rounds of a loop, the chain skips to the round in which the element went bad. */
const ROUNDS_FOLLOWED = 100;
const ZEROS_KEPT = 6;

export interface Hop {
  readonly made: Made;
  readonly sources?: Sources;
}

/** The way from a bad element back to the op that was given none. */
export interface Chain {
  /** All but the origin's own. */
  readonly steps: Draft[];
  /** The op nearest the origin that turned Inf into NaN. */
  meeting?: Hop;
  /** The zeros that the element met, nearest the origin first. Absent until a step has been taken. */
  zeros?: Element[];
  origin?: Hop;
}

interface Link {
  readonly from: Element;
  readonly sentence: string;
  readonly makesNan?: boolean;
}

/** Fills `chain` in as it goes, so that what was found outlasts a `DeadEnd`. */
export async function followBad(start: Element, cache: ReplayCache, chain: Chain): Promise<void> {
  const rounds = new Map<GraphNode, number>();
  for (let element = start, hops = 0; hops < MAX_HOPS; hops++) {
    await cache.yieldIfDue();
    const made = await madeOf(element, cache);
    if (!made)
      throw new DeadEnd(
        cache.backend.changes?.hasChanges ? "That value was set by hand." : "Its source was not recorded.",
      );
    const { node, isStored } = made.producer;
    rounds.set(node, (rounds.get(node) ?? 0) + 1);
    let link = isStored ? await linkToWriter(made, cache) : undefined;
    if (!isStored && (rounds.get(node) ?? 0) > ROUNDS_FOLLOWED) {
      rounds.clear();
      link = await linkAcrossRounds(made, cache);
    }
    const sources = link || startText(made) ? undefined : await sourcesOf(made, cache);
    if (!link && !startText(made)) link = sources ? linkAmong(made, sources) : await linkWithoutRule(made, cache);
    if (!link) return void (chain.origin = { made, sources });
    if (link.makesNan) chain.meeting = { made, sources };
    const zeros = sources?.form === "formula" ? membersOf(sources).filter(isZero) : [];
    chain.zeros = [...zeros, ...(chain.zeros ?? [])].slice(0, ZEROS_KEPT);
    const isMinor = chain.steps.length > 0 && !link.makesNan && !isStored;
    chain.steps.push(stepOf(made, link.sentence, isMinor));
    element = link.from;
  }
  throw new DeadEnd("The chain goes further back than `why` follows it.");
}

async function sameElementAt(producer: Producer, { position, value }: Made, cache: ReplayCache): Promise<Element> {
  const held = await heldAt(producer, cache);
  const element = elementOf(held, position);
  return element.position !== undefined && isBadElement(element) ? element : badElementOf(held, value);
}

async function linkToWriter(made: Made, cache: ReplayCache): Promise<Link | undefined> {
  const write = cache.hasEarlierRuns && made.producer.run > INIT_RUN ? await spoilingWrite(made, cache) : undefined;
  if (!write) return undefined;
  const sentence = `${claimOf(made)}, and has been bad since ${nodeLabel(write.node)} wrote it in ${runLabel(write.run)}.`;
  return { from: await sameElementAt(write, made, cache), sentence };
}

async function linkAcrossRounds(made: Made, cache: ReplayCache): Promise<Link | undefined> {
  const first = await firstBadExecution(made, cache);
  return (
    first && { from: await sameElementAt(first, made, cache), sentence: `${claimOf(made)}, as in the rounds before.` }
  );
}

function passedOn(made: Made, from: Element): Link {
  const source = from.producer ? nameOf(from) : "an input";
  return {
    from,
    sentence: `${claimOf(made)} because ${actorText(made)} got ${valueText(from)} from ${source}.`,
    makesNan: Number.isNaN(made.value) && from.value !== undefined && !Number.isNaN(from.value),
  };
}

/** An optimizer's moments do not depend on the weights that it updates with them. */
function relevantGroups({ producer }: Made, { groups }: Sources): readonly Group[] {
  return isUpdate(producer.node.op) && producer.list === "writes" && producer.slot > 0 ? groups.slice(1) : groups;
}

/** Of several bad operands, the one that went bad first is nearest the culprit. */
function firstBadMember(groups: readonly Group[], test: (value: number) => boolean): [Group, number] | undefined {
  return groups
    .map((group): [Group, number] => [group, findMember(group, test)])
    .filter(([, index]) => index >= 0)
    .sort(([a], [b]) => (a.held.producer?.index ?? Infinity) - (b.held.producer?.index ?? Infinity))[0];
}

function linkAmong(made: Made, sources: Sources): Link | undefined {
  const groups = relevantGroups(made, sources);
  if (sources.form === "copy") {
    const from = memberOf(groups[0]);
    const sentence = `${claimOf(made)}, a copy of ${nameOf(from)}.`;
    return { from, sentence };
  }
  const nan = Number.isNaN(made.value) && firstBadMember(groups, Number.isNaN);
  if (nan) return passedOn(made, memberOf(...nan));
  if (sources.form === "row") return linkInRow(made, groups);
  const inf =
    firstBadMember(groups, (value) => value === made.value && sources.form === "reduction") ??
    firstBadMember(groups, (value) => !Number.isFinite(value));
  if (!inf) return undefined;
  if (!Number.isNaN(made.value)) return passedOn(made, memberOf(...inf));

  const met = (what: string, from: Element): Link => ({
    from,
    sentence: `${claimOf(made)} because ${actorText(made)} ${what}.`,
    makesNan: true,
  });
  if (sources.form === "formula") {
    const verb = groups.length > 1 && !formulaText(made, sources).endsWith(")") ? "met" : "computed";
    return met(`${verb} ${formulaText(made, sources)}`, memberOf(...inf));
  }
  if (sources.form === "products") {
    const [left, right] = groups;
    const term = findMember(left, (value, index) => Number.isNaN(value * (memberOf(right, index).value as number)));
    if (term >= 0) {
      const [a, b] = [memberOf(left, term), memberOf(right, term)];
      return met(`met ${valueText(a)} × ${valueText(b)}, in ${nameOf(a)} × ${nameOf(b)}`, a.value === 0 ? b : a);
    }
  }
  const isSum = sources.form === "products" || /Sum|Mean|Avg|BiasAddGrad/.test(made.producer.node.op);
  return isSum ? met("added Inf and -Inf", memberOf(...inf)) : passedOn(made, memberOf(...inf));
}

export function isAllMasked(logits: Group): boolean {
  return findMember(logits, (logit) => logit !== -Infinity) < 0;
}

function linkInRow(made: Made, groups: readonly Group[]): Link | undefined {
  const [logits, labels] = groups;
  if (isAllMasked(logits)) {
    const sentence = `${claimOf(made)} because every logit in its row is -Inf.`;
    return { from: memberOf(logits), sentence, makesNan: Number.isNaN(made.value) };
  }
  const isPerLogit = made.tensor instanceof Tensor && made.tensor.size === logits.tensor.size;
  const index = findMember(logits, (logit) => logit === Infinity);
  // A softmax turns -Inf into 0. Only the element's own logit, or in a loss the label's, stays infinite.
  const own = findMember(logits, (logit, at) => {
    const counts = isPerLogit
      ? logits.positions[at] === made.position
      : !labels || (memberOf(labels, at).value === 0) === Number.isNaN(made.value);
    return logit === -Infinity && counts;
  });
  if (index >= 0 || own >= 0) return passedOn(made, memberOf(logits, index >= 0 ? index : own));
  const label = labels && firstBadMember([labels], (value) => !Number.isFinite(value));
  return label && passedOn(made, memberOf(...label));
}

async function linkWithoutRule(made: Made, cache: ReplayCache): Promise<Link | undefined> {
  const { op, tensor: output, position, producer } = made;
  const handed = handedOn(made);
  const candidates = handed ? [handed] : op.operands;
  if (!candidates.some(({ value }) => isBad(value))) {
    const isAlike = ({ value }: Held): boolean => Boolean(badCountsOf(value)?.nan) === Number.isNaN(made.value);
    const suspect = op.upstream?.find(isAlike) ?? op.upstream?.[0];
    if (suspect?.producer) {
      const from = badElementOf(await withElements(suspect), made.value);
      // A script has matched what was fed with what was made, by their elements.
      if (op.event.isFed)
        return { from, sentence: `${claimOf(made)}, in data that was made from ${tensorName(suspect.producer)}.` };
      return {
        from,
        sentence: `${claimOf(made)}, perhaps from ${tensorName(suspect.producer)}: the ops between were not recorded.`,
      };
    }
    const passesOn = handed !== undefined || FLOW_ROLES.has(producer.node.op);
    const readsContainer = traitsOf(producer.node.op).container !== undefined;
    if (passesOn || readsContainer)
      throw new DeadEnd(`${claimOf(made)}, but where ${producer.node.op} got that from was not recorded.`);
    return undefined;
  }
  const operands = await Promise.all(candidates.map(withElements));
  const inputs = operands.map(({ value }) => value);
  if (!handed && output instanceof Tensor && position !== undefined && inputs.every((it) => it instanceof Tensor)) {
    const found = await spoiledBy({ node: producer.node, inputs, output, position, slot: producer.slot }, cache);
    if (found === "none") return undefined;
    if (found) return passedOn(made, elementOf(operands[found.slot], found.position));
  }

  const bad = operands.filter(({ value }) => isBad(value));
  const held = (Number.isNaN(made.value) && bad.find(({ value }) => badCountsOf(value)?.nan)) || bad[0];
  const from = alignedElement(made, held) ?? badElementOf(held, made.value);
  const isExact =
    (isElementwise(producer.node.op) || isUpdate(producer.node.op)) && alignedElement(made, held) !== undefined;
  if (from.position === undefined || isExact) return passedOn(made, from);
  // Nothing shows that this very element of the input is the one, so the sentence names none.
  const input = held.producer ? `its input ${tensorName(held.producer)}` : "an input";
  return { ...passedOn(made, from), sentence: `${claimOf(made)}, and ${input} holds ${valueText(from)}.` };
}

function alignedElement({ tensor, position }: Made, held: Held): Element | undefined {
  const isAligned =
    tensor instanceof Tensor && held.value instanceof Tensor && sameShape(tensor.shape, held.value.shape);
  const element = isAligned ? elementOf(held, position) : undefined;
  return element && isBadElement(element) ? element : undefined;
}
