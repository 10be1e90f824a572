import type { OpEvent } from "../graph/events.js";
import { traitsOf } from "../graph/ops/op-traits.js";
import { isFloat } from "../tensor/dtype.js";
import { Tensor } from "../tensor/tensor.js";
import { dtypeOf } from "../tensor/value.js";
import { ValueSet } from "../tensor/value-set.js";

/** Of masks, these make masks again: `1 - mask`, `a * b`, `maximum(a, b)`. */
const COMBINE_MASKS = new Set(["Cast", "Sub", "Mul", "Maximum", "Minimum"]);
const ONLY_MOVE = new Set<string | undefined>(["same", "reshaped", "moved", "joined", "selected"]);

function keepsMasks(op: string): boolean {
  return ONLY_MOVE.has(traitsOf(op).elements) || COMBINE_MASKS.has(op);
}

/** Tells the `log(mask)` of a mask that was written or fed from that of probabilities that have saturated to 0 and 1. */
export class Masks {
  private readonly computed = new ValueSet();

  observe({ node, inputs, outputs, reads }: OpEvent): void {
    if (inputs.length === 0 && !reads) return;
    const dtype = outputs.length > 0 ? dtypeOf(outputs[0]) : undefined;
    if (!dtype || !isFloat(dtype)) return;
    if (reads || inputs.some((value) => this.computed.has(value)) || !keepsMasks(node.op))
      for (const output of outputs) this.computed.add(output);
  }

  isLogOfMask({ node, inputs: [input] }: OpEvent): boolean {
    if (node.op !== "Log" || !(input instanceof Tensor) || !isFloat(input.dtype) || this.computed.has(input))
      return false;
    return input.numbers.includes(1) && input.numbers.every((element) => element === 0 || element === 1);
  }
}
