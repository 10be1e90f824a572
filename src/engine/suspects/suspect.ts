import type { SourceLocation } from "../debuggee/sources.js";
import type { GraphNode } from "../graph/graph.js";

export type SuspectId =
  | "softmax-of-one"
  | "squashed-twice"
  | "logits-as-probabilities"
  | "loss-broadcast"
  | "labels-out-of-range"
  | "targets-out-of-reach"
  | "integer-wrap"
  | "no-gradient"
  | "identical-units"
  | "update-lost";

/** A fault with no Inf or NaN that the graph and the values prove, such as a softmax over one unit. */
export interface Suspect {
  readonly id: SuspectId;
  /** The evidence, in numbers and in the user's names. */
  readonly message: string;
  readonly fix: string;
  /** The run that proved it. */
  readonly run: number;
  readonly node: GraphNode;
  readonly location?: SourceLocation;
  /** The variables that it is about, which tell its layer. */
  readonly weights: readonly string[];
  /** What other rules found at the same ops, which usually follows from it. */
  readonly symptoms: readonly string[];
}

/** `train.py:13`, or the node's name where no file holds it. */
export function placeOf({ location, node }: Suspect): string {
  return location ? `${location.source.name}:${location.line}` : node.name;
}

/** One rule on one line is one suspect, however often the line is traced or run. */
export function identityOf(suspect: Suspect): string {
  return `${suspect.id} ${suspect.location?.source.path} ${placeOf(suspect)}`;
}

/** The message, its symptoms and the fix. */
export function suspectLines({ message, symptoms, fix }: Pick<Suspect, "message" | "symptoms" | "fix">): string[] {
  return [message, ...symptoms.map((symptom) => `Also: ${symptom}`), `Fix: ${fix}`];
}

/** For a console. It has several lines. */
export function describeSuspect(suspect: Suspect): string {
  return [`Suspect at ${placeOf(suspect)} (${suspect.id}):`, ...suspectLines(suspect)].join("\n  ");
}
