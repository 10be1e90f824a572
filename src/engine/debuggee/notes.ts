import type { DebugEvent } from "../graph/events.js";
import { hasFlag } from "../graph/ops/op-traits.js";
import { isBad } from "../tensor/value.js";
import type { Backend } from "./backend.js";

/** What a script's back end knows of an op beyond its tensors: its layer, its forward op, Keras's epoch. */
export function notesAt(event: DebugEvent, { sources, about }: Backend): string[] {
  if (event.kind !== "op" || !sources.notesOn) return [];
  const place = Object.entries(about.runFacts ?? {}).map(([name, value]) => `${name} ${value}`);
  const bringsBad = event.outputs.some(isBad) && !event.inputs.some(isBad);
  return [
    ...(bringsBad && event.isFed && !event.isLoaded ? ["It came from the input data."] : []),
    ...(bringsBad && hasFlag(event.node.op, "collective") ? ["It came from another worker or replica."] : []),
    ...sources.notesOn(event.node),
    ...(place.length > 0 ? [`This is ${place.join(", ")}.`] : []),
    ...(about.runNotes ?? []),
  ];
}
