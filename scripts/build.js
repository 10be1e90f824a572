// Builds everything that ships into dist/.
import { chmod, cp, readdir, rm } from "node:fs/promises";
import { build } from "esbuild";
import "./build-wasm.js";
import { writeLicenses } from "./licenses.js";

const metafiles = [];

async function bundle(options) {
  metafiles.push((await build({ ...options, metafile: true })).metafile);
}

const forNode = { bundle: true, platform: "node", target: "node20", logLevel: "warning" };

await rm("dist/chunks", { recursive: true, force: true });

// Split into chunks, so that a command loads only the code that it uses.
await bundle({
  ...forNode,
  entryPoints: {
    cli: "src/cli/main.ts",
    library: "src/library/index.ts",
    "graph-worker": "src/extension/graph-worker.ts",
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  format: "esm",
  splitting: true,
  // Bundled CommonJS libraries load Node's own modules with `require`.
  banner: {
    js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
  },
});
await chmod("dist/cli.js", 0o755);

// The part that runs inside a debugged script.
await rm("dist/python", { recursive: true, force: true });
await cp("python", "dist/python", { recursive: true, filter: (path) => !path.endsWith("__pycache__") });

// VS Code loads extensions as CommonJS.
await bundle({
  ...forNode,
  entryPoints: ["src/extension/extension.ts"],
  outfile: "dist/extension.cjs",
  external: ["vscode"],
});

// Each folder of src/webview with a main.ts is a page, and its *worker.ts files are its workers.
const pageFiles = await readdir("src/webview", { recursive: true });
await bundle({
  entryPoints: pageFiles.filter((path) => /(\bmain|worker)\.ts$/.test(path)).map((path) => `src/webview/${path}`),
  outbase: "src/webview",
  outdir: "dist/webview",
  bundle: true,
  minify: true,
  target: "chrome128",
  logLevel: "warning",
});

await writeLicenses(metafiles, "dist/THIRD-PARTY-LICENSES.txt");
