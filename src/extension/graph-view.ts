import { basename } from "node:path";
import * as vscode from "vscode";
import { GENERATED_SCHEME } from "../engine/outline/protocol.js";
import { isForeignText, reopenAsText } from "./foreign-text.js";
import { registerCommand, showFailure } from "./notices.js";
import type { SessionWatch } from "./session-watch.js";
import { sideViews, uriOfActiveTab } from "./tabs.js";

const EDITOR = "tensorstep.graph";
const SIDE_VIEW = "tensorstep.graphBeside";
const MODEL_FILE = /\.(pb|pbtxt|meta)$|\/model\.json$/;

function fileBehind(generated: vscode.Uri): vscode.Uri {
  return generated.with({ scheme: "file", path: generated.path.replace(/\.pbtxt$/, "") });
}

/** The model in a tab, or the one that the tab's text was generated from. */
function modelAt(uri: vscode.Uri | undefined): vscode.Uri | undefined {
  if (uri?.scheme === GENERATED_SCHEME) return fileBehind(uri);
  const document = vscode.window.activeTextEditor?.document;
  const isTextGraph = document?.languageId === "pbtxt" && document.uri.toString() === uri?.toString();
  return uri?.scheme === "file" && (isTextGraph || MODEL_FILE.test(uri.path)) ? uri : undefined;
}

/** The graph view, as the editor of binary models and beside anything else. Its code runs only once one is opened. */
export function registerGraphView(context: vscode.ExtensionContext, watch: SessionWatch): void {
  const { extensionUri } = context;
  const generatedChanged = new vscode.EventEmitter<vscode.Uri>();

  async function fill(panel: vscode.WebviewPanel, file: vscode.Uri | undefined): Promise<void> {
    const { GraphPanel } = await import("./graph-panel.js");
    new GraphPanel(panel, file, extensionUri, watch, (generated) => generatedChanged.fire(generated));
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
    const file = modelAt(clicked instanceof vscode.Uri ? clicked : uriOfActiveTab()) ?? (await sessionFile());
    await showBeside(file);
  }

  async function showBeside(file: vscode.Uri | undefined): Promise<void> {
    const existing = sideViews.get(file?.toString());
    if (existing) return existing.panel.reveal();
    const title = `Graph of ${file ? basename(file.path) : "the session"}`;
    await fillSideView(vscode.window.createWebviewPanel(SIDE_VIEW, title, vscode.ViewColumn.Beside), file);
  }

  context.subscriptions.push(
    generatedChanged,
    registerCommand("showGraph", show),
    registerCommand("showSessionGraph", async () => showBeside(await sessionFile())),
    vscode.window.registerCustomEditorProvider(
      EDITOR,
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
    vscode.window.registerWebviewPanelSerializer(SIDE_VIEW, {
      deserializeWebviewPanel: (panel, state?: { file?: string }) =>
        fillSideView(panel, state?.file ? vscode.Uri.parse(state.file) : undefined),
    }),
    vscode.workspace.registerTextDocumentContentProvider(GENERATED_SCHEME, {
      onDidChange: generatedChanged.event,
      async provideTextDocumentContent(uri) {
        const { GraphFile } = await import("./graph-file.js");
        const file = new GraphFile(fileBehind(uri), extensionUri);
        return file.ask("generatedText").finally(() => file.dispose());
      },
    }),
  );
}
