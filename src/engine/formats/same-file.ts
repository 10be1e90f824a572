/** Source identity: editors, Python and users each spell a file's path their own way. */
import { realpathSync } from "node:fs";
import nodePath, { type PlatformPath } from "node:path";

/** The same for two spellings of one path. It does not look at the disk, so a link and its target stay apart. */
export function pathKey(path: string, paths: PlatformPath = nodePath): string {
  if (paths.sep === "/") return paths.resolve(path);
  // Windows ignores case, VS Code lowers drive letters, and a long path has a prefix.
  const plain = path.replace(/^[\\/]{2}\?[\\/]UNC[\\/]/i, "\\\\").replace(/^[\\/]{2}\?[\\/]/, "");
  return paths.resolve(plain).toLowerCase();
}

/** The same for all paths of one file. Only the file system knows of links, and whether it tells case or accents apart. */
export function fileKey(path: string): string {
  try {
    return pathKey(realpathSync.native(path));
  } catch {
    return pathKey(path);
  }
}

export function isSameFile(a: string, b: string): boolean {
  return a === b || fileKey(a) === fileKey(b);
}
