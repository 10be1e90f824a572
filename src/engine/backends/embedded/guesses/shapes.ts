/** Works out shapes for inputs that declare none, or not all sizes, from the op that rejected the last guess. */
import type { OpEvent } from "../../../graph/events.js";
import { traitsOf } from "../../../graph/ops/op-traits.js";
import { type PartialShape, type Shape, sizeOf } from "../../../tensor/shape.js";
import { Tensor } from "../../../tensor/tensor.js";
import { GUESSED_IMAGE_SIDE, GUESSED_LENGTH, guessShape } from "../generated-feeds.js";

/** Where nothing fixes a size, as between two matrices that are both made up. */
const FREE_SIZE = 4;
const MAX_SIZES_MET = 6;

function shapesOf({ inputs }: OpEvent): Shape[] {
  return inputs.map((input) => (input instanceof Tensor ? input.shape : []));
}

function reshapeTarget({ node, inputs }: OpEvent): number[] | undefined {
  return node.op === "Reshape" && inputs[1] instanceof Tensor && inputs[1].size <= 32
    ? inputs[1].toNumbers()
    : undefined;
}

/** The fewest elements that a failed Reshape takes. */
export function elementsWanted(failure: OpEvent): number | undefined {
  const target = reshapeTarget(failure);
  return target && sizeOf(target.filter((size) => size > 0));
}

/** Shapes for the op's first operands that go together. Those that are not `isFree`, such as weights, fix them. */
export function operandShapes(failure: OpEvent, isFree: readonly boolean[]): Shape[] {
  const { op, attrs } = failure.node;
  const [first = [], second = []] = shapesOf(failure);
  const { elements } = traitsOf(op);
  const count = elementsWanted(failure);
  if (count !== undefined) return [[1, count]];
  if (elements === "matrixProduct") {
    const isTurned = (...names: string[]): boolean => names.some((name) => attrs.has(name) && attrs.bool(name));
    const [turnsFirst, turnsSecond] = [isTurned("transpose_a", "adj_x"), isTurned("transpose_b", "adj_y")];
    const inner =
      (isFree[1] ? (isFree[0] ? undefined : first.at(turnsFirst ? -2 : -1)) : second.at(turnsSecond ? -1 : -2)) ??
      FREE_SIZE;
    const outer = (isFree[1] ? undefined : second.at(turnsSecond ? -2 : -1)) ?? FREE_SIZE;
    return [turnsFirst ? [inner, 1] : [1, inner], turnsSecond ? [outer, inner] : [inner, outer], [outer]];
  }
  if (elements === "convolution" || elements === "depthwise") {
    const filter = isFree[1] || second.length < 4 ? [1, 1, 3, FREE_SIZE] : second;
    const sides = filter.slice(2).map(() => (filter.length === 4 ? GUESSED_IMAGE_SIDE : GUESSED_LENGTH));
    const channels = filter[filter.length - 2];
    const isChannelsFirst = attrs.has("data_format") && attrs.string("data_format").startsWith("NC");
    return [isChannelsFirst ? [1, channels, ...sides] : [1, ...sides, channels], filter, filter.slice(-1)];
  }
  return [];
}

/** The sizes that the op met, which a graph may need without declaring them. */
function sizesMet(failure: OpEvent): number[] {
  const sizes = [...shapesOf(failure).flat(), ...(reshapeTarget(failure) ?? []), elementsWanted(failure) ?? 1];
  return [...new Set(sizes.filter((size) => size > 1))].slice(0, MAX_SIZES_MET);
}

/** Ways to give all the inputs one size for what they leave open. */
export function* commonShapes(failure: OpEvent, declared: readonly PartialShape[]): Generator<Shape[]> {
  for (const size of [...sizesMet(failure), FREE_SIZE]) yield declared.map((shape) => guessShape(shape, size));
}

/** Other shapes for one input, the likelier first. */
export function* otherShapes(failure: OpEvent, declared: PartialShape, current: Shape): Generator<Shape> {
  if (!declared) {
    for (const rank of [1, 2, 3, 4]) yield guessShape([-1, -1, -1, 3].slice(0, rank));
  }
  const open = [...current.keys()].filter((axis) => (declared?.[axis] ?? -1) < 0);
  const groups = open.toReversed().map((axis) => [axis]);
  if (current.length === 4 && open.includes(1) && open.includes(2)) groups.unshift([1, 2]);
  const met = sizesMet(failure);
  const pairs = met.flatMap((a) => met.filter((b) => b !== a).map((b) => [a, b]));
  // On its way to the op, the size may have been kept, joined to another, or multiplied by flattening.
  const rules: ((size: number, axisCount: number) => number[])[] = [
    () => met,
    (size) => pairs.map(([a, b]) => size + a - b),
    (size, axisCount) => pairs.map(([a, b]) => size * (a / b) ** (1 / axisCount)),
  ];
  for (const rule of rules) {
    for (const axes of groups) {
      for (const size of rule(current[axes[0]], axes.length)) {
        const whole = Math.round(size);
        if (whole > 0 && Math.abs(size - whole) < 1e-6)
          yield current.map((old, axis) => (axes.includes(axis) ? whole : old));
      }
    }
  }
}
