import type { DebugProtocol } from "@vscode/debugprotocol";
import type { Backend } from "../engine/debug/backend.js";
import type { Stop } from "../engine/debug/controller.js";
import { describeForwardOp } from "../engine/debug/forward-op.js";
import { notesAt } from "../engine/debug/notes.js";
import { describeFirstBad, describeStop, GENERATED_FEEDS_CAVEAT } from "../engine/debug/sentences.js";
import { explainEvent, within } from "../engine/debug/why/explain.js";
import { causeLines, chainLines } from "../engine/debug/why/explanation.js";
import { UserError } from "../engine/errors.js";
import { runLabel } from "../engine/graph/events.js";
import { listOf, printableLines } from "../engine/wording.js";

const SECONDARY_SHOWN = 2;
const SECONDS_FOR_WHY = 5;

const EXCEPTIONS: Partial<Record<Stop["reason"], string>> = {
  culprit: "Inf or NaN",
  has_inf_or_nan: "Inf or NaN",
  op_error: "Op failed",
  difference: "Difference",
};

export function threadIdOf({ event }: Stop): number {
  return (event.kind === "op" ? (event.thread ?? 0) : 0) + 1;
}

export function stoppedBody(stop: Stop): DebugProtocol.StoppedEvent["body"] {
  const { reason, event, breakpoints } = stop;
  const exception = EXCEPTIONS[reason];
  const cause =
    reason === "culprit"
      ? "Culprit"
      : (exception ?? (event.kind === "op" && event.status === "running" ? "Still computing" : "Paused"));
  return {
    reason: exception ? "exception" : reason,
    description: `${cause} in ${runLabel(event.run)}`,
    text: exception && printableLines(describeStop(stop)),
    threadId: threadIdOf(stop),
    allThreadsStopped: true,
    hitBreakpointIds: breakpoints?.map(({ id }) => id),
  };
}

export async function exceptionInfo(
  stop: Stop,
  backend: Backend,
  isVSCode: boolean,
): Promise<DebugProtocol.ExceptionInfoResponse["body"]> {
  const exceptionId = EXCEPTIONS[stop.reason];
  if (!exceptionId || stop.event.kind !== "op") throw new UserError("The program did not stop at an exception.");
  if (stop.difference) {
    const message = printableLines(
      `Outputs shows both tensors. In expressions, "other" is ${stop.difference.other.name}.`,
    );
    const description = printableLines(describeStop(stop)) + (isVSCode ? `\n\n${message}` : "");
    return { exceptionId, description, breakMode: "always", details: { message } };
  }
  const { outputs, writes = [] } = stop.event;
  const firstBad = [...outputs, ...writes.map(({ value }) => value)]
    .map(describeFirstBad)
    .find((text) => text !== undefined);
  const why = await explainEvent(backend, stop.event, within(SECONDS_FOR_WHY));
  const forward = describeForwardOp(stop.event.node, backend);
  const secondary = stop.verdict?.secondary.map(({ node }) => node.name) ?? [];
  const details = [
    ...notesAt(stop.event, backend),
    forward && `It is part of the gradient of ${forward}.`,
    ...causeLines(why),
    firstBad && `The first is ${firstBad}.`,
    ...chainLines(why),
    secondary.length > 0 && `Secondary origins: ${listOf(secondary, SECONDARY_SHOWN)}.`,
    backend.defaults?.generatedFeeds && GENERATED_FEEDS_CAVEAT,
  ];
  const text = printableLines(details.filter(Boolean).join("\n"));
  const sentence = printableLines(describeStop(stop));
  // VS Code's pop-up leaves `message` out, and in `stackTrace` it underlines every name with a slash as a file's path.
  const description = isVSCode && text ? `${sentence}\n\n${text}` : sentence;
  return { exceptionId, description, breakMode: "always", details: text ? { message: text } : undefined };
}
