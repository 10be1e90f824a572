import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { EXAMPLE } from "../../src/extension/example.js";
import { launch } from "../engine/backends/script/support.js";
import { ROOT } from "../support/run.js";

const examples = join(ROOT, "examples");

function step(id: string) {
  const { description, media } = manifest.contributes.walkthroughs[0].steps.find((it) => it.id === id)!;
  return `${description}\n${readFileSync(join(ROOT, media.markdown), "utf8")}`;
}

it("opens the graph at the node that it names, where a breakpoint stops in each run", async () => {
  const program = join(examples, EXAMPLE.graph.program);
  const lines = readFileSync(program, "utf8").split("\n");
  const line = lines.findIndex((text) => text.includes(EXAMPLE.cursor)) + 1;
  const [, name] = /opens at the node `(.+)`, the softmax/.exec(step("open"))!;
  const { controller, evaluate } = await launch({ ...EXAMPLE.graph, program, cwd: examples });
  controller.breakpoints.set("file", [{ target: { source: program, line } }]);
  for (const run of [0, 1])
    expect((await controller.resume("continue")).event).toMatchObject({ run, node: { name, op: "Softmax" } });

  controller.breakpoints.set("file", []);
  const stop = await controller.resume("continue");
  expect(stop).toMatchObject({ reason: "culprit", event: { node: { op: "Log" } } });
  const [, watched] = /expression, such as `(.+)`/.exec(step("stop"))!;
  expect(await evaluate(stop, watched)).toBe("0");
});

it("names the script that it opens, whose Keras loss divides", () => {
  expect(step("script")).toContain(`\`${EXAMPLE.script}\``);
  expect(step("script")).toContain("A Keras loss divides by zero");
  const source = readFileSync(join(examples, EXAMPLE.script), "utf8");
  const [, loss] = /model\.compile\(.*loss=(\w+)/.exec(source)!;
  expect(source).toMatch(new RegExp(`^def ${loss}\\(.*\\n(    .*\\n)*    .* / `, "m"));
});
