import { statSync } from "node:fs";

/** Editors spell a path their own way: through a link, or with another case of drive letter. */
export function isSameFile(a: string, b: string): boolean {
  if (a === b) return true;
  try {
    const [first, second] = [a, b].map((path) => statSync(path, { bigint: true }));
    return first.dev === second.dev && first.ino === second.ino;
  } catch {
    return false;
  }
}
