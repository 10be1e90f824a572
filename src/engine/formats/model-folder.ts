import { join } from "node:path";
import { UnsupportedError, UserError } from "../support/errors.js";
import { listOf, printable } from "../support/wording.js";
import { isDraft } from "./drafts.js";
import { listFolder, statIfThere } from "./files.js";

const MODEL_FILES = ["saved_model.pb", "saved_model.pbtxt", "model.json"];

async function ownFileIn(folder: string): Promise<string | undefined> {
  const names = await listFolder(folder).catch(() => []);
  // Sorting puts the usual, lower-case spelling last.
  const [name] = MODEL_FILES.flatMap((wanted) => names.findLast((name) => name.toLowerCase() === wanted) ?? []);
  return name && join(folder, name);
}

/** The file with the graph, in a model's folder, a folder of numbered versions for serving, or a training folder. */
export async function modelFileIn(folder: string): Promise<string> {
  if (isDraft(folder)) throw new UserError(`${folder} was not written to its end. Delete it, and save it again.`);
  const names = await listFolder(folder);
  const newestFirst = names.filter((name) => /^\d+$/.test(name)).sort((a, b) => Number(b) - Number(a));
  for (const version of [".", ...newestFirst]) {
    const own = await ownFileIn(join(folder, version));
    if (own) return own;
  }

  const { latestMetaGraphIn, locateNamed } = await import("./checkpoint/locate.js");
  const latest = await latestMetaGraphIn(folder);
  if (latest) return latest;

  if (names.includes("config.json") && names.includes("model.weights.h5")) return join(folder, "config.json");
  if (names.includes("saved_model.cpb")) {
    throw new UnsupportedError(
      `${folder} is a chunked SavedModel, which TensorStep does not read. Debug a script that loads it.`,
    );
  }

  const candidates: string[] = [];
  for (const name of names) {
    const isModel =
      /\.(pb|pbtxt|meta|tflite|keras|h5)$/i.test(name) || (await statIfThere(join(folder, name, MODEL_FILES[0])));
    if (isModel) candidates.push(printable(name));
  }
  if (candidates.length > 0) {
    throw new UserError(`The folder ${folder} is not itself a model. Open one of those in it: ${listOf(candidates)}.`);
  }
  if (names.some((name) => name.endsWith(".index"))) return locateNamed(folder);
  throw new UserError(
    `The folder ${folder} holds no model: it has no saved_model.pb, saved_model.pbtxt or model.json. Name a model's file or folder.`,
  );
}
