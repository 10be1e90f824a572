import { type Frame, iterationOf, type OpEvent, runLabel } from "../graph/events.js";
import { nodeLabel } from "../graph/graph.js";

/** `in run 3`, `in run 0, iteration 6`, `during initialization`. */
export function whenOf({ run, frame }: { readonly run: number; readonly frame?: Frame }): string {
  const iteration = iterationOf(frame);
  return `${run < 0 ? "during" : "in"} ${runLabel(run)}${iteration === undefined ? "" : `, iteration ${iteration}`}`;
}

export function describeFailure(event: OpEvent): string {
  if (event.isException) return `The script raised ${event.failure}`;
  const callers: string[] = [];
  for (let frame = event.frame; frame; frame = frame.parent) {
    // Beside a script's own words, a call that only Keras made says nothing.
    const caller = event.node.words?.actor ? frame.caller?.node.words?.actor : frame.caller?.node.name;
    if (caller) callers.push(caller);
  }
  const calledFrom = callers.length > 0 ? ` (called from ${[...new Set(callers)].join(", from ")})` : "";
  return `${nodeLabel(event.node)}${calledFrom} failed ${whenOf(event)}: ${event.failure}`;
}
