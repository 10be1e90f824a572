import type { LineInterest } from "../../debuggee/backend.js";
import { lineEventAfter, type Python, type PythonFrame, type PythonValue } from "../../debuggee/python.js";
import type { Frame, LineEnd, LineSpan, NamedValue, OpEvent } from "../../graph/events.js";
import { type GraphNode, makeNode } from "../../graph/graph.js";
import { absent, isAbsent, type Value } from "../../tensor/value.js";
import { linkPlaces, type Place, withCallers } from "./graph-lines.js";
import type { ScriptNodes } from "./nodes.js";
import type { LineMessage, LinesCommand, ObjectRecord } from "./python-protocol.js";
import { type Look, SnapshotValues, type TensorFinder } from "./python-values.js";
import type { Trace } from "./trace.js";
import { nameActor, nameBatch, nameByExpressions, nameEagerOp, nameFed, nameHandedOn } from "./words.js";

const NO_EVENTS: readonly OpEvent[] = [];
const ANY_DEPTH = 2 ** 31;

/** What Python was doing while the ops from `index` on ran. */
interface Caller {
  readonly index: number;
  readonly place: Place | undefined;
}

/** The user's frames and lines, in replays and where Python itself has stopped. */
export class ScriptPython implements Python {
  /** In the order of their ops. */
  private callers: Caller[] = [];
  /** The eager ops after which the trace goes on with another line. */
  private lastOfLines = new Set<number>();
  private readonly placesOfLines = new WeakMap<LineEnd, Place>();
  private look: Look = async () => undefined;

  constructor(private readonly known: ScriptNodes) {}

  /** `look` serves until the script goes on. */
  begin(trace: Trace, look: Look): void {
    const places = linkPlaces(trace.message.places, this.known.pathOf);
    const named = new Set<GraphNode>();
    let previous: OpEvent | undefined;
    this.look = look;
    this.callers = [];
    this.lastOfLines = new Set();
    for (const node of new Set(trace.ops.map(({ event }) => event.node).filter((node) => this.known.isEager(node)))) {
      node.words = undefined;
      nameActor(node, { expression: this.known.expressionOf(node) }, this.known.sources.isGradient(node));
    }
    for (const { record, event } of trace.ops) {
      const { node, index } = event;
      const place = record.place === undefined ? undefined : places[record.place];
      if (this.callers.length === 0 || this.callers.at(-1)?.place !== place) this.callers.push({ index, place });
      if (record.isArgument || !this.known.isEager(node)) continue;
      // Eager ops of one type on one line share a node, and the first is the nearest to the cause.
      if (place && !this.known.sources.isGradient(node) && !named.has(node)) nameEagerOp(node, place);
      if (place) named.add(node);
      if (previous && !this.isSameLine(previous.node, node)) this.lastOfLines.add(previous.index);
      previous = event;
    }
    for (const { record, event } of trace.ops) nameFed(event.node, record);
    nameHandedOn(trace.ops.map(({ event }) => event));
    for (const { record, event } of trace.ops) if (record.isBatch) nameBatch(event);
    const eager = trace.ops.filter(({ record, event }) => !record.isArgument && this.known.isEager(event.node));
    nameByExpressions(
      eager.map(({ event }) => event),
      this.known,
    );
  }

  /** The event for a line after which Python itself has stopped, and the variables as they are there. */
  stopAt(message: LineMessage, run: number, index: number, look: Look): { event: OpEvent; variables: NamedValue[] } {
    const { lastLine, isUnderWay, hasBad, op } = message;
    const place = linkPlaces(message.places, this.known.pathOf)[message.place];
    this.look = look;
    this.callers = [{ index, place }];
    const values = new SnapshotValues(message.snapshot, look, () => missing("it belongs to a graph"));
    const valueAt = (group: string, item: string | number, record: ObjectRecord): Value => {
      const found = values.valueOf(record, [{ attribute: group }, { item }]);
      return ("value" in found && found.value) || absent("no tensor");
    };
    const input = message.inputs.map((_, position) => `${op}/input_${position}`);
    const node = makeNode({ name: op ?? "python", op: op ?? "Python", input, device: "", attr: {} });
    const depth = withCallers(place).length;
    const span = { path: place.file, first: place.line, last: lastLine };
    const event: OpEvent = {
      kind: "op",
      node,
      run,
      index,
      status: "done",
      inputs: message.inputs.map((record, position) => valueAt("inputs", position, record)),
      outputs: message.outputs.map((record, slot) => valueAt("outputs", slot, record)),
      line: { ...span, depth, ops: op ? [node] : [], isLive: true, isUnderWay, hasBad },
    };
    const variables = Object.entries(message.variables)
      .map(([name, record]) => ({ name, value: valueAt("variables", name, record) }))
      .filter(({ value }) => !isAbsent(value));
    return { event, variables };
  }

  /** Whether a step could end inside a `tf.function` or a Session's run that Python is yet to call. */
  entersCalls({ stepDepth }: LineInterest): boolean {
    return stepDepth > withCallers(this.callers.at(-1)?.place).length;
  }

  commandFor({ breakpoints, stepDepth, wantsPause }: LineInterest): LinesCommand {
    const byFile = new Map<string, number[]>();
    for (const { source, line } of breakpoints) byFile.set(source, [...(byFile.get(source) ?? []), line]);
    return {
      kind: "lines",
      breakpoints: Object.fromEntries(byFile),
      stepDepth: Math.min(stepDepth, ANY_DEPTH),
      wantsPause,
    };
  }

  framesAt(event: OpEvent): readonly PythonFrame[] {
    const { node, line } = event;
    const frames = this.placesAt(event, line && this.placesOfLines.get(line)).map((place) =>
      this.frameOf(place, event),
    );
    const { sources } = this.known;
    // Of a healthy eager op only the line is kept, and a gradient op ran in `tape.gradient`, far from its line.
    const isApart = !line?.isLive && (frames.length === 0 || (this.known.isEager(node) && sources.isGradient(node)));
    const own = isApart ? sources.creationStack(node).filter(({ isLibrary }) => !isLibrary) : [];
    return [...own.slice(0, frames.length > 0 ? 1 : undefined), ...frames];
  }

  linesAfterNode(node: GraphNode): readonly LineSpan[] {
    return this.known.linesOf(node)?.linesAfter(node) ?? [];
  }

  linesAfter(event: OpEvent): readonly OpEvent[] {
    if (event.status !== "done") return NO_EVENTS;
    if (this.lastOfLines.has(event.index)) return this.unfinishedLine(event);
    const graph = this.known.linesOf(event.node);
    const lines = graph?.linesAfter(event.node);
    // A stretch of a loop that was left out is given under the loop's node, which has not ended.
    if (!graph || !lines?.length || (event.isRepeat && event.node.op.endsWith("While"))) return NO_EVENTS;
    return lines.map((traced, nth) => {
      const { path, first, last, place } = traced;
      const line = { path, first, last, depth: this.placesAt(event, place).length, ops: graph.opsOf(traced) };
      this.placesOfLines.set(line, place);
      return lineEventAfter(event, line, nth, lines.length);
    });
  }

  /** The history of an eager tensor has some ops of each line, and the names from before the line's end. */
  private unfinishedLine(event: OpEvent): readonly OpEvent[] {
    const [frame] = this.framesAt(event);
    if (!frame?.source.path) return NO_EVENTS;
    const span = { path: frame.source.path, first: frame.line, last: frame.line };
    // Most of them have no stack, so every step stops at each.
    return [lineEventAfter(event, { ...span, depth: 1, ops: [event.node], isUnderWay: true }, 0, 1)];
  }

  private isSameLine(a: GraphNode, b: GraphNode): boolean {
    const [first, second] = [a, b].map((node) => this.known.sources.locate(node));
    return first?.line === second?.line && first?.source.path === second?.source.path;
  }

  /** A function is traced once and called from anywhere, so each graph adds the frames that built it. */
  private placesAt(event: OpEvent, innermost?: Place): Place[] {
    const places: Place[] = [];
    let depth = 0;
    for (const node of runningNodes(event)) {
      const own = withCallers((depth++ === 0 && innermost) || this.known.linesOf(node)?.placeOf(node));
      const isContinued = places.at(-1)?.continues === true;
      if (isContinued && own.length > 0) places.push({ ...(places.pop() as Place), continues: own[0].continues });
      places.push(...own.slice(isContinued ? 1 : 0));
    }
    return [...places, ...withCallers(this.callers.findLast(({ index }) => index <= event.index)?.place)];
  }

  private frameOf(place: Place, event: OpEvent): PythonFrame {
    const { file, line, span, expression } = place;
    const names = new SnapshotValues(place.snapshot, this.look, this.finderAt(event)).namesAt(place);
    const source = this.known.sources.sourceAt(file);
    return { source, line: span?.[0] ?? line, functionName: place.function, span, expression, names };
  }

  private finderAt(event: OpEvent): TensorFinder {
    return (record) => {
      if (record.kind === "operand") {
        const node = this.known.beside(event.node, event.node.inputs[record.position]?.node);
        return node ? { kind: "tensor", node, slot: 0 } : missing("not kept");
      }
      const graphs = [...runningNodes(event)].flatMap((node) => this.known.linesOf(node) ?? []);
      const graph = graphs.find(({ graph }) => graph === record.tensor[0]);
      const node = graph?.nodeOf(record.tensor);
      if (node) return { kind: "tensor", node, slot: record.tensor[2] };
      return missing(`${record.type}, ${graph ? "which this run does not need" : "in a graph that is not running"}`);
    };
  }
}

function missing(reason: string): PythonValue {
  return { kind: "array", value: absent(reason) };
}

/** The op, and the calls and loops that it is in. */
function* runningNodes({ node, frame }: OpEvent): Generator<GraphNode> {
  yield node;
  for (let outer: Frame | undefined = frame; outer; outer = outer.parent) if (outer.caller) yield outer.caller.node;
}
