#!/usr/bin/env node
// Starts the `tensorstep` command. Compiling it takes longer than a small job does, so the build stores its bytecode.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { Script } from "node:vm";

const bundle = new URL("chunks/cli.cjs", import.meta.url);

/** Bytecode serves only the engine that made it. */
export const bytecodeFile = new URL(`cli-${process.platform}-${process.arch}-${process.versions.v8}.bytecode`, bundle);

export const script = new Script(readFileSync(bundle, "utf8"), {
  filename: fileURLToPath(bundle),
  cachedData: existsSync(bytecodeFile) ? readFileSync(bytecodeFile) : undefined,
});

script.runInThisContext()(createRequire(bundle), bundle.href);
