import { nodeLabel } from "../../graph/graph.js";
import { formatRoughly } from "../../tensor/format.js";
import { Tensor } from "../../tensor/tensor.js";
import { dtypeOf } from "../../tensor/value.js";
import { type Hop, isAllMasked } from "./chain.js";
import { isConstant, isGradient, isInput, isZero, nameOf, subscriptOf, tensorName, valueText } from "./element.js";
import {
  type Case,
  computing,
  decayOf,
  describeSamples,
  discardingWhere,
  growthOf,
  isDescent,
  isSquare,
  learningRateOf,
  makerOf,
  opOf,
  squaresIn,
} from "./evidence.js";
import type { Cause } from "./explanation.js";
import type { FaultKind } from "./fault.js";
import { findMember, memberOf } from "./sources.js";
import { underflows } from "./trail.js";

type Verdict = string | false | undefined;

interface Rule {
  readonly id: string;
  /** The faults that it may explain. Any, if absent. */
  readonly faults?: readonly FaultKind[];
  /** The cause, in a sentence, if the evidence shows it. */
  match(evidence: Case): Verdict | Promise<Verdict>;
  readonly fix: string;
}

const AT_ZERO: FaultKind[] = ["logOfZero", "zeroOverZero", "divisionByZero", "divisionByZeroOrTiny"];
const BELOW_ZERO: FaultKind[] = ["logOfNegative", "rootOfNegative"];

function culpritName({ origin }: Case): string {
  return origin.made.birth.node.name;
}

function suspectName({ fault }: Case): string {
  return fault?.suspect?.birth ? tensorName(fault.suspect.birth) : "its operand";
}

/** Whether the origin is a logarithm, or the division by its operand that is its gradient. */
function isLogarithm({ fault, origin }: Case): boolean {
  const { node } = origin.made.birth;
  return fault?.kind === "logOfZero" || (isGradient(node) && /(^|\/)Log(_\d+)?_grad\//.test(node.name));
}

/** The op that made the zero, if the ops after it only scale it or pick it out. */
function sourceOfZero({ trail }: Case): Hop | undefined {
  return computing(trail).at(-1);
}

/** The op that was rounded to exactly 1, where the zero is `1 - p`. */
async function saturatedOp(evidence: Case): Promise<string | undefined> {
  const hop = sourceOfZero(evidence);
  const [one, p] = opOf(hop) === "Sub" ? (hop?.sources?.groups.map((group) => memberOf(group)) ?? []) : [];
  return one?.value === 1 && p?.value === 1 ? (await makerOf(p, evidence.tape))?.event.node.op : undefined;
}

async function isSoftmaxUnderflow(evidence: Case): Promise<boolean> {
  const hops = computing(evidence.trail);
  const source = hops.at(-1);
  if (!source) return false;
  if (opOf(source) === "Softmax") return source.sources ? underflows(source) : evidence.fault?.kind === "logOfZero";
  const division = hops.find((hop) => opOf(hop) === "RealDiv" || opOf(hop) === "Div");
  const total = division && (await makerOf(division.made.op.operands[1], evidence.tape));
  return opOf(source) === "Exp" && underflows(source) && total?.event.node.op === "Sum";
}

/** The sum that counts a mask's ones, if that is the zero. */
function emptyCount({ trail }: Case): Hop | undefined {
  const hops = computing(trail);
  const at = hops.findIndex((hop) => opOf(hop) !== "Cast");
  const terms = opOf(hops[at]) === "Sum" ? hops[at].sources?.groups[0] : undefined;
  if (!terms || findMember(terms, (term) => term !== 0) >= 0) return undefined;
  const all = terms.tensor.toNumbers();
  const isMask = hops
    .slice(at + 1)
    .some(({ made }) => dtypeOf(made.tensor) === "bool" || /mask|weight|valid/i.test(tensorName(made.birth)));
  const isSquares = isSquare(hops[at + 1]?.made.op);
  return all.every((term) => term === 0 || term === 1) && (isMask || (all.includes(1) && !isSquares))
    ? hops[at]
    : undefined;
}

/** Whether the zero is a length, or a standard deviation, by how it is computed. */
async function zeroSpread({ fault, tape }: Case): Promise<"length" | "deviation" | undefined> {
  let op = fault?.suspect && (await makerOf(fault.suspect, tape));
  if (op?.event.node.op === "EuclideanNorm") return "length";
  if (op?.event.node.op === "Sqrt") op = await makerOf(op.operands[0], tape);
  const squares = await squaresIn(op, tape);
  if (!squares) return undefined;
  const difference = squares.event.node.op === "SquaredDifference" ? squares : await makerOf(squares.operands[0], tape);
  const centre = /^(Sub|SquaredDifference)$/.test(difference?.event.node.op ?? "") && difference?.operands[1];
  return centre && (await makerOf(centre, tape))?.event.node.op === "Mean" ? "deviation" : "length";
}

function isMaskedRow(hop: Hop | undefined): boolean {
  return hop?.sources?.form === "row" && isAllMasked(hop.sources.groups[0]);
}

/** Whether the Inf was put there on purpose, or is a mask's large constant that float16 cannot hold. */
function isMask({ origin, fault }: Case): boolean {
  const { birth, value } = origin.made;
  const isGiven = isConstant(birth.node) || isInput(origin.made.op.event);
  return (
    value !== undefined && !Number.isNaN(value) && (isGiven || (birth.node.op === "Log" && fault?.kind === "logOfZero"))
  );
}

/** The first that fits is the cause, so the particular stand before the general. */
const RULES: readonly Rule[] = [
  {
    id: "fully-masked-row",
    async match(evidence) {
      const { meeting, trail, fault, tape } = evidence;
      const tail = "so its softmax is 0/0.";
      if (meeting && isMask(evidence)) {
        const [logit, top] =
          opOf(meeting) === "Sub" ? (meeting.sources?.groups.map((group) => memberOf(group)) ?? []) : [];
        const isShifted = logit?.value === -Infinity && (await makerOf(top, tape))?.event.node.op === "Max";
        if (isMaskedRow(meeting) || isShifted)
          return `The row of ${nameOf(meeting.made)} is masked everywhere, ${tail}`;
      }
      const [sum, exp] = computing(trail);
      const isHandMade = fault?.kind === "zeroOverZero" && opOf(sum) === "Sum" && opOf(exp) === "Exp" && exp.sources;
      if (!isHandMade || memberOf(exp.sources.groups[0]).value !== -Infinity) return undefined;
      return `The row of ${nameOf(evidence.origin.made)} is masked everywhere, ${tail}`;
    },
    fix: "Mask with a large finite number such as -1e9 (-1e4 in float16), or leave one position of each row unmasked, and zero the masked rows afterwards.",
  },
  {
    id: "mask-times-infinity",
    match: ({ origin, meeting }) =>
      isConstant(origin.made.birth.node) &&
      opOf(meeting) === "Mul" &&
      meeting?.sources?.groups.some((group) => isZero(memberOf(group))) &&
      `The ${valueText(origin.made)} written in ${origin.made.birth.node.name} is multiplied by 0, which gives NaN, not 0.`,
    fix: "Pick the masked elements with tf.where, or multiply by a large finite number such as -1e9.",
  },
  {
    id: "bad-data",
    match({ origin: { made } }) {
      const at = subscriptOf(made) && ` at ${subscriptOf(made)}`;
      return (
        isInput(made.op.event) &&
        `The data is bad before the model sees it: ${made.birth.node.name} has ${valueText(made)}${at}.`
      );
    },
    fix: "Drop or fill in the missing and infinite values where the data is loaded; np.isfinite finds them.",
  },
  {
    id: "bad-stored-value",
    match: ({ origin: { made }, tape }) =>
      ((made.birth.isStored && (tape.hasEarlierRuns || made.birth.run <= 0)) ||
        /^Restore/.test(made.birth.node.op) ||
        (isConstant(made.birth.node) && Number.isNaN(made.value))) &&
      `${tensorName(made.birth)} already held ${valueText(made)} before any op was seen to compute it.`,
    fix: "Go back to weights from before they went bad, and debug the program that saved these.",
  },
  {
    id: "where-gradient",
    async match(evidence) {
      const where = evidence.fault && (await discardingWhere(evidence));
      if (!where) return undefined;
      return `${nodeLabel(where)} leaves this element out going forward, but the gradient of the branch that it did not take is still computed, and 0 × ${valueText(evidence.origin.made)} is NaN.`;
    },
    fix: "Make the branch's input safe as well, with a second where: tf.where(ok, f(tf.where(ok, x, 1.0)), other).",
  },
  {
    id: "log-of-softmax",
    faults: AT_ZERO,
    async match(evidence) {
      if (!isLogarithm(evidence) || !(await isSoftmaxUnderflow(evidence))) return undefined;
      const isSeen = sourceOfZero(evidence)?.sources !== undefined;
      return `The logarithm is taken of a softmax, in which a probability ${isSeen ? "underflowed to" : "is"} 0.`;
    },
    fix: "Work from the logits: use tf.nn.log_softmax, or tf.nn.softmax_cross_entropy_with_logits (from_logits=True in Keras).",
  },
  {
    id: "log-of-sigmoid",
    faults: AT_ZERO,
    async match(evidence) {
      if (!isLogarithm(evidence)) return undefined;
      if (opOf(sourceOfZero(evidence)) === "Sigmoid")
        return "The logarithm is taken of a sigmoid, which underflowed to 0.";
      return (
        (await saturatedOp(evidence)) === "Sigmoid" &&
        "The logarithm is taken of 1 minus a sigmoid, which was rounded to 1."
      );
    },
    fix: "Work from the logits: use tf.math.log_sigmoid, or tf.nn.sigmoid_cross_entropy_with_logits (from_logits=True in Keras).",
  },
  {
    id: "root-at-zero",
    faults: ["slopeAtZero", "zeroOverZero", "divisionByZero"],
    async match(evidence) {
      const { fault, origin, tape } = evidence;
      const maker = fault?.suspect && (await makerOf(fault.suspect, tape))?.event.node;
      const isOfNorm = isGradient(origin.made.birth.node) && maker?.op === "EuclideanNorm";
      if (fault?.kind !== "slopeAtZero" && !isOfNorm) return undefined;
      const spread = await zeroSpread(evidence);
      const what = spread ? { length: "a norm or distance", deviation: "a standard deviation" }[spread] : "a root";
      return `The gradient is taken of ${what} that is exactly 0. The value is fine, but its slope there is infinite.`;
    },
    fix: "Keep the root away from 0, as in tf.sqrt(x + 1e-12), or use the squared quantity.",
  },
  {
    id: "empty-mask",
    faults: [...AT_ZERO, "emptyMean"],
    match(evidence) {
      if (evidence.fault?.kind === "emptyMean")
        return `${culpritName(evidence)} is the mean of an empty tensor, which is 0/0.`;
      const count = evidence.fault?.kind === "logOfZero" ? undefined : emptyCount(evidence);
      return (
        count &&
        `The mask keeps nothing there, so its count ${nameOf(count.made)} is 0, and ${culpritName(evidence)} divides by that.`
      );
    },
    fix: "Divide the sum by tf.maximum(count, 1), or with tf.math.divide_no_nan, or drop the examples that are fully masked.",
  },
  {
    id: "normalizing-zero",
    faults: ["zeroOverZero", "divisionByZero", "divisionByZeroOrTiny"],
    async match(evidence) {
      const spread = evidence.fault?.kind === "divisionByZeroOrTiny" ? undefined : await zeroSpread(evidence);
      const what =
        spread === "length"
          ? "the length of a vector that is 0"
          : "the spread of values that are all equal, which is 0";
      return spread && `${culpritName(evidence)} divides by ${what}.`;
    },
    fix: "Add a small epsilon under the root, as tf.math.l2_normalize does (at least 1e-4 in float16).",
  },
  {
    id: "negative-variance",
    faults: BELOW_ZERO,
    match(evidence) {
      const source = evidence.trail.at(-1)?.made;
      if (!source || !(source.birth.isStored || isConstant(source.birth.node))) return undefined;
      const { name, op } = evidence.origin.made.birth.node;
      const isNamed = /variance|(moving|running)_var/i.test(tensorName(source.birth));
      const isOfBatchNorm = op.startsWith("FusedBatchNorm") || /(^|\/)batchnorm(_\d+)?\/Rsqrt$/.test(name);
      const isEpsilon = source.tensor instanceof Tensor && source.tensor.rank === 0;
      return (
        (isNamed || (isOfBatchNorm && !isEpsilon)) &&
        (source.value ?? 0) < 0 &&
        `A stored variance is negative: ${nameOf(source)} is ${valueText(source)}.`
      );
    },
    fix: "No training step makes a variance negative, so check how these weights were loaded, converted or edited. Restore them, or estimate the statistics again.",
  },
  {
    id: "variance-by-subtraction",
    faults: BELOW_ZERO,
    async match({ trail, tape }) {
      const hop = computing(trail).at(-1);
      if (!hop || opOf(hop) !== "Sub") return undefined;
      const [left, right] = [
        await makerOf(hop.made.op.operands[0], tape),
        await makerOf(hop.made.op.operands[1], tape),
      ];
      const mean = right && isSquare(right) ? await makerOf(right.operands[0], tape) : undefined;
      const fits = left?.event.node.op === "Mean" && mean?.event.node.op === "Mean" && (await squaresIn(left, tape));
      return (
        !!fits && `The variance ${hop.made.birth.node.name} is computed as mean(x²) - mean(x)², and came out negative.`
      );
    },
    fix: "That form loses its digits to rounding. Compute mean((x - mean(x))²), as tf.nn.moments does, or clamp it with tf.maximum(variance, 0).",
  },
  {
    id: "diverging-training",
    faults: ["overflow"],
    async match(evidence) {
      const growth = await growthOf(evidence);
      if (!growth?.writer || !isDescent(growth.writer, evidence.tape)) return undefined;
      // Steps that are too long land on the far side of the minimum. Growth in one direction has another cause.
      const flips = growth.samples.slice(1).filter(({ hasFlipped }) => hasFlipped).length;
      if (flips < 2 || 2 * flips < growth.samples.length - 1) return undefined;
      const rate = learningRateOf(growth.writer);
      const sizes = describeSamples(growth, ({ magnitude }) => magnitude);
      return `Training diverges: the learning rate${rate === undefined ? "" : ` (${formatRoughly(rate)})`} is too high for this data, so the updates overshoot. ${tensorName(growth.hop.made.birth)} keeps changing sign, and its largest magnitude was ${sizes}.`;
    },
    fix: "Lower the learning rate, scale the inputs to about unit size, or clip the gradients.",
  },
  {
    id: "exp-overflow",
    faults: ["overflow"],
    match(evidence) {
      const { origin, fault } = evidence;
      const limit = EXP_LIMITS.get(dtypeOf(origin.made.tensor) ?? "");
      if (!/^(Exp|Expm1)$/.test(opOf(origin) ?? "")) return undefined;
      const given = fault?.suspect?.value === undefined ? "" : `, and is given ${valueText(fault.suspect)}`;
      return `The exponential overflows${limit ? `: in ${dtypeOf(origin.made.tensor)} it takes at most ${limit}${given}` : ""}.`;
    },
    fix: "Use tf.nn.softmax, tf.reduce_logsumexp or tf.nn.softplus, which cannot overflow, or subtract the largest value or clip before tf.exp.",
  },
  {
    id: "float16-overflow",
    faults: ["overflow"],
    async match(evidence) {
      if (dtypeOf(evidence.origin.made.tensor) !== "float16") return undefined;
      const growth = await growthOf(evidence);
      const sizes = growth && describeSamples(growth, ({ magnitude }) => magnitude);
      const note = growth
        ? ` Behind it, ${tensorName(growth.hop.made.birth)} grows: its largest magnitude was ${sizes}.`
        : "";
      return `The result of ${culpritName(evidence)} is too large for float16, which ends at 65504.${note}`;
    },
    fix: "Compute this step in float32 (cast before it, not after) or in bfloat16, or scale the values down first.",
  },
  {
    id: "unbounded-growth",
    faults: ["overflow"],
    async match(evidence) {
      const growth = await growthOf(evidence);
      const sizes = growth && describeSamples(growth, ({ magnitude }) => magnitude);
      return growth && `${tensorName(growth.hop.made.birth)} keeps growing: its largest magnitude was ${sizes}.`;
    },
    fix: "Check the sign and the size of each step that updates it, or clip or normalize it.",
  },
  {
    id: "decayed-to-zero",
    faults: [...AT_ZERO, ...BELOW_ZERO],
    async match(evidence) {
      const decay = await decayOf(evidence);
      if (!decay) return undefined;
      const kind = evidence.fault?.kind ?? "";
      const use = kind.startsWith("log")
        ? "takes a logarithm"
        : kind.startsWith("root")
          ? "takes a root"
          : "divides by it";
      const end = isZero(decay.hop.made) ? "to 0" : "below 0";
      return `${nameOf(decay.hop.made)} fell ${end} (${describeSamples(decay, ({ value }) => value)}), and ${culpritName(evidence)} ${use}.`;
    },
    fix: "Give it a floor above 0, as in tf.maximum(x, 1e-6), or stop or shorten the steps before it gets there.",
  },
  {
    id: "zero-over-zero",
    faults: ["zeroOverZero"],
    match: (evidence) => `${culpritName(evidence)} divides 0 by 0; its divisor is ${suspectName(evidence)}.`,
    fix: "Use tf.math.divide_no_nan, or add a small epsilon to the divisor.",
  },
  {
    id: "division-by-zero",
    faults: ["divisionByZero", "divisionByZeroOrTiny"],
    match: (evidence) =>
      `${culpritName(evidence)} divides by ${suspectName(evidence)}, which holds ${evidence.fault?.kind === "divisionByZero" ? "0" : "0 or nearly 0"}.`,
    fix: "Keep the divisor away from 0 with a small epsilon or tf.maximum, or use tf.math.divide_no_nan.",
  },
  {
    id: "log-of-zero",
    faults: ["logOfZero"],
    match: (evidence) => `${culpritName(evidence)} takes the logarithm of a 0 in ${suspectName(evidence)}.`,
    fix: "Keep the operand above 0, as in tf.math.log(x + 1e-7). For counts, use tf.math.log1p; for x × log(y), tf.math.xlogy.",
  },
  {
    id: "log-of-negative",
    faults: ["logOfNegative"],
    match: (evidence) =>
      `${culpritName(evidence)} takes the logarithm of a negative number in ${suspectName(evidence)}.`,
    fix: "If it should never be negative, mend what makes it so. Otherwise clamp it, as in tf.math.log(tf.maximum(x, 1e-7)).",
  },
  {
    id: "root-of-negative",
    faults: ["rootOfNegative"],
    match: (evidence) =>
      `${culpritName(evidence)} takes ${opOf(evidence.origin) === "Pow" ? "a fractional power" : "the square root"} of a negative number in ${suspectName(evidence)}.`,
    fix: "If it should never be negative, mend what makes it so. Otherwise clamp it first, as in tf.maximum(x, 1e-12).",
  },
  {
    id: "outside-domain",
    faults: ["outOfDomain"],
    match: (evidence) => `${opOf(evidence.origin)} has no finite value at a number in ${suspectName(evidence)}.`,
    fix: "Clip the operand to just inside the function's domain with tf.clip_by_value.",
  },
];

const EXP_LIMITS = new Map(Object.entries({ float16: 11.09, bfloat16: 88.7, float32: 88.72, float64: 709.78 }));

export async function causeOf(evidence: Case): Promise<Cause | undefined> {
  for (const { id, faults, match, fix } of RULES) {
    if (faults && !(evidence.fault && faults.includes(evidence.fault.kind))) continue;
    const cause = await match(evidence);
    if (cause) return { id, cause, fix };
  }
  return undefined;
}
