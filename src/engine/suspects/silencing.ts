import { readFile } from "node:fs/promises";
import type { SourceLocation } from "../debuggee/sources.js";
import type { SuspectId } from "./suspect.js";

const COMMENT = /#\s*tensorstep:\s*ignore\b\s*(?:\[([^\]]*)\])?/gi;

export function silencingComment(id: SuspectId): string {
  return `# tensorstep: ignore[${id}]`;
}

/** Whether the line has `# tensorstep: ignore`, or `# tensorstep: ignore[id, …]` with this id. */
export function silences(line: string, id: SuspectId): boolean {
  return [...line.matchAll(COMMENT)].some(
    ([, ids]) =>
      ids
        ?.toLowerCase()
        .split(/[\s,]+/)
        .includes(id) ?? true,
  );
}

export async function isSilenced(id: SuspectId, { source, line }: SourceLocation): Promise<boolean> {
  // A file that is gone has no comment.
  const text = source.generated?.text() ?? (source.path ? await readFile(source.path, "utf8").catch(() => "") : "");
  return silences(text.split(/\r\n?|\n/, line)[line - 1] ?? "", id);
}
