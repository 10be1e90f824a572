import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { MOTION_REQUESTS, type NodeName, type ViewRequests } from "../adapter/views/protocol.js";
import { DEBUG_TYPE } from "./launching.js";
import { showLine } from "./tabs.js";
import { uriOfSource } from "./translation.js";

export type Phase = "running" | "stopped" | "ended";

/** A stop comes as several notices, and the editor's own requests should go first. */
const SETTLING_MS = 60;

/** Where the TensorStep session in focus stands. VS Code tells extensions of no stops, so this reads the protocol. */
export class SessionWatch {
  session: vscode.DebugSession | undefined;
  private readonly phases = new WeakMap<vscode.DebugSession, Phase>();
  private readonly frames = new WeakMap<vscode.DebugSession, number>();
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly loaded = new vscode.EventEmitter<void>();
  private timer: NodeJS.Timeout | undefined;
  /** Fires when anything that a view shows may be different. */
  readonly onDidChange = this.changed.event;
  /** Fires when the program has been read, at a launch or a restart. */
  readonly onDidLoad = this.loaded.event;

  constructor(context: vscode.ExtensionContext) {
    context.subscriptions.push(
      this.changed,
      this.loaded,
      vscode.debug.registerDebugAdapterTrackerFactory(DEBUG_TYPE, {
        createDebugAdapterTracker: (session) => {
          // One that starts beside another need not get the focus.
          if (this.phase === "ended") this.session = session;
          this.enter(session, "running");
          // A motion interrupts the views' requests, so it has to be known of before their errors come.
          let motion: number | undefined;
          return {
            onWillReceiveMessage: ({ command, seq }: DebugProtocol.Request) => {
              if (!MOTION_REQUESTS.has(command) || this.phases.get(session) !== "stopped") return;
              motion = seq;
              this.enter(session, "running");
            },
            onDidSendMessage: (message) => {
              const isRefused = message.type === "response" && message.request_seq === motion && !message.success;
              if (isRefused) this.enter(session, "stopped");
              else this.read(session, message);
            },
          };
        },
      }),
      vscode.debug.onDidTerminateDebugSession((session) => this.enter(session, "ended")),
      vscode.debug.onDidChangeActiveDebugSession((session) => {
        if (session?.type !== DEBUG_TYPE) return;
        this.session = session;
        this.announce();
      }),
      vscode.debug.onDidChangeActiveStackItem((item) => {
        if (item?.session.type !== DEBUG_TYPE) return;
        this.session = item.session;
        if (item instanceof vscode.DebugStackFrame && this.phase === "stopped")
          this.frames.set(item.session, item.frameId);
        this.announce();
      }),
    );
  }

  get phase(): Phase {
    return this.phaseOf(this.session);
  }

  phaseOf(session: vscode.DebugSession | undefined): Phase {
    return (session && this.phases.get(session)) ?? "ended";
  }

  /** The frame that the user selected at this stop. */
  get frameId(): number | undefined {
    return this.session && this.frames.get(this.session);
  }

  async ask<Name extends keyof ViewRequests>(
    name: Name,
    args: Parameters<ViewRequests[Name]>[0],
    session = this.session,
  ): Promise<ReturnType<ViewRequests[Name]>> {
    if (!session) throw new Error("Start debugging with TensorStep first.");
    if (this.phases.get(session) === "ended") throw new Error("The program has ended.");
    return session.customRequest(`tensorstep.${name}`, args);
  }

  announce(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.changed.fire(), SETTLING_MS);
  }

  /** Opens the text or the Python line that made a node. */
  async reveal(node: NodeName): Promise<void> {
    const { source, line } = await this.ask("locate", node);
    await showLine(uriOfSource(source), line, vscode.ViewColumn.One);
  }

  private read(session: vscode.DebugSession, message: DebugProtocol.Event & DebugProtocol.Response): void {
    const { type, event, command, success } = message;
    if (event === "stopped") this.enter(session, "stopped");
    else if (event === "terminated") this.enter(session, "ended");
    else if (type === "response" && (command === "launch" || command === "restart")) this.loaded.fire();
    else if (event === "invalidated") this.announce();
    else if (event === "continued" || (type === "response" && success && MOTION_REQUESTS.has(command)))
      this.enter(session, "running");
  }

  private enter(session: vscode.DebugSession, phase: Phase): void {
    this.phases.set(session, phase);
    this.frames.delete(session);
    if (session === this.session) this.announce();
  }
}
