// Inference beside TF.js's WebAssembly back end, which checks nothing, and beside native TensorFlow if
// TENSORSTEP_PYTHON names a Python that has it. Arguments: paths of TF.js `model.json` files.
import { defaultThreads, setThreads } from "../../src/engine/simd/threads.js";
import { type Contenders, withContenders } from "../support/inference.js";
import { forEachModel } from "../support/models.js";
import { withTensorFlow } from "../support/native.js";
import { type Laps, milliseconds, printTable, race, ratio } from "../support/race.js";

const ROUNDS = 21;
/** A network runs each of its ops' JavaScript only a few times, so that is optimised late, on either side. */
const WARM_UP_MS = 2000;

function rowOf(name: string, laps: Record<keyof Contenders, Laps> & { native?: Laps }): Record<string, string> {
  const { filtered, unfiltered, tfjs, native } = laps;
  return {
    Network: name,
    "With the culprit filter": milliseconds(filtered),
    "TF.js": milliseconds(tfjs),
    "Time against TF.js": ratio(filtered, tfjs),
    "Time against no filter": ratio(filtered, unfiltered),
    ...(native && { TensorFlow: milliseconds(native), "Time against TensorFlow": ratio(filtered, native) }),
  };
}

export async function run(paths: readonly string[]): Promise<void> {
  const python = process.env.TENSORSTEP_PYTHON;
  const rows: Record<string, string>[] = [];
  await forEachModel(paths, (name, path) =>
    withContenders(path, async (contenders, job, results) => {
      if (!python) return void rows.push(rowOf(name, await race(contenders, ROUNDS, WARM_UP_MS)));
      const alone = await withTensorFlow(python, 1, job, results, (native) =>
        race({ ...contenders, native }, ROUNDS, WARM_UP_MS),
      );
      // In Node.js, TF.js has only one thread.
      const threads = defaultThreads();
      setThreads(threads);
      const together = await withTensorFlow(python, threads, job, results, (native) =>
        race({ ours: contenders.filtered, native }, ROUNDS),
      );
      setThreads(1);
      rows.push({
        ...rowOf(name, alone),
        [`On ${threads} threads`]: `${milliseconds(together.ours)}, ${ratio(together.ours, together.native)}`,
      });
    }),
  );
  printTable(rows);
  if (!python) console.log("Native TensorFlow was left out: set TENSORSTEP_PYTHON to a Python that has it.");
}
