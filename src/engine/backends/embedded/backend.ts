import type {
  About,
  Backend,
  ChangeTarget,
  Changes,
  EarlierRuns,
  EventSource,
  GradientRequest,
  Gradients,
  Plan,
  Produced,
  RunRequest,
  Signature,
  TimeTravel,
} from "../../debuggee/backend.js";
import { GraphSources } from "../../debuggee/graph-sources.js";
import type { Sources } from "../../debuggee/sources.js";
import type { Reading } from "../../inspect/scope.js";
import { UserError } from "../../support/errors.js";
import { Execution } from "../../executor/execution.js";
import type { Program } from "../../executor/program.js";
import type { State } from "../../executor/state.js";
import { comparePositions, type DebugEvent, INIT_RUN, type Position, type RunEnd } from "../../graph/events.js";
import { formatEndpoint, type GraphNode, parseEndpoint, tensorName } from "../../graph/graph.js";
import type { NodeDef } from "../../graph/messages.js";
import type { Defaults, Output } from "../../debuggee/launch.js";
import type { Tensor } from "../../tensor/tensor.js";
import { runAsync, type Work } from "../../support/work.js";
import { asOutput } from "../../graph/quantization.js";
import { quantize } from "../../tensor/quantized.js";
import type { Job, ScriptedRun } from "./job.js";
import { refitGuesses } from "./refit.js";
import { RunValues } from "./run-values.js";
import { setUp, surroundingsOf } from "./setup.js";
import { type Snapshot, Snapshots } from "./snapshots.js";

const RUN_VALUES_BUDGET = 512 * 2 ** 20;
const DEFAULT_HISTORY_BUDGET = 256 * 2 ** 20;

export interface EmbeddedOptions {
  /** Bytes of variables to keep for going back. With 0, going back replays from the first run. */
  readonly historyBudget?: number;
  /** Sees each finished event once, however often it is replayed. The program waits for a promise that it returns. */
  readonly onNewEvent?: (event: DebugEvent) => void | Promise<void>;
  /** Adds what else is known of a run's results, in replays too. */
  readonly endRun?: (end: RunEnd) => RunEnd;
  readonly onClose?: () => void;
  readonly signal?: AbortSignal;
  /** The number of the first run, for a job with no `init` that goes on from earlier ones. */
  readonly firstRun?: number;
}

/** A value that the user replaced after the event at this position. Every replay replaces it again. */
interface Change extends Position {
  readonly target: ChangeTarget;
  readonly value: Tensor;
}

/** Runs a model in TensorStep's own executor. Runs are deterministic, so the past is computed again rather than stored. */
export class EmbeddedBackend implements Backend {
  readonly about: About = this;
  readonly timeTravel: TimeTravel = this;
  readonly earlierRuns: EarlierRuns = this;
  readonly changes: Changes = this;
  readonly gradients: Gradients = this;
  readonly plan: Plan = this;
  readonly signature: Signature = this;
  readonly sources: Sources;
  readonly runCount: number;
  readonly defaults: Defaults;
  readonly blindSpots: readonly string[] | undefined;
  readonly replayComputes = true;
  readonly earliestRun = 0;
  revision = 0;
  private readonly snapshots: Snapshots;
  private start: Snapshot;
  private execution: Execution | undefined;
  private current: DebugEvent | undefined;
  /** The furthest event reached. Up to it, side effects have already happened. */
  private frontier: Position = { run: INIT_RUN, index: -1 };
  private userChanges: Change[] = [];
  /** Is kept only once somebody has read a tensor by name, since holding every output slows a run. */
  private values: RunValues | undefined;
  private nodeIndex: Map<string | undefined, Map<string, GraphNode>> | undefined;
  private runningNodes: Set<NodeDef> | undefined;

  static async open(job: Job, output: Output, options: EmbeddedOptions = {}): Promise<EmbeddedBackend> {
    const surroundings = surroundingsOf(job.model, (text) => output.program(text, "stderr"));
    const state = await runAsync(setUp(job.model, surroundings), options.signal);
    return new EmbeddedBackend(await refitGuesses(job, state, options.signal), state, output, options);
  }

  constructor(
    readonly job: Job,
    state: State,
    private readonly output: Output,
    private readonly options: EmbeddedOptions = {},
  ) {
    const { file, textName = file, graph, lines, onlyWeights } = job.model;
    this.sources = new GraphSources(textName, graph.def, lines, (node) => this.running().has(node));
    this.runCount = job.runs;
    this.defaults = job.defaults;
    this.blindSpots = onlyWeights === undefined ? undefined : [onlyWeights];
    this.start = { run: job.init ? INIT_RUN : (options.firstRun ?? 0), state };
    this.snapshots = new Snapshots(options.historyBudget ?? DEFAULT_HISTORY_BUDGET);
  }

  get model(): Job["model"] {
    return this.job.model;
  }

  /** Variables and all else that lasts, as of the last event. */
  get state(): State {
    return this.execution?.state ?? this.start.state;
  }

  next(): DebugEvent | undefined | Promise<DebugEvent> {
    if (this.execution && this.current?.kind === "runEnd") {
      if (this.current.hasFailed || this.current.run + 1 >= this.job.runs) return undefined;
      this.start = { run: this.current.run + 1, state: this.execution.state };
      this.execution = this.current = undefined;
    }
    if (!this.execution) {
      this.snapshots.add(this.start);
      this.execution = this.execute((text) => this.print(text));
      this.values &&= new RunValues(RUN_VALUES_BUDGET);
    }
    const event = (this.current = this.advance(this.execution, this.values) as DebugEvent);
    if ((event.kind === "runEnd" || event.status !== "running") && comparePositions(event, this.frontier) > 0) {
      this.frontier = event;
      const seen = this.options.onNewEvent?.(event);
      if (seen instanceof Promise) return seen.then(() => event);
    }
    return event;
  }

  close(): void {
    this.options.onClose?.();
  }

  replayRun(): EventSource {
    const execution = this.execute(() => {});
    return { next: () => this.advance(execution) };
  }

  replayFrom(run: number): EventSource {
    let execution = this.execute(() => {}, run >= this.start.run ? this.start : this.snapshots.before(run));
    return {
      next: () => {
        const event = this.advance(execution);
        if (event?.kind === "runEnd" && !event.hasFailed && event.run + 1 < this.job.runs)
          execution = this.execute(() => {}, { run: event.run + 1, state: execution.state });
        return event;
      },
    };
  }

  get request(): RunRequest {
    const { program: main, feeds } = this.counted;
    return {
      fetches: main.fetches.map(({ label }) => label),
      targets: main.targets,
      feeds: Array.from(feeds, ([name, value]) => ({ name, value })),
    };
  }

  rewind(run: number): void {
    if (run !== this.start.run) this.start = this.snapshots.before(run);
    this.execution = this.current = undefined;
  }

  async produced(node: GraphNode, signal?: AbortSignal): Promise<Produced | undefined> {
    this.values ??= await runAsync(this.recompute(new RunValues(RUN_VALUES_BUDGET)), signal);
    let entry = this.values.get(node.def);
    if (entry === "evicted") entry = (await runAsync(this.recompute(new RunValues(0, node.def)), signal)).get(node.def);
    return entry === "evicted" ? undefined : entry;
  }

  variables(): Reading[] {
    const noteOn = (value: Tensor): string | undefined =>
      this.userChanges.some((change) => change.value === value) ? "changed" : undefined;
    return Array.from(this.state.variables.values(), ({ variable, value }) => ({
      name: variable.label,
      value,
      note: noteOn(value),
    }));
  }

  async change(target: ChangeTarget, value: Tensor): Promise<void> {
    const { current, execution } = this;
    if (!current || !execution || (current.kind === "op" && current.status !== "done")) {
      throw new UserError(
        "This op has not finished, so nothing can be changed here. Step back, or to the next op, first.",
      );
    }
    const change = { run: current.run, index: current.index, target, value };
    apply(change, execution, this.values);
    this.userChanges = [...this.userChanges.filter((earlier) => comparePositions(earlier, current) <= 0), change];
    this.snapshots.dropAfter(current.run);
    this.frontier = current;
    this.revision++;
  }

  async gradient(request: GradientRequest, signal?: AbortSignal): Promise<Reading> {
    const { gradientInRun } = await import("../../gradients/run-gradient.js");
    const execution = this.execute(() => {});
    const run = {
      graph: this.job.model.graph,
      next: () => this.advance(execution),
      stopIndex: this.lastDone,
      hasChanges: this.userChanges.some((change) => change.run === this.start.run && "node" in change.target),
    };
    return runAsync(gradientInRun(run, request), signal);
  }

  tensorOfKey(key: string): ChangeTarget | undefined {
    const { model, main, feeds } = this.job;
    const inputs = [...model.signatures.values()].flatMap((signature) => signature.inputs.get(key)?.tensor ?? []);
    const endpoint =
      main.fetches.find(({ label }) => label === key) ??
      inputs.map(parseEndpoint).find((input) => feeds.has(formatEndpoint(input)));
    const node = endpoint && model.graph.node(endpoint.node);
    return node && { node, slot: endpoint.slot };
  }

  get hasChanges(): boolean {
    return this.userChanges.length > 0;
  }

  willRun(node: GraphNode): boolean {
    return this.running().has(node.def);
  }

  *nodes(): Iterable<GraphNode> {
    for (const body of this.index().values()) yield* new Set(body.values());
  }

  node(name: string, functionName?: string): GraphNode | undefined {
    return functionName === undefined ? this.job.model.graph.node(name) : this.index().get(functionName)?.get(name);
  }

  /** What the current run does, or the first if `init` is running. */
  private get counted(): ScriptedRun {
    return this.job.script?.[Math.max(0, this.start.run)] ?? { program: this.job.main, feeds: this.job.feeds };
  }

  private execute(print: (text: string) => void, { run, state } = this.start): Execution {
    const { program, feeds } =
      run === INIT_RUN ? { program: this.job.init as Program, feeds: new Map() } : this.counted;
    return new Execution(program, feeds, state.copy(), run, surroundingsOf(this.job.model, print));
  }

  private advance(execution: Execution, values?: RunValues): DebugEvent | undefined {
    const event = execution.events.next().value ?? undefined;
    if (!event || (event.kind === "op" && event.status !== "done")) return event;
    if (event.kind === "op") values?.record(event);
    for (const change of this.userChanges) if (comparePositions(change, event) === 0) apply(change, execution, values);
    return event.kind === "runEnd" && this.options.endRun ? this.options.endRun(event) : event;
  }

  /** The index of the last op that finished in this run. */
  private get lastDone(): number {
    const { current } = this;
    return !current ? -1 : current.kind === "op" && current.status === "done" ? current.index : current.index - 1;
  }

  private print(text: string): void {
    if (comparePositions({ run: this.start.run, index: this.lastDone + 1 }, this.frontier) > 0)
      this.output.program(text, "stderr");
  }

  /** Replays the current run up to the last event. */
  private *recompute(values: RunValues): Work<RunValues> {
    const last = this.lastDone;
    const execution = this.execute(() => {});
    for (let done = -1; done < last; yield) {
      const event = this.advance(execution, values);
      if (event?.kind !== "op") break;
      if (event.status !== "running") done = event.index;
    }
    return values;
  }

  private *programs(): Generator<Program> {
    yield* new Set(this.job.script?.map(({ program }) => program) ?? [this.job.main]);
    if (this.job.init) yield this.job.init;
  }

  private running(): Set<NodeDef> {
    return (this.runningNodes ??= new Set(
      [...this.programs()]
        .flatMap((program) => [...program.plans()])
        .flatMap(({ steps }) => steps.map((step) => step.node.def)),
    ));
  }

  private index(): Map<string | undefined, Map<string, GraphNode>> {
    if (!this.nodeIndex) {
      const byName = (nodes: readonly GraphNode[]): Map<string, GraphNode> =>
        new Map(nodes.flatMap((node) => (node.tensorNames ?? [node.name]).map((name) => [name, node])));
      this.nodeIndex = new Map([[undefined, byName(this.job.model.graph.nodes)]]);
      for (const program of this.programs()) {
        for (const body of program.functions()) this.nodeIndex.set(body.name, byName(body.nodes));
      }
    }
    return this.nodeIndex;
  }
}

function apply({ target, value: given }: Change, execution: Execution, values: RunValues | undefined): void {
  if ("variable" in target) {
    const { variables } = execution.state;
    for (const [key, { variable }] of variables)
      if (variable.label === target.variable)
        variables.set(key, { variable, value: variable.quantization ? quantize(given, variable.quantization) : given });
    return;
  }
  const value = asOutput(target.node.attrs, target.slot, given);
  const replaced = execution.replace(target.node, target.slot, value);
  if (replaced) {
    // A function's argument has no event of its own.
    if (target.node.op === "_Arg") values?.record({ node: target.node, outputs: [value], frame: replaced.call });
    values?.replace(target.node.def, target.slot, value);
  } else {
    throw new UserError(
      `Nothing in this run reads ${tensorName(target.node, target.slot)} any more, so changing it would have no effect.`,
    );
  }
}
