import type { DebugEvent, OpEvent, RunEnd } from "../graph/events.js";
import type { EventSource } from "./backend.js";
import { readEvents } from "./read-events.js";

export interface Outcome {
  readonly lastRun?: RunEnd;
  readonly failure?: OpEvent;
}

/** Runs a program to its end with no debugging. */
export async function runToEnd(source: EventSource): Promise<Outcome> {
  let lastRun: RunEnd | undefined;
  let failure: OpEvent | undefined;
  const note = (event: DebugEvent): void => {
    if (event.kind === "runEnd") lastRun = event;
    else if (event.status === "failed") failure = event;
  };
  await readEvents(source, note);
  return { lastRun, failure };
}
