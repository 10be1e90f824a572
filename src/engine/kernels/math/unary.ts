import type { DType } from "../../tensor/dtype.js";
import type { Kernels } from "../kernel.js";
import * as complex from "./complex.js";
import type { Formulas } from "./loops.js";
import { realTypeOf } from "./precision.js";
import { kernelsOf } from "./sweep.js";

export const toBool = (): DType => "bool";

function roundHalfToEven(x: number): number {
  const nearest = Math.round(x);
  return nearest - x === 0.5 ? 2 * Math.round(x / 2) : nearest;
}

function countOnes(word: number): number {
  let count = 0;
  for (let rest = word | 0; rest !== 0; rest &= rest - 1) count++;
  return count;
}

export const UNARY = {
  Abs: { float: Math.abs, any: (x) => (x < 0 ? -x : x), rounding: "none" },
  Neg: { any: (x) => -x, complex: complex.neg, rounding: "none" },
  Sign: {
    float: (x) => Math.sign(x) + 0,
    int: Math.sign,
    bigint: (x) => BigInt(Math.sign(Number(x))),
    complex: complex.sign,
  },
  Square: { any: (x) => x * x, int: (x) => Math.imul(x, x), complex: (z) => complex.mul(z, z) },
  Reciprocal: { float: (x) => 1 / x, complex: complex.reciprocal },
  Sqrt: { float: Math.sqrt, complex: complex.sqrt },
  Rsqrt: { float: (x) => 1 / Math.sqrt(x), complex: (z) => complex.reciprocal(complex.sqrt(z)) },
  Exp: { float: Math.exp, complex: complex.exp },
  Expm1: { float: Math.expm1, complex: complex.expm1 },
  Log: { float: Math.log, complex: complex.log },
  Log1p: { float: Math.log1p, complex: complex.log1p },

  Sin: { float: Math.sin, complex: complex.sin },
  Cos: { float: Math.cos, complex: complex.cos },
  Tan: { float: Math.tan, complex: complex.tan },
  Asin: { float: Math.asin, complex: complex.asin },
  Acos: { float: Math.acos, complex: complex.acos },
  Atan: { float: Math.atan, complex: complex.atan },
  Sinh: { float: Math.sinh, complex: complex.sinh },
  Cosh: { float: Math.cosh, complex: complex.cosh },
  Asinh: { float: Math.asinh, complex: complex.asinh },
  Acosh: { float: Math.acosh, complex: complex.acosh },
  Atanh: { float: Math.atanh, complex: complex.atanh },

  Floor: { float: Math.floor },
  Ceil: { float: Math.ceil },
  // TensorFlow 2.19 rounds every integer to 0, as its one half is an integer too. tf.round skips the op for integers.
  Round: { float: roundHalfToEven, int: () => 0, bigint: () => 0n },

  IsNan: { float: (x) => +Number.isNaN(x), output: toBool },
  IsInf: { float: (x) => +(Math.abs(x) === Infinity), output: toBool },
  IsFinite: { float: (x) => +Number.isFinite(x), output: toBool },

  LogicalNot: { int: (x) => x ^ 1 },
  Invert: { any: (x) => ~x },
  PopulationCount: {
    int: (x, _, { bits }) => countOnes(x << (32 - bits)),
    bigint: (x) => countOnes(Number(x & 0xffffffffn)) + countOnes(Number(x >> 32n)),
    output: () => "uint8",
  },

  Conj: { any: (x) => x, complex: complex.conj, rounding: "none" },
  Real: { complex: (z) => z.re, output: realTypeOf, rounding: "none" },
  Imag: { complex: (z) => z.im, output: realTypeOf, rounding: "none" },
  Angle: { complex: complex.angle, output: realTypeOf },
  ComplexAbs: { complex: complex.abs, output: realTypeOf },
} satisfies Record<string, Formulas>;

export const unaryKernels: Kernels = kernelsOf({ ...UNARY, Inv: UNARY.Reciprocal, Rint: UNARY.Round });
