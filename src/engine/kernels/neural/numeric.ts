import { isHalf } from "../../simd/halves.js";
import type { DType } from "../../tensor/dtype.js";
import { hasInfOrNan } from "../../tensor/health.js";
import { Tensor } from "../../tensor/tensor.js";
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

export function channelsOf({ shape }: Tensor): number {
  return shape[shape.length - 1];
}
