import { OpError, UnsupportedError } from "../../support/errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { type Epilogue, NO_EPILOGUE } from "../../simd/gemm.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import type { Kernel, Kernels } from "../kernel.js";
import { ACTIVATIONS } from "../math/activations.js";
import type { Formulas } from "../math/loops.js";
import { erf } from "../math/special.js";
import { applying } from "../math/sweep.js";
import { chain } from "../vectorized/compose.js";
import { sweepFast } from "../vectorized/elementwise.js";
import { normalization, perChannel } from "./batch-norm.js";
import { type Convolution, convolution, DEPTHWISE, ordinary } from "./convolution.js";
import { matMul } from "./matmul.js";
import { narrow, widen } from "./numeric.js";
import { requireMinRank, requireShape } from "../checks.js";
import { Layout } from "./window.js";

// Ops that Grappler and the TF.js converter make of a product or convolution and the ops after it.

/** One of the `fused_ops`. It is handed its own share of the op's `args`. */
interface Stage {
  readonly argCount: number;
  apply(x: Tensor, args: readonly Tensor[], attrs: Attrs): Work<Tensor>;
}

function activation(apply: (x: Tensor, attrs: Attrs) => Work<Tensor>): Stage {
  return { argCount: 0, apply: (x, _, attrs) => apply(x, attrs) };
}

function formula(float: (x: number) => number): Stage {
  const formulas: Formulas = { float };
  return activation((x) => applying(formulas, x));
}

function channelVectors(x: Tensor, args: readonly Tensor[], attrs: Attrs): Tensor[] {
  return args.map((arg) => perChannel("Each fused argument", arg, new Layout(attrs).channelShape(x)));
}

const SWISH = activation((x) => chain(x, ["Sigmoid"], ["Mul", x]));

const STAGES: Readonly<Record<string, Stage>> = {
  BiasAdd: { argCount: 1, apply: (x, args, attrs) => chain(x, ["Add", channelVectors(x, args, attrs)[0]]) },
  Add: { argCount: 1, apply: (x, [addend]) => chain(x, ["Add", widen(addend)]) },
  Mul: { argCount: 1, apply: (x, [factor]) => chain(x, ["Mul", widen(factor)]) },
  Prelu: { argCount: 1, apply: (x, [slope]) => chain(x, ["Prelu", widen(slope)]) },
  FusedBatchNorm: {
    argCount: 4,
    *apply(x, args, attrs) {
      return yield* chain(x, ...(yield* normalization(channelVectors(x, args, attrs), attrs.float("epsilon"))));
    },
  },
  Relu: activation((x) => chain(x, ["Relu"])),
  Relu6: activation((x) => chain(x, ["Relu6"])),
  Elu: activation((x) => chain(x, ["Elu"])),
  Sigmoid: activation((x) => chain(x, ["Sigmoid"])),
  Tanh: activation((x) => chain(x, ["Tanh"])),
  LeakyRelu: activation((x, attrs) => {
    const alpha = attrs.float("leakyrelu_alpha");
    return sweepFast(x, [["LeakyRelu", Tensor.scalar(x.dtype, alpha)]]) ?? applying(ACTIVATIONS.LeakyRelu, x, x, alpha);
  }),
  Softplus: activation((x) => applying(ACTIVATIONS.Softplus, x)),
  GeluExact: formula((x) => 0.5 * x * (1 + erf(x * Math.SQRT1_2))),
  GeluApproximate: formula((x) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x * x * x)))),
  Mish: formula((x) => x * Math.tanh(Math.log1p(Math.exp(x)))),
  _FusedHardSwish: formula((x) => (x * Math.min(Math.max(x + 3, 0), 6)) / 6),
  _MklSwish: SWISH,
};

const CLAMPS = new Map<string, Epilogue>([
  ["Relu", { low: 0, high: Infinity }],
  ["Relu6", { low: 0, high: 6 }],
]);

function stageOf(name: string): Stage {
  if (!Object.hasOwn(STAGES, name)) {
    throw new UnsupportedError(`The fused op "${name}" is not supported. Export the model without fusing its ops`);
  }
  return STAGES[name];
}

/** A node's `fused_ops`. A leading bias and clamp cost nothing while the sums are still in registers. */
interface Fusion {
  readonly names: readonly string[];
  readonly argCount: number;
  readonly hasBias: boolean;
  readonly clamp: Epilogue;
  readonly rest: readonly Stage[];
}

function readFusion(attrs: Attrs): Fusion {
  // The TF.js converter writes NoOp where there is no bias.
  const names = attrs.strings("fused_ops").filter((name) => name !== "NoOp");
  const stages = names.map(stageOf);
  const argCount = stages.reduce((count, stage) => count + stage.argCount, 0);
  const hasBias = names[0] === "BiasAdd";
  const clamp = CLAMPS.get(names[Number(hasBias)]);
  const rest = stages.slice(Number(hasBias) + (clamp ? 1 : 0));
  return { names, argCount, hasBias, clamp: clamp ?? NO_EPILOGUE, rest };
}

/** `sum` computes the widened product or convolution, and applies the epilogue to it. */
function fusedKernel(
  weightsRank: number,
  channelsOf: (weights: Tensor, attrs: Attrs) => number,
  sum: (input: Tensor, weights: Tensor, attrs: Attrs, epilogue: Epilogue) => Work<Tensor>,
): Kernel {
  return function* (inputs, attrs) {
    const { names, argCount, hasBias, clamp, rest } = attrs.derived(readFusion);
    if (inputs.length !== 2 + argCount) {
      throw new OpError(`The fused ops [${names}] take ${argCount} arguments, but got ${inputs.length - 2}`);
    }
    requireMinRank("The second operand", inputs[1], weightsRank);
    if (hasBias) requireShape("The bias", inputs[2].shape, [channelsOf(inputs[1], attrs)]);
    const epilogue = hasBias
      ? { low: clamp.low, high: clamp.high, bias: widen(inputs[2]).data as Float32Array }
      : clamp;

    let result = yield* sum(inputs[0], inputs[1], attrs, epilogue);
    const args = inputs.slice(hasBias ? 3 : 2);
    for (const stage of rest) result = yield* stage.apply(result, args.splice(0, stage.argCount), attrs);
    return narrow(result, inputs[0].dtype);
  };
}

function fusedConvolution(kind: Convolution): Kernel {
  return fusedKernel(
    4,
    ({ shape }) => shape[shape.length - 1] * (kind === DEPTHWISE ? shape[2] : 1),
    (input, filter, attrs, epilogue) => convolution(kind, input, filter, attrs, epilogue),
  );
}

export const fusedKernels: Kernels = {
  _FusedMatMul: fusedKernel(2, ({ shape }, attrs) => shape[attrs.bool("transpose_b") ? 0 : 1], matMul),
  _FusedConv2D: fusedConvolution(ordinary(4)),
  _FusedConv3D: fusedConvolution(ordinary(5)),
  _FusedDepthwiseConv2dNative: fusedConvolution(DEPTHWISE),
  FusedDepthwiseConv2dNative: fusedConvolution(DEPTHWISE),
};
