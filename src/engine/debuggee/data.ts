import type { GraphNode } from "../graph/graph.js";
import type { DType } from "../tensor/dtype.js";
import type { Value } from "../tensor/value.js";

/** Where in the user's data an element stands. Whatever could not be proved is absent. */
export interface Sample {
  /** The row, from 0, counted before any shuffle. */
  readonly index?: number;
  /** The row's label in a data frame's index, where that is not its number. */
  readonly label?: string;
  /** Only the sample's other tensors were found in that row, so the element may have come from another. */
  readonly isOfOthers?: boolean;
  /** What it is a row of, as the script names it. */
  readonly array?: string;
  /** The feature's name, or else its number. */
  readonly column?: string | number;
  readonly file?: string;
  /** The sample's first values, where its row is not known. */
  readonly values?: string;
}

/** A Python number that became 0, 1 or Inf when it was made a tensor. */
export interface RoundedConstant {
  readonly written: number;
  readonly held: number;
  readonly dtype: DType;
}

/** What only a running script knows about the values that it gave to TensorFlow. */
export interface ScriptData {
  /**
   * `value` is a batch of the current run or, with no position, an argument of a map function that takes one sample.
   * `undefined` if it is not, or if the script has gone on.
   */
  sampleAt(value: Value, position?: number): Promise<Sample | undefined>;
  /** Those of the line that made the node. */
  roundedConstantsAt(node: GraphNode): readonly RoundedConstant[];
  /** The file from which the script is loading weights just now. */
  readonly checkpoint: string | undefined;
}
