import type { DType } from "../../tensor/dtype.js";
import { formatShape, isFullShape, type PartialShape, type Shape, sizeOf } from "../../tensor/shape.js";
import type { Attrs } from "../attrs.js";

/** The elements of a small integer tensor, in row-major order. Some may be unknown, as in the Shape of a batch. */
export type Values = readonly (number | undefined)[];

/** What is known of a tensor before the graph runs. */
export interface TensorType {
  readonly dtype?: DType;
  readonly shape?: PartialShape;
  readonly values?: Values;
  /** The variable behind a resource handle. */
  readonly held?: TensorType;
}

export interface RuleContext {
  readonly attrs: Attrs;
  /** The GraphDef version that wrote the graph. */
  readonly producer: number;
}

/** Gives an op's output or outputs. The dtypes come from its signature, so a rule leaves them out. */
export type Rule = (inputs: readonly TensorType[], context: RuleContext) => TensorType | readonly TensorType[];

export type Rules = Readonly<Record<string, Rule>>;

/** Thrown only where TensorFlow is sure to reject the op, whatever the unknown dimensions turn out to be. */
export class ShapeMismatch extends Error {}

export const UNKNOWN: TensorType = {};
export const SCALAR: TensorType = { shape: [] };

/** Constants up to this size are folded. A generated source keeps their data, and leaves out that of larger ones. */
export const MAX_FOLDED_ELEMENTS = 16;

/** TensorFlow's own limit. */
export const MAX_RANK = 254;

/** One rule for several ops, whose names are separated by spaces. */
export function forOps(names: string, rule: Rule): Rules {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, rule]));
}

export const likeFirstInput: Rule = ([{ shape }]) => ({ shape });

export function unknownDimensions(rank: number | undefined): number[] | undefined {
  return rank === undefined || rank < 0 || rank > MAX_RANK ? undefined : new Array<number>(rank).fill(-1);
}

export function knownSize(shape: PartialShape): number | undefined {
  return isFullShape(shape) ? sizeOf(shape) : undefined;
}

export function knownValues({ values }: TensorType): number[] | undefined {
  return values?.every((value) => value !== undefined) ? (values as number[]) : undefined;
}

export function knownScalar({ values }: TensorType): number | undefined {
  return values?.length === 1 ? values[0] : undefined;
}

/** The shape that a vector of sizes describes. */
export function shapeIn({ shape, values }: TensorType): PartialShape {
  if (shape?.length !== 1) return undefined;
  return values?.map((size) => Math.max(-1, size ?? -1)) ?? unknownDimensions(shape[0]);
}

export function withRank(shape: PartialShape, rank: number, role = "The input"): Shape {
  if (!shape || shape.length === rank) return shape ?? new Array<number>(rank).fill(-1);
  throw new ShapeMismatch(`${role} must have rank ${rank}, but its shape is ${formatShape(shape)}.`);
}

export function axisIn(shape: Shape, axis: number, addedAxes = 0): number {
  const rank = shape.length + addedAxes;
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw new ShapeMismatch(`Axis ${axis} is out of range for the shape ${formatShape(shape)}.`);
}

export function differ(a: number, b: number): boolean {
  return a >= 0 && b >= 0 && a !== b;
}

export function incompatible(a: PartialShape, b: PartialShape, reason: string): ShapeMismatch {
  return new ShapeMismatch(`The shapes ${formatShape(a)} and ${formatShape(b)} ${reason}.`);
}

/** All that is known of two shapes that must be equal. */
export function merge(a: PartialShape, b: PartialShape): PartialShape {
  if (!a || !b) return a ?? b;
  if (a.length !== b.length || a.some((size, axis) => differ(size, b[axis]))) throw incompatible(a, b, "must be equal");
  return a.map((size, axis) => Math.max(size, b[axis]));
}

export function mergeAll(inputs: readonly TensorType[]): PartialShape {
  return inputs.reduce<PartialShape>((merged, { shape }) => merge(merged, shape), undefined);
}

export function broadcast(a: PartialShape, b: PartialShape): PartialShape {
  if (!a || !b) return undefined;
  const rank = Math.max(a.length, b.length);
  return Array.from({ length: rank }, (_, axis) => {
    const [left, right] = [a[axis - rank + a.length] ?? 1, b[axis - rank + b.length] ?? 1];
    if (left === 1 || right === 1) return left === 1 ? right : left;
    if (differ(left, right)) throw incompatible(a, b, "do not broadcast");
    return Math.max(left, right);
  });
}
