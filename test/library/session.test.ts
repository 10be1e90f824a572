import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { describe, expect, it } from "vitest";
import { decodeNpz } from "../../src/engine/formats/npz.js";
import {
  BaseDebugWrapperSession,
  type DType,
  MonitoredSession,
  OpError,
  type RunRequest,
  Session,
  Tensor,
  type TensorLike,
  UserError,
} from "../../src/library/index.js";
import { publicTensor } from "../../src/library/tensor.js";
import { constant, drainingTank, node, placeholder, textGraph } from "../support/graphs.js";
import { ROOT, runProgram } from "../support/run.js";

const openTank = () => Session.open(drainingTank().config.program);

describe("Session", () => {
  it("lays results out as the fetches were, and keeps variables between runs", async () => {
    const session = await openTank();
    await session.run(session.graph.initializers);
    const first = await session.run({ level: "level/read", rest: ["loss:0", "train", "^loss"] }, { x: [1, 3] });
    expect(first.level.toArray()).toEqual([2, 4]);
    expect(first.rest[0].toArray()).toEqual([-Math.fround(Math.SQRT2), -6]);
    expect(first.rest.slice(1)).toEqual([undefined, undefined]);
    expect((await session.run("level/read")).toArray()).toEqual([1, 3]);
  });

  it("shares no memory with what it was fed or has returned", async () => {
    const session = await Session.fromGraphDef(textGraph(placeholder("x"), constant("c", [1, 2])).text);
    const fed = new Float32Array([5]);
    const [x, c] = await session.run(["x", "c"], { x: fed });
    fed[0] = c.data[0] = 9;
    expect(x.item()).toBe(5);
    expect((await session.run("c")).toArray()).toEqual([1, 2]);
  });

  it("opens a binary GraphDef from memory, and a SavedModel by its signature's keys", async () => {
    const fromBytes = await Session.fromGraphDef(readFileSync(join(ROOT, "examples/distance.pb")));
    expect(fromBytes.graph).toMatchObject((await Session.open(join(ROOT, "examples/distance.pb"))).graph);

    const program = join(ROOT, "test/fixtures/keras/dense_export/model");
    const session = await Session.open(program);
    const input = session.graph.operations.find(({ name }) => name.startsWith("serving_default_"))!;
    const { fetched } = await runProgram({ program, fetches: [input.name, "output_0"] });
    const [x, expected] = [...fetched.values()];
    const feed = Tensor.from(x.data as Float32Array, { shape: x.shape });
    const output = await session.run("output_0", { [input.name.replace("serving_default_", "")]: feed });
    expect(output.data).toEqual(expected.data);
    expect(session.graph.initializers).toEqual([]);
  });

  it("rejects with the failed op, and can run again", async () => {
    const session = await openTank();
    await session.run("level/Assign");
    const error = await session.run("loss", { x: [1, 2, 3] }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(OpError);
    expect(error).toMatchObject({ nodeName: "scaled", opType: "Mul", message: expect.stringContaining("[3]") });
    expect((await session.run("loss", { x: 0 })).shape).toEqual([2]);
  });

  it.each([
    ["los", {}, /Did you mean "loss"/],
    [7, {}, /A fetch must be a name/],
    ["loss", { y: 1 }, /feed "y" is not a node/],
    ["loss", { x: [[1], [2, 3]] }, /feed "x" does not fit .* differ in length/],
    ["loss", { x: [new Float32Array(2)] }, /typed array cannot be a row/],
    ["loss", { x: 1, "x:0": 2 }, /fed twice/],
    ["loss", new Map([["x", 1]]), /Feeds must be an object/],
  ])("refuses %s with %o", async (fetches, feeds, message) => {
    const error = await (await openTank()).run(fetches as never, feeds as never).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(message);
  });

  it("ends an endless run when its signal aborts, and refuses to run once closed", async () => {
    const frame = { frame_name: 's: "loop"' };
    const { text } = textGraph(
      constant("go", true, "DT_BOOL"),
      node("enter", "Enter", ["go"], frame),
      node("merge", "Merge", ["enter", "next"], { N: "i: 2" }),
      node("cond", "LoopCond", ["merge"]),
      node("switch", "Switch", ["merge", "cond"]),
      node("next", "NextIteration", ["switch:1"]),
      node("exit", "Exit", ["switch"]),
    );
    const session = await Session.fromGraphDef(text);
    await expect(session.run("exit", {}, { signal: AbortSignal.timeout(30) })).rejects.toThrow(/timeout/);
    await session.close();
    await expect(session.run("go")).rejects.toThrow(/closed/);
  });
});

describe("Tensor", () => {
  it("takes its dtype from its values, and gives them back", () => {
    for (const [values, dtype] of [
      [[[1.5], [NaN]], "float32"],
      [[2n ** 62n], "int64"],
      [[true, false], "bool"],
      ["é", "string"],
    ] as const) {
      expect(Tensor.from(values).dtype).toBe(dtype);
      expect(Tensor.from(values).toArray()).toEqual(values);
    }
    expect(inspect(Tensor.from(new Int32Array([1, 2]), { shape: [2, 1] }))).toMatch(/^Tensor int32\[2,1\] \[\[1\]/);
  });

  it("takes, from plain JavaScript, null for no dtype and a typed array for a shape", () => {
    const tensor = Tensor.from([1, 2], { dtype: null, shape: Int32Array.of(2, 1) } as never);
    expect([tensor.dtype, tensor.shape]).toEqual(["float32", [2, 1]]);
  });

  it("refuses what would change a value", () => {
    expect(() => Tensor.from([1.5], { dtype: "int32" })).toThrow(/1.5 is not a whole number/);
    expect(() => Tensor.from([1, 2, 3], { shape: [2, 2] })).toThrow(/do not fill/);
    expect(() => Tensor.from([1], { dtype: "float" as never })).toThrow(/Did you mean "float32"/);
    expect(() => Tensor.from([1, 2]).item()).toThrow(/not one number/);
  });
});

describe("wrappers and hooks", () => {
  it("calls a wrapper before and after each run, with the error of one that fails", async () => {
    const calls: unknown[] = [];
    class Logging extends BaseDebugWrapperSession {
      onRunStart({ fetches, runIndex }: RunRequest) {
        return void calls.push([runIndex, fetches]);
      }
      onRunEnd(_: RunRequest, error?: Error) {
        calls.push(error?.name);
      }
    }
    const session = new Logging(await openTank());
    await session.run("drop");
    await expect(session.run("level/read")).rejects.toThrow(OpError);
    expect(calls).toEqual([[0, "drop"], undefined, [1, "level/read"], "OpError"]);
  });

  it.each([undefined, new AbortController().signal])(
    "keeps the caller's signal beside a hook's (%#)",
    async (signal) => {
      const session = await MonitoredSession.create(await openTank(), {
        hooks: [{ beforeRun: () => ({ options: { signal } }) }],
      });
      await expect(session.run("drop", {}, { signal: AbortSignal.abort() })).rejects.toThrow(/aborted/);
    },
  );

  it("initializes, then lets hooks feed, fetch and ask to stop", async () => {
    const seen: unknown[] = [];
    const session = await MonitoredSession.create(await openTank(), {
      hooks: [
        { beforeRun: () => ({ feeds: { x: 1 } }), end: () => void seen.push("end") },
        {
          beforeRun: () => ({ fetches: "level/read" }),
          afterRun(context, level) {
            seen.push((level as Tensor).data[0]);
            if ((level as Tensor).data[0] === 0) context.requestStop();
          },
        },
      ],
    });
    await expect(session.run("train", { "x:0": 2 })).rejects.toThrow(/fed already/);
    while (!session.shouldStop()) expect(await session.run(["train"])).toEqual([undefined]);
    await session.close();
    expect(seen).toEqual([2, 1, 0, "end"]);
  });
});

describe("a TensorFlow Lite model", () => {
  const FIXTURES = join(ROOT, "test", "fixtures", "tflite");

  it("keeps its variables from run to run, as in a launch", async () => {
    const program = join(FIXTURES, "ops", "subgraphs", "model.tflite");
    const file = join(program, "..", "feeds.npz");
    const feeds = [...decodeNpz(readFileSync(file), file)].map(([name, array]) => [name, publicTensor(array)]);
    const read = "READ_VARIABLE/before";
    const session = await Session.open(program);
    const first = await session.run(read, Object.fromEntries(feeds));
    const second = await session.run(read, Object.fromEntries(feeds));
    const { fetched } = await runProgram({ program, feeds: file, fetches: [read], runs: 2 });
    expect(first.toArray()).toEqual([1, 2]);
    expect(second.toArray()).not.toEqual([1, 2]);
    expect(second.toArray()).toEqual(fetched.get(read)!.toNumbers());
  });

  it("takes floats as a quantized input's real values, and integers as raw ones", async () => {
    const session = await Session.open(join(FIXTURES, "conversions", "classifier", "int8_ends.tflite"));
    const { name } = session.graph.operations.find(({ type }) => type === "Placeholder")!;
    const fedAs = async (feed: TensorLike) => (await session.run(name, { [name]: feed })).data[0];
    const filled = (value: number, dtype: DType) => Tensor.from(Array(384).fill(value), { dtype, shape: [2, 8, 8, 3] });
    expect(await fedAs(filled(0.5, "float32"))).toBeCloseTo(0.5, 1);
    expect(await fedAs(filled(0.5, "float32").toArray())).toBeCloseTo(0.5, 1);
    expect(await fedAs(filled(-1, "float32"))).toBeCloseTo(-1, 1);
    expect(await fedAs(filled(-1, "int8"))).toBeCloseTo(0, 1);
    expect(await fedAs(filled(-1, "int8").toArray())).toBeCloseTo(0, 1);
  });
});
