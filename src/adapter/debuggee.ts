import { BreakpointEvent, Event, ExitedEvent, OutputEvent, TerminatedEvent } from "@vscode/debugadapter";
import type { DebugProtocol } from "@vscode/debugprotocol";
import { basename } from "node:path";
import { checkAttachConfiguration } from "../engine/backends/attach/configuration.js";
import { openBackend } from "../engine/backends/open.js";
import type { Backend } from "../engine/debug/backend.js";
import { Controller, type Stop } from "../engine/debug/controller.js";
import { Remarks } from "../engine/debug/find.js";
import { describeFailure } from "../engine/debug/sentences.js";
import { explain, UserError } from "../engine/errors.js";
import { type DebugEvent, runLabel } from "../engine/graph/events.js";
import type { LaunchConfiguration, Output } from "../engine/launch.js";
import { describeValue, formatElements, showsAllElements } from "../engine/tensor/format.js";
import { Tensor } from "../engine/tensor/tensor.js";
import { printable, printableLines, withCommas, withoutLinks } from "../engine/wording.js";
import { toClientBreakpoint } from "./breakpoints.js";
import { Progress } from "./progress.js";
import type { ClientSources } from "./sources.js";
import { stoppedBody } from "./stops.js";

const SHOWN_ELEMENTS = 100;

/** The editor, as far as a running program needs it. */
export interface Client {
  send(event: DebugProtocol.Event): void;
  readonly sources: ClientSources;
  readonly showsProgress: boolean;
}

/** One launch of a program: it moves the controller, and tells the client what happens. */
export class Debuggee {
  readonly controller: Controller;
  private lastStop: Stop | undefined;
  private motion: Promise<void> | undefined;
  private progress: Progress | undefined;
  private isClosed = false;
  private hasEnded = false;
  private hasFailed = false;

  static async launch(config: LaunchConfiguration, client: Client, signal: AbortSignal): Promise<Debuggee> {
    const progress = progressOf(`Loading ${basename(config.program)}`, client);
    try {
      const backend = await openBackend(config, outputTo(client), { signal, followsDump: true });
      if (backend.defaults) client.send(new Event("tensorstep.defaults", backend.defaults));
      return new Debuggee(backend, config, client);
    } finally {
      progress?.end();
    }
  }

  static async attach(args: object, client: Client): Promise<Debuggee> {
    const config = checkAttachConfiguration(args);
    const { AttachBackend } = await import("../engine/backends/attach/backend.js");
    const standIn = [process.execPath, process.argv[1], "stand-in"];
    return new Debuggee(await AttachBackend.open(config, outputTo(client), standIn), config, client);
  }

  private constructor(
    readonly backend: Backend,
    readonly config: LaunchConfiguration,
    private readonly client: Client,
  ) {
    const { notice, program } = outputTo(client);
    const remarks = new Remarks();
    this.controller = new Controller(backend, {
      notice,
      log: (text) => client.send(new OutputEvent(`${printableLines(text)}\n`, "console")),
      progress: (event) => this.showProgress(event),
      verdict: (verdict) => {
        remarks.add(verdict).forEach(notice);
        this.hasFailed = verdict.failure !== undefined;
        if (verdict.failure) program(`${describeFailure(verdict.failure)}\n`, "stderr");
      },
    });
    this.controller.setIgnored(config.ignore ?? []);
    backend.onNewNodes = () => this.rebindBreakpoints();
  }

  requireStop(): Stop {
    if (this.lastStop) return this.lastStop;
    throw new UserError(this.hasEnded ? "The program has ended." : "The program is running. Pause it first.");
  }

  /** Starts a motion, and reports the stop or the end that it comes to. */
  move(motion: (controller: Controller) => Promise<Stop | undefined>): void {
    this.lastStop = undefined;
    this.progress = progressOf(`Running ${basename(this.config.program)}`, this.client);
    this.motion = motion(this.controller)
      .finally(() => this.progress?.end())
      .then(
        (stop) => this.arrive(stop),
        (error) => this.abort(error),
      );
  }

  rebindBreakpoints(): void {
    for (const breakpoint of this.controller.breakpoints.rebind()) {
      this.client.send(new BreakpointEvent("changed", toClientBreakpoint(breakpoint, this.client.sources)));
    }
  }

  /** Nothing more is sent to the client after this. */
  async close(leaveRunning = false): Promise<void> {
    if (this.isClosed) return;
    [this.isClosed, this.hasEnded, this.lastStop] = [true, true, undefined];
    this.controller.pause();
    await this.backend.close?.(leaveRunning);
    await this.motion;
  }

  private arrive(stop: Stop | undefined): void {
    if (this.isClosed) return;
    if (stop) {
      this.lastStop = stop;
      this.client.send(new Event("stopped", stoppedBody(stop)));
    } else {
      this.showFetches(this.controller.current);
      this.end(this.backend.exitCode ?? (this.hasFailed ? 1 : 0));
    }
  }

  private abort(error: unknown): void {
    if (this.isClosed) return;
    this.client.send(new OutputEvent(`${printableLines(explain(error))}\n`, "stderr"));
    this.end(2);
  }

  private end(exitCode: number): void {
    this.hasEnded = true;
    this.client.send(new ExitedEvent(exitCode));
    this.client.send(new TerminatedEvent());
  }

  private showFetches(last: DebugEvent | undefined): void {
    if (last?.kind !== "runEnd" || last.hasFailed || last.fetches.length === 0) return;
    const lines = last.fetches.map(({ name, value }) => {
      const hasMore = value instanceof Tensor && !showsAllElements(value);
      const elements = hasMore ? `\n${formatElements(value, { limit: SHOWN_ELEMENTS, isMultiline: true })}` : "";
      return `${printable(name)} = ${describeValue(value)}${elements}\n`;
    });
    this.client.send(new OutputEvent(`Fetched in ${runLabel(last.run)}:\n${lines.join("")}`, "stdout"));
  }

  private showProgress({ run }: DebugEvent): void {
    const { runCount } = this.backend;
    const isCounted = runCount !== undefined && runCount > 1 && run >= 0;
    this.progress?.update(
      isCounted ? `run ${withCommas(run)} of ${withCommas(runCount)}` : runLabel(run),
      isCounted ? (100 * run) / runCount : undefined,
    );
  }
}

function progressOf(title: string, client: Client): Progress | undefined {
  return client.showsProgress ? new Progress(withoutLinks(printable(title)), (event) => client.send(event)) : undefined;
}

function outputTo(client: Client): Output {
  return {
    program: (text, stream) => client.send(new OutputEvent(printableLines(text), stream)),
    notice: (text) => client.send(new OutputEvent(`${printableLines(text)}\n`, "console")),
  };
}
