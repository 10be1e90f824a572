import { spawnSync } from "node:child_process";
import { CLI } from "./run.js";

/** Runs the built command line under the shell's `ulimit`, such as `{ t: 10 }` for ten seconds of processor time. */
export function tensorstepCapped(limits: Record<string, number>, args: string[], { nodeFlags = [], ...options } = {}) {
  const caps = Object.entries({ c: 0, ...limits }).map(([flag, value]) => `ulimit -${flag} ${value} && `);
  const line = [`${caps.join("")}exec "$@"`, "sh", process.execPath, ...nodeFlags, CLI, ...args];
  const env = { ...process.env, FORCE_COLOR: "0" };
  const { status, signal, stdout, stderr } = spawnSync("sh", ["-c", ...line], { ...options, env, encoding: "utf8" });
  return { status, signal, stdout, stderr };
}
