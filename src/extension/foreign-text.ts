import { open } from "node:fs/promises";
import * as vscode from "vscode";

const BYTES_READ = 2 ** 16;
/** Every binary model has control bytes, and every text one has one of these messages near its start. */
const SIGN_OF_MODEL = /[^\t-\r -\xff]|\b(node|library|meta_info_def|graph_def|meta_graphs)\s*[:{<]/;

/** Whether the file is another program's text, such as one of Unity's `.meta` files. */
export async function isForeignText({ scheme, fsPath }: vscode.Uri): Promise<boolean> {
  if (scheme !== "file") return false;
  const file = await open(fsPath);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(BYTES_READ)).finally(() => file.close());
  return bytesRead > 0 && !SIGN_OF_MODEL.test(buffer.toString("latin1", 0, bytesRead));
}

/** Puts a text editor in the place of the panel. */
export async function reopenAsText(uri: vscode.Uri, panel: vscode.WebviewPanel): Promise<void> {
  const { viewColumn, active } = panel;
  await vscode.commands.executeCommand("vscode.openWith", uri, "default", { viewColumn, preserveFocus: !active });
  panel.dispose();
}
