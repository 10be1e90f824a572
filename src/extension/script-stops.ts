import { basename, join } from "node:path";
import * as vscode from "vscode";
import type { Status } from "../adapter/views/protocol.js";
import { DEBUG_TYPE } from "./launching.js";
import { asNotice, registerCommand } from "./notices.js";
import { inlineTexts } from "./python-lines.js";
import type { SessionWatch } from "./session-watch.js";
import { uriOfSource } from "./translation.js";

const OPEN = "Open Capsule";

/** While it is registered, VS Code shows no inline values of its own for any Python debugger. */
function registerInlineValues(watch: SessionWatch): vscode.Disposable {
  const edited = new WeakSet(vscode.workspace.textDocuments.filter(({ isDirty }) => isDirty));
  return vscode.Disposable.from(
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length > 0) edited.add(document);
    }),
    vscode.languages.registerInlineValuesProvider("python", {
      onDidChangeInlineValues: watch.onDidChange,
      async provideInlineValues(document, _, { frameId }) {
        // After an edit, the lines are no longer those that run.
        if (watch.phase !== "stopped" || edited.has(document)) return [];
        const { stop } = await watch.ask("pythonStop", { frameId }).catch(() => ({ stop: undefined }));
        if (!stop || uriOfSource(stop.source).toString() !== document.uri.toString()) return [];
        const texts = inlineTexts(document.getText().split(/\r?\n/), stop);
        return Array.from(texts, ([line, text]) => new vscode.InlineValueText(document.lineAt(line - 1).range, text));
      },
    }),
  );
}

async function saveCapsule(watch: SessionWatch): Promise<void> {
  const { session } = watch;
  const { run } = await watch.ask("status", {});
  const { cwd = ".", program = "script" }: Partial<vscode.DebugConfiguration> = session?.configuration ?? {};
  const name = `${basename(String(program)).replace(/\.\w+$/, "")}-run-${run}.capsule`;
  const uri = await vscode.window.showSaveDialog({
    title: "Save Capsule",
    defaultUri: vscode.Uri.file(join(cwd, name)),
  });
  if (!uri) return;
  const { text } = await watch.ask("saveCapsule", { folder: uri.fsPath }, session);
  if ((await vscode.window.showInformationMessage(asNotice(text), OPEN)) !== OPEN) return;
  const config = { type: DEBUG_TYPE, request: "launch", name: `Debug ${basename(uri.fsPath)}`, program: uri.fsPath };
  if (await vscode.debug.startDebugging(session?.workspaceFolder, config)) await focusSessionOf(uri.fsPath);
}

/** VS Code stays with a session that is stopped, and lets an extension leave it only by going round the consoles. */
async function focusSessionOf(program: string): Promise<void> {
  const passed = new Set<vscode.DebugSession>();
  for (let session; (session = vscode.debug.activeDebugSession) && !passed.has(session);) {
    if (session.configuration.program === program) return;
    passed.add(session);
    await vscode.commands.executeCommand("workbench.action.debug.nextConsole");
  }
}

/** What a stop in a script adds to the editor: values beside the lines, the culprit's underline, and its buttons. */
export function registerScriptStops(context: vscode.ExtensionContext, watch: SessionWatch): void {
  const underline = vscode.window.createTextEditorDecorationType({
    textDecoration: "underline wavy var(--vscode-editorError-foreground)",
  });
  const whatIf = vscode.window.createStatusBarItem("tensorstep.whatIf", vscode.StatusBarAlignment.Left, 28);
  whatIf.name = "TensorStep What-If";
  whatIf.text = "$(beaker) What-if: the real training is not changed";
  whatIf.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
  let script: Status["script"];
  let inlineValues: vscode.Disposable | undefined;
  let lastWhatIf: string | undefined;

  const draw = (): void => {
    const { source, span } = script?.fault ?? {};
    for (const editor of vscode.window.visibleTextEditors) {
      const isThere = source && span && uriOfSource(source).toString() === editor.document.uri.toString();
      editor.setDecorations(
        underline,
        isThere ? [new vscode.Range(span[0] - 1, span[1] - 1, span[2] - 1, span[3] - 1)] : [],
      );
    }
  };

  const update = async (): Promise<void> => {
    const status = watch.phase === "stopped" ? await watch.ask("status", {}).catch(() => undefined) : undefined;
    script = watch.phase === "stopped" ? status?.script : undefined;
    // VS Code looks for a provider only as it comes to a stop, so one must be there before the first.
    if (watch.phase === "ended") inlineValues = void inlineValues?.dispose();
    else inlineValues ??= registerInlineValues(watch);
    // Buttons that came and went with each step would move under the mouse.
    if (watch.phase !== "running") {
      void vscode.commands.executeCommand("setContext", "tensorstep.hasPython", script !== undefined);
      void vscode.commands.executeCommand("setContext", "tensorstep.savesCapsules", script?.savesCapsules === true);
    }
    draw();
    whatIf.tooltip = script?.whatIf;
    whatIf.accessibilityInformation = { label: script?.whatIf ?? "" };
    if (script?.whatIf) whatIf.show();
    else whatIf.hide();
    if (script?.whatIf && script.whatIf !== lastWhatIf)
      void vscode.window.showInformationMessage(asNotice(script.whatIf));
    if (script) lastWhatIf = script.whatIf;
  };

  context.subscriptions.push(
    underline,
    whatIf,
    { dispose: () => inlineValues?.dispose() },
    watch.onDidChange(update),
    vscode.window.onDidChangeVisibleTextEditors(draw),
    registerCommand("stepOp", () => watch.ask("stepOp", {})),
    registerCommand("saveCapsule", () => saveCapsule(watch)),
  );
}
