import { basename, dirname, join } from "node:path";
import { statIfThere } from "../../formats/files.js";
import { MANIFEST_FILE } from "./format.js";

/** The capsule's folder, if the path is one or is its manifest. */
export async function locateCapsule(path: string): Promise<string | undefined> {
  const folder = basename(path) === MANIFEST_FILE ? dirname(path) : path;
  return (await statIfThere(join(folder, MANIFEST_FILE))) && folder;
}
