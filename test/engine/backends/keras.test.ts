import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { strToU8, unzipSync, zipSync } from "fflate";
import { describe, expect, it } from "vitest";
import { loadRunnable } from "../../../src/engine/backends/embedded/runnable.js";
import { Comparison } from "../../../src/engine/compare/comparison.js";
import { openSides } from "../../../src/engine/compare/sides.js";
import type { LaunchConfiguration } from "../../../src/engine/debuggee/launch.js";
import { looksLikeKeras } from "../../../src/engine/formats/keras/looks-like.js";
import { loadModel } from "../../../src/engine/formats/load-model.js";
import { decodeNpz } from "../../../src/engine/formats/npz.js";
import { UserError } from "../../../src/engine/support/errors.js";
import { formatElements } from "../../../src/engine/tensor/format.js";
import { difference } from "../../support/compare.js";
import { scratchFile, scratchFolder } from "../../support/graphs.js";
import { tensorFlowPython } from "../../support/real.js";
import { ROOT, runProgram, tensorstep } from "../../support/run.js";
import { refusal } from "../formats/support.js";

const cwd = join(ROOT, "test", "fixtures", "keras-files");
const python = tensorFlowPython();
const bytesOf = (name: string) => readFileSync(join(cwd, name));
const weightsOf = async (path: string) => (await loadModel(path)).contents!.readWeights();

describe("with no Python", () => {
  it("a Keras file shows its layers as a graph, under the names that they run by", async () => {
    const { graph, signatures } = await loadModel(join(cwd, "varied.keras"));
    const { op, inputs } = graph.node("shared/call_2")!;
    expect([op, inputs]).toEqual(["keras.Dense", [{ node: "memory", slot: 0 }]]);
    expect(signatures.get("serving_default")!.inputs.get("text")).toMatchObject({ dtype: "string", shape: [2, 1] });
  });

  it.each([
    ["legacy.h5", "both/forward_lstm/lstm_cell/recurrent_kernel"],
    ["tfjs", "conv/bias"],
    ["varied.keras", "tower/batch_normalization/moving_variance"],
  ])("%s names its weights", async (file, name) => {
    expect([...(await weightsOf(join(cwd, file))).keys()]).toContain(name);
  });

  it("the editor can tell which programs need Python", () => {
    const programs = ["varied.keras", "legacy.h5", "tfjs", "spoiled.weights.h5", "checkpoint", "../models/tfjs-fused"];
    expect(programs.filter((name) => looksLikeKeras(join(cwd, name)))).toEqual(programs.slice(0, 3));
  });

  it("16-bit weights have their values, also in an unzipped model", async () => {
    const folder = scratchFolder();
    for (const [name, bytes] of Object.entries(unzipSync(bytesOf("spoiled.keras"))))
      writeFileSync(join(folder, name), bytes);
    const weights = await weightsOf(folder);
    const kernels = ["first/kernel", "last/kernel"].map((name) => weights.get(name)!);
    expect(kernels.map((kernel) => `${kernel.dtype} ${formatElements(kernel)}`)).toEqual([
      "float16 [[0.5, -2], [3, 4]]",
      "bfloat16 [[0.5, -2], [3, 4]]",
    ]);
  });

  it.each([["spoiled.keras", "--python", "absent"], ["spoiled.weights.h5"], ["checkpoint"]])(
    "`find` names the weight with NaN in %s",
    (...args) => {
      const { status, stdout } = tensorstep(["find", ...args], { cwd });
      expect([status, stdout]).toEqual([1, expect.stringContaining("middle/kernel[1,0] is NaN")]);
    },
  );

  it("healthy weights get no verdict, and cannot be run", async () => {
    expect(tensorstep(["find", "legacy.h5", "--python", "absent"], { cwd }).stdout).toContain("No verdict");
    expect(await refusal(() => runProgram({ program: "legacy.h5", python: "absent", cwd }))).toContain('set "python"');
  });

  it("`info` works from dist/ alone", () => {
    const folder = scratchFolder();
    cpSync(join(ROOT, "dist"), join(folder, "dist"), {
      recursive: true,
      filter: (path) => !/webview|python/.test(path.slice(ROOT.length)),
    });
    writeFileSync(join(folder, "package.json"), '{"type": "module"}');
    const run = (...args: string[]) =>
      execFileSync(process.execPath, [join(folder, "dist", "cli.js"), ...args], {
        cwd,
        encoding: "utf8",
        stdio: "pipe",
      });
    expect(run("info", "spoiled.keras")).toMatch(
      /middle {2}Dense[^]*Inf or NaN\n {2}middle\/kernel {2}float32\[2,2\] {2}1 NaN/,
    );
    expect(run("run", "../data/feeds/graph.pb", "--feed", "jpeg=../data/feeds/photo.jpg", "--fetch", "jpeg")).toContain(
      "uint8[1,9,14,3]",
    );
  });

  it.each(["spoiled.keras", "legacy.h5", "spoiled.weights.h5"])(
    "a cut or damaged %s gets a clear error",
    async (name) => {
      const bytes = bytesOf(name);
      for (const length of [60, bytes.length >> 1, bytes.length - 30])
        expect(await refusal(() => weightsOf(scratchFile(name, bytes.subarray(0, length))))).toContain(
          "damaged or cut short",
        );
      await fc.assert(
        fc.asyncProperty(fc.nat(2000), fc.nat(255), async (at, byte) => {
          const result = await weightsOf(scratchFile(name, bytes.with(at, byte))).catch((error) => error);
          expect(result instanceof UserError || result instanceof Map, String(result)).toBe(true);
        }),
        { seed: 1, numRuns: 15 },
      );
      expect((await weightsOf(join(cwd, name))).size).toBeGreaterThan(0);
    },
  );
});

describe.skipIf(!python)("through Python", { timeout: 180_000 }, () => {
  async function expectAnswers(name: string, config: LaunchConfiguration) {
    const answers = decodeNpz(bytesOf(`${name}-answers.npz`), name);
    const { fetched, failure } = await runProgram({ ...config, python, cwd, feeds: `${name}-feeds.npz` });
    expect(failure?.failure).toBeUndefined();
    expect([...fetched.keys()].sort()).toEqual([...answers.keys()].sort());
    expect([...answers].flatMap(([key, right]) => difference(fetched.get(key)!, right) ?? [])).toEqual([]);
  }

  it("a Keras 3 model gives Keras's answers, by layer name", () =>
    expectAnswers("varied", {
      program: "varied.keras",
      imports: [join(ROOT, "scripts/fixtures/keras_layers.py")],
      runs: 2,
    }));

  it("a TF.js layers model of Keras 2 does too", () => expectAnswers("legacy", { program: "tfjs" }));

  it("a comparison gives its checkpoint to a file that has only the layers", async () => {
    const program = scratchFile("layers.json", unzipSync(bytesOf("spoiled.keras"))["config.json"]);
    const config = { program, checkpoint: "spoiled.weights.h5", python, cwd };
    const sides = await openSides(config, "spoiled.keras", { program() {}, notice() {} });
    const tally = await new Comparison(sides, {}).compareAll();
    expect(tally.summary()).toMatch(/^No difference in/);
  });

  /** The spoiled model with one more layer. */
  function withLayer(layer: object) {
    const parts = unzipSync(bytesOf("spoiled.keras"));
    const config = JSON.parse(Buffer.from(parts["config.json"]).toString());
    config.config.layers.push(layer);
    return scratchFile("model.keras", zipSync({ ...parts, "config.json": strToU8(JSON.stringify(config)) }));
  }

  it.each([
    ['the Lambda layer "code"', () => join(cwd, "lambda.h5")],
    ["calls tf.io.write_file", () => withLayer({ class_name: "TFOpLambda", config: { function: "io.write_file" } })],
    ["reads the file words.txt", () => withLayer({ class_name: "StringLookup", config: { vocabulary: "words.txt" } })],
  ])("a file with %s needs trust", async (part, file) => {
    const message = await refusal(() => loadRunnable(file(), { python }));
    expect([message.includes(part), message.includes("--trust")]).toEqual([true, true]);
  });

  it("a module that the file names is not imported without trust", async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "named.py"), "open(__file__ + '.imported', 'w')\n");
    const file = withLayer({ module: "named", class_name: "Custom", config: {}, registered_name: "Custom" });
    const message = await refusal(() => loadRunnable(file, { python, env: { PYTHONPATH: folder } }));
    expect(message).toMatch(/uses Custom of the module named.*--import.*--trust/);
    expect(existsSync(join(folder, "named.py.imported"))).toBe(false);
  });
});
