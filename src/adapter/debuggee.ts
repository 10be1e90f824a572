import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Backend } from "../engine/debuggee/backend.js";
import { Controller } from "../engine/control/controller.js";
import type { Stop } from "../engine/control/stop.js";
import { Remarks } from "../engine/control/find.js";
import { describeFailure } from "../engine/debuggee/event-wording.js";
import { markOfStop, markOfSuspect } from "../engine/control/marks.js";
import { type Mark, type TrainingPicture, trainingPicture } from "../engine/inspect/training-picture.js";
import { explain, UserError } from "../engine/support/errors.js";
import { type DebugEvent, runLabel } from "../engine/graph/events.js";
import type { LaunchConfiguration } from "../engine/debuggee/launch.js";
import { describeValue, formatElements, showsAllElements } from "../engine/tensor/format.js";
import { Tensor } from "../engine/tensor/tensor.js";
import { printable, withCommas } from "../engine/support/wording.js";
import { toClientBreakpoint } from "./breakpoints.js";
import type { Client } from "./client.js";
import type { Progress } from "./progress.js";
import { stoppedBody } from "./stops.js";
import { toSuspectNotice } from "./suspects.js";
import { describeSuspect } from "../engine/suspects/suspect.js";

const SHOWN_ELEMENTS = 100;
const NOT_STOPPED = {
  configuring: "The program has not started.",
  started: "The program is running. Pause it first.",
  ended: "The program has ended.",
};

export type Movement = (controller: Controller) => Promise<Stop | undefined>;

/** One launch of a program: it moves the controller, and tells the client what happens. */
export class Debuggee {
  readonly controller: Controller;
  private lastStop: Stop | undefined;
  private phase: "configuring" | "started" | "ended" = "configuring";
  private pausesAtEntry = false;
  private onPause: (() => void) | undefined;
  private progress: Progress | undefined;
  private closing: Promise<void> | undefined;
  private hasFailed = false;
  private readonly marks: Mark[] = [];

  constructor(
    readonly backend: Backend,
    readonly config: LaunchConfiguration,
    noDebug: boolean,
    private readonly client: Client,
  ) {
    const { notice, program } = client;
    const remarks = new Remarks();
    this.controller = new Controller(backend, {
      notice,
      log: (text) => notice(text),
      progress: (event) => this.showProgress(event),
      suspect: (suspect) => {
        notice(describeSuspect(suspect));
        this.marks.push(markOfSuspect(suspect));
        client.send("tensorstep.suspect", toSuspectNotice(suspect));
      },
      verdict: (verdict) => {
        remarks.add(verdict).forEach(notice);
        this.hasFailed = verdict.failure !== undefined;
        if (verdict.failure) program(`${describeFailure(verdict.failure)}\n`, "stderr");
      },
    });
    this.controller.isMuted = noDebug;
    this.controller.setIgnored(config.ignore ?? []);
    backend.onNewNodes = () => this.rebindBreakpoints();
  }

  get isStopped(): boolean {
    return this.lastStop !== undefined;
  }

  requireStop(): Stop {
    const { lastStop, controller } = this;
    // A what-if has computed the stop's event anew.
    const isOnCopies = this.backend.changes?.isOnCopies && this.backend.changes.hasChanges;
    if (lastStop) return isOnCopies && controller.current ? { ...lastStop, event: controller.current } : lastStop;
    throw new UserError(NOT_STOPPED[this.phase]);
  }

  trainingPicture(): TrainingPicture {
    return trainingPicture(basename(this.config.program), this.backend.trainingLog, this.marks);
  }

  /** Does nothing the second time. */
  start(): void {
    if (this.phase !== "configuring") return;
    this.phase = "started";
    this.move(() => this.firstMotion());
    if (this.pausesAtEntry) this.pause();
  }

  /** Starts a motion, and reports the stop or the end that it comes to. */
  move(movement: Movement, { onPause, gotoReason }: { onPause?: () => void; gotoReason?: string } = {}): void {
    if (this.phase === "ended") return;
    [this.lastStop, this.onPause] = [undefined, onPause];
    // A script trains for hours, and the notification would lie over its output all that time.
    if (!this.backend.process)
      this.progress = this.client.progress(`Running ${basename(this.config.program)}`, () => this.pause());
    movement(this.controller)
      .finally(() => this.progress?.end())
      .then((stop) => this.arrive(stop, gotoReason))
      .catch((error) => this.abort(error));
  }

  pause(): void {
    if (this.phase === "configuring") this.pausesAtEntry = true;
    if (this.phase !== "started" || this.lastStop) return;
    this.onPause?.();
    this.controller.pause();
  }

  takeOverFrom(previous: Debuggee): void {
    this.controller.takeSettingsFrom(previous.controller);
    this.rebindBreakpoints();
  }

  /** No stop is reported after this. It does not wait for the motion, which may be deep in a long read. */
  close(leaveRunning: boolean): Promise<void> {
    this.pause();
    [this.phase, this.lastStop] = ["ended", undefined];
    this.progress?.end();
    return (this.closing ??= Promise.resolve(this.backend.close(leaveRunning)));
  }

  private async firstMotion(): Promise<Stop | undefined> {
    const { controller, backend } = this;
    const stopOnEntry = controller.isMuted ? false : this.config.stopOnEntry;
    const stop = await controller.resume(stopOnEntry ? "entry" : "continue");
    if (stop || stopOnEntry !== undefined || !backend.about.isOneStep) return stop;
    this.client.notice("Nothing in this step stops the debugger, so it waits at the first line.");
    await controller.restartRun(0);
    const first = await controller.resume("into");
    return first && { ...first, reason: "entry" };
  }

  private rebindBreakpoints(): void {
    for (const changed of this.controller.breakpoints.rebind()) {
      const breakpoint = toClientBreakpoint(changed, this.controller, this.client.sources);
      this.client.send("breakpoint", { reason: "changed", breakpoint });
    }
  }

  private arrive(stop: Stop | undefined, gotoReason = "goto"): void {
    if (this.phase === "ended") return;
    if (!stop) {
      this.showFetches(this.controller.current);
      return this.end(this.backend.process?.exitCode ?? (this.hasFailed ? 1 : 0));
    }
    this.lastStop = stop;
    this.mark(stop);
    for (const change of this.client.sources.changesIn(this.backend.sources)) this.client.send("loadedSource", change);
    this.client.send("stopped", { ...stoppedBody(stop), ...(stop.reason === "goto" && { reason: gotoReason }) });
  }

  /** A line that fails again and again is marked once. */
  private mark(stop: Stop): void {
    const mark = markOfStop(stop, this.backend.sources);
    const isSame = ({ kind, place }: Mark): boolean => kind === mark?.kind && isDeepStrictEqual(place, mark.place);
    if (mark && !this.marks.some(isSame)) this.marks.push(mark);
  }

  private abort(error: unknown): void {
    if (this.phase === "ended") return;
    this.client.program(`${explain(error)}\n`, "stderr");
    this.end(2);
  }

  private end(exitCode: number): void {
    [this.phase, this.lastStop] = ["ended", undefined];
    // The view outlasts the session, and cannot ask any more.
    if (this.backend.trainingLog?.losses.size) this.client.send("tensorstep.training", this.trainingPicture());
    this.client.send("exited", { exitCode });
    this.client.terminated();
  }

  private showFetches(last: DebugEvent | undefined): void {
    // A back end that leaves runs out has gone on since the last one that it gave.
    if (this.backend.skipping || last?.kind !== "runEnd" || last.hasFailed || last.fetches.length === 0) return;
    const lines = last.fetches.map(({ name, value }) => {
      const hasMore = value instanceof Tensor && !showsAllElements(value);
      const elements = hasMore ? `\n${formatElements(value, { limit: SHOWN_ELEMENTS, isMultiline: true })}` : "";
      return `${printable(name)} = ${describeValue(value)}${elements}\n`;
    });
    this.client.program(`Fetched in ${runLabel(last.run)}:\n${lines.join("")}`, "stdout");
  }

  private showProgress({ run }: DebugEvent): void {
    const { runCount } = this.backend.about;
    const isCounted = runCount !== undefined && runCount > 1 && run >= 0;
    this.progress?.update(
      isCounted ? `run ${withCommas(run)} of ${withCommas(runCount)}` : runLabel(run),
      isCounted ? (100 * run) / runCount : undefined,
    );
  }
}
