import type { Origin } from "../culprit/origin.js";
import { messageOf } from "../support/errors.js";
import type { OpEvent } from "../graph/events.js";
import { isBad } from "../tensor/value.js";
import type { Backend } from "../debuggee/backend.js";
import { type Breakpoint, Breakpoints, type Direction } from "./breakpoints.js";
import { CulpritFinder } from "../culprit/finder.js";
import { MetricWarnings } from "./metric-warnings.js";
import { Scope } from "../inspect/scope.js";
import { SuspectStops } from "./suspect-stops.js";
import { placeOf } from "./sentences.js";
import { PAUSED, unlessPaused } from "./pausing.js";
import type { ExceptionFilter, Listener, Stop } from "./stop.js";

/** Says whether the program stops at an event, and why. */
export class StopRules {
  filters: ReadonlySet<ExceptionFilter> = new Set(["culprit", "op_error"]);
  /** The current event as an origin, until it is known whether it is the culprit. */
  undecidedOrigin: Origin | undefined;
  /** Whether a pause came before it was known if the current event is a difference. */
  isUncompared = false;
  private readonly metricWarnings: MetricWarnings;

  /** `onChange` is called when a stop has used up a reason to stop. */
  constructor(
    private readonly backend: Backend,
    private readonly breakpoints: Breakpoints,
    private readonly culpritFinder: CulpritFinder,
    private readonly suspectStops: SuspectStops,
    private readonly listener: Listener,
    private readonly onChange: () => void,
  ) {
    this.metricWarnings = new MetricWarnings(backend);
  }

  /** A pause may have cut short the look-ahead for the op at which the program stands. */
  async finishJudging(event: OpEvent, pause: AbortSignal): Promise<Stop | undefined> {
    const difference = this.isUncompared && (await this.differenceAt(event, pause));
    if (difference) return difference;
    const stop = this.undecidedOrigin && (await this.exceptionAt(event, pause));
    return stop?.reason === "culprit" || stop?.reason === "pause" ? stop : undefined;
  }

  /** The quick test, which most events fail. */
  mayStopAt(event: OpEvent): boolean {
    if (event.status === "running") return false;
    if (event.line) return this.breakpoints.at(event).length > 0;
    return (
      event.status === "failed" ||
      this.undecidedOrigin !== undefined ||
      this.backend.comparer?.mayDifferAt(event) === true ||
      this.breakpoints.at(event).length > 0 ||
      this.suspectStops.at(event.node) !== undefined ||
      this.hasBadOutputToStopAt(event)
    );
  }

  private hasBadOutputToStopAt({ outputs, writes }: OpEvent): boolean {
    return (
      this.filters.has("has_inf_or_nan") && (outputs.some(isBad) || writes?.some(({ value }) => isBad(value)) === true)
    );
  }

  async stopAt(event: OpEvent, direction: Direction, pause: AbortSignal): Promise<Stop | undefined> {
    const scope = new Scope(this.backend, event);
    const breakpoints: Breakpoint[] = [];
    for (const breakpoint of this.breakpoints.at(event)) {
      if (breakpoint.isLogpoint && direction === "backwards") continue;
      try {
        if (!(await breakpoint.passes(scope, event, direction))) continue;
        if (breakpoint.isLogpoint) this.listener.log?.(await breakpoint.message(scope), event);
        else breakpoints.push(breakpoint);
      } catch (error) {
        // To pass over a condition that cannot be judged would hide that it never fires.
        if (direction === "forwards")
          this.listener.notice?.(`The condition at ${placeOf(event)} could not be evaluated: ${messageOf(error)}`);
        breakpoints.push(breakpoint);
      }
    }
    const exception = event.line
      ? undefined
      : ((await this.differenceAt(event, pause)) ?? (await this.exceptionAt(event, pause)));
    if (breakpoints.length === 0) return exception;
    if (exception) return { ...exception, breakpoints };
    return {
      reason: breakpoints.every(({ request }) => "variable" in request.target) ? "data breakpoint" : "breakpoint",
      event,
      breakpoints,
    };
  }

  private async differenceAt(event: OpEvent, pause: AbortSignal): Promise<Stop | undefined> {
    const { comparer } = this.backend;
    if (!comparer || event.status === "failed") return undefined;
    this.isUncompared = (await unlessPaused(pause, (signal) => comparer.lookAhead(event, signal))) === PAUSED;
    if (this.isUncompared) return { reason: "pause", event };
    const difference = comparer.differenceAt(event);
    return difference && { reason: "difference", event, difference };
  }

  private async exceptionAt(event: OpEvent, pause: AbortSignal): Promise<Stop | undefined> {
    if (event.status === "failed") return this.filters.has("op_error") ? { reason: "op_error", event } : undefined;
    if (this.undecidedOrigin && this.filters.has("culprit")) {
      const verdict = await unlessPaused(pause, (signal) => this.culpritFinder.lookAhead(signal));
      if (verdict === PAUSED) return { reason: "pause", event };
      this.undecidedOrigin = undefined;
      if (verdict.culprit?.index === event.index) return { reason: "culprit", event, verdict };
      const warning = await this.metricWarnings.at(event, verdict);
      if (warning) (this.listener.warning ?? this.listener.notice)?.call(this.listener, warning);
    }
    this.undecidedOrigin = undefined;
    const suspect = this.suspectStops.at(event.node);
    if (suspect) {
      this.suspectStops.markVisited(suspect);
      this.onChange();
      return { reason: "suspect", event, suspect };
    }
    return this.hasBadOutputToStopAt(event) ? { reason: "has_inf_or_nan", event } : undefined;
  }
}
