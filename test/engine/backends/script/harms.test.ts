import { describe, expect, it, onTestFinished } from "vitest";
import { tensorFlow210Python, tensorFlow215Python, tensorFlowPython } from "../../../support/real.js";
import { allStops, launch, lineWith, markedStops, script } from "./support.js";

const pythons = { "2.19": tensorFlowPython(), "2.15": tensorFlow215Python(), "2.10": tensorFlow210Python() };

it.skipIf(!tensorFlowPython())(
  "reads one tensor from the devices in a healthy step, and replays ops where they ran",
  async () => {
    const { stops, stdout } = await allStops({ program: script("devices.py"), python: tensorFlowPython() });
    expect([stops.map(({ place }) => place), stdout]).toEqual([markedStops("devices.py"), "1 CPU:1\n"]);
  },
);

it.skipIf(!tensorFlowPython())("replays only the calls in which a condition holds, and all of a loop", async () => {
  const source = script("conditions.py");
  const { backend, controller, seen, evaluate } = await launch({ program: source, python: tensorFlowPython() });
  onTestFinished(() => backend.close());
  const on = (text, condition) => [{ target: { source, line: lineWith("conditions.py", text) }, condition }];

  // It holds only in the second of a step's two calls.
  controller.breakpoints.set("file", on("doubled = ", "min(doubled) == -60"));
  const first = await controller.resume("continue");
  expect([first.event.run, await evaluate(first, "min(x)")]).toEqual([3, "-30"]);

  controller.breakpoints.set("file", on("total = ", "abs(out) > 170 and run != 9"));
  expect((await controller.resume("continue")).event.run).toBe(10);

  // The loop is shown in pages, each of which begins with the loop's first iterations again.
  controller.breakpoints.set("file", on("left -= ", "left == 690 or left == 400 or left == 100"));
  for (const left of ["690", "400", "100"]) {
    const stop = await controller.resume("continue");
    expect([await evaluate(stop, "left"), await evaluate(stop, "start")]).toEqual([left, "700"]);
  }
  controller.breakpoints.set("file", []);
  const culprit = await controller.resume("continue");
  expect([culprit.reason, culprit.event.node.op]).toEqual(["culprit", "Log"]);
  expect(await controller.resume("continue")).toBeUndefined();
  // The second condition needs another tensor, which the call after the change does not give yet.
  expect(seen.stdout).toBe("3\n");
});

describe.each(Object.entries(pythons))("under TensorFlow %s", { timeout: 180_000 }, (_, python) => {
  it.skipIf(!python)("stops for each kind of harm, and for nothing else", async () => {
    const { stops, notices, exitCode, stderr } = await allStops({ program: script("harms.py"), python });
    expect(
      stops.map(({ place }) => place),
      [...notices, stderr.slice(-1500)].join("\n"),
    ).toEqual(markedStops("harms.py"));
    expect(stops.filter(({ iteration }) => iteration > 100)).toMatchObject([
      { iteration: 20_000, inputs: ["-1"] },
      { iteration: 2501, inputs: [expect.stringMatching(/^-0\.5986/)] },
      { iteration: 5130, inputs: [expect.stringMatching(/^1\./), "0"] },
    ]);
    const before = (text) => stops.find(({ place }) => place === `Mul:${lineWith("harms.py", text)}`).variables;
    expect([before("total * total").total, before("rows * rows").rows]).toEqual([
      "float32[2] [1e+30, 2]",
      "float32[2] [1e+30, 3]",
    ]);
    expect(stops.find(({ variables }) => variables.large).inputs).toEqual(Array(2).fill("float32[20000] min 0, max 0"));
    expect(stops.at(-1)).toMatchObject({ reason: "op_error", failure: expect.stringMatching(/^ValueError: /) });
    expect(notices).toEqual([
      expect.stringMatching(/reaches the metric ratio\. It is at harms.py:\d+\. It does not reach the loss/),
      "The script ended with exit status 1.",
    ]);
    expect(exitCode).toBe(1);
  });
});
