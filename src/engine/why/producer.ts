import type { Position } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";

/** The event at which a value first turned up in its run. Unlike the value's identity, it holds from one replay to the next. */
export interface Producer extends Position {
  readonly node: GraphNode;
  /** The list of the event that has the value, and its place there. */
  readonly list: "outputs" | "writes" | "reads";
  readonly slot: number;
  readonly variable?: string;
  /** The variable held it already, so no op of this run made it. */
  readonly isStored?: boolean;
}
