/** A Debugger V2 folder: its file sets, and the graphs that their traces refer to. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../../support/errors.js";
import { byteStringOf } from "../../tensor/text.js";
import { listOf, printable } from "../../support/wording.js";
import { runSync, type Work } from "../../support/work.js";
import { entriesIn } from "../files.js";
import { V2_FILE } from "./locate.js";
import { type Damage, RecordReader } from "./records.js";
import { jobsAmong } from "./v2-job.js";
import { type DebugEventMessage, decodeDebugEvent, eventsIn, timeOf } from "./v2-messages.js";
import { V2Stacks } from "./v2-stacks.js";

export interface TracedGraph {
  readonly id: string;
  /** Empty for the outermost graph, which is no function. */
  name: string;
  /** Where it stands among all graphs and ops, in order of creation. */
  readonly order: number;
  /** 0 for the outermost graph, 1 for a function that was first called from there, and so on. */
  depth: number;
  /** In order of creation, so each comes after its inputs. */
  readonly ops: TracedOp[];
  readonly opsByName: Map<string, TracedOp>;
  /** The graphs that were built while it was, and how many of its ops there were by then. */
  readonly inner: { readonly graph: TracedGraph; readonly opsBefore: number }[];
  /** How many of its tensors have been seen traced. */
  probeCount: number;
  /** Rises whenever more becomes known of its ops. */
  revision: number;
}

export interface TracedOp {
  readonly graph: TracedGraph;
  readonly name: string;
  readonly order: number;
  /** Empty if it is known only from its traces. */
  type: string;
  inputs: readonly string[];
  outputCount: number;
  /** For `stackAt`. */
  location: string;
  /** By slot: the outputs that have been seen traced. */
  readonly probes: (Probe | undefined)[];
  device?: string;
}

/** A traced output of an op. */
export interface Probe {
  readonly op: TracedOp;
  readonly slot: number;
  readonly mode: number;
  /** Counts from 0 within the graph. */
  readonly index: number;
}

/** The six files of one process. */
export interface FileSet {
  /** Their common path, up to the last dot. */
  readonly prefix: string;
  readonly host: string;
  readonly startTime: number;
  readonly runId: string;
  readonly tensorFlowVersion: string;
}

/** No op has more. A count beyond it is damage, and must not size an array. */
export const MAX_OUTPUTS = 2 ** 16;

const TAIL_BYTES = 2 ** 18;
const RUN_FILES = ["execution", "graph_execution_traces"];
/** A worker that is killed loses what it had not flushed of the others. */
const ALL_FILES = [...RUN_FILES, "graphs"];

export class V2Dump {
  /** The earliest first. */
  readonly fileSets: FileSet[] = [];
  readonly graphs = new Map<string, TracedGraph>();
  /** The debug modes of the records that have been read. */
  readonly modes = new Set<number>();
  readonly stacks: V2Stacks;
  private readonly graphFiles: RecordReader[] = [];
  private readonly underConstruction: TracedGraph[] = [];
  private created = 0;

  /** It knows nothing until `refresh` has run. */
  constructor(
    readonly folder: string,
    readonly onDamage: (damage: Damage) => void,
  ) {
    this.stacks = new V2Stacks(onDamage);
  }

  static read(folder: string, onDamage: (damage: Damage) => void): V2Dump {
    const dump = new V2Dump(folder, onDamage);
    runSync(dump.refresh());
    return dump;
  }

  /** Takes in what has been written since, apart from executions and traces. */
  *refresh(): Work<void> {
    const isFirst = this.fileSets.length === 0;
    this.findFileSets();
    if (isFirst) this.requireOneJob();
    this.stacks.refresh();
    for (const file of this.graphFiles) {
      for (const event of eventsIn(file)) {
        this.addToGraphs(event);
        yield;
      }
    }
  }

  private requireOneJob(): void {
    const { folder, fileSets } = this;
    if (fileSets.length < 2) return;
    const jobs = jobsAmong(fileSets.map((set) => ({ ...set, start: set.startTime, end: lastWriteIn(set, ALL_FILES) })));
    if (jobs.length < 2) return;
    const prefixes = jobs.map(([{ prefix }]) => printable(`${prefix.slice(folder.length + 1)}.*`));
    throw new UserError(
      `The folder ${folder} holds the dumps of ${jobs.length} different runs of a program: ${listOf(prefixes)}. ` +
        "Move the files of one run to a folder of their own, and open that.",
    );
  }

  get tornTails(): Damage[] {
    return this.graphFiles.flatMap(({ tornTail }) => tornTail ?? []);
  }

  /** In seconds, by the last records. The files' own times change when a dump is copied. */
  lastWriteTime(): number {
    return Math.max(0, ...this.fileSets.map((set) => lastWriteIn(set, RUN_FILES)));
  }

  reader({ prefix }: FileSet, suffix: string): RecordReader {
    return new RecordReader(`${prefix}.${suffix}`, this.onDamage);
  }

  graph(id: string): TracedGraph {
    let graph = this.graphs.get(id);
    if (!graph) {
      graph = {
        id,
        name: "",
        order: this.created++,
        depth: 0,
        ops: [],
        opsByName: new Map(),
        inner: [],
        probeCount: 0,
        revision: 0,
      };
      this.graphs.set(id, graph);
    }
    return graph;
  }

  probe(trace: NonNullable<DebugEventMessage["graph_execution_trace"]>): Probe {
    const { output_slot: slot, tensor_debug_mode: mode } = trace;
    if (slot < 0 || slot >= MAX_OUTPUTS) throw new RangeError(`No op has an output ${slot}`);
    const op = this.opIn(this.graph(trace.tfdbg_context_id), trace.op_name);
    this.modes.add(mode);
    op.device ??= trace.device_name;
    if (slot >= op.outputCount) {
      op.outputCount = slot + 1;
      op.graph.revision++;
    }
    return (op.probes[slot] ??= { op, slot, mode, index: op.graph.probeCount++ });
  }

  private findFileSets(): void {
    const stems = new Set(entriesIn(this.folder).flatMap(({ name }) => V2_FILE.exec(name)?.[1] ?? []));
    const found = [...stems]
      .filter((stem) => !this.fileSets.some(({ prefix }) => prefix === join(this.folder, stem)))
      .map((stem) => this.fileSetOf(stem))
      .sort((a, b) => a.startTime - b.startTime || (a.prefix < b.prefix ? -1 : 1));
    for (const set of found) {
      this.fileSets.push(set);
      this.graphFiles.push(this.reader(set, "graphs"));
      this.stacks.addFileSet(set.prefix);
    }
  }

  private fileSetOf(stem: string): FileSet {
    const prefix = join(this.folder, stem);
    const [, seconds, ...host] = stem.split(".");
    const event = new RecordReader(`${prefix}.metadata`, this.onDamage).read(decodeDebugEvent);
    return {
      prefix,
      host: host.join("."),
      startTime: event?.wall_time ?? (Number(seconds) || 0),
      runId: event?.debug_metadata?.tfdbg_run_id ?? "",
      tensorFlowVersion: event?.debug_metadata?.tensorflow_version ?? "",
    };
  }

  private addToGraphs({ debugged_graph: declared, graph_op_creation: creation }: DebugEventMessage): void {
    if (declared) {
      const graph = this.graph(declared.graph_id);
      graph.name = declared.graph_name;
      graph.depth = declared.outer_context_id ? this.graph(declared.outer_context_id).depth + 1 : 0;
      this.underConstruction.push(graph);
    } else if (creation) {
      const graph = this.graph(creation.graph_id);
      // A gradient's recorded outer graph is its forward function, so the order of the records tells who built it.
      const finished = this.underConstruction.splice(this.underConstruction.lastIndexOf(graph) + 1 || Infinity);
      for (const inner of finished) graph.inner.push({ graph: inner, opsBefore: graph.ops.length });
      const op = this.opIn(graph, creation.op_name);
      graph.name ||= creation.graph_name;
      graph.revision++;
      op.type = creation.op_type;
      op.inputs = creation.input_names;
      op.outputCount = Math.min(MAX_OUTPUTS, Math.max(op.outputCount, creation.num_outputs));
      op.location = keptLocation(creation.code_location);
    }
  }

  private opIn(graph: TracedGraph, name: string): TracedOp {
    let op = graph.opsByName.get(name);
    if (!op) {
      op = { graph, name, order: this.created++, type: "", inputs: [], outputCount: 0, location: "", probes: [] };
      graph.ops.push(op);
      graph.opsByName.set(name, op);
      graph.revision++;
    }
    return op;
  }
}

function lastWriteIn({ prefix, startTime }: FileSet, suffixes: readonly string[]): number {
  let time = startTime;
  for (const suffix of suffixes) {
    const tail = new RecordReader(`${prefix}.${suffix}`, () => {});
    tail.position = Math.max(0, (statSync(tail.path, { throwIfNoEntry: false })?.size ?? 0) - TAIL_BYTES);
    while (tail.next()) time = Math.max(time, timeOf(tail) ?? 0);
  }
  return time;
}

/** A copy that outlives the record, and can be a key. An absent field is decoded as an empty list. */
export function keptLocation(codeLocation: Uint8Array): string {
  return codeLocation.length > 0 ? byteStringOf(codeLocation) : "";
}
