// One MatMul of a fed matrix and constant weights, beside TF.js's WebAssembly back end.
import { withContenders } from "../support/inference.js";
import { forEachModel } from "../support/models.js";
import { median, printTable, race, ratio } from "../support/race.js";
import type { ModelWriter } from "../support/tfjs-writer.js";

const SIZES = [
  [128, 128, 128],
  [512, 512, 512],
  [1024, 1024, 1024],
  [1, 1024, 1024],
  [4096, 27, 30],
];

export async function run(): Promise<void> {
  const rows: Record<string, string>[] = [];
  for (const [m, k, n] of SIZES) {
    const define = (model: ModelWriter): void =>
      void model.op("MatMul", [model.input([m, k]), model.random([k, n], k)], {
        transpose_a: false,
        transpose_b: false,
      });
    const speed = (laps: readonly number[]): string => `${((2e-6 * m * k * n) / median(laps)).toFixed(1)} GFLOP/s`;
    const measure = async (name: string, path: string): Promise<void> => {
      const laps = await withContenders(path, ({ filtered, tfjs }) => race({ filtered, tfjs }, 7));
      rows.push({
        Product: name,
        "With the culprit filter": speed(laps.filtered),
        "TF.js": speed(laps.tfjs),
        "Time against TF.js": ratio(laps.filtered, laps.tfjs),
      });
    };
    await forEachModel([], measure, { [`[${m},${k}] × [${k},${n}]`]: define });
  }
  printTable(rows);
}
