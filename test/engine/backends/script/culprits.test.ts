import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, it } from "vitest";
import { tensorFlow1Python, tensorFlowPython } from "../../../support/real.js";
import { allStops, launch, markedStops, script } from "./support.js";

const scratch = mkdtempSync(join(tmpdir(), "tensorstep-live-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** Texts, cut into their fractions and what stands between those. */
const partsOf = (texts: string[]) =>
  texts.flatMap((text) => text.split(/(\d+\.\d+)/).map((part, index) => (index % 2 ? Number(part) : part)));

/** Checks that the script stops where its comments say, and that each stop's capsule stops there too, with no Python. */
async function stopsOf(name: string, python: string, expectedNotices = /still hold NaN|exit status 1/) {
  const capsules = mkdtempSync(join(scratch, "capsules-"));
  const session = await allStops({ program: script(name), python }, capsules);
  expect(session.stops.map(({ place }) => place)).toEqual(markedStops(name));
  expect(session.notices.filter((text) => !expectedNotices.test(text))).toEqual([]);
  for (const [index, { place, outputs, reason }] of session.stops.entries()) {
    const { stops } = await allStops({ program: join(capsules, String(index)) });
    // What a capsule cannot compute again, it is fed.
    const expected = place.replace("IteratorGetNext", "Placeholder");
    expect(stops[0]).toMatchObject({ place: expected, reason });
    // It has a node for each tensor of a batch.
    const shown = (expected === place ? outputs : outputs.filter((text) => text.includes("NaN"))).slice(0, 1);
    // The capsule has other kernels, which may round the last digit of a float32 otherwise.
    const close = partsOf(shown).map((it) => (typeof it === "number" ? expect.closeTo(it, 5) : it));
    expect(partsOf(stops[0].outputs)).toEqual(close);
  }
  const at = (op: string, nth = 0) => session.stops.filter(({ place }) => place.startsWith(`${op}:`))[nth];
  return { ...session, at, capsules };
}

describe.skipIf(!tensorFlowPython())("scripts under TensorFlow 2", { timeout: 120_000 }, () => {
  const python = tensorFlowPython();

  it("finds the culprit in each kind of traced and eager code", async () => {
    const { at, exitCode, stderr, capsules } = await stopsOf("functions.py", python);
    expect(at("SqrtGrad")).toMatchObject({
      run: 2,
      inputs: ["0", "1"],
      outputs: ["Inf"],
      variables: { weights: "float32[2] [1, 2]" },
      notes: expect.stringContaining("gradient of Sqrt"),
    });
    expect(at("SqrtGrad").why).toMatch(/^This step writes \S+ to weights\[\d\]\. .*In the gradient of tf\.sqrt/);
    expect(at("Log").iteration).toBe(3);
    expect(at("Rsqrt").iteration).toBe(1);
    // Row 4 was 0.5 and row 7 was 1 before this step. Only the right old rows make both exactly 0.
    expect(at("Reciprocal").outputs).toEqual(["float32[2,2] [[Inf, Inf], [Inf, Inf]]"]);
    expect(at("Placeholder").notes).toContain("input data");
    expect(at("Acos").why).toMatch(/tf.math.acos\(doubled\)\[0\] is NaN.* doubled\[0\] is 2, from 1 × 2/);
    // Two steps have halved m, taken v from 1 to 7, and taken 1 and 3/14 from w.
    expect(at("Expm1").variables).toMatchObject({
      m: "float32[200,100] min 0.25, max 0.25",
      v: "float32[200,100] min 7, max 7",
      w: "float32[200,100] min -0.2143, max -0.2143",
    });
    expect(at("AddV2")).toMatchObject({
      variables: { calls: "1" },
      reason: "op_error",
      failure: "Incompatible shapes: [3] vs. [2]",
      inputs: ["float32[3] [1, 1, 1]", "float32[2] [1, 1]"],
    });
    expect(exitCode).toBe(1);
    expect(stderr.match(/printed once/g)).toHaveLength(1);
    expect(stderr).toContain("InvalidArgumentError");
    expect(stderr).not.toContain("_observed_");

    const manifest = join(capsules, "0", "capsule.json");
    writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, "utf8")), version: 99 }));
    await expect(launch({ program: manifest })).rejects.toThrow(/version 99. Update TensorStep/);
    writeFileSync(manifest, "{");
    await expect(launch({ program: manifest })).rejects.toThrow(/capsule.json is damaged/);
  });

  it("finds the culprit in Keras's fit, evaluate and predict", async () => {
    const { at } = await stopsOf("keras_models.py", python, /still hold NaN|exit status 1|differs.* in loss\/total/);
    expect(at("RealDiv")).toMatchObject({ thread: "replica 1", notes: "This is Keras fit, epoch 0, batch 3." });
    expect(at("Log").notes).toContain("epoch 0, batch 2 to 3.");
    // Keras's running mean of the loss is bad too, and its ops have no names that a user knows.
    expect(at("Log").why).toMatch(/^In iteration 1, the loss is Inf\. It came through tf\.square\(y_pred - /);
    expect(at("Sqrt").why).toMatch(/^This step writes NaN to loss\/total\w*\. .*y_pred \* tf\.sqrt\(y_true\)/);
    expect(Object.values(at("Log").variables).join()).not.toMatch(/NaN|Inf/);
    expect(at("IteratorGetNext").notes).toMatch(
      /^It came from the input data. This is Keras evaluate, batch 2. .* fused/,
    );
    expect(at("IteratorGetNext")).toMatchObject({
      headline: expect.stringMatching(/^the batch's inputs \(IteratorGetNext\) came with NaN in 1 of 24 elements/),
      frame: "the batch (IteratorGetNext)",
      why: expect.stringContaining("The batch's inputs[2,1] is NaN"),
    });
    expect(at("IteratorGetNext", 1).headline).toMatch(/^the batch's labels \(IteratorGetNext\) came with NaN/);
    expect(at("IteratorGetNext", 2).headline).toMatch(/^the batch's class weights /);
    expect(at("Square").why).toContain("the loss mean_squared_error");
    expect(at("Exp").notes).toMatch(/layer grow \(Activation\), made at keras_models.py:\d+/);
    expect(at("GatherV2").inputs[1]).toBe("int32[8] [1, 1, 1, 1, 99, 1, 1, 1]");
  });

  it("is silent on masks, unused branches, loss scaling and caught errors, and changes no bit", async () => {
    const [program, env] = [script("healthy.py"), { GREETING: "hello" }];
    const plain = new Promise((resolve) =>
      execFile(python, [program, "3"], { env: { ...process.env, ...env } }, (_, stdout) => resolve(stdout)),
    );
    const { stops, stdout, notices, exitCode } = await allStops({ program, python, args: ["3"], env });
    expect(stops).toEqual([]);
    expect(notices).toEqual(["The script ended with exit status 3."]);
    expect(exitCode).toBe(3);
    expect(stdout).toMatch(/^\w{64} hello __main__\n$/);
    expect(stdout).toBe(await plain);
  });
});

for (const [version, python] of Object.entries({ 1: tensorFlow1Python(), 2: tensorFlowPython() })) {
  it.skipIf(!python)(
    `finds the culprit in Session code under TensorFlow ${version}`,
    { timeout: 120_000 },
    async () => {
      const { at } = await stopsOf("sessions.py", python);
      expect(at("Log")).toMatchObject({
        run: 5,
        variables: { w: expect.stringMatching(/^float32\[2\] \[0\.(9|9000\d+|8999\d+), 1\.(9|9000\d+|8999\d+)\]$/) },
      });
      expect(at("SqrtGrad").notes).toContain("gradient of map/while/cond/Sqrt");
      expect(at("Rsqrt").notes).toBe(version === "1" ? "This is Keras fit, epoch 0, batch 2." : "");
      expect(at("Mul").failure).toBe("Incompatible shapes: [3] vs. [2]");
    },
  );
}
