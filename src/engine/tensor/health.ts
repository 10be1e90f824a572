import { NON_FINITE } from "../simd/scan-flags.js";
import { isInexact, lanesOf } from "./dtype.js";
import type { FloatArray, Tensor } from "./tensor.js";
import { QuantizedTensor } from "./quantized.js";

/** How many elements are not finite. A complex element counts once: as NaN if either part is. */
export interface BadCounts {
  readonly nan: number;
  readonly posInf: number;
  readonly negInf: number;
}

export const NONE_BAD: BadCounts = { nan: 0, posInf: 0, negInf: 0 };

/** tfdbg's `has_inf_or_nan`, with bfloat16 included. */
export function hasInfOrNan(tensor: Tensor): boolean {
  return isInexact(tensor.dtype) && !(tensor instanceof QuantizedTensor) && (tensor.scanFlags & NON_FINITE) !== 0;
}

// The culprit rule, the panels and `why` each ask about the same tensors, which may be huge.
const counted = new WeakMap<Tensor, BadCounts>();

export function countBad(tensor: Tensor): BadCounts {
  if (!hasInfOrNan(tensor)) return NONE_BAD;
  let counts = counted.get(tensor);
  if (!counts) counted.set(tensor, (counts = countIn(tensor.data as FloatArray, lanesOf(tensor.dtype))));
  return counts;
}

function countIn(data: FloatArray, lanes: number): BadCounts {
  const counts = { nan: 0, posInf: 0, negInf: 0 };
  for (let i = 0; i < data.length; i += lanes) {
    const first = data[i];
    const last = data[i + lanes - 1];
    if (Number.isNaN(first) || Number.isNaN(last)) counts.nan++;
    else if (first === Infinity || last === Infinity) counts.posInf++;
    else if (first === -Infinity || last === -Infinity) counts.negInf++;
  }
  return counts;
}

export function totalBad({ nan, posInf, negInf }: BadCounts): number {
  return nan + posInf + negInf;
}

/** The row-major position of the first element that is not finite, or -1. */
export function findBad(tensor: Tensor): number {
  if (!hasInfOrNan(tensor)) return -1;
  const [data, lanes] = [tensor.numbers, lanesOf(tensor.dtype)];
  for (let i = 0; i < data.length; i++) if (!Number.isFinite(data[i])) return Math.floor(i / lanes);
  return -1;
}
