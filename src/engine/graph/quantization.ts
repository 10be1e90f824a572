import { QuantizedTensor, type Quantization, quantize } from "../tensor/quantized.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Attrs } from "./attrs.js";

/**
 * How a node of a TensorFlow Lite model quantizes an output. Its `scale` and `zero_point` have an entry for each output,
 * with a scale of 0 for a plain one. With a `quantized_dimension`, they are those of its only output's channels.
 */
export function declaredQuantization(attrs: Attrs, slot: number): Quantization | undefined {
  if (!Object.hasOwn(attrs.given, "zero_point")) return undefined;
  return attrs.derived(readQuantization)[slot];
}

function readQuantization(attrs: Attrs): (Quantization | undefined)[] {
  const dtypes = attrs.has("dtype") ? [attrs.type("dtype")] : attrs.types("Tout");
  const scales = attrs.floats("scale");
  const zeroPoints = attrs.ints("zero_point");
  if (attrs.has("quantized_dimension"))
    return [{ dtype: dtypes[0], scales, zeroPoints, axis: attrs.int("quantized_dimension") }];
  return dtypes.map((dtype, slot) =>
    scales[slot] > 0 ? { dtype, scales: [scales[slot]], zeroPoints: [zeroPoints[slot]], axis: 0 } : undefined,
  );
}

/** The tensor as a node's output. Where that is quantized, floats are its real values and integers its raw ones. */
export function asOutput(attrs: Attrs, slot: number, tensor: Tensor): Tensor {
  const quantization = declaredQuantization(attrs, slot);
  if (!quantization || (tensor instanceof QuantizedTensor && tensor.quantization === quantization)) return tensor;
  return tensor.dtype === quantization.dtype
    ? new QuantizedTensor(tensor, quantization)
    : quantize(tensor, quantization);
}

function readConstant(attrs: Attrs): Tensor {
  return asOutput(attrs, 0, attrs.tensor("value"));
}

/** The value of a Const, which is the same tensor in every run. */
export function constantOf(attrs: Attrs): Tensor {
  return attrs.derived(readConstant);
}
