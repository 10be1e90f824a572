/** What a script, or a capsule of one, knows of its own Python. */
import type { LineSpan, OpEvent } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { Value } from "../tensor/value.js";
import type { SourceLocation } from "./sources.js";

/** `.name`, or `[key]`. */
export type Member = { readonly attribute: string } | { readonly item: string | number };

/** It starts with one of a frame's names. */
export type PythonPath = readonly Member[];

/** Something other than a tensor, or a Python number or string, as Python would show it. */
export interface PythonObject {
  readonly type: string;
  readonly text: string;
  readonly length?: number;
  readonly opens?: boolean;
}

export type PythonValue =
  /** One of the run's tensors. */
  | { readonly kind: "tensor"; readonly node: GraphNode; readonly slot: number }
  /** `value` stands in where the run does not use the variable. */
  | { readonly kind: "variable"; readonly name?: string; readonly value: Value }
  /** A NumPy array, an eager tensor, or the lack of a value. */
  | { readonly kind: "array"; readonly value: Value; readonly note?: string }
  /** `value` is what it counts as in arithmetic. */
  | ({ readonly kind: "plain"; readonly value: Value; readonly note?: string } & PythonObject)
  | ({ readonly kind: "object"; readonly value?: Value } & PythonObject);

/** A frame's names, as they were at one point. */
export interface PythonNames {
  /** The same for the same names at the same point. */
  readonly snapshot: number;
  readonly locals: readonly string[];
  /** Those of the module's names that the function uses. */
  readonly globals: readonly string[];
  /** Locals that have no value yet. */
  readonly unassigned: readonly string[];
  read(path: PythonPath): Promise<PythonValue>;
  /** Those of the empty path are the locals. With `isBrief`, arrays are not summed up. */
  members(path: PythonPath, isBrief?: boolean): Promise<readonly (readonly [Member, PythonValue])[]>;
}

/** The first line and column, then the last line and the column after the end. All count from 1. */
export type Span = readonly [line: number, column: number, endLine: number, endColumn: number];

export interface PythonFrame extends SourceLocation {
  readonly functionName: string;
  /** Of the expression that it is evaluating. Absent at the end of a line. */
  readonly span?: Span;
  readonly expression?: string;
  /** Absent if they were not kept. */
  readonly names?: PythonNames;
}

export interface Python {
  /** The user's own frames, innermost first. */
  framesAt(event: OpEvent): readonly PythonFrame[];
  /** An event for each line that ends with this op, or that follows it and makes none, in Python's order. */
  linesAfter(event: OpEvent): readonly OpEvent[];
  /** The same lines, before the node has run. */
  linesAfterNode(node: GraphNode): readonly LineSpan[];
}

export const MODULE_FRAME = "<module>";

/** `self.w`, `batch["image"]`. */
export function formatPath(path: PythonPath): string {
  const parts = path.map((member, depth) =>
    "item" in member ? `[${JSON.stringify(member.item)}]` : `${depth > 0 ? "." : ""}${member.attribute}`,
  );
  return parts.join("");
}

/** The events of lines stand between their op and the next, so that every position keeps its order. */
export function lineEventAfter(
  event: OpEvent,
  line: NonNullable<OpEvent["line"]>,
  nth: number,
  count: number,
): OpEvent {
  const index = event.index + (nth + 1) / (count + 1);
  if (line.ops.length > 0) return { ...event, index, line };
  return { ...event, index, line, inputs: [], outputs: [], reads: undefined, writes: undefined };
}
