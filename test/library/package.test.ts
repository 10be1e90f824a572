import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import * as library from "../../src/library/index.js";
import { ROOT } from "../support/run.js";

const PAGE = ["library.md", "gradients.md"].map((name) => readFileSync(join(ROOT, "docs", name), "utf8")).join("\n");
/** Each `js` block, with the `text` block that shows what it prints. */
const EXAMPLES = [...PAGE.matchAll(/```js\n(.*?)```(?:\n\n```text\n(.*?)```)?/gs)].map(([, code, prints], index) => ({
  file: `example-${index + 1}.mjs`,
  code,
  prints,
}));

const TYPED = `
  import { Session, type Tensor } from "tensorstep";
  const session = await Session.open("model");
  const results = await session.run({ loss: "loss", rest: ["a", "^train"] }, { x: new Float32Array(2), y: [[1n]] });
  export const typed: [Tensor, Tensor, undefined] = [results.loss, ...results.rest];
  // @ts-expect-error
  results.other;
`;

describe("the package, in a project that has nothing else installed", () => {
  const cwd = mkdtempSync(join(tmpdir(), "tensorstep-user-"));
  const run = (args: string[], options = {}) =>
    spawnSync(process.execPath, args, { cwd, encoding: "utf8", ...options });
  beforeAll(() => {
    const installed = join(cwd, "node_modules", "tensorstep");
    mkdirSync(installed, { recursive: true });
    copyFileSync(join(ROOT, "package.json"), join(installed, "package.json"));
    symlinkSync(join(ROOT, "dist"), join(installed, "dist"));
    symlinkSync(join(ROOT, "examples"), join(cwd, "examples"));
    for (const { file, code } of EXAMPLES) writeFileSync(join(cwd, file), code);
  });
  afterAll(() => rmSync(cwd, { recursive: true }));

  // In order, since an example may read what an earlier one wrote.
  it.each(EXAMPLES)("runs $file of its manual", ({ file, prints }) => {
    const { status, stdout, stderr } = run(["--preserve-symlinks", file]);
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    if (prints !== undefined) expect(stdout).toBe(prints);
  });

  it("has declarations that compile strictly, with the examples", () => {
    expect(run(["scripts/build-types.js"], { cwd: ROOT })).toMatchObject({ status: 0, stderr: "" });
    writeFileSync(join(cwd, "typed.mts"), TYPED);
    const flags = "--strict --noEmit --checkJs --preserveSymlinks --module nodenext --target es2022".split(" ");
    const files = ["typed.mts", ...EXAMPLES.map(({ file }) => file)];
    expect(run([join(ROOT, "node_modules/typescript/bin/tsc"), ...flags, ...files])).toMatchObject({
      stdout: "",
      status: 0,
    });
  }, 180_000);

  it("names every export in its manual", () => {
    expect(Object.keys(library).filter((name) => !new RegExp(`\\b${name}\\b`).test(PAGE))).toEqual([]);
  });
});
