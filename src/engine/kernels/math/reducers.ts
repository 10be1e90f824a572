import { integerRange } from "../../tensor/convert.js";
import { type DType, isBigInt, isComplex, isInexact } from "../../tensor/dtype.js";
import type { Shape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { settle } from "../arithmetic.js";
import { BINARY } from "./binary.js";
import type { Formulas } from "./loops.js";

/** Folds elements into a total, which is the formulas' first operand. */
export interface Reducer {
  readonly formulas: Formulas;
  /** The total of nothing. */
  readonly identity: (dtype: DType) => number | bigint;
}

const LARGEST_FLOAT: Partial<Record<DType, number>> = {
  float16: 65504,
  bfloat16: 2 ** 128 - 2 ** 120,
  float32: 2 ** 128 - 2 ** 104,
  float64: Number.MAX_VALUE,
};

export function highestFinite(dtype: DType): number | bigint {
  return LARGEST_FLOAT[dtype] ?? integerRange(dtype)[1];
}

export function lowestFinite(dtype: DType): number | bigint {
  return isInexact(dtype) ? -highestFinite(dtype) : integerRange(dtype)[0];
}

export const SUM: Reducer = { formulas: { ...BINARY.Add, rounding: "confine" }, identity: () => 0 };
export const PRODUCT: Reducer = { formulas: { ...BINARY.Mul, rounding: "confine" }, identity: () => 1 };
export const ALL: Reducer = { formulas: BINARY.LogicalAnd, identity: () => 1 };
export const ANY: Reducer = { formulas: BINARY.LogicalOr, identity: () => 0 };

export const MAXIMUM: Reducer = {
  formulas: BINARY.Maximum,
  identity: (dtype) => (isInexact(dtype) ? -Infinity : lowestFinite(dtype)),
};

export const MINIMUM: Reducer = {
  formulas: BINARY.Minimum,
  identity: (dtype) => (isInexact(dtype) ? Infinity : highestFinite(dtype)),
};

/** Totals of nothing yet, for elements of `dtype`. Floats are totalled in float64, and `roundTotals` narrows them. */
export function startTotals({ formulas, identity }: Reducer, dtype: DType, shape: Shape): Tensor {
  const isWide = formulas.rounding === "confine" && isInexact(dtype);
  const totals = Tensor.zeros(!isWide ? dtype : isComplex(dtype) ? "complex128" : "float64", shape);
  const value = identity(dtype);
  if (!value) return totals;
  if (isBigInt(dtype)) totals.bigints.fill(BigInt(value));
  else if (!isComplex(dtype)) totals.numbers.fill(Number(value));
  else for (let i = 0; i < totals.size; i++) totals.numbers[2 * i] = Number(value);
  return totals;
}

export function roundTotals(totals: Tensor, dtype: DType): Tensor {
  if (totals.dtype === dtype) return totals;
  const result = Tensor.zeros(dtype, totals.shape);
  result.numbers.set(totals.numbers);
  return settle(result);
}
