import type {
  About,
  Backend,
  Capsules,
  Changes,
  ChangeTarget,
  GradientRequest,
  Gradients,
  NotedValue,
  EventSource,
  Interest,
  Process,
  Produced,
  Signature,
  Skipping,
  TimeTravel,
} from "../../debuggee/backend.js";
import { TrainingLog } from "../../debuggee/training-log.js";
import type { TrainingStep } from "../../debuggee/training.js";
import { UserError } from "../../support/errors.js";
import type { DebugEvent, RunEnd } from "../../graph/events.js";
import type { GraphNode } from "../../graph/graph.js";
import type { Output, Task } from "../../debuggee/launch.js";
import { plural } from "../../support/wording.js";
import { isBad, type Value } from "../../tensor/value.js";
import { gateOf } from "./gates.js";
import { TraceData } from "./data.js";
import { ScriptNodes } from "./nodes.js";
import type { ScriptLink } from "./link.js";
import type { Command, Facts, Message, TraceMessage } from "./protocol.js";
import { ScriptPython } from "./python.js";
import type { LineMessage } from "./python-protocol.js";
import type { Look } from "./python-values.js";
import type { ScriptSources } from "./sources.js";
import { Trace } from "./trace.js";
import { ChangedValues, whatIfCommand } from "./what-if.js";
import type { Tensor } from "../../tensor/tensor.js";

/**
 * A Python script under its own TensorFlow. The script sends only the runs that may matter, each as a whole, and waits
 * while the controller goes through it.
 */
export class ScriptBackend implements Backend {
  readonly about: About = this;
  readonly signature: Signature = this;
  readonly skipping: Skipping = this;
  readonly process: Process = this;
  readonly capsules: Capsules = this;
  readonly trainingLog = new TrainingLog();
  readonly timeTravel: TimeTravel = this;
  readonly changes: Changes = this;
  readonly isOnCopies = true;
  readonly gradients: Gradients = this;
  readonly python: ScriptPython;
  revision = 0;
  readonly sources: ScriptSources;
  readonly blindSpots: string[] = [];
  onNewNodes?: () => void;
  onTrainingStep?: (step: TrainingStep) => Promise<void>;
  exitCode: number | undefined;
  runsBegun: number | undefined = 0;
  private readonly known: ScriptNodes;
  private interest: Interest | undefined;
  private trace: Trace | undefined;
  /** The trace or the line at which the script waits. */
  private held: TraceMessage | LineMessage | undefined;
  private readonly changed = new ChangedValues();
  private traceEnd: RunEnd | undefined;
  private position = 0;
  private nextIndex = 0;
  /** Eager ops come one by one, and nothing says that one is the last of its run. */
  private openRun: number | undefined;
  private lastEndedRun = -Infinity;
  /** Where the bad values of single ops went is not known here. If they do harm, the script sends their history. */
  private unfollowed: Value[] = [];
  private endToGive: RunEnd | undefined;
  private readonly outputs = new Map<GraphNode, Produced>();
  private stored = new Map<string, Value>();
  private hadCulprit = false;
  private replay: Task | undefined;
  private isWaiting = true;
  private hasEnded = false;
  private isClosed = false;
  private loading: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly script: ScriptLink,
    private readonly output: Output,
    private readonly options: {
      readonly cwd: string;
      readonly projectFolders: readonly string[];
    },
  ) {
    this.known = new ScriptNodes(options.cwd);
    this.sources = this.known.sources;
    this.python = new ScriptPython(this.known);
  }

  get threads(): string[] | undefined {
    const { replicaCount } = this.known;
    return replicaCount > 1 ? Array.from({ length: replicaCount }, (_, index) => `replica ${index}`) : undefined;
  }

  get runNotes(): readonly string[] | undefined {
    return this.trace?.message.notes;
  }

  get scriptData(): TraceData | undefined {
    const { trace, held } = this;
    return (
      trace && held && new TraceData(trace, this.sources, this.options.cwd, (question) => this.ask(held, question))
    );
  }

  get runFacts(): Facts {
    return this.held?.facts ?? {};
  }

  next(): DebugEvent | undefined | Promise<DebugEvent | undefined> {
    return this.nextAtHand() ?? this.nextFromScript();
  }

  replayRun(): EventSource {
    const { ops = [], fetches = [], ending } = this.trace?.copy() ?? {};
    const events = ops.filter(({ record }) => !record.isArgument).map(({ event }) => event);
    const rest = [...events, this.traceEnd && { ...this.traceEnd, fetches, script: ending }].values();
    return { next: () => rest.next().value };
  }

  noteVerdict(hasCulprit: boolean): void {
    // A what-if does not undo what the real step did.
    this.hadCulprit ||= hasCulprit;
  }

  get earliestRun(): number {
    return this.trace?.ops[0]?.event.run ?? 0;
  }

  get obstacle(): string | undefined {
    if (this.trace && this.isWaiting) return undefined;
    return "Python itself cannot go back. Step Back works inside a tf.function or a Keras step, and from a culprit.";
  }

  /** Only the step at hand can be gone through again. */
  rewind(): void {
    this.position = 0;
    this.outputs.clear();
    this.changed.clear();
  }

  get hasChanges(): boolean {
    return this.isWaiting && (this.trace?.changes.length ?? 0) > 0;
  }

  get whatIfLimits(): readonly string[] {
    const isEager = this.trace?.ops.some(({ event }) => this.known.isEager(event.node));
    const partial = "Of eager code, only the ops that the Inf or NaN went through are computed again.";
    return [...(this.trace?.message.caveats ?? []), ...(isEager ? [partial] : [])];
  }

  async change(target: ChangeTarget, value: Tensor, at: DebugEvent): Promise<void> {
    const { trace, held, traceEnd } = this;
    if (!trace || !held) throw new UserError("No step is being replayed here, so nothing can be changed.");
    const reply = await this.ask(held, whatIfCommand(trace, at, target, value, this.stored));
    if (reply?.kind !== "trace") throw new UserError(reply?.kind === "refusal" ? reply.text : "The script has ended.");
    const changed = (this.trace = this.decode(reply, held, trace.firstIndex));
    const index = trace.firstIndex + changed.ops.length;
    const hasFailed = changed.ops.at(-1)?.event.status === "failed";
    this.traceEnd = traceEnd && { ...traceEnd, index, fetches: changed.fetches, script: changed.ending, hasFailed };
    this.nextIndex = Math.max(this.nextIndex, index + reply.frames.length + 1);
    this.revision++;
    this.onNewNodes?.();
  }

  async gradient(request: GradientRequest, signal?: AbortSignal): Promise<NotedValue> {
    if (!this.trace) throw new UserError("grad works inside a tf.function or a Keras step, and at a culprit.");
    const { gradientInStep } = await import("./gradient.js");
    return gradientInStep(this.trace, this.position, this, request, signal);
  }

  setInterest(interest: Interest): void {
    this.interest = interest;
    this.sendInterest();
  }

  nodes(): Iterable<GraphNode> {
    return this.known.all();
  }

  node(name: string, functionName?: string): GraphNode | undefined {
    return this.known.named(name, functionName);
  }

  async produced(node: GraphNode): Promise<Produced | undefined> {
    const produced = this.outputs.get(node);
    return produced && this.changed.apply(produced);
  }

  tensorOfKey(key: string): ChangeTarget | undefined {
    const fetched = this.trace?.fetches.find(({ name }) => name === key)?.value;
    const maker = this.trace?.ops.findLast(({ event }) => event.outputs.some((value) => value === fetched))?.event;
    return maker && fetched && { node: maker.node, slot: maker.outputs.indexOf(fetched) };
  }

  variables(): NotedValue[] {
    return Array.from(this.stored, ([name, value]) => ({
      name,
      value,
      note: this.changed.isGiven(value) ? "changed" : undefined,
    }));
  }

  async saveCapsule(folder: string): Promise<string[]> {
    if (!this.trace || !this.isWaiting)
      throw new UserError(
        "A capsule can be saved only at a stop inside a tf.function or a Keras step, or at a culprit.",
      );
    if (this.hasChanges) throw new UserError("A capsule holds the real step, and a value has been changed here.");
    const { saveCapsule } = await import("../capsule/writer.js");
    return saveCapsule(folder, this.trace, this.sources, this.python, this.options.projectFolders);
  }

  async close(leaveRunning = false): Promise<void> {
    this.isClosed = true;
    await this.script.close(leaveRunning);
  }

  kill(): void {
    this.script.kill();
  }

  private nextAtHand(): DebugEvent | undefined {
    const { trace, endToGive } = this;
    this.endToGive = undefined;
    if (endToGive || !trace) return endToGive;
    while (this.position < trace.ops.length) {
      const { record, event } = trace.ops[this.position++];
      if (record.variables) this.stored = new Map(trace.named(record.variables).map((it) => [it.name, it.value]));
      for (const { name, value } of event.writes ?? []) this.stored.set(name, value);
      this.known.prefer(event.node);
      if (event.status === "done") this.outputs.set(event.node, event);
      this.changed.pass(trace, this.position - 1, this.stored);
      if (!record.isArgument) return event;
    }
    return this.position++ === trace.ops.length ? this.traceEnd : undefined;
  }

  private async nextFromScript(): Promise<DebugEvent | undefined> {
    for (;;) {
      await this.resume();
      const message = await this.script.receive();
      if (!message || this.isClosed) this.showReplay(null);
      if (!message || this.isClosed) return (this.isClosed ? undefined : this.endOpenRun()) ?? this.end();
      if (message.kind === "refusal") throw new UserError(message.text);
      if (message.kind === "notice") this.reportGap(message.text);
      if (message.kind === "samples") this.trainingLog.add(message);
      if (message.kind === "progress") this.showReplay(message.ops);
      if (message.kind === "remark") this.output.notice(message.text);
      if (message.kind === "line") return this.stopAtLine(message);
      if (message.kind === "cell") this.sources.addCell(message);
      if (message.kind === "scope") this.known.add(message, message.bytes);
      if (message.kind === "bind") {
        this.isWaiting = true;
        this.onNewNodes?.();
        this.sendInterest();
      }
      if (message.kind === "trace") {
        this.showReplay(null);
        this.isWaiting = true;
        this.held = message;
        const trace = this.decode(message, message, this.nextIndex + 1);
        if (message.training) {
          await this.onTrainingStep?.(trace.trainingStep(message.training));
          this.held = undefined;
          continue;
        }
        this.begin(trace);
        const event = this.nextAtHand();
        if (event) return event;
      }
    }
  }

  /** `at` is where the script waits. A what-if's trace comes while it does. */
  private decode(message: TraceMessage & Message, at: TraceMessage | LineMessage, firstIndex: number): Trace {
    const trace = Trace.decode(message, message.bytes, this.known, firstIndex, async (id) => {
      const reply = await this.ask(at, { kind: "load", id });
      return reply?.kind === "elements" && reply.isHeld ? reply.bytes : undefined;
    });
    this.python.begin(trace, this.lookAt(at));
    this.changed.clear();
    return trace;
  }

  private stopAtLine(message: LineMessage): DebugEvent {
    this.isWaiting = true;
    this.held = message;
    this.trace = this.traceEnd = undefined;
    this.runsBegun = message.runs;
    this.outputs.clear();
    const run = Math.max(0, message.runs - 1);
    const { event, variables } = this.python.stopAt(message, run, ++this.nextIndex, this.lookAt(message));
    this.stored = new Map(variables.map(({ name, value }) => [name, value]));
    this.nextIndex++;
    return event;
  }

  private begin(trace: Trace): void {
    const { endsRun, isPreview, runs } = trace.message;
    const run = trace.ops.at(-1)?.event.run ?? runs - 1;
    if (this.openRun !== run) {
      this.endToGive = this.endOpenRun();
      this.outputs.clear();
    }
    this.hadCulprit = false;
    [this.trace, this.position, this.runsBegun] = [trace, 0, runs];
    const index = this.nextIndex + trace.ops.length + 1;
    this.nextIndex = index + trace.message.frames.length + 1;
    const hasFailed = trace.ops.at(-1)?.event.status === "failed";
    this.traceEnd = endsRun
      ? this.endOf(run, { index, fetches: trace.fetches, script: trace.ending, hasFailed })
      : undefined;
    this.openRun = endsRun ? undefined : run;
    if (endsRun || isPreview) return;
    for (const { event } of trace.ops) this.unfollowed.push(...event.outputs.filter(isBad));
  }

  /** Eager ops just before or after a call have its number, and that run ends once, with the call. */
  private endOpenRun(): RunEnd | undefined {
    const run = this.openRun;
    this.openRun = undefined;
    return run !== undefined && run > this.lastEndedRun
      ? this.endOf(run, { index: this.nextIndex, fetches: [] })
      : undefined;
  }

  private endOf(run: number, facts: Pick<RunEnd, "index" | "fetches" | "script" | "hasFailed">): RunEnd {
    this.lastEndedRun = Math.max(this.lastEndedRun, run);
    const unused = this.unfollowed.splice(0).map((value) => ({ kind: "unused" as const, name: "", value }));
    return {
      kind: "runEnd",
      run,
      ...facts,
      script: { ...facts.script, sinks: [...(facts.script?.sinks ?? []), ...unused] },
    };
  }

  private async resume(): Promise<void> {
    if (!this.isWaiting) return;
    this.isWaiting = false;
    await this.loading;
    this.script.send({ kind: "resume", hadCulprit: this.hadCulprit });
  }

  /** Resolves to `undefined` unless the script still waits where the question arose. */
  private ask(at: TraceMessage | LineMessage, command: Command): Promise<Message | undefined> {
    if (at !== this.held || !this.isWaiting) return Promise.resolve(undefined);
    const reply = this.loading.then(async () => {
      this.script.send(command);
      for (;;) {
        const message = await this.script.receive();
        if (message?.kind === "notice") this.reportGap(message.text);
        else if (message?.kind === "remark") this.output.notice(message.text);
        else if (message?.kind === "progress") this.showReplay(message.ops);
        else if (message?.kind === "scope") this.known.add(message, message.bytes);
        else return message;
      }
    });
    return (this.loading = reply);
  }

  private lookAt(at: TraceMessage | LineMessage): Look {
    return (command) => this.ask(at, command).then((reply) => (reply?.kind === "seen" ? reply : undefined));
  }

  private sendInterest(): void {
    if (!this.interest) return;
    const { isStepping, wantsCulprits, wantsEveryBadOutput, wantsFailures, conditionsAt } = this.interest;
    const watchesVariables = this.interest.watchesVariables === true;
    const watched = conditionsAt
      ? [...this.known.scopes].filter(([, nodes]) => [...nodes.values()].some((node) => conditionsAt(node).length > 0))
      : [];
    const { lines } = this.interest;
    if (lines) this.script.send(this.python.commandFor(lines));
    const entersCalls = lines !== undefined && this.python.entersCalls(lines);
    this.script.send({
      kind: "interest",
      interest: {
        every_op: isStepping || watchesVariables,
        every_call: isStepping || entersCalls || watchesVariables,
        results: this.interest.wantsShownResults,
        culprits: wantsCulprits,
        suspects: this.interest.wantsSuspects === true,
        bad_outputs: wantsEveryBadOutput,
        failures: wantsFailures,
        has_breakpoints: conditionsAt !== undefined,
        has_op_breakpoints: conditionsAt !== undefined && !lines?.isAll,
        watched: watched.map(([id]) => id),
        gates: watched.flatMap(([id, nodes]) => {
          const gate = conditionsAt && gateOf(nodes.values(), this.known, conditionsAt);
          return gate ? [[id, gate] as const] : [];
        }),
      },
    });
  }

  private showReplay(ops: number | null): void {
    if (ops !== null) {
      this.replay ??= this.output.task?.("Replaying the step", () => this.script.send({ kind: "cancelReplay" }));
      return this.replay?.update(`${plural(ops, "op")} so far`);
    }
    this.replay?.end();
    this.replay = undefined;
  }

  private reportGap(text: string): void {
    this.blindSpots.push(text);
    this.output.notice(text);
  }

  private async end(): Promise<undefined> {
    if (this.isClosed || this.hasEnded) return undefined;
    this.hasEnded = true;
    const { exitCode, runs, gaps, notice } = await this.script.ended;
    this.exitCode = exitCode;
    this.runsBegun = runs;
    for (const gap of gaps) this.reportGap(gap);
    if (notice) this.output.notice(notice);
    return undefined;
  }
}
