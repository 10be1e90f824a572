import type { Backend, EventSource } from "../../engine/debug/backend.js";
import { healthOf, isMissing } from "../../engine/debug/commands/listing.js";
import { parseNodePattern } from "../../engine/debug/node-pattern.js";
import { lastFinished } from "../../engine/debug/past.js";
import { type DebugEvent, iterationOf, type OpEvent } from "../../engine/graph/events.js";
import { formatEndpoint, type GraphNode } from "../../engine/graph/graph.js";
import type { NodeDef } from "../../engine/graph/messages.js";
import { describeValue } from "../../engine/tensor/format.js";
import { Tensor } from "../../engine/tensor/tensor.js";
import type { Value } from "../../engine/tensor/value.js";
import { Pacer } from "../../engine/work.js";
import type { TensorFilter, TensorRow } from "./protocol.js";

/** A larger tensor is described at once, so that the log does not hold a whole run's tensors. */
const HELD_BYTES = 1024;

/** One output of a node, as of its latest execution. */
export interface LoggedTensor {
  readonly node: GraphNode;
  readonly slot: number;
  latest: Value | string;
  health: TensorRow["health"];
  iteration?: number;
  executions: number;
  badExecutions: number;
}

interface Selection extends TensorFilter {
  readonly matches: (tensor: LoggedTensor) => boolean;
  readonly found: LoggedTensor[];
  tested: number;
}

/**
 * The tensors of one run, for views that are shown at every stop. `lt` replays the run each time. This keeps its replay
 * and moves it along with the program, so that a step costs only the ops that it ran.
 */
export class RunLog {
  /** Both lists only grow. A loop's tensor keeps the place of its first execution, or its first bad one. */
  private readonly all: LoggedTensor[] = [];
  private readonly bad: LoggedTensor[] = [];
  private readonly byNode = new Map<NodeDef, LoggedTensor[]>();
  private readonly replay: EventSource;
  private readonly revision: number | undefined;
  private lastIndex = -Infinity;
  /** An event from beyond the stop. */
  private early: DebugEvent | undefined;
  private selection: Selection | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly run: number,
  ) {
    this.replay = backend.replayRun();
    this.revision = backend.revision;
  }

  get size(): number {
    return this.all.length;
  }

  get tensors(): readonly LoggedTensor[] {
    return this.all;
  }

  isFor(backend: Backend, stop: DebugEvent): boolean {
    const { run, index } = lastFinished(stop);
    const isSameRun = backend === this.backend && run === this.run && backend.revision === this.revision;
    return isSameRun && index >= this.lastIndex;
  }

  /** False if the replay ends first, as a live program's does: it has only what had happened when it began. */
  async catchUp(stop: DebugEvent, signal: AbortSignal): Promise<boolean> {
    const [pacer, { index }] = [new Pacer(), lastFinished(stop)];
    while (this.lastIndex < index) {
      const next = this.early ?? this.replay.next();
      const event = next instanceof Promise ? await next : next;
      if (event?.run !== this.run) return false;
      this.early = event.index > index ? event : undefined;
      if (this.early) break;
      if (event.kind === "runEnd" || event.status !== "running") this.lastIndex = event.index;
      if (event.kind === "op") this.record(event);
      if (pacer.isDue) await pacer.breathe();
      signal.throwIfAborted();
    }
    this.lastIndex = index;
    return true;
  }

  outputsOf(node: GraphNode): LoggedTensor[] {
    return this.byNode.get(node.def)?.filter(Boolean) ?? [];
  }

  /** Oldest first. While the filter stays the same, each tensor is tested once. */
  select({ pattern, onlyBad }: TensorFilter): readonly LoggedTensor[] {
    if (this.selection?.pattern !== pattern || this.selection.onlyBad !== onlyBad)
      this.selection = { pattern, onlyBad, matches: matcherOf(pattern), found: [], tested: 0 };
    const [selection, candidates] = [this.selection, onlyBad ? this.bad : this.all];
    for (const tensor of candidates.slice(selection.tested))
      if (selection.matches(tensor)) selection.found.push(tensor);
    selection.tested = candidates.length;
    return selection.found;
  }

  private record({ node, outputs, frame }: OpEvent): void {
    for (const [slot, value] of outputs.entries()) {
      if (isMissing(value)) continue;
      const slots = this.byNode.get(node.def) ?? [];
      if (!slots[slot]) {
        slots[slot] = { node, slot, latest: "", health: "unknown", executions: 0, badExecutions: 0 };
        this.byNode.set(node.def, slots);
        this.all.push(slots[slot]);
      }
      const tensor = slots[slot];
      tensor.latest = value instanceof Tensor && value.byteLength > HELD_BYTES ? describeValue(value) : value;
      tensor.health = healthOf(value);
      tensor.iteration = iterationOf(frame);
      tensor.executions++;
      if (tensor.health === "bad" && tensor.badExecutions++ === 0) this.bad.push(tensor);
    }
  }
}

/** Plain text is looked for anywhere in the name, as in the editor's own filters. */
function matcherOf(pattern: string): Selection["matches"] {
  const text = pattern.trim();
  if (/^\/.+\/i?$|^op:\D|[*?]/.test(text)) {
    const matches = parseNodePattern(text);
    return ({ node }) => matches(node);
  }
  const part = text.toLowerCase();
  return ({ node, slot }) => formatEndpoint({ node: node.name, slot }).toLowerCase().includes(part);
}
