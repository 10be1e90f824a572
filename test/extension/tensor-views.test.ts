import { readFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { decodeNpy, encodeNpy } from "../../src/engine/formats/npy.js";
import { Tensor } from "../../src/engine/tensor/tensor.js";
import { node, placeholder } from "../support/graphs.js";
import { eventually, hasWorkbench, it, type Workbench } from "./workbench.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const LINK = "[x](command:workbench.action.closeWindow)";
const SIDE = 1500;
const CLASSIFIER = "Classifier: log of a probability that underflows";

/** `MARKUP` makes one NaN in a batch of pictures, and `LINK` passes it on. `field` is large, and has one NaN too. */
async function debugPictures(workbench: Workbench) {
  const graph = [placeholder("field"), placeholder("x"), node(MARKUP, "Sqrt", ["x"]), node(LINK, "Neg", [MARKUP])];
  const x = Tensor.generate("float32", [4, 48, 64, 3], (at) => [(at % 192) / 192, (at % 9216) / 9216, 0.25][at % 3]);
  x.numbers[((2 * 48 + 20) * 64 + 30) * 3 + 1] = -1;
  const field = Tensor.generate("float32", [SIDE, SIDE], (at) => Math.sin((at % SIDE) / 90) + Math.cos(at / 2e5));
  field.numbers[1001 * SIDE + 702] = NaN;
  workbench.write("pictures.pbtxt", graph.join(""));
  workbench.write("x.npy", encodeNpy(x));
  workbench.write("field.npy", encodeNpy(field));
  const feeds = { x: "x.npy", field: "field.npy" };
  await workbench.debug({ program: "pictures.pbtxt", feeds, fetches: ["field", LINK], ignore: ["field"] });
  await runNumber(workbench).toEqual(["Run 0"]);
}

const runNumber = (workbench: Workbench) => workbench.texts('.statusbar-item[id$="tensorstep.run"]');
const toolbarButton = ({ page }: Workbench, name: string | RegExp) =>
  page.locator(".debug-toolbar").getByRole("button", { name }).first();

async function debugClassifier(workbench: Workbench) {
  await workbench.debug(CLASSIFIER);
  await runNumber(workbench).toEqual(["Run 8 of 100"]);
}

async function openTensorList(workbench: Workbench) {
  const { page } = workbench;
  await workbench.command("tensorstep.tensors.focus");
  return page.locator(".pane", { has: page.locator(".pane-header", { hasText: "Tensors" }) });
}

async function viewerIn(workbench: Workbench, title: string | RegExp) {
  const viewer = await workbench.webview(title);
  const drawn = () => viewer.locator("canvas[aria-busy=false]").waitFor();
  await drawn();
  return {
    viewer,
    drawn,
    sheet: viewer.getByRole("application"),
    readout: () => workbench.texts(viewer.locator(".readout")),
    async type(field: string, text: string) {
      const input = viewer.getByRole("textbox", { name: field });
      await input.fill(text);
      await input.press("Enter");
    },
  };
}

async function view(workbench: Workbench, expression: string) {
  await workbench.command("tensorstep.viewTensor", expression);
  return viewerIn(workbench, new RegExp(`^${expression}$`));
}

describe.skipIf(!hasWorkbench())("the tensor views in VS Code", () => {
  it("opens from the Variables panel, jumps to the bad element, and says why", async ({ workbench }) => {
    const { page } = workbench;
    await debugClassifier(workbench);
    await workbench.texts(page.locator(".view-line")).toContain("node { probabilities = float32[12,3] min 0, max 1");
    await page.locator(".exception-widget").getByRole("button", { name: "Close" }).click();

    const row = page.locator(".debug-variables .monaco-list-row", { hasText: "cross_entropy/Log:0" });
    await row.hover();
    await row.getByRole("button", { name: "View Tensor" }).click();
    const { viewer, sheet, readout } = await viewerIn(workbench, "cross_entropy/Log");
    await sheet.press("n");
    await readout().toEqual(["[7, 2] = -Inf"]);
    await sheet.press("w");
    await workbench
      .texts(viewer.locator(".chain li"))
      .toContainEqual(expect.stringMatching(/^probabilities.*underflowed/));
    const tensorList = await openTensorList(workbench);
    await tensorList.getByText("probabilities:0").waitFor();
    await sheet.hover();
    await workbench.screenshot("tensor-viewer-why");

    await viewer.getByRole("button", { name: "probabilities" }).click();
    await page.getByText(`Ln ${workbench.lineOf("classifier.pbtxt", 'name: "probabilities"') - 1}, Col 1`).waitFor();
  });

  it("filters the tensor list, and ignores the culprit in one click", async ({ workbench }) => {
    const { page } = workbench;
    await debugClassifier(workbench);
    const tensorList = await openTensorList(workbench);
    const names = () => workbench.texts(tensorList.locator(".label-name"));
    await tensorList.hover();
    await tensorList.getByRole("button", { name: "Filter Tensors" }).click();
    await page.locator(".quick-input-widget input").fill("op:Softmax");
    await names().toEqual(["probabilities:0"]);
    await page.keyboard.press("Escape");
    await tensorList.hover();
    await tensorList.getByRole("button", { name: "Show Only Tensors with Inf or NaN" }).click();
    await names().toEqual(["cross_entropy/Log:0"]);

    await toolbarButton(workbench, "Ignore This Culprit").click();
    await workbench.texts(tensorList.locator(".label-description")).toEqual([expect.stringMatching(/\(ignored\)$/)]);
    await page.getByRole("button", { name: "Add to launch.json" }).click();
    await eventually(() =>
      expect(workbench.read(".vscode/launch.json")).toMatch(/"ignore": \[\s*"cross_entropy\/Log"\s*\]/),
    );
    await workbench.command("tensorstep.tensors.showAll");
  });

  it("follows its expression from run to run, and plots its history", async ({ workbench }) => {
    const { page } = workbench;
    await debugClassifier(workbench);
    const { viewer } = await view(workbench, "weights");
    await page.locator(".debug-breakpoints .monaco-list-row", { hasText: "Culprit" }).getByRole("checkbox").click();
    await toolbarButton(workbench, "Step Run").click();
    await page.getByText("End of run 8").waitFor();
    await toolbarButton(workbench, "Run N Times").click();
    await page.locator(".quick-input-widget input").fill("3");
    await page.keyboard.press("Enter");
    await runNumber(workbench).toEqual(["Run 11 of 100"]);
    await workbench.texts(viewer.locator(".facts span")).toEqual(["float32[4,3]", "run 11"]);
    await viewer.getByRole("tab", { name: "History" }).click();
    await viewer.getByText("Inf or NaN (×) first in run 8").waitFor();

    await page.locator(".debug-breakpoints .monaco-list-row", { hasText: "Culprit" }).getByRole("checkbox").click();
    await toolbarButton(workbench, /^Stop/).click();
    await viewer.getByText("The program has ended. These values are from its last stop.").waitFor();
  });

  it("shows images in the next session, jumps to a NaN in another one, and keeps names as text", async ({
    workbench,
  }) => {
    await debugClassifier(workbench);
    const { viewer, sheet, readout, type } = await view(workbench, "weights");
    await workbench.stopDebugging();
    await debugPictures(workbench);
    await type("Expression", "out");
    await workbench.texts(viewer.locator(".facts span")).toEqual(["float32[4,48,64,3]", `${MARKUP}:0, run 0`]);
    await workbench.texts(viewer.locator("[aria-pressed=true]")).toEqual(["Image"]);
    await sheet.press("F10");
    await workbench.texts(viewer.locator(".facts span")).toContain(`${LINK}:0, run 0`);
    await sheet.press("n");
    await readout().toEqual([expect.stringMatching(/^\[2, 20, 30, :\] = -0\.\d+, NaN, -0\.5$/)]);
    expect(await viewer.getByRole("slider", { name: "Axis 0" }).inputValue()).toBe("2");
    await sheet.press("w");
    await workbench.texts(viewer.locator(".chain button")).toEqual(expect.arrayContaining([LINK, MARKUP]));
    const tensorList = await openTensorList(workbench);
    await workbench.command("tensorstep.tensors.showBad");
    await workbench.texts(tensorList.locator(".label-name")).toEqual([`${LINK}:0`, `${MARKUP}:0`, "field:0"]);
    await workbench.command("tensorstep.tensors.showAll");
    expect(await viewer.locator("img, a").count()).toBe(0);
    workbench.write(".vscode/settings.json", JSON.stringify({ "workbench.colorTheme": "Default High Contrast" }));
    await viewer.locator("body.vscode-high-contrast canvas[aria-busy=false]").waitFor();
    await workbench.screenshot("tensor-viewer-image");
  });

  it("is there again after the window is reloaded, as is the training view", async ({ workbench }) => {
    await debugClassifier(workbench);
    await view(workbench, "weights");
    await workbench.command("tensorstep.showTraining");
    await workbench.webview("Training");
    await workbench.stopDebugging();
    await workbench.command("workbench.action.focusFirstEditorGroup");
    await workbench.reload();
    await debugClassifier(workbench);
    const { viewer } = await viewerIn(workbench, /^weights$/);
    await workbench.texts(viewer.locator(".facts span")).toEqual(["float32[4,3]", "run 8"]);
    const training = await workbench.webview("Training");
    await workbench.texts(training.locator("body")).toEqual([expect.stringContaining("paused")]);
  });

  it("takes a slice, and copies and saves it", async ({ workbench }) => {
    const { page } = workbench;
    await debugPictures(workbench);
    const { viewer, readout, type } = await view(workbench, "x");
    await type("Slice", "2, 20, 29:31, 1:");
    await workbench.texts(viewer.locator(".facts .code")).toEqual(["float32[2,2]"]);
    await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    await viewer.getByRole("button", { name: "Copy" }).click();
    await readout().toEqual(["Copied 4 elements."]);
    expect(await page.evaluate(() => navigator.clipboard.readText())).toMatch(/^0\.42\d+\t0\.25\n-1\t0\.25$/);

    await viewer.getByRole("button", { name: "Save" }).click();
    await eventually(async () =>
      expect(await page.locator(".quick-input-widget input").inputValue()).toMatch(/x\.npy$/),
    );
    const path = workbench.path("part.npy");
    await page.locator(".quick-input-widget input").fill(path);
    await page.locator(".quick-input-widget").getByRole("button", { name: "OK" }).click();
    await readout().toEqual(["Saved part.npy."]);
    expect(decodeNpy(readFileSync(path), path).toNumbers().slice(1)).toEqual([0.25, -1, 0.25]);
  });

  it("opens from the Watch panel, and marks one NaN among millions when zoomed out", async ({ workbench }) => {
    const { page } = workbench;
    workbench.write(".vscode/settings.json", JSON.stringify({ "workbench.colorTheme": "Dark Modern" }));
    await debugPictures(workbench);
    await workbench.addWatch("field");
    const row = page.locator(".debug-watch .monaco-list-row", { hasText: "1 NaN" });
    await row.hover();
    await row.getByRole("button", { name: "View Tensor" }).click();
    const { viewer, sheet, readout, drawn } = await viewerIn(workbench, /^field/);
    await viewer.getByRole("button", { name: "Heat Map" }).click();
    await viewer.locator("body.vscode-dark").waitFor();
    await drawn();

    const marked = await eventually(async () => {
      const pixels = await sheet.evaluate((canvas: HTMLCanvasElement) => {
        const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const isCrimson = (at) => data[4 * at] > 200 && data[4 * at + 1] < 40;
        const crimson = Array.from({ length: width * height }, (_, at) => at).filter(isCrimson);
        return crimson.map((at) => ({ x: at % width, y: Math.floor(at / width) }));
      });
      expect(pixels.length).toBeGreaterThan(40);
      return pixels;
    });
    await sheet.click({ position: { x: marked[0].x + 4, y: marked[0].y + 4 } });
    await readout().toEqual(["[1001, 702] = NaN"]);
    await drawn();
    await workbench.screenshot("tensor-viewer-heat-map");
  });
});
