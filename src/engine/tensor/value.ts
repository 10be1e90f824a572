import type { DType } from "./dtype.js";
import { type BadCounts, countBad, hasInfOrNan, totalBad } from "./health.js";
import type { Shape } from "./shape.js";
import { Tensor } from "./tensor.js";

/** A tensor whose elements are not at hand. Each fact is absent unless it was observed. */
export interface Summary {
  readonly kind: "summary";
  readonly dtype?: DType;
  readonly shape?: Shape;
  readonly size?: number;
  readonly counts?: BadCounts;
  /** For recordings that say whether it held Inf or NaN, but not how many. */
  readonly isBad?: boolean;
  /** Its Inf or NaN was seen being made in an earlier run, so to read it is no new origin. */
  readonly isJudged?: boolean;
  /** Over the finite elements. */
  readonly min?: number;
  readonly max?: number;
  /** Reads the elements. Absent where they were not recorded. */
  readonly load?: () => Promise<Tensor | Absent>;
}

/** No value, and why: "not computed yet", "not recorded". */
export interface Absent {
  readonly kind: "absent";
  readonly reason: string;
}

/** What a back end knows of a tensor. The same tensor is the same object wherever it turns up in a run. */
export type Value = Tensor | Summary | Absent;

export function absent(reason: string): Absent {
  return { kind: "absent", reason };
}

export const NOT_TAKEN = absent("branch not taken");
export const NOT_FED = absent("not fed");
export const UNINITIALIZED = absent("uninitialized");
export const NOT_RECORDED = absent("not recorded");

/** There was no tensor at all. One that was not recorded did exist. */
export function isMissing(value: Value): boolean {
  return value === NOT_TAKEN || value === NOT_FED;
}

export function isAbsent(value: Value): value is Absent {
  return !(value instanceof Tensor) && value.kind === "absent";
}

/** Whether it was seen to hold Inf or NaN. */
export function isBad(value: Value): boolean {
  if (value instanceof Tensor) return hasInfOrNan(value);
  return value.kind === "summary" && (value.counts ? totalBad(value.counts) > 0 : value.isBad === true);
}

export function badCountsOf(value: Value): BadCounts | undefined {
  if (value instanceof Tensor) return countBad(value);
  return value.kind === "summary" ? value.counts : undefined;
}

export function dtypeOf(value: Value): DType | undefined {
  return isAbsent(value) ? undefined : value.dtype;
}

/** The value with its elements, if they can be had. */
export async function loaded(value: Value): Promise<Value> {
  return value instanceof Tensor || value.kind === "absent" || !value.load ? value : value.load();
}
