import { DebugClient } from "@vscode/debugadapter-testsupport";
import type { DebugProtocol } from "@vscode/debugprotocol";
import { spawn } from "node:child_process";
import { onTestFinished } from "vitest";
import { CLI } from "./run.js";

export interface Setup {
  filters?: string[];
  /** Line breakpoints in `source`, which is the program unless given. */
  lines?: DebugProtocol.SourceBreakpoint[];
  source?: string;
  nodes?: DebugProtocol.FunctionBreakpoint[];
  /** What the editor says of itself, beside or in the place of the usual. */
  client?: Partial<DebugProtocol.InitializeRequestArguments>;
}

/** Talks to the built adapter as an editor does. It is stopped when the test ends. */
export class Editor extends DebugClient {
  readonly adapter = spawn(process.execPath, [CLI, "dap"], { stdio: ["pipe", "pipe", "inherit"] });
  /** Every response and event, in order. */
  readonly messages: (DebugProtocol.Response & DebugProtocol.Event)[] = [];
  readonly exited = new Promise((resolve) => this.adapter.on("close", resolve));
  threadId = 1;
  private readonly unread: DebugProtocol.Event[] = [];
  private wake = () => {};

  constructor() {
    super("node", CLI, "tensorstep");
    this.connect(this.adapter.stdout, this.adapter.stdin);
    onTestFinished(() => void this.adapter.kill());
  }

  /** The base class calls this with each message's text. */
  dispatch(text: string) {
    const message = JSON.parse(text);
    this.messages.push(message);
    if (message.type === "event") this.unread.push(message);
    super.dispatch(text);
    this.wake();
  }

  get events() {
    return this.messages.filter(({ type }) => type === "event");
  }

  /** The number that the next request will have. */
  get nextSeq(): number {
    return this.sequence;
  }

  /** Launches, sets breakpoints and starts the program. No exception filter is on unless `setup` names it. */
  static async debug(config: { program: string; [key: string]: unknown }, setup: Setup = {}) {
    const editor = new Editor();
    await editor.ask("initialize", {
      adapterID: "tensorstep",
      pathFormat: "path",
      supportsVariablePaging: true,
      supportsVariableType: true,
      supportsProgressReporting: true,
      ...setup.client,
    });
    await Promise.all([editor.ask((config.request as string) ?? "launch", config), editor.event("initialized")]);
    const source = { path: setup.source ?? config.program };
    const onLines = setup.lines
      ? await editor.ask("setBreakpoints", { source, breakpoints: setup.lines })
      : { breakpoints: [] };
    const onNodes = await editor.ask("setFunctionBreakpoints", { breakpoints: setup.nodes ?? [] });
    await editor.ask("setExceptionBreakpoints", { filters: setup.filters ?? [] });
    await editor.ask("configurationDone");
    return Object.assign(editor, {
      placed: [...onLines.breakpoints, ...onNodes.breakpoints] as DebugProtocol.Breakpoint[],
    });
  }

  /** The response's body. It throws the response's message if the request failed. */
  async ask(command: string, args: object = {}) {
    return (await this.send(command, args)).body;
  }

  /** The oldest event of one of these names that has not been taken yet. */
  async event(...names: string[]) {
    for (;;) {
      const index = this.unread.findIndex(({ event }) => names.includes(event));
      if (index >= 0) return this.unread.splice(index, 1)[0];
      await new Promise<void>((resolve) => (this.wake = resolve));
    }
  }

  /** The reason for the next stop, or "terminated". */
  async outcome(): Promise<string> {
    const { event, body } = await this.event("stopped", "terminated");
    this.threadId = body?.threadId ?? this.threadId;
    return event === "stopped" ? body.reason : event;
  }

  async move(command: string) {
    await this.ask(command, { threadId: this.threadId });
    return this.outcome();
  }

  async frames(): Promise<DebugProtocol.StackFrame[]> {
    return (await this.ask("stackTrace", { threadId: this.threadId })).stackFrames;
  }

  /** The name of the node at the stop. */
  async node() {
    return (await this.frames())[0].name.replace(/ \(.*/, "");
  }

  async variables(scope: string, frame = 0): Promise<DebugProtocol.Variable[]> {
    const { scopes } = await this.ask("scopes", { frameId: (await this.frames())[frame].id });
    const { variablesReference } = scopes.find(({ name }: DebugProtocol.Scope) => name === scope);
    return (await this.ask("variables", { variablesReference })).variables;
  }

  /** A scope's rows, as name to value. */
  async scope(scope: string, frame = 0) {
    return Object.fromEntries((await this.variables(scope, frame)).map(({ name, value }) => [name, value]));
  }

  async evaluate(expression: string, context = "watch", frame = 0): Promise<string> {
    return (await this.ask("evaluate", { expression, context, frameId: (await this.frames())[frame].id })).result;
  }

  async exception(): Promise<string> {
    return (await this.ask("exceptionInfo", { threadId: this.threadId })).description;
  }

  /** All that the Debug Console has shown. */
  get output() {
    return this.events.map(({ event, body }) => (event === "output" ? body.output : "")).join("");
  }
}
