/** Opens a model of any format, told by its content. Each reader is loaded when it is needed, for a quick start. */
import { isUtf8 } from "node:buffer";
import { resolve } from "node:path";
import { messageOf, UserError } from "../support/errors.js";
import type { GraphDef } from "../graph/messages.js";
import { decodeMessage, graphSchema } from "../graph/schema.js";
import { formatBytes, listOf, printable } from "../support/wording.js";
import { runAsync } from "../support/work.js";
import { byteStringOf } from "../tensor/text.js";
import { bareModel, type ProtoFile } from "./bare-model.js";
import { decodeText, readFileStart, readWholeFile, refuseGitLfsPointer, statIfThere } from "./files.js";
import type { Model } from "./model.js";
import { binaryFormatOf } from "./wire.js";

export interface LoadOptions {
  /** A checkpoint's prefix, its folder, or one of its files. */
  readonly checkpoint?: string;
  readonly signal?: AbortSignal;
}

type ProtoFormat = NonNullable<ReturnType<typeof binaryFormatOf>>;

/** Enough to reach the first node of a SavedModel, past the signatures of all the ops that it uses. */
const SNIFFED_BYTES = 2 ** 22;
/** JavaScript's strings end a little above this. */
const MAX_TEXT_BYTES = 500 * 2 ** 20;

/** The top-level fields that tell text formats apart. */
const TEXT_FORMATS: readonly [ProtoFormat, readonly string[]][] = [
  ["SavedModel", ["meta_graphs", "saved_model_schema_version"]],
  ["MetaGraph", ["graph_def", "meta_info_def"]],
  ["GraphDef", ["node", "library", "versions"]],
];

export async function loadModel(path: string, options: LoadOptions = {}): Promise<Model> {
  const isFolder = (await statIfThere(path))?.isDirectory();
  const file = isFolder ? await (await import("./model-folder.js")).modelFileIn(resolve(path)) : resolve(path);
  if (await namesCheckpoint(file)) return loadCheckpoint(file, options.signal);
  const start = await readFileStart(file, "model", SNIFFED_BYTES);
  if (start.length === 0) throw new UserError(`${file} is empty. Save or copy the model again.`);
  refuseGitLfsPointer(start, file, "the model");
  if (byteStringOf(start.subarray(4, 8)) === "TFL3") {
    if (options.checkpoint !== undefined)
      throw new UserError(`${file} holds its own weights, and takes no checkpoint.`);
    return (await import("./tflite/load.js")).loadTflite(file, await readWholeFile(file, "model"), options.signal);
  }
  const format = binaryFormatOf(start);
  if (!format && !isText(start)) return loadContainer(file, start, options.signal);
  if (!format) checkTextSize(file, (await statIfThere(file))?.size ?? 0);
  const bytes = start.length < SNIFFED_BYTES ? start : await readWholeFile(file, "model");
  return format
    ? loadProto(format, binaryFile(file, format, bytes), options.checkpoint)
    : loadText(file, bytes, options);
}

/** A checkpoint's prefix is no file, and its shards are raw values that could look like anything. */
async function namesCheckpoint(path: string): Promise<boolean> {
  return (await statIfThere(path)) ? /\.data-\d{5}-of-\d{5}$/.test(path) : Boolean(await statIfThere(`${path}.index`));
}

async function loadCheckpoint(path: string, signal?: AbortSignal): Promise<Model> {
  return (await import("./checkpoint/lone.js")).loadLoneCheckpoint(path, signal);
}

/** What is neither text nor a protocol buffer. */
async function loadContainer(file: string, start: Uint8Array, signal?: AbortSignal): Promise<Model> {
  const sign = byteStringOf(start.subarray(0, 64));
  if (sign.startsWith("\x89HDF")) return (await import("./keras/load.js")).loadHdf5(file);
  if (/^PK.{28}(metadata\.json|config\.json|model\.weights\.h5)/s.test(sign))
    return (await import("./keras/load.js")).loadArchive(file);
  if ((await import("./checkpoint/lone.js")).isCheckpointFile(file)) return loadCheckpoint(file, signal);
  throw await (await import("./foreign.js")).notAModel(file, start);
}

/** Binary formats have control bytes from their start. */
function isText(start: Uint8Array): boolean {
  return start.subarray(0, 256).every((byte) => byte >= 0x20 || (byte >= 0x09 && byte <= 0x0d));
}

function checkTextSize(file: string, size: number): void {
  if (size <= MAX_TEXT_BYTES) return;
  throw new UserError(`${file} takes ${formatBytes(size)}, and the limit for text is 500 MiB. Save it in binary.`);
}

function binaryFile(file: string, format: ProtoFormat, bytes: Uint8Array): ProtoFile {
  return {
    file,
    async read(type) {
      try {
        return { message: decodeMessage(type, bytes) };
      } catch (error) {
        const how = error instanceof RangeError ? "cut short or damaged" : `damaged (${messageOf(error)})`;
        throw new UserError(`The ${format} ${file} is ${how}. Save or copy it again.`);
      }
    },
  };
}

/** Also for text that has not been saved to `file` yet. */
export async function loadText(
  file: string,
  bytes: Uint8Array,
  { checkpoint, signal }: LoadOptions = {},
): Promise<Model> {
  checkTextSize(file, bytes.length);
  // A comment may be in any code page. The reader refuses a string that is.
  const text = new TextDecoder().decode(bytes);
  if (/^\s*\{/.test(text)) return loadJson(file, decodeText(bytes, file), checkpoint);
  if (/^\s*<(!doctype html|html)/i.test(text)) {
    throw new UserError(`${file} is a web page, not a model. Download the raw file instead of the page that shows it.`);
  }

  const [{ parseText }, { readTree, topLevelFields }] = [
    await import("./text/parse.js"),
    await import("./text/read.js"),
  ];
  const tree = await runAsync(parseText(text), signal);
  const fields = topLevelFields(tree);
  const format = TEXT_FORMATS.find(([, telling]) => telling.some((field) => fields.includes(field)))?.[0];
  if (format)
    return loadProto(
      format,
      { file, read: (type) => runAsync(readTree(tree, type, file, !isUtf8(bytes)), signal) },
      checkpoint,
    );
  // A model.json with a comment or the like before it: the JSON reader says what is wrong.
  if (text.includes('"modelTopology"')) return loadJson(file, text, checkpoint);
  if (fields.includes("model_checkpoint_path")) {
    throw new UserError(`${file} only lists checkpoints. Open its folder, or a .meta file there.`);
  }
  const seen = listOf(
    [...new Set(fields)].map((field) => `"${printable(field.slice(0, 40))}"`),
    3,
  );
  throw new UserError(
    `${file} is text, but not a TensorFlow graph: it has ${seen ? `${seen} where a graph has` : "no"} "node { … }" entries. ` +
      "Write a graph with tf.io.write_graph, or open a SavedModel.",
  );
}

async function loadJson(file: string, text: string, checkpoint?: string): Promise<Model> {
  const { loadJsonModel } = await import("./tfjs/graph-model.js");
  const model = await loadJsonModel(file, text);
  // Keras loads other weights itself.
  return model.kerasKind ? model : restoring(model, checkpoint);
}

async function loadProto(format: ProtoFormat, source: ProtoFile, checkpoint?: string): Promise<Model> {
  if (format === "GraphDef") {
    const { message, lines } = await source.read<GraphDef>(graphSchema("GraphDef"));
    return restoring(bareModel(format, source.file, message, lines), checkpoint);
  }
  const { loadMetaGraph, loadSavedModel } = await import("./meta-graph.js");
  return (format === "MetaGraph" ? loadMetaGraph : loadSavedModel)(source, checkpoint);
}

async function restoring(model: Model, checkpoint?: string): Promise<Model> {
  if (checkpoint === undefined) return model;
  return (await import("./checkpoint/restore-plan.js")).withNamedCheckpoint(model, checkpoint);
}
