// Finding a NaN from a cold start, and in a long training, beside TensorFlow's own tools. It needs TENSORSTEP_PYTHON.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { milliseconds, printTable, ratio } from "../support/race.js";
import { inScratchFolder, ROOT } from "../support/scratch.js";

const ROUNDS = 3;
const RUNS = 1000;
const EXAMPLES = join(ROOT, "examples");

interface Answer {
  readonly culprit?: { readonly op: string; readonly run: number } | null;
  readonly op?: string;
  readonly run?: number | null;
  readonly seconds?: number;
}

function timed(command: string, args: readonly string[]): Answer & { ms: number } {
  const start = performance.now();
  const { stdout, stderr } = spawnSync(command, args, { encoding: "utf8" });
  if (!stdout) throw new Error(stderr);
  return { ...(JSON.parse(stdout) as Answer), ms: performance.now() - start };
}

export async function run(): Promise<void> {
  const python = process.env.TENSORSTEP_PYTHON;
  if (!python) return console.log("Skipped: set TENSORSTEP_PYTHON to a Python that has TensorFlow.");
  const find = (...args: string[]): ReturnType<typeof timed> =>
    timed(process.execPath, [join(ROOT, "dist/cli.js"), "find", ...args, "--json"]);
  const peer = (...args: string[]): ReturnType<typeof timed> =>
    timed(python, [join(ROOT, "bench/support/finding.py"), ...args]);

  await inScratchFolder(async (folder) => {
    // With a smaller learning rate the example stays finite, so that both sides check the same 1,000 runs.
    const calm = join(folder, "calm.pbtxt");
    writeFileSync(
      calm,
      readFileSync(join(EXAMPLES, "classifier.pbtxt"), "utf8").replace("float_val: 0.5", "float_val: 0.001"),
    );
    const training = [
      calm,
      "--feeds",
      join(EXAMPLES, "batch.npz"),
      "--fetch",
      "loss",
      "--target",
      "train",
      "--runs",
      String(RUNS),
    ];
    const laps = { cold: [] as number[], checked: [] as number[], ours: [] as number[], tfdbg: [] as number[] };
    for (let round = 0; round < ROUNDS; round++) {
      const [cold, checked] = [find(join(EXAMPLES, "normalize.pbtxt"), "--feed", "pixels=[[1,2,3,4]]"), peer()];
      const [ours, tfdbg] = [find(...training), peer(calm, String(RUNS))];
      if (cold.culprit?.op !== "RealDiv" || checked.op !== "RealDiv" || ours.culprit !== null || tfdbg.run !== null) {
        throw new Error(`The answers differ: ${JSON.stringify({ cold, checked, ours, tfdbg })}`);
      }
      laps.cold.push(cold.ms);
      laps.checked.push(checked.ms);
      laps.ours.push(ours.ms);
      laps.tfdbg.push(1000 * (tfdbg.seconds ?? NaN));
    }
    const row = (work: string, peerName: string, ours: number[], theirs: number[]): Record<string, string> => ({
      Work: work,
      TensorStep: milliseconds(ours),
      Peer: `${peerName}: ${milliseconds(theirs)}`,
      "Times faster": ratio(theirs, ours),
    });
    printTable([
      row("`find` from a cold start", "Python with `enable_check_numerics`", laps.cold, laps.checked),
      row("Checking 1,000 training runs", "tfdbg's dump, load and find", laps.ours, laps.tfdbg),
    ]);
  });
}
