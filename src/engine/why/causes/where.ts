import { isGradientNode } from "../../gradients/forward.js";
import { isSelect } from "../../graph/ops/op-traits.js";
import { type GraphNode, nodeLabel } from "../../graph/graph.js";
import { sameShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Producer } from "../producer.js";
import { type Held, sameProducer } from "../producers.js";
import {
  type Element,
  elementOf,
  isBadElement,
  isConstant,
  isInput,
  isZero,
  type Made,
  valueText,
  withElements,
} from "../element.js";
import { conditionPosition } from "../sources.js";
import type { ReplayCache } from "../replay-cache.js";
import { followFinite } from "../trail.js";
import { type Case, operandsOf, opOf, type Rule } from "./case.js";

const MAX_ANCESTORS = 200;
const MAX_ZEROS_TRACED = 16;

async function descendsFrom(
  held: Held,
  ancestors: readonly (Producer | undefined)[],
  cache: ReplayCache,
): Promise<boolean> {
  const earliest = Math.min(...ancestors.map((producer) => producer?.index ?? Infinity));
  const [queue, seen] = [[held.producer], new Set<number>()];
  for (const producer of queue) {
    if (ancestors.some((ancestor) => sameProducer(ancestor, producer))) return true;
    if (!producer || producer.index <= earliest || seen.has(producer.index) || seen.size > MAX_ANCESTORS) continue;
    seen.add(producer.index);
    queue.push(...(await cache.opAt(producer)).operands.map((operand) => operand.producer));
  }
  return false;
}

/** The zeros that a bad element is multiplied by further on in the run, for as long as its tensor keeps its shape. */
async function zerosAhead({ producer, tensor, position }: Made, cache: ReplayCache): Promise<Element[]> {
  if (!(tensor instanceof Tensor)) return [];
  const zeros: Element[] = [];
  const spoiled = new Set([producer.index]);
  const isAligned = ({ value }: Held): boolean => value instanceof Tensor && sameShape(value.shape, tensor.shape);
  for (const op of cache.heldOps(producer.run)) {
    const { event, operands, results } = op;
    if (zeros.length >= MAX_ZEROS_TRACED) break;
    if (results.length === 0 || !operands.some((held) => held.producer && spoiled.has(held.producer.index))) continue;
    await cache.yieldIfDue();
    const result = await withElements(results[0]);
    if (!isAligned(result) || !isBadElement(elementOf(result, position))) continue;
    spoiled.add(event.index);
    if (!/^(Mul|RealDiv|Div|\w+Grad)$/.test(opOf(op))) continue;
    const aligned = (await Promise.all(operands.map(withElements))).filter(isAligned);
    zeros.push(...aligned.map((held) => elementOf(held, position)).filter(isZero));
  }
  return zeros;
}

/**
 * The `where` of which this Select is the gradient, if it threw away a value that came from the origin or its operands.
 * The two have the same condition.
 */
async function forwardWhere(select: Made, { origin, meeting, cache }: Case): Promise<GraphNode | undefined> {
  const { producer, op, tensor, position } = select;
  const { value: condition, producer: conditionProducer } = await withElements(op.operands[0]);
  if (!(tensor instanceof Tensor && condition instanceof Tensor) || position === undefined) return undefined;
  const discarded = condition.numbers[conditionPosition(producer.node.op, condition, tensor, position)] ? 2 : 1;
  const ancestors = [origin.made, ...origin.made.op.operands, ...operandsOf(meeting).filter(isBadElement)]
    .map((it) => it.producer)
    .filter((it) => !isConstant(it?.node));
  const twins = cache
    .heldOps(producer.run)
    .filter(({ event }) => event.index < producer.index && isSelect(event.node.op) && !isGradientNode(event.node))
    .filter(
      ({ operands }) =>
        operands[0].value === op.operands[0].value || sameProducer(operands[0].producer, conditionProducer),
    );
  for (const twin of twins) if (await descendsFrom(twin.operands[discarded], ancestors, cache)) return twin.event.node;
  // The gradients of Maximum and the like have a Select too, but they compute its condition themselves.
  return twins.length === 0 &&
    isGradientNode(producer.node) &&
    !(conditionProducer && isGradientNode(conditionProducer.node))
    ? producer.node
    : undefined;
}

/** Looks for a gradient's Select among the sources of the zeros that the bad element meets. */
async function discardingWhere(evidence: Case): Promise<GraphNode | undefined> {
  const { origin, cache } = evidence;
  const zeros = [...(evidence.zeros ?? (await zerosAhead(origin.made, cache))), ...operandsOf(origin).filter(isZero)];
  for (let at = 0; at < Math.min(zeros.length, MAX_ZEROS_TRACED); at++) {
    const trail = await followFinite(zeros[at], "zero", cache);
    for (const [index, hop] of trail.entries()) {
      const where = isSelect(opOf(hop)) ? await forwardWhere(hop.made, evidence) : undefined;
      if (where) return where;
      // A trail takes one of the zeros of a product, and the gradient may be the other.
      const taken = trail[index + 1]?.made.producer;
      if (opOf(hop) === "Mul")
        zeros.push(...operandsOf(hop).filter((it) => isZero(it) && !sameProducer(it.producer, taken)));
    }
  }
  return undefined;
}

export const whereGradient: Rule = {
  id: "where-gradient",
  async match(evidence) {
    const { made } = evidence.origin;
    const where = made.position === undefined ? undefined : await discardingWhere(evidence);
    const what = isInput(made.op.event) ? `the ${valueText(made)} in the data` : "this element";
    const isMask = isConstant(made.producer.node);
    return (
      where && {
        cause: `${nodeLabel(where)} leaves ${isMask ? `what comes of the mask's ${valueText(made)}` : what} out going forward, but the gradient of the branch that it did not take is still computed. That is not finite there, and multiplying it by 0 gives NaN.`,
        fix:
          isMask || isInput(made.op.event)
            ? `Replace the ${valueText(made)} before any arithmetic is done on it, as in x = tf.where(ok, x, 0.0), and keep the where that masks the result.`
            : "Make the branch's input safe as well, with a second where: tf.where(ok, f(tf.where(ok, x, 1.0)), other).",
      }
    );
  },
};
