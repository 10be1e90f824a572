// Opening a dump and finding the culprit in its last run, beside TensorFlow's own readers. Needs TENSORSTEP_PYTHON.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { openBackend } from "../../src/engine/open.js";
import { findCulprit } from "../../src/engine/control/find.js";
import { withCommas } from "../../src/engine/support/wording.js";
import { printTable } from "../support/race.js";
import { inScratchFolder } from "../support/scratch.js";

interface Timing {
  readonly op?: string;
  readonly ms: number;
  readonly tensors: number;
  readonly megabytes: number;
}

/** In a process of its own, so that it starts cold and its peak memory is its own. */
async function findIn(program: string): Promise<void> {
  // Neither side's imports are timed, and `openBackend` would make this one.
  await import("../../src/engine/backends/dump/open.js");
  const start = process.cpuUsage();
  const backend = await openBackend({ program }, { program() {}, notice() {} });
  const { verdict } = await findCulprit(backend, [], async () => undefined);
  const { user, system } = process.cpuUsage(start);
  const megabytes = (process.resourceUsage().maxRSS * 1024) / 1e6;
  console.log(JSON.stringify({ op: verdict?.culprit?.node.op, ms: (user + system) / 1000, megabytes }));
}

export async function run([dump]: string[]): Promise<void> {
  if (dump) return findIn(dump);
  const python = process.env.TENSORSTEP_PYTHON;
  if (!python) return console.log("Skipped: set TENSORSTEP_PYTHON to a Python that has TensorFlow.");
  const answerOf = <Answer>(command: string, args: string[]): Answer =>
    JSON.parse(execFileSync(command, args, { encoding: "utf8", stdio: "pipe" })) as Answer;
  await inScratchFolder(async (scratch) => {
    const folders = [join(scratch, "v1"), join(scratch, "v2")];
    const peers = answerOf<Timing[]>(python, [join("bench", "support", "dump_peer.py"), ...folders]);
    const rows = peers.map((peer, index) => {
      const ours = answerOf<Timing>(process.execPath, [process.argv[1], folders[index]]);
      if (ours.op !== peer.op) throw new Error(`The culprit is ${ours.op}, and the peer's ${peer.op}`);
      return {
        Dump: `${["tfdbg v1", "Debugger V2"][index]}, ${withCommas(peer.tensors)} tensors`,
        TensorStep: `${(ours.ms / 1000).toFixed(2)} s`,
        "Peak memory": `${ours.megabytes.toFixed(0)} MB`,
        TensorFlow: `${(peer.ms / 1000).toFixed(2)} s`,
        "Times faster": (peer.ms / ours.ms).toFixed(1),
      };
    });
    printTable(rows);
  });
}
