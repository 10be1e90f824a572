import { EmbeddedBackend } from "../engine/backends/embedded/backend.js";
import type {
  About,
  Backend,
  ChangeTarget,
  Changes,
  EarlierRuns,
  EventSource,
  GradientRequest,
  Gradients,
  Produced,
  RunRequest,
  Signature,
  TimeTravel,
} from "../engine/debuggee/backend.js";
import { readEvents } from "../engine/debuggee/read-events.js";
import { GraphSources } from "../engine/debuggee/graph-sources.js";
import type { Sources } from "../engine/debuggee/sources.js";
import type { Reading } from "../engine/inspect/scope.js";
import type { State } from "../engine/executor/state.js";
import type { DebugEvent, NamedValue, OpEvent, RunEnd } from "../engine/graph/events.js";
import type { GraphNode } from "../engine/graph/graph.js";
import type { Tensor } from "../engine/tensor/tensor.js";
import { type PreparedRun, runPlainly, type RunResult } from "./driver.js";

/** Earlier runs are kept, as their feeds and the variables that they began with, within these limits. */
const PAST_BYTES = 256 * 2 ** 20;
const PAST_RUNS = 10_000;

/** A call of `run` that has not been answered yet. */
interface Call {
  readonly run: PreparedRun;
  resolve(result: RunResult | Promise<RunResult>): void;
  reject(error: unknown): void;
}

interface PastRun {
  readonly run: number;
  readonly bytes: number;
  replay(): EventSource;
}

/**
 * The runs that a program asks of a session, as one program for the debugger. A call is answered only when the debugger
 * moves past the end of its run, so the caller waits while the user looks.
 */
export class SessionBackend implements Backend {
  readonly about: About = this;
  readonly timeTravel: TimeTravel = this;
  readonly earlierRuns: EarlierRuns = this;
  readonly changes: Changes = this;
  readonly gradients: Gradients = this;
  readonly signature: Signature = this;
  readonly replayComputes = true;
  revision = 0;
  earliestRun = -1;
  onNewNodes: (() => void) | undefined;
  sources!: Sources;
  private inner!: EmbeddedBackend;
  private startState!: State;
  private call: Call | undefined;
  private readonly waiting: Call[] = [];
  private readonly past: PastRun[] = [];
  private pastBytes = 0;
  /** A call that waited its turn holds the variables from before the runs ahead of it. */
  private readonly successors = new WeakMap<State, State>();
  private end: RunEnd | undefined;
  private failure: OpEvent | undefined;
  private publishing: Promise<void> | void = undefined;
  private wake = (): void => {};
  private isClosed = false;
  private isDetached = false;

  drive(run: PreparedRun): Promise<RunResult> {
    if (this.isDetached) return runPlainly({ ...run, state: this.latest(run.state) });
    return new Promise((resolve, reject) => {
      const call = { run, resolve, reject };
      if (this.earliestRun < 0) this.begin(call);
      else this.waiting.push(call);
      this.wake();
    });
  }

  next(): DebugEvent | undefined | Promise<DebugEvent | undefined> {
    if (!this.call || this.end) return this.nextRun();
    const event = this.advance(this.call);
    const { publishing } = this;
    this.publishing = undefined;
    return publishing ? publishing.then(() => event).catch((error) => this.abandon(error)) : event;
  }

  /** No more calls will come. */
  close(): void {
    this.isClosed = true;
    this.wake();
  }

  /** Finishes the current run, and lets all later ones go by. */
  async detach(): Promise<void> {
    const isRunOver = (): boolean => !this.call || this.end !== undefined;
    if (!isRunOver()) await readEvents(this, isRunOver);
    this.answer();
    this.isDetached = true;
    this.past.length = 0;
    for (const { run, resolve } of this.waiting.splice(0)) resolve(this.drive(run));
  }

  /** The caller has had the results of earlier runs, so only this one can be gone through again. */
  rewind(): void {
    this.inner.rewind(this.earliestRun);
    this.end = this.failure = undefined;
  }

  replayRun(): EventSource {
    return this.inner.replayRun();
  }

  replayFrom(run: number): EventSource {
    const replays = [...this.past.filter((past) => past.run >= run), { replay: () => this.replayRun() }].values();
    let source = replays.next().value?.replay();
    const next = (): ReturnType<EventSource["next"]> =>
      source && (source.next() ?? ((source = replays.next().value?.replay()), next()));
    return { next };
  }

  async change(target: ChangeTarget, value: Tensor): Promise<void> {
    await this.inner.change(target, value);
    this.revision++;
  }

  gradient(request: GradientRequest, signal?: AbortSignal): Promise<Reading> {
    return this.inner.gradient(request, signal);
  }

  tensorOfKey(key: string): ChangeTarget | undefined {
    return this.inner.tensorOfKey(key);
  }

  get hasChanges(): boolean {
    return this.inner.hasChanges;
  }

  get request(): RunRequest {
    return this.inner.request;
  }

  nodes(): Iterable<GraphNode> {
    return this.inner.nodes();
  }

  node(name: string, functionName?: string): GraphNode | undefined {
    return this.inner.node(name, functionName);
  }

  produced(node: GraphNode, signal?: AbortSignal): Promise<Produced | undefined> {
    return this.inner.produced(node, signal);
  }

  variables(): readonly NamedValue[] {
    return this.inner.variables();
  }

  private advance({ run }: Call): DebugEvent {
    try {
      run.signal?.throwIfAborted();
      const event = this.inner.next() as DebugEvent;
      if (event.kind === "runEnd") this.end = event;
      else if (event.status === "failed") this.failure = event;
      return event;
    } catch (error) {
      return this.abandon(error);
    }
  }

  /** The error is the caller's to handle. For the debugger the run is over, and the next may come. */
  private abandon(error: unknown): RunEnd {
    this.call?.reject(error);
    this.call = undefined;
    return { kind: "runEnd", run: this.earliestRun, index: Number.MAX_SAFE_INTEGER, fetches: [], hasFailed: true };
  }

  private async nextRun(): Promise<DebugEvent | undefined> {
    this.answer();
    while (this.waiting.length === 0 && !this.isClosed) await new Promise<void>((resolve) => (this.wake = resolve));
    const call = this.waiting.shift();
    if (!call) return undefined;
    this.begin(call);
    return this.next();
  }

  private answer(): void {
    if (!this.call || !this.end) return;
    const state = this.inner.state.copy();
    this.successors.set(this.latest(this.call.run.state), state);
    this.call.resolve({ fetches: this.end.fetches, failure: this.failure, state });
    this.call = undefined;
    this.remember();
  }

  private begin(call: Call): void {
    const { job, state, print, onNewEvent } = call.run;
    const earlier: EmbeddedBackend | undefined = this.inner;
    const firstRun = ++this.earliestRun;
    this.startState = this.latest(state).copy();
    this.inner = new EmbeddedBackend(
      { ...job, runs: firstRun + 1 },
      this.startState,
      { program: print, notice() {} },
      {
        firstRun,
        onNewEvent: (event) => (this.publishing = onNewEvent?.(event)),
      },
    );
    [this.call, this.end, this.failure] = [call, undefined, undefined];
    // Any node may be needed by a later call.
    if (job.model !== earlier?.job.model)
      this.sources = new GraphSources(job.model.file, job.model.graph.def, job.model.lines, () => true);
    if (job.main !== earlier?.job.main) this.onNewNodes?.();
  }

  private remember(): void {
    const { inner, startState, earliestRun: run } = this;
    const tensors = [...inner.job.feeds.values(), ...Array.from(startState.variables.values(), ({ value }) => value)];
    const bytes = tensors.reduce((sum, { byteLength }) => sum + byteLength, 0);
    // A fresh back end holds none of the run's tensors, but knows nothing of the user's changes.
    const silent = { program() {}, notice() {} };
    const kept = inner.hasChanges ? inner : new EmbeddedBackend(inner.job, startState, silent, { firstRun: run });
    this.past.push({ run, bytes, replay: kept.replayRun.bind(kept) });
    this.pastBytes += bytes;
    while (this.pastBytes > PAST_BYTES || this.past.length > PAST_RUNS) this.pastBytes -= this.past.shift()?.bytes ?? 0;
  }

  private latest(state: State): State {
    for (let later = this.successors.get(state); later; later = this.successors.get(state)) state = later;
    return state;
  }
}
