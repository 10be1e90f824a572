import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { launchBrowser } from "../support/browser.js";
import { constant, node, scratchFolder, textGraph } from "../support/graphs.js";
import { chromium } from "../support/real.js";
import { tensorstep } from "../support/run.js";

const NAME = "</script><img src=x><!--";
const graph = () => textGraph(constant("x", [-1]), node(NAME, "Log", ["x"])).program;

test.skipIf(!chromium())(
  "a report shows the verdict in a browser, with names as text, and the scale of a loss that diverges",
  async () => {
    const report = join(scratchFolder(), "run.html");
    const { status, stdout } = tensorstep(["find", graph(), "--json", "--report", report]);
    expect([status, JSON.parse(stdout).culprit.node]).toEqual([1, NAME]);

    const browser = await launchBrowser();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(pathToFileURL(report).href);
    expect(await page.locator(".verdict").innerText()).toContain(`Culprit: ${NAME} (Log) made NaN`);
    expect(await page.locator("img").count()).toBe(0);

    const [runs, values] = [
      [0, 1, 2],
      [1, 1e18, 1e36],
    ];
    const losses = [{ name: "loss", runs, lastRuns: runs, lows: values, highs: values }];
    writeFileSync(report, readFileSync(report, "utf8").replace('"losses":[]', `"losses":${JSON.stringify(losses)}`));
    await page.addInitScript(
      "window.drawn = []; CanvasRenderingContext2D.prototype.fillText = (text) => drawn.push(text)",
    );
    await page.reload();
    await expect.poll(() => page.evaluate("drawn"), { timeout: 20_000 }).toContain("1e+36");
  },
);

test.each([
  ["model.pbtxt", /ends in \.html/],
  ["missing/run.html", /Cannot write the report/],
])("the report %s is refused before the program runs", (name, message) => {
  const report = join(scratchFolder(), name);
  const { status, stdout, stderr } = tensorstep(["find", graph(), "--report", report]);
  expect([status, stdout, existsSync(report)]).toEqual([2, "", false]);
  expect(stderr).toMatch(message);
});
