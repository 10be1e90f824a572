import { isComplex, isFloat } from "../../tensor/dtype.js";
import { stridesOf } from "../../tensor/shape.js";
import type { Handle, Tensor } from "../../tensor/tensor.js";
import { formatFloat } from "../strings/printf.js";

// Tensors as TensorFlow prints them. All text here is byte strings, as string tensors hold them.

function formatExactly(value: number, isDouble: boolean): string {
  const short = formatFloat(value, { style: "g", precision: isDouble ? 15 : 6 });
  const readBack = isDouble ? Number(short) : Math.fround(Number(short));
  return readBack === value ? short : formatFloat(value, { style: "g", precision: isDouble ? 17 : 9 });
}

const ESCAPES: Readonly<Record<string, string>> = { "\n": "n", "\r": "r", "\t": "t", '"': '"', "'": "'", "\\": "\\" };

function escape(bytes: string): string {
  return bytes.replace(
    /["'\\]|[^ -~\x80-\xff]/g,
    (byte) => `\\${ESCAPES[byte] ?? byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
}

function formatElement({ dtype, data }: Tensor, index: number, isQuoted: boolean): string {
  const element = data[index];
  if (isComplex(dtype)) return "?";
  if (isFloat(dtype)) return formatExactly(element as number, dtype === "float64");
  if (typeof element === "string") return isQuoted ? `"${escape(element)}"` : escape(element);
  return typeof element === "object" ? `<${(element as Handle).kind}>` : String(element);
}

/** TensorFlow leaves out even the dots and brackets when it shows no bools. */
function showsNothing({ dtype, size }: Tensor, count: number): boolean {
  return dtype === "bool" && (count === 0 || size === 0);
}

/** The first `count` elements (all, if negative), as Print and Assert show them: `[0 1 2][3...]...`. */
export function summarizeStart(tensor: Tensor, count: number): string {
  if (showsNothing(tensor, count)) return "";
  const limit = count < 0 ? tensor.size : Math.min(count, tensor.size);
  const isFlat = tensor.rank === 0 || isComplex(tensor.dtype);
  const shape = isFlat ? [tensor.size] : tensor.shape;
  let shown = 0;
  const along = (axis: number): string => {
    const isLast = axis === shape.length - 1;
    const parts: string[] = [];
    while (parts.length < shape[axis] && shown < limit) {
      parts.push(isLast ? formatElement(tensor, shown++, false) : `[${along(axis + 1)}]`);
    }
    return isLast ? parts.join(" ") + (axis > 0 && parts.length < shape[axis] ? "..." : "") : parts.join("");
  };
  return along(0) + (limit < tensor.size ? "..." : "");
}

/** `count` entries (all, if negative) from both ends of each axis, as `tf.print` shows them: `[0 1 ... 8 9]`. */
export function summarizeEnds(tensor: Tensor, count: number): string {
  const { shape, rank, size } = tensor;
  if (showsNothing(tensor, count)) return "";
  if (rank === 0) return count === 0 ? "..." : formatElement(tensor, 0, true);
  if (isComplex(tensor.dtype)) return `[${summarizeStart(tensor, count)}]`;
  const ends = count < 0 ? size : Math.min(count, size);
  const strides = stridesOf(shape);
  const along = (axis: number, offset: number): string => {
    if (axis === rank) return formatElement(tensor, offset, true);
    const entries = (first: number, length: number): string[] =>
      Array.from({ length }, (_, index) => along(axis + 1, offset + (first + index) * strides[axis]));
    const gap = axis === rank - 1 ? " " : "\n".repeat(rank - axis - 1) + " ".repeat(axis + 1);
    if (shape[axis] <= 2 * ends) return `[${entries(0, shape[axis]).join(gap)}]`;
    return `[${entries(0, ends).join(gap)}${gap}${["...", ...entries(shape[axis] - ends, ends)].join(gap)}]`;
  };
  return along(0, 0);
}
