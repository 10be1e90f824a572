import { hasFlag, isNumPy, traitsOf } from "../graph/ops/op-traits.js";
import { nodeLabel } from "../graph/graph.js";
import { dtypeOf } from "../tensor/value.js";
import { type Element, exactText, isConstant, isInput, type Made, valueText } from "./element.js";
import { membersOf, type Sources } from "./sources.js";

const OPERANDS_SHOWN = 5;

const LARGEST = new Map([
  ["float16", "65504"],
  ["bfloat16", "3.39e+38"],
  ["float32", "3.403e+38"],
  ["float64", "1.798e+308"],
]);

/** `0 × -Inf`, `Log(0)`. */
export function formulaText({ op }: Made, sources: Sources): string {
  const name = op.event.node.op;
  const operands = membersOf(sources);
  let values = operands.slice(0, OPERANDS_SHOWN).map(valueText);
  if (values[0] === values[1] && !Object.is(operands[0].value, operands[1].value))
    values = operands.slice(0, OPERANDS_SHOWN).map(exactText);
  if (operands.length > OPERANDS_SHOWN) values.push("…");
  const sign = operands.length > 1 ? traitsOf(name).sign : undefined;
  if (sign === "^" && values[0].startsWith("-")) values[0] = `(${values[0]})`;
  return sign ? values.join(` ${sign} `) : `${name}(${values.join(", ")})`;
}

/** Who did it. A step about a variable has not named the node yet. */
export function actorText({ producer }: Made): string {
  const { name, op } = producer.node;
  if (producer.variable === undefined) return name === op ? "it" : op;
  return name.endsWith(op) ? name : nodeLabel(producer.node);
}

/** `float16, whose largest value is 65504`. */
export function limitText({ tensor }: Element): string {
  const dtype = dtypeOf(tensor);
  return dtype && LARGEST.has(dtype) ? `${dtype}, whose largest value is ${LARGEST.get(dtype)}` : "its type";
}

/** How a value that no op computed came to be there. */
export function startText({ producer, op }: Made): string | undefined {
  if (producer.isStored) return "as stored in that variable";
  if (op.event.upstream?.length) return undefined;
  if (producer.node.op === "numpy.ndarray") return "as the script had it";
  if (op.event.isLoaded || hasFlag(producer.node.op, "restores")) return "as it was loaded";
  if (isInput(op.event)) return op.event.isFed ? "as it was fed" : "as it came from the input";
  return isConstant(producer.node) ? "as written in that constant" : undefined;
}

const NUMPY_TERMS = Object.entries({
  "tf.math.divide_no_nan": "np.divide(a, b, out=np.zeros_like(a), where=b != 0)",
  "tf.math.l2_normalize": "sklearn.preprocessing.normalize",
  "tf.clip_by_value": "np.clip",
  "tf.reduce_logsumexp": "scipy.special.logsumexp",
  "tf.nn.softplus": "np.logaddexp(0, x)",
  "tf.math.xlogy": "scipy.special.xlogy",
  "tf.nn.": "scipy.special.",
  "tf.math.": "np.",
  "tf.": "np.",
});

/** A fix for an op of NumPy's names NumPy's functions. */
export function inNumPyTerms(fix: string, op: string): string {
  return isNumPy(op) ? NUMPY_TERMS.reduce((text, [tf, np]) => text.replaceAll(tf, np), fix) : fix;
}
