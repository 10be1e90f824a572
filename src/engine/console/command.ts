import type { Backend } from "../debuggee/backend.js";
import type { Controller } from "../control/controller.js";
import type { Stop } from "../control/stop.js";
import type { Scope } from "../inspect/scope.js";
import type { Call } from "./call.js";
import type { Settings } from "./settings.js";
import type { Option, Syntax } from "./syntax.js";

export type Style = "bold" | "dim" | "red" | "green" | "yellow";

/** One line, with no line break in it. The front end escapes control characters. */
export type Line = string | { readonly text: string; readonly style: Style };

/** What a command works on. */
export interface Context {
  readonly controller: Controller;
  readonly backend: Backend;
  /** The stop, as seen from the selected frame. */
  readonly scope: Scope;
  readonly settings: Settings;
  /** Relative paths start here. */
  readonly cwd: string;
  /** Aborts when the user pauses or cancels. */
  readonly signal: AbortSignal;
}

/** The answer of a command that moves the program. The front end starts the motion, and announces the stop. */
export interface Move {
  /** Resolves to `undefined` if the program ends first. */
  motion(): Promise<Stop | undefined>;
  /** What to show on arrival. */
  report?(stop: Stop | undefined): Promise<readonly Line[]>;
}

export type Reply = readonly Line[] | Move | "exit";

export const NODE_NAME_FILTER: Option = {
  flags: "-n --node_name_filter",
  value: "REGEX",
  help: "only nodes whose name matches",
};

export const OP_TYPE_FILTER: Option = {
  flags: "-t --op_type_filter",
  value: "REGEX",
  help: "only ops whose type matches",
};

export interface Command extends Syntax {
  readonly summary: string;
  /** An editor must read its variables again afterwards. */
  readonly changesValues?: boolean;
  /** Throws a `UserError` if it cannot be done. */
  run(call: Call, context: Context): Reply | Promise<Reply>;
}

export function textOf(line: Line): string {
  return typeof line === "string" ? line : line.text;
}

export function isMove(reply: Reply): reply is Move {
  return reply !== "exit" && "motion" in reply;
}
