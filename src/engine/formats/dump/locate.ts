/** Tells dumps from other things, by what a folder holds. It is loaded at every start, so it imports little. */
import { readdirSync } from "node:fs";
import { basename, dirname } from "node:path";
import { isDraft } from "../drafts.js";
import { METADATA_PREFIX, parseRunFolderName } from "./v1-names.js";

export const V2_FILE =
  /^(tfdbg_events\..+)\.(metadata|source_files|stack_frames|graphs|execution|graph_execution_traces)$/;

export interface DumpLocation {
  readonly format: "tfdbg v1 dump" | "tfdbg v1 session root" | "Debugger V2 dump";
  readonly folder: string;
}

/** `path` is a dump's folder, or one of the files at its top. */
export function locateDump(path: string): DumpLocation | undefined {
  const isPart = V2_FILE.test(basename(path)) || basename(path).startsWith(METADATA_PREFIX);
  return dumpIn(path) ?? (isPart ? dumpIn(dirname(path)) : undefined);
}

function dumpIn(folder: string): DumpLocation | undefined {
  let names: string[];
  try {
    names = readdirSync(folder);
  } catch {
    return undefined;
  }
  if (names.some((name) => V2_FILE.test(name))) return { format: "Debugger V2 dump", folder };
  if (basename(folder).startsWith(`${METADATA_PREFIX}device_`)) return undefined;
  if (names.some((name) => name.startsWith(METADATA_PREFIX))) return { format: "tfdbg v1 dump", folder };
  const isRun = (name: string): boolean =>
    parseRunFolderName(name) !== undefined || (isDraft(name) && name.includes("_run_"));
  return names.some(isRun) ? { format: "tfdbg v1 session root", folder } : undefined;
}
