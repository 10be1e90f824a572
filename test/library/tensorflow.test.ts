import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { addDebugTensorWatch, DumpingDebugWrapperSession, Session, watchGraph } from "../../src/library/index.js";
import { scratchFolder } from "../support/graphs.js";
import { startPython } from "../support/python.js";
import { tensorFlow1Python, tensorFlowPython } from "../support/real.js";
import { ROOT, runProgram } from "../support/run.js";

describe.each([
  ["2", tensorFlowPython()],
  ["1", tensorFlow1Python()],
])("TensorFlow %s", (_, python) => {
  it.skipIf(!python)("loads our dumps and receives our stream, with the values that it computes itself", async () => {
    const folder = scratchFolder();
    const peer = startPython(python, join(import.meta.dirname, "tensorflow_peer.py"), [folder]);
    onTestFinished(peer.kill);
    const { port, debugOps, feeds, fetches } = await peer.receive();

    const session = await Session.open(join(folder, "graph.pb"));
    await session.run("init");
    const options = {};
    const debugUrls = [`file://${join(folder, "ours")}`, `grpc://127.0.0.1:${port}`];
    watchGraph(options, session.graph, { debugOps, debugUrls, tolerateDebugOpCreationFailures: true, globalStep: 12 });
    addDebugTensorWatch(options, "train", { outputSlot: -1, debugUrls: `file://${join(folder, "completion")}` });
    await session.run(fetches, feeds, options);

    await new DumpingDebugWrapperSession(session, join(folder, "root")).run("layer/log", feeds);
    await runProgram({
      program: join(ROOT, "test/fixtures/keras/dense_export/model"),
      dumpRoot: join(folder, "called"),
    });
    const runIn = (root: string) => join(folder, root, readdirSync(join(folder, root))[0]);
    peer.send([join(folder, "ours"), join(folder, "completion"), runIn("root"), runIn("called")]);

    const report = await peer.receive();
    expect(report.dumpDifferences).toEqual({});
    expect(report.streamDifferences).toEqual({});
    // `big` takes 4.8 MB, which is two chunks.
    const kinds = ["big:0", "words:0", "half:0", "empty:0", "never:0", "steps:0", "split:1", "while/mul:0"];
    expect(report.compared).toEqual(expect.arrayContaining(kinds.map((tensor) => `${tensor}:DebugIdentity`)));
    expect(report.compared).toEqual(expect.arrayContaining(["out:0:DebugNanCount", "never:0:DebugNumericSummary"]));
    for (const metadata of report.metadata)
      expect(metadata).toMatchObject({ global_step: 12, input_names: ["x:0"], target_nodes: ["train"] });
    expect(report).toMatchObject({
      inputsOfScaled: ["layer/log", "layer/weights/read"],
      streamedGraph: true,
    });
    const [completion, wrapped, called] = report.others;
    expect(completion).toEqual(["train:-1:DebugIdentity"]);
    expect(wrapped).toEqual(["layer/log:0:DebugIdentity", "x:0:DebugIdentity"]);
    expect(called).toContainEqual(expect.stringMatching(/^StatefulPartitionedCall.*\/MatMul:0:DebugIdentity$/));

    const gated = {};
    const debugUrl = `grpc://127.0.0.1:${port}/gated`;
    watchGraph(gated, session.graph, { debugOps: "DebugIdentity(gated_grpc=true)", debugUrls: debugUrl });
    await session.run("out", feeds, gated);
    peer.send("done");
    const { received, gatedWatches } = await peer.receive();
    expect(received).toEqual(["layer/log:0:DebugIdentity", "out:0:DebugIdentity"]);
    expect(gatedWatches).toBeGreaterThan(20);
  });
});
