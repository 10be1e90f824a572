import type { Frame, NamedValue, OpEvent, RunEnd, Site } from "../../graph/events.js";
import type { TrainingStep } from "../../debuggee/training.js";
import type { GraphNode } from "../../graph/graph.js";
import { tensorFromBytes } from "../../tensor/bytes.js";
import { type DType, dtypeOfCode, isInexact } from "../../tensor/dtype.js";
import { NONE_BAD } from "../../tensor/health.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { absent, type Value } from "../../tensor/value.js";
import type { ScriptNodes } from "./nodes.js";
import type { EventRecord, TraceMessage, TrainingRecord, ValueId, ValueRecord, ValuesByName } from "./protocol.js";

/** Asks the script for a tensor's elements. `undefined` if it no longer holds them. */
export type Fetcher = (id: ValueId) => Promise<Buffer | undefined>;

export interface TracedOp {
  readonly record: EventRecord;
  readonly event: OpEvent;
}

const ids = new WeakMap<Value, ValueId>();

/** What the script calls a value of a trace. */
export function idOf(value: Value): ValueId | undefined {
  return ids.get(value);
}

function identified<Kind extends Value>(id: ValueId, value: Kind): Kind {
  ids.set(value, id);
  return value;
}

/** What a script sent of one run, as the events and values that the controller knows. */
export class Trace {
  readonly ops: readonly TracedOp[];
  readonly fetches: readonly NamedValue[];
  readonly ending: RunEnd["script"];
  readonly changes: readonly { after: number; old?: Value; variable?: string; value: Value }[];

  static decode(message: TraceMessage, bytes: Buffer, nodes: ScriptNodes, firstIndex: number, fetch: Fetcher): Trace {
    const values = new Map(
      message.values.map((record) => [record.id, identified(record.id, valueOf(record, bytes, fetch))]),
    );
    return new Trace(message, values, nodes, firstIndex);
  }

  private constructor(
    readonly message: TraceMessage,
    private readonly values: ReadonlyMap<ValueId, Value>,
    private readonly nodes: ScriptNodes,
    readonly firstIndex: number,
  ) {
    const sites = sitesOf(message.events, nodes);
    const siteAt = (scope: number, name: string): Site => {
      const node = nodes.inScope(scope, name);
      return sites.get(node) ?? { node };
    };
    const frames: Frame[] = [];
    for (const { name, parent, iteration, caller } of message.frames) {
      const outer = parent === null ? undefined : frames[parent];
      frames.push({
        id: firstIndex + frames.length,
        parent: outer,
        depth: (outer?.depth ?? 0) + 1,
        name,
        iteration: iteration ?? undefined,
        caller: caller ? siteAt(caller.scope, caller.node) : undefined,
        callerInputs: caller?.in.map(this.value),
      });
    }
    const metrics = new Set(message.metrics);
    // What a script puts straight into a variable, as `set_weights` does, is no batch.
    const assigned = new Set(message.events.flatMap(({ writes }) => Object.values(writes ?? {})));
    const isAssigned = ({ out, isBatch, upstream }: EventRecord): boolean =>
      !isBatch && !upstream && out.every((id) => assigned.has(id));
    this.ops = message.events.map((record, offset) => {
      const site = siteAt(record.scope, record.node);
      const event: OpEvent = {
        kind: "op",
        ...site,
        run: record.run,
        index: firstIndex + offset,
        status: record.failure === undefined ? "done" : "failed",
        frame: record.frame === undefined ? undefined : frames[record.frame],
        thread: nodes.replicaOf(site.node),
        inputs: record.in.map(this.value),
        outputs: record.out.map(this.value),
        reads: record.reads && this.named(record.reads),
        writes: record.writes && this.named(record.writes).map((it) => ({ ...it, isMetric: metrics.has(it.name) })),
        isException: record.isException,
        isFed: record.isFed,
        isLoaded: record.isFed && (Boolean(message.checkpoint) || isAssigned(record)),
        upstream: record.upstream?.map(this.value),
        isRepeat: record.isRepeat,
        isPreview: message.isPreview,
        failure: record.failure,
      };
      return { record, event };
    });
    this.fetches = message.fetches.map(([name, id]) => ({ name, value: this.value(id) }));
    this.changes = message.changes.map(({ after, old, variable, value }) => ({
      after,
      old: old === null ? undefined : this.value(old),
      variable: variable ?? undefined,
      value: this.value(value),
    }));
    this.ending = {
      sinks: message.sinks.map(([kind, name, id]) => ({ kind, name, value: this.value(id) })),
      isUpdate: message.isUpdate,
      isSkippedStep: message.isSkippedStep,
      isPartial: message.caveats.length > 0,
    };
  }

  /** The culprit rule remembers values by identity, so a look-ahead needs values of its own. They share their elements. */
  copy(): Trace {
    const twin = (value: Value): Value => (value instanceof Tensor ? value.reshape(value.shape) : { ...value });
    const values = new Map(Array.from(this.values, ([id, value]) => [id, identified(id, twin(value))]));
    return new Trace(this.message, values, this.nodes, this.firstIndex);
  }

  trainingStep({ calls, hasFailed }: TrainingRecord): TrainingStep {
    return {
      run: this.ops.at(-1)?.event.run ?? 0,
      events: this.ops.map(({ event }) => event),
      calls: calls.map(({ scope, losses, weights }) => ({
        node: this.nodes.inScope(scope, "gradient"),
        losses: losses.map(this.value),
        weights: weights.map(([name, id]) => ({ name, gradient: id === null ? undefined : this.value(id) })),
      })),
      ending: hasFailed ? "error" : undefined,
    };
  }

  /** The values that the user has put in the place of this one. */
  replaced(value: Value): Value[] {
    return this.changes.flatMap((change) => (change.old === value ? [change.value] : []));
  }

  named(ids: ValuesByName): NamedValue[] {
    return Object.entries(ids).map(([name, id]) => ({ name, value: this.value(id) }));
  }

  private readonly value = (id: ValueId): Value => this.values.get(id) as Value;
}

function valueOf(record: ValueRecord, bytes: Buffer, fetch: Fetcher): Value {
  const { id, shape, variable, isJudged, min, max } = record;
  const dtype = dtypeOfCode(record.dtype);
  if (variable !== undefined) return new Tensor("resource", [], [{ kind: "variable", label: variable }]);
  if (dtype === "resource" || dtype === "variant") return { kind: "summary", dtype };
  if (record.isSymbolic) return { kind: "summary", dtype, shape };
  if (!dtype || !shape) return absent(dtype ? "not recorded" : "of a type that TensorStep cannot show");
  if (record.bytes && !isJudged) return decodeElements(dtype, shape, bytes.subarray(...record.bytes));
  let elements: Tensor | undefined;
  return {
    kind: "summary",
    dtype,
    shape,
    size: sizeOf(shape),
    counts: record.counts ?? (isInexact(dtype) ? NONE_BAD : undefined),
    min,
    max,
    isJudged,
    async load() {
      const fetched = elements ? undefined : await fetch(id);
      if (fetched) elements = identified(id, decodeElements(dtype, shape, fetched));
      return elements ?? absent("the script has gone on, and no longer holds it");
    },
  };
}

export function decodeElements(dtype: DType, shape: Shape, bytes: Buffer): Tensor {
  if (dtype !== "string") return tensorFromBytes(dtype, shape, bytes);
  let end = 0;
  return Tensor.generate(dtype, shape, () => {
    const start = end + 4;
    end = start + bytes.readUInt32LE(end);
    return bytes.toString("latin1", start, end);
  });
}

/** Gives each node the shortest chain of consumers to a result, so that the Python frames under it stay in sight. */
function sitesOf(events: readonly EventRecord[], nodes: ScriptNodes): Map<GraphNode, Site> {
  const producers = new Map<GraphNode, GraphNode[]>();
  for (const { scope, node: name } of events) {
    const node = nodes.inScope(scope, name);
    if (producers.has(node)) continue;
    const sources = node.inputs.map((input) => nodes.inScope(scope, input.node));
    producers.set(node, sources);
  }
  const consumed = new Set([...producers.values()].flat());
  const sites = new Map<GraphNode, Site>();
  for (const node of producers.keys()) if (!consumed.has(node)) sites.set(node, { node });
  // A Map's iterator also visits what is added on the way, which makes this a breadth-first walk.
  for (const [consumer, neededBy] of sites)
    for (const node of producers.get(consumer) ?? []) if (!sites.has(node)) sites.set(node, { node, neededBy });
  return sites;
}
