import { join } from "node:path";
import { UserError } from "../errors.js";
import { listOf, printable } from "../wording.js";
import { listFolder, statIfThere } from "./files.js";

const MODEL_FILES = ["saved_model.pb", "saved_model.pbtxt", "model.json"];

async function firstThere(paths: readonly string[]): Promise<string | undefined> {
  for (const path of paths) if (await statIfThere(path)) return path;
  return undefined;
}

/** The file with the graph, in a model's folder, a folder of numbered versions for serving, or a training folder. */
export async function modelFileIn(folder: string): Promise<string> {
  const names = await listFolder(folder);
  const newestFirst = names.filter((name) => /^\d+$/.test(name)).sort((a, b) => Number(b) - Number(a));
  const own = await firstThere(
    [".", ...newestFirst].flatMap((version) => MODEL_FILES.map((name) => join(folder, version, name))),
  );
  if (own) return own;

  const { latestIn } = await import("./checkpoint/locate.js");
  const latest = await latestIn(folder);
  if (latest && (await statIfThere(`${latest}.meta`))) return `${latest}.meta`;

  const { checkpointAdvice, EXPORT_KERAS } = await import("./foreign.js");
  if (names.includes("config.json") && names.some((name) => name.endsWith(".h5"))) {
    throw new UserError(`${folder} is a Keras model, which holds layers and no graph. ${EXPORT_KERAS}`);
  }
  const candidates: string[] = [];
  for (const name of names) {
    const isModel = /\.(pb|pbtxt|meta)$/.test(name) || (await statIfThere(join(folder, name, MODEL_FILES[0])));
    if (isModel) candidates.push(printable(name));
  }
  if (candidates.length > 0) {
    throw new UserError(`The folder ${folder} is not itself a model. Open one of those in it: ${listOf(candidates)}.`);
  }
  const index = names.find((name) => name.endsWith(".index"));
  if (index) throw new UserError(`${folder} is ${await checkpointAdvice(join(folder, index))}`);
  throw new UserError(
    `The folder ${folder} holds no model: it has no saved_model.pb, saved_model.pbtxt or model.json. Name a model's file or folder.`,
  );
}
