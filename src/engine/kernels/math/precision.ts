import { f16round } from "@petamoriken/float16";
import { type DType, DTYPES, MIN_NORMAL_FLOAT32, MIN_NORMAL_FLOAT64, roundToBfloat16 } from "../../tensor/dtype.js";

/** How a dtype treats numbers. Formulas compute in float64, and round where TensorFlow's intermediates would be. */
export interface Precision {
  /** What arithmetic sees of a stored element: a denormal is zero. */
  readonly read: (value: number) => number;
  /** The nearest value that arithmetic can produce: it overflows, and flushes denormals. */
  readonly round: (value: number) => number;
  /** Leaves a value exact unless it overflows or is denormal. For long sums, which TensorFlow adds as a tree. */
  readonly confine: (value: number) => number;
  /** The width of an element, or of one part of a complex one. */
  readonly bits: number;
}

const keep = (value: number): number => value;
const flush32 = (value: number): number => (Math.abs(value) < MIN_NORMAL_FLOAT32 ? value * 0 : value);
const flush64 = (value: number): number => (Math.abs(value) < MIN_NORMAL_FLOAT64 ? value * 0 : value);

/** The least magnitudes that round to Inf. */
const OVERFLOW_16 = 65520;
const OVERFLOW_32 = 2 ** 128 - 2 ** 103;

const confine16 = (value: number): number => (Math.abs(value) >= OVERFLOW_16 ? value * Infinity : value);
const confine32 = (value: number): number => (Math.abs(value) >= OVERFLOW_32 ? value * Infinity : flush32(value));
const round32 = (value: number): number => flush32(Math.fround(value));

export const SINGLE: Precision = { read: flush32, round: round32, confine: confine32, bits: 32 };
const DOUBLE: Precision = { read: flush64, round: flush64, confine: flush64, bits: 64 };

const INEXACT: Partial<Record<DType, Precision>> = {
  float16: { read: keep, round: (value) => f16round(Math.fround(value)), confine: confine16, bits: 16 },
  bfloat16: { read: flush32, round: (value) => roundToBfloat16(round32(value)), confine: confine32, bits: 16 },
  float32: SINGLE,
  float64: DOUBLE,
  complex64: SINGLE,
  complex128: DOUBLE,
};

/** Integers are left alone: they wrap when they are stored. */
export function precisionOf(dtype: DType): Precision {
  return INEXACT[dtype] ?? { read: keep, round: keep, confine: keep, bits: DTYPES[dtype].width * 8 };
}

/** The dtype of a complex number's parts. Any other dtype is its own. */
export function realTypeOf(dtype: DType): DType {
  return dtype === "complex64" ? "float32" : dtype === "complex128" ? "float64" : dtype;
}
