import { explain, UserError } from "../support/errors.js";
import { type DebugEvent, INIT_RUN, runLabel } from "../graph/events.js";
import { isBad } from "../tensor/value.js";
import { listOf, withCommas } from "../support/wording.js";
import type { Backend } from "../debuggee/backend.js";
import { Controller } from "../control/controller.js";
import type { Stop } from "../control/stop.js";
import { Remarks } from "../control/find.js";
import { type Reading, Scope } from "../inspect/scope.js";
import { describeStop, GENERATED_FEEDS_CAVEAT } from "../control/sentences.js";
import { describeFailure } from "../debuggee/event-wording.js";
import { describeSuspect } from "../suspects/suspect.js";
import { explainEvent, within } from "../why/explain.js";
import { causeLines, chainLines, mayRestOnFeeds } from "../why/explanation.js";
import { type Context, isMove, type Line, type Move } from "./command.js";
import { execute, namesValue, perform, recognize } from "./interpreter.js";
import { describeReading, styled } from "./layout.js";
import { formatLocation } from "./nodes.js";
import { evaluateLine, showReading } from "./printing.js";
import { Settings } from "./settings.js";
import { unknownCommand } from "./table.js";

const VALUES_SHOWN = 8;
const SECONDS_FOR_WHY = 5;

/** Stands in for a stop until there is one, so that the graph and restored variables can be looked at. */
const BEFORE_START: DebugEvent = { kind: "runEnd", run: INIT_RUN, index: -1, fetches: [] };

export interface Screen {
  show(lines: readonly Line[]): void;
  notice(text: string): void;
  error(message: string): void;
}

/** A debug session that is driven by lines of text alone. It stays open after the program ends, to look and go back. */
export class Repl {
  readonly controller: Controller;
  /** Whether a line has been refused. */
  hasErred = false;
  /** Whether the last run that ended had a failed op. */
  hasFailed = false;
  /** The prompt closes with the program, so nothing can be typed after its end. */
  isFinal = false;
  private interruption = new AbortController();

  constructor(
    readonly backend: Backend,
    private readonly screen: Screen,
    readonly settings = new Settings(),
  ) {
    const remarks = new Remarks();
    this.controller = new Controller(backend, {
      notice: screen.notice,
      suspect: (suspect) => screen.notice(describeSuspect(suspect)),
      log: (text) => screen.show(text.split("\n")),
      verdict: (verdict) => {
        remarks.add(verdict).forEach(screen.notice);
        this.hasFailed = verdict.failure !== undefined;
        if (verdict.failure) screen.notice(describeFailure(verdict.failure));
      },
    });
    backend.onNewNodes = () => void this.controller.breakpoints.rebind();
  }

  get prompt(): string {
    const { current } = this.controller;
    return `tensorstep${current ? ` ${current.run === INIT_RUN ? "init" : runLabel(current.run)}` : ""}> `;
  }

  /** In a script, the Python names that have a value at the stop. */
  get pythonNames(): readonly string[] {
    return new Scope(this.backend, this.controller.current ?? BEFORE_START).python.names;
  }

  /** Pauses the program, or cuts short a command that is replaying it. */
  interrupt(): void {
    this.interruption.abort(new UserError("The command was interrupted."));
    this.controller.pause();
  }

  /** Does what a line says. It never rejects. */
  async enter(line: string): Promise<"exit" | undefined> {
    if (/^\s*(#|$)/.test(line)) return undefined;
    const { controller, backend, settings } = this;
    const { signal } = (this.interruption = new AbortController());
    const scope = new Scope(backend, controller.current ?? BEFORE_START);
    const context = { controller, backend, scope, settings, cwd: ".", signal };
    try {
      const typed = recognize(line, scope, "command");
      const reply = typed ? await execute(typed, context) : await evaluateBare(line.trim(), context);
      if (reply === "exit") return reply;
      this.screen.show(isMove(reply) ? await this.make(reply) : reply);
    } catch (error) {
      this.hasErred = true;
      this.screen.error(explain(error));
    }
    return undefined;
  }

  private async make(move: Move): Promise<Line[]> {
    const before = this.controller.current;
    const { stop, lines } = await perform(move);
    return [...(stop ? await this.describe(stop) : this.describeEnd(before)), ...lines];
  }

  private async describe(stop: Stop): Promise<Line[]> {
    const { event, reason, breakpoints } = stop;
    const isFault = reason === "culprit" || reason === "has_inf_or_nan" || reason === "op_error";
    const cause = breakpoints ? `Breakpoint ${listOf(breakpoints.map(({ id }) => `${id}`))}: ` : "";
    const heading = `${reason === "culprit" ? "Culprit: " : reason === "pause" ? "Paused. " : cause}${describeStop(stop)}`;
    const scope = new Scope(this.backend, event);
    const location = scope.python.frame ?? (scope.entry && this.backend.sources.locateInFile(scope.entry.node));
    const isExplained = reason === "culprit" || reason === "op_error";
    const readings = [
      ...valueLines("input", await scope.inputs()),
      ...valueLines(event.kind === "runEnd" ? "fetch" : "output", await scope.outputs()),
      ...valueLines("wrote", scope.written()),
      ...valueLines("other", scope.counterpart()),
    ];
    const why = isExplained ? await explainEvent(this.backend, event, within(SECONDS_FOR_WHY)) : undefined;
    const doubtsFeeds = isFault && this.backend.about.defaults?.generatedFeeds && mayRestOnFeeds(why);
    return [
      styled(isFault ? "red" : "bold", heading),
      ...(location ? [styled("dim", `  at     ${formatLocation(location, ".")}`)] : []),
      ...readings,
      ...(why ? causeLines(why) : []),
      ...(why && chainLines(why).length > 0 ? [styled("dim", 'Type "why" for the whole chain.')] : []),
      ...(doubtsFeeds ? [styled("yellow", GENERATED_FEEDS_CAVEAT)] : []),
    ];
  }

  private describeEnd(before: DebugEvent | undefined): Line[] {
    const { current, canGoBack } = this.controller;
    // A back end that leaves out what is of no interest may have gone through more runs.
    const isLast = this.backend.skipping === undefined;
    const when = current && isLast ? ` ${this.hasFailed ? "in" : "after"} ${runLabel(current.run)}` : "";
    return [
      styled(
        "bold",
        `The program has ended${when}.${current && canGoBack && !this.isFinal ? ' "back" and "goto" still work.' : ""}`,
      ),
      ...(isLast && current !== before && current?.kind === "runEnd" ? valueLines("fetch", current.fetches) : []),
      ...(current === before ? [] : (this.backend.about.blindSpots ?? []).map((text) => styled("yellow", text))),
    ];
  }
}

async function evaluateBare(line: string, context: Context): Promise<Line[]> {
  // A word that nothing follows but more words was meant as a command.
  const [, word] = /^([A-Za-z][\w-]*)\s+(?!(?:and|or|in)\b)(?:[\w`"]|--?[A-Za-z])/.exec(line) ?? [];
  if (word !== undefined && word !== "not" && !namesValue(word, context.scope)) throw unknownCommand(word);
  try {
    return await showReading("", await evaluateLine(line, context), context);
  } catch (error) {
    const isLoneWord = /^[A-Za-z][\w-]*$/.test(line) && !namesValue(line, context.scope);
    if (!isLoneWord || !(error instanceof UserError) || error.message.includes("Did you mean")) throw error;
    throw unknownCommand(line);
  }
}

function valueLines(role: string, readings: readonly Reading[]): Line[] {
  const lineOf = (reading: Reading): Line =>
    styled(
      isBad(reading.value) ? "red" : undefined,
      `  ${role.padEnd(7)}${reading.label ?? reading.name} = ${describeReading(reading)}`,
    );
  const lines = readings.slice(0, VALUES_SHOWN).map(lineOf);
  const more = readings.length - lines.length;
  return more > 0 ? [...lines, styled("dim", `  … and ${withCommas(more)} more`)] : lines;
}
