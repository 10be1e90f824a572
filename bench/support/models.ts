import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { NETWORKS } from "./networks.js";
import { ModelWriter } from "./tfjs-writer.js";

/** Visits the TF.js graph models at the given paths, or else the networks that are built in. */
export async function forEachModel(
  paths: readonly string[],
  visit: (name: string, path: string) => Promise<void>,
  builtIn = NETWORKS,
): Promise<void> {
  for (const path of paths) await visit(basename(path), path);
  if (paths.length > 0) return;
  const folder = mkdtempSync(join(tmpdir(), "tensorstep-bench-"));
  try {
    for (const [name, define] of Object.entries(builtIn)) {
      const model = new ModelWriter();
      define(model);
      await visit(name, model.write(folder));
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}
