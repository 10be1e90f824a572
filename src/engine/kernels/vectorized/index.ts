import type { Attrs } from "../../graph/attrs.js";
import { ELEMENTWISE_OPS, type ElementwiseOp } from "../../simd/routines.js";
import { sameShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import type { Kernel } from "../kernel.js";
import { MIN_ELEMENTS } from "./blocks.js";
import { sweepFast } from "./elementwise.js";
import { concatFast, padFast } from "./joining.js";
import { type FastReduction, reduceFast, softmaxFast } from "./reductions.js";
import { resizeBilinearFast } from "./resize.js";

/**
 * Computes an op in WebAssembly SIMD, with the plain kernel's special values. It answers `undefined` for what it leaves
 * to that kernel: other dtypes, small tensors and invalid inputs.
 */
type FastPath = (inputs: readonly Tensor[], attrs: Attrs) => Work<Tensor> | undefined;

function elementwise(op: ElementwiseOp): FastPath {
  const canBroadcast = !op.endsWith("Grad");
  return ([x, y]) => (canBroadcast || sameShape(x.shape, y.shape) ? sweepFast(x, [[op, y]]) : undefined);
}

const biasAdd: FastPath = ([value, bias], attrs) => {
  const isFirst = attrs.has("data_format") && attrs.string("data_format") === "NCHW";
  const axis = isFirst ? 1 : value.rank - 1;
  if (value.rank < 2 || !sameShape(bias.shape, [value.shape[axis]])) return undefined;
  return sweepFast(value, [["Add", bias.reshape(value.shape.map((size, i) => (i === axis ? size : 1)))]]);
};

const addN: FastPath = ([first, ...rest]) => {
  const isPlain = rest.length === 0 || rest.length > 64 || rest.some(({ shape }) => !sameShape(shape, first.shape));
  return isPlain
    ? undefined
    : sweepFast(
        first,
        rest.map((operand) => ["Add", operand]),
      );
};

function reduceOver(
  op: FastReduction,
  x: Tensor,
  axes: readonly number[],
  keepsAxes: boolean,
): Work<Tensor> | undefined {
  const isReduced = x.shape.map((_, axis) => axes.includes(axis) || axes.includes(axis - x.rank));
  if (isReduced.filter(Boolean).length !== axes.length) return undefined;
  const kept = x.shape.map((size, axis) => (isReduced[axis] ? 1 : size));
  const work = reduceFast(op, x, kept);
  return keepsAxes
    ? work
    : work &&
        reshaping(
          work,
          kept.filter((_, axis) => !isReduced[axis]),
        );
}

function* reshaping(work: Work<Tensor>, shape: readonly number[]): Work<Tensor> {
  return (yield* work).reshape(shape);
}

function reduction(op: FastReduction): FastPath {
  return ([x, axes], attrs) => reduceOver(op, x, axes.toNumbers(), attrs.bool("keep_dims"));
}

const biasAddGrad: FastPath = ([gradient], attrs) => {
  const channelAxis = attrs.string("data_format") === "NCHW" ? 1 : gradient.rank - 1;
  const axes = [...gradient.shape.keys()].filter((axis) => axis !== channelAxis);
  return gradient.rank < 2 ? undefined : reduceOver("Sum", gradient, axes, false);
};

export const FAST_PATHS: Readonly<Record<string, FastPath>> = {
  ...Object.fromEntries(ELEMENTWISE_OPS.map((op) => [op, elementwise(op)])),
  AddV2: elementwise("Add"),
  RealDiv: elementwise("Div"),
  LeakyRelu: ([x], attrs) => sweepFast(x, [["LeakyRelu", Tensor.scalar("float32", attrs.float("alpha"))]]),
  AddN: addN,
  BiasAdd: biasAdd,
  BiasAddV1: biasAdd,
  BiasAddGrad: biasAddGrad,
  Sum: reduction("Sum"),
  Mean: reduction("Mean"),
  Max: reduction("Max"),
  Min: reduction("Min"),
  Pad: padFast,
  ConcatV2: concatFast,
  ResizeBilinear: resizeBilinearFast,
  Softmax: ([logits]) => softmaxFast(logits),
};

/** The kernel with its op's fast path laid over it, if there is one. */
export function withFastPath(op: string, plain: Kernel): Kernel {
  if (!Object.hasOwn(FAST_PATHS, op)) return plain;
  const fast = FAST_PATHS[op];
  return (inputs, attrs, context) => {
    // Small jobs are turned away at once. A broadcast has at most all pairs of its operands' elements.
    const isWorthTrying = inputs[0].dtype === "float32" && inputs[0].size * (inputs[1]?.size ?? 1) >= MIN_ELEMENTS;
    return (isWorthTrying ? fast(inputs, attrs) : undefined) ?? plain(inputs, attrs, context);
  };
}
