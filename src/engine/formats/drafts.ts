/**
 * All output is written as a draft, which takes its name when it is whole. So a full disk or a kill harms no file, and
 * leaves nothing that looks complete.
 */
import { existsSync, renameSync, rmSync } from "node:fs";
import { mkdir, open, realpath } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { UserError } from "../support/errors.js";
import { fileError, requireRegularFile, statIfThere } from "./files.js";

const PREFIX = "incomplete_";
/** A draft's mark has a letter, since a user's own folder may well end in a date. */
const DRAFT_NAME = new RegExp(`^${PREFIX}.*_(?![0-9]+$)[0-9a-f]{8}$`, "s");
/** The target's own name may take all the 255 bytes that file systems allow. */
const NAME_CHARACTERS = 48;

export function isDraft(path: string): boolean {
  return DRAFT_NAME.test(basename(path));
}

/** The place for a file or folder that is being written. Its writer creates it. */
export class Draft {
  readonly path: string;

  constructor(
    private readonly target: string,
    folder = dirname(target),
  ) {
    const mark = Math.floor(Math.random() * 2 ** 28).toString(16);
    this.path = join(folder, `${PREFIX}${basename(target).slice(0, NAME_CHARACTERS)}_d${mark.padStart(7, "0")}`);
  }

  finish(): void {
    renameSync(this.path, this.target);
  }

  discard(): void {
    try {
      rmSync(this.path, { recursive: true, force: true });
    } catch {
      // Its name still says that it is incomplete, and the error that ended the writing matters more.
    }
  }
}

/** Tries the place before long work, since permissions do not tell of a full or read-only disk. */
export async function checkWritable(target: string, action: string): Promise<void> {
  let folder = dirname(resolve(target));
  while (!existsSync(folder) && folder !== dirname(folder)) folder = dirname(folder);
  const draft = new Draft(target, folder);
  try {
    await mkdir(draft.path);
  } catch (error) {
    throw fileError(action, error);
  }
  draft.discard();
}

/** The same for `writeWholeFile`, which makes no folder and replaces only a regular file. */
export async function checkWritableFile(path: string, action: string): Promise<void> {
  if (!(await statIfThere(dirname(path)))?.isDirectory())
    throw new UserError(`Cannot ${action}: there is no folder ${dirname(path)}. Check the path.`);
  const old = await statIfThere(path);
  if (old) requireRegularFile(old, action);
  await checkWritable(path, action);
}

/** `write` creates the file or folder at the path that it is given. `action` is as for `fileError`. */
export async function writeWhole(
  target: string,
  action: string,
  write: (draft: string) => Promise<void>,
): Promise<void> {
  const draft = new Draft(target);
  try {
    await write(draft.path);
    draft.finish();
  } catch (error) {
    draft.discard();
    throw fileError(action, error);
  }
}

/** The path holds either the old content or all of the new. */
export async function writeWholeFile(path: string, bytes: Uint8Array, { mayReplace = true } = {}): Promise<void> {
  const action = `write ${path}`;
  const old = await statIfThere(path);
  if (old) requireRegularFile(old, action);
  await writeWhole(old ? await realpath(path) : path, action, async (draft) => {
    const file = await open(draft, "wx", old?.mode);
    try {
      await file.writeFile(bytes);
      await file.sync();
    } finally {
      await file.close();
    }
    if (!mayReplace && (await statIfThere(path)))
      throw new UserError(`${path} is already there, and is left as it is. Choose another name.`);
  });
}
