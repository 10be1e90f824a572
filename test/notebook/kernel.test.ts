import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { startPython } from "../support/python.js";
import { tensorFlowPython } from "../support/real.js";
import { ROOT } from "../support/run.js";

const BUILD = `model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, bias_initializer=keras.initializers.Constant(5))])
model.compile("sgd", root_error, jit_compile=False)`;

// The tests share one kernel, as a notebook's cells do, since it takes long to start.
describe.skipIf(!tensorFlowPython())("the wheel, in a new environment", { timeout: 240_000 }, () => {
  const home = mkdtempSync(join(tmpdir(), "tensorstep-wheel-"));
  const python = join(home, "env", process.platform === "win32" ? "Scripts/python.exe" : "bin/python");
  let kernel: ReturnType<typeof startPython>;

  async function cell(code: string) {
    kernel.send(code);
    const { printed, reports, error } = await kernel.receive();
    const shown = (type: string): string => reports.map((report: Record<string, string>) => report[type]).join("\n");
    return { printed, error, text: shown("text/plain"), html: shown("text/html") };
  }

  beforeAll(async () => {
    const wheel = execFileSync(process.execPath, ["scripts/build-wheel.js", home], { cwd: ROOT, encoding: "utf8" });
    // It borrows TensorFlow and ipykernel, and has nothing of the checkout.
    execFileSync(tensorFlowPython(), ["-m", "venv", "--system-site-packages", "--without-pip", join(home, "env")]);
    execFileSync(python, ["-m", "pip", "install", "--no-index", "--no-compile", "--quiet", wheel.trim()]);
    for (const name of ["JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]) vi.stubEnv(name, join(home, name));
    execFileSync(python, ["-m", "ipykernel", "install", "--user"], { stdio: "ignore" });
    kernel = startPython(python, join(import.meta.dirname, "kernel_client.py"), [home]);
    await cell(
      "import keras, numpy as np, tensorflow as tf\nx = np.linspace(0, 1, 96, dtype='float32').reshape(32, 3)",
    );
    await cell("def root_error(wanted, predicted):\n    return tf.square(tf.sqrt(predicted) - wanted)");
    expect(await cell(`${BUILD}\nmodel.fit(x, x[:, :1], verbose=0)`)).toMatchObject({ error: null });
    expect(await cell("%load_ext tensorstep")).toMatchObject({ error: null, text: "" });
  }, 240_000);
  afterAll(async () => {
    await kernel?.end();
    vi.unstubAllEnvs();
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  });

  it("has the one version, and says how to get Node.js where there is none", () => {
    const run = (env: NodeJS.ProcessEnv) =>
      spawnSync(python, ["-m", "tensorstep", "--version"], { cwd: home, env, encoding: "utf8" });
    expect(run(process.env).stdout.trim()).toBe(manifest.version);
    const { status, stderr } = run({ ...process.env, PATH: home });
    expect([status, stderr]).toEqual([
      2,
      expect.stringMatching(/^error: TensorStep needs Node.js 20.*conda install.*\n$/),
    ]);
  });

  it("interrupts a cell at a NaN in a model from before it was loaded, and is silent after the fix", async () => {
    const spoiled = await cell(
      "model.layers[0].bias.assign([-5.0])\nmodel.fit(x, x[:, :1], verbose=0)\nprint('went on')",
    );
    expect(spoiled).toMatchObject({ error: "CulpritFound", printed: "" });
    expect(spoiled.text).toMatch(/^Culprit: .*made NaN[^]*In\[2\]:2[^]*Fix:/);
    // The row is asked for at the stop, so the kernel must have waited there.
    expect(spoiled.text).toMatch(/The sample is row \d+ of x /);
    expect(spoiled.html).toMatch(/^<pre[^>]*><span[^>]*>Culprit:/);

    expect((await cell("%tensorstep save crash")).printed).toContain("Saved the step");
    const found = spawnSync(python, ["-m", "tensorstep", "find", "crash", "--json"], { cwd: home, encoding: "utf8" });
    expect(JSON.parse(found.stdout).culprit).toMatchObject({ op: "Sqrt", line: 2, nan: 32 });

    await cell("def root_error(wanted, predicted):\n    return tf.square(predicted - wanted)");
    const healthy = await cell(
      `${BUILD}\nprint(np.isfinite(model.fit(x, x[:, :1], epochs=2, verbose=0).history["loss"]).all())`,
    );
    expect(healthy).toEqual({ error: null, printed: "True\n", text: "", html: "" });
  });

  it("lets a cell that only shows a NaN finish, keeps its code as text, and can be turned off", async () => {
    const code =
      "\n\nvalues = {'<b>': tf.constant([-1.0])}\nprint(tf.math.log(values['<b>']).numpy())\nprint('went on')";
    const shown = await cell(code);
    expect(shown).toMatchObject({ error: null, printed: "[nan]\nwent on\n" });
    expect(shown.text).toMatch(/^Culprit: .*<b>[^]*In\[\d+\]:4/);
    expect(shown.html).not.toContain("<b>");

    await cell("%tensorstep off");
    expect((await cell(code)).text).toBe("");
    await cell("%tensorstep on");
    expect((await cell(code)).text).toMatch(/^Culprit:/);
    await cell("%tensorstep ignore op:Log");
    expect((await cell(code)).text).toBe("");
    expect(await cell("1 / 0")).toMatchObject({ error: "ZeroDivisionError", text: "" });
  });

  it("interrupts an eager loop each time that it spoils a variable", async () => {
    const code = `for _ in range(50):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.sqrt(w))
    w.assign_sub(0.5 * tape.gradient(loss, w))`;
    await cell("w = tf.Variable([1.0, 2.0])");
    for (let time = 0; time < 2; time++) {
      const { error, text } = await cell(`w.assign([1.0, 2.0])\n${code}`);
      expect([error, text]).toEqual(["CulpritFound", expect.stringMatching(/^Culprit: tf.sqrt\(w\).*\n.*:4\n/m)]);
    }
    expect((await cell(code)).text).toContain("still hold NaN");
  });

  it("reports on its child processes, and names one that it cannot follow", async () => {
    const child = "import tensorflow as tf\ntf.Variable([1.0]).assign(tf.math.rsqrt([-1.0]))\nprint('went on')\n";
    writeFileSync(join(home, "child.py"), child);
    const spoiled = await cell("import sys\n!{sys.executable} child.py");
    expect(spoiled).toMatchObject({ error: null, printed: expect.stringContaining("went on") });
    expect(spoiled.text).toMatch(/^Culprit: tf.math.rsqrt[^]*child\.py:2[^]*in the child process child\.py/);
    const isolated = await cell("!{sys.executable} -I -c pass");
    expect(isolated.text).toMatch(/-I -c pass" was not observed, because Python's -I keeps the debugger out/);
    expect((await cell("!{sys.executable} -c pass")).text).toBe("");
  });

  it("shows a suspect under the cell, and lets it train", async () => {
    const { error, text } = await cell(`%%time
flat = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, activation="softmax")])
flat.compile("sgd", "mse", jit_compile=False)
flat.fit(x, x[:, :1], epochs=3, batch_size=8, verbose=0)`);
    expect([error, text]).toEqual([null, expect.stringMatching(/Suspect at In\[\d+\]:2 \(softmax-of-one\)/)]);
  });
});
