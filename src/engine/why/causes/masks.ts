import { actorName } from "../../graph/graph.js";
import { traitsOf } from "../../graph/ops/op-traits.js";
import { Tensor } from "../../tensor/tensor.js";
import { dtypeOf } from "../../tensor/value.js";
import { type Hop, isAllMasked } from "../chain.js";
import { isConstant, isInput, isZero, nameOf, numberAt, tensorName, valueText } from "../element.js";
import { findMember } from "../sources.js";
import { tensorflowOp } from "../../graph/ops/tflite-ops.js";
import { type Case, computing, culpritName, DIVIDING, makerOf, operandsOf, opOf, type Rule } from "./case.js";
import { overflowedConstant } from "./constants.js";
import { isSquare } from "./norms.js";

/** Whether the origin is a mask's large negative constant, which float16 cannot hold. */
function isOverflowedMask(evidence: Case): boolean {
  const { origin, fault, trail } = evidence;
  if (overflowedConstant(evidence)?.held === -Infinity) return true;
  const source = trail.at(-1)?.made;
  const isOverflow = fault?.kind === "overflow" && dtypeOf(origin.made.tensor) === "float16";
  return isOverflow && origin.made.value === -Infinity && isConstant(source?.producer.node);
}

/** Whether the origin's Inf was put there on purpose. */
function isMaskValue(evidence: Case): boolean {
  const { producer, value, op } = evidence.origin.made;
  const isGiven = isConstant(producer.node) || isInput(op.event);
  return (isGiven && !Number.isNaN(value)) || evidence.fault?.kind === "logOfZero" || isOverflowedMask(evidence);
}

/** Whether the op is a softmax over a row of -Inf, or the first step of one that is written out. */
async function meetsMaskedRow({ meeting, cache }: Case): Promise<boolean> {
  if (meeting?.sources?.form === "row") return isAllMasked(meeting.sources.groups[0]);
  const [logit, top] = opOf(meeting) === "Sub" ? operandsOf(meeting) : [];
  return logit?.value === -Infinity && opOf(await makerOf(top, cache)) === "Max";
}

/** The sum that is the zero, if each of its terms is 0. */
function emptySum(evidence: Case): Hop | undefined {
  const [sum] = computing(evidence);
  const terms =
    opOf(sum) === "Sum" || traitsOf(opOf(sum)).elements === "segmented" ? sum.sources?.groups[0] : undefined;
  return terms && findMember(terms, (term) => term !== 0) < 0 ? sum : undefined;
}

/** Whether the tensor has only zeros and ones, and is a mask by its type, its name or its having both. */
function isMask({ made: { tensor, producer } }: Hop): boolean {
  if (!(tensor instanceof Tensor)) return false;
  let hasOne = false;
  for (let position = 0; position < tensor.size; position++) {
    const value = numberAt(tensor, position);
    if (value !== 0 && value !== 1) return false;
    hasOne ||= value === 1;
  }
  const { attrs, op } = producer.node;
  const isOfTruths =
    tensor.dtype === "bool" || (tensorflowOp(op) === "Cast" && attrs.has("SrcT") && attrs.type("SrcT") === "bool");
  return hasOne || isOfTruths || /mask|weight|valid/i.test(tensorName(producer));
}

/** Whether the zero is the total of a softmax that is written out, and whose row is masked before or after its Exp. */
async function isMaskedTotal(evidence: Case): Promise<boolean> {
  const [, term, next] = computing(evidence);
  if (evidence.fault?.kind !== "zeroOverZero" || !emptySum(evidence)) return false;
  if (opOf(term) === "Exp") return operandsOf(term)[0]?.value === -Infinity;
  const factor = opOf(term) === "Mul" ? operandsOf(term).find((operand) => !isZero(operand)) : undefined;
  return !!factor && !!next && isMask(next) && opOf(await makerOf(factor, evidence.cache)) === "Exp";
}

export const fullyMaskedRow: Rule = {
  id: "fully-masked-row",
  async match(evidence) {
    const isMet = isMaskValue(evidence) && (await meetsMaskedRow(evidence));
    const hop = isMet ? evidence.meeting : (await isMaskedTotal(evidence)) && evidence.origin;
    const note = isOverflowedMask(evidence) ? " The mask's constant is too large for float16, and became -Inf." : "";
    const constant = isOverflowedMask(evidence) ? "-1e4" : "-1e9 (-1e4 in float16)";
    return (
      hop && {
        cause: `The row of ${nameOf(hop.made)} is masked everywhere, so its softmax is 0/0.${note}`,
        fix: `Mask the logits with a finite number such as ${constant}, or leave one position of each row unmasked. Zero the masked rows afterwards.`,
        element: hop.made,
      }
    );
  },
};

export const maskTimesInfinity: Rule = {
  id: "mask-times-infinity",
  match: ({ origin, meeting }) =>
    isConstant(origin.made.producer.node) &&
    opOf(meeting) === "Mul" &&
    operandsOf(meeting).some(isZero) && {
      cause: `The ${valueText(origin.made)} written in ${actorName(origin.made.producer.node)} is multiplied by 0, which gives NaN, not 0.`,
      fix: "Pick the masked elements with tf.where, or multiply by a large finite number such as -1e9.",
    },
};

export const emptyMask: Rule = {
  id: "empty-mask",
  faults: [...DIVIDING, "emptyMean"],
  match(evidence) {
    const [count, ...before] = computing(evidence);
    const countsNothing = emptySum(evidence)?.sources?.groups[0].positions.length === 0;
    if (evidence.fault?.kind === "emptyMean" || (countsNothing && evidence.fault?.kind === "zeroOverZero"))
      return {
        cause: `${culpritName(evidence)} averages ${countsNothing ? "a row" : "a tensor"} with no elements, which is 0/0.`,
        fix: "Drop the empty rows or batches from the data, or divide the sum by a count that is at least 1, which makes their mean 0.",
      };
    const isOfMask = emptySum(evidence) && !isSquare(before[0]?.made.op) && before.slice(0, 2).some(isMask);
    return (
      isOfMask && {
        cause: `The mask keeps nothing there, so its total ${nameOf(count.made)} is 0, and ${culpritName(evidence)} divides by that.`,
        fix: "Divide the sum by the count with tf.math.divide_no_nan, or drop the examples that are fully masked.",
      }
    );
  },
};
