import { OpError } from "../../errors.js";
import { formatShape, sameShape } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";

export function requireSameShape(a: Tensor, b: Tensor): void {
  if (!sameShape(a.shape, b.shape)) {
    throw new OpError(`Inputs must have the same shape, but have ${formatShape(a.shape)} and ${formatShape(b.shape)}`);
  }
}

export function requireRank(name: string, tensor: Tensor, rank: number): void {
  if (tensor.rank === rank) return;
  const expected = ["a scalar", "a vector", "a matrix"][rank] ?? `${rank}-dimensional`;
  throw new OpError(`${name} must be ${expected}, but has the shape ${formatShape(tensor.shape)}`);
}

export function requireMinimumRank(name: string, tensor: Tensor, rank: number): void {
  if (tensor.rank < rank) {
    throw new OpError(`${name} must have a rank of at least ${rank}, but has the shape ${formatShape(tensor.shape)}`);
  }
}

export function scalarOf(name: string, tensor: Tensor): number {
  requireRank(name, tensor, 0);
  return tensor.item();
}

export function countOf(name: string, tensor: Tensor, least = 0): number {
  const count = scalarOf(name, tensor);
  if (count < least) throw new OpError(`${name} must be at least ${least}, but is ${count}`);
  return count;
}
