import type { Backend } from "../debuggee/backend.js";
import { readEvents } from "../debuggee/read-events.js";
import type { DebugEvent, OpEvent, RunEnd } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { NodeDef } from "../graph/messages.js";
import type { Value } from "../tensor/value.js";
import type { Origin, Sink } from "./origin.js";
import type { RunTracker } from "./tracker.js";

/** Once some harm is found, a fetch is looked for through only so many more ops, since a loop may never end. */
const OPS_AFTER_HARM = 200_000;

export interface CulpritPath {
  /** The culprit first. */
  readonly nodes: readonly GraphNode[];
  readonly sink?: Sink;
}

interface Step {
  readonly node: GraphNode;
  readonly previous?: Step;
}

/**
 * The nodes through which the culprit's Inf or NaN gets to a fetch, or else to its first harm. The call stack is not
 * that path: the consumer for which an op first ran may take only its shape. `tracker` is a fresh one. It alone says
 * which values carry the culprit's, and what harm they do.
 */
export async function pathFrom(
  culprit: Origin,
  tracker: RunTracker,
  backend: Backend,
  signal?: AbortSignal,
): Promise<CulpritPath> {
  const steps = new Steps(backend, culprit, (value) => tracker.carries(value, culprit.node));
  const sinks: Sink[] = [];
  tracker.onHarm = ({ node }, sink) => node === culprit.node && sinks.push(sink);
  let path: CulpritPath | undefined;
  let opsLeft = OPS_AFTER_HARM;
  const follow = (event: DebugEvent): boolean => {
    if (event.kind === "op" && event.status === "running") return false;
    tracker.observe(event);
    const [sink] = sinks.splice(0);
    const step = event.kind === "op" ? steps.add(event) : sink && steps.atEnd(event, sink);
    if (sink && step && (!path || sink.kind === "fetch")) path = { nodes: nodesTo(step), sink };
    return event.kind === "runEnd" || (path !== undefined && --opsLeft === 0);
  };
  await readEvents(backend.replayRun(), follow, signal);
  return path ?? { nodes: [culprit.node] };
}

/** Each node has one step, from the first time that the values reached it, so a loop is gone round once. */
class Steps {
  private readonly byNode = new Map<NodeDef, Step>();
  private readonly byValue = new WeakMap<Value, Step>();
  private latest: Step | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly culprit: Origin,
    private readonly carries: (value: Value) => boolean,
  ) {}

  /** The op's step, if it was given the culprit's values. */
  add(event: OpEvent): Step | undefined {
    const { node, index, inputs, outputs, reads = [], writes = [], upstream = [] } = event;
    if (index < this.culprit.index) return undefined;
    const taken = [...inputs, ...reads.map(({ value }) => value), ...upstream].filter(this.carries);
    const made = [...outputs, ...writes.map(({ value }) => value)].filter(this.carries);
    if (taken.length + made.length === 0) return undefined;
    const step = this.byNode.get(node.def) ?? { node, previous: this.before(event, [...taken, ...made]) };
    this.byNode.set(node.def, step);
    // An input that carries the values only now is the handle of a container that this op wrote.
    for (const value of [...made, ...taken.filter((it) => !this.byValue.has(it))]) this.byValue.set(value, step);
    if (made.length > 0) this.latest = step;
    return step;
  }

  atEnd({ fetches, unfollowed = [], script }: RunEnd, { name }: Sink): Step | undefined {
    const value = (script?.sinks ?? fetches).find((it) => it.name === name)?.value ?? unfollowed.find(this.carries);
    return (value && this.byValue.get(value)) ?? this.latest;
  }

  private before({ node, inputs }: OpEvent, carriers: readonly Value[]): Step | undefined {
    const source = carriers.find((value) => this.byValue.has(value));
    if (!source) return this.latest;
    // Ops such as Identity hand the very same value on, so its last carrier need not be this op's input.
    const input = node.inputs[inputs.indexOf(source)];
    const producer = input && this.backend.node(input.node, node.functionName);
    return (producer && this.byNode.get(producer.def)) || this.byValue.get(source);
  }
}

function nodesTo(last: Step): GraphNode[] {
  const nodes: GraphNode[] = [];
  for (let step: Step | undefined = last; step; step = step.previous) nodes.push(step.node);
  return nodes.reverse();
}
