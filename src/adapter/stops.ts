import type { DebugProtocol } from "@vscode/debugprotocol";
import type { Backend } from "../engine/debuggee/backend.js";
import type { Stop } from "../engine/control/stop.js";
import { describeForwardOp } from "../engine/inspect/forward-op.js";
import { notesAt } from "../engine/debuggee/notes.js";
import { describeFirstBad, describeStop, GENERATED_FEEDS_CAVEAT } from "../engine/control/sentences.js";
import { suspectLines } from "../engine/suspects/suspect.js";
import { explainEvent, within } from "../engine/why/explain.js";
import { causeLines, chainLines, mayRestOnFeeds } from "../engine/why/explanation.js";
import { UserError } from "../engine/support/errors.js";
import { type OpEvent, runLabel } from "../engine/graph/events.js";
import { actorName } from "../engine/graph/graph.js";
import { listOf, printableLines } from "../engine/support/wording.js";

const SECONDARY_SHOWN = 2;
const SECONDS_FOR_WHY = 5;

const EXCEPTIONS: Partial<Record<Stop["reason"], string>> = {
  culprit: "Inf or NaN",
  has_inf_or_nan: "Inf or NaN",
  op_error: "Op failed",
  suspect: "Suspect",
  difference: "Difference",
};

const HEADINGS: typeof EXCEPTIONS = { culprit: "Culprit: ", op_error: "Failure: " };

/** An exception that ends a script stands as an op that has the name of its type. */
function exceptionOf({ event, reason }: Stop): string | undefined {
  return reason === "op_error" && event.kind === "op" && event.isException ? event.node.op : EXCEPTIONS[reason];
}

function threadIdOf({ event }: Stop): number {
  return (event.kind === "op" ? (event.thread ?? 0) : 0) + 1;
}

export function stoppedBody(stop: Stop): DebugProtocol.StoppedEvent["body"] {
  const { reason, event, breakpoints } = stop;
  const exception = exceptionOf(stop);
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

/** The pop-up at an exception. When `signal` aborts, it has what was found until then. */
export async function exceptionInfo(
  stop: Stop,
  backend: Backend,
  isVSCode: boolean,
  signal: AbortSignal,
): Promise<DebugProtocol.ExceptionInfoResponse["body"]> {
  const { reason, event, difference } = stop;
  const exceptionId = exceptionOf(stop);
  if (!exceptionId || event.kind !== "op") throw new UserError("The program did not stop at an exception.");
  // The sentence begins with a name or with Python, whose case must stay.
  const sentence = (HEADINGS[reason] ?? "") + printableLines(describeStop(stop));
  const paragraphs = difference
    ? [`Outputs shows both tensors. In expressions, "other" is ${difference.other.name}.`]
    : await detailsOf(event, stop, backend, signal);
  const text = printableLines(paragraphs.join("\n\n"));
  // VS Code's pop-up leaves `message` out, and in `stackTrace` it underlines every name with a slash as a file's path.
  const description = isVSCode && text ? `${sentence}\n\n${text}` : sentence;
  return { exceptionId, description, breakMode: "always", details: text ? { message: text } : undefined };
}

async function detailsOf(
  event: OpEvent,
  { verdict, suspect }: Stop,
  backend: Backend,
  signal: AbortSignal,
): Promise<string[]> {
  if (suspect) return [suspectLines(suspect).slice(1).join("\n")];
  const { outputs, writes = [] } = event;
  const firstBad = [...outputs, ...writes.map(({ value }) => value)]
    .map(describeFirstBad)
    .find((text) => text !== undefined);
  const why = await explainEvent(backend, event, within(SECONDS_FOR_WHY, signal));
  const forward = describeForwardOp(event.node, backend);
  const chain = chainLines(why);
  const secondary = new Set(verdict?.secondary.map(({ node }) => actorName(node)));
  secondary.delete(actorName(event.node));
  const facts = [
    firstBad && `The first is ${firstBad}.`,
    ...notesAt(event, backend),
    forward && `It is part of the gradient of ${forward}.`,
    backend.about.defaults?.generatedFeeds && mayRestOnFeeds(why) && GENERATED_FEEDS_CAVEAT,
  ];
  const background = [
    ...(chain.length > 0 ? ["Why:", ...chain.map((line) => `  ${line}`)] : []),
    ...(secondary.size > 0 ? [`Secondary origins: ${listOf([...secondary], SECONDARY_SHOWN)}.`] : []),
  ];
  return [facts.filter(Boolean).join(" "), causeLines(why).join("\n"), background.join("\n")].filter(Boolean);
}
