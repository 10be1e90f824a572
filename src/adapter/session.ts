import {
  CapabilitiesEvent,
  ContinuedEvent,
  DebugSession,
  InitializedEvent,
  InvalidatedEvent,
  Response,
  TerminatedEvent,
} from "@vscode/debugadapter";
import type { DebugProtocol as DAP } from "@vscode/debugprotocol";
import type { Controller, Motion, Stop } from "../engine/debug/controller.js";
import { explain, UserError } from "../engine/errors.js";
import { checkConfiguration } from "../engine/launch.js";
import { printable, printableLines, withoutLinks } from "../engine/wording.js";
import { BreakpointRequests, dataBreakpointInfo, FILTER_DESCRIPTIONS } from "./breakpoints.js";
import { DebugConsole } from "./console.js";
import { type Client, Debuggee } from "./debuggee.js";
import { graphRequests } from "./views/graph-requests.js";
import { Inspection } from "./inspection.js";
import { ClientSources } from "./sources.js";
import { exceptionInfo } from "./stops.js";
import { HELD_TENSOR_REQUESTS, Views } from "./views/requests.js";

const CAPABILITIES: DAP.Capabilities = {
  supportsConfigurationDoneRequest: true,
  supportsFunctionBreakpoints: true,
  supportsConditionalBreakpoints: true,
  supportsHitConditionalBreakpoints: true,
  supportsLogPoints: true,
  supportsDataBreakpoints: true,
  exceptionBreakpointFilters: [...FILTER_DESCRIPTIONS],
  supportsExceptionInfoRequest: true,
  supportsEvaluateForHovers: true,
  supportsClipboardContext: true,
  supportsCompletionsRequest: true,
  completionTriggerCharacters: ["`", "/"],
  supportsDelayedStackTraceLoading: true,
  supportsLoadedSourcesRequest: true,
  supportsRestartRequest: true,
  supportsTerminateRequest: true,
  supportTerminateDebuggee: true,
  supportsCancelRequest: true,
};

/** These are answered at once. All others wait their turn, so that no read overlaps a load or a step. */
const URGENT = new Set(["threads", "cancel", "terminate", "disconnect", ...HELD_TENSOR_REQUESTS]);
/** These requests' errors need a pop-up. An editor has a place of its own for the others'. */
const ANNOUNCED = new Set(["restart", "setVariable", "setExpression"]);

/** `then` schedules what must come after the response, such as the motion that ends in a `stopped` event. */
type Handler = (args: never, then: (action: () => void) => void) => unknown;
type Request = "launch" | "attach";
type Then = Parameters<Handler>[1];

/** The Debug Adapter Protocol's requests, and the life of a session. */
export class TensorStepSession extends DebugSession implements Client {
  sources = new ClientSources({});
  showsProgress = false;
  private canInvalidate = false;
  private isVSCode = false;
  private readonly inspection = new Inspection(this, () => this.debuggee);
  private readonly console = new DebugConsole(this, this.inspection, {
    debuggee: () => this.debuggee,
    invalidateValues: () => this.invalidateValues(),
    close: () => this.close(),
  });
  private readonly views = new Views(this, {
    debuggee: () => this.debuggee,
    scopeOf: (frameId) => this.inspection.scopeOf(frameId),
    resume: (motion, then) => this.resume(motion, then),
  });
  private readonly loading = new AbortController();
  private queue = Promise.resolve();
  private launched: Debuggee | undefined;
  private launchArguments: DAP.LaunchRequestArguments = {};
  private request: Request = "launch";
  private phase: "idle" | "loading" | "configuring" | "started" = "idle";
  private isConfigured = false;
  private pausesAtEntry = false;

  private readonly handlers: Record<string, Handler> = {
    initialize: (args: DAP.InitializeRequestArguments) => this.initialize(args),
    launch: (args: DAP.LaunchRequestArguments, then) => this.launch(args, then),
    attach: (args: DAP.AttachRequestArguments, then) => this.launch(args, then, "attach"),
    configurationDone: (_, then) => {
      this.isConfigured = true;
      then(() => this.startIfReady());
    },
    restart: (args: DAP.RestartArguments, then) => this.restart(args, then),
    terminate: async (_, then) => {
      await this.close();
      then(() => this.send(new TerminatedEvent()));
    },
    disconnect: async ({ terminateDebuggee }: DAP.DisconnectArguments, then) => {
      await this.close(terminateDebuggee === false);
      then(() => this.shutdown());
    },

    setBreakpoints: (args: DAP.SetBreakpointsArguments) => this.breakpoints.onLines(args),
    setFunctionBreakpoints: (args: DAP.SetFunctionBreakpointsArguments) => this.breakpoints.onNodes(args),
    setDataBreakpoints: (args: DAP.SetDataBreakpointsArguments) => this.breakpoints.onVariables(args),
    setExceptionBreakpoints: (args: DAP.SetExceptionBreakpointsArguments) => this.breakpoints.onExceptions(args),
    dataBreakpointInfo: async ({ variablesReference, name, frameId }: DAP.DataBreakpointInfoArguments) => {
      const row = variablesReference
        ? await this.inspection.variables.locate(variablesReference, name).catch(() => undefined)
        : undefined;
      return dataBreakpointInfo(row?.expression ?? name, row?.scope ?? this.inspection.scopeOf(frameId));
    },

    continue: (_, then) => {
      this.resume("continue", then);
      return { allThreadsContinued: true };
    },
    next: (_, then) => this.resume("over", then),
    stepIn: (_, then) => this.resume("into", then),
    stepOut: (_, then) => this.resume("out", then),
    stepBack: (_, then) => this.goBack((controller) => controller.reverse("over"), then),
    reverseContinue: (_, then) => this.goBack((controller) => controller.reverse("continue"), then),
    restartFrame: ({ frameId }: DAP.RestartFrameArguments, then) => {
      const { run } = this.inspection.scopeOf(frameId).event;
      this.goBack((controller) => controller.restartRun(run), then);
    },
    pause: () => this.pause(),
    cancel: ({ progressId }: DAP.CancelArguments) => {
      if (progressId === undefined) return;
      if (this.phase === "loading") this.loading.abort(new UserError("Loading was cancelled."));
      else this.pause();
    },

    threads: () => ({
      threads: (this.launched?.backend.threads ?? ["graph"]).map((name, index) => ({
        id: index + 1,
        name: printable(name),
      })),
    }),
    stackTrace: (args: DAP.StackTraceArguments) => this.inspection.stackTrace(args),
    scopes: ({ frameId }: DAP.ScopesArguments) => ({
      scopes: this.inspection.variables.scopes(this.inspection.scopeOf(frameId)),
    }),
    variables: async (args: DAP.VariablesArguments) => ({ variables: await this.inspection.variables.children(args) }),
    evaluate: (args: DAP.EvaluateArguments, then) => this.console.evaluate(args, then),
    completions: (args: DAP.CompletionsArguments) => this.inspection.completions(args),
    exceptionInfo: () => exceptionInfo(this.debuggee.requireStop(), this.debuggee.backend, this.isVSCode),
    setVariable: (args: DAP.SetVariableArguments, then) => {
      then(() => this.invalidateValues());
      return this.inspection.setVariable(args);
    },
    setExpression: ({ expression, value, frameId }: DAP.SetExpressionArguments, then) => {
      then(() => this.invalidateValues());
      return this.inspection.change(expression, value, this.inspection.scopeOf(frameId));
    },
    loadedSources: () => ({
      sources: this.debuggee.backend.sources.generated().map((source) => this.sources.toClient(source)),
    }),
    source: ({ source, sourceReference }: DAP.SourceArguments) => ({
      content: this.sources.text(source?.sourceReference ?? sourceReference, this.debuggee.backend.sources),
    }),
    ...this.views.handlers,
    ...graphRequests(() => this.debuggee, this.views),
  };

  send(event: DAP.Event): void {
    this.sendEvent(event);
  }

  /** The base class calls this when the client goes away. An editor that crashes must not end a script's training. */
  override shutdown(): void {
    void this.close(true)
      .then(() => this.launched?.backend.lingering)
      .finally(() => super.shutdown());
  }

  protected override dispatchRequest(request: DAP.Request): void {
    this.console.notice(request);
    this.views.notice(request);
    const isUrgent = URGENT.has(request.command) || (request.command === "pause" && this.phase === "loading");
    if (isUrgent) void this.answer(request);
    else this.queue = this.queue.then(() => this.answer(request));
  }

  private async answer(request: DAP.Request): Promise<void> {
    const response: DAP.Response = new Response(request);
    const afterwards: (() => void)[] = [];
    try {
      if (!Object.hasOwn(this.handlers, request.command))
        throw new UserError(`TensorStep does not support the request "${request.command}".`);
      response.body = await this.handlers[request.command]((request.arguments ?? {}) as never, (action) =>
        afterwards.push(action),
      );
    } catch (error) {
      const message = printableLines(explain(error));
      afterwards.length = 0;
      // Clients fill in the braces in `format`, so the message, which may hold braces, is a variable.
      const shown = {
        id: 1,
        format: "{_message}",
        variables: { _message: withoutLinks(message) },
        // VS Code shows a failed launch in a dialog of its own, but not if this is false.
        showUser: ["launch", "attach"].includes(request.command) ? undefined : ANNOUNCED.has(request.command),
      };
      Object.assign(response, { success: false, message, body: { error: shown } });
    }
    this.sendResponse(response);
    for (const action of afterwards) action();
  }

  private get debuggee(): Debuggee {
    if (!this.launched) throw new UserError("No program has been launched.");
    return this.launched;
  }

  private get breakpoints(): BreakpointRequests {
    return new BreakpointRequests(this.debuggee.controller, this.sources);
  }

  private initialize(client: DAP.InitializeRequestArguments): DAP.Capabilities {
    this.sources = new ClientSources(client);
    this.showsProgress = client.supportsProgressReporting === true;
    this.isVSCode = client.clientID === "vscode";
    this.canInvalidate = client.supportsInvalidatedEvent === true;
    return CAPABILITIES;
  }

  private async launch(args: DAP.LaunchRequestArguments, then: Then, request: Request = "launch"): Promise<void> {
    if (this.launched) throw new UserError("A program has already been launched in this session.");
    this.request = request;
    // An editor follows a disconnect with this signal, which would break the program's run in progress.
    if (request === "attach") process.on("SIGTERM", () => this.shutdown());
    await this.load(args);
    this.send(new InitializedEvent());
    then(() => this.startIfReady());
  }

  /** Reads the program anew, since it may have been edited. */
  private async restart(args: DAP.RestartArguments, then: Then): Promise<void> {
    const previous = this.debuggee;
    await previous.close();
    this.inspection.clear();
    try {
      await this.load(args.arguments ?? this.launchArguments);
    } catch (error) {
      this.send(new TerminatedEvent());
      throw error;
    }
    this.debuggee.controller.takeSettingsFrom(previous.controller);
    this.views.restoreIgnored(this.debuggee.controller);
    this.debuggee.rebindBreakpoints();
    then(() => {
      this.send(new ContinuedEvent(1, true));
      this.startIfReady();
    });
  }

  private async load(args: DAP.LaunchRequestArguments): Promise<void> {
    [this.phase, this.launchArguments] = ["loading", args];
    try {
      this.launched =
        this.request === "attach"
          ? await Debuggee.attach(args, this)
          : await Debuggee.launch(checkConfiguration(args), this, this.loading.signal);
      if (this.loading.signal.aborted) await this.launched.close();
      this.loading.signal.throwIfAborted();
    } catch (error) {
      this.phase = "idle";
      throw error;
    }
    this.phase = "configuring";
    const { controller, backend } = this.launched;
    const canChange = backend.change !== undefined;
    this.send(
      new CapabilitiesEvent({
        supportsStepBack: controller.canGoBack,
        supportsRestartFrame: controller.canGoBack,
        supportsSetVariable: canChange,
        supportsSetExpression: canChange,
      }),
    );
  }

  private startIfReady(): void {
    if (this.phase !== "configuring" || !this.isConfigured) return;
    this.phase = "started";
    const { debuggee } = this;
    const { noDebug } = this.launchArguments;
    debuggee.controller.isMuted = noDebug === true;
    debuggee.move((controller) => controller.resume(debuggee.config.stopOnEntry && !noDebug ? "entry" : "continue"));
    if (this.pausesAtEntry) debuggee.controller.pause();
    this.pausesAtEntry = false;
  }

  private pause(): void {
    this.console.interrupt();
    if (this.phase === "started") this.debuggee.controller.pause();
    else this.pausesAtEntry = true;
  }

  private resume(motion: Motion, then: Then): void {
    this.move((controller) => controller.resume(motion), then);
  }

  private goBack(motion: (controller: Controller) => Promise<Stop | undefined>, then: Then): void {
    if (!this.debuggee.controller.canGoBack) throw new UserError("This session cannot go back.");
    this.move(motion, then);
  }

  private move(motion: (controller: Controller) => Promise<Stop | undefined>, then: Then): void {
    const { debuggee } = this;
    debuggee.requireStop();
    this.inspection.clear();
    then(() => debuggee.move(motion));
  }

  private invalidateValues(): void {
    if (this.canInvalidate) this.send(new InvalidatedEvent(["variables"]));
  }

  private async close(leaveRunning = false): Promise<void> {
    this.loading.abort(new UserError("The session was stopped."));
    await this.launched?.close(leaveRunning);
  }
}
