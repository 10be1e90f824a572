import type { PartialShape } from "../../tensor/shape.js";
import {
  axisIn,
  broadcast,
  differ,
  forOps,
  incompatible,
  knownScalar,
  knownSize,
  knownValues,
  likeFirstInput,
  MAX_FOLDED_ELEMENTS,
  merge,
  mergeAll,
  type Rule,
  type Rules,
  SCALAR,
  UNKNOWN,
  unknownDimensions,
  withRank,
} from "./rule.js";

const UNARY = `Abs Acos Acosh Angle AsString Asin Asinh Atan Atanh Ceil CheckNumerics CheckNumericsV2 ClipByValue
  ComplexAbs Conj Cos Cosh Cumprod Cumsum CumulativeLogsumexp Digamma Elu Erf Erfc Erfinv Exp Expm1 FFT FFT2D Floor IFFT
  IFFT2D Imag Inv Invert IsFinite IsInf IsNan LeakyRelu Lgamma Log Log1p LogicalNot Ndtri Neg Real Reciprocal Relu Relu6
  Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square StaticRegexFullMatch StaticRegexReplace
  StringLength StringLower StringToHashBucketFast StringToNumber StringUpper Tan Tanh`;

const BROADCASTING = `Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan FloorDiv FloorMod Greater GreaterEqual
  Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Mod MulNoNan Polygamma Pow Prelu RealDiv RightShift
  SquaredDifference TruncateDiv TruncateMod Xdivy Xlog1py Xlogy Zeta`;

const GRADIENTS = `EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad
  SoftplusGrad SoftsignGrad SqrtGrad TanhGrad`;

const broadcasting: Rule = ([a, b]) => ({ shape: broadcast(a.shape, b.shape) });

/** Also computes with the sizes that flow through it. */
function arithmetic(apply: (a: number, b: number) => number): Rule {
  return ([a, b]) => {
    const shape = broadcast(a.shape, b.shape);
    const [left, right] = [a.values, b.values];
    if (!left || !right || !shape || shape.length > 1) return { shape };
    const values = Array.from({ length: shape[0] ?? 1 }, (_, index) => {
      const [x, y] = [left[index % left.length], right[index % right.length]];
      return x === undefined || y === undefined ? undefined : apply(x, y);
    });
    return { shape, values };
  };
}

const reduction: Rule = ([{ shape }, axes], { attrs }) => {
  const keepsDimensions = attrs.bool("keep_dims");
  if (!shape) return UNKNOWN;
  const reduced = knownValues(axes)?.map((axis) => axisIn(shape, axis));
  if (!reduced) return { shape: keepsDimensions ? unknownDimensions(shape.length) : undefined };
  return { shape: shape.flatMap((size, axis) => (!reduced.includes(axis) ? [size] : keepsDimensions ? [1] : [])) };
};

function matrixProduct(a: PartialShape, b: PartialShape, transposesA: boolean, transposesB: boolean): number[] {
  const [left, right] = [withRank(a?.slice(-2), 2, "The first input"), withRank(b?.slice(-2), 2, "The second input")];
  const [rows, columnsOfA] = transposesA ? left.toReversed() : left;
  const [rowsOfB, columns] = transposesB ? right.toReversed() : right;
  if (differ(columnsOfA, rowsOfB)) {
    throw incompatible(a, b, `cannot be multiplied: the inner sizes are ${columnsOfA} and ${rowsOfB}`);
  }
  return [rows, columns];
}

export const MATH_RULES: Rules = {
  ...forOps(UNARY, likeFirstInput),
  ...forOps(BROADCASTING, broadcasting),
  ...forOps(`${GRADIENTS} AddN`, (inputs) => ({ shape: mergeAll(inputs) })),
  ...forOps(
    "Add AddV2",
    arithmetic((a, b) => a + b),
  ),
  Sub: arithmetic((a, b) => a - b),
  Mul: arithmetic((a, b) => a * b),
  Maximum: arithmetic(Math.max),
  Minimum: arithmetic(Math.min),
  ...forOps("Equal NotEqual", (inputs, context) =>
    context.attrs.bool("incompatible_shape_error") ? broadcasting(inputs, context) : UNKNOWN,
  ),
  Cast: ([{ shape, values }]) => ({ shape, values }),
  Select: ([, a, b]) => ({ shape: merge(a.shape, b.shape) }),
  SelectV2: ([condition, a, b]) => ({ shape: broadcast(condition.shape, broadcast(a.shape, b.shape)) }),
  L2Loss: () => SCALAR,

  ...forOps("All Any EuclideanNorm Max Mean Min Sum", reduction),
  Prod: (inputs, context) => {
    const [factors, axes] = inputs.map(knownValues);
    const isWhole = inputs[0].shape?.length === 1 && axes?.length === 1;
    const values = isWhole && factors ? [factors.reduce((product, factor) => product * factor, 1)] : undefined;
    return { ...reduction(inputs, context), values };
  },
  ...forOps("ArgMax ArgMin", ([{ shape }, dimension]) => {
    const axis = knownScalar(dimension);
    if (!shape) return UNKNOWN;
    return {
      shape: axis === undefined ? unknownDimensions(shape.length - 1) : shape.toSpliced(axisIn(shape, axis), 1),
    };
  }),
  ...forOps("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum", ([data, ids, count]) => ({
    shape: data.shape && ids.shape && [knownScalar(count) ?? -1, ...data.shape.slice(ids.shape.length)],
  })),
  ...forOps("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum", ([{ shape }]) => ({
    shape: shape?.toSpliced(0, 1, -1),
  })),
  TopKV2: ([input, k]) => {
    const shape = input.shape?.toSpliced(-1, 1, knownScalar(k) ?? -1);
    return [{ shape }, { shape }];
  },

  ...forOps("MatMul _FusedMatMul", ([a, b], { attrs }) => {
    const [left, right] = [withRank(a.shape, 2, "The first input"), withRank(b.shape, 2, "The second input")];
    return { shape: matrixProduct(left, right, attrs.bool("transpose_a"), attrs.bool("transpose_b")) };
  }),
  ...forOps("BatchMatMul BatchMatMulV2 BatchMatMulV3", ([a, b], { attrs }) => {
    const matrix = matrixProduct(a.shape, b.shape, attrs.bool("adj_x"), attrs.bool("adj_y"));
    return { shape: broadcast(a.shape?.slice(0, -2), b.shape?.slice(0, -2))?.concat(matrix) };
  }),

  Range: (inputs) => {
    const [start, limit, delta] = inputs.map(knownScalar);
    if (start === undefined || limit === undefined || !delta) return { shape: [-1] };
    const length = Math.ceil((limit - start) / delta) || 0;
    const isSmall = length <= MAX_FOLDED_ELEMENTS;
    return {
      shape: [length],
      values: isSmall ? Array.from({ length }, (_, index) => start + index * delta) : undefined,
    };
  },
  LinSpace: ([, , count]) => ({ shape: [knownScalar(count) ?? -1] }),
  Size: ([{ shape }]) => ({ shape: [], values: [knownSize(shape)] }),
};
