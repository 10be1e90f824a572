import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, it } from "vitest";
import { decodeNpz } from "../../../src/engine/formats/npz.js";
import { difference } from "../../support/compare.js";
import { scratchFolder } from "../../support/graphs.js";
import { tensorFlowPython } from "../../support/real.js";
import { ROOT, runProgram } from "../../support/run.js";

// Another seed explores other graphs: TENSORSTEP_FUZZ_SEED=7
const SEED = process.env.TENSORSTEP_FUZZ_SEED ?? "0";
const GRAPHS = 400;

describe.skipIf(!tensorFlowPython())("random graphs with special values", () => {
  it("give the same results here as in TensorFlow", { timeout: 120_000 }, async () => {
    const cwd = scratchFolder();
    const script = ["-m", "scripts.fixtures.random_graphs", cwd, "--seed", SEED, "--count", String(GRAPHS)];
    await promisify(execFile)(tensorFlowPython(), script, { cwd: ROOT });

    const expected = decodeNpz(readFileSync(join(cwd, "expected.npz")), "expected.npz");
    expect(expected.size).toBeGreaterThan(GRAPHS);
    const { fetched, failure } = await runProgram({ cwd, program: "graph.pb", fetches: [...expected.keys()] });
    expect(failure && `${failure.node.name}: ${failure.failure}`).toBeUndefined();
    const differences = [...expected].map(([key, right]) => [key, difference(fetched.get(key)!, right)]);
    expect(Object.fromEntries(differences.filter(([, found]) => found))).toEqual({});
  });
});
