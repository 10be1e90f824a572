/** Puts the runs of several workers in one order. */
import type { TracedOp } from "../../../formats/dump/v2-dump.js";
import type { Trace } from "../../../formats/dump/v2-streams.js";
import { hasFlag } from "../../../graph/ops/op-traits.js";
import { isBad, type Value } from "../../../tensor/value.js";
import type { Cut } from "./cutter.js";

/** A worker's next run. */
export interface Candidate {
  readonly worker: number;
  readonly cut: Cut;
  valueOf(trace: Trace): Value;
}

/** What a run's first collective op with a bad result did: bring it from another worker, or take it to them. */
type Role = "receives" | "sends" | undefined;

/**
 * Runs come in order of time. But the workers do a step together, on clocks that differ. So a run that only receives a
 * bad value waits for the run that sent it, which holds the origin.
 */
export class WorkerOrder {
  private hasSent = false;
  private readonly roles = new WeakMap<Cut, Role>();

  /** Chooses the run that comes next. */
  take(candidates: readonly Candidate[]): Candidate | undefined {
    if (candidates.length < 2) return candidates[0];
    const byTime = candidates.toSorted((a, b) => a.cut.time - b.cut.time);
    if (this.hasSent) return byTime[0];
    const next = byTime.find((candidate) => this.roleOf(candidate) !== "receives") ?? byTime[0];
    this.hasSent = this.roleOf(next) === "sends";
    return next;
  }

  private roleOf({ cut, valueOf }: Candidate): Role {
    if (!this.roles.has(cut)) {
      const holdsBad = (trace: Trace): boolean => isBad(valueOf(trace));
      const op = cut.traces.find((trace) => hasFlag(trace.probe.op.type, "collective") && holdsBad(trace))?.probe.op;
      const input = op && tracedInputOf(op);
      const isOwn = cut.traces.some((trace) => trace.probe.op === input && holdsBad(trace));
      this.roles.set(cut, op && (isOwn ? "sends" : "receives"));
    }
    return this.roles.get(cut);
  }
}

/** TensorFlow traces no `Identity`. An op's inputs come before it, which also ends the walk in a damaged dump. */
function tracedInputOf(op: TracedOp): TracedOp | undefined {
  for (let reader = op; ;) {
    const input = reader.graph.opsByName.get(reader.inputs[0]?.replace(/:\d+$/, ""));
    if (!input || input.probes.length > 0 || input.order >= reader.order) return input;
    reader = input;
  }
}
