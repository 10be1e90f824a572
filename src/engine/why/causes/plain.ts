import { hasFlag, traitsOf } from "../../graph/ops/op-traits.js";
import { Tensor } from "../../tensor/tensor.js";
import { badCountsOf, dtypeOf } from "../../tensor/value.js";
import { describeDomain } from "../domains.js";
import { isConstant, isInput, type Made, subscriptOf, tensorName, valueText } from "../element.js";
import { lacksEpsilon } from "../fault.js";
import { limitText } from "../phrases.js";
import { membersOf } from "../sources.js";
import { followFinite, underflows } from "../trail.js";
import { type Case, computing, culpritName, type Finding, fromSuspect, operandsOf, opOf, type Rule } from "./case.js";

// The causes that the origin shows by itself.

/** The largest operand whose exponential each type holds. */
const EXP_LIMITS = new Map(Object.entries({ float16: 11.09, bfloat16: 88.7, float32: 88.72, float64: 709.78 }));

/** The fix for a script that guards the operand already, with a bound or an epsilon that is not enough. */
function betterGuard(evidence: Case): string | undefined {
  const [hop] = computing(evidence);
  const constants = operandsOf(hop).filter(({ producer, tensor }) =>
    producer ? isConstant(producer.node) : "size" in tensor && tensor.size === 1,
  );
  const isBound = hasFlag(opOf(hop), "bounds") && constants.some(({ value }) => value === hop.made.value);
  if (isBound)
    return `The operand is clipped already, but to ${valueText(hop.made)}, where ${opOf(evidence.origin)} is not finite either. Move that bound further in.`;
  const isEpsilon = traitsOf(opOf(hop)).sign === "+" && constants.some(({ value = 0 }) => value > 0 && value < 0.01);
  return isEpsilon && (hop.made.value ?? 0) < 0
    ? "The epsilon that is added does not make up for a negative number. Mend what makes it negative, or clamp it first with tf.maximum."
    : undefined;
}

/** Where the zero at fault is a number too small for its type, an epsilon would only hide that. */
async function underflowOf(evidence: Case, verb: string): Promise<Finding | undefined> {
  const { origin, fault, cache } = evidence;
  const source = evidence.trail.at(-1);
  if (!source || !underflows(source)) return undefined;
  const dividend = fault?.kind === "zeroOverZero" ? operandsOf(origin)[0] : undefined;
  const other = dividend && (await followFinite(dividend, "zero", cache)).at(-1);
  const names = new Set(
    [...(other && underflows(other) ? [other] : []), source].map(({ made }) => tensorName(made.producer)),
  );
  return {
    cause: `${culpritName(evidence)} ${verb}, which is not truly 0: ${[...names].join(" and ")} underflowed ${dtypeOf(source.made.tensor)}.`,
    fix: "Work in logarithms: add and subtract them in place of products and quotients, and sum with tf.reduce_logsumexp. An epsilon would hide the NaN, and leave no gradient.",
  };
}

function whereItIs(made: Made): string {
  const { node, slot } = made.producer;
  const receiver = node.words?.outputs[slot] === undefined ? node.words?.actor : undefined;
  const what = `${valueText(made)}${subscriptOf(made) && ` at ${subscriptOf(made)}`}`;
  return receiver ? `${receiver} is given ${what}` : `there is ${what} in ${tensorName(made.producer)}`;
}

export const badData: Rule = {
  id: "bad-data",
  match({ origin: { made } }) {
    const isData = isInput(made.op.event);
    const rows = made.tensor instanceof Tensor && made.tensor.rank === 2 ? made.tensor.shape[0] : 0;
    const isWholeColumn = rows >= 4 && isNanInEveryRow(made.tensor as Tensor, made.position ?? 0);
    return (
      isData && {
        cause: `The data is bad before the model sees it: ${whereItIs(made)}${isWholeColumn ? ", and in that column of every other row of the batch" : ""}.`,
        fix: isWholeColumn
          ? "Drop that column or mend what computes it. Dividing a constant column by its deviation does this."
          : "Drop or fill in the missing and infinite values where the data is loaded; np.isfinite finds them.",
      }
    );
  },
};

function isNanInEveryRow(batch: Tensor, position: number): boolean {
  const [rows, width] = batch.shape;
  if ((badCountsOf(batch)?.nan ?? 0) < rows) return false;
  return Array.from({ length: rows }, (_, row) => batch.data[row * width + (position % width)]).every(Number.isNaN);
}

export const badStoredValue: Rule = {
  id: "bad-stored-value",
  match({ origin: { made }, cache }) {
    const { isStored, node, run } = made.producer;
    const isRestored = hasFlag(node.op, "restores");
    const prefix = isRestored ? made.op.operands[0]?.value : undefined;
    const loading = isRestored || isInput(made.op.event) ? cache.backend.scriptData?.checkpoint : undefined;
    const file = loading ?? (prefix instanceof Tensor ? prefix.strings[0] : undefined);
    if (file || isRestored)
      return {
        cause: `The weights that are loaded from ${file ?? "the checkpoint"} already hold ${valueText(made)}.`,
        fix: "The run that saved them had gone bad. Load earlier ones, and debug that run.",
      };
    const fix =
      "Check the weights or data that it was made from. If they were saved by a run that went bad, go back to earlier ones.";
    if (made.op.event.isLoaded)
      return { cause: `The value is bad already when it is loaded into the variable: ${whereItIs(made)}.`, fix };
    const wasNeverWritten = isStored && !made.op.upstream?.length && (cache.hasEarlierRuns || run <= 0);
    return (
      (wasNeverWritten || (isConstant(node) && !made.op.event.isFed && Number.isNaN(made.value))) && {
        cause: `${tensorName(made.producer)} already held ${valueText(made)} before any op was seen to compute it.`,
        fix,
      }
    );
  },
};

export const vanishedEpsilon: Rule = {
  id: "zero-epsilon",
  match(evidence) {
    const { made, sources } = evidence.origin;
    const isHalf = dtypeOf(made.tensor) === "float16";
    return (
      sources &&
      lacksEpsilon(made, membersOf(sources)) && {
        cause: `The epsilon of ${culpritName(evidence)} is 0${isHalf ? ", as any below 3e-8 is in float16," : ","} so it divides by 0 where the gradient is tiny.`,
        fix: isHalf
          ? "Keep the variables in float32, or give the optimizer an epsilon of at least 1e-4."
          : "Give the optimizer an epsilon above 0, such as 1e-7.",
      }
    );
  },
};

export const expOverflow: Rule = {
  id: "exp-overflow",
  faults: ["overflow"],
  match(evidence) {
    const { origin } = evidence;
    const [dtype = "", [operand]] = [dtypeOf(origin.made.tensor), operandsOf(origin)];
    const limit = EXP_LIMITS.has(dtype) ? `: in ${dtype} it takes at most ${EXP_LIMITS.get(dtype)}` : "";
    const given = operand ? `, and is given ${valueText(operand)}` : "";
    return (
      traitsOf(opOf(origin)).fault === "exponential" && {
        cause: `The exponential ${culpritName(evidence)} overflows${limit}${given}.`,
        fix:
          betterGuard(evidence) ??
          "Use tf.nn.softmax, tf.reduce_logsumexp or tf.nn.softplus, which do not overflow, or subtract the largest value or clip before tf.exp.",
      }
    );
  },
};

/** A rule whose fix is the usual one, unless the script's own guard or an underflow calls for another. */
function plainRule(id: string, faults: Rule["faults"], verbOf: (evidence: Case) => string, fix: string): Rule {
  return {
    id,
    faults,
    match: async (evidence) =>
      (await underflowOf(evidence, verbOf(evidence))) ?? {
        cause: `${culpritName(evidence)} ${verbOf(evidence)}.`,
        fix: betterGuard(evidence) ?? fix,
      },
  };
}

export const PLAIN_RULES: readonly Rule[] = [
  plainRule(
    "zero-over-zero",
    ["zeroOverZero"],
    (evidence) => `divides 0 by a 0${fromSuspect(evidence)}`,
    "If the divisor may rightly be 0, use tf.math.divide_no_nan or add a small epsilon. Otherwise mend what makes it 0.",
  ),
  plainRule(
    "division-by-zero",
    ["divisionByZero", "divisionByZeroOrTiny"],
    (evidence) =>
      `divides by a 0${fromSuspect(evidence)}${evidence.fault?.kind === "divisionByZero" ? "" : ", or by a number so small that the result overflows"}`,
    "Keep the divisor away from 0 with a small epsilon or tf.maximum, or use tf.math.divide_no_nan.",
  ),
  plainRule(
    "log-of-zero",
    ["logOfZero"],
    (evidence) => `takes the logarithm of a 0${fromSuspect(evidence)}`,
    "Keep the operand above 0, as in tf.math.log(x + 1e-7). For counts, use tf.math.log1p; for x × log(y), tf.math.xlogy; for a softmax, tf.nn.log_softmax.",
  ),
  plainRule(
    "log-of-negative",
    ["logOfNegative"],
    (evidence) => `takes the logarithm of a negative number${fromSuspect(evidence)}`,
    "If it should never be negative, mend what makes it so. Otherwise clamp it, as in tf.math.log(tf.maximum(x, 1e-7)).",
  ),
  plainRule(
    "root-of-negative",
    ["rootOfNegative"],
    (evidence) =>
      `takes ${traitsOf(opOf(evidence.origin)).fault === "power" ? "a fractional power" : "the square root"} of a negative number${fromSuspect(evidence)}`,
    "If it should never be negative, mend what makes it so. Otherwise clamp it first, as in tf.maximum(x, 1e-12).",
  ),
  {
    id: "plain-overflow",
    faults: ["overflow"],
    match: (evidence) => ({
      cause: `The result of ${culpritName(evidence)} is too large for ${limitText(evidence.origin.made)}.`,
      fix: "Scale down or clip the values that go into it, or work with their logarithms. If they are weights that training has blown up, lower the learning rate.",
    }),
  },
  {
    id: "outside-domain",
    faults: ["outOfDomain"],
    match(evidence) {
      const { suspect, domain } = evidence.fault ?? {};
      const given = `${suspect?.value === undefined ? "a number" : valueText(suspect)}${fromSuspect(evidence)}`;
      const op = opOf(evidence.origin);
      return {
        cause: domain
          ? `${op} is finite only for ${describeDomain(domain)}, and is given ${given}.`
          : `${op} is given ${given}, which is outside its domain.`,
        fix: betterGuard(evidence) ?? "Clip the operand to just inside the function's domain with tf.clip_by_value.",
      };
    },
  },
];
