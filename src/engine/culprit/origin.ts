import type { Frame, OpEvent, Position, SinkKind } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { DType } from "../tensor/dtype.js";
import type { BadCounts } from "../tensor/health.js";
import { badCountsOf, dtypeOf, isAbsent, type Value } from "../tensor/value.js";

/** Where bad values do harm. */
export interface Sink {
  readonly kind: SinkKind;
  readonly name: string;
}

/** One execution of an op that brought Inf or NaN into a run. */
export interface Origin extends Position {
  readonly node: GraphNode;
  readonly frame?: Frame;
  readonly thread?: number;
  readonly how: "computed" | "fed" | "loaded" | "constant" | "read" | "seen";
  readonly slot: number;
  /** Set where the bad value is a variable's new one, not an output. */
  readonly variable?: string;
  readonly counts?: BadCounts;
  readonly size?: number;
  readonly dtype?: DType;
  /** The worst sink that its values were seen to reach, and of equals the first. */
  readonly reaches?: Sink;
  /** The op in which its NaN ended, where it is only that op's result that reaches the sink. */
  readonly decides?: GraphNode;
}

export function originAt(event: OpEvent, how: Origin["how"], value: Value, slot: number, variable?: string): Origin {
  const { run, index, node, frame, thread } = event;
  const [counts, size, dtype] = [badCountsOf(value), isAbsent(value) ? undefined : value.size, dtypeOf(value)];
  return { run, index, node, frame, thread, how, slot, variable, counts, size, dtype };
}
