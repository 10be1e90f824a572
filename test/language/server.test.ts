import { spawn } from "node:child_process";
import { once } from "node:events";
import { createProtocolConnection } from "vscode-languageserver/node";
import { expect, onTestFinished, test } from "vitest";
import { FLOAT, node, placeholder } from "./graphs.js";

const textDocument = { uri: "file:///graph.pbtxt" };

async function open(text, capabilities = {}) {
  const args = ["dist/cli.js", "lsp", "--stdio", `--clientProcessId=${process.pid}`];
  const server = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void server.kill());
  const editor = createProtocolConnection(server.stdout, server.stdin);
  editor.listen();
  await editor.sendRequest("initialize", { processId: null, rootUri: null, capabilities });
  const tell = (method, params) => {
    const published = new Promise((resolve) => editor.onNotification("textDocument/publishDiagnostics", resolve));
    void editor.sendNotification(`textDocument/${method}`, params);
    return published.then(({ diagnostics }) => diagnostics);
  };
  const ask = (method, line, character, more = {}) =>
    editor.sendRequest(`textDocument/${method}`, { textDocument, position: { line, character }, ...more });
  const diagnostics = await tell("didOpen", {
    textDocument: { ...textDocument, languageId: "pbtxt", version: 1, text },
  });
  return { server, editor, tell, ask, diagnostics };
}

test("an editing session", async () => {
  const text = placeholder("x", [3]) + node("y", "Neg", ["é"], { T: FLOAT });
  const { server, editor, tell, ask, diagnostics } = await open(text.replaceAll("\n", "\r\n"));
  const range = { start: { line: 9, character: 10 }, end: { line: 9, character: 11 } };
  expect(diagnostics).toMatchObject([{ range, severity: 1 }]);

  const change = { textDocument: { ...textDocument, version: 2 }, contentChanges: [{ range, text: "x" }] };
  expect(await tell("didChange", change)).toEqual([]);
  expect((await ask("hover", 7, 9)).contents.value).toContain("y:0  float32[3]");
  expect((await ask("definition", 9, 10)).range.start).toEqual({ line: 1, character: 9 });
  expect((await ask("completion", 9, 10)).items).toMatchObject([{ textEdit: { range, newText: "x" } }]);
  expect((await ask("documentSymbol", 0, 0)).map(({ name }) => name)).toEqual(["x", "y"]);
  expect((await ask("foldingRange", 0, 0))[0]).toEqual({ startLine: 0, endLine: 4 });
  await expect(ask("rename", 9, 10, { newName: "y" })).rejects.toThrow('The name "y" is already taken.');

  expect(await tell("didClose", { textDocument })).toEqual([]);
  expect(await ask("hover", 7, 9)).toBeNull();
  await editor.sendRequest("shutdown");
  void editor.sendNotification("exit");
  expect(await once(server, "exit")).toEqual([0, null]);
});

test("a node's name stays text in a Markdown hover", async () => {
  const capabilities = { textDocument: { hover: { contentFormat: ["markdown"] } } };
  const { ask } = await open(node("\\n```\\n[x](command:y)", "Custom"), capabilities);
  expect((await ask("hover", 1, 10)).contents.value).toBe("````text\n\\x0a```\\x0a[x](command:y) (Custom)\n````");
});
