/** Finds a checkpoint's prefix from what users have at hand. */
import { basename, dirname, join, resolve, win32 } from "node:path";
import { UserError } from "../../support/errors.js";
import { defineMessages } from "../../graph/schema.js";
import { listOf } from "../../support/wording.js";
import { decodeText, isInside, listFolder, readWholeFile, statIfThere } from "../files.js";
import { checkpointExists, V1_SHARD } from "./checkpoint.js";

const STATE_FILE = "checkpoint";
const FILE_SUFFIX = /\.(index|meta|data-\d{5}-of-\d{5})$/i;
/** It has two lines for each checkpoint that is kept. */
const MAX_STATE_BYTES = 64 * 2 ** 20;

const stateSchema = defineMessages(`
  message CheckpointState { string model_checkpoint_path = 1; repeated string all_model_checkpoint_paths = 2; }
`);

/** What a file's name is without `.index`, `.meta` or `.data-00000-of-00001`. */
function prefixOf(path: string): string {
  return path.replace(FILE_SUFFIX, "");
}

/** The latest checkpoint by the folder's state file, whether or not it is there. */
async function latestIn(folder: string): Promise<string | undefined> {
  const file = join(folder, STATE_FILE);
  if (!(await statIfThere(file))?.isFile()) return undefined;
  const { readTextMessage } = await import("../text/read.js");
  const text = decodeText(await readWholeFile(file, "checkpoint state file", MAX_STATE_BYTES), file);
  const { message } = readTextMessage<{ model_checkpoint_path: string }>(text, stateSchema("CheckpointState"), file);
  if (message.model_checkpoint_path === "") return undefined;
  // The path is often absolute, and from the machine that trained the model.
  const named = resolve(folder, message.model_checkpoint_path);
  if (isInside(named, folder) && checkpointExists(named)) return named;
  return join(folder, win32.basename(message.model_checkpoint_path));
}

export async function latestMetaGraphIn(folder: string): Promise<string | undefined> {
  const prefix = (await latestIn(folder))?.replace(V1_SHARD, "");
  return prefix && (await statIfThere(`${prefix}.meta`)) ? `${prefix}.meta` : undefined;
}

/** The user may name a prefix, one of the files, a state file, or a folder. */
export async function locateNamed(name: string): Promise<string> {
  const path = resolve(name);
  if (await statIfThere(`${path}.index`)) return path;
  const stats = await statIfThere(path);
  if (stats?.isDirectory()) return locateInFolder(path);
  const latest = stats && basename(path) === STATE_FILE ? await latestIn(dirname(path)) : undefined;
  if (latest) return latest;
  if (prefixOf(path) !== path && stats) return prefixOf(path);
  if (checkpointExists(path)) return path;
  const others = (await prefixesIn(dirname(path))).map((prefix) => basename(prefix));
  const hint =
    others.length > 0 ? `Its folder holds ${listOf(others)}.` : "Give its prefix, its .index file or its folder.";
  throw new UserError(`There is no checkpoint ${path}. ${hint}`);
}

async function locateInFolder(folder: string): Promise<string> {
  const latest = await latestIn(folder);
  if (latest) return latest;
  const prefixes = [...(await prefixesIn(folder)), ...(await prefixesIn(join(folder, "variables")))];
  if (prefixes.length === 1) return prefixes[0];
  if (prefixes.length === 0)
    throw new UserError(`The folder ${folder} holds no checkpoint. Give a checkpoint's prefix.`);
  const names = listOf(prefixes.map((prefix) => basename(prefix)));
  throw new UserError(`The folder ${folder} holds the checkpoints ${names}. Name one of them.`);
}

async function prefixesIn(folder: string): Promise<string[]> {
  const names = await listFolder(folder).catch(() => []);
  return names.filter((name) => name.endsWith(".index")).map((name) => join(folder, prefixOf(name)));
}

/** The checkpoint that was saved with a MetaGraph, if any of it is there. */
export async function locateBeside(metaGraphFile: string): Promise<string | undefined> {
  const folder = dirname(metaGraphFile);
  const prefix = metaGraphFile.replace(/(\.meta)?(\.(pb|pbtxt|txt))?$/i, "");
  if (await statIfThere(`${prefix}.index`)) return prefix;
  const hasShard = (await listFolder(folder)).some((name) => name.startsWith(`${basename(prefix)}.data-`));
  const isOtherFile = prefix !== metaGraphFile && !(await statIfThere(prefix))?.isDirectory();
  return hasShard || (isOtherFile && checkpointExists(prefix)) ? prefix : latestIn(folder);
}
