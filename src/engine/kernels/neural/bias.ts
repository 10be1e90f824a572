import { OpError } from "../../support/errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { formatShape, type Shape, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import type { Kernels } from "../kernel.js";
import { chain, sumTo } from "../vectorized/compose.js";
import { sweepOnce } from "../vectorized/elementwise.js";
import { requireRank } from "../checks.js";
import { narrow, widen } from "./numeric.js";
import { Layout } from "./window.js";

function biasShapeOf(value: Tensor, attrs: Attrs): Shape {
  if (value.rank < 2) throw new OpError(`Input tensor must be at least 2D: ${formatShape(value.shape)}`);
  return new Layout(attrs).channelShape(value);
}

function biasAdd([value, bias]: readonly Tensor[], attrs: Attrs): Work<Tensor> {
  const shape = biasShapeOf(value, attrs);
  requireRank("The bias", bias.shape, 1);
  if (bias.size !== sizeOf(shape)) {
    const shapes = `${formatShape(bias.shape)} vs. ${formatShape(value.shape)}`;
    throw new OpError(`Must provide as many biases as the channel dimension of the input tensor: ${shapes}`);
  }
  const step = ["Add", bias.reshape(shape)] as const;
  return sweepOnce(value, step) ?? chain(value, step);
}

function* biasAddGrad([gradient]: readonly Tensor[], attrs: Attrs): Work<Tensor> {
  const sums = yield* sumTo(widen(gradient), biasShapeOf(gradient, attrs));
  return narrow(sums.reshape([sums.size]), gradient.dtype);
}

export const biasKernels: Kernels = { BiasAdd: biasAdd, BiasAddV1: biasAdd, BiasAddGrad: biasAddGrad };
