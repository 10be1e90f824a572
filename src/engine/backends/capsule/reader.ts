import { basename, join } from "node:path";
import type { Backend } from "../../debuggee/backend.js";
import type { SourceFile } from "../../debuggee/sources.js";
import { messageOf, UserError } from "../../support/errors.js";
import { readWholeFile } from "../../formats/files.js";
import { loadModel } from "../../formats/load-model.js";
import type { RunEnd } from "../../graph/events.js";
import type { Graph } from "../../graph/graph.js";
import type { GraphDef } from "../../graph/messages.js";
import { decodeMessage, graphSchema } from "../../graph/schema.js";
import { tensorFromProto } from "../../graph/tensor-proto.js";
import type { LaunchConfiguration, Output } from "../../debuggee/launch.js";
import type { Tensor } from "../../tensor/tensor.js";
import { textOf } from "../../tensor/text.js";
import { EmbeddedBackend } from "../embedded/backend.js";
import { describeModel, type ModelInfo } from "../embedded/info.js";
import { prepareJob } from "../embedded/job.js";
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
import { CapsulePython, pythonOfStacks } from "./python-reader.js";
import { ScriptSources, sourceFileAt } from "../script/sources.js";

/** Opens a capsule in the embedded executor. */
export async function openCapsule(
  folder: string,
  config: LaunchConfiguration,
  output: Output,
  signal?: AbortSignal,
): Promise<Backend> {
  const manifest = await readPart(folder, MANIFEST_FILE, manifestFrom);
  const feeds = await readPart(folder, FEEDS_FILE, feedsFrom);
  const model = await loadModel(join(folder, GRAPH_FILE), {});
  const { init, fetches, targets, run, facts, caveats } = manifest;
  const job = await prepareJob({ ...model, runsInFileOrder: true }, { init, fetches, targets, ...config, feeds });
  const backend = await EmbeddedBackend.open(job, output, { signal, endRun: (end) => withLosses(end, manifest) });
  const place = Object.entries(facts).map(([name, value]) => `, ${name} ${value}`);
  output.notice(`This capsule holds run ${run} of a script${place.join("")}. Here it is run 0.`);
  caveats.forEach(output.notice);
  const sources = await readPart(folder, MANIFEST_FILE, () => sourcesOf(folder, manifest, model.graph));
  const running = model.graph.nodes.filter((node) => backend.willRun(node));
  const python = await readPart(folder, manifest.version === 1 ? MANIFEST_FILE : PYTHON_FILE, (bytes) => {
    const saved =
      manifest.version === 1 ? pythonOfStacks(manifest.nodes, running) : JSON.parse(textOf(bytes).trimStart());
    return new CapsulePython(saved, model.graph, (file) => sourceIn(folder, file));
  });
  return Object.assign(backend, { sources, python, isOneStep: true, runFacts: { "the script's run": run, ...facts } });
}

export interface CapsuleInfo extends ModelInfo, Pick<Manifest, "version" | "run" | "facts" | "caveats"> {
  /** The script's files that made its ops. */
  readonly sources: readonly string[];
}

export async function describeCapsule(folder: string): Promise<CapsuleInfo> {
  const described = await readPart(folder, MANIFEST_FILE, (bytes) => {
    const { version, run, facts, caveats, nodes } = manifestFrom(bytes);
    const files = Object.values(nodes).flatMap(({ stack }) => stack.map(({ file }) => basename(file)));
    return { version, run, facts, caveats, sources: [...new Set(files)] };
  });
  const model = describeModel(await loadModel(join(folder, GRAPH_FILE), {}));
  return { ...model, format: "capsule", ...described };
}

/** A loss is judged more strictly than another result, and the capsule must stop where the script did. */
function withLosses(end: RunEnd, { losses = [] }: Manifest): RunEnd {
  if (losses.length === 0) return end;
  const sinks = end.fetches.flatMap((fetch) => {
    const kinds = losses.includes(fetch.name) ? (["loss", "fetch"] as const) : (["fetch"] as const);
    return kinds.map((kind) => ({ ...fetch, kind }));
  });
  return { ...end, script: { sinks } };
}

/** A capsule may come from anyone, so it can name no file outside itself. */
function sourceIn(folder: string, file: string): SourceFile {
  return sourceFileAt(join(folder, SOURCES_FOLDER, basename(file)));
}

async function readPart<Part>(folder: string, name: string, parse: (bytes: Uint8Array) => Part): Promise<Part> {
  const bytes = await readWholeFile(join(folder, name), "capsule's file");
  try {
    return parse(bytes);
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`${join(folder, name)} is damaged (${messageOf(error)}). Save or copy the capsule again.`);
  }
}

function manifestFrom(bytes: Uint8Array): Manifest {
  const manifest = JSON.parse(textOf(bytes).trimStart()) as Manifest;
  if (manifest.format !== CAPSULE_FORMAT) throw new Error("it is not a capsule's manifest");
  if (manifest.version > CAPSULE_VERSION)
    throw new UserError(`This capsule has format version ${manifest.version}. Update TensorStep to open it.`);
  const lists = [manifest.init, manifest.fetches, manifest.targets, manifest.caveats, manifest.losses ?? []];
  if (!lists.every((list) => list.every((item) => typeof item === "string")) || !manifest.facts)
    throw new Error("a field has the wrong type");
  return manifest;
}

function feedsFrom(bytes: Uint8Array): Record<string, Tensor> {
  const { node } = decodeMessage<GraphDef>(graphSchema("GraphDef"), bytes);
  return Object.fromEntries(node.map(({ name, attr }) => [name, tensorFromProto(attr.value.tensor)]));
}

function sourcesOf(folder: string, { nodes }: Manifest, graph: Graph): ScriptSources {
  const sources = new ScriptSources();
  for (const node of graph.nodes) {
    if (!Object.hasOwn(nodes, node.name)) continue;
    const { stack, notes, isGradient } = nodes[node.name];
    const frames = stack.map(({ file, line, function: functionName }) => ({
      source: sourceIn(folder, file),
      line,
      functionName,
      isLibrary: false,
    }));
    sources.add(node, { stack: frames, notes, isGradient });
  }
  return sources;
}
