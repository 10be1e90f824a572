import { OpError } from "../../support/errors.js";
import type { DType } from "../../tensor/dtype.js";
import { formatShape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { settle } from "../arithmetic.js";
import { vectorOf } from "../checks.js";

export type Range = readonly [min: number, max: number];

/** The `axis` that gives the whole tensor one range. Any other gives each of its channels one. */
export const WHOLE_TENSOR = -1;

export function channelCount(input: Tensor, axis: number): number {
  if (axis === WHOLE_TENSOR) return 1;
  if (axis >= 0 && axis < input.rank) return input.shape[axis];
  throw new OpError(`axis ${axis} must be -1 or an axis of the shape ${formatShape(input.shape)}`);
}

export function rangesOf(input: Tensor, axis: number, min: Tensor, max: Tensor): Range[] {
  if (axis === WHOLE_TENSOR) return [[min.item(), max.item()]];
  const count = channelCount(input, axis);
  const highs = vectorOf("max", max, count);
  return vectorOf("min", min, count).map((low, channel) => [low, highs[channel]]);
}

export function requireOrdered([min, max]: Range): void {
  if (min > max) throw new OpError(`The range's minimum, ${min}, is above its maximum, ${max}`);
}

/** Maps each element with its channel's rule, which is also told the element's position. */
export function mapChannels(
  input: Tensor,
  axis: number,
  dtype: DType,
  rules: readonly ((value: number, position: number) => number)[],
): Tensor {
  const result = Tensor.zeros(dtype, input.shape);
  const [from, to, run] = [input.numbers, result.numbers, sizeOf(input.shape.slice(axis + 1))];
  for (let start = 0, channel = 0; start < from.length; start += run, channel = (channel + 1) % rules.length) {
    const rule = rules[channel];
    for (let i = start; i < start + run; i++) to[i] = rule(from[i], i);
  }
  return settle(result);
}

/** NaN passes through. */
export function clamp(value: number, min: number, max: number): number {
  const capped = value > max ? max : value;
  return capped < min ? min : capped;
}

export function roundHalfEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

const MAX_FLOAT32 = (2 - 2 ** -23) * 2 ** 127;

/** The largest scale at which one end of a range stays within the level on its side of zero. */
export function scaleToFit(level: number, end: number): number {
  return level * end > 0 ? level / end : MAX_FLOAT32;
}
