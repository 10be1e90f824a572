import { dirname, extname, resolve } from "node:path";
import { parseDataPath } from "../engine/backends/embedded/data/file.js";
import type { LaunchConfiguration } from "../engine/debuggee/launch.js";
import { keysOf } from "../engine/debuggee/launch-schema.js";
import { checkWritableFile } from "../engine/formats/drafts.js";
import { isInside, readFileStart, statIfThere } from "../engine/formats/files.js";
import { fileKey } from "../engine/formats/same-file.js";
import { UserError } from "../engine/support/errors.js";
import { textOf } from "../engine/tensor/text.js";

/** A mistyped `--out` must cost the user neither a long run nor a file. */
export async function checkOutFile(path: string, config: LaunchConfiguration): Promise<void> {
  await checkWritableFile(path, `write ${path}`);
  const old = await statIfThere(path);
  if (old?.isFile() && (await mayBeInput(path, await inputsOf(config))))
    throw new UserError(`--out would replace ${path}, which may be one of this command's inputs. Choose another name.`);
}

async function inputsOf(config: LaunchConfiguration): Promise<string[]> {
  const values = keysOf("launch").flatMap(([name, { path }]) => (path === "input" ? [config[name] ?? []] : []));
  const items = values.flatMap((value) => (typeof value === "object" ? Object.values(value) : [value]));
  const texts = items.filter((item) => typeof item === "string");
  const named = await Promise.all(texts.map((text) => parseDataPath(text, resolve(config.cwd ?? "."))));
  return named.map(({ path }) => fileKey(path));
}

/** A model also reads files that the command does not name, such as a checkpoint's parts. None of those is an `.npz`. */
async function mayBeInput(path: string, inputs: readonly string[]): Promise<boolean> {
  const key = fileKey(path);
  if (inputs.includes(key)) return true;
  const start = textOf(await readFileStart(path, "output file", 2));
  if (start === "" || (start === "PK" && extname(key) !== ".keras")) return false;
  return inputs.some((input) => isInside(key, dirname(input)));
}
