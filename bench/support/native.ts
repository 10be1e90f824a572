import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Job } from "../../src/engine/backends/embedded/job.js";
import { decodeNpz, encodeNpz } from "../../src/engine/formats/npz.js";
import { formatEndpoint } from "../../src/engine/graph/graph.js";
import { graphSchema } from "../../src/engine/graph/schema.js";
import type { Tensor } from "../../src/engine/tensor/tensor.js";
import { type Contender, countCpuTime, requireAgreement } from "./race.js";
import { inScratchFolder, ROOT } from "./scratch.js";

/**
 * Offers the runs of a script in bench/support, in a process of its own, once its results agree with `ours`. The script
 * gets a folder that holds the job's feeds, and then `args`.
 */
export function withPeer<Result>(
  [python, script, ...args]: readonly string[],
  job: Job,
  ours: readonly Tensor[],
  use: (tensorflow: Contender) => Promise<Result>,
  prepare?: (folder: string) => void,
): Promise<Result> {
  return inScratchFolder(async (folder) => {
    prepare?.(folder);
    writeFileSync(join(folder, "feeds.npz"), encodeNpz(job.feeds));
    const child = spawn(python, [join(ROOT, "bench/support", script), folder, ...args]);
    let complaints = "";
    child.stderr.on("data", (text) => (complaints += text));
    child.on("error", (error) => (complaints += error.message));
    // A peer that has died is reported when its answer is missing.
    child.stdin.on("error", () => {});
    const answers = createInterface(child.stdout)[Symbol.asyncIterator]();

    const tensorflow: Contender = async (times) => {
      child.stdin.write(`${times}\n`);
      const { value, done } = await answers.next();
      if (done) throw new Error(`TensorFlow did not run ${job.model.file}:\n${complaints}`);
      countCpuTime(Number(value));
    };
    try {
      await tensorflow(0);
      const theirs = [...decodeNpz(readFileSync(join(folder, "results.npz")), "results.npz").values()];
      job.main.fetches.forEach(({ label }, i) => requireAgreement(label, ours[i].toNumbers(), theirs[i].toNumbers()));
      return await use(tensorflow);
    } finally {
      child.stdin.end();
    }
  });
}

/** Offers the job's graph in a Session of native TensorFlow. */
export function withTensorFlow<Result>(
  python: string,
  threads: number,
  job: Job,
  ours: readonly Tensor[],
  use: (tensorflow: Contender) => Promise<Result>,
): Promise<Result> {
  const writeGraph = (folder: string): void =>
    writeFileSync(join(folder, "graph.pb"), graphSchema("GraphDef").encode(job.model.graph.def).finish());
  const peer = [python, "native_peer.py", String(threads), ...job.main.fetches.map(formatEndpoint)];
  return withPeer(peer, job, ours, use, writeGraph);
}
