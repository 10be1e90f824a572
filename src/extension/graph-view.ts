import { basename } from "node:path";
import * as vscode from "vscode";
import { GENERATED_SCHEME } from "../engine/outline/protocol.js";
import { isForeignText, reopenAsText } from "./foreign-text.js";
import { fileBehind } from "./generated-text.js";
import { isModelJson } from "./model-json.js";
import { registerCommand, showFailure } from "./notices.js";
import type { SessionWatch } from "./session-watch.js";
import { activeFile, sideViews } from "./tabs.js";

/** The first opens the files that are surely models, and the second is offered for those that may be. */
const EDITORS = ["tensorstep.graph", "tensorstep.graphOnRequest"];
const SIDE_VIEW = "tensorstep.graphBeside";
const MODEL_FILE = /\.(pb|pbtxt|meta|tflite|keras|h5|hdf5)$|\/model\.json$/;

/** The model in a tab, or the one that the tab's text was generated from. */
function modelAt(uri: vscode.Uri | undefined): vscode.Uri | undefined {
  if (uri?.scheme === GENERATED_SCHEME) return fileBehind(uri);
  const document = vscode.window.activeTextEditor?.document;
  const isTextGraph =
    (document?.languageId === "pbtxt" || isModelJson(document)) && document?.uri.toString() === uri?.toString();
  return uri?.scheme === "file" && (isTextGraph || MODEL_FILE.test(uri.path)) ? uri : undefined;
}

/** VS Code opens a stop's source in the active group, over the graph, unless that group is locked. */
function keepInSight(panel: vscode.WebviewPanel, watch: SessionWatch): void {
  let isLocked = false;
  const update = (): void => {
    if (!panel.active || isLocked === (watch.phase !== "ended")) return;
    isLocked = !isLocked;
    void vscode.commands.executeCommand(`workbench.action.${isLocked ? "lock" : "unlock"}EditorGroup`);
  };
  const subscriptions = [panel.onDidChangeViewState(update), watch.onDidLoad(update), watch.onDidChange(update)];
  panel.onDidDispose(() => subscriptions.forEach((subscription) => subscription.dispose()));
  update();
}

/** The graph view, as the editor of binary models and beside anything else. Its code runs only once one is opened. */
export function registerGraphView(context: vscode.ExtensionContext, watch: SessionWatch): void {
  const { extensionUri } = context;

  async function fill(panel: vscode.WebviewPanel, file: vscode.Uri | undefined): Promise<void> {
    const { GraphPanel } = await import("./graph-panel.js");
    new GraphPanel(panel, file, extensionUri, watch);
    keepInSight(panel, watch);
  }

  function fillSideView(panel: vscode.WebviewPanel, file: vscode.Uri | undefined): Promise<void> {
    sideViews.set(file?.toString(), { panel, file });
    panel.onDidDispose(() => sideViews.delete(file?.toString()));
    return fill(panel, file);
  }

  async function sessionFile(): Promise<vscode.Uri | undefined> {
    if (!watch.session || watch.phase === "ended")
      throw new Error("Open a TensorFlow graph first, or start debugging one with TensorStep.");
    const { file } = await (await import("./graph-panel.js")).askSession(watch.session, "about", {});
    return file === undefined ? undefined : vscode.Uri.file(file);
  }

  async function show(clicked: unknown): Promise<void> {
    const file = modelAt(clicked instanceof vscode.Uri ? clicked : activeFile()) ?? (await sessionFile());
    await showBeside(file);
  }

  async function showBeside(file: vscode.Uri | undefined): Promise<void> {
    const existing = sideViews.get(file?.toString());
    if (existing) return existing.panel.reveal();
    const title = `Graph of ${file ? basename(file.path) : "the session"}`;
    await fillSideView(vscode.window.createWebviewPanel(SIDE_VIEW, title, vscode.ViewColumn.Beside), file);
  }

  context.subscriptions.push(
    registerCommand("showGraph", show),
    registerCommand("showSessionGraph", async () => showBeside(await sessionFile())),
    ...EDITORS.map((editor) =>
      vscode.window.registerCustomEditorProvider(
        editor,
        {
          openCustomDocument: (uri) => ({ uri, dispose() {} }),
          async resolveCustomEditor({ uri }, panel) {
            // VS Code chooses an editor by the file's name alone. A file that cannot be read is the view's to explain.
            if (await isForeignText(uri).catch(() => false)) reopenAsText(uri, panel).catch(showFailure);
            else await fill(panel, uri);
          },
        },
        { supportsMultipleEditorsPerDocument: true },
      ),
    ),
    vscode.window.registerWebviewPanelSerializer(SIDE_VIEW, {
      deserializeWebviewPanel: (panel, state?: { file?: string }) =>
        fillSideView(panel, state?.file ? vscode.Uri.parse(state.file) : undefined),
    }),
  );
}
