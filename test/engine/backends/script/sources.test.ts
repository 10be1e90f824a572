import { execFileSync } from "node:child_process";
import { beforeAll, describe, expect, it, vi } from "vitest";
import { notesAt } from "../../../../src/engine/debuggee/notes.js";
import type { OpEvent } from "../../../../src/engine/graph/events.js";
import { explainEvent } from "../../../../src/engine/why/explain.js";
import { chainLines, type Explanation } from "../../../../src/engine/why/explanation.js";
import { tensorFlowPython } from "../../../support/real.js";
import { launch, lineWith, markedStops, script } from "./support.js";

const python = tensorFlowPython();

async function explainedStops(name: string) {
  const { backend, controller, seen } = await launch({ program: script(name), python });
  const stops: (Explanation & { place: string; said: string; notes: string[] })[] = [];
  try {
    for (let stop; (stop = await controller.resume("continue"));) {
      const { node } = stop.event as OpEvent;
      const why = await explainEvent(backend, stop.event);
      const said = [...chainLines(why), why.cause, why.fix].join("\n");
      stops.push({
        ...why,
        said,
        notes: notesAt(stop.event, backend),
        place: `${node.op}:${backend.sources.locate(node)?.line}`,
      });
    }
  } finally {
    await backend.close();
  }
  expect(
    seen.notices.filter((text) => /could not examine|exit status/.test(text)),
    seen.stderr,
  ).toEqual([]);
  return stops;
}

describe.skipIf(!python)("a NaN from before the model", { timeout: 120_000 }, () => {
  let stops: Awaited<ReturnType<typeof explainedStops>>;
  beforeAll(async () => void (stops = await explainedStops("sources.py")));

  it("is blamed on its op and line, in a map function or in NumPy", () => {
    const marked = markedStops("sources.py");
    expect(stops.slice(0, marked.length).map(({ place }) => place)).toEqual(marked);
  });

  it("is followed through random augmentation, a cache and shuffles to its row", () => {
    expect(stops[0]).toMatchObject({ id: "root-of-negative", sample: { index: 13, column: 4, array: "clips" } });
  });

  it("is followed into an interleaved dataset to its file", () => {
    expect(stops[1]).toMatchObject({ id: "log-of-zero", sample: { file: expect.stringMatching(/shard2\.txt$/) } });
  });

  it("has NumPy's reason, in NumPy's terms", () => {
    expect(stops.slice(2, 6).map(({ id }) => id)).toEqual([
      "normalizing-zero",
      "zero-over-zero",
      "log-of-negative",
      "root-of-negative",
    ]);
    expect(stops[2].cause).toContain("x.std(0)[2]");
    expect([stops[3].sample, stops[4].sample]).toEqual([undefined, undefined]);
    expect(stops[3].said).toContain("spread[1] is 0");
    expect(stops[4].fix).toContain("np.log(np.maximum(");
  });

  it("has its row where NumPy scaled each sample of a batch", () => {
    expect(stops[6].sample).toEqual({ index: 17, array: "images" });
  });

  it("is followed through a line that turned its Inf into NaN, and gets no row from a chance match", () => {
    expect(stops[7].said).toContain("degrees[2] is 0");
    expect(stops[7].sample).toBeUndefined();
  });

  it("has its line and column where pandas divided with no warning", () => {
    expect(stops[8]).toMatchObject({ id: "normalizing-zero", notes: ['It is in the column "flag".'] });
  });

  it("has the file of a parsed record", () => {
    expect(stops[9].sample).toEqual({ file: expect.stringMatching(/rates\.tfrecord$/) });
  });

  it("is not put down to a warning that was cleaned up, and has its row and column in the file", () => {
    const sample = { index: 21, column: "height", array: "people", file: expect.stringMatching(/people\.csv$/) };
    expect(stops[10]).toMatchObject({ id: "bad-data", sample });
  });

  it("is shown with no row, if none can be proved", () => {
    expect(stops[11].sample).toEqual({ values: "[1.5 nan]" });
  });

  it("has its row and column where a layer took the data's mean", () => {
    const found = { id: "bad-data", sample: { index: 9, column: "floor", array: "flats" } };
    // The mean is spoiled, and then the variance.
    expect(stops.slice(12, 14)).toMatchObject([found, found]);
  });

  it("has the row of its own step in a window, and never that of the window's label", () => {
    expect(stops[14].sample).toEqual({ index: 4, label: "104", column: "change", array: "prices" });
    expect(stops[15].said).toContain("The rest of the sample is in row 8 of prices");
  });

  it("has its row in the array that holds it, though a longer one has the sample's label", () => {
    expect(stops[16].sample).toEqual({ index: 5, column: 2, array: "held_out" });
  });

  it("goes by the script's name for its part of the batch", () => {
    expect(stops.at(-1).cause).toMatch(/NaN at \[1\] in targets\.$/);
  });
});

describe.skipIf(!python)("a script's causes", { timeout: 120_000 }, () => {
  it("are found in eager code, in what it wrote and in what it loads", async () => {
    const stops = await explainedStops("causes.py");
    expect(stops.map(({ id, cause }) => [id, cause])).toEqual([
      ["where-gradient", expect.stringContaining("the NaN in the data")],
      ["log-of-softmax", expect.any(String)],
      ["division-by-zero", "1 / tf.abs(doubled) divides by a 0 from tf.abs(doubled)."],
      ["outside-domain", expect.stringContaining("is given 2 from (item * 2)")],
      ["root-of-negative", expect.stringContaining("from squashed")],
      ["lost-constant", expect.stringContaining("0.99999999 is rounded to exactly 1 in float32")],
      ["lost-constant", expect.stringContaining("-1e9 does not fit float16")],
      ["ctc-too-short", expect.stringMatching(/sample 1 .* needs 5 time steps.* gives it 4/)],
      ["bad-stored-value", expect.stringContaining("spoiled")],
      ["bad-stored-value", expect.stringContaining("spoiled.weights.h5")],
      ["bad-stored-value", expect.stringContaining("NaN at [1] in saved")],
      [undefined, undefined],
    ]);
    expect(stops[2].said).toMatch(/doubled\[1\] is 0, from 0 × 2\.\nVariable\w*\[1\] is 0, as stored/);
    expect(stops[3].place).toBe(`Acos:${lineWith("causes.py", "tf.acos")}`);
    // Both layers ran the same op for the same line, and only the second gave `squashed`.
    expect(stops[4].said.match(/\S+(?= is -0.\d+, from Tanh)/g)).toEqual([
      "squashed[0,0]",
      expect.stringMatching(/^Tanh/),
    ]);
    expect(stops.at(-1).said).toContain("unseen[1] is NaN, as stored in that variable");
    for (const { said } of stops.slice(-4)) expect(said).not.toMatch(/\bfed\b|row of the data|made from finite/);
  });
});

describe.skipIf(!python)("a healthy pipeline", { timeout: 120_000 }, () => {
  it("gives what it gives alone, and logs each element once a logpoint is set", async () => {
    const program = script("pipeline.py");
    const { backend, controller, seen } = await launch({ program, python });
    try {
      const on = (text: string, options = {}) => ({
        target: { source: program, line: lineWith("pipeline.py", text) },
        ...options,
      });
      controller.breakpoints.set("file", [on("# epoch")]);
      await controller.resume("continue");
      // The pipeline is built by now, and has been through one epoch.
      controller.breakpoints.set("file", [on("# each element", { logMessage: "{min(image)}" })]);
      expect(await controller.resume("continue")).toBeUndefined();
      expect(seen.logs.map(Number).sort((a, b) => a - b)).toEqual([0, 16, 32, 48, 64, 80]);
    } finally {
      await backend.close();
    }
    expect(seen.stdout).toBe(execFileSync(python as string, [program], { encoding: "utf8", stdio: "pipe" }));
  });
});

it.skipIf(!python)("does not fetch a whole step of large tensors to look for a row", { timeout: 120_000 }, async () => {
  const { backend, controller } = await launch({ program: script("large_chain.py"), python });
  try {
    const stop = await controller.resume("continue");
    const loads = [];
    const replayRun = backend.replayRun.bind(backend);
    backend.replayRun = () => {
      const replay = replayRun();
      return {
        next() {
          const event = replay.next();
          if (event?.status === "done" && event.node.op === "Square") loads.push(vi.spyOn(event.outputs[0], "load"));
          return event;
        },
      };
    };
    const why = await explainEvent(backend, stop.event);
    expect(why.cause).toMatch(/logarithm of a negative number/);
    expect(chainLines(why)).toContain("Which row of the data is at fault, if any, could not be proved.");
    const fetched = loads.filter(({ mock }) => mock.calls.length > 0).length;
    expect(fetched).toBeGreaterThan(0);
    expect(fetched).toBeLessThanOrEqual(5);
  } finally {
    await backend.close();
  }
});
