import { ContinuedEvent, OutputEvent, TerminatedEvent } from "@vscode/debugadapter";
import type { DebugProtocol } from "@vscode/debugprotocol";
import { isMove, type Line, type Move, textOf } from "../engine/debug/commands/command.js";
import { execute, perform, recognize, type Typed } from "../engine/debug/commands/interpreter.js";
import { commandNamed } from "../engine/debug/commands/table.js";
import type { Scope } from "../engine/debug/scope.js";
import { UserError } from "../engine/errors.js";
import { printable } from "../engine/wording.js";
import type { Client, Debuggee } from "./debuggee.js";
import type { Inspection } from "./inspection.js";
import { Progress } from "./progress.js";

type Answer = DebugProtocol.EvaluateResponse["body"];
type Then = (action: () => void) => void;

/** What commands need of the session. */
export interface ConsoleHost {
  debuggee(): Debuggee;
  invalidateValues(): void;
  close(): Promise<void>;
}

/** These requests must not wait behind a command that replays many runs. */
const INTERRUPTING = new Set(["pause", "restart", "terminate", "disconnect"]);

/** The Debug Console, where a line is a command or an expression. */
export class DebugConsole {
  private interruption = new AbortController();

  constructor(
    private readonly client: Client,
    private readonly inspection: Inspection,
    private readonly host: ConsoleHost,
  ) {}

  async evaluate(args: DebugProtocol.EvaluateArguments, then: Then): Promise<Answer> {
    if (args.context !== "repl") return this.inspection.evaluate(args);
    const scope = this.inspection.scopeOf(args.frameId);
    const typed = recognize(args.expression, scope, "value");
    if (typed) return { result: await this.run(typed, scope, then), variablesReference: 0 };
    const word = args.expression.trim();
    if (commandNamed(word)) this.show([`"${word}" names a value here. For the command, type :${word}`]);
    return this.inspection.evaluate(args);
  }

  /** Sees each request as it arrives, before it waits its turn. */
  notice({ command, arguments: args }: DebugProtocol.Request): void {
    if (INTERRUPTING.has(command) || (command === "cancel" && args?.progressId !== undefined)) this.interrupt();
  }

  interrupt(): void {
    this.interruption.abort(new UserError("The command was interrupted."));
  }

  private async run(typed: Typed, scope: Scope, then: Then): Promise<string> {
    const { controller, backend, config } = this.host.debuggee();
    const { signal } = (this.interruption = new AbortController());
    const context = { controller, backend, scope, settings: this.inspection.settings, cwd: config.cwd ?? ".", signal };
    const progress = this.client.showsProgress
      ? new Progress(typed.command.names[0], (event) => this.client.send(event))
      : undefined;
    const reply = await execute(typed, context).finally(() => progress?.end());
    if (reply === "exit") {
      await this.host.close();
      then(() => this.client.send(new TerminatedEvent()));
      return "";
    }
    if (typed.command.changesValues) then(() => this.host.invalidateValues());
    if (!isMove(reply)) return joined(reply);
    this.inspection.clear();
    then(() => this.start(reply));
    return "";
  }

  /** No request asked for this motion in so many words, so the editor has to be told of it. */
  private start(move: Move): void {
    this.client.send(new ContinuedEvent(1, true));
    this.host.debuggee().move(async () => {
      const { stop, lines } = await perform(move);
      this.show(lines);
      return stop;
    });
  }

  private show(lines: readonly Line[]): void {
    if (lines.length > 0) this.client.send(new OutputEvent(`${joined(lines)}\n`, "console"));
  }
}

function joined(lines: readonly Line[]): string {
  return lines.map((line) => printable(textOf(line))).join("\n");
}
