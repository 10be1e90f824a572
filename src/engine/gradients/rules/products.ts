import type { Term } from "../builder.js";
import { type Backward, each, type Rules } from "./rule.js";

/** `flags` are the attributes that transpose the left and the right operand. */
function matrixProduct({ b, dy, inputs: [left, right], attrs }: Backward, op: string, flags: string[]): Term[] {
  const [isLeftTransposed, isRightTransposed] = flags.map((flag) => attrs.bool(flag));
  const times = (p: Term, transposeP: boolean, q: Term, transposeQ: boolean): Term =>
    b.op(op, [p, q], { [flags[0]]: transposeP, [flags[1]]: transposeQ });
  return [
    isLeftTransposed ? times(right, isRightTransposed, dy, true) : times(dy, false, right, !isRightTransposed),
    isRightTransposed ? times(dy, true, left, isLeftTransposed) : times(left, !isLeftTransposed, dy, false),
  ];
}

/** An operand's gradient is the same contraction with that operand and the result swapped. */
function einsumOperand({ b, dy, inputs, attrs, refuse }: Backward, index: number): Term {
  const [operands, result] = attrs.string("equation").replaceAll("...", "*").split("->");
  const subscripts = operands.split(",");
  const own = [...subscripts[index]];
  if (new Set(own).size < own.length) refuse("its equation repeats a label within one operand");
  const sources = [result, ...subscripts.toSpliced(index, 1)];
  const isSummedAlone = (label: string): boolean => label !== "*" && !sources.join().includes(label);
  const batch = result.includes("*") && !own.includes("*") ? "*" : "";
  const kept = own.filter((label) => !isSummedAlone(label) && (label !== "*" || result.includes("*"))).join("");
  const equation = `${sources.join()}->${batch}${kept}`.replaceAll("*", "...");
  let gradient = b.op("Einsum", [dy, ...inputs.toSpliced(index, 1)], { equation });

  // Labels after the ellipsis are counted from the end, so they are put back from there.
  const ellipsis = own.indexOf("*");
  const axes = own.flatMap((label, at) => (isSummedAlone(label) ? [at < ellipsis ? at : at - own.length] : []));
  for (const axis of axes.sort((p, q) => Math.abs(p) - Math.abs(q))) gradient = b.op("ExpandDims", [gradient, axis]);
  if (axes.length > 0) {
    const shape = b.op("BroadcastArgs", [b.shape(gradient), b.shape(inputs[index])]);
    gradient = b.op("BroadcastTo", [gradient, shape]);
  }
  return result.includes("*") ? b.unbroadcast(gradient, inputs[index]) : gradient;
}

export const PRODUCT_RULES: Rules = {
  MatMul: (backward) => matrixProduct(backward, "MatMul", ["transpose_a", "transpose_b"]),
  ...each("BatchMatMul BatchMatMulV2 BatchMatMulV3", (backward) =>
    matrixProduct(backward, "BatchMatMulV2", ["adj_x", "adj_y"]).map((gradient, index) =>
      backward.b.unbroadcast(gradient, backward.inputs[index]),
    ),
  ),
  Einsum: (backward) => backward.inputs.map((_, index) => einsumOperand(backward, index)),
};
