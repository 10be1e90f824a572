import { isHalf } from "../../simd/halves.js";
import type { DType } from "../../tensor/dtype.js";
import { hasInfOrNan } from "../../tensor/health.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import { asOperand, settle } from "../arithmetic.js";

/** An input as these kernels compute with it: without denormals, and as float32 if it is narrower. */
export function widen(input: Tensor): Tensor {
  const operand = asOperand(input);
  return isHalf(input.dtype) ? new Tensor("float32", input.shape, operand.resident ?? operand.data) : operand;
}

/** Rounds a settled result back to the type that `widen` was given. */
export function narrow(result: Tensor, dtype: DType): Tensor {
  return isHalf(dtype) ? settle(new Tensor(dtype, result.shape, result.numbers.slice())) : result;
}

/**
 * Whether finite operands have summed to Inf or NaN. TensorFlow fuses each multiplication with its addition, so a sum of
 * overflowing products ends as Inf. WebAssembly cannot, and gets Inf - Inf. Such a result is computed again plainly.
 */
export function hasOverflowed(result: Tensor, ...operands: Tensor[]): boolean {
  return hasInfOrNan(result) && !operands.some(hasInfOrNan);
}

/** Multiply-adds, or steps of like cost, that a plain loop does between two yields. */
const PLAIN_SLICE_COST = 2 ** 19;

/** Calls `step` for each index below `count`, and yields in time if each call takes about `cost` operations. */
export function* paced(count: number, cost: number, step: (index: number) => void): Work<void> {
  const perSlice = Math.max(1, Math.floor(PLAIN_SLICE_COST / (cost + 4)));
  for (let first = 0; first < count; first += perSlice) {
    if (first > 0) yield;
    callEach(first, Math.min(count, first + perSlice), step);
  }
}

function callEach(first: number, end: number, step: (index: number) => void): void {
  for (let index = first; index < end; index++) step(index);
}

export function channelsOf({ shape }: Tensor): number {
  return shape[shape.length - 1];
}
