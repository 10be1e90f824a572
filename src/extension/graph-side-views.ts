import type * as vscode from "vscode";

/** The open side views, by their files' URIs. A session that has no file is under `undefined`. */
export const sideViews = new Map<string | undefined, { panel: vscode.WebviewPanel; file?: vscode.Uri }>();

/** A side view's tab does not tell which file it shows. */
export function fileOfActiveSideView(): vscode.Uri | undefined {
  return [...sideViews.values()].find(({ panel }) => panel.active)?.file;
}
