/** A Debugger V2 dump as a series of runs. Each process's runs are its own, and they come in order of time. */
import { statSync } from "node:fs";
import { type TracedGraph, V2Dump } from "../../../formats/dump/v2-dump.js";
import { isCall, type Trace } from "../../../formats/dump/v2-streams.js";
import { modeName, MODES } from "../../../formats/dump/v2-values.js";
import type { GraphNode } from "../../../graph/graph.js";
import { isElementwise } from "../../../graph/ops/op-traits.js";
import { isBad, type Value } from "../../../tensor/value.js";
import { printable } from "../../../support/wording.js";
import type { Work } from "../../../support/work.js";
import type { Memory } from "../../recorded/memory.js";
import { PythonSources } from "../../recorded/python-sources.js";
import type { Notices, RecordedRun, Recording } from "../../recorded/recording.js";
import { hasCarryingOutput, lightened } from "../../recorded/unseen.js";
import { activationsOf, Pool } from "./activations.js";
import { type Cut, Cutter, type Extent } from "./cutter.js";
import { Plans } from "./plan.js";
import { type EagerContext, RunPlayer } from "./run.js";
import { Stage, type VariableFacts } from "./stage.js";
import { type Candidate, WorkerOrder } from "./workers.js";

const DUMP_AGAIN = 'Dump again with tensor_debug_mode="FULL_HEALTH".';
const OMISSIONS: Readonly<Record<number, string>> = {
  [MODES.NO_TENSOR]: `records which ops ran, and nothing of their values, so it cannot show Inf or NaN. ${DUMP_AGAIN}`,
  [MODES.SHAPE]: `records types and shapes, and nothing of the values, so it cannot show Inf or NaN. ${DUMP_AGAIN}`,
  [MODES.CURT_HEALTH]:
    "records only whether each float tensor held Inf or NaN: no counts, shapes, elements or other types.",
  [MODES.CONCISE_HEALTH]:
    "records each float tensor's size and its counts of Inf and NaN: no shapes, elements or other types.",
  [MODES.FULL_HEALTH]:
    "records each float tensor's type, size and counts of Inf and NaN: no elements, and no other types.",
};
const NO_ACTIVATIONS = new Pool(new Map());
const SEEING_MODES: readonly number[] = [MODES.CURT_HEALTH, MODES.CONCISE_HEALTH, MODES.FULL_HEALTH, MODES.FULL_TENSOR];

export function describeMode(mode: number): string | undefined {
  if (mode === MODES.FULL_TENSOR) return undefined;
  return `This ${modeName(mode)} dump ${OMISSIONS[mode] ?? "is of a kind whose values TensorStep cannot read."}`;
}

export class V2Recording implements Recording {
  readonly howStartIsLost =
    "Unless it came in with the data, the ring buffer may have lost the origin. Dump again with circular_buffer_size=-1.";
  readonly sources: PythonSources;
  private readonly dump: V2Dump;
  private readonly plans: Plans;
  private readonly cutters: Cutter[] = [];
  private readonly order = new WorkerOrder();
  private readonly extents: (Extent & { readonly worker: number })[] = [];
  private latest: { position: number; cut: Cut } | undefined;
  private readonly firstRuns = new Map<TracedGraph, number>();
  private readonly variables = new Map<string, VariableFacts>();
  private graphRevision = 0;
  private bytes = -1;
  private grewAt = 0;
  private hasLostTraces = false;
  private modesTold = 0;

  constructor(
    folder: string,
    private readonly notices: Notices,
    cwd: string,
  ) {
    this.dump = new V2Dump(folder, notices.onDamage);
    this.plans = new Plans(this.dump);
    this.sources = new PythonSources(this.dump.stacks, folder, (node) => this.plans.locationOf(node), cwd);
  }

  get threads(): readonly string[] | undefined {
    const { fileSets } = this.dump;
    return fileSets.length > 1 ? fileSets.map(({ host }, worker) => `worker ${worker} on ${host}`) : undefined;
  }

  get revision(): number {
    return this.plans.revision + this.graphRevision;
  }

  nodes(): Iterable<GraphNode> {
    return this.plans.nodes();
  }

  node(name: string, functionName?: string): GraphNode | undefined {
    return this.plans.node(name, functionName);
  }

  noteOn(variable: string): string | undefined {
    const { maker, user } = this.variables.get(variable) ?? {};
    const place = maker && this.sources.locateInFile(maker);
    const facts = [place && `made at ${place.source.name}:${place.line}`, user && `used by ${user.name}`];
    return printable(facts.filter(Boolean).join(", ")) || undefined;
  }

  blindSpots(): string[] {
    const { modes, graphs } = this.dump;
    const blindModes = [...modes]
      .filter((mode) => !SEEING_MODES.includes(mode))
      .flatMap((mode) => describeMode(mode) ?? []);
    if (modes.size === 0)
      return ["The dump holds no execution. A program that is killed loses what it had not flushed."];
    if (blindModes.length > 0) return blindModes;
    const skipped = [...graphs.values()].flatMap(filteredOpIn)[0];
    return [
      ...(this.hasLostTraces
        ? ["The ops inside some calls were not recorded, as when the ring buffer has dropped them."]
        : []),
      ...(skipped ? [`Some float ops, such as ${skipped}, were not recorded, as with op_regex.`] : []),
    ];
  }

  *refresh(): Work<number> {
    const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    const revisions = (): number => [...this.dump.graphs.values()].reduce((sum, { revision }) => sum + revision, 0);
    const before = revisions();
    yield* this.dump.refresh();
    if (revisions() !== before) this.graphRevision++;
    this.addCutters();
    const streams = this.cutters.flatMap(({ traceStream, executionStream }) => [traceStream, executionStream]);
    const bytes = streams.reduce((sum, { records }) => sum + sizeOf(records.path), 0);
    if (this.bytes < 0) this.grewAt = 1000 * this.dump.lastWriteTime();
    else if (bytes !== this.bytes) this.grewAt = Date.now();
    this.bytes = bytes;
    return this.grewAt;
  }

  *run(position: number, isFinal: boolean): Work<RecordedRun | undefined> {
    if (position === this.extents.length && !(yield* this.cutNext(isFinal))) return undefined;
    const extent = this.extents[position];
    const cutter = this.cutters[extent.worker];
    if (this.latest?.position !== position) this.latest = { position, cut: yield* cutter.reread(extent) };
    const { cut } = this.latest;
    // So that breakpoints know the run's eager ops before it begins.
    cut.executions.forEach((execution) => this.plans.ofExecution(execution));
    const { traceStream, executionStream } = cutter;
    const valueOf = (trace: Trace): Value =>
      lightened(traceStream.tracedValue(trace), () => traceStream.tracedValue(trace));
    const eager: EagerContext = {
      valuesOf: (execution) =>
        executionStream
          .valuesOf(execution)
          .map((value, slot) => lightened(value, () => executionStream.valuesOf(execution)[slot])),
      variableName: (id) => `#${id}${extent.worker > 0 ? ` of worker ${extent.worker}` : ""}`,
    };
    const playerOf = (pool: Pool, memory: Memory): RunPlayer => {
      const { plans, variables } = this;
      const stage = new Stage(position, extent.worker, cut.isHeadless, plans, pool, memory, valueOf, variables);
      return new RunPlayer(stage, cut, eager);
    };
    const skim: RecordedRun["skim"] = (memory) => playerOf(NO_ACTIVATIONS, memory).skim();
    // V8 would keep a function that is assigned to a property, and with it all the traces, until a full collection.
    return {
      number: position,
      hasTraces: cut.traces.length > 0 && !cut.isHeadless,
      play: (memory) => playerOf(new Pool(activationsOf(cut.traces, cut.isHeadless)), memory).play(),
      skim: this.isRoutine(cut, position) ? skim : undefined,
    };
  }

  /** Whether it holds only healthy summaries, of graphs that ran before, so that it says nothing new of any variable. */
  private isRoutine({ traces, executions }: Cut, position: number): boolean {
    let isRoutine = position > 0 && executions.every(({ values }) => values && !values.some(isBad));
    let last: TracedGraph | undefined;
    for (let at = 0; at < traces.length; at++) {
      const { probe, isHealthy } = traces[at];
      if (!isHealthy) isRoutine = false;
      if (probe.op.graph === last) continue;
      last = probe.op.graph;
      if (!this.firstRuns.has(last)) this.firstRuns.set(last, position);
      if (this.firstRuns.get(last) === position) isRoutine = false;
    }
    return isRoutine;
  }

  private addCutters(): void {
    for (const set of this.dump.fileSets.slice(this.cutters.length)) this.cutters.push(new Cutter(this.dump, set));
  }

  private *cutNext(isFinal: boolean): Work<boolean> {
    const candidates: Candidate[] = [];
    for (let worker = 0; worker < this.cutters.length; worker++) {
      const cutter = this.cutters[worker];
      const cut = yield* cutter.peek(isFinal);
      if (cut) candidates.push({ worker, cut, valueOf: (trace) => cutter.traceStream.tracedValue(trace) });
    }
    const next = this.order.take(candidates);
    if (this.dump.modes.size > this.modesTold) this.tellOfModes();
    if (isFinal && (!next || this.extents.length === 0)) this.tellOfTornTails(!next);
    if (!next) return false;
    const { cut, worker } = next;
    const call = cut.traces.length === 0 ? cut.executions.find(isCall) : undefined;
    if (cut.isHeadless || call) this.hasLostTraces = true;
    this.latest = { position: this.extents.length, cut };
    this.extents.push({ ...this.cutters[worker].take(), worker });
    return true;
  }

  private tellOfModes(): void {
    for (const mode of this.dump.modes) {
      const sentence = describeMode(mode);
      if (sentence) this.notices.tell(sentence);
    }
    this.modesTold = this.dump.modes.size;
  }

  private tellOfTornTails(isAtEnd: boolean): void {
    const torn = isAtEnd ? this.cutters.flatMap(({ tornTails }) => tornTails) : [];
    for (const damage of [...this.dump.tornTails, ...torn]) this.notices.onDamage(damage);
  }
}

/** An op that makes floats from floats and was never traced, in a graph that did run. */
function filteredOpIn({ ops, opsByName, name: graphName }: TracedGraph): string[] {
  const isTraced = (input: string): boolean => (opsByName.get(input.replace(/:\d+$/, ""))?.probes.length ?? 0) > 0;
  const feedsTraced = new Set(ops.filter(({ probes }) => probes.length > 0).map(({ inputs }) => inputs[0]));
  const skipped = ops.find(({ name, type, inputs, probes }) => {
    const isBesideTraced = inputs.some(isTraced) || feedsTraced.has(`${name}:0`);
    return (
      probes.length === 0 &&
      isElementwise(type) &&
      type !== "Cast" &&
      hasCarryingOutput(type) &&
      isBesideTraced &&
      !/^(Add|Sub|Mul|Floor|M[ai])/.test(type)
    );
  });
  return skipped && graphName ? [skipped.name] : [];
}
