import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { describe, expect } from "vitest";
import { pythonExtension, tensorFlowPython } from "../support/real.js";
import { eventually, hasWorkbench, it, type Workbench } from "./workbench.js";

describe.skipIf(!hasWorkbench() || !tensorFlowPython())("scripts in VS Code", () => {
  it.skipIf(!pythonExtension())(
    "runs a script only in a trusted workspace, with the Python extension's interpreter or one that has TensorFlow",
    async ({ newWindow }) => {
      const workbench = await newWindow({
        extension: pythonExtension(),
        settings: {
          "security.workspace.trust.enabled": true,
          "python.languageServer": "None",
          "python.experiments.enabled": false,
        },
      });
      const { page } = workbench;
      const makeEnvironment = (name: string, ...flags: string[]) =>
        execFileSync(tensorFlowPython(), ["-m", "venv", "--without-pip", "--clear", ...flags, workbench.path(name)]);
      for (const name of ["selected", "other", "configured"]) makeEnvironment(name, "--system-site-packages");
      workbench.write(".env", "SEED=7\n");
      workbench.write(
        "who.py",
        "import os, sys\nopen('seed', 'w').write(os.getenv('SEED', ''))\nopen('ran', 'w').write(os.path.basename(sys.prefix))\n",
      );
      const debug = () => workbench.inEditor(({ commands }) => void commands.executeCommand("tensorstep.debug"));
      async function expectRunUnder(environment: string) {
        await eventually(() => expect(workbench.read("ran")).toEqual(environment));
        await workbench.stopDebugging();
        rmSync(workbench.path("ran"));
      }

      workbench.write(
        ".vscode/settings.json",
        JSON.stringify({ "python.defaultInterpreterPath": workbench.path("selected/bin/python") }),
      );
      await workbench.open("who.py");
      await debug();
      await workbench.texts(".monaco-dialog-box").toEqual([expect.stringContaining("Do you trust")]);
      await page.getByRole("button", { name: "Cancel" }).click();
      await page.locator(".monaco-dialog-box").waitFor({ state: "hidden" });
      expect(existsSync(workbench.path("ran"))).toBe(false);

      await debug();
      await page.getByRole("button", { name: /Trust.*Continue/ }).click();
      // The Python extension starts its own search only now, so this run may not have its choice.
      await expectRunUnder(expect.stringMatching(/./));
      await page.locator(".statusbar-item", { hasText: "selected" }).waitFor();
      await debug();
      await expectRunUnder("selected");
      expect(workbench.read("seed")).toBe("7");

      makeEnvironment("selected");
      await debug();
      await workbench.texts(".quick-input-title").toEqual([expect.stringMatching(/not found in .*selected/)]);
      await workbench.pick("other/bin/python");
      await expectRunUnder("other");
      await debug();
      await expectRunUnder("other");

      const config = { type: "tensorstep", request: "launch", name: "Any", program: "${file}" };
      await workbench.setLaunchFile(
        JSON.stringify({ configurations: [{ ...config, python: "configured/bin/python" }] }),
      );
      await debug();
      await expectRunUnder("configured");
    },
  );

  const topFrameIn = (workbench: Workbench) =>
    workbench.texts(workbench.page.locator(".debug-call-stack .monaco-list-row").first());

  /** Shows what the mouse would, over the last `word` of a line, and closes it again. */
  async function expectHover(workbench: Workbench, file: string, code: string, word: string, shown: string) {
    const line = workbench.lineOf(file, code) - 1;
    const column = workbench.read(file).split("\n")[line].lastIndexOf(word);
    await workbench.inEditor(
      async ({ commands, Selection, window }, [line, column]) => {
        window.activeTextEditor!.selection = new Selection(line, column, line, column);
        await commands.executeCommand("workbench.action.focusActiveEditorGroup");
        await commands.executeCommand("editor.debug.action.showDebugHover");
      },
      [line, column],
    );
    await workbench.texts(".debug-hover-widget:visible").toEqual([expect.stringContaining(shown)]);
    await workbench.page.keyboard.press("Escape");
    await workbench.page.locator(".debug-hover-widget:visible").waitFor({ state: "detached" });
  }

  /** A click would open the row, so the keyboard goes to it. VS Code closes the box if it redraws the list meanwhile. */
  async function setLocal(workbench: Workbench, name: string, value: string) {
    const { page } = workbench;
    const focused = () => page.locator(".debug-variables .monaco-list-row.focused").innerText({ timeout: 5000 });
    await eventually(async () => {
      await workbench.command("workbench.debug.action.focusVariablesView");
      await workbench.command("list.focusFirst");
      for (let row = 0; row < 5 && !(await focused()).startsWith(name); row++)
        await workbench.command("list.focusDown");
      expect(await focused()).toMatch(new RegExp(`^${name}\\s=`));
      await workbench.command("debug.setVariable");
      const box = page.locator(".debug-variables input:visible");
      await box.fill(value, { timeout: 5000 });
      await box.press("Enter", { timeout: 5000 });
    });
  }

  /** It is also a notification, but that goes away by itself. */
  async function expectCure(workbench: Workbench) {
    await workbench.texts(".statusbar-item").toContain("What-if: the real training is not changed");
    await workbench.page.locator(".statusbar-item[aria-label*='the Inf or NaN is gone']").waitFor();
  }

  it("debugs a Keras model with a custom layer in the words of its Python", async ({ workbench }) => {
    const { page } = workbench;
    const at = (text: string) => [expect.stringContaining(`train.py ${workbench.lineOf("train.py", text)}:`)];

    // With nothing chosen, the interpreter comes from PATH.
    await workbench.breakAt("train.py", workbench.lineOf("train.py", "gate = "));
    await page.keyboard.press("F5");
    await topFrameIn(workbench).toEqual(at("gate = "));
    await workbench.rows(".debug-variables").toContainEqual(expect.stringMatching(/^gate = float32\[16,4\] min/));
    await workbench
      .texts(".editor-instance .view-line")
      .toContainEqual(expect.stringMatching(/self.w\).*gate = float32/));
    await expectHover(workbench, "train.py", "gate = ", "inputs", "float32[16,4] min");

    await workbench.command("workbench.debug.viewlet.action.removeAllBreakpoints");
    await page.keyboard.press("F10");
    await topFrameIn(workbench).toEqual(at("return inputs"));
    await page.keyboard.press("F10");
    await topFrameIn(workbench).toEqual([expect.stringMatching(/^the layer hidden \(Dense\)/)]);
    await page.getByRole("button", { name: "Step to the Next Op" }).click();
    await topFrameIn(workbench).toEqual([expect.stringMatching(/^the layer count \(\w+\)/)]);

    await page.keyboard.press("F5");
    await workbench.popUp().toMatch(/Culprit: error \/ actual \(RealDiv\) made \+Inf in 1 of 16 elements/);
    await workbench.popUp().toMatch(/Keras fit, epoch 0[^]*\nFix: [^]*\nWhy:\s+The loss is Inf\./);
    await topFrameIn(workbench).toEqual(at("error / actual"));
    await workbench.rows(".debug-variables").toContainEqual(expect.stringMatching(/^actual = float32\[16,1\] min 0,/));
    const underlined = () =>
      page
        .locator(".editor-instance .view-line span > span")
        .evaluateAll((spans) =>
          spans.filter((it) => getComputedStyle(it).textDecorationStyle === "wavy").map((it) => it.textContent),
        );
    await eventually(async () => expect((await underlined()).join("").replace(/\s/g, " ")).toBe("error / actual"));
    await workbench.command("workbench.action.focusActiveEditorGroup");
    await workbench.screenshot("script");

    await workbench.command("tensorstep.viewTensor", "predicted");
    const viewer = await workbench.webview("predicted");
    await workbench.texts(viewer.locator("body")).toEqual([expect.stringMatching(/float32\[16,1\].*16 positive/)]);
    await workbench.command("workbench.action.closeActiveEditor");

    await page.getByRole("button", { name: "Save This Step as a Capsule" }).click();
    await page.locator(".quick-input-widget").getByRole("button", { name: "OK" }).click();
    await page.getByRole("button", { name: "Open Capsule" }).click();
    const inFocus = () => workbench.inEditor(({ debug }) => debug.activeStackItem?.session.name);
    await eventually(async () => expect(await inFocus()).toBe("Debug train-run-18.capsule"));
    await workbench.popUp().toMatch(/Culprit: error \/ actual \(RealDiv\) made \+Inf in 1 of 16 elements in run 0/);
    await workbench.inEditor(({ debug }) => debug.stopDebugging(debug.activeDebugSession));
    await eventually(async () => expect(await inFocus()).toBe("Debug train.py"));

    await setLocal(workbench, "actual", "maximum(actual, 1)");
    await expectCure(workbench);
    await workbench.rows(".debug-variables").toContainEqual(expect.stringMatching(/^actual = .* min 1, .*\(changed\)/));
    await workbench.screenshot("script what-if");
  });

  it("steps from a training loop into its tf.function, and tries a change there", async ({ workbench }) => {
    const { page } = workbench;
    const lines = [
      "import tensorflow as tf",
      "w = tf.Variable([1.0, 2.0])",
      "@tf.function",
      "def train_step(x):",
      "    with tf.GradientTape() as tape:",
      "        hidden = x * w",
      "        loss = tf.reduce_sum(tf.math.log(hidden))",
      "    w.assign_sub(0.0 * tape.gradient(loss, w))",
      "    return loss",
      "for step in range(2):",
      "    print('step', step)",
      "    loss = train_step(tf.constant([3.0, float(step)]))",
    ];
    workbench.write("loop.py", lines.join("\n"));
    await workbench.breakAt("loop.py", 11);
    await page.keyboard.press("F5");
    await workbench.rows(".debug-variables").toContain("step = 0");
    for (const [key, line] of [
      ["F11", 5],
      ["F10", 6],
    ] as const) {
      await page.keyboard.press(key);
      await topFrameIn(workbench).toEqual([expect.stringMatching(`^train_step loop.py ${line}:`)]);
    }
    await page.locator(".debug-variables .monaco-list-row", { hasText: "Globals" }).click();
    await workbench.rows(".debug-variables").toContain("w = float32[2] [1, 2]");
    await expectHover(workbench, "loop.py", "hidden = x", "x", "[3, 0]");

    await workbench.console("inject hidden 1");
    await expectCure(workbench);
    await workbench.command("workbench.action.debug.stepOver");
    await workbench.rows(".debug-variables").toContain("loss = 0");
    await workbench.command("workbench.action.debug.stepOut");
    await topFrameIn(workbench).toEqual([expect.stringMatching(/^<module> loop.py 12:/)]);
    await workbench.rows(".debug-variables").toContain("loss = -Inf");
    await workbench.texts(".statusbar-item").not.toContain("What-if: the real training is not changed");
  });

  it("stops in a child process's own session, and lets the script clean up at Stop", async ({ workbench }) => {
    const lines = [
      "import multiprocessing, tensorflow as tf",
      "def trial(): tf.Variable(1.0).assign(tf.math.log(-1.0))",
      "child = multiprocessing.get_context('fork').Process(target=trial, name='trial')",
      "try: child.start(); child.join()",
      "finally: open('cleaned', 'w').write('yes')",
    ];
    workbench.write("sweep.py", lines.join("\n"));
    await workbench.debug({ program: workbench.path("sweep.py"), python: tensorFlowPython() });
    await workbench.popUp().toMatch(/\(Log\) made NaN/);
    await workbench.rows(".debug-call-stack").toContainEqual(expect.stringMatching(/trial \(process \d+\)/));
    await workbench.inEditor(({ debug }) => debug.stopDebugging(debug.activeDebugSession?.parentSession));
    await eventually(() => expect(workbench.read("cleaned")).toBe("yes"));
  });
});
