import { OpError } from "../../errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { lanesOf } from "../../tensor/dtype.js";
import { formatShape, sizeOf } from "../../tensor/shape.js";
import { type NumberArray, Tensor } from "../../tensor/tensor.js";
import { asOperand, settle } from "../arithmetic.js";
import type { Kernels } from "../kernel.js";
import { narrow, requireRank, widen } from "./numeric.js";

function channelAxis(value: Tensor, attrs: Attrs): number {
  if (value.rank < 2) throw new OpError(`Input tensor must be at least 2D: ${formatShape(value.shape)}`);
  return attrs.has("data_format") && attrs.string("data_format") === "NCHW" ? 1 : value.rank - 1;
}

/**
 * Visits a tensor's entries in runs: `visit(at, channel, step, count)` stands for `count` entries from `at` on, whose
 * entries in a vector of channels begin at `channel` and lie `step` apart.
 */
function forEachRun(
  value: Tensor,
  axis: number,
  visit: (at: number, channel: number, step: number, count: number) => void,
): void {
  const lanes = lanesOf(value.dtype);
  const [channels, inner] = [value.shape[axis] * lanes, sizeOf(value.shape.slice(axis + 1))];
  for (let at = 0; at < value.data.length; at += channels * inner) {
    if (inner === 1) visit(at, 0, 1, channels);
    else if (lanes === 1) for (let c = 0; c < channels; c++) visit(at + c * inner, c, 0, inner);
    else
      for (let i = 0; i < channels * inner; i += lanes) visit(at + i, Math.floor(i / lanes / inner) * lanes, 1, lanes);
  }
}

// In both kernels, 64-bit integers take the same loop: `+` serves bigints too.

function biasAdd([value, bias]: readonly Tensor[], attrs: Attrs): Tensor {
  const axis = channelAxis(value, attrs);
  requireRank("The bias", bias.shape, 1);
  if (bias.size !== value.shape[axis]) {
    const shapes = `${formatShape(bias.shape)} vs. ${formatShape(value.shape)}`;
    throw new OpError(`Must provide as many biases as the channel dimension of the input tensor: ${shapes}`);
  }
  const result = Tensor.zeros(value.dtype, value.shape);
  const [values, biases, sums] = [asOperand(value).data, asOperand(bias).data, result.data] as NumberArray[];
  forEachRun(value, axis, (at, channel, step, count) => {
    for (let i = 0; i < count; i++) sums[at + i] = values[at + i] + biases[channel + i * step];
  });
  return settle(result);
}

function biasAddGrad([input]: readonly Tensor[], attrs: Attrs): Tensor {
  const axis = channelAxis(input, attrs);
  const gradient = widen(input);
  const result = Tensor.zeros(gradient.dtype, [gradient.shape[axis]]);
  const [values, sums] = [gradient.data, result.data] as NumberArray[];
  forEachRun(gradient, axis, (at, channel, step, count) => {
    for (let i = 0; i < count; i++) sums[channel + i * step] += values[at + i];
  });
  return narrow(settle(result), input.dtype);
}

export const biasKernels: Kernels = { BiasAdd: biasAdd, BiasAddV1: biasAdd, BiasAddGrad: biasAddGrad };
