import { expect, test } from "vitest";
import { deviceFolderName, parseDeviceFolderName } from "../../../../src/engine/formats/dump/v1-names.js";
import { V2Dump } from "../../../../src/engine/formats/dump/v2-dump.js";
import { decodeDebugEvent } from "../../../../src/engine/formats/dump/v2-messages.js";
import { TraceStream } from "../../../../src/engine/formats/dump/v2-streams.js";
import { valueIn } from "../../../../src/engine/formats/dump/v2-values.js";
import {
  DebugDataReader,
  DebugDumpDir,
  hasInfOrNan,
  loadTensorFromEventFile,
  type Tensor,
} from "../../../../src/library/index.js";
import { dump, recordsOf, v2File } from "./support.js";

const CPU = "/job:localhost/replica:0/task:0/device:CPU:";

test("DebugDumpDir finds bad tensors in order of time, over all devices", () => {
  const dir = new DebugDumpDir(dump("v1_devices"));
  expect(dir.devices()).toEqual([`${CPU}0`, `${CPU}1`]);
  expect(dir.coreMetadata).toMatchObject([{ inputNames: ["x:0"], outputNames: ["loss:0"] }]);
  const [first, ...rest] = dir.find(hasInfOrNan, { firstN: 1 });
  expect([first.watchKey, first.deviceName, rest]).toEqual(["root:0:DebugIdentity", `${CPU}1`, []]);
  expect((loadTensorFromEventFile(first.filePath) as Tensor).toArray()).toEqual([2, NaN]);
  expect(dir.find(hasInfOrNan, { excludeNodeNames: "root|oss" }).map(({ nodeName }) => nodeName)).toEqual(["loss"]);
});

test("DebugDumpDir answers questions about the graph, without tfdbg's nodes", () => {
  const dir = new DebugDumpDir(dump("v1_loop"));
  expect(dir.nodes().filter((name) => name.startsWith("__"))).toEqual([]);
  expect([dir.nodeOpType("while/log"), dir.nodeDevice("while/log")]).toEqual(["Log", `${CPU}0`]);
  expect(dir.nodeInputs("while/log")).toEqual(["while/sub"]);
  expect(dir.nodeRecipients("while/sub")).toEqual(["while/log"]);
  expect(dir.nodeInputs("while/sub/x", { isControl: true })).toEqual(["while/Identity"]);
  expect(dir.transitiveInputs("while/log")).toContain("while/Merge");
  expect(dir.findSomePath("while/Cast", "while/log")).toEqual(["while/Cast", "while/sub", "while/log"]);
  expect(dir.findSomePath("while/log", "while/Cast")).toBeUndefined();
  expect(() => dir.nodeOpType("while/lug")).toThrow(/Did you mean "while\/log"/);
});

test("DebugDumpDir gives a value for each execution, and marks an uninitialized one", () => {
  const logs = new DebugDumpDir(dump("v1_loop")).getTensors("while/log", 0, "DebugIdentity") as Tensor[];
  expect(logs.map((log) => log.item())).toEqual([Math.fround(Math.LN2), 0, -Infinity]);
  const odd = new DebugDumpDir(dump("v1_odd"));
  expect(odd.getTensors("fresh", 0, "DebugIdentity")).toMatchObject([{ kind: "uninitialized" }]);
  expect(odd.getTensors("weight", 0, "DebugIdentity")).toMatchObject([{ dtype: "resource" }]);
  expect((odd.getTensors("words", 0, "DebugIdentity")[0] as Tensor).toArray()).toEqual(["a", "bc"]);
  expect(odd.find(hasInfOrNan)).toEqual([]);
});

test("a device's folder name reads back", () => {
  const device = "/job:my_job/replica:0/task:1/device:XLA_CPU:0";
  expect(parseDeviceFolderName(deviceFolderName(device))).toBe(device);
});

test("DebugDataReader streams executions and traces, with their source lines", () => {
  const reader = new DebugDataReader(dump("nested_full_health"));
  const bad = [...reader.graphExecutionTraces()].find((trace) => trace.hasInfOrNan && trace.opType === "Log")!;
  expect(bad).toMatchObject({ graphName: "compress", value: { dtype: "float32", size: 2, counts: { negInf: 1 } } });
  const { filePath, line } = bad.stackTrace().findLast((frame) => frame.filePath.endsWith("train.py"))!;
  expect(reader.sourceLines(filePath)?.[line - 1]).toContain("tf.math.log");
  expect([...reader.executions()].filter(({ graphId }) => graphId)).toHaveLength(4);
  expect(reader.skipped).toEqual([]);
});

test.each(["loops_full_health", "masked_concise", "decoys_curt", "nested_shape"])(
  "a trace in %s has the summary in its own record, as an object of its own",
  (name) => {
    const recorded = recordsOf(v2File(dump(name), "graph_execution_traces")).map((data) => {
      const trace = decodeDebugEvent({ data }).graph_execution_trace!;
      return valueIn(trace.tensor_debug_mode, trace.tensor_proto);
    });
    const files = V2Dump.read(dump(name), () => {});
    const traces = new TraceStream(files, files.fileSets[0]);
    const values = recorded.map(() => traces.tracedValue(traces.next()!));
    expect(values).toEqual(recorded);
    expect(new Set(values).size).toBe(values.length);
  },
);
