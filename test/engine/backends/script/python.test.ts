import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { tensorFlow1Python, tensorFlowPython } from "../../../support/real.js";
import { debugByLine, type LineSession } from "./line-session.js";
import { script } from "./support.js";

const scratch = mkdtempSync(join(tmpdir(), "tensorstep-lines-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

// The tests go through one run of the script, in order.
describe.skipIf(!tensorFlowPython())("a script by its own names and lines", { timeout: 120_000 }, () => {
  let s: LineSession;
  const goOn = join(scratch, "go on");
  beforeAll(async () => {
    s = await debugByLine({ program: script("lines.py"), python: tensorFlowPython(), env: { GO_ON: goOn } });
  });
  afterAll(() => s?.close());

  it("stops on a line that makes no op, with its Python values", async () => {
    await s.continueTo('print("turn"', { condition: "turn == 1" });
    expect(await s.locals()).toMatchObject({ turn: "1", settings: "dict of 3", table: "int64[3,2] min 0, max 5" });
    expect(await s.values('settings["title"]', 'settings["sizes"][-1]', "table[2, 1] + turn", "len(settings)")).toEqual(
      ["'demo'", "3", "6", "3"],
    );
    expect(await s.values("scale", 'settings["missing"]')).toEqual([
      "(not assigned yet)",
      "(there is no item 'missing')",
    ]);
    // The rows are labelled 1 and 0, in that order.
    const ages = ["people.age[1]", "people.age.loc[1]", "people.age.iloc[1]", "people.age.to_numpy()[1]"];
    expect(await s.values(...ages, 'max(people["age"].values)')).toEqual(["31", "31", "47", "47", "47"]);
    expect(await s.values("people.age[-1]", "len(people.age)")).toEqual(["(there is no item -1)", "2"]);
    for (const unlabelled of ["(people.age * 2)[0]", "people.age[:1]", "people.age.std()"])
      await expect(s.values(unlabelled)).rejects.toThrow("it is a Series, and no tensor. Add .values");
    await expect(s.values("$out")).rejects.toThrow("This line made no op");
    expect(() => s.controller.checkPast()).toThrow("Python itself cannot go back");
    expect(await s.steps("over", "over")).toEqual(["for turn in range(3):", 'print("turn", turn)']);
  });

  it("steps through a tf.function in Python's order, with each name as it was", async () => {
    await s.continueTo("parts = []", { condition: "step == 1" });
    expect(s.stack()).toEqual(["traced: parts = []", expect.stringMatching(/^<module>: result = traced/)]);
    expect(await s.values("x", "out", "len(parts)")).toEqual(["10", "(not assigned yet)", "0"]);
    await s.continueTo("parts.append");
    expect(await s.values("count", "len(parts)", "parts[0]")).toEqual(["0", "1", "10"]);
    await s.continueTo("unused =");
    expect(await s.values("parts[1]", "unused")).toEqual(["11", "(float32[], which this run does not need)"]);

    expect(await s.steps("into")).toEqual(["y = x * scale"]);
    // The function was traced while `scale` was 2.
    expect(await s.values("x", "y", "scale")).toEqual(["3", "6", "2.0"]);
    expect(await s.steps("out", "into")).toEqual(['y = twice(batch["image"])', "y = x * scale"]);
    expect(s.stack().slice(0, 2)).toEqual(["twice: y = x * scale", "traced: y = twice(y)"]);
    expect([await s.values("x", "y"), await s.valuesIn(1, "x", "y")]).toEqual([
      ["6", "12"],
      ["10", "6"],
    ]);

    const loop = ["for i in tf.range(2):", "y = y + tf.cast(i, tf.float32)"];
    expect(await s.steps("out", "over", "over", "over", "over")).toEqual(["y = twice(y)", ...loop, ...loop]);
    expect(await s.values("i", "y", "x", "$iteration")).toEqual(["1", "13", "10", "1"]);
    expect(s.stack()).toHaveLength(2);
    expect(await s.steps("over", "over")).toEqual(["if y > 0:", "out = tf.add("]);
    expect(await s.values("out", "offset")).toEqual(["114", "101"]);
    expect(await s.steps("over")).toEqual(["offset.assign_add(1.0)"]);
    expect(await s.values("offset")).toEqual(["102"]);
    expect(await s.steps("back")).toEqual(["out = tf.add("]);
    expect(await s.values("offset")).toEqual(["101"]);

    expect((await s.steps("out"))[0]).toMatch(/^result = traced/);
    expect(await s.values("result", "offset", "step")).toEqual(["135", "102", "1"]);
  });

  it("stops in a Keras layer, a built-in one and the loss", async () => {
    await s.continueTo("q = inputs", { condition: "inputs.max() > 2" });
    expect(await s.values("$run", "q[0, 1]", "self.w[0]", "tf.reduce_sum(q)", "self.name")).toEqual([
      expect.any(String),
      "3",
      "1",
      "5",
      "'gate'",
    ]);
    expect(await s.values("model.layers[1].kernel[1]", "self.guarded")).toEqual([
      "float32[2] [0, 1]",
      "(guarded is a property, and TensorStep does not run your code)",
    ]);
    expect(await s.type("q")).toMatch(/^float32\[1,2\]/);
    await expect(s.hover("out")).rejects.toThrow('no name "out"');
    expect(await s.type("where")).toMatch(/^call +\S*lines.py:\d+\n<module> +model.fit\(/);
    expect(await s.type("history self.w")).toMatch(/gate\/w/);
    expect(await s.complete("1 + self.w")).toEqual(["w"]);

    await s.steps("over", "over");
    expect(s.stack()[0]).toMatch(/^the layer head \(Dense\): keras.layers.Dense/);
    expect(await s.values("inputs", "outputs")).toEqual(["float32[1,2] [[3, 4]]", "float32[1,2] [[3, 4]]"]);
    expect(await s.steps("over")).toEqual(["error = tf.abs(predicted - actual)"]);
    await s.saveCapsule(join(scratch, "healthy"));
  });

  it("reports the culprit in the user's words, in the middle of its line", async () => {
    const { sentence, cause, frame } = await s.continueToCulprit();
    expect(sentence).toMatch(/^error \/ actual \(RealDiv\) made \+Inf/);
    expect(cause).toMatch(/^error \/ actual divides by a 0 \w+ actual/);
    expect(frame?.span?.filter((_, index) => index % 2 === 1)).toEqual([27, 41]);
    expect(await s.values("actual", "error")).toEqual(["float32[1,2] [[1, 0]]", "float32[1,2] [[4, 6]]"]);
    expect(await s.type("why actual[0, 1]")).toMatch(/actual\[0,1\] is 0/);
  });

  it("differentiates the step, and tries a fix on copies", async () => {
    await s.steps("back");
    expect(await s.values("grad(error, predicted)", "grad(error[0, 1], model.layers[0].w)")).toEqual([
      "float32[1,2] [[1, 1]]",
      "float32[2] [0, 5]",
    ]);
    await s.type("inject_value actual[0, 0] 2");
    expect(s.seen.notices.at(-1)).toMatch(/^What-if: With this change the step still goes wrong: error \/ actual/);
    await s.type("inject_value actual[0, 1] 3");
    expect(s.seen.notices.at(-1)).toMatch(/the Inf or NaN is gone\. .*The real training is not changed/);
    expect(await s.type("actual")).toBe("float32[1,2] [[2, 3]] (changed)");
    expect(await s.steps("over")).toEqual(["return tf.reduce_mean(error / actual, axis=-1)"]);
    expect(await s.values("$out")).toEqual(["float32[1] [2]"]);

    // Further back, a changed weight takes the place of both changes.
    await s.steps("back", "back", "back", "back");
    await s.type("inject_value self.w 0");
    await s.steps("over", "over");
    expect(await s.values("inputs")).toEqual(["float32[1,2] [[5, 6]]"]);
    expect(s.seen.notices.at(-1)).toMatch(/still goes wrong/);
    s.controller.setFilters([]);
    await s.continueTo('print("real weights"');
    expect(s.seen.notices).toContainEqual(expect.stringMatching(/^The what-if ends here.*In the real step, error/));
    expect(await s.values("isnan(model.layers[0].w).any()")).toEqual(["true"]);
    expect(await s.type("inject_value scale 1")).toMatch(/the real training is never changed/);
    s.controller.setFilters(["culprit"]);
  });

  it("stops on eager lines, and keeps the names of an eager culprit", async () => {
    await s.continueTo("share = counts");
    expect(await s.values("share", "$out[1]", "has_inf_or_nan", "loss")).toEqual([
      "float32[2] [1, 2]",
      "2",
      "false",
      "(not assigned yet)",
    ]);
    expect(await s.steps("over", "over", "over")).toEqual([
      "loss = tf.reduce_sum(w * tf.math.log(share))",
      "w.assign_sub(tape.gradient(loss, w))",
      "eager_step(weights, tf.constant(row))",
    ]);

    const { sentence, cause } = await s.continueToCulprit();
    expect(sentence).toMatch(/^tf.math.log\(share\) \(Log\) made -Inf/);
    expect(cause).toMatch(/\bshare\b/);
    expect(await s.values("share", "counts", "loss")).toEqual([
      "float32[2] [1, 0]",
      "float32[2] [4, 0]",
      "(not assigned yet)",
    ]);
    expect(await s.valuesIn(1, "row[1]")).toEqual(["0.0"]);
    await s.type("inject_value share[1] 1");
    expect(s.seen.notices.at(-1)).toMatch(/the Inf or NaN is gone, as far as can be told/);
    expect(await s.values("$out")).toEqual(["float32[2] [0, 0]"]);
  });

  it("has the names of the backward pass at a culprit in an eager gradient", async () => {
    const { sentence } = await s.continueToCulprit();
    expect(sentence).toMatch(/^the gradient of tf.sqrt\(squares\)/);
    expect(s.stack()).toEqual([
      "<module>: length = tf.reduce_sum(tf.sqrt(squares))",
      "<module>: point.assign_sub(tape.gradient(length, point))",
    ]);
    expect(await s.valuesIn(1, "squares", "length", "point")).toEqual(["float32[2] [9, 0]", "3", "float32[2] [3, 0]"]);
  });

  it("stops in a generator that TensorFlow's own thread runs", async () => {
    s.controller.setFilters([]);
    await s.continueTo("yield np.ones", { condition: "size == 2" });
    expect(s.stack()).toEqual(["batches: yield np.ones(size)"]);
  });

  it("pauses in plain Python, and shows where", async () => {
    const paused = s.move("continue");
    await expect.poll(() => s.seen.stdout, { timeout: 60_000 }).toContain("loading");
    s.controller.pause();
    expect((await paused)?.reason).toBe("pause");
    expect(s.stack()).toEqual([expect.stringMatching(/^<module>: (time.sleep|while not)/)]);
    expect(await s.values("step")).toEqual(["1"]);
    writeFileSync(goOn, "");
    expect(await s.move("continue")).toBeUndefined();
    expect(s.seen.notices.filter((text) => /could not/.test(text))).toEqual([]);
  });

  it("carries the names and lines in a capsule", async () => {
    const capsule = await debugByLine({ program: join(scratch, "healthy") }, join(scratch, "healthy/sources/lines.py"));
    await capsule.continueTo("q = inputs");
    expect(await capsule.values("q", "self.w", "self.name")).toEqual([
      "float32[1,2] [[2, 3]]",
      "float32[2] [1, 1]",
      "(not saved in the capsule)",
    ]);
    expect(await capsule.steps("over", "over", "over", "back")).toEqual([
      "return q + 1.0",
      expect.stringContaining("Dense"),
      "error = tf.abs(predicted - actual)",
      expect.stringContaining("Dense"),
    ]);
  });
});

it.skipIf(!tensorFlow1Python())("has names and lines under TensorFlow 1", { timeout: 120_000 }, async () => {
  const s = await debugByLine({ program: script("session_lines.py"), python: tensorFlow1Python() });
  onTestFinished(() => s.close());
  await s.continueTo("hidden = x * w", { condition: "step == 1" });
  expect(s.stack().map((row) => row.split(":")[0])).toEqual(["layer", "<module>", "<module>"]);
  expect(await s.values("x", "w", "hidden")).toEqual(["float32[2] [0, 1]", "float32[2] [1, 2]", "float32[2] [0, 2]"]);
  expect(await s.steps("out")).toEqual(["out = layer(x)"]);
  expect(await s.values("out")).toEqual(["float32[2] [1, 3]"]);
  expect((await s.continueToCulprit()).cause).toMatch(/^tf.log\(out\) takes the logarithm of a 0 \w+ out/);
  await s.type("inject_value out[0] 1");
  expect(s.seen.notices.at(-1)).toMatch(/the Inf or NaN is gone\./);
});
