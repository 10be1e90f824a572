import { comparePositions, type DebugEvent, type OpEvent, type Position } from "../graph/events.js";
import { Pacer } from "../work.js";
import type { EventSource } from "./backend.js";

/** The position of the last event that has finished, as of `event`. */
export function lastFinished(event: DebugEvent): Position {
  return event.kind === "op" && event.status === "running" ? { run: event.run, index: event.index - 1 } : event;
}

/** Shows `visit` each finished op of a replay, up to and with `until`, which may be any event. */
export async function visitOps(
  replay: EventSource,
  until: DebugEvent,
  signal: AbortSignal | undefined,
  visit: (event: OpEvent) => void | Promise<void>,
): Promise<void> {
  const [pacer, last] = [new Pacer(), lastFinished(until)];
  for (;;) {
    const next = replay.next();
    const event = next instanceof Promise ? await next : next;
    if (!event || comparePositions(event, last) > 0) return;
    if (event.kind === "runEnd" || event.status !== "running") {
      const visited = event.kind === "op" ? visit(event) : undefined;
      if (visited) await visited;
      if (comparePositions(event, last) === 0) return;
    }
    if (pacer.isDue) await pacer.breathe();
    signal?.throwIfAborted();
  }
}
