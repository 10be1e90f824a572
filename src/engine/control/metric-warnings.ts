import type { Verdict } from "../culprit/tracker.js";
import type { Backend } from "../debuggee/backend.js";
import type { OpEvent } from "../graph/events.js";
import { explainEvent, within } from "../why/explain.js";
import { describeCulprit, describeLine } from "./sentences.js";

const SECONDS_FOR_CAUSE = 5;

/** Warns once of each place whose Inf or NaN reaches only a metric, although training and evaluation each have its op. */
export class MetricWarnings {
  private readonly said = new Set<string>();

  constructor(private readonly backend: Backend) {}

  async at(event: OpEvent, { inMetrics, culprit }: Verdict): Promise<string | undefined> {
    const origin = inMetrics.find(({ index }) => index === event.index);
    if (!origin) return undefined;
    const place = describeLine(event.node, this.backend.sources);
    const key = `${event.node.op}${place}${origin.reaches?.name.replace(/\/[^/]*$/, "")}`;
    if (this.said.has(key)) return undefined;
    this.said.add(key);
    const { cause, fix } = await explainEvent(this.backend, event, within(SECONDS_FOR_CAUSE));
    const comfort = culprit ? "" : " It does not reach the loss or the weights.";
    return [`${describeCulprit(origin)}${place}${comfort}`, cause, fix].filter(Boolean).join(" ");
  }
}
