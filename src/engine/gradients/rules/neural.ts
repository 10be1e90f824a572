import type { Term } from "../builder.js";
import { type Backward, each, type Rule, type Rules } from "./rule.js";

function convolution(version = ""): Rule {
  return ({ b, op, dy, inputs: [x, filter], attrs }) => [
    b.op(`${op}BackpropInput${version}`, [b.shape(x), filter, dy], attrs.given),
    b.op(`${op}BackpropFilter${version}`, [x, b.shape(filter), dy], attrs.given),
  ];
}

function rowSums({ b }: Backward, terms: Term): Term {
  return b.op("Sum", [terms, -1], { keep_dims: true });
}

function throughSoftmax(backward: Backward, probabilities: Term, dy: Term): Term {
  const { b } = backward;
  return b.mul(b.sub(dy, rowSums(backward, b.mul(dy, probabilities))), probabilities);
}

/** The op's second output is its loss's derivative by the logits. */
function crossEntropyByLogits(backward: Backward): Term {
  const { b, dy, dys, x: logits, outputs } = backward;
  const gradient = b.mul(b.op("ExpandDims", [dy, -1]), outputs[1]);
  return dys[1] ? b.add(gradient, throughSoftmax(backward, b.op("Softmax", [logits]), dys[1])) : gradient;
}

function batchNorm({ b, op, dy, inputs: [x, scale, , ...moving], outputs, attrs }: Backward): Term[] {
  const moments = attrs.bool("is_training") ? outputs.slice(3, 5) : moving;
  const gradientOp = op.replace("Norm", "NormGrad");
  return b.outputsOf(gradientOp, [dy, x, scale, ...moments, ...outputs.slice(5)], attrs.given).slice(0, 3);
}

export const NEURAL_RULES: Rules = {
  BiasAdd: ({ b, dy, attrs }) => [dy, b.op("BiasAddGrad", [dy], attrs.given)],
  Softmax: (backward) => throughSoftmax(backward, backward.out, backward.dy),
  LogSoftmax(backward) {
    const { b, dy, out } = backward;
    return b.sub(dy, b.mul(rowSums(backward, dy), b.op("Exp", [out])));
  },
  SoftmaxCrossEntropyWithLogits(backward) {
    const { b, dy, x: logits } = backward;
    return [crossEntropyByLogits(backward), b.mul(b.op("ExpandDims", [dy, -1]), b.neg(b.op("LogSoftmax", [logits])))];
  },
  SparseSoftmaxCrossEntropyWithLogits: crossEntropyByLogits,
  ...each("Conv2D DepthwiseConv2dNative", convolution()),
  Conv3D: convolution("V2"),
  Conv2DBackpropInput: ({ b, dy, inputs: [, filter, x], attrs }) => [
    undefined,
    b.op("Conv2DBackpropFilter", [dy, b.shape(filter), x], attrs.given),
    b.op("Conv2D", [dy, filter], attrs.given),
  ],
  ...each("MaxPool MaxPool3D", ({ b, op, dy, x, out, attrs }) => b.op(`${op}Grad`, [x, out, dy], attrs.given)),
  ...each("AvgPool AvgPool3D", ({ b, op, dy, x, attrs }) => b.op(`${op}Grad`, [b.shape(x), dy], attrs.given)),
  ...each("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", batchNorm),
  LRN: ({ b, dy, x, out, attrs }) => b.op("LRNGrad", [dy, x, out], attrs.given),
  ...each("ResizeBilinear ResizeBicubic", ({ b, op, dy, x, attrs }) => b.op(`${op}Grad`, [dy, x], attrs.given)),
  ResizeNearestNeighbor: ({ b, op, dy, x, attrs }) =>
    b.op(`${op}Grad`, [dy, b.op("Slice", [b.shape(x), [1], [2]])], attrs.given),
  FakeQuantWithMinMaxArgs: ({ b, op, dy, x, attrs }) => b.op(`${op}Gradient`, [dy, x], attrs.given),
  ...each("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", ({ b, op, dy, inputs, attrs }) =>
    b.outputsOf(`${op}Gradient`, [dy, ...inputs], attrs.given),
  ),
};
