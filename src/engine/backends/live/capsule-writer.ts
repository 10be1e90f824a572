import { copyFile, mkdir, mkdtemp, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileError, statIfThere } from "../../formats/files.js";
import { graphSchema } from "../../graph/schema.js";
import { listOf } from "../../wording.js";
import {
  CAPSULE_FORMAT,
  CAPSULE_VERSION,
  FEEDS_FILE,
  GRAPH_FILE,
  type Manifest,
  MANIFEST_FILE,
  SOURCES_FOLDER,
} from "./capsule-format.js";
import { CapsuleGraph } from "./capsule-graph.js";
import type { ScriptSources } from "./sources.js";
import type { Trace } from "./trace.js";

/** A GraphDef version from after the last change in what an attribute means. */
const PRODUCER = 1000;

export async function saveCapsule(folder: string, trace: Trace, sources: ScriptSources): Promise<void> {
  const graph = await CapsuleGraph.of(trace);
  const copies = new Map<string, string>();
  const copyName = (path: string, name: string): string => {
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
  const lacking = `TensorStep cannot compute ${listOf([...graph.unsupported])}, so their recorded outputs are fed.`;
  const manifest: Manifest = {
    format: CAPSULE_FORMAT,
    version: CAPSULE_VERSION,
    run: trace.ops.at(-1)?.event.run ?? 0,
    facts: trace.message.facts,
    caveats: [...trace.message.caveats, ...(graph.unsupported.size > 0 ? [lacking] : [])],
    init: graph.init,
    fetches: graph.fetches,
    targets: graph.targets,
    nodes: Object.fromEntries(nodes),
  };

  // It gets its name only when it is whole.
  let draft: string | undefined;
  try {
    await mkdir(dirname(folder), { recursive: true });
    draft = await mkdtemp(`${folder}.unfinished-`);
    await mkdir(join(draft, SOURCES_FOLDER));
    await writeFile(join(draft, GRAPH_FILE), encodeGraph(graph.nodes));
    await writeFile(join(draft, FEEDS_FILE), encodeGraph(graph.feeds));
    await writeFile(join(draft, MANIFEST_FILE), JSON.stringify(manifest));
    for (const [path, name] of copies)
      if (await statIfThere(path)) await copyFile(path, join(draft, SOURCES_FOLDER, name));
    if (await statIfThere(folder)) await rmdir(folder);
    await rename(draft, folder);
  } catch (error) {
    if (draft) await rm(draft, { recursive: true, force: true });
    throw fileError(`write the capsule ${folder}`, error);
  }
}

function encodeGraph(node: readonly object[]): Uint8Array {
  return graphSchema("GraphDef")
    .encode({ node, versions: { producer: PRODUCER } })
    .finish();
}
