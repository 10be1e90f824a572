import { isInexact, lanesOf } from "./dtype.js";
import type { FloatArray, Tensor, TensorData } from "./tensor.js";

/** How many elements are not finite. A complex element counts once: as NaN if either part is. */
export interface BadCounts {
  readonly nan: number;
  readonly posInf: number;
  readonly negInf: number;
}

export const NONE_BAD: BadCounts = { nan: 0, posInf: 0, negInf: 0 };

/** Shorter arrays are scanned faster than they are looked up. */
const REMEMBERED_LENGTH = 256;

// Keyed by storage, so that a reshaped tensor is not scanned again.
const scanned = new WeakMap<TensorData, boolean>();

function allFinite(data: FloatArray): boolean {
  let sum = 0;
  for (let i = 0; i < data.length; i++) sum += data[i] * 0;
  return sum === 0;
}

/** tfdbg's `has_inf_or_nan`, with bfloat16 included. */
export function hasInfOrNan(tensor: Tensor): boolean {
  if (!isInexact(tensor.dtype)) return false;
  const data = tensor.data as FloatArray;
  if (data.length < REMEMBERED_LENGTH) return !allFinite(data);
  let isBad = scanned.get(data);
  if (isBad === undefined) scanned.set(data, (isBad = !allFinite(data)));
  return isBad;
}

export function countBad(tensor: Tensor): BadCounts {
  if (!hasInfOrNan(tensor)) return NONE_BAD;
  const [data, lanes] = [tensor.numbers, lanesOf(tensor.dtype)];
  const counts = { nan: 0, posInf: 0, negInf: 0 };
  for (let i = 0; i < data.length; i += lanes) {
    const [first, last] = [data[i], data[i + lanes - 1]];
    if (Number.isNaN(first) || Number.isNaN(last)) counts.nan++;
    else if (first === Infinity || last === Infinity) counts.posInf++;
    else if (first === -Infinity || last === -Infinity) counts.negInf++;
  }
  return counts;
}

export function totalBad({ nan, posInf, negInf }: BadCounts): number {
  return nan + posInf + negInf;
}

/** The row-major position of the first element from `start` on that is not finite, or -1. */
export function findBad(tensor: Tensor, start = 0): number {
  if (!hasInfOrNan(tensor)) return -1;
  const [data, lanes] = [tensor.numbers, lanesOf(tensor.dtype)];
  for (let i = start * lanes; i < data.length; i++) if (!Number.isFinite(data[i])) return Math.floor(i / lanes);
  return -1;
}
