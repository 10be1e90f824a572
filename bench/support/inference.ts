import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { EmbeddedBackend } from "../../src/engine/backends/embedded/backend.js";
import { type Job, loadJob } from "../../src/engine/backends/embedded/job.js";
import { Controller } from "../../src/engine/debug/controller.js";
import { drain } from "../../src/engine/debug/drain.js";
import { parseEndpoint } from "../../src/engine/graph/graph.js";
import type { Output } from "../../src/engine/launch.js";
import type { Tensor } from "../../src/engine/tensor/tensor.js";
import { type Contender, requireAgreement } from "./race.js";

const SILENT: Output = { program() {}, notice() {} };
/** The path holds from here and from the bundle. */
const PEER = new URL("../../bench/support/tfjs-worker.js", import.meta.url);

export type Contenders = Record<"filtered" | "unfiltered" | "tfjs", Contender>;

function open(job: Job, runs: number): Promise<EmbeddedBackend> {
  return EmbeddedBackend.open({ ...job, runs }, SILENT);
}

/** Offers ways to run a TF.js graph model on generated feeds, once their results have been seen to agree. */
export async function withContenders<Result>(
  path: string,
  use: (contenders: Contenders) => Promise<Result>,
): Promise<Result> {
  const job = await loadJob({ program: path });
  const fetches = job.main.fetches.map(({ node, slot }) => (slot ? `${node}:${slot}` : node));
  const feeds = [...job.feeds].map(([name, { data, shape, dtype }]) => ({
    name: parseEndpoint(name).node,
    data,
    shape,
    dtype,
  }));

  // In a thread of its own, so that neither side's collector walks the other's heap. The two never run at once.
  const peer = new Worker(PEER, { workerData: { path, feeds, fetches } });
  const askPeer = async (times: number, wantsValues = false): Promise<Float32Array[]> => {
    peer.postMessage({ times, wantsValues });
    return (await once(peer, "message"))[0];
  };
  try {
    const expected = await askPeer(1, true);
    // The third run is the first that finds its weights already packed.
    const { lastRun, failure } = await drain(await open(job, 3));
    if (failure || !lastRun) throw new Error(`${path} fails: ${failure?.failure}`);
    lastRun.fetches.forEach(({ name, value }, i) => requireAgreement(name, (value as Tensor).toNumbers(), expected[i]));

    return await use({
      async filtered(times) {
        const stop = await new Controller(await open(job, times)).resume("continue");
        if (stop) throw new Error(`${path} stops on generated feeds, for the reason "${stop.reason}"`);
      },
      unfiltered: async (times) => drain(await open(job, times)),
      tfjs: askPeer,
    });
  } finally {
    await peer.terminate();
  }
}
