import { basename } from "node:path";
import type { Origin, Sink } from "../culprit/origin.js";
import type { Sources } from "../debuggee/sources.js";
import { type OpEvent, runLabel } from "../graph/events.js";
import { hasFlag } from "../graph/ops/op-traits.js";
import { type GraphNode, nodeLabel } from "../graph/graph.js";
import { badCountParts, badKinds, formatElement } from "../tensor/format.js";
import { type BadCounts, findBad, totalBad } from "../tensor/health.js";
import { unravel } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { badCountsOf, isAbsent, isBad, type Value } from "../tensor/value.js";
import { plural, withCommas } from "../support/wording.js";
import { describeFailure, whenOf } from "../debuggee/event-wording.js";
import type { Stop } from "./stop.js";
import type { Verdict } from "../culprit/tracker.js";

function inElements(counts: BadCounts | undefined, size: number | undefined): string {
  if (!counts) return "Inf or NaN";
  if (size === 1) return badKinds(counts);
  const among =
    size === undefined
      ? plural(totalBad(counts), "element")
      : `${withCommas(totalBad(counts))} of ${plural(size, "element")}`;
  const parts = badCountParts(counts);
  return `${badKinds(counts)} in ${among}${parts.length > 1 ? ` (${parts.join(", ")})` : ""}`;
}

const SINKS: Record<Sink["kind"], (name: string) => string> = {
  fetch: (name) => `the fetch ${name}`,
  variable: (name) => `the variable ${name}`,
  check: (name) => `the failing check ${name}`,
  failure: (name) => `${name}, which fails`,
  loop: (name) => `the condition of the loop ${name}, which does not seem to end`,
  print: (name) => `what ${name} prints or logs`,
  unrecorded: () => "what was not recorded",
  result: (name) => `a result (${name})`,
  loss: () => "the loss",
  unused: (name) => `a result (${name})`,
  metric: (name) => `the metric ${name.replace(/\/[^/]*$/, "")}`,
  gradients: (steps) =>
    `the gradients. They have been bad for ${steps} steps in a row, at every loss scale, so each was skipped`,
};

export function describeSink({ kind, name }: Sink): string {
  return SINKS[kind](name);
}

/** `log (Log) made -Inf in 1 of 3 elements in run 3`. */
export function describeOrigin(origin: Origin): string {
  const { node, how, counts, size, slot, variable } = origin;
  // What came from outside is known by its own name, and not by the code that took it in.
  const given = how === "fed" ? node.words?.outputs[slot] : undefined;
  const verb = {
    computed: "made",
    fed: given ? "came with" : "was fed",
    loaded: "loaded",
    constant: "holds",
    read: "read a stored value that already held",
    seen: "is the first recorded op to hold",
  }[how];
  return `${given ? `${given} (${node.op})` : nodeLabel(node)} ${verb} ${inElements(counts, size)}${variable ? ` of the variable ${variable}` : ""} ${whenOf(origin)}`;
}

export function describeCulprit(culprit: Origin): string {
  const { reaches, variable, decides } = culprit;
  const isNews =
    reaches && reaches.kind !== "unrecorded" && !(reaches.kind === "variable" && reaches.name === variable);
  const caveat =
    culprit.how === "seen" ? " Not all that it was given was recorded, so it may only have passed that on." : "";
  const how = decides ? `that decides the result of ${nodeLabel(decides)}, which` : "that";
  return `${describeOrigin(culprit)}${isNews ? `, and ${how} reaches ${describeSink(reaches)}` : ""}.${caveat}`;
}

export function describeFault({ culprit, failure }: Pick<Verdict, "culprit" | "failure">): string | undefined {
  return culprit ? describeCulprit(culprit) : failure && describeFailure(failure);
}

/** ` It is at train.py:12.`, or nothing. */
export function describeLine(node: GraphNode, sources: Sources): string {
  const location = sources.locateInFile(node);
  return location ? ` It is at ${location.source.name}:${location.line}.` : "";
}

/** For a stop at any bad output, whoever made it. */
function describeBadOutput(event: OpEvent): string {
  const written = event.writes?.find(({ value }) => isBad(value));
  const value = event.outputs.find(isBad) ?? written?.value;
  if (!value || isAbsent(value)) return `${nodeLabel(event.node)} has no bad output.`;
  const subject = event.outputs.includes(value)
    ? `The output of ${nodeLabel(event.node)}`
    : `The variable ${written?.name}, written by ${nodeLabel(event.node)},`;
  return `${subject} holds ${inElements(badCountsOf(value), value.size)} ${whenOf(event)}.`;
}

export function describeWarning({ constant, sink }: Verdict["warnings"][number]): string {
  return `The Inf ${hasFlag(constant.op, "constant") ? "written in" : "that a mask gives in"} ${nodeLabel(constant)} reaches ${describeSink(sink)}. It is taken to be deliberate.`;
}

export function describeAbsorbed(origin: Origin, { failure }: Verdict): string {
  const fate = failure
    ? "it had reached no fetch or variable when the run failed"
    : "it reaches no fetch, variable or failed check";
  return `${describeOrigin(origin)}, but ${fate}.`;
}

export const GENERATED_FEEDS_CAVEAT =
  "The feeds were generated, so their values or guessed dimensions may be the cause. Try your own data.";

/** `train.py:12` for the end of a line, or else the node's name. */
export function placeOf({ line, node }: OpEvent): string {
  return line ? `${basename(line.path)}:${line.first}` : node.name;
}

/** One plain sentence on why the program stopped. */
export function describeStop({ reason, event, verdict, difference, suspect }: Stop): string {
  if (suspect) return suspect.message;
  if (difference) return difference.text;
  if (event.kind === "runEnd") return `Stopped at the end of ${runLabel(event.run)}.`;
  if (reason === "culprit" && verdict?.culprit) return describeCulprit(verdict.culprit);
  if (reason === "has_inf_or_nan") return describeBadOutput(event);
  if (event.status === "failed") return describeFailure(event);
  if (event.line) return `Stopped ${event.line.isUnderWay ? "in" : "after"} ${placeOf(event)} ${whenOf(event)}.`;
  // Who stops at one op of a line has asked for it by its name, or is looking for that.
  const { name, op, words } = event.node;
  const label = words?.actor ? `${words.actor}, at the op ${name} (${op})` : nodeLabel(event.node);
  return `Stopped ${event.status === "running" ? "inside" : "after"} ${label} ${whenOf(event)}.`;
}

/** `-Inf at [3,7]`, for a bad tensor that is no scalar. */
export function describeFirstBad(value: Value): string | undefined {
  const position = value instanceof Tensor && value.rank > 0 ? findBad(value) : -1;
  if (position < 0 || !(value instanceof Tensor)) return undefined;
  return `${formatElement(value, position)} at [${unravel(position, value.shape)}]`;
}
