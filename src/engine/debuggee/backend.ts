import type { Model } from "../formats/model.js";
import type { DebugEvent, Frame, LineSpan, NamedValue, OpEvent } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { ScriptData } from "./data.js";
import type { Defaults } from "./launch.js";
import type { Sources } from "./sources.js";
import type { TrainingStep } from "./training.js";
import type { TrainingLog } from "./training-log.js";
import type { Python } from "./python.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Value } from "../tensor/value.js";

export interface EventSource {
  /** The next event, or `undefined` at the end. A promise only where it has to wait, since most events take microseconds. */
  next(): DebugEvent | undefined | Promise<DebugEvent | undefined>;
}

export interface NotedValue extends NamedValue {
  /** Is shown beside the value, as "changed" is. */
  readonly note?: string;
}

/** The outputs of a node's most recent execution. */
export interface Produced {
  readonly outputs: readonly Value[];
  readonly frame?: Frame;
  /** The slots whose values the user replaced. */
  readonly changedSlots?: readonly number[];
}

/** With no text, it always holds. */
export interface Condition {
  readonly text?: string;
  readonly line?: LineSpan;
}

/** What the controller would stop for. A back end may leave out events that cannot matter to it. */
export interface Interest {
  readonly isStepping: boolean;
  readonly wantsCulprits: boolean;
  /** Also culprits whose only harm is to be read or printed. */
  readonly wantsShownResults: boolean;
  readonly wantsEveryBadOutput: boolean;
  readonly wantsFailures: boolean;
  readonly watchesVariables?: boolean;
  readonly wantsSuspects?: boolean;
  /** One for each reason to stop at the node, or after a line that ends with it. Absent with no breakpoints. */
  readonly conditionsAt?: (node: GraphNode) => readonly Condition[];
  readonly lines?: LineInterest;
}

/** The Python lines that the controller would stop after. */
export interface LineInterest {
  readonly breakpoints: readonly { readonly source: string; readonly line: number }[];
  /** A step ends at a line with at most so many of the user's frames. It is 0 if there is no such step. */
  readonly stepDepth: number;
  readonly wantsPause: boolean;
  /** Whether there is no breakpoint on an op. */
  readonly isAll: boolean;
}

export interface RunRequest {
  readonly fetches: readonly string[];
  readonly targets: readonly string[];
  readonly feeds: readonly NamedValue[];
}

export type ChangeTarget = { readonly node: GraphNode; readonly slot: number } | { readonly variable: string };

/** The gradient by `x` of the sum of y's elements, each times its weight. */
export interface GradientRequest {
  readonly y: ChangeTarget;
  readonly x: ChangeTarget;
  weightsFor(y: Tensor): Tensor;
}

/** The first tensor of a run that differs from its counterpart in another program. */
export interface Difference {
  /** Of the event that makes it. */
  readonly index: number;
  readonly text: string;
  /** The counterpart. */
  readonly other: NamedValue;
}

/**
 * A program under the debugger. It advances from event to event, and reads tensors as of the last event that it gave.
 * Breakpoints, stepping and the culprit rule are the controller's. Every run ends in a `runEnd` event.
 */
export interface Backend extends EventSource, Capabilities {
  readonly about: About;
  readonly sources: Sources;
  /** The nodes known so far, those in functions too. */
  nodes(): Iterable<GraphNode>;
  /** The node of that name in a function, or at the top level. */
  node(name: string, functionName?: string): GraphNode | undefined;
  /** The front end sets this, and binds its breakpoints again when the back end learns of more nodes. */
  onNewNodes?: () => void;
  /** The controller sets this. A script calls it with a few of its steps, and waits. */
  onTrainingStep?: (step: TrainingStep) => Promise<void>;
  /** `undefined` if the node has not run yet in this run. */
  produced(node: GraphNode, signal?: AbortSignal): Promise<Produced | undefined>;
  variables(): readonly NotedValue[];
  /** Goes through the current run once more, from its start, with no effect on the program or on this back end. */
  replayRun(): EventSource;
  /** Ends the program, or with `leaveRunning` lets it go on alone. */
  close(leaveRunning?: boolean): void | Promise<void>;
}

/** What is known of the program just now. What a back end does not know is absent. */
export interface About {
  /** Names of the workers or replicas, if there are several. */
  readonly threads?: readonly string[];
  /** How many runs there will be. */
  readonly runCount?: number;
  /** What was chosen where the configuration said nothing. */
  readonly defaults?: Defaults;
  /** What could not have been seen of Inf and NaN, in sentences. With any, no culprit does not mean healthy. */
  readonly blindSpots?: readonly string[];
  /** What the current run was asked for. */
  readonly request?: RunRequest;
  /** More about the current run, such as Keras's epoch and batch. */
  readonly runFacts?: Readonly<Record<string, string | number>>;
  /** Sentences on how the current run differs from what is shown of it. */
  readonly runNotes?: readonly string[];
  /** After a change on copies, sentences on what was not computed again. */
  readonly whatIfLimits?: readonly string[];
  /** The program is one step that was saved to be looked at, so an editor does not let it run through unseen. */
  readonly isOneStep?: boolean;
  /** Whether a replay runs the ops again, so that the time it takes is theirs. */
  readonly replayComputes?: boolean;
}

/** A back end has each of these whole, or not at all. */
export interface Capabilities {
  readonly timeTravel?: TimeTravel;
  readonly earlierRuns?: EarlierRuns;
  readonly changes?: Changes;
  readonly gradients?: Gradients;
  readonly plan?: Plan;
  readonly signature?: Signature;
  readonly skipping?: Skipping;
  readonly process?: Process;
  readonly children?: Children;
  readonly connection?: Connection;
  readonly capsules?: Capsules;
  /** Summaries of the training steps so far, from a back end that cannot replay them. */
  readonly trainingLog?: TrainingLog;
  readonly scriptData?: ScriptData;
  readonly python?: Python;
  /** Is added to any back end in a session with `compareWith`. */
  comparer?: Comparer;
}

/** The program itself can go back. */
export interface TimeTravel {
  readonly earliestRun: number;
  /** Why it cannot go back from where it stands. */
  readonly obstacle?: string;
  /** Makes `next` go on from the start of `run`, or of an earlier run. What was done once is not printed or written again. */
  rewind(run: number): void | Promise<void>;
}

/** Runs before the current one can be read again. */
export interface EarlierRuns {
  /** Like `replayRun`, from the start of `run` or of an earlier run, and on through the later ones. */
  replayFrom(run: number): EventSource;
}

/** The user can replace values. */
export interface Changes {
  /** Replaces a value from the last event on, and forgets what came after. */
  change(target: ChangeTarget, value: Tensor, at: DebugEvent): Promise<void>;
  /** Only the current run changes, and only on copies. Its events are new, so it must be gone through from its start. */
  readonly isOnCopies?: boolean;
  readonly hasChanges: boolean;
  /** Rises with each change, so that what was learnt from replays can be dropped. */
  readonly revision: number;
}

export interface Gradients {
  /** Differentiates the current run, with no effect on it. */
  gradient(request: GradientRequest, signal?: AbortSignal): Promise<NotedValue>;
}

/** The whole program is known before it runs. */
export interface Plan {
  readonly model: Model;
  /** Whether any run needs the node. */
  willRun(node: GraphNode): boolean;
}

/** A run's inputs and outputs have keys, besides their tensors' names. */
export interface Signature {
  tensorOfKey(key: string): ChangeTarget | undefined;
}

/** The back end leaves out events, and even whole runs, at which the controller would not stop. */
export interface Skipping {
  /** Is called whenever the interest changes, also while the program runs. */
  setInterest(interest: Interest): void;
  /** Is called at the end of each run, so that later runs that look as harmless can be left out. */
  noteVerdict?(hasCulprit: boolean): void;
}

/** The program is a process that the debugger started. */
export interface Process {
  /** `undefined` until it has ended. */
  readonly exitCode: number | undefined;
  /** Those that were left out count too. `undefined` if it vanished before it could say. */
  readonly runsBegun: number | undefined;
  /** Cuts short the time that `close` gives it to clean up. */
  kill(): void;
}

/** The program starts other processes that run ops. */
export interface Children {
  /** The front end sets this. Each child waits at its first op until it is opened, adopted or passed. */
  onChild: (child: Child) => void;
}

export interface Child {
  readonly pid: number;
  readonly name: string;
  /** Both, for a sentence. */
  readonly label: string;
  readonly cwd: string;
  readonly isRunning: boolean;
  /** With this secret, a debugger in another process can adopt it. */
  readonly ticket: string;
  open(): Backend;
  /** Unless it has been taken, it goes on alone, and is named as not observed because of `reason`. */
  pass(reason: string): void;
}

/** The program is a process that connected to the debugger. */
export interface Connection {
  /** After `close`, work that the program still depends on. This process must not exit before it is done. */
  readonly lingering: Promise<void> | undefined;
}

export interface Capsules {
  /** Saves the current run as a folder that opens with no Python. Returns sentences on what it holds. */
  saveCapsule(folder: string): Promise<string[]>;
}

/** Compares each run with another program's. */
export interface Comparer {
  /** The quick test. It passes until the event's run has been compared. */
  mayDifferAt(event: OpEvent): boolean;
  /** Compares the event's run, unless that is done. */
  lookAhead(event: OpEvent, signal: AbortSignal): Promise<void>;
  differenceAt(event: OpEvent): Difference | undefined;
}
