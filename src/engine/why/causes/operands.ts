import { actorName } from "../../graph/graph.js";
import { hasFlag, traitsOf } from "../../graph/ops/op-traits.js";
import { plural } from "../../support/wording.js";
import { formatRoughly } from "../../tensor/format.js";
import { Tensor } from "../../tensor/tensor.js";
import { type Element, elementOf, withElements } from "../element.js";
import type { Held, Op } from "../producers.js";
import type { ReplayCache } from "../replay-cache.js";
import type { Finding } from "./case.js";

// Causes that an op's operands prove. TensorFlow answers these faults with an error on one device and NaN on another.

type Loaded = Held & { readonly value: Tensor };

export interface OperandRule {
  readonly id: string;
  appliesTo(op: string): boolean;
  match(operands: readonly Loaded[], op: Op, cache: ReplayCache): Promise<Finding | undefined> | Finding | undefined;
}

/** The first element that is no index into so many things, and the range of them all. */
function outOfRange(indices: Loaded, count: number): { element: Element; least: number; most: number } | undefined {
  const numbers = indices.value.toNumbers();
  const position = numbers.findIndex((index) => index < 0 || index >= count);
  if (position < 0) return undefined;
  const least = numbers.reduce((a, b) => Math.min(a, b));
  const most = numbers.reduce((a, b) => Math.max(a, b));
  return { element: elementOf(indices, position), least, most };
}

const labelOutOfRange: OperandRule = {
  id: "label-out-of-range",
  appliesTo: (op) => traitsOf(op).fault === "label",
  match([logits, labels]) {
    const classes = logits.value.shape.at(-1) ?? 0;
    const found = outOfRange(labels, classes);
    if (!found) return undefined;
    const { element, least, most } = found;
    const enlarge = `give the last layer at least ${most + 1} units`;
    return {
      cause: `A label is ${element.value}, but the model has ${plural(classes, "output")}, so labels must run from 0 to ${classes - 1}.`,
      fix:
        least < 0
          ? `Drop the samples with that label, or have the loss skip them (ignore_class=${least} in Keras).`
          : least >= 1 && most === classes
            ? `If the labels count from 1, subtract 1 from them. Otherwise ${enlarge}.`
            : `Number the classes from 0 with no gaps, or ${enlarge}.`,
      element,
    };
  },
};

const indexOutOfRange: OperandRule = {
  id: "index-out-of-range",
  appliesTo: (op) => hasFlag(op, "gathers"),
  match([table, indices, axis], { event: { node } }) {
    const batchAxes = node.attrs.has("batch_dims") ? node.attrs.int("batch_dims") : 0;
    const count = table.value.shape.at(axis ? axis.value.item() : batchAxes);
    const found = count === undefined ? undefined : outOfRange(indices, count);
    if (count === undefined || !found) return undefined;
    return {
      cause: `${actorName(node)} looks up entry ${found.element.value} of ${count}, which are numbered from 0 to ${count - 1}.`,
      fix:
        found.least < 0
          ? "Replace the negative indices by a valid one, and mask their results."
          : `Map the indices into that range, or make the table larger: an Embedding needs an input_dim of at least ${found.most + 1}.`,
      element: found.element,
    };
  },
};

const ctcTooShort: OperandRule = {
  id: "ctc-too-short",
  appliesTo: (op) => traitsOf(op).fault === "ctc",
  match([, places, labels, lengths], { event: { node } }) {
    const isSet = (flag: string): boolean => node.attrs.bool(flag);
    const [rows, symbols] = [places.value.toNumbers(), labels.value.toNumbers()];
    const needs = lengths.value.toNumbers().map((steps) => ({ steps, symbols: 0, repeats: 0, first: -1 }));
    symbols.forEach((symbol, at) => {
      const need = needs[rows[2 * at]];
      const isRepeat = need.symbols > 0 && symbols[at - 1] === symbol;
      if (need.first < 0) need.first = at;
      if (isRepeat && isSet("preprocess_collapse_repeated")) return;
      need.symbols++;
      if (isRepeat && isSet("ctc_merge_repeated")) need.repeats++;
    });
    const row = needs.findIndex((need) => need.symbols + need.repeats > need.steps);
    if (row < 0) return undefined;
    const need = needs[row];
    const blanks = need.repeats > 0 ? `, and ${plural(need.repeats, "blank")} between those that repeat` : "";
    return {
      cause: `The label of sample ${row} of the batch needs ${need.symbols + need.repeats} time steps (${plural(need.symbols, "symbol")}${blanks}), and the model gives it ${need.steps}.`,
      fix: "Give the model more time steps, with longer inputs or less striding and pooling, or drop the samples whose labels are too long.",
      element: elementOf(labels, need.first),
    };
  },
};

const LARGEST_FACTORED = 1024;
/** Rounding does not explain a matrix that needs more than this share of its diagonal added. */
const MOST_JITTER = 1e-3;

/** Whether a matrix has a Cholesky factor in float64, once `jitter` is added to its diagonal. */
async function factors(matrix: ArrayLike<number>, size: number, jitter: number, cache: ReplayCache): Promise<boolean> {
  const lower = Float64Array.from(matrix);
  for (let row = 0; row < size; row++) {
    await cache.yieldIfDue();
    for (let column = 0; column <= row; column++) {
      let rest = lower[row * size + column] + (row === column ? jitter : 0);
      for (let k = 0; k < column; k++) rest -= lower[row * size + k] * lower[column * size + k];
      if (row === column && !(rest > 0)) return false;
      lower[row * size + column] = row === column ? Math.sqrt(rest) : rest / lower[column * size + column];
    }
  }
  return true;
}

const notPositiveDefinite: OperandRule = {
  id: "not-positive-definite",
  appliesTo: (op) => traitsOf(op).fault === "cholesky",
  async match([{ value: input }], { event: { node, status } }, cache) {
    const size = input.shape.at(-1) ?? 0;
    const isSquare = size > 0 && size === input.shape.at(-2);
    if (!isSquare || !input.dtype.startsWith("float") || !input.numbers.every(Number.isFinite)) return undefined;
    const cause = `${actorName(node)} is given a matrix that is not positive definite`;
    const build = "Build the matrix so that it must be, as in A @ Aᵀ plus a positive diagonal.";
    if (size > LARGEST_FACTORED) return status === "done" ? { cause: `${cause}.`, fix: build } : undefined;
    let scale = 0;
    for (let start = 0; start < input.size; start += size * size) {
      const matrix = input.numbers.subarray(start, start + size * size);
      for (let at = 0; at < size; at++) scale = Math.max(scale, Math.abs(matrix[at * (size + 1)]));
      if (!(await factors(matrix, size, MOST_JITTER * scale, cache)))
        return { cause: `${cause}, and by more than rounding explains.`, fix: build };
    }
    const rounding = size * scale * (input.dtype === "float64" ? 2 ** -52 : 2 ** -23);
    const jitter = formatRoughly(10 ** Math.ceil(Math.log10(10 * rounding)));
    return {
      cause: `${cause} in ${input.dtype}: it is so near to singular that small errors decide.`,
      fix: `Add a fixed jitter of about ${jitter} to its diagonal, on top of what is added there now${input.dtype === "float64" ? "" : ", or work in float64"}.`,
    };
  },
};

export const OPERAND_RULES: readonly OperandRule[] = [
  labelOutOfRange,
  indexOutOfRange,
  ctcTooShort,
  notPositiveDefinite,
];

/** For an op that failed, or that made Inf or NaN of finite operands. */
export async function operandCause(op: Op, cache: ReplayCache): Promise<(Finding & { id: string }) | undefined> {
  const rule = OPERAND_RULES.find(({ appliesTo }) => appliesTo(op.event.node.op));
  const operands = rule ? await Promise.all(op.operands.map(withElements)) : [];
  if (!rule || operands.length === 0 || !operands.every((held): held is Loaded => held.value instanceof Tensor))
    return undefined;
  const finding = await rule.match(operands, op, cache);
  return finding && { id: rule.id, ...finding };
}
