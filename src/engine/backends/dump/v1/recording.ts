/** A tfdbg v1 dump, or a session root of them, as a series of runs. */
import { join } from "node:path";
import { GraphSources } from "../../../debuggee/graph-sources.js";
import type { LineBinding, SourceFile, SourceLocation, Sources } from "../../../debuggee/sources.js";
import { UserError } from "../../../support/errors.js";
import { isDraft } from "../../../formats/drafts.js";
import { isDebugNode, reconstructNonDebugGraphDef } from "../../../formats/dump/debug-graph.js";
import type { CoreMetadataJson } from "../../../formats/dump/event.js";
import type { DumpLocation } from "../../../formats/dump/locate.js";
import * as folders from "../../../formats/dump/v1-folder.js";
import { DEBUG_OPS, watchedValueIn } from "../../../formats/dump/v1-values.js";
import { DAMAGED } from "../../../formats/dump/values.js";
import { type GraphNode, makeNode } from "../../../graph/graph.js";
import type { GraphDef, NodeDef } from "../../../graph/messages.js";
import { buildMessage, graphSchema } from "../../../graph/schema.js";
import { dtypeOfCode, isInexact } from "../../../tensor/dtype.js";
import { Tensor } from "../../../tensor/tensor.js";
import type { Value } from "../../../tensor/value.js";
import { listOf, plural, printable } from "../../../support/wording.js";
import { runSync, type Work } from "../../../support/work.js";
import { type FlatRecord, orderFirings } from "../../recorded/flat-order.js";
import { FlatPlan, type Vertex } from "../../recorded/flat-plan.js";
import { FlatPlayer, type FlatRun } from "../../recorded/flat-run.js";
import type { Notices, RecordedRun, Recording } from "../../recorded/recording.js";
import { hasCarryingOutput, lightened } from "../../recorded/unseen.js";
import { requestOf } from "./request.js";

/** A run's files are written within moments of each other, so a longer silence means that it is over. */
const SETTLED_MS = 2000;
/** The look-ahead and each step back play a run again, so this much of its values is kept. */
const KEPT_BYTES = 32 * 2 ** 20;
/** What a value takes besides its elements. */
const VALUE_BYTES = 512;

/** One `Session.run`. A folder holds several if they were all given the same URL. */
interface RunPlace {
  readonly folder: string;
  readonly number: number;
  readonly part: number;
}

/** The graphs of one set of fetches and feeds, which many runs share. */
interface Executor {
  readonly plan: FlatPlan;
  readonly sources: GraphSources;
}

interface LoadedRun extends FlatRun {
  readonly metadata: CoreMetadataJson | undefined;
}

/** What a kill, a Stop or a writer that is still at work leaves. */
export function unfinishedRunsIn(folder: string): string[] {
  if (isDraft(folder)) return ["This run was not written to its end, so its last ops are missing."];
  const drafts = folders.listDrafts(folder).map(printable);
  return drafts.length > 0 ? [`${plural(drafts.length, "run")} in the dump did not end: ${listOf(drafts, 3)}.`] : [];
}

export class V1Recording implements Recording, Sources {
  readonly howStartIsLost = "It came in with a feed or a variable, or from a node that was not watched.";
  readonly sources: Sources = this;
  revision = 0;
  private places: RunPlace[] = [];
  private readonly devices: string[] = [];
  private readonly executors = new Map<string, Executor>();
  private readonly blind = new Set<string>();
  private listed: { folder: string; listing: folders.V1Listing } | undefined;
  private loaded: { place: RunPlace; run: LoadedRun } | undefined;
  private lastWrite = 0;
  private unfinished: string[] = [];

  constructor(
    private readonly location: DumpLocation,
    private readonly notices: Notices,
  ) {}

  get threads(): readonly string[] | undefined {
    return this.devices.length > 1 ? this.devices : undefined;
  }

  get runCount(): number {
    return (this.places.at(-1)?.number ?? -1) + 1;
  }

  *refresh(): Work<number> {
    const { folder, format } = this.location;
    this.listed = undefined;
    this.unfinished = unfinishedRunsIn(folder);
    if (format === "tfdbg v1 dump") {
      const length = Math.max(1, (yield* this.list(folder)).coreMetadata.length);
      this.places = Array.from({ length }, (_, part) => ({ folder, number: part, part }));
    } else {
      // Each wrapper counts from 0, and several may have shared the root.
      let number = -1;
      this.places = folders
        .listRunFolders(folder)
        .map(({ path, counter }) => ({ folder: path, number: (number = Math.max(number + 1, counter)), part: 0 }));
    }
    const last = this.places.at(-1);
    const listing = last && (yield* this.list(last.folder));
    const times = [listing?.tensors.at(-1), listing?.coreMetadata.at(-1)].map((file) => file?.timestamp ?? 0);
    return (this.lastWrite = Math.max(...times) / 1000);
  }

  *run(position: number, isFinal: boolean): Work<RecordedRun | undefined> {
    const place = this.places[position];
    const mayGrow = !isFinal && place === this.places.at(-1) && Date.now() - this.lastWrite < SETTLED_MS;
    if (!place || mayGrow) return undefined;
    const run = yield* this.load(place);
    return {
      number: place.number,
      hasTraces: true,
      request: () => run.metadata && requestOf(run.metadata, run),
      *play(memory) {
        yield yield* new FlatPlayer(run, memory).play();
      },
    };
  }

  blindSpots(): string[] {
    return [...this.unfinished, ...this.blind];
  }

  *nodes(): Iterable<GraphNode> {
    for (const { plan } of this.known()) for (const { node } of plan.vertices) yield node;
  }

  node(name: string, functionName?: string): GraphNode | undefined {
    if (functionName !== undefined) return undefined;
    const plans = [this.loaded?.run.plan, ...this.known().map(({ plan }) => plan)];
    return plans.find((plan) => plan?.vertex(name))?.vertex(name)?.node;
  }

  locate(node: GraphNode): SourceLocation | undefined {
    const owner = [...this.executors.values()].find(({ plan }) => plan.vertices.some((vertex) => vertex.node === node));
    return owner?.sources.locate(node);
  }

  locateInFile(): undefined {
    return undefined;
  }

  bind(source: string, line: number): LineBinding {
    const owner = this.known().find(({ sources }) => sources.generated()[0].generated?.key === source);
    return (
      owner?.sources.bind(source, line) ?? {
        refusal: "A tfdbg v1 dump records no source files. Use a function breakpoint on a node's name.",
      }
    );
  }

  generated(): readonly SourceFile[] {
    return this.known().flatMap(({ sources }) => sources.generated());
  }

  /** Before the replay starts, breakpoints bind in the first and the last run: often an initializer and a step. */
  private known(): Executor[] {
    if (this.executors.size === 0)
      for (const place of [this.places.at(-1), this.places[0]]) if (place) runSync(this.load(place));
    return [...this.executors.values()];
  }

  private *list(folder: string): Work<folders.V1Listing> {
    if (this.listed?.folder !== folder) this.listed = { folder, listing: yield* folders.listV1Dump(folder) };
    for (const device of this.listed.listing.devices) if (!this.devices.includes(device)) this.devices.push(device);
    return this.listed.listing;
  }

  private unlessDamaged<Content>(read: () => Content): Content | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      this.notices.tellDamage(`${error.message} It was skipped.`);
      return undefined;
    }
  }

  private *load(place: RunPlace): Work<LoadedRun> {
    if (this.loaded?.place === place) return this.loaded.run;
    const { tensors, coreMetadata, graphs } = yield* this.list(place.folder);
    const isSplit = this.location.format === "tfdbg v1 dump";
    const from = isSplit && place.part > 0 ? coreMetadata[place.part].timestamp : 0;
    const until = (isSplit ? coreMetadata[place.part + 1]?.timestamp : undefined) ?? Infinity;
    const files = tensors.filter(({ timestamp }) => timestamp >= from && timestamp < until);
    const metadata =
      coreMetadata[place.part] && this.unlessDamaged(() => folders.readCoreMetadata(coreMetadata[place.part].path));

    yield;
    const watched = this.devices.map(
      (device) => new Set(files.filter((file) => file.device === device).map(({ node }) => node)),
    );
    const debugGraphs = this.devices.map((device, thread) =>
      this.graphFor(
        watched[thread],
        graphs.filter((graph) => graph.device === device && graph.timestamp < until),
      ),
    );
    yield;
    const { plan } = this.executorOf(debugGraphs, watched);
    yield;
    const hasGraphs = debugGraphs.every((graph, thread) => graph ?? watched[thread].size === 0);
    const fetches = hasGraphs ? metadata?.output_names : undefined;
    const records = this.recordsOf(files, plan);
    yield;
    const order = orderFirings(plan, records, hasGraphs);
    const run = { ...order, number: place.number, plan, fetches, metadata, muted: this.mutedIn(debugGraphs) };
    this.noteGaps(run, hasGraphs);
    this.loaded = { place, run };
    return run;
  }

  /** A graph is written when it first runs. Of several, a run's own is the latest that has all its nodes. */
  private graphFor(names: ReadonlySet<string>, files: readonly folders.StampedFile[]): GraphDef | undefined {
    let latest: GraphDef | undefined;
    for (const { path } of files.toReversed()) {
      const graph = this.unlessDamaged(() => folders.readGraphFile(path));
      if (graph?.node.filter(({ name }) => names.has(name)).length === names.size) return graph;
      latest ??= graph;
    }
    return latest;
  }

  private executorOf(
    debugGraphs: readonly (GraphDef | undefined)[],
    watched: readonly ReadonlySet<string>[],
  ): Executor {
    const partitions = debugGraphs.map((graph, thread) => {
      const defs = graph ? reconstructNonDebugGraphDef(graph).node : [];
      const names = new Set(defs.map(({ name }) => name));
      const strays = [...watched[thread]].filter((name) => !names.has(name)).sort();
      return [...defs, ...strays.map((name) => buildMessage<NodeDef>(graphSchema("NodeDef"), { name }))];
    });
    const key = JSON.stringify(partitions.map((defs) => defs.map(({ name, op, input }) => [name, op, input])));
    let executor = this.executors.get(key);
    if (!executor) {
      const title = join(this.location.folder, `graph${this.executors.size > 0 ? `-${this.executors.size + 1}` : ""}`);
      const whole = Object.assign(buildMessage<GraphDef>(graphSchema("GraphDef"), {}), { node: partitions.flat() });
      const plan = new FlatPlan(partitions.map((defs) => defs.map((def) => makeNode(def))));
      this.executors.set(key, (executor = { plan, sources: new GraphSources(title, whole, undefined, () => true) }));
      this.revision++;
    }
    return executor;
  }

  /** Of the debug ops that watched a tensor, only the most telling is read. */
  private recordsOf(files: readonly folders.TensorFile[], plan: FlatPlan): FlatRecord[] {
    const vertices = files.map(({ node, device }) => plan.vertex(node, this.devices.indexOf(device)));
    const worths = files.map(({ debugOp }) => DEBUG_OPS.indexOf(debugOp) >>> 0);
    const best = new Map<Vertex | undefined, number[]>(vertices.map((vertex) => [vertex, []]));
    const bestBySlot = (index: number): number[] => best.get(vertices[index]) as number[];
    files.forEach(({ slot }, i) => (bestBySlot(i)[slot] = Math.min(worths[i], bestBySlot(i)[slot] ?? Infinity)));
    const budget = { bytes: KEPT_BYTES };
    return files.flatMap((file, index) => {
      const vertex = vertices[index];
      if (!vertex || worths[index] !== bestBySlot(index)[file.slot]) return [];
      if (file.debugOp === "DebugNanCount") this.blind.add("DebugNanCount counts NaN only, so Inf was not recorded.");
      return { vertex, slot: file.slot, time: file.timestamp, read: this.readerOf(file, budget) };
    });
  }

  private readerOf(file: folders.TensorFile, budget: { bytes: number }): () => Value {
    const load = (): Value => this.unlessDamaged(() => watchedValueIn(file)) ?? DAMAGED;
    let kept: Value | undefined;
    return () => {
      if (kept) return kept;
      const value = lightened(load(), load);
      const bytes = VALUE_BYTES + (value instanceof Tensor ? value.byteLength : 0);
      if (value === DAMAGED || bytes > budget.bytes) return value;
      budget.bytes -= bytes;
      return (kept = value);
    };
  }

  private mutedIn(debugGraphs: readonly (GraphDef | undefined)[]): Set<string> {
    const summaries = debugGraphs
      .flatMap((graph) => graph?.node ?? [])
      .filter(({ name, op }) => isDebugNode(name) && op === "DebugNumericSummary");
    if (summaries.some(({ attr }) => [attr.lower_bound, attr.upper_bound].some((bound) => Number.isFinite(bound?.f)))) {
      this.notices.tell("DebugNumericSummary was given bounds, so it counted the values beyond them as Inf.");
    }
    return new Set(
      summaries
        .filter(({ attr }) => attr.mute_if_healthy?.b)
        .map(({ name }) => name.replace(/^__dbg_|_\d+_[^_]+$/g, "")),
    );
  }

  private noteGaps({ plan, byVertex, muted, firings }: FlatRun, hasGraphs: boolean): void {
    if (!hasGraphs)
      this.notices.tell("A graph file is missing from the dump, so the ops and inputs of its nodes are not known.");
    if (firings.length === 0 && !muted?.size) this.blind.add("A run recorded no tensor.");
    const unwatched = plan.vertices.filter((vertex) => {
      const { node, role, branchDepth, loop } = vertex;
      const computes =
        role === undefined && node.inputs.length > 0 && !node.op.startsWith("_") && hasCarryingOutput(node.op);
      const surelyRan = branchDepth === 0 && !loop;
      return computes && surelyRan && !byVertex.has(vertex) && !muted?.has(`${node.name}:0`) && makesFloats(node);
    });
    if (unwatched.length > 0) {
      this.blind.add(
        `${plural(unwatched.length, "op")} with float outputs, such as ${unwatched[0].node.name}, went unwatched.`,
      );
    }
  }
}

function makesFloats({ attrs: { given } }: GraphNode): boolean {
  const type = given.DstT ?? given.out_type ?? given.dtype ?? given.T;
  return type?.value === "type" && isInexact(dtypeOfCode(type.type) ?? "int32");
}
