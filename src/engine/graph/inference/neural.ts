import { formatShape, type Shape } from "../../tensor/shape.js";
import type { Attrs } from "../attrs.js";
import {
  broadcast,
  differ,
  forOps,
  incompatible,
  likeFirstInput,
  merge,
  type Rule,
  type Rules,
  shapeIn,
  ShapeMismatch,
  UNKNOWN,
  withRank,
} from "./rule.js";

function formatOf(attrs: Attrs): string {
  return attrs.has("data_format") ? attrs.string("data_format") : "NHWC";
}

function channelAxis(rank: number, attrs: Attrs): number {
  return formatOf(attrs).startsWith("NC") ? 1 : rank - 1;
}

/** The shape after a window has slid over the spatial axes. `window` has a size for each of those. */
function slide(input: Shape, window: Shape, channels: number, attrs: Attrs): Shape {
  const channel = channelAxis(input.length, attrs);
  const padding = attrs.string("padding");
  const strides = attrs.ints("strides");
  const dilations = attrs.has("dilations") ? attrs.ints("dilations") : [];
  const pads = padding === "EXPLICIT" ? attrs.ints("explicit_paddings") : [];
  return input.map((size, axis) => {
    if (axis === 0 || axis === channel) return axis === 0 ? size : channels;
    if (size < 0 || strides.length !== input.length) return -1;
    if (padding === "SAME") return Math.ceil(size / strides[axis]);
    const width = window[axis - (channel === 1 ? 2 : 1)];
    const reach = (width - 1) * (dilations[axis] ?? 1) + 1;
    const padded = size + (pads[2 * axis] ?? 0) + (pads[2 * axis + 1] ?? 0);
    return width > 0 && padded >= reach ? Math.floor((padded - reach) / strides[axis]) + 1 : -1;
  });
}

function convolution(rank: number, isDepthwise: boolean): Rule {
  return ([images, filters], { attrs }) => {
    // Conv2D takes extra batch axes in some versions.
    if (formatOf(attrs).includes("VECT") || (images.shape?.length ?? 0) > rank) return UNKNOWN;
    const [input, filter] = [withRank(images.shape, rank), withRank(filters.shape, rank, "The filter")];
    const depth = input[channelAxis(rank, attrs)];
    const [filterDepth, count] = filter.slice(-2);
    if (isDepthwise ? differ(depth, filterDepth) : filterDepth > 0 && depth % filterDepth > 0) {
      throw incompatible(input, filter, `do not fit: the input has ${depth} channels, and the filter ${filterDepth}`);
    }
    const channels = !isDepthwise ? count : filterDepth < 0 || count < 0 ? -1 : filterDepth * count;
    return { shape: slide(input, filter, channels, attrs) };
  };
}

function pooling(rank: number): Rule {
  return ([images], { attrs }) => {
    const channel = channelAxis(rank, attrs);
    const window = attrs.ints("ksize");
    if (formatOf(attrs).includes("VECT") || window[0] !== 1 || window[channel] !== 1) return UNKNOWN;
    const input = withRank(images.shape, rank);
    return { shape: slide(input, window.toSpliced(channel, 1).slice(1), input[channel], attrs) };
  };
}

const biasAdd: Rule = ([{ shape }, bias], { attrs }) => {
  const [length] = withRank(bias.shape, 1, "The bias");
  if (!shape) return UNKNOWN;
  if (shape.length < 2) throw new ShapeMismatch(`The input must have 2 or more axes, but is ${formatShape(shape)}.`);
  const axis = channelAxis(shape.length, attrs);
  // Where NCHW has its channels changed between versions, except at rank 4.
  if (axis !== shape.length - 1 && shape.length !== 4) return { shape };
  if (differ(shape[axis], length)) throw incompatible(shape, bias.shape, "do not have the same number of channels");
  return { shape: shape.with(axis, Math.max(shape[axis], length)) };
};

export const NEURAL_RULES: Rules = {
  ...forOps("LRN LogSoftmax MaxPoolGrad MaxPool3DGrad Softmax", likeFirstInput),
  ...forOps("BiasAdd BiasAddV1", biasAdd),
  BiasAddGrad: ([{ shape }], { attrs }) => ({
    shape: [shape && (shape.length === 4 || formatOf(attrs) === "NHWC") ? shape[channelAxis(shape.length, attrs)] : -1],
  }),
  ...forOps("Conv2D _FusedConv2D", convolution(4, false)),
  ...forOps("DepthwiseConv2dNative FusedDepthwiseConv2dNative _FusedDepthwiseConv2dNative", convolution(4, true)),
  Conv3D: convolution(5, false),
  ...forOps("AvgPool MaxPool", pooling(4)),
  ...forOps("AvgPool3D MaxPool3D", pooling(5)),
  ...forOps("AvgPoolGrad Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput", ([sizes]) => {
    const shape = shapeIn(sizes);
    return { shape: shape?.length === 4 ? shape : [-1, -1, -1, -1] };
  }),
  ...forOps("Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter", ([, sizes]) => ({ shape: shapeIn(sizes) })),
  ...forOps("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", ([{ shape }, scale]) => [
    { shape },
    { shape: scale.shape },
    { shape: scale.shape },
  ]),
  ...forOps("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor", ([images, sizes]) => {
    const [batch, , , channels] = withRank(images.shape, 4);
    const [height = -1, width = -1] = shapeIn(sizes) ?? [];
    return { shape: [batch, height, width, channels] };
  }),
  SoftmaxCrossEntropyWithLogits: ([logits, labels]) => {
    const shape = withRank(broadcast(logits.shape, labels.shape), 2);
    return [{ shape: [shape[0]] }, { shape }];
  },
  SparseSoftmaxCrossEntropyWithLogits: ([logits, labels]) => {
    const [batch, classes] = withRank(logits.shape, 2, "The first input");
    const [rows] = merge([batch], withRank(labels.shape, 1, "The second input")) ?? [];
    return [{ shape: [rows] }, { shape: [rows, classes] }];
  },
};
