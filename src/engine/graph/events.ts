import type { Value } from "../tensor/value.js";
import type { GraphNode } from "./graph.js";

/** The number of the run that does `init`. Counted runs start at 0. */
export const INIT_RUN = -1;

/** Where an event stands in the program. A replay gives every event the same position again. */
export interface Position {
  readonly run: number;
  /** Rises within the run. */
  readonly index: number;
}

/** A node, and the consumer for whose sake it runs. */
export interface Site {
  readonly node: GraphNode;
  readonly neededBy?: Site;
}

/** One function call, or one iteration of a loop. */
export interface Frame {
  /** Unique within the run, and the same in a replay. */
  readonly id: number;
  readonly parent?: Frame;
  /** 1 for a frame with no parent. */
  readonly depth: number;
  /** The function's name, or a Switch/Merge loop's frame name. */
  readonly name: string;
  /** The call, If, Case or While. A Switch/Merge loop has none. */
  readonly caller?: Site;
  /** What the caller was given. */
  readonly callerInputs?: readonly Value[];
  /** What the function was given, by tensor name (`x:0`). */
  readonly arguments?: (name: string) => Value | undefined;
  readonly iteration?: number;
}

export interface NamedValue {
  readonly name: string;
  readonly value: Value;
}

/** What bad values can reach. `unused` is a script's result that nothing has read so far. */
export type SinkKind =
  | ("fetch" | "variable" | "check" | "failure" | "loop" | "print" | "unrecorded")
  | ("result" | "loss" | "metric" | "gradients" | "unused");

/** A Python statement, which may be wrapped over several lines. */
export interface LineSpan {
  readonly path: string;
  readonly first: number;
  readonly last: number;
}

export interface LineEnd extends LineSpan {
  /** How many of the user's frames are on the stack. */
  readonly depth: number;
  /** The nodes that the line made. */
  readonly ops: readonly GraphNode[];
  /** Python itself is stopped here, and no replay. */
  readonly isLive?: boolean;
  /** For a live line, whether any of its ops gave Inf or NaN. */
  readonly hasBad?: boolean;
  /** The line has not finished, so no breakpoint fires. */
  readonly isUnderWay?: boolean;
}

export interface OpEvent extends Position, Site {
  readonly kind: "op";
  /** A `running` op is still computing. It is reported now and then, so that a pause can land, and again when done. */
  readonly status: "done" | "failed" | "running";
  readonly frame?: Frame;
  /** The worker or replica, as an index into the back end's threads. The first, if absent. */
  readonly thread?: number;
  readonly inputs: readonly Value[];
  /** Empty unless it is done. */
  readonly outputs: readonly Value[];
  /** The model variables that it read and wrote. */
  readonly reads?: readonly NamedValue[];
  readonly writes?: readonly (NamedValue & { readonly isMetric?: boolean })[];
  /** Its output came from outside the graph. */
  readonly isFed?: boolean;
  /** What it was fed is a weight, which is being loaded from a file or an array. */
  readonly isLoaded?: boolean;
  /** Bad values that may have reached it through ops or variables that a recording does not show. */
  readonly upstream?: readonly Value[];
  /** An input that may have held Inf or NaN was not recorded. */
  readonly hasUnseenInput?: boolean;
  /** It is given a second time, as part of a later op's history, so no breakpoint fires. */
  readonly isRepeat?: boolean;
  /** It comes ahead of the rest of a very long run, for breakpoints and steps. What matters to a verdict comes again. */
  readonly isPreview?: boolean;
  readonly failure?: string;
  /** The failure is a Python exception, and the node stands for the place that raised it. */
  readonly isException?: boolean;
  /** The event is the end of this Python line. The rest of it repeats the line's last op, which has had its own event. */
  readonly line?: LineEnd;
}

export interface RunEnd extends Position {
  readonly kind: "runEnd";
  /** Named as the user typed them. */
  readonly fetches: readonly NamedValue[];
  /** An op failed, so the run was cut short. */
  readonly hasFailed?: boolean;
  /** Values of which a recording cannot show where they went. They are not taken to be absorbed. */
  readonly unfollowed?: readonly Value[];
  /** What became of a script's values. They are judged by this, and not as fetches. */
  readonly script?: {
    readonly sinks: readonly (NamedValue & { readonly kind: SinkKind })[];
    /** The step went on to write to the model's variables. */
    readonly isUpdate?: boolean;
    /** The script tested the gradients, and skipped the update. */
    readonly isSkippedStep?: boolean;
    /** The replay may not have shown all that the real run did. */
    readonly isPartial?: boolean;
  };
}

export type DebugEvent = OpEvent | RunEnd;

export function isLineEnd(event: DebugEvent | undefined): event is OpEvent & { readonly line: LineEnd } {
  return event?.kind === "op" && event.line !== undefined;
}

export function comparePositions(a: Position, b: Position): number {
  return a.run - b.run || a.index - b.index;
}

/** The iteration of the innermost loop around a frame. */
export function iterationOf(frame: Frame | undefined): number | undefined {
  for (let current = frame; current; current = current.parent) {
    if (current.iteration !== undefined) return current.iteration;
  }
  return undefined;
}

export function runLabel(run: number): string {
  return run === INIT_RUN ? "initialization" : `run ${run}`;
}
