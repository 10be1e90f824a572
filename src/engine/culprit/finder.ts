import type { Origin } from "./origin.js";
import { type CulpritPath, pathFrom } from "./path.js";
import type { DebugEvent, Position } from "../graph/events.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Value } from "../tensor/value.js";
import { readEvents } from "../debuggee/read-events.js";
import type { Backend, ChangeTarget } from "../debuggee/backend.js";
import { RunTracker, type Verdict } from "./tracker.js";
import { matcherOfAny, type NodeMatcher } from "../graph/node-pattern.js";
import { Severity } from "./harm.js";
import { SeenWrites } from "./taint.js";

/** Once the culprit is certain, look-ahead goes on for only so many ops, so that an endless loop cannot hold it. */
const OPS_AFTER_CERTAINTY = 200_000;

/** Follows the program's events, and looks ahead to learn whether an origin matters. */
export class CulpritFinder {
  /** Less severe harm makes no culprit. */
  leastSeverity: Severity = Severity.shown;
  private readonly seenWrites = new SeenWrites();
  private isIgnored: NodeMatcher = () => false;
  private tracker = this.newTracker();
  private foreseen: Verdict | undefined;
  private isInPreview = false;
  private lastChange: Position | undefined;

  constructor(private readonly backend: Backend) {}

  ignore(patterns: readonly string[]): void {
    this.isIgnored = matcherOfAny(patterns);
    this.forgetVerdict();
  }

  observe(event: DebugEvent): Origin | undefined {
    if (this.tracker.hasEnded) this.startOver();
    this.seenWrites.run = event.run;
    // A look-ahead in a preview has not seen the rest of the run.
    if (this.isInPreview) this.forgetVerdict();
    this.isInPreview = event.kind === "op" && event.isPreview === true;
    return this.isInPreview ? undefined : this.tracker.observe(event);
  }

  /** `oldValue` is a variable's. */
  observeChange(at: Position, target: ChangeTarget, oldValue: Value | undefined, value: Tensor): void {
    this.tracker.observeChange("node" in target ? target : oldValue, value);
    this.lastChange = { run: at.run, index: at.index };
    this.forgetVerdict();
  }

  /** This run's culprit, if the program had already come to it when a value was changed. */
  culpritBeforeChange(): Origin | undefined {
    const { lastChange } = this;
    const culprit = lastChange?.run === this.seenWrites.run ? this.soFar().culprit : undefined;
    return culprit && lastChange && culprit.index <= lastChange.index ? culprit : undefined;
  }

  /** The verdict on the current run as far as it has gone. */
  soFar(): Verdict {
    return this.tracker.verdict(this.leastSeverity);
  }

  /** The verdict on the whole of the current run, from a silent replay. */
  async lookAhead(signal: AbortSignal): Promise<Verdict> {
    if (this.foreseen) return this.foreseen;
    const tracker = this.newTracker();
    let opsLeft = OPS_AFTER_CERTAINTY;
    const follow = (event: DebugEvent): boolean => {
      if (event.kind === "runEnd" || event.status !== "running") tracker.observe(event);
      if (tracker.isSettled) opsLeft--;
      return event.kind === "runEnd" || opsLeft === 0;
    };
    await readEvents(this.backend.replayRun(), follow, signal);
    return (this.foreseen = tracker.verdict(this.leastSeverity));
  }

  pathFrom(culprit: Origin, signal?: AbortSignal): Promise<CulpritPath> {
    return pathFrom(culprit, this.newTracker(), this.backend, signal);
  }

  /** The next event begins a run. */
  startOver(): void {
    this.tracker = this.newTracker();
    this.forgetVerdict();
  }

  private forgetVerdict(): void {
    this.foreseen = undefined;
  }

  private newTracker(): RunTracker {
    return new RunTracker(this.seenWrites, (node) => this.isIgnored(node));
  }
}
