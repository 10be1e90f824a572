import { actorName } from "../../graph/graph.js";
import { isGradientNode } from "../../gradients/forward.js";
import { hasFlag } from "../../graph/ops/op-traits.js";
import { Tensor } from "../../tensor/tensor.js";
import { type Op, sameProducer } from "../producers.js";
import { elementOf, isConstant, nameOf, tensorName, valueText } from "../element.js";
import type { ReplayCache } from "../replay-cache.js";
import { BELOW_ZERO, type Case, computing, culpritName, DIVIDING, makerOf, opOf, type Rule } from "./case.js";

export function isSquare(op: Op | undefined): op is Op {
  const [a, b] = op?.operands ?? [];
  if (opOf(op) === "Pow") return elementOf(b, undefined).value === 2;
  return /^Square(dDifference)?$/.test(opOf(op)) || (opOf(op) === "Mul" && sameProducer(a.producer, b.producer));
}

/** The op that squares the terms, if this one is a sum or a mean of squares. */
async function squaresIn(op: Op | undefined, cache: ReplayCache): Promise<Op | undefined> {
  const terms = op && /^(Sum|Mean)$/.test(opOf(op)) ? await makerOf(op.operands[0], cache) : undefined;
  return isSquare(terms) ? terms : undefined;
}

/** Whether the zero is a length or a standard deviation, or a multiple of one, by how it is computed. */
async function zeroSpread(evidence: Case): Promise<"length" | "deviation" | undefined> {
  const { cache } = evidence;
  let op = computing(evidence).find((hop) => !/^(Mul|RealDiv|Div)$/.test(opOf(hop)))?.made.op;
  if (hasFlag(opOf(op), "length")) return "length";
  if (hasFlag(opOf(op), "spread")) return "deviation";
  if (op && opOf(op) === "Sqrt") op = await makerOf(op.operands[0], cache);
  const squares = await squaresIn(op, cache);
  if (!squares) return undefined;
  const difference = opOf(squares) === "SquaredDifference" ? squares : await makerOf(squares.operands[0], cache);
  const centre = /^(Sub|SquaredDifference)$/.test(opOf(difference)) && difference?.operands[1];
  return centre && opOf(await makerOf(centre, cache)) === "Mean" ? "deviation" : "length";
}

export const rootAtZero: Rule = {
  id: "root-at-zero",
  faults: ["slopeAtZero", "zeroOverZero", "divisionByZero"],
  async match(evidence) {
    const { fault, origin, trail } = evidence;
    const isOfNorm = isGradientNode(origin.made.producer.node) && trail.some((hop) => hasFlag(opOf(hop), "length"));
    if (fault?.kind !== "slopeAtZero" && !isOfNorm) return undefined;
    const spread = await zeroSpread(evidence);
    const what = spread ? { length: "a norm or distance", deviation: "a standard deviation" }[spread] : "a root";
    return {
      cause: `The gradient is taken of ${what} that is exactly 0. The value is fine, but a root has no finite slope at 0.`,
      fix: "Keep the root away from 0 with an epsilon under it, as in tf.sqrt(x + 1e-12), or use the squared quantity.",
    };
  },
};

export const normalizingZero: Rule = {
  id: "normalizing-zero",
  faults: DIVIDING,
  async match(evidence) {
    const spread = evidence.fault?.kind === "divisionByZeroOrTiny" ? undefined : await zeroSpread(evidence);
    const what = spread === "length" ? "the length of a vector" : "the spread of values that do not vary";
    const where = evidence.fault?.suspect?.producer ? `: ${nameOf(evidence.fault.suspect)}` : "";
    return (
      spread && {
        cause: `${culpritName(evidence)} divides by ${what}, and that is 0${where}.`,
        fix:
          spread === "length"
            ? "Add a small epsilon under the root, as tf.math.l2_normalize does (at least 1e-4 in float16)."
            : "Add a small epsilon to the deviation (at least 1e-4 in float16), or leave out what does not vary, such as a constant column or a single value.",
      }
    );
  },
};

export const negativeVariance: Rule = {
  id: "negative-variance",
  faults: BELOW_ZERO,
  match({ trail, origin }) {
    const source = trail.at(-1)?.made;
    if (!source || !(source.producer.isStored || isConstant(source.producer.node)) || !((source.value ?? 0) < 0))
      return false;
    const { name, op } = origin.made.producer.node;
    const isNamed = /variance|(moving|running)_var/i.test(tensorName(source.producer));
    const isOfBatchNorm = op.startsWith("FusedBatchNorm") || /(^|\/)batchnorm(_\d+)?\/Rsqrt$/.test(name);
    const isEpsilon = source.tensor instanceof Tensor && source.tensor.rank === 0;
    const fits = isNamed || (isOfBatchNorm && !isEpsilon);
    return (
      fits && {
        cause: `A stored variance is negative: ${nameOf(source)} is ${valueText(source)}.`,
        fix: "A variance cannot be negative, so check how this one was loaded, converted or updated. Restore it, or estimate it again.",
      }
    );
  },
};

export const varianceBySubtraction: Rule = {
  id: "variance-by-subtraction",
  faults: BELOW_ZERO,
  async match(evidence) {
    const { cache } = evidence;
    const hop = computing(evidence).at(-1);
    if (!hop || opOf(hop) !== "Sub") return undefined;
    const [minuend, subtrahend] = hop.made.op.operands;
    const [left, right] = [await makerOf(minuend, cache), await makerOf(subtrahend, cache)];
    const mean = isSquare(right) ? await makerOf(right.operands[0], cache) : undefined;
    const fits = opOf(left) === "Mean" && opOf(mean) === "Mean" && (await squaresIn(left, cache)) !== undefined;
    return (
      fits && {
        cause: `${actorName(hop.made.producer.node)} computes a variance as mean(x²) - mean(x)², and it came out negative.`,
        fix: "That form loses its digits to rounding. Compute mean((x - mean(x))²), as tf.nn.moments does, or clamp it with tf.maximum(variance, 0).",
      }
    );
  },
};
