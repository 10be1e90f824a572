import * as vscode from "vscode";
import { EXAMPLE } from "./example.js";
import { DEBUG_TYPE } from "./launching.js";

/** The commands behind the walkthrough's buttons. They use the example that ships with the extension. */
export function registerWalkthrough(context: vscode.ExtensionContext): void {
  const examples = vscode.Uri.joinPath(context.extensionUri, "examples");
  const program = vscode.Uri.joinPath(examples, EXAMPLE.graph.program);
  const script = vscode.Uri.joinPath(examples, EXAMPLE.script);
  const show = async (): Promise<void> => {
    const document = await vscode.workspace.openTextDocument(program);
    const { line } = document.positionAt(document.getText().indexOf(EXAMPLE.cursor));
    const selection = new vscode.Range(line, 0, line, 0);
    await vscode.window.showTextDocument(document, { viewColumn: vscode.ViewColumn.Two, selection });
  };
  const debugScript = async (): Promise<void> => {
    await vscode.window.showTextDocument(script, { viewColumn: vscode.ViewColumn.Two });
    await vscode.commands.executeCommand("tensorstep.debug", script);
  };
  const debug = async (): Promise<boolean> => {
    await show();
    return vscode.debug.startDebugging(undefined, {
      type: DEBUG_TYPE,
      request: "launch",
      name: "TensorStep's example",
      ...EXAMPLE.graph,
      program: program.fsPath,
      cwd: examples.fsPath,
    });
  };
  context.subscriptions.push(
    vscode.commands.registerCommand("tensorstep.openExample", show),
    vscode.commands.registerCommand("tensorstep.debugExample", debug),
    vscode.commands.registerCommand("tensorstep.debugExampleScript", debugScript),
  );
}
