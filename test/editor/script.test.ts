import { readFileSync, rmSync } from "node:fs";
import { dirname, delimiter, join } from "node:path";
import { afterAll, describe, expect, it, onTestFailed, vi } from "vitest";
import { tensorFlowPython } from "../support/real.js";
import { hasWorkbench, quickOpen, screenshot, startWorkbench, type Workbench } from "./workbench.js";

describe.skipIf(!hasWorkbench() || !tensorFlowPython())("a Keras script in VS Code", { timeout: 240_000 }, () => {
  let workbench: Workbench | undefined;
  afterAll(() => workbench?.stop());

  it("stops at a breakpoint in the loss after F5, and then on the line that made the Inf", async () => {
    // With no Python extension and no launch.json, the interpreter comes from PATH.
    vi.stubEnv("PATH", dirname(tensorFlowPython()) + delimiter + process.env.PATH);
    // Otherwise VS Code takes PATH from a login shell.
    vi.stubEnv("VSCODE_CLI", "1");
    workbench = await startWorkbench();
    const { page, workspace } = workbench;
    rmSync(join(workspace, ".vscode"), { recursive: true });
    const lines = readFileSync(join(workspace, "train.py"), "utf8").split("\n");
    const lineWith = (text: string) => lines.findIndex((line) => line.includes(text)) + 1;
    const soon = (selector: string) =>
      expect.poll(async () => (await page.locator(selector).allInnerTexts()).join(" | ").replace(/\s+/g, " "), {
        timeout: 50_000,
      });
    const frames = ".debug-call-stack .monaco-list-row";
    onTestFailed(() => screenshot(page, "failed script"));

    await workbench.open();
    await page.getByRole("treeitem", { name: "train.py" }).dblclick();
    await page.locator(".editor-instance .view-line").first().waitFor();
    // Until the extensions have been read, the file is plain text, which takes no breakpoints.
    await page.locator(".statusbar-item", { hasText: /^\s*Python\s*$/ }).waitFor();
    await page.getByRole("button", { name: "Debug with TensorStep" }).waitFor();
    await quickOpen(page, `:${lineWith("tf.abs")}`, /line/i);
    await page.keyboard.press("F9");
    await page.locator(".codicon-debug-breakpoint").first().waitFor();
    await page.keyboard.press("F5");
    await soon(frames).toMatch(new RegExp(`^[^|]*\\(Sub\\)[^|]*train.py ${lineWith("tf.abs")}:`));

    await quickOpen(page, ">Debug: Remove All Breakpoints", "Remove All Breakpoints");
    await page.keyboard.press("F5");
    await soon(".exception-widget").toMatch(/\(RealDiv\) made \+Inf in 1 of 16 elements[^]*Keras fit, epoch 0, batch/);
    await soon(frames).toMatch(new RegExp(`^[^|]*train.py ${lineWith("error / actual")}:`));
    await soon(".debug-variables .monaco-list-row").toMatch(/truediv:0 = float32\[16,1\] 1 \+Inf/);
    await screenshot(page, "script");
    await page.keyboard.press("Shift+F5");
    await page.locator(".debug-toolbar").waitFor({ state: "hidden" });
  });
});
