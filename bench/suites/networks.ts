// Inference beside TF.js's WebAssembly back end, which checks nothing. Arguments: paths of TF.js `model.json` files.
import { withContenders } from "../support/inference.js";
import { forEachModel } from "../support/models.js";
import { milliseconds, printTable, race, ratio } from "../support/race.js";

export async function run(paths: readonly string[]): Promise<void> {
  const rows: Record<string, string>[] = [];
  await forEachModel(paths, async (name, path) => {
    const { filtered, unfiltered, tfjs } = await withContenders(path, race);
    rows.push({
      Network: name,
      "With the culprit filter": milliseconds(filtered),
      "TF.js": milliseconds(tfjs),
      "Time against TF.js": ratio(filtered, tfjs),
      "Time against no filter": ratio(filtered, unfiltered),
    });
  });
  printTable(rows);
}
