import type { SinkKind } from "../graph/events.js";
import type { Decision } from "./decisions.js";
import type { Origin, Sink } from "./origin.js";

export const Severity = {
  /** It is not known yet whether anything will use the value. */
  open: 0,
  /** A warning. */
  metric: 1,
  /** A culprit, unless there is a worse one. */
  shown: 2,
  fatal: 3,
} as const;
export type Severity = (typeof Severity)[keyof typeof Severity];

const LESSER: Partial<Record<SinkKind, Severity>> = {
  unused: Severity.open,
  metric: Severity.metric,
  result: Severity.shown,
  print: Severity.shown,
};

export function severityOf({ kind }: Sink): Severity {
  return LESSER[kind] ?? Severity.fatal;
}

/** What each origin's values have reached. A decision can turn out to be a guard later, so it is summed up on request. */
export class Harms {
  /** The script tested this run's gradients, and skipped its update. */
  isSkippedStep = false;
  /** Whether the script trained on, although this origin had reached its loss. */
  trainsOnWith: (origin: Origin) => boolean = () => false;
  private readonly direct = new Map<Origin, Sink>();
  private readonly inLoss = new Set<Origin>();
  private readonly decided = new Map<Decision, Sink>();

  add(origin: Origin, sink: Sink): void {
    if (sink.kind === "loss") this.inLoss.add(origin);
    else this.addCertain(origin, sink);
  }

  addCertain(origin: Origin, sink: Sink): void {
    keepWorst(this.direct, origin, sink);
  }

  addDecided(decision: Decision, sink: Sink): void {
    if (sink.kind !== "loss") keepWorst(this.decided, decision, sink);
  }

  isFatal(origin: Origin): boolean {
    const sink = this.direct.get(origin);
    return sink !== undefined && severityOf(sink) === Severity.fatal;
  }

  /** Each node's worst origin, and of equals its earliest, with its worst sink. They are in order of execution. */
  origins(): (Origin & { readonly reaches: Sink })[] {
    const all = [...this.direct].map(([origin, reaches]): Origin & { reaches: Sink } => ({ ...origin, reaches }));
    for (const [{ origins, isGuard, node, kind }, reaches] of this.decided) {
      const decides = kind === "hides" ? node : undefined;
      if (!isGuard && kind !== "tests") all.push(...origins.map((origin) => ({ ...origin, reaches, decides })));
    }
    // A script may test its loss, and pass over the step.
    const isFatal = all.some(({ reaches }) => severityOf(reaches) === Severity.fatal);
    for (const origin of this.inLoss)
      all.push({ ...origin, reaches: { kind: isFatal || this.trainsOnWith(origin) ? "loss" : "unused", name: "" } });
    const counted = all
      .filter((origin) => severityOf(origin.reaches) === Severity.fatal || !this.isExpected(origin))
      .sort((a, b) => severityOf(a.reaches) - severityOf(b.reaches) || b.index - a.index || +!a.decides - +!b.decides);
    return [...new Map(counted.map((origin) => [origin.node, origin])).values()].sort((a, b) => a.index - b.index);
  }

  /** Loss scaling lets gradients overflow, and what is logged of them is no harm. */
  private isExpected({ node, dtype }: Origin): boolean {
    return node.isGradient === true && (this.isSkippedStep || dtype === "float16");
  }
}

function keepWorst<Key>(sinks: Map<Key, Sink>, key: Key, sink: Sink): void {
  const earlier = sinks.get(key);
  if (!earlier || severityOf(sink) > severityOf(earlier)) sinks.set(key, sink);
}
