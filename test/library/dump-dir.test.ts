import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { DebugDataReader, DebugDumpDir, UserError } from "../../src/library/index.js";
import { scratchFolder } from "../support/graphs.js";
import { ROOT } from "../support/run.js";

const DUMPS = join(ROOT, "test", "fixtures", "dumps");

// The answers are those of tfdbg's own readers.
it("describes a wrapper's run as tfdbg does", () => {
  const dump = new DebugDumpDir(join(DUMPS, "v1_root", readdirSync(join(DUMPS, "v1_root")).sort()[0]));
  expect(dump).toMatchObject({ size: 8, runFeedKeysInfo: ["None"], runFetchesInfo: [expect.stringMatching(/loss:0/)] });
  expect([dump.loadedPartitionGraphs(), dump.partitionGraphs().length]).toEqual([true, 1]);
  expect(Object.values(dump.reconstructedNonDebugPartitionGraphs()).map(({ node }) => node.length)).toEqual([10]);
  expect([dump.nodeExists("log"), dump.nodeExists("exp")]).toEqual([true, false]);
  expect([dump.debugWatchKeys("log"), Object.keys(dump.nodeAttributes("log"))]).toEqual([
    ["log:0:DebugIdentity"],
    ["T"],
  ]);
  const key = ["log", 0, "DebugIdentity"] as const;
  const [path] = dump.getTensorFilePaths(...key);
  expect(dump.getDumpSizesBytes(...key)).toEqual([statSync(path).size]);
  expect(dump.getRelTimestamps(...key)).toEqual([Number(/\d+$/.exec(path)![0]) - dump.t0!]);
});

it("lists a Debugger V2 dump's graphs and sources", () => {
  const reader = new DebugDataReader(join(DUMPS, "gradient", "dump"));
  reader.update();
  expect(reader.tensorFlowVersion).toMatch(/^2\.19/);
  expect(reader.graphs().map(({ name }) => name)).toEqual(expect.arrayContaining(["step", "distance"]));
  expect(reader.sourceFiles()).toContain("/project/train.py");
});

it.each([
  ["v1_root", "a dump for each run"],
  ["gradient/dump", "DebugDataReader"],
  ["gradient", "not a tfdbg dump"],
])("does not take %s for a dump in which nothing is wrong", (folder, message) => {
  expect(() => new DebugDumpDir(join(DUMPS, folder))).toThrow(message);
});

it("takes an empty folder, and refuses a pattern that is none", () => {
  const dump = new DebugDumpDir(scratchFolder());
  expect(dump.size).toBe(0);
  expect(() => dump.find(() => true, { excludeNodeNames: "*" })).toThrow(UserError);
});
