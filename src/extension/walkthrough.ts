import * as vscode from "vscode";
import { DEBUG_TYPE } from "./launching.js";

/** The commands behind the walkthrough's buttons. They use the example that ships with the extension. */
export function registerWalkthrough(context: vscode.ExtensionContext): void {
  const examples = vscode.Uri.joinPath(context.extensionUri, "examples");
  const program = vscode.Uri.joinPath(examples, "classifier.pbtxt");
  const show = (): Thenable<unknown> => vscode.window.showTextDocument(program, { viewColumn: vscode.ViewColumn.Two });
  const debug = async (): Promise<boolean> => {
    await show();
    return vscode.debug.startDebugging(undefined, {
      type: DEBUG_TYPE,
      request: "launch",
      name: "TensorStep's example",
      program: program.fsPath,
      cwd: examples.fsPath,
      feeds: "batch.npz",
      fetches: ["loss"],
      targets: ["train"],
      runs: 100,
    });
  };
  context.subscriptions.push(
    vscode.commands.registerCommand("tensorstep.openExample", show),
    vscode.commands.registerCommand("tensorstep.debugExample", debug),
  );
}
