/** What python/tensorstep_live and the debugger say to each other. Both ship together, so it has no version. */
import type { TrainingSamples } from "../../debuggee/training-log.js";
import type { SinkKind } from "../../graph/events.js";
import type { Sample } from "../../debuggee/data.js";
import type { DType } from "../../tensor/dtype.js";
import type { BadCounts } from "../../tensor/health.js";
import type {
  GraphLinesRecord,
  LineMessage,
  LinesCommand,
  LookCommand,
  PlaceRecord,
  SeenMessage,
} from "./python-protocol.js";

export type ValueId = number;
export type ValuesByName = Readonly<Record<string, ValueId>>;
export type Facts = Readonly<Record<string, string | number>>;

export interface ValueRecord {
  readonly id: ValueId;
  /** TensorFlow's `DataType` number. */
  readonly dtype: number;
  /** Absent if it has no elements to read. */
  readonly shape?: readonly number[];
  readonly counts?: BadCounts;
  readonly min?: number;
  readonly max?: number;
  /** Where its elements stand in the message's bytes, if they were sent. */
  readonly bytes?: readonly [start: number, end: number];
  /** The variable that it is a handle to. */
  readonly variable?: string;
  readonly isJudged?: boolean;
  /** It was never computed. Its shape is there if the graph has it. */
  readonly isSymbolic?: boolean;
}

export interface EventRecord {
  readonly scope: number;
  readonly node: string;
  readonly run: number;
  readonly frame?: number;
  readonly in: readonly ValueId[];
  readonly out: readonly ValueId[];
  readonly reads?: ValuesByName;
  readonly writes?: ValuesByName;
  /** All variables, as they were just before. */
  readonly variables?: ValuesByName;
  readonly failure?: string;
  readonly isException?: boolean;
  readonly isFed?: boolean;
  /** It takes a batch that holds Inf or NaN from a dataset. */
  readonly isBatch?: boolean;
  /** By slot, what the values that it was fed are to the user. */
  readonly names?: readonly (string | null)[];
  /** It only gives a name to a value, and is no step. */
  readonly isArgument?: boolean;
  /** Its outputs cannot be computed again from its inputs. */
  readonly isRecorded?: boolean;
  readonly isRepeat?: boolean;
  /** The bad values, made in NumPy or an input pipeline, that went into what it was fed. */
  readonly upstream?: readonly ValueId[];
  /** The innermost of the user's frames while its step ran, among the message's places. */
  readonly place?: number;
}

export interface FrameRecord {
  readonly name: string;
  readonly parent: number | null;
  readonly iteration: number | null;
  readonly caller: Pick<EventRecord, "scope" | "node" | "in"> | null;
}

/** Its bytes are a GraphDef, with a node for each creation site. */
export interface ScopeMessage {
  readonly kind: "scope";
  readonly id: number;
  readonly function: string | null;
  readonly python: GraphLinesRecord | null;
  /** For an eager op. Where its own is not known, it is all that its line computes. */
  readonly expression?: string | null;
  /** The name that the script gives that expression. */
  readonly target?: string | null;
  readonly lines: readonly (readonly [file: string, line: number, functionName: string, isLibrary: boolean])[];
  readonly sites: readonly {
    readonly stack: readonly number[];
    readonly notes: readonly string[];
    readonly isGradient: boolean;
    readonly replica: number | null;
  }[];
}

export interface TrainingRecord {
  readonly calls: readonly {
    /** Its one node stands for the line of the call. */
    readonly scope: number;
    readonly losses: readonly ValueId[];
    readonly weights: readonly (readonly [name: string, gradient: ValueId | null])[];
  }[];
  readonly hasFailed: boolean;
}

/** The script waits after it, until it is told to resume. */
export interface TraceMessage {
  readonly kind: "trace";
  readonly events: readonly EventRecord[];
  readonly frames: readonly FrameRecord[];
  readonly places: readonly PlaceRecord[];
  /** In a what-if, each new value, which holds after the event at that position. */
  readonly changes: readonly {
    readonly after: number;
    readonly old: ValueId | null;
    readonly variable: string | null;
    readonly value: ValueId;
  }[];
  readonly values: readonly ValueRecord[];
  readonly fetches: readonly (readonly [name: string, value: ValueId])[];
  readonly sinks: readonly (readonly [kind: SinkKind, name: string, value: ValueId])[];
  /** The variables that hold a metric other than the loss. */
  readonly metrics: readonly string[];
  readonly isUpdate: boolean;
  readonly isSkippedStep: boolean;
  readonly notes: readonly string[];
  readonly facts: Facts;
  readonly caveats: readonly string[];
  /** The file from which the script is loading weights. */
  readonly checkpoint: string | null;
  /** All so far. `held` is text, since JSON has no Inf. */
  readonly roundedConstants: readonly { file: string; line: number; written: number; held: string; dtype: DType }[];
  /** With this, the trace is only examined for suspects, and gives no events. */
  readonly training?: TrainingRecord | null;
  /** False for a single eager op, after which the run goes on. */
  readonly endsRun: boolean;
  /** It is a page of a trace that is still being written. */
  readonly isPreview?: boolean;
  readonly runs: number;
}

/** How far a process has got. While it is `done`, nothing would be missed if it vanished. */
export interface PhaseMessage {
  readonly kind: "phase";
  /** `ending`: an exception is ending it. */
  readonly phase: "working" | "ending" | "done";
  /** Null if TensorFlow was never imported. */
  readonly runs: number | null;
  /** The program that takes its place, by `os.exec`. */
  readonly replacedBy?: string;
}

/** A notebook's cell, which is no file. One from an .ipynb file has the last two fields. */
export interface CellMessage {
  readonly kind: "cell";
  readonly file: string;
  readonly label: string;
  readonly text: string;
  readonly notebook?: string;
  readonly number?: number;
}

export type Message = (
  | CellMessage
  /** From a live kernel, which waits after each. */
  | { readonly kind: "cellStart"; readonly isOn: boolean }
  | { readonly kind: "cellEnd"; readonly ignore: readonly string[] }
  | ScopeMessage
  | TraceMessage
  | (TrainingSamples & { readonly kind: "samples" })
  | LineMessage
  | SeenMessage
  /** Unlike a notice, it leaves the verdict whole. */
  | { readonly kind: "remark"; readonly text: string }
  /** After these two the script waits as well. */
  | { readonly kind: "ready"; readonly pid: number }
  | { readonly kind: "bind" }
  | { readonly kind: "refusal"; readonly text: string }
  /** How many ops a long replay has run, or null at its end. */
  | { readonly kind: "progress"; readonly ops: number | null }
  /** Unlike a notice, it tells of no gap in the search for a culprit. */
  | { readonly kind: "remark"; readonly text: string }
  | { readonly kind: "notice"; readonly text: string }
  | { readonly kind: "sample"; readonly sample: Sample | null }
  | { readonly kind: "elements"; readonly isHeld: boolean }
) & { readonly bytes: Buffer };

/** It is answered by the whole trace as it then is, or by a refusal. Events go by their position in the trace. */
export interface WhatIfCommand {
  readonly kind: "whatIf";
  readonly madeBy: number | null;
  readonly slot: number;
  readonly variable: string | null;
  readonly after: number;
  readonly dtype: number;
  readonly shape: readonly number[];
  /** In base64. */
  readonly elements: string;
}

/** A test of one function's tensors, which python/tensorstep_live/observe/gates.py makes. */
export type Gate =
  | number
  | { readonly tensor: readonly [node: string, slot: number] }
  | { readonly anyBad: readonly string[] }
  | { readonly apply: string; readonly to: readonly Gate[] };

export type Command =
  /** For a live kernel: what to show under the cell, and that the cell is to end when it is resumed. */
  | { readonly kind: "report"; readonly html: string; readonly text: string; readonly capsule?: string }
  | { readonly kind: "interrupt" }
  /** Where a live kernel's child processes connect. */
  | { readonly kind: "children"; readonly address: string }
  | WhatIfCommand
  | LookCommand
  | LinesCommand
  | { readonly kind: "resume"; readonly hadCulprit?: boolean }
  /** Resumes it for good. With `raisesInterrupt`, it sends itself Ctrl+C first. */
  | { readonly kind: "stop"; readonly raisesInterrupt: boolean }
  | { readonly kind: "cancelReplay" }
  | { readonly kind: "sample"; readonly id: ValueId; readonly position: number | null }
  | { readonly kind: "load"; readonly id: ValueId }
  | {
      readonly kind: "interest";
      readonly interest: Readonly<
        Record<
          | "every_op"
          | "every_call"
          | "culprits"
          | "suspects"
          | "results"
          | "bad_outputs"
          | "failures"
          | "has_breakpoints"
          | "has_op_breakpoints",
          boolean
        >
      > & { readonly watched: readonly number[]; readonly gates: readonly (readonly [scope: number, gate: Gate])[] };
    };
