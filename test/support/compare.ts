import { isInexact } from "../../src/engine/tensor/dtype.js";
import { formatElement, formatType } from "../../src/engine/tensor/format.js";
import { unravel } from "../../src/engine/tensor/shape.js";
import type { Tensor } from "../../src/engine/tensor/tensor.js";

const RELATIVE_TOLERANCES: Record<string, number> = { float16: 1e-2, bfloat16: 2e-2, float64: 1e-9, complex128: 1e-9 };

/** The dtypes that an .npy file cannot hold, and what it holds instead. */
const STORED_AS: Record<string, string> = {
  bfloat16: "float32",
  qint8: "int8",
  quint8: "uint8",
  qint16: "int16",
  quint16: "uint16",
  qint32: "int32",
};

/**
 * Says how our tensor differs from TensorFlow's, or returns undefined. Shapes, dtypes, integers, strings and the places
 * of NaN, +Inf and -Inf must be equal. Finite floats must be within the dtype's relative tolerance, plus a tenth of it
 * times the tensor's largest magnitude, which allows for cancellation in sums taken in another order.
 */
export function difference(ours: Tensor, right: Tensor): string | undefined {
  const stored = (tensor: Tensor) => `${STORED_AS[tensor.dtype] ?? tensor.dtype}[${tensor.shape}]`;
  if (stored(ours) !== stored(right)) return `${formatType(ours)}, not ${formatType(right)}`;

  let agrees = (index: number) => ours.data[index] === right.data[index];
  if (right.dtype === "string") {
    // NumPy pads strings with zero bytes, and strips them again.
    agrees = (index) => ours.strings[index].replace(/\0+$/, "") === right.strings[index];
  } else if (isInexact(right.dtype)) {
    const relative = RELATIVE_TOLERANCES[ours.dtype] ?? 1e-4;
    const largest = right.toNumbers().reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
    agrees = (index) => {
      const [a, b] = [ours.numbers[index], right.numbers[index]];
      return Number.isFinite(b) ? Math.abs(a - b) <= relative * (Math.abs(b) + 0.1 * largest) : Object.is(a, b);
    };
  }
  const wrong = Array.from({ length: right.data.length }, (_, index) => index).filter((index) => !agrees(index));
  if (wrong.length === 0) return undefined;
  const first = Math.floor((wrong[0] * right.size) / right.data.length);
  const at = unravel(first, right.shape);
  return `${wrong.length} of ${right.data.length} differ; at [${at}] ${formatElement(ours, first)}, not ${formatElement(right, first)}`;
}
