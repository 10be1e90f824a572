import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, it } from "vitest";
import { EmbeddedBackend } from "../../../src/engine/backends/embedded/backend.js";
import { prepareJob } from "../../../src/engine/backends/embedded/job.js";
import { runToEnd } from "../../../src/engine/debuggee/run-to-end.js";
import { evaluateText } from "../../../src/engine/inspect/expression/evaluate.js";
import { Scope } from "../../../src/engine/inspect/scope.js";
import { loadModel } from "../../../src/engine/formats/load-model.js";
import type { Model } from "../../../src/engine/formats/model.js";
import { decodeNpz } from "../../../src/engine/formats/npz.js";
import { addGradients } from "../../../src/engine/gradients/add-gradients.js";
import { RULES } from "../../../src/engine/gradients/rules/index.js";
import type { Tensor } from "../../../src/engine/tensor/tensor.js";
import { difference } from "../../support/compare.js";
import { tensorFlowPython } from "../../support/real.js";
import { ROOT } from "../../support/run.js";

// Another seed tries other values and graphs: TENSORSTEP_FUZZ_SEED=7
const SEED = process.env.TENSORSTEP_FUZZ_SEED ?? "0";

describe.skipIf(!tensorFlowPython())("gradients agree with tf.gradients", { timeout: 60_000 }, () => {
  let model: Model;
  let cases: { y: string; xs: string[] }[];
  let expected: Map<string, Tensor>;

  beforeAll(async () => {
    const folder = mkdtempSync(join(tmpdir(), "tensorstep-"));
    await promisify(execFile)(tensorFlowPython(), ["-m", "scripts.fixtures.gradients", folder, "--seed", SEED], {
      cwd: ROOT,
    });
    model = await loadModel(join(folder, "graph.pb"), {});
    cases = JSON.parse(readFileSync(join(folder, "cases.json"), "utf8"));
    expected = decodeNpz(readFileSync(join(folder, "expected.npz")), "expected.npz");
    return () => rmSync(folder, { recursive: true, force: true });
  }, 120_000);

  async function run(which: Model, fetches: string[]) {
    const job = await prepareJob(which, { fetches, init: ["init"] });
    const backend = await EmbeddedBackend.open(job, { program() {}, notice() {} });
    const { lastRun, failure } = await runToEnd(backend);
    expect(failure && `${failure.node.name}: ${failure.failure}`).toBeUndefined();
    return new Scope(backend, lastRun!);
  }

  function mistakes(found: [x: string, gradient: Tensor | undefined][]) {
    const mistake = (ours?: Tensor, right?: Tensor) =>
      ours && right ? difference(ours, right) : ours !== right && `only ${ours ? "we have" : "TensorFlow has"} one`;
    return Object.fromEntries(found.map(([x, ours]) => [x, mistake(ours, expected.get(x))]).filter(([, text]) => text));
  }

  it("for every op that has a rule", () => {
    const used = new Set(model.graph.nodes.map(({ op }) => op));
    // TensorFlow has no gradients for fused ops, so gradients.test.ts holds them to their unfused forms.
    expect([...RULES.keys()].filter((op) => !used.has(op) && !/^_?Fused(?!Batch)|^Prelu$/.test(op))).toEqual([]);
  });

  it("as nodes added to the graph", async () => {
    const chosen = cases.filter(({ y }) => !y.startsWith("loop_"));
    const xs = chosen.flatMap((each) => each.xs);
    const ys = chosen.map(({ y }) => y);
    const { graph, gradients } = addGradients(model.graph, ys, xs);
    const scope = await run({ ...model, graph }, [...new Set(gradients.filter((name) => name !== undefined))]);
    const fetched = new Map((await scope.outputs()).map(({ name, value }) => [name, value as Tensor]));
    expect(mistakes(xs.map((x, index) => [x, fetched.get(gradients[index]!)]))).toEqual({});
  });

  it("as grad() at a stop, in loops too", async () => {
    const found: [string, Tensor | undefined][] = [];
    for (const { y, xs } of cases) {
      const scope = await run(model, [y]);
      for (const x of xs) {
        const reading = await evaluateText(`grad(\`${y}\`, \`${x}\`)`, scope).catch((error) => {
          if (!/does not depend on it/.test(error.message)) throw error;
        });
        found.push([x, reading?.value as Tensor | undefined]);
      }
    }
    expect(found.length).toBeGreaterThan(500);
    expect(mistakes(found)).toEqual({});
  });
});
