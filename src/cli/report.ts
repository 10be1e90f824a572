/** `find --report`: the training view and the verdict, as one file that loads nothing else. */
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { checkWritableFile, writeWholeFile } from "../engine/formats/drafts.js";
import { UserError } from "../engine/support/errors.js";
import type { Report } from "../webview/training/protocol.js";

/** Refuses at once, rather than after hours of training. What it returns saves the report, and says so. */
export async function reportSaver(file: string): Promise<(report: Report) => Promise<string>> {
  if (!/\.html?$/i.test(file)) throw new UserError(`--report takes a file that ends in .html, which ${file} does not.`);
  const path = resolve(file);
  await checkWritableFile(path, `write the report ${path}`);
  return async ({ picture, verdict }) => {
    const page = await pageOf({ picture, verdict: verdict.map(stripVTControlCharacters) });
    await writeWholeFile(path, Buffer.from(page));
    return `Saved the report in ${path}.`;
  };
}

/** Names from the program stand only in the JSON, where no `<` can end the element. */
async function pageOf(report: Report): Promise<string> {
  const built = (name: string): Promise<string> =>
    readFile(new URL(`../webview/report/${name}`, import.meta.url), "utf8");
  const [script, style] = await Promise.all([built("main.js"), built("main.css")]);
  const hashOf = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  return `<!doctype html>
<!-- The plots are drawn by uPlot, copyright Leon Sorokin, under the MIT licence. -->
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>TensorStep report</title>
    <style>${style}</style>
  </head>
  <body>
    <script id="report" type="application/json">${JSON.stringify(report).replaceAll("<", "\\u003c")}</script>
    <script>${script}</script>
  </body>
</html>
`;
}
