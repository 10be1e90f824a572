import type { Area, HeldTensor } from "../../adapter/views/protocol.js";
import type { Shape } from "../../engine/tensor/shape.js";

export type Mode = "grid" | "heat" | "image";

/** The axes that are on show. Along the others, the cursor says which index is. */
export interface Plane {
  readonly rowAxis?: number;
  readonly columnAxis?: number;
  readonly channelAxis?: number;
}

const CHANNEL_COUNTS = [1, 3, 4];
const LEAST_IMAGE_SIDE = 5;

/** The last two axes that have more than one element. A vector runs down the page. */
export function defaultPlane(shape: Shape): Plane {
  const axes = [...shape.keys()];
  const long = axes.filter((axis) => shape[axis] > 1);
  const [rowAxis, columnAxis] = (long.length >= 2 ? long : axes.length === 2 || !long.length ? axes : long).slice(-2);
  return { rowAxis, columnAxis };
}

/** `[…, height, width, channels]`, `[…, channels, height, width]` or `[…, height, width]`, if it can be one. */
export function imagePlane(shape: Shape): Plane | undefined {
  const last = shape.length - 1;
  const isSide = (axis: number): boolean => shape[axis] >= LEAST_IMAGE_SIDE;
  if (isSide(last - 2) && isSide(last - 1) && CHANNEL_COUNTS.includes(shape[last]))
    return { rowAxis: last - 2, columnAxis: last - 1, channelAxis: last };
  if (!isSide(last - 1) || !isSide(last)) return undefined;
  return { rowAxis: last - 1, columnAxis: last, channelAxis: shape[last - 2] === 3 ? last - 2 : undefined };
}

export function modesOf({ shape, statistics }: HeldTensor): Mode[] {
  if (!statistics) return ["grid"];
  return imagePlane(shape) ? ["grid", "heat", "image"] : ["grid", "heat"];
}

export function defaultMode(tensor: HeldTensor): Mode {
  const { shape } = tensor;
  return modesOf(tensor).includes("image") && imagePlane(shape)?.channelAxis === shape.length - 1 ? "image" : "grid";
}

export function lengthOf(shape: Shape, axis: number | undefined): number {
  return axis === undefined ? 1 : shape[axis];
}

/** The row and the column of an element. */
export function placeOf({ rowAxis, columnAxis }: Plane, element: readonly number[]): [number, number] {
  return [rowAxis === undefined ? 0 : element[rowAxis], columnAxis === undefined ? 0 : element[columnAxis]];
}

/** The element at a row and a column of the plane that goes through `cursor`. */
export function elementAt(plane: Plane, cursor: readonly number[], row: number, column: number): number[] {
  return cursor.map((index, axis) => (axis === plane.rowAxis ? row : axis === plane.columnAxis ? column : index));
}

export function areaOf(id: number, { rowAxis, columnAxis }: Plane, corner: number[], rows = 1, columns = 1): Area {
  return { id, rowAxis, columnAxis, corner, rows, columns };
}

/** The values at the ends of the colour scale. A heat map's has zero in the middle, if there are both signs. */
export function scaleOf({ statistics, dtype }: HeldTensor, mode: Mode): [low: number, high: number] {
  const [min, max] = statistics?.finite?.range ?? [0, 0];
  if (mode === "image") {
    if (dtype === "uint8") return [0, 255];
    if (min >= -1 && max <= 1) return [min < 0 ? -1 : 0, 1];
    // Floats that go well past 1 are taken for bytes. Activations such as 0 to 6 would be black on that scale.
    if (min >= 0 && max > 127 && max <= 255) return [0, 255];
  } else if (min < 0 && max > 0) {
    return [-Math.max(-min, max), Math.max(-min, max)];
  }
  return min === max ? [Math.min(0, min), Math.max(0, max)] : [min, max];
}
