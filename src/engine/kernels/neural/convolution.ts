import { OpError } from "../../support/errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { type Epilogue, NO_EPILOGUE } from "../../simd/gemm.js";
import { formatShape, sameShape, type Shape, sizeOf } from "../../tensor/shape.js";
import { rowOf, transpose } from "../../tensor/strided.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import type { Kernel, Kernels } from "../kernel.js";
import { filterGradient, forward, inputGradient } from "./convolve.js";
import { depthwiseFilterGradient, depthwiseForward, depthwiseInputGradient } from "./depthwise.js";
import { requireRank, requireShape } from "../checks.js";
import { channelsOf, narrow, widen } from "./numeric.js";
import { finishPlainly } from "./product.js";
import { Layout, type Window, windowOf } from "./window.js";

/** A kind of convolution. Its tensors are widened and have their channels last. */
export interface Convolution {
  readonly rank: number;
  /** Checks that the filter suits the input, and says how many channels the result has. */
  outChannels(input: Shape, filter: Shape): number;
  forward(input: Tensor, filter: Tensor, window: Window, epilogue: Epilogue): Work<Tensor>;
  inputGradient(gradient: Tensor, filter: Tensor, window: Window, channels: number): Work<Tensor>;
  filterGradient(input: Tensor, gradient: Tensor, window: Window, filter: Shape): Work<Tensor>;
}

/** Cuts the last axis of both tensors into groups, and joins what `compute` makes of each pair along that axis. */
function* byGroups(
  groups: number,
  a: Tensor,
  b: Tensor,
  compute: (a: Tensor, b: Tensor) => Work<Tensor>,
): Work<Tensor> {
  if (groups === 1) return yield* compute(a, b);
  const [aGroups, bGroups] = [a, b].map((tensor) => {
    const [outer, width] = [tensor.shape.slice(0, -1), channelsOf(tensor) / groups];
    return transpose(tensor.reshape([sizeOf(outer), groups, width]), [1, 0, 2]).reshape([groups, ...outer, width]);
  });
  const parts: Tensor[] = [];
  for (let group = 0; group < groups; group++) parts.push(yield* compute(rowOf(aGroups, group), rowOf(bGroups, group)));
  const [outer, width] = [parts[0].shape.slice(0, -1), channelsOf(parts[0])];
  const stack = Tensor.zeros(a.dtype, [groups, sizeOf(outer), width]);
  parts.forEach((part, group) => stack.numbers.set(part.numbers, group * part.size));
  return transpose(stack, [1, 0, 2]).reshape([...outer, groups * width]);
}

function misfit(rule: string, input: Shape, filter: Shape): OpError {
  return new OpError(
    `${rule}: the input is ${formatShape(input)} with channels last, and the filter ${formatShape(filter)}`,
  );
}

export function ordinary(rank: number): Convolution {
  return {
    rank,
    outChannels(input, filter) {
      const groups = input[rank - 1] / filter[rank - 2];
      if (!Number.isInteger(groups) || groups < 1) {
        throw misfit("The input's depth must be evenly divisible by the filter's depth", input, filter);
      }
      if (filter[rank - 1] % groups !== 0) {
        throw misfit(`The output's depth must be evenly divisible by the ${groups} groups`, input, filter);
      }
      return filter[rank - 1];
    },
    *forward(input, filter, window, epilogue) {
      const groups = channelsOf(input) / filter.shape[rank - 2];
      if (groups === 1) return yield* forward(input, filter, window, epilogue);
      const sums = yield* byGroups(groups, input, filter, (part, weights) => forward(part, weights, window));
      return finishPlainly(sums, epilogue);
    },
    inputGradient: (gradient, filter, window, channels) =>
      byGroups(channels / filter.shape[rank - 2], gradient, filter, (a, b) => inputGradient(a, b, window)),
    filterGradient: (input, gradient, window, filter) =>
      byGroups(channelsOf(input) / filter[rank - 2], input, gradient, (a, b) => filterGradient(a, b, window)),
  };
}

export const DEPTHWISE: Convolution = {
  rank: 4,
  outChannels(input, filter) {
    if (input[3] !== filter[2]) throw misfit("The input and the filter must have the same depth", input, filter);
    return filter[2] * filter[3];
  },
  forward: depthwiseForward,
  inputGradient: depthwiseInputGradient,
  filterGradient: depthwiseFilterGradient,
};

interface Geometry {
  readonly layout: Layout;
  readonly window: Window;
  readonly inShape: Shape;
  readonly outShape: Shape;
}

// A node mostly sees the same shapes in every run, and reading its attributes takes as long as a small convolution.
const newMemo = (): { last?: { input: Shape; filter: Shape; geometry: Geometry } } => ({});

function geometryOf(kind: Convolution, input: Shape, filter: Shape, attrs: Attrs): Geometry {
  const memo = attrs.derived(newMemo);
  const { last } = memo;
  if (last && sameShape(last.input, input) && sameShape(last.filter, filter)) return last.geometry;
  requireRank("The input", input, kind.rank);
  requireRank("The filter", filter, kind.rank);
  const layout = new Layout(attrs);
  const inShape = layout.order(input);
  const outChannels = kind.outChannels(inShape, filter);
  const window = windowOf(inShape, filter.slice(0, -2), attrs, layout);
  const geometry = { layout, window, inShape, outShape: window.outShape(outChannels) };
  memo.last = { input, filter, geometry };
  return geometry;
}

/** The result is still widened. */
export function* convolution(
  kind: Convolution,
  input: Tensor,
  filter: Tensor,
  attrs: Attrs,
  epilogue = NO_EPILOGUE,
): Work<Tensor> {
  const { layout, window } = geometryOf(kind, input.shape, filter.shape, attrs);
  if (filter.size === 0) throw new OpError(`The filter must not be empty, but is ${formatShape(filter.shape)}`);
  return yield* layout.fromChannelsLast(
    yield* kind.forward(yield* layout.toChannelsLast(widen(input)), widen(filter), window, epilogue),
  );
}

function forwardKernel(kind: Convolution): Kernel {
  return function* ([input, filter], attrs) {
    return narrow(yield* convolution(kind, input, filter, attrs), input.dtype);
  };
}

/** How a gradient op is told the shape of its result: by a vector of sizes, or by a tensor of that shape. */
type ShapeSource = (tensor: Tensor) => Shape;
const likeTensor: ShapeSource = (tensor) => tensor.shape;
const fromSizes: ShapeSource = (sizes) => {
  requireRank("The list of sizes", sizes.shape, 1);
  return sizes.toNumbers();
};

function incoming(gradient: Tensor, { layout, outShape }: Geometry): Work<Tensor> {
  requireRank("out_backprop", gradient.shape, outShape.length);
  requireShape("out_backprop, with channels last,", layout.order(gradient.shape), outShape);
  return layout.toChannelsLast(widen(gradient));
}

function inputGradientKernel(kind: Convolution, shapeOf: ShapeSource): Kernel {
  return function* ([source, filter, gradient], attrs) {
    let shape = shapeOf(source);
    if (shape.length === 2 && kind.rank === 4) {
      // Only the height and width may be given.
      const [batch, channels] = [gradient.shape[0], filter.shape[2]];
      shape = new Layout(attrs).isChannelsFirst ? [batch, channels, ...shape] : [batch, ...shape, channels];
    }
    if (sizeOf(shape) === 0 || filter.size === 0) return Tensor.zeros(filter.dtype, shape);
    const geometry = geometryOf(kind, shape, filter.shape, attrs);
    const { layout, window, inShape } = geometry;
    const result = yield* kind.inputGradient(
      yield* incoming(gradient, geometry),
      widen(filter),
      window,
      inShape[kind.rank - 1],
    );
    return narrow(yield* layout.fromChannelsLast(result), filter.dtype);
  };
}

function filterGradientKernel(kind: Convolution, shapeOf: ShapeSource): Kernel {
  return function* ([input, source, gradient], attrs) {
    const shape = shapeOf(source);
    if (sizeOf(shape) === 0) return Tensor.zeros(input.dtype, shape);
    const geometry = geometryOf(kind, input.shape, shape, attrs);
    const images = yield* geometry.layout.toChannelsLast(widen(input));
    return narrow(
      yield* kind.filterGradient(images, yield* incoming(gradient, geometry), geometry.window, shape),
      input.dtype,
    );
  };
}

/** The op for any rank, whose input may have several batch axes. */
function* genericConvolution([input, filter]: readonly Tensor[], attrs: Attrs): Work<Tensor> {
  const batch = input.shape.slice(0, attrs.int("batch_dims"));
  const images = input.reshape([sizeOf(batch), ...input.shape.slice(batch.length)]);
  if (images.rank < 3) throw new OpError(`The input ${formatShape(input.shape)} has no spatial dimension`);
  const groups = attrs.int("groups");
  const inShape = new Layout(attrs).order(images.shape);
  if (inShape.at(-1) !== groups * filter.shape[filter.rank - 2]) {
    throw misfit(`The input's depth must be the filter's depth times ${groups}`, inShape, filter.shape);
  }
  const result = yield* convolution(ordinary(images.rank), images, filter, attrs);
  return narrow(result.reshape([...batch, ...result.shape.slice(1)]), input.dtype);
}

const [PLANAR, VOLUMETRIC] = [ordinary(4), ordinary(5)];

export const convolutionKernels: Kernels = {
  Conv: genericConvolution,
  Conv2D: forwardKernel(PLANAR),
  Conv2DBackpropInput: inputGradientKernel(PLANAR, fromSizes),
  Conv2DBackpropInputV2: inputGradientKernel(PLANAR, likeTensor),
  Conv2DBackpropFilter: filterGradientKernel(PLANAR, fromSizes),
  Conv2DBackpropFilterV2: filterGradientKernel(PLANAR, likeTensor),
  Conv3D: forwardKernel(VOLUMETRIC),
  Conv3DBackpropInput: inputGradientKernel(VOLUMETRIC, likeTensor),
  Conv3DBackpropInputV2: inputGradientKernel(VOLUMETRIC, fromSizes),
  Conv3DBackpropFilter: filterGradientKernel(VOLUMETRIC, likeTensor),
  Conv3DBackpropFilterV2: filterGradientKernel(VOLUMETRIC, fromSizes),
  DepthwiseConv2dNative: forwardKernel(DEPTHWISE),
  DepthwiseConv2dNativeBackpropInput: inputGradientKernel(DEPTHWISE, fromSizes),
  DepthwiseConv2dNativeBackpropFilter: filterGradientKernel(DEPTHWISE, fromSizes),
};
