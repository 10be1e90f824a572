/** Cuts one process's executions and traces into runs. A run is a call from Python, with the eager ops before it. */
import type { Damage } from "../../../formats/dump/records.js";
import type { FileSet, Probe, TracedGraph, V2Dump } from "../../../formats/dump/v2-dump.js";
import {
  type Execution,
  ExecutionStream,
  isCall,
  type Stream,
  type Trace,
  TraceStream,
} from "../../../formats/dump/v2-streams.js";
import type { Work } from "../../../support/work.js";

/** A program that calls no function is cut at so many eager ops, and traces of no known call are cut in such batches. */
const MAX_EAGER_OPS = 10_000;
const MAX_STRAY_TRACES = 50_000;
/** TensorFlow's default. A first run of just that many traces has surely lost its start. */
const RING_BUFFER_SIZE = 1000;
/** A few milliseconds of reading. */
const BYTES_PER_YIELD = 2 ** 20;

export interface Cut {
  readonly executions: readonly Execution[];
  readonly traces: readonly Trace[];
  /** Its first traces were probably lost. */
  readonly isHeadless: boolean;
  readonly time: number;
}

/** Enough to read a cut again. */
export interface Extent extends Omit<Cut, "executions" | "traces"> {
  readonly executions: readonly [offset: number, count: number];
  readonly traces: readonly [offset: number, count: number];
}

/** Input pipelines run on threads of their own, whenever they like. */
export function isDatasetFunction({ name }: TracedGraph): boolean {
  return /^(Dataset_|tf_data_)/.test(name);
}

export class Cutter {
  readonly traceStream: TraceStream;
  readonly executionStream: ExecutionStream;
  private lastTime = 0;
  private readonly ready: Cut[] = [];
  private executions: Execution[] = [];
  private traces: Trace[] = [];
  private lostTraces = false;
  private hasCutTraces = false;
  private yieldedAt = 0;

  constructor(
    private readonly dump: V2Dump,
    readonly set: FileSet,
  ) {
    this.traceStream = new TraceStream(dump, set);
    this.executionStream = new ExecutionStream(dump, set);
  }

  get tornTails(): Damage[] {
    return [this.traceStream, this.executionStream].flatMap(({ records }) => records.tornTail ?? []);
  }

  /** The next run, which stays the next until it is taken. If the work is dropped, what it has read is kept. */
  *peek(isFinal: boolean): Work<Cut | undefined> {
    while (this.ready.length === 0 && (yield* this.cutMore(isFinal)));
    return this.ready[0];
  }

  take(): Extent {
    const { executions, traces, isHeadless, time } = this.ready.shift() as Cut;
    const span = (records: readonly { offset: number }[]): [number, number] => [
      records[0]?.offset ?? 0,
      records.length,
    ];
    return { executions: span(executions), traces: span(traces), isHeadless, time };
  }

  *reread(extent: Extent): Work<Cut> {
    const executions = yield* readAgain(this.executionStream, extent.executions);
    return { ...extent, executions, traces: yield* readAgain(this.traceStream, extent.traces) };
  }

  private get isTimeToYield(): boolean {
    const bytes = this.traceStream.records.position + this.executionStream.records.position;
    if (bytes - this.yieldedAt < BYTES_PER_YIELD) return false;
    this.yieldedAt = bytes;
    return true;
  }

  /** Reads up to the next call, and returns its place. */
  private *findCall(from: number): Work<number> {
    for (let at = from; at < from + MAX_EAGER_OPS; at++) {
      const execution = this.executions[at] ?? this.executionStream.next();
      if (!execution) break;
      this.executions[at] = execution;
      this.lastTime = Math.max(this.lastTime, execution.time);
      if (isCall(execution)) return at;
      if (this.isTimeToYield) yield;
    }
    return -1;
  }

  /** Reads traces up to a time, or a number. Returns how many there are until then. */
  private *readTraces(until: number, most: number): Work<number> {
    let count = 0;
    for (; count < most; count++) {
      const trace = this.traces[count] ?? this.traceStream.next();
      if (!trace) break;
      this.traces[count] = trace;
      if (trace.time > until) break;
      if (this.isTimeToYield) yield;
    }
    this.lastTime = Math.max(this.lastTime, this.traces.at(-1)?.time ?? 0);
    return count;
  }

  private *cutMore(isFinal: boolean): Work<boolean> {
    const at = yield* this.findCall(0);
    if (at < 0) return yield* this.cutWithoutCall(isFinal);
    const call = this.executions[at];
    const count = yield* this.readTraces(call.time, Infinity);
    const hasLater = count < this.traces.length;
    // The two files are flushed apart, so the call may be there before its traces.
    if (!isFinal && !hasLater && (count === 0 || this.traceStream.records.tornTail)) return false;
    const isLast =
      isFinal && !hasLater && (yield* this.findCall(at + 1)) < 0 && this.executions.length <= at + MAX_EAGER_OPS;
    const traces = this.traces.splice(0, count);
    const pieces = splitRuns(traces, call.graph, "fromEnd");
    this.emit(pieces, this.executions.splice(0, isLast ? Infinity : at + 1));
    if (count === 0) this.lostTraces = true;
    return true;
  }

  private *cutWithoutCall(isFinal: boolean): Work<boolean> {
    const isFull = this.executions.length >= MAX_EAGER_OPS;
    const count = yield* this.readTraces(isFull ? this.lastTime : Infinity, MAX_STRAY_TRACES);
    const isEnd = isFinal && count < MAX_STRAY_TRACES;
    if (!isEnd && !isFull && count < MAX_STRAY_TRACES && count > 0 && this.hasCalls) return false;
    // A ring buffer keeps the end whole, and a killed program the start.
    const isEndWhole = isEnd && !this.traceStream.records.tornTail;
    const pieces = splitRuns(this.traces.slice(0, count), undefined, isEndWhole ? "fromEnd" : "fromStart");
    if (!isEnd && !isFull && (pieces.length > 1 || count < MAX_STRAY_TRACES)) pieces.pop();
    const cut = pieces.reduce((sum, { length }) => sum + length, 0);
    const takesExecutions = isEnd || isFull || count === 0;
    if (cut === 0 && (!takesExecutions || this.executions.length === 0)) return false;
    this.traces.splice(0, cut);
    this.emit(pieces, takesExecutions ? this.executions.splice(0) : []);
    return true;
  }

  private get hasCalls(): boolean {
    return this.executionStream.records.position > 0 && [...this.dump.graphs.values()].some(({ depth }) => depth > 0);
  }

  /** Each piece gets the executions that came before the next one's start. */
  private emit(pieces: readonly (readonly Trace[])[], executions: Execution[]): void {
    for (let index = 0; index === 0 || index < pieces.length; index++) {
      const traces = pieces[index] ?? [];
      const isLast = index >= pieces.length - 1;
      const later = isLast
        ? -1
        : executions.findIndex((execution) => isCall(execution) || execution.time > traces[0].time);
      const own = executions.splice(0, later < 0 ? Infinity : later);
      const isShort = traces.length === RING_BUFFER_SIZE || traces.length < (pieces[1]?.length ?? 0);
      const isHeadless = traces.length > 0 && (this.lostTraces || (!this.hasCutTraces && isShort));
      if (traces.length > 0) {
        this.lostTraces = false;
        this.hasCutTraces = true;
      }
      this.ready.push({ executions: own, traces, isHeadless, time: traces[0]?.time ?? own[0].time });
    }
  }
}

/** Whenever it yields, the stream is back where it was. */
function* readAgain<Item>(stream: Stream<Item>, [offset, count]: Extent["traces"]): Work<Item[]> {
  const [items, { records }] = [[] as Item[], stream];
  for (let position = offset; ;) {
    const [frontier, end] = [records.position, position + BYTES_PER_YIELD];
    records.position = position;
    for (let item; items.length < count && records.position < end && (item = stream.next());) items.push(item);
    [position, records.position] = [records.position, frontier];
    if (items.length === count || position < end) return items;
    yield;
  }
}

/** The outermost graph among the traces. */
function rootOf(traces: readonly Trace[]): TracedGraph | undefined {
  let root: TracedGraph | undefined;
  for (const { probe } of traces) {
    const { graph } = probe.op;
    if (graph !== root && (!root || graph.depth < root.depth) && !isDatasetFunction(graph)) root = graph;
  }
  return root;
}

/** The outermost graph's tensors are traced once in a run, so a repeat shows another run, whose call was not recorded. */
function splitRuns(traces: Trace[], called: TracedGraph | undefined, direction: "fromStart" | "fromEnd"): Trace[][] {
  const root = called ?? rootOf(traces);
  if (!hasRepeat(traces, root)) return traces.length > 0 ? [traces] : [];
  const ordered = direction === "fromEnd" ? traces.toReversed() : traces;
  const inLoops = root?.depth === 0 ? opsInLoops(root) : undefined;
  const pieces: Trace[][] = [];
  const seen = new Set<Probe>();
  let [start, lastOwn] = [0, 0];
  for (let at = 0; at < ordered.length; at++) {
    const { probe } = ordered[at];
    if (probe.op.graph !== root || inLoops?.has(probe.op.name)) continue;
    if (seen.has(probe)) {
      // What lies between two runs' own traces is parted at the longest silence.
      const gapBefore = (index: number): number => Math.abs(ordered[index].time - ordered[index - 1].time);
      let border = at;
      for (let other = lastOwn + 1; other < at; other++) if (gapBefore(other) > gapBefore(border)) border = other;
      pieces.push(ordered.slice(start, (start = border)));
      seen.clear();
    }
    seen.add(probe);
    lastOwn = at;
  }
  if (start < ordered.length) pieces.push(ordered.slice(start));
  return direction === "fromEnd" ? pieces.reverse().map((piece) => piece.reverse()) : pieces;
}

function hasRepeat(traces: readonly Trace[], graph: TracedGraph | undefined): boolean {
  const isSeen = new Array<boolean>(graph?.probeCount ?? 0);
  for (let at = 0; at < traces.length; at++) {
    const { op, index } = traces[at].probe;
    if (op.graph !== graph) continue;
    if (isSeen[index]) return true;
    isSeen[index] = true;
  }
  return false;
}

/** TensorFlow 1 builds a loop, its constants too, in the name scope of its Enter ops. */
function opsInLoops({ ops }: TracedGraph): Set<string> {
  const scopes = new Set(ops.filter(({ type }) => type === "LoopCond").map(({ name }) => name.replace(/[^/]*$/, "")));
  const inside = new Set<string>();
  for (const { name, type, inputs } of scopes.size > 0 ? ops : []) {
    const isFed = inputs.some((input) => inside.has(input.replace(/:\d+$/, "")));
    if (type !== "Exit" && (type === "Enter" || isFed || [...scopes].some((scope) => name.startsWith(scope))))
      inside.add(name);
  }
  return inside;
}
