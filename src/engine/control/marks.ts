/** The findings of a session, as the training view marks them. */
import type { SourceLocation, Sources } from "../debuggee/sources.js";
import type { Place } from "../debuggee/training-log.js";
import type { Mark } from "../inspect/training-picture.js";
import { type Suspect, suspectLines } from "../suspects/suspect.js";
import type { Stop } from "./stop.js";
import { describeStop } from "./sentences.js";

function placeOf(location: SourceLocation | undefined): Place | undefined {
  return location?.source.path ? { file: location.source.path, line: location.line } : undefined;
}

export function markOfSuspect(suspect: Suspect): Mark {
  const { run, location, weights } = suspect;
  return { kind: "suspect", run, lines: suspectLines(suspect), place: placeOf(location), weights };
}

/** Only a stop at a culprit or at a failure has one. */
export function markOfStop(stop: Stop, sources: Sources): Mark | undefined {
  const { reason, event } = stop;
  if (event.kind !== "op" || (reason !== "culprit" && reason !== "op_error")) return undefined;
  const kind = reason === "culprit" ? "culprit" : "failure";
  return { kind, run: event.run, lines: [describeStop(stop)], place: placeOf(sources.locateInFile(event.node)) };
}
