import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { expect, test } from "vitest";

test("the grammar gives the scopes that grammar.pbtxt asks for", () => {
  const tool = createRequire(import.meta.url).resolve("vscode-tmgrammar-test/dist/unit.js");
  const args = [tool, "--grammar", "syntaxes/pbtxt.tmLanguage.json", "test/language/grammar.pbtxt"];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8" });
  expect(stdout + stderr).toContain("run successfuly");
  expect(status).toBe(0);
});
