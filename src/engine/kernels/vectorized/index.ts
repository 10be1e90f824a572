import type { Attrs } from "../../graph/attrs.js";
import { ELEMENTWISE_OPS, type ElementwiseOp } from "../../simd/routines.js";
import { sameShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import type { Kernel, Outputs } from "../kernel.js";
import { isHeldAsFloat32, MIN_ELEMENTS } from "./blocks.js";
import { sweepFast, sweepOnce } from "./elementwise.js";
import { concatFast, padFast } from "./joining.js";
import { type FastReduction, reduceFast, softmaxFast } from "./reductions.js";
import { resizeBilinearFast } from "./resize.js";
import { splitFast } from "./slicing.js";
import { transposeFast } from "./transpose.js";

/**
 * Computes an op in WebAssembly SIMD, with the plain kernel's special values. It answers `undefined` for what it leaves
 * to that kernel: other dtypes, small tensors and invalid inputs.
 */
type FastPath = (inputs: readonly Tensor[], attrs: Attrs) => Work<Outputs> | undefined;

function elementwise(op: ElementwiseOp): FastPath {
  const canBroadcast = !op.endsWith("Grad");
  return ([x, y]) => (canBroadcast || sameShape(x.shape, y.shape) ? sweepOnce(x, [op, y]) : undefined);
}

/** Each operand has a buffer of its own in the scratch memory. */
const MAX_ADDENDS = 64;

const addN: FastPath = ([first, ...rest]) => {
  const isPlain =
    first.dtype !== "float32" ||
    rest.length === 0 ||
    rest.length > MAX_ADDENDS ||
    rest.some(({ shape }) => !sameShape(shape, first.shape));
  return isPlain
    ? undefined
    : sweepFast(
        first,
        rest.map((operand) => ["Add", operand]),
      );
};

const cast: FastPath = ([x], attrs) => {
  const dtype = attrs.type("DstT");
  if (dtype === x.dtype || !isHeldAsFloat32(dtype) || attrs.bool("Truncate")) return undefined;
  return sweepFast(x, [["Mul", Tensor.scalar(x.dtype, 1)]], dtype);
};

function* reshaping(work: Work<Tensor>, shape: readonly number[]): Work<Tensor> {
  return (yield* work).reshape(shape);
}

function reduction(op: FastReduction): FastPath {
  return ([x, given], attrs) => {
    const axes = given.toNumbers();
    const isReduced = x.shape.map((_, axis) => axes.includes(axis) || axes.includes(axis - x.rank));
    if (isReduced.filter(Boolean).length !== axes.length) return undefined;
    const work = reduceFast(
      op,
      x,
      x.shape.map((size, axis) => (isReduced[axis] ? 1 : size)),
    );
    if (!work || attrs.bool("keep_dims")) return work;
    return reshaping(
      work,
      x.shape.filter((_, axis) => !isReduced[axis]),
    );
  };
}

export const FAST_PATHS: Readonly<Record<string, FastPath>> = {
  ...Object.fromEntries(ELEMENTWISE_OPS.map((op) => [op, elementwise(op)])),
  AddV2: elementwise("Add"),
  RealDiv: elementwise("Div"),
  LeakyRelu: ([x], attrs) => sweepOnce(x, ["LeakyRelu", Tensor.scalar("float32", attrs.float("alpha"))]),
  AddN: addN,
  Sum: reduction("Sum"),
  Mean: reduction("Mean"),
  Max: reduction("Max"),
  Min: reduction("Min"),
  Cast: cast,
  Transpose: ([input, order]) => (order.rank === 1 ? transposeFast(input, order.toNumbers()) : undefined),
  Split: ([axis, input], attrs) => splitFast(input, axis, attrs.int("num_split")),
  Pad: padFast,
  ConcatV2: concatFast,
  ResizeBilinear: resizeBilinearFast,
  Softmax: ([logits]) => softmaxFast(logits),
};

/** The kernel with its op's fast path laid over it, if there is one. */
export function withFastPath(op: string, plain: Kernel): Kernel {
  if (!Object.hasOwn(FAST_PATHS, op)) return plain;
  const fast = FAST_PATHS[op];
  const main = op === "Split" ? 1 : 0;
  return (inputs, attrs, context) => {
    // Small jobs are turned away at once. A broadcast has at most all pairs of its operands' elements.
    const isWorthTrying =
      isHeldAsFloat32(inputs[main].dtype) && inputs[0].size * (inputs[1]?.size ?? 1) >= MIN_ELEMENTS;
    return (isWorthTrying ? fast(inputs, attrs) : undefined) ?? plain(inputs, attrs, context);
  };
}
