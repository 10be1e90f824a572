import type { Kernel, Kernels } from "../kernel.js";
import { requireSameShape } from "../checks.js";
import * as complex from "./complex.js";
import type { Formulas } from "./loops.js";
import type { Precision } from "./precision.js";
import { kernelOf, kernelsOf } from "./sweep.js";

const SELU_SCALE = 1.0507009873554805;
const SELU_SCALE_ALPHA = 1.7580993408473768;

// Where these reach exactly 1 decides whether log(1 - y) is -Inf. TensorFlow's float32 versions get there early.
const SIGMOID_SATURATION_32 = Math.fround(24 * Math.LN2);
const TANH_SATURATION_32 = 7.998811721801758;

function sigmoid(x: number, _: number, { round, bits }: Precision): number {
  const odds = round(Math.exp(x));
  return odds === Infinity || (bits === 32 && x >= SIGMOID_SATURATION_32) ? 1 : odds / round(1 + odds);
}

function tanh(x: number, _: number, { bits }: Precision): number {
  return bits === 32 && Math.abs(x) >= TANH_SATURATION_32 ? Math.sign(x) : Math.tanh(x);
}

export const ACTIVATIONS = {
  Relu: { float: (x) => Math.max(x, 0), int: (x) => Math.max(x, 0), bigint: (x) => (x > 0n ? x : 0n) },
  Relu6: { any: (x) => Math.min(Math.max(x, 0), 6), bigint: (x) => (x < 0n ? 0n : x > 6n ? 6n : x) },
  LeakyRelu: { float: (x, _, { round }, alpha) => (x > 0 ? x : x * round(alpha)), attr: "alpha" },
  // Only TF.js graphs have this op. Its second input is the slope.
  Prelu: { float: (x, slope) => (x < 0 ? x * slope : x) },
  Elu: { float: (x, _, { round }) => (x < 0 ? round(Math.exp(x)) - 1 : x) },
  Selu: {
    float: (x, _, { round }) =>
      x < 0 ? round(SELU_SCALE_ALPHA) * round(round(Math.exp(x)) - 1) : round(SELU_SCALE) * x,
  },
  Softplus: { float: (x) => (x > 40 ? x : Math.log1p(Math.exp(x))) },
  Softsign: { float: (x, _, { round }) => x / round(Math.abs(x) + 1) },
  Sigmoid: {
    float: sigmoid,
    complex: (z) => complex.reciprocal(complex.add(complex.ONE, complex.exp(complex.neg(z)))),
  },
  Tanh: { float: tanh, complex: complex.tanh },
} satisfies Record<string, Formulas>;

/** These take the incoming gradient first, and then the forward op's input (its output for Elu and Selu). */
const GRADIENTS_FROM_FEATURES = {
  // A product with a mask, so an infinite gradient at a dead unit is NaN.
  ReluGrad: { any: (dy, x) => dy * +(x > 0), bigint: (dy, x) => (x > 0n ? dy : 0n) },
  Relu6Grad: { any: (dy, x) => dy * +(x > 0 && x < 6), bigint: (dy, x) => (x > 0n && x < 6n ? dy : 0n) },
  LeakyReluGrad: { float: (dy, x, { round }, alpha) => (x > 0 ? dy : dy * round(alpha)), attr: "alpha" },
  EluGrad: { float: (dy, y, { round }) => (y < 0 ? round(y + 1) * dy : dy) },
  SeluGrad: { float: (dy, y, { round }) => dy * round(y < 0 ? y + round(SELU_SCALE_ALPHA) : SELU_SCALE) },
  SoftplusGrad: { float: (dy, x, { round }) => dy / round(round(Math.exp(-x)) + 1) },
  SoftsignGrad: { float: (dy, x, { round }) => dy / round(round(Math.abs(x) + 1) ** 2) },
} satisfies Record<string, Formulas>;

/** A complex gradient that is `dy` times a function of the output's conjugate, and 0 wherever `dy` is. */
function gatedBy(factor: (y: complex.Complex) => complex.Complex): Formulas["complex"] {
  return (y, dy) => (complex.isZero(dy) ? complex.ZERO : complex.mul(factor(complex.conj(y)), dy));
}

/** These take the forward op's output first, and then the incoming gradient. */
const GRADIENTS_FROM_OUTPUTS = {
  TanhGrad: {
    float: (y, dy, { round }) => dy * round(1 - round(y * y)),
    complex: (y, dy) => complex.mul(dy, complex.sub(complex.ONE, complex.mul(y, y))),
  },
  SigmoidGrad: {
    float: (y, dy, { round }) => dy * round(y * round(1 - y)),
    complex: (y, dy) => complex.mul(dy, complex.mul(y, complex.sub(complex.ONE, y))),
  },
  ReciprocalGrad: {
    float: (y, dy, { round }) => (dy === 0 ? 0 : -round(y * y) * dy),
    complex: gatedBy((y) => complex.neg(complex.mul(y, y))),
  },
  SqrtGrad: {
    float: (y, dy, { round }) => (dy === 0 ? 0 : round(0.5 / y) * dy),
    complex: gatedBy((y) => complex.div(complex.of(0.5), y)),
  },
  RsqrtGrad: {
    float: (y, dy, { round }) => (dy === 0 ? 0 : round(-0.5 * round(y * y)) * round(dy * y)),
    complex: gatedBy((y) => complex.scale(complex.mul(y, complex.mul(y, y)), -0.5)),
  },
} satisfies Record<string, Formulas>;

export function unbroadcastKernelOf(formulas: Formulas): Kernel {
  const kernel = kernelOf(formulas);
  return (inputs, attrs, context) => {
    requireSameShape(inputs[0], inputs[1]);
    return kernel(inputs, attrs, context);
  };
}

/** TensorFlow pairs these ops' elements by position, so only the sizes have to agree. */
function pairingKernelOf(formulas: Formulas): Kernel {
  const kernel = unbroadcastKernelOf(formulas);
  return ([y, dy], attrs, context) => kernel([y, dy.size === y.size ? dy.reshape(y.shape) : dy], attrs, context);
}

export const activationKernels: Kernels = {
  ...kernelsOf(ACTIVATIONS),
  ...kernelsOf(GRADIENTS_FROM_FEATURES, unbroadcastKernelOf),
  ...kernelsOf({ ...GRADIENTS_FROM_OUTPUTS, InvGrad: GRADIENTS_FROM_OUTPUTS.ReciprocalGrad }, pairingKernelOf),
};
