import { relative } from "node:path";
import type { Origin } from "../engine/culprit/origin.js";
import type { Backend } from "../engine/debuggee/backend.js";
import type { Outcome } from "../engine/control/children.js";
import type { Finding } from "../engine/control/find.js";
import { describeForwardOp } from "../engine/inspect/forward-op.js";
import type { Reading } from "../engine/inspect/scope.js";
import {
  describeCulprit,
  describeFirstBad,
  describeOrigin,
  GENERATED_FEEDS_CAVEAT,
} from "../engine/control/sentences.js";
import { describeFailure } from "../engine/debuggee/event-wording.js";
import { chainLines, type Explanation, mayRestOnFeeds } from "../engine/why/explanation.js";
import type { GraphNode } from "../engine/graph/graph.js";
import { describeValue } from "../engine/tensor/format.js";
import { isBad } from "../engine/tensor/value.js";
import { plural, printable } from "../engine/support/wording.js";
import { suspectsReminder } from "./suspects.js";
import { paint, section } from "./terminal.js";
import type { Scene } from "./scene.js";

const ROWS_SHOWN = 8;

/** For a culprit after which the script goes on. */
export function describeShownCulprit({ verdict, details }: Finding<Scene>, backend: Backend): string {
  const location = placeOf(backend, details?.node);
  const culprit = `${describeCulprit(verdict?.culprit as Origin)}${location ? ` It is at ${location}.` : ""}`;
  const sentences = [culprit, details?.why.cause, details?.why.fix].filter(Boolean);
  return `Culprit: ${sentences.join(" ")} The weights are not harmed so far, so the script goes on.`;
}

export function showFinding({ finding, backend, child, unobserved, runs }: Outcome<Scene>): string[] {
  const { verdict, failure, details, notes, suspects } = finding;
  const lines: string[] = [];
  const scene = details ? showScene(details, backend) : [];
  if (verdict?.culprit)
    lines.push(`${paint.red("Culprit:")} ${paint.bold(describeCulprit(verdict.culprit))}`, ...scene);
  if (failure)
    lines.push(`${paint.red("Failure:")} ${paint.bold(describeFailure(failure))}`, ...(verdict ? [] : scene));
  if (lines.length > 0 && backend.about.defaults?.generatedFeeds && mayRestOnFeeds(details?.why))
    lines.push(paint.yellow(GENERATED_FEEDS_CAVEAT));
  if (child) lines.push(paint.plain(`That was in the child process ${printable(child.label)}.`));
  const counted = (word: string): string => (runs === undefined ? "" : ` ${word} ${plural(runs, "run")}`);
  if (lines.length === 0 && unobserved?.length) {
    const gaps = unobserved.map((text) => `  ${paint.plain(text)}`);
    lines.push(
      `${paint.yellow("No verdict")}${counted("on")}: what was observed shows no culprit, but it is not everything.`,
      ...gaps,
    );
  }
  if (lines.length === 0) lines.push(`${paint.green("No culprit")}${counted("in")}.`);
  const secondary = verdict?.secondary.map((origin) => `${describeOrigin(origin)}.`) ?? [];
  return [
    ...lines,
    ...(details ? showWhy(details.why) : []),
    ...suspectsReminder(suspects),
    ...section("Secondary origins, later in that run:", secondary.map(paint.plain), ROWS_SHOWN),
    ...section("Warnings:", finding.metricWarnings.map(paint.plain), ROWS_SHOWN),
    ...section("Not at fault:", notes.map(paint.plain), ROWS_SHOWN),
  ];
}

function showScene({ node, inputs, outputs, notes }: Scene, backend: Backend): string[] {
  const location = placeOf(backend, node);
  const forward = node && describeForwardOp(node, backend);
  const row = (label: string, text: string): string => `  ${paint.dim(label.padEnd(7))}${text}`;
  const tensorRow = (label: string, { name, label: own, value }: Reading): string =>
    row(
      label,
      `${paint.plain(own ?? name)} = ${(isBad(value) ? paint.red : paint.cyan)(describeValue(value))}${firstBad(value)}`,
    );
  return [
    ...(location ? [row("at", paint.plain(location))] : []),
    ...(node?.words?.actor ? [row("node", paint.plain(node.name))] : []),
    ...(node?.functionName ? [row("in", paint.plain(`the function ${node.functionName}`))] : []),
    ...(forward ? [row("for", paint.plain(`the gradient of ${forward}`))] : []),
    ...notes.map((note) => row("note", paint.plain(note))),
    ...inputs.slice(0, ROWS_SHOWN).map((reading) => tensorRow("input", reading)),
    ...outputs.slice(0, ROWS_SHOWN).map((reading) => tensorRow("output", reading)),
  ];
}

function showWhy(why: Explanation): string[] {
  const cause = [
    `${paint.red("Cause:")} ${paint.plain(why.cause ?? "")}`,
    `${paint.green("Fix:")} ${paint.plain(why.fix ?? "")}`,
  ];
  return [...section("Why:", chainLines(why).map(paint.plain)), ...(why.cause ? cause : [])];
}

function shortPath(path: string): string {
  return relative(".", path).startsWith("..") ? path : relative(".", path);
}

function firstBad(value: Reading["value"]): string {
  const first = describeFirstBad(value);
  return first ? paint.dim(`; the first is ${first}`) : "";
}

/** `train.py:13`. */
function placeOf(backend: Backend, node: GraphNode | undefined): string | undefined {
  const { source, line } = (node && backend.sources.locateInFile(node)) ?? {};
  return source && `${source.path && !source.generated ? shortPath(source.path) : source.name}:${line}`;
}
