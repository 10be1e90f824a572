import { explain, UserError } from "../support/errors.js";
import {
  comparePositions,
  type DebugEvent,
  INIT_RUN,
  isLineEnd,
  type OpEvent,
  type Position,
} from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { Tensor } from "../tensor/tensor.js";
import { Pacer } from "../support/work.js";
import { describeWhatIf, describeWhatIfEnd } from "./what-if.js";
import type { Backend, Changes, ChangeTarget } from "../debuggee/backend.js";
import { Breakpoints } from "./breakpoints.js";
import type { Verdict } from "../culprit/tracker.js";
import { CulpritFinder } from "../culprit/finder.js";
import { Severity } from "../culprit/harm.js";
import { PAUSED, unlessPaused } from "./pausing.js";
import type { ExceptionFilter, Listener, Stop } from "./stop.js";
import { StopRules } from "./stop-rules.js";
import { isLineStop, lineGoalOf, stepDepthOf } from "./line-motion.js";
import { depthOf, goalOf, type Granularity, isRunning, isStep, type Motion } from "./motion.js";
import type { TrainingStep } from "../debuggee/training.js";
import { SuspectFinder } from "../suspects/finder.js";
import { isExaminedRun, replayStep } from "../suspects/graph-steps.js";
import { type SuspectPlace, SuspectStops } from "./suspect-stops.js";
import { describeCulprit } from "./sentences.js";

type Goal = (event: DebugEvent) => boolean;

/** Runs a back end to its next stop. Breakpoints, stepping and the culprit rule exist here, once, for all back ends. */
export class Controller {
  readonly breakpoints: Breakpoints;
  /** The last event that the back end gave. */
  current: DebugEvent | undefined;
  /** The node of the last op event, which at the end of a run is the run's last. */
  lastNode: GraphNode | undefined;
  /** While values are changed on copies: the verdict on the run as it really was, and a sentence on the changed one. */
  whatIf: { readonly real: Verdict; readonly outcome: string } | undefined;
  /** Runs without debugging: only a pause stops the program. */
  isMuted = false;
  private readonly lastByThread = new Map<number, OpEvent>();
  readonly culpritFinder: CulpritFinder;
  readonly suspectFinder: SuspectFinder;
  private readonly suspectStops: SuspectStops;
  /** The latest run that has begun. Going back does not lower it. */
  private furthestRun = INIT_RUN;
  private readonly rules: StopRules;
  private readonly pacer = new Pacer();
  private ignoredPatterns: readonly string[] = [];
  private isStepping = false;
  /** See `LineInterest`. */
  private stepDepth = 0;
  /** The Python lines that end before the back end's next event, the last first. */
  private linesAhead: OpEvent[] = [];
  /** Is aborted by a pause. Each motion has a new one. */
  private pausing = new AbortController();

  constructor(
    readonly backend: Backend,
    private readonly listener: Listener = {},
  ) {
    this.breakpoints = new Breakpoints(backend, () => this.announceInterest());
    this.culpritFinder = new CulpritFinder(backend);
    this.suspectFinder = new SuspectFinder(backend.sources);
    this.suspectStops = new SuspectStops(this.suspectFinder);
    this.rules = new StopRules(backend, this.breakpoints, this.culpritFinder, this.suspectStops, listener, () =>
      this.announceInterest(),
    );
    backend.onTrainingStep = (step) => this.examine(step);
  }

  setFilters(filters: Iterable<ExceptionFilter>): void {
    this.rules.filters = new Set(filters);
    this.announceInterest();
  }

  /** From now on, Inf or NaN that is only read or printed is no culprit. */
  passOverShownResults(): void {
    this.culpritFinder.leastSeverity = Severity.fatal;
    this.announceInterest();
  }

  hasFilter(filter: ExceptionFilter): boolean {
    return this.rules.filters.has(filter);
  }

  /** Stops when the op of a suspect next runs. */
  stopAtSuspect(place: SuspectPlace): void {
    this.suspectStops.request(place);
    this.announceInterest();
  }

  get ignored(): readonly string[] {
    return this.ignoredPatterns;
  }

  /** Nodes that match are never origins. */
  setIgnored(patterns: readonly string[]): void {
    this.culpritFinder.ignore(patterns);
    this.ignoredPatterns = patterns;
  }

  /** Takes over the filters and breakpoints of an earlier launch. The breakpoints keep their numbers, and must be bound anew. */
  takeSettingsFrom(earlier: Controller): void {
    this.breakpoints.takeFrom(earlier.breakpoints);
    this.setFilters(earlier.rules.filters);
  }

  /** Where a thread stands: at the current event, or at its own last op. */
  lastEventIn(thread: number): DebugEvent | undefined {
    return this.current?.kind === "runEnd" && thread === 0 ? this.current : this.lastByThread.get(thread);
  }

  /** Stops the motion that is under way, within a few milliseconds. */
  pause(): void {
    this.pausing.abort();
    this.announceInterest();
  }

  /** Resolves to `undefined` if the program ends first. */
  async resume(motion: Motion, granularity?: Granularity): Promise<Stop | undefined> {
    const { backend, current } = this;
    const step = isStep(motion) && this.goesByLine(granularity) ? motion : undefined;
    const goal = step ? lineGoalOf(step, current, backend) : goalOf(motion, current);
    if (step) this.begin(false, stepDepthOf(step, current, backend));
    else this.begin(motion !== "continue" && motion !== "endOfRun");
    const unfinished = current?.kind === "op" && (await this.rules.finishJudging(current, this.pausing.signal));
    if (unfinished) return unfinished;
    // Each preview begins with the start of its run again.
    const passesRepeats = current?.kind === "op" && current.isPreview;

    for (;;) {
      const next = this.advance();
      const event = next instanceof Promise ? await next : next;
      if (!event) return undefined;
      if (event.run > this.furthestRun) await this.beginRun(event.run);
      if (event.kind === "runEnd") {
        const verdict = this.culpritFinder.soFar();
        this.backend.skipping?.noteVerdict?.(verdict.culprit !== undefined);
        this.listener.verdict?.(verdict);
        const passed = this.hasFilter("culprit") && this.culpritFinder.culpritBeforeChange();
        if (passed) this.listener.notice?.(`The culprit lies before the change: ${describeCulprit(passed)}`);
        if (event.hasFailed) continue;
      } else if (passesRepeats && event.isRepeat && !this.rules.undecidedOrigin) {
        continue;
      } else if (!this.isMuted && this.rules.mayStopAt(event)) {
        const stop = await this.rules.stopAt(event, "forwards", this.pausing.signal);
        if (stop) return stop;
      }
      const isThere = !isRunning(event) && (step !== undefined || !isLineEnd(event)) && goal(event);
      if (isThere instanceof Promise ? await isThere : isThere)
        return { reason: motion === "entry" ? "entry" : "step", event };
      if (this.pacer.isDue) {
        this.listener.progress?.(event);
        await this.pacer.yieldToEventLoop();
      }
      if (this.wantsPause) return { reason: "pause", event };
    }
  }

  get canGoBack(): boolean {
    return this.backend.timeTravel !== undefined;
  }

  /** Throws if it cannot go back from here. An error in a motion would end an editor's session. */
  checkPast(): DebugEvent {
    const { current } = this;
    if (!this.canGoBack) throw new UserError("This session cannot go back.");
    if (!current) throw new UserError("Nothing has run yet, so there is nothing to go back to.");
    if (this.backend.timeTravel?.obstacle) throw new UserError(this.backend.timeTravel.obstacle);
    return current;
  }

  /** Goes back to the last stop, or to the op or line before. With none, it stops at the program's first op. */
  async reverse(motion: "continue" | "over" | "into", granularity?: Granularity): Promise<Stop | undefined> {
    const from = this.checkPast();
    this.begin(motion !== "continue");
    const stepDepth = motion !== "continue" && this.goesByLine(granularity) && stepDepthOf(motion, from, this.backend);
    const isGoal: Goal = (event) => {
      if (stepDepth) return isLineStop(event, from, stepDepth);
      if (motion === "continue" || event.kind !== "op" || event.line) return false;
      return motion === "into" || depthOf(event) <= depthOf(from);
    };

    // Each pass replays a stretch of runs twice as long as the last, and keeps the last stop in it.
    let end: Position = from;
    // Hits can only be counted forwards, so a new hit count needs one pass from the start.
    const mustCount = motion === "continue" && this.breakpoints.all.some(({ isUncounted }) => isUncounted);
    for (let span = mustCount ? Infinity : 1; ; span *= 2) {
      const firstRun = Math.max(INIT_RUN, from.run - span + 1);
      let found: Stop | undefined;
      const cut = await this.replay(firstRun, end, async (event) => {
        const stop =
          event.kind === "op" && !this.isMuted && this.rules.mayStopAt(event)
            ? await this.rules.stopAt(event, "backwards", this.pausing.signal)
            : undefined;
        found = stop ?? (isGoal(event) ? { reason: "step", event } : found);
      });
      if (cut) return cut;
      if (found) return this.arriveAt(found.event, found);
      if (firstRun === INIT_RUN) return this.arriveAt({ run: INIT_RUN, index: -Infinity }, { reason: "entry" });
      end = { run: firstRun, index: -Infinity };
    }
  }

  /** Stops at the first op of a run, before or after this one. No breakpoint fires on the way. */
  async goto(run: number): Promise<Stop | undefined> {
    this.checkGoto(run);
    return this.restartRun(run);
  }

  /** Throws if `goto` cannot reach the run. */
  checkGoto(run: number): void {
    const { runCount } = this.backend.about;
    if (!Number.isInteger(run) || run < 0 || run >= (runCount ?? Infinity)) {
      throw new UserError(`There is no run ${run}.${runCount ? ` Runs go from 0 to ${runCount - 1}.` : ""}`);
    }
    if (run <= (this.current?.run ?? INIT_RUN)) this.checkPast();
    // A recorded or live program may have caught the error, and gone on.
    const { current } = this;
    const hasFailed = current?.kind === "op" ? current.status === "failed" : current?.hasFailed;
    if (current && hasFailed && run > current.run && this.backend.about.replayComputes)
      throw new UserError(`An op has failed, so run ${run} never begins. Go back, and change what made it fail.`);
    const earliestRun = this.backend.timeTravel?.earliestRun ?? 0;
    if (run < earliestRun) throw new UserError(`This session cannot go back before run ${earliestRun}.`);
  }

  restartRun(run: number): Promise<Stop | undefined> {
    this.begin(true);
    return this.arriveAt({ run, index: -Infinity }, { reason: "goto" });
  }

  /** Replaces a tensor or variable from here on. */
  async change(target: ChangeTarget, value: Tensor): Promise<void> {
    const { backend, current } = this;
    if (!backend.changes || !current) throw new UserError("Values cannot be changed in this session.");
    const old = "variable" in target ? backend.variables().find(({ name }) => name === target.variable) : undefined;
    const change = (): Promise<void> => (backend.changes as Changes).change(target, value, current);
    if (backend.changes.isOnCopies) {
      await this.tryOnCopies(change, current);
    } else {
      await change();
      this.culpritFinder.observeChange(current, target, old?.value, value);
    }
    for (const breakpoint of this.breakpoints.all) breakpoint.forgetHitsAfter(current);
  }

  /** Comes back to the same place in the changed run, and says what becomes of that run. */
  private async tryOnCopies(change: () => Promise<void>, at: Position): Promise<void> {
    this.begin(false);
    const real = this.whatIf?.real ?? (await this.culpritFinder.lookAhead(this.pausing.signal));
    await change();
    await this.arriveAt(at, { reason: "step" });
    const changed = await this.culpritFinder.lookAhead(this.pausing.signal);
    this.whatIf = { real, outcome: describeWhatIf(real, changed, this.backend.about) };
    this.listener.notice?.(this.whatIf.outcome);
  }

  private goesByLine(granularity: Granularity = "line"): boolean {
    return granularity === "line" && this.backend.python !== undefined;
  }

  private begin(isStepping: boolean, stepDepth = 0): void {
    this.isStepping = isStepping;
    this.stepDepth = stepDepth;
    this.pausing = new AbortController();
    this.announceInterest();
  }

  private get wantsPause(): boolean {
    return this.pausing.signal.aborted;
  }

  private get wantsSuspects(): boolean {
    return this.listener.suspect !== undefined && !this.isMuted;
  }

  /** A script sends its steps. A graph's are read ahead, so that a stop at a suspect comes in that very run. */
  private async beginRun(run: number): Promise<void> {
    this.furthestRun = run;
    if (!this.wantsSuspects || !isExaminedRun(this.backend, run)) return;
    const step = await unlessPaused(this.pausing.signal, (signal) => replayStep(this.backend, signal));
    if (step && step !== PAUSED) await this.examine(step);
  }

  private async examine(step: TrainingStep): Promise<void> {
    try {
      for (const suspect of await this.suspectFinder.examine(step)) this.listener.suspect?.(suspect);
    } catch (error) {
      // A fault in a rule must not end the user's training.
      this.listener.notice?.(`Run ${step.run} could not be examined for suspects: ${explain(error)}`);
    }
    this.announceInterest();
  }

  private announceInterest(): void {
    const { breakpoints, suspectStops } = this;
    suspectStops.update(this.hasFilter("suspect"));
    const hasStops = breakpoints.all.length > 0 || !suspectStops.isEmpty;
    this.backend.skipping?.setInterest({
      isStepping: this.isStepping || this.wantsPause,
      wantsCulprits: this.hasFilter("culprit"),
      wantsShownResults: this.hasFilter("culprit") && this.culpritFinder.leastSeverity <= Severity.shown,
      wantsEveryBadOutput: this.hasFilter("has_inf_or_nan"),
      wantsFailures: this.hasFilter("op_error"),
      lines: {
        breakpoints: this.isMuted ? [] : this.breakpoints.lines,
        stepDepth: this.stepDepth,
        wantsPause: this.wantsPause,
        isAll: suspectStops.isEmpty && !breakpoints.all.some(({ request }) => "pattern" in request.target),
      },
      watchesVariables: this.breakpoints.all.some(({ request }) => "variable" in request.target),
      conditionsAt: hasStops
        ? (node) => [...breakpoints.conditionsAt(node), ...(suspectStops.at(node) ? [{}] : [])]
        : undefined,
      wantsSuspects: this.wantsSuspects,
    });
  }

  private advance(): DebugEvent | undefined | Promise<DebugEvent | undefined> {
    const next = this.linesAhead.pop() ?? this.backend.next();
    return next instanceof Promise ? next.then((event) => this.take(event)) : this.take(next);
  }

  private take(event: DebugEvent | undefined): DebugEvent | undefined {
    if (this.whatIf && !this.backend.changes?.hasChanges) {
      this.listener.notice?.(describeWhatIfEnd(this.whatIf.real));
      this.whatIf = undefined;
    }
    if (!event) return undefined;
    if (event.run !== this.current?.run) this.lastByThread.clear();
    if (event.kind === "op" && this.backend.about.threads) this.lastByThread.set(event.thread ?? 0, event);
    if (isLineEnd(event)) {
      this.rules.undecidedOrigin = undefined;
      return (this.current = event);
    }
    if (event.kind === "op") this.lastNode = event.node;
    if (event.kind === "op" && this.backend.python)
      this.linesAhead = this.backend.python.linesAfter(event).toReversed();
    this.current = event;
    this.rules.isUncompared = false;
    this.rules.undecidedOrigin = isRunning(event) ? undefined : this.culpritFinder.observe(event);
    return event;
  }

  /** Rewinds, and visits each event from the start of `run` until just before `end`. Returns a stop if it is paused. */
  private async replay(
    run: number,
    end: Position,
    visit: (event: DebugEvent) => Promise<void>,
  ): Promise<Stop | undefined> {
    await this.rewind(run);
    for (;;) {
      const event = await this.advance();
      if (!event || comparePositions(event, end) >= 0) return undefined;
      if (event.run >= run && !isRunning(event)) await visit(event);
      if (await this.isPausedAt(event)) return { reason: "pause", event };
    }
  }

  /** Goes to the first event at or after a position. An op that fails on the way is the stop instead. */
  private async arriveAt(position: Position, stop: Omit<Stop, "event">): Promise<Stop | undefined> {
    if (this.current && comparePositions(position, this.current) <= 0) await this.rewind(position.run);
    for (;;) {
      const event = await this.advance();
      if (!event) return undefined;
      if (!isRunning(event) && comparePositions(event, position) >= 0) {
        // Nothing has judged the op that a goto lands on, so the next motion must.
        if (stop.reason !== "goto") this.rules.undecidedOrigin = undefined;
        return { ...stop, event };
      }
      if (event.kind === "op" && event.status === "failed") return { reason: "op_error", event };
      if (await this.isPausedAt(event)) return { reason: "pause", event };
    }
  }

  private async rewind(run: number): Promise<void> {
    await this.backend.timeTravel?.rewind(run);
    this.culpritFinder.startOver();
    this.linesAhead = [];
    this.lastByThread.clear();
  }

  private async isPausedAt(event: DebugEvent): Promise<boolean> {
    if (this.pacer.isDue) {
      this.listener.progress?.(event);
      await this.pacer.yieldToEventLoop();
    }
    return this.wantsPause;
  }
}
