import * as vscode from "vscode";

/** The open side views, by their files' URIs. A session that has no file is under `undefined`. */
export const sideViews = new Map<string | undefined, { panel: vscode.WebviewPanel; file?: vscode.Uri }>();

/** A side view's tab does not tell which file it shows. */
export function fileOfActiveSideView(): vscode.Uri | undefined {
  return [...sideViews.values()].find(({ panel }) => panel.active)?.file;
}

/** What the active tab shows. A binary graph has a tab, but no text editor. */
export function uriOfActiveTab(): vscode.Uri | undefined {
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  return input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom ? input.uri : undefined;
}

/** Shows a line, from 1, in the editor that has the document already, or else in `column`. */
export async function showLine(uri: vscode.Uri, line: number, column: vscode.ViewColumn): Promise<void> {
  const editor = vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString());
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.window.showTextDocument(uri, { selection, viewColumn: editor?.viewColumn ?? column });
}
