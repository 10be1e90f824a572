import * as vscode from "vscode";
import { Channel, type Handlers, type Message, type Offer } from "../webview/shared/channel.js";

/** Loads the page that is built from src/webview/`folder`/main.ts, and gives the host's end of its channel. */
export function openPage<Host extends Offer<Host>, Page extends Offer<Page>>(
  panel: vscode.WebviewPanel,
  extensionUri: vscode.Uri,
  folder: string,
  handlers: Handlers<Host>,
): Channel<Host, Page> {
  const { webview } = panel;
  const root = vscode.Uri.joinPath(extensionUri, "dist", "webview", folder);
  let isOpen = true;
  const channel = new Channel<Host, Page>((message) => void (isOpen && webview.postMessage(message)), handlers);
  const listener = webview.onDidReceiveMessage((message: Message) => channel.receive(message));
  panel.onDidDispose(() => {
    isOpen = false;
    listener.dispose();
  });
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [root] };
  webview.html = shell(webview.asWebviewUri(root).toString(), webview.cspSource);
  return channel;
}

/**
 * Nothing from a model goes in here. Inline scripts and `style` attributes are refused, though `element.style` works.
 * A webview starts a worker only from a blob, so a page fetches its worker's script by its relative name.
 */
function shell(root: string, ownFiles: string): string {
  const nonce = crypto.randomUUID();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${ownFiles}`,
    `connect-src ${ownFiles}`,
    `base-uri ${ownFiles}`,
    "worker-src blob:",
    "form-action 'none'",
  ];
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <base href="${root}/">
    <link rel="stylesheet" href="${root}/main.css">
  </head>
  <body><script nonce="${nonce}" src="${root}/main.js"></script></body>
</html>`;
}
