import { DENORMAL, MIN_SCANNED_LENGTH, scan } from "../simd/scan-flags.js";
import { isHalf, roundInPlace } from "../simd/halves.js";
import { type DType, isInexact, MIN_NORMAL_FLOAT32, MIN_NORMAL_FLOAT64, rounderOf } from "../tensor/dtype.js";
import { type FloatArray, Tensor } from "../tensor/tensor.js";

// TensorFlow's CPU kernels treat denormals as zero, in operands and in results. That decides which op fails first:
// exp(-95) is 0, so its logarithm is -Inf.

/** Magnitudes below this are flushed. float16 is computed in float32, where its own denormals are normal. */
export function flushLimit(dtype: DType): number {
  if (!isInexact(dtype)) return 0;
  return dtype === "float64" || dtype === "complex128" ? MIN_NORMAL_FLOAT64 : MIN_NORMAL_FLOAT32;
}

/** A denormal becomes a zero of its own sign. */
export function flush(value: number, limit: number): number {
  return Math.abs(value) < limit ? value * 0 : value;
}

/** The tensor as arithmetic sees it. It is the same tensor unless it holds a denormal. */
export function asOperand(tensor: Tensor): Tensor {
  if (!isInexact(tensor.dtype)) return tensor;
  return tensor.scanFlags & DENORMAL ? settle(new Tensor(tensor.dtype, tensor.shape, tensor.data.slice())) : tensor;
}

/** Finishes a result that a kernel has just filled: flushes denormals, and rounds float16 and bfloat16. */
export function settle(result: Tensor): Tensor {
  const limit = flushLimit(result.dtype);
  if (limit === 0) return result;
  const data = result.data as FloatArray;
  if (scan(data) & DENORMAL) for (let i = 0; i < data.length; i++) data[i] = flush(data[i], limit);
  if (isHalf(result.dtype) && data.length >= MIN_SCANNED_LENGTH) {
    roundInPlace(data as Float32Array, result.dtype);
  } else if (isHalf(result.dtype)) {
    const round = rounderOf(result.dtype);
    for (let i = 0; i < data.length; i++) data[i] = round(data[i]);
  }
  return result;
}
