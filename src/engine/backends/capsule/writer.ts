import { existsSync } from "node:fs";
import { mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { writeWhole } from "../../formats/drafts.js";
import { isInside, statIfThere } from "../../formats/files.js";
import { fileKey } from "../../formats/same-file.js";
import { PRODUCER } from "../../graph/build.js";
import { graphSchema } from "../../graph/schema.js";
import { listOf } from "../../support/wording.js";
import {
  CAPSULE_FORMAT,
  CAPSULE_VERSION,
  FEEDS_FILE,
  GRAPH_FILE,
  type Manifest,
  MANIFEST_FILE,
  PYTHON_FILE,
  SOURCES_FOLDER,
} from "./format.js";
import { CapsuleGraph } from "./graph.js";
import { PythonWriter } from "./python-writer.js";
import type { Python } from "../../debuggee/python.js";
import type { ScriptSources } from "../script/sources.js";
import type { Trace } from "../script/trace.js";

/** A capsule holds the user's data. */
const OWNER_ONLY = { folder: 0o700, file: 0o600 };

/** Only source files under `projectFolders` are copied. Returns sentences that say which. */
export async function saveCapsule(
  folder: string,
  trace: Trace,
  sources: ScriptSources,
  python: Python,
  projectFolders: readonly string[],
): Promise<string[]> {
  const graph = await CapsuleGraph.of(trace);
  const copies = new Map<string, string>();
  const copyName = (path: string, own: string): string => {
    // An editor tells a cell's language by this.
    const name = sources.sourceAt(path).generated ? `${own}.py` : own;
    const isTaken = [...copies.values()].includes(name);
    if (!copies.has(path)) copies.set(path, isTaken ? `${copies.size}-${name}` : name);
    return copies.get(path) as string;
  };
  const nodes = [...graph.originals].map(([name, node]) => {
    const { stack = [], notes = [], isGradient = false } = sources.provenanceOf(node) ?? {};
    const lines = stack.flatMap(({ source, line, functionName, isLibrary }) =>
      isLibrary || !source.path ? [] : { file: copyName(source.path, source.name), line, function: functionName },
    );
    return [name, { stack: lines, notes, isGradient }] as const;
  });
  const frames = await new PythonWriter(python, graph, copyName).write(trace);
  const lacking = `TensorStep cannot compute ${listOf([...graph.unsupported])}, so their recorded outputs are fed.`;
  const manifest: Manifest = {
    format: CAPSULE_FORMAT,
    version: CAPSULE_VERSION,
    run: trace.ops.at(-1)?.event.run ?? 0,
    facts: trace.message.facts,
    caveats: [...trace.message.caveats, ...(graph.unsupported.size > 0 ? [lacking] : [])],
    init: graph.init,
    fetches: graph.fetches,
    losses: graph.losses,
    targets: graph.targets,
    nodes: Object.fromEntries(nodes),
  };

  const paths = [...copies.keys()].filter((path) => !sources.sourceAt(path).generated && existsSync(path));
  const own = paths.filter((path) => projectFolders.some((project) => isInside(fileKey(path), fileKey(project))));
  await writeWhole(folder, `write the capsule ${folder}`, async (draft) => {
    const write = (name: string, content: Uint8Array | string): Promise<void> =>
      writeFile(join(draft, name), content, { mode: OWNER_ONLY.file });
    await mkdir(dirname(draft), { recursive: true });
    await mkdir(join(draft, SOURCES_FOLDER), { recursive: true, mode: OWNER_ONLY.folder });
    await write(FEEDS_FILE, encodeGraph(graph.feeds));
    await write(GRAPH_FILE, encodeGraph(graph.nodes));
    await write(PYTHON_FILE, JSON.stringify(frames));
    for (const path of own) await write(join(SOURCES_FOLDER, copies.get(path) as string), await readFile(path));
    for (const [path, name] of copies) {
      const cell = sources.sourceAt(path).generated;
      if (cell) await write(join(SOURCES_FOLDER, name), cell.text());
    }
    // Last, as it is what makes a folder a capsule.
    await write(MANIFEST_FILE, JSON.stringify(manifest));
    if (await statIfThere(folder)) await rmdir(folder);
  });
  const foreign = paths.filter((path) => !own.includes(path));
  const held = own.length > 0 ? `, and copies of ${listOf(own, Infinity)}` : "";
  return [
    `It holds the batch and the variables${held}.`,
    ...foreign.map(
      (path) =>
        `${path} is outside the project. To include it, copy it to ${join(SOURCES_FOLDER, copies.get(path) as string)} there.`,
    ),
  ];
}

function encodeGraph(node: readonly object[]): Uint8Array {
  return graphSchema("GraphDef")
    .encode({ node, versions: { producer: PRODUCER } })
    .finish();
}
