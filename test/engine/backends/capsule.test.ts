import { join } from "node:path";
import { expect, it } from "vitest";
import { ROOT, tensorstep } from "../../support/run.js";
import { debugByLine } from "./script/line-session.js";

/** TensorStep 0.1.0 saved it, with `find step.py --capsule`. */
const FORMAT_1 = join(ROOT, "test", "fixtures", "capsule-1");

it("opens a capsule of format 1, and goes through it by line", async () => {
  const s = await debugByLine({ program: FORMAT_1 }, join(FORMAT_1, "sources", "step.py"));
  await s.continueTo("late = x");
  expect(await s.values("out")).toEqual(["float32[2] [12, 6]"]);
  expect(await s.steps("into")).toEqual(["shifted = x - 2.0"]);
  expect(s.stack().slice(0, 2)).toEqual(["spread: shifted = x - 2.0", "step: early = spread(x)"]);
  expect(await s.values("w")).toEqual(["float32[2] [1, 2]"]);
  expect((await s.continueToCulprit()).sentence).toMatch(/^Log \(Log\) made -Inf in 1 of 2 elements/);
  s.controller.setFilters([]);
  expect(await s.steps("out", "back")).toEqual(["early = spread(x)", "late = x * 3.0"]);
});

it("says what a capsule holds, and how to open it", () => {
  const { status, stdout } = tensorstep(["info", FORMAT_1]);
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(/^capsule with \d+ nodes: run \d+ of a script[^]*step\.py/),
  ]);
  expect(stdout).toContain(`tensorstep find ${FORMAT_1}`);
  const info = JSON.parse(tensorstep(["info", join(FORMAT_1, "capsule.json"), "--json"]).stdout);
  expect(info).toMatchObject({ format: "capsule", version: 1, sources: ["step.py"], unsupportedOps: [] });
});
