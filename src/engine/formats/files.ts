import { type Dirent, readdirSync, realpathSync, type Stats } from "node:fs";
import { type FileHandle, open, readdir, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { messageOf, UserError } from "../support/errors.js";
import { byteStringOf } from "../tensor/text.js";
import { formatBytes, printable } from "../support/wording.js";

/** Protocol buffers end here too, so TensorFlow writes no larger graph. */
export const MAX_FILE_BYTES = 2 ** 31 - 1;

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file or folder. Check the path.",
  ENOTDIR: "a part of the path is a file, not a folder. Check the path.",
  EISDIR: "it is a folder, not a file.",
  EACCES: "permission is denied.",
  EPERM: "permission is denied.",
  EROFS: "the disk is read-only.",
  EEXIST: "a file is in the way. Name another place.",
  ENOTEMPTY: "a folder with files is in the way. Name another place.",
  ENOSPC: "the disk is full. Free some space.",
  EDQUOT: "the disk quota is used up. Free some space.",
  EFBIG: "the file would be larger than this disk or account allows. Name another place.",
  ELOOP: "its symbolic links form a loop.",
  ENAMETOOLONG: "the name is too long.",
};

/** Words a failed file operation. `action` completes "Cannot …", as in "read the model a.pb". */
export function fileError(action: string, error: unknown): UserError {
  if (error instanceof UserError) return error;
  const cause = CAUSES[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
  return new UserError(`Cannot ${action}: ${cause}`, { cause: error });
}

/** `undefined` if nothing can be reached at the path. */
export function statIfThere(path: string): Promise<Stats | undefined> {
  return stat(path).catch(() => undefined);
}

/** A pipe or a device could block for ever, or never end. */
export function requireRegularFile(stats: Stats, action: string): void {
  if (stats.isFile()) return;
  throw new UserError(
    `Cannot ${action}: it is ${stats.isDirectory() ? "a folder" : "a pipe or a device"}, not a file.`,
  );
}

async function readFrom(path: string, what: string, lengthFor: (size: number) => number): Promise<Uint8Array> {
  const action = `read the ${what} ${path}`;
  let file: FileHandle | undefined;
  try {
    const stats = await stat(path);
    requireRegularFile(stats, action);
    const bytes = Buffer.allocUnsafeSlow(lengthFor(stats.size));
    file = await open(path);
    let filled = 0;
    while (filled < bytes.length) {
      const { bytesRead } = await file.read(bytes, filled, bytes.length - filled, filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return bytes.subarray(0, filled);
  } catch (error) {
    throw fileError(action, error);
  } finally {
    await file?.close();
  }
}

/** `what` names the file's role in messages, such as "model" or "feed file". */
export function readWholeFile(path: string, what: string, limit = MAX_FILE_BYTES): Promise<Uint8Array> {
  return readFrom(path, what, (size) => {
    if (size <= limit) return size;
    throw new UserError(
      `Cannot read the ${what} ${path}: it takes ${formatBytes(size)}, and the limit is ${formatBytes(limit)}.`,
    );
  });
}

/** At most the first `length` bytes, to tell what a file is however large it is. */
export function readFileStart(path: string, what: string, length: number): Promise<Uint8Array> {
  return readFrom(path, what, (size) => Math.min(size, length));
}

/** A byte-order mark is dropped. */
export function decodeText(bytes: Uint8Array, file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new UserError(`${file} is not UTF-8 text. It may be UTF-16 or in a Windows code page. Save it as UTF-8.`);
  }
}

export async function listFolder(folder: string): Promise<string[]> {
  try {
    return (await readdir(folder)).sort();
  } catch (error) {
    throw fileError(`list the folder ${folder}`, error);
  }
}

/** In no order, and with each one's kind. Dumps have too many folders to wait for each. */
export function entriesIn(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    throw fileError(`list the folder ${folder}`, error);
  }
}

/** Git leaves such a stand-in where a large file was not fetched. `wanted` is what the file should hold. */
export function refuseGitLfsPointer(start: Uint8Array, file: string, wanted: string): void {
  if (!byteStringOf(start.subarray(0, 64)).startsWith("version https://git-lfs.")) return;
  throw new UserError(`${file} is a Git LFS pointer, not ${wanted}. Fetch the real file with \`git lfs pull\`.`);
}

/** Follows the symbolic links in as much of the path as exists. A checkpoint's prefix, for one, is no file. */
function realPathOf(path: string): string {
  const missing: string[] = [];
  for (let existing = path; ; existing = dirname(existing)) {
    try {
      return join(realpathSync.native(existing), ...missing);
    } catch {
      if (dirname(existing) === existing) return path;
      missing.unshift(basename(existing));
    }
  }
}

export function isInside(path: string, folder: string): boolean {
  const route = relative(folder, path);
  return route !== ".." && !route.startsWith(`..${sep}`) && !isAbsolute(route);
}

/** A file's folder, and that of its target if it is a link: download caches link each file of a model into one store. */
export function foldersOf(file: string): string[] {
  const [folder, store] = [dirname(file), dirname(realPathOf(file))];
  return store === realPathOf(folder) ? [folder] : [folder, store];
}

/** The real path of a file that a model names, which must lie in one of the folders. A relative one starts at the first. */
export function confine(path: string, folders: readonly string[]): string {
  const named = resolve(folders[0] ?? "", path);
  const real = realPathOf(named);
  if (folders.some((folder) => isInside(real, realPathOf(resolve(folder))))) return real;
  const isLink = folders.some((folder) => isInside(named, resolve(folder)));
  throw new UserError(
    `The model names the file ${printable(path)}, which ${isLink ? "links to a place" : "is"} outside its folder. ` +
      `TensorStep reads nothing outside. Copy the file into the model's folder${isLink ? "" : ", and name it there"}.`,
  );
}
