import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Comparison, type CompareOptions } from "../../../src/engine/compare/comparison.js";
import { openSides } from "../../../src/engine/compare/sides.js";
import { compareValues } from "../../../src/engine/compare/values.js";
import type { LaunchConfiguration } from "../../../src/engine/debuggee/launch.js";
import { Tensor } from "../../../src/engine/tensor/tensor.js";
import { DumpingDebugWrapperSession, Session } from "../../../src/library/index.js";
import { Editor } from "../../support/editor.js";
import { constant, node, placeholder, scratchFile, scratchFolder, textGraph, variable } from "../../support/graphs.js";
import { ROOT, tensorstep } from "../../support/run.js";

const floats = (...values: number[]) => Tensor.of("float32", values);

async function compare(config: LaunchConfiguration, other: string, options: CompareOptions = {}) {
  const notices: string[] = [];
  const sides = await openSides(config, other, { program() {}, notice: (text) => notices.push(text) });
  const tally = await new Comparison(sides, options).compareAll();
  return { tally, notices, found: [...tally.findings.values()] };
}

/** `level` starts at [2, 4] and drops after each run, but to no less than `floor`. */
function tank(floor: number) {
  return textGraph(
    placeholder("x", [2]),
    variable("level", [2, 4]),
    constant("one", 1),
    constant(`floor_${floor}`, floor),
    node("lower", "Sub", ["level/read", "one"]),
    node("kept", "Maximum", ["lower", `floor_${floor}`]),
    node("store", "AssignVariableOp", ["level", "kept"], { dtype: "type: DT_FLOAT" }),
    node("y", "Mul", ["kept", "x", "^store"]),
  );
}

/** Counts up to `limit` in a Switch/Merge loop, and clips each count. */
function loop(scope: string, limit: number, cap: number) {
  const frame = { frame_name: `s: "${scope}"` };
  const inside = (name: string, value: number) =>
    constant(`${scope}/${name}_${value}`, value) +
    node(`${scope}/${name}`, "Enter", [`${scope}/${name}_${value}`], { ...frame, is_constant: "b: true" });
  const member = (name: string, op: string, inputs: string[]) =>
    node(
      `${scope}/${name}`,
      op,
      inputs.map((input) => `${scope}/${input}`),
      op === "Enter" ? frame : {},
    );
  const parts = [
    member("enter", "Enter", ["one_1"]),
    member("i", "Merge", ["enter", "next"]),
    member("less", "Less", ["i", "limit"]),
    member("cond", "LoopCond", ["less"]),
    member("switch", "Switch", ["i", "cond"]),
    member("clip", "Minimum", ["switch:1", "cap"]),
    node(`${scope}/add`, "Add", [`${scope}/switch:1`, `${scope}/one`, `^${scope}/clip`]),
    member("next", "NextIteration", ["add"]),
    member("exit", "Exit", ["switch"]),
  ];
  return inside("one", 1) + inside("limit", limit) + inside("cap", cap) + parts.join("");
}

describe("two tensors", () => {
  it.each([
    [floats(1, 2), Tensor.of("int32", [1, 2, 3]), "the shape is [2] against [3]"],
    [floats(1), Tensor.of("float64", [1]), "the dtype is float32 against float64"],
    [
      floats(9, NaN, Infinity),
      floats(1, 2, -Infinity),
      "2 of 3 elements differ in Inf or NaN, first at [1]: NaN against 2",
    ],
    [floats(NaN, 1.5, 7), floats(NaN, 1, 3), "2 of 3 elements differ, most at [2]: 7 against 3, off by 4"],
    [floats(-1e9, 1), floats(-1e9, 1.5), "1 of 2 elements differs, at [1]: 1 against 1.5, off by 0.5"],
    [
      Tensor.scalar("int64", 2n ** 60n),
      Tensor.scalar("int64", 2n ** 60n + 1n),
      expect.stringMatching(/6 against \d+7$/),
    ],
    [floats(1, NaN), { kind: "summary" as const, isBad: false }, "it holds Inf or NaN against no Inf or NaN"],
  ])("differ %#", (a, b, text) => expect(compareValues(a, b, {})).toMatchObject({ text }));

  it("agree within the tolerance, and never for want of values", () => {
    expect(compareValues(floats(100, 1e-5, NaN), floats(100.001, -1e-5, NaN), {})).toBe("same");
    expect(compareValues(floats(100, 1e-5), floats(100, -1e-5), { atol: 0 })).toMatchObject({ index: [1] });
    expect(compareValues(floats(1), floats(1.05), { rtol: 0.1 })).toBe("same");
    expect(compareValues(floats(1), { kind: "summary", shape: [1], isBad: false }, {})).toBe("unrecorded");
  });
});

describe("tensorstep diff", () => {
  it("reports the first difference in execution order, over several runs, and what it left out", () => {
    const args = ["diff", tank(0).program, tank(-5).program, "--runs", "4"];
    const { status, stdout } = tensorstep([...args, "--feed", "x=[10,1]"]);
    expect(status).toBe(1);
    expect(stdout).toMatch(
      /First difference: kept \(Maximum\) .* in run 2: 1 of 2 elements differs, at \[0\]: 0 against -1/,
    );
    expect(stdout).toMatch(/\n {2}y:0 +Mul +run 2 \(2 times\) +1 of 2 elements differs, at \[0\]: 0 against -10/);
    expect(stdout).toContain("has no counterpart: floor_0:0");
    expect(JSON.parse(tensorstep([...args, "--json"]).stdout)).toMatchObject({
      first: { run: 2, node: "kept", kind: "values", index: [0], absoluteError: 1 },
      outputs: { "y:0": "differs" },
      onlyInB: ["floor_-5:0"],
    });
    expect(tensorstep([...args, "--atol", "30"])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/No difference in 8 tensors/),
    });
  });

  it("does not call two programs equal when they share nothing but a feed", () => {
    const [a, b] = ["a", "b"].map(
      (name) => textGraph(placeholder("x"), node(`${name}1`, "Neg", ["x"]), node(`${name}2`, "Abs", ["x"])).program,
    );
    expect(tensorstep(["diff", a, b])).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringMatching(/Nothing could be compared/),
    });
  });

  it("reports an op that fails on one side, and an input that has no match", async () => {
    const adding = (...addend: number[]) =>
      textGraph(
        placeholder("x", [2]),
        constant(`c${addend.length}`, addend),
        node("y", "Add", ["x", `c${addend.length}`]),
      );
    const { status, stdout } = tensorstep(["diff", adding(1, 2).program, adding(1, 2, 3).program]);
    expect([status, stdout]).toEqual([1, expect.stringMatching(/Failure: In .* y \(Add\) failed/)]);
    const needsTwo = textGraph(placeholder("x"), placeholder("z"), node("y", "Add", ["x", "z"]));
    await expect(compare(adding(1, 2), needsTwo.program)).rejects.toThrow("It needs z:0");
  });

  it.each([undefined, 0])("pairs loops by iteration, in any order, with a budget of %s", async (budget) => {
    const ends = (order: string[]) =>
      node(
        "y",
        "Add",
        order.map((scope) => `${scope}/exit`),
      );
    const a = textGraph(loop("p", 9, 99), loop("q", 9, 99), ends(["p", "q"]));
    const b = textGraph(loop("p", 9, 99), loop("q", 9, 5), ends(["q", "p"]));
    const { found } = await compare(a, b.program, { budget });
    expect(found.map(({ keys }) => keys[0])).toEqual(["q/cap:0", "q/clip:0"]);
    expect(found[1]).toMatchObject({ frame: { iteration: 5 }, executions: 3, a: "6", b: "5" });
  });

  it("pairs a function's tensors with their inlined copies, and the outputs whatever their names", async () => {
    const library = `library { function {
      signature { name: "f" input_arg { name: "v" type: DT_FLOAT } output_arg { name: "r" type: DT_FLOAT } }
      node_def { name: "dense/act" op: "Tanh" input: "v" } node_def { name: "Identity" op: "Identity" input: "dense/act:y:0" }
      ret { key: "r" value: "Identity:output:0" } } }`;
    const types = { Tin: "list { type: DT_FLOAT }", Tout: "list { type: DT_FLOAT }", f: 'func { name: "f" }' };
    const called = textGraph(
      placeholder("serve_x", [3]),
      node("PartitionedCall", "PartitionedCall", ["serve_x"], types),
      library,
    );
    const frozen = (op: string) =>
      textGraph(placeholder("x", [3]), node("dense/act", op, ["x"]), node("Identity", "Identity", ["dense/act"]))
        .program;
    expect((await compare(called, frozen("Tanh"))).tally.summary()).toBe(
      "No difference in 2 tensors compared in 1 run.",
    );
    expect((await compare(called, frozen("Sigmoid"))).found.map(({ keys }) => keys)).toEqual([
      ["PartitionedCall/dense/act:0", "dense/act:0"],
      ["PartitionedCall:0", "Identity:0"],
    ]);
  });
});

describe("against a dump", () => {
  const DUMPS = join(ROOT, "test", "fixtures", "dumps");

  it("repeats TensorFlow's recorded runs, and finds where an edited model leaves them", async () => {
    const [program, dump] = [join(DUMPS, "countdown.pbtxt"), join(DUMPS, "v1_root")];
    expect((await compare({ program }, dump)).tally.summary()).toMatch(/^No difference in 7 tensors .* in 4 runs/);
    const edited = scratchFile("edited.pbtxt", readFileSync(program, "utf8").replace('op: "Log"', 'op: "Log1p"'));
    const { found } = await compare({ program: dump }, edited);
    expect(found.map(({ node: { name } }) => name)).toEqual(["log", "loss"]);
  });

  /** A dump of two runs on different feeds. */
  async function dumpOf(program: string, options: object = {}) {
    const root = join(scratchFolder(), "dump");
    const session = new DumpingDebugWrapperSession(await Session.open(program), root, { watchFn: () => options });
    for (const x of [
      [1, 2],
      [-3, 4],
    ])
      await session.run("y", { x });
    await session.close();
    return root;
  }
  const noisy = (last: string, seed: number) =>
    textGraph(
      placeholder("x", [2]),
      constant("size", [2], "DT_INT32"),
      node("noise", "RandomUniform", ["size"], { dtype: "type: DT_FLOAT", seed: `i: ${seed}` }),
      node("noisy", "Mul", ["x", "noise"], { T: "type: DT_FLOAT" }),
      node("y", last, ["noisy"], { T: "type: DT_FLOAT" }),
    ).program;

  it("takes each run's feeds and random draws from it", async () => {
    const dump = await dumpOf(noisy("Abs", 1));
    const { found, notices } = await compare({ program: noisy("Relu", 2) }, dump);
    expect(found).toMatchObject([{ run: 1, keys: ["y:0", "y:0"], index: [0] }]);
    expect(notices).toEqual([expect.stringMatching(/from the dump.*: noise\.$/)]);
    const editor = await Editor.debug({ program: noisy("Relu", 2), compareWith: dump });
    await editor.outcome();
    expect([await editor.node(), await editor.evaluate("x[0]")]).toEqual(["y", "-3"]);
  });

  it("goes on from the first recorded tensor where it lacks a feed", async () => {
    const dump = await dumpOf(noisy("Abs", 1), { nodeNameRegexAllowlist: "noisy|y" });
    const { found, notices } = await compare({ program: noisy("Relu", 1) }, dump);
    expect(found).toMatchObject([{ run: 1, keys: ["y:0", "y:0"] }]);
    expect(notices[0]).toContain("The dump has no value of x");
  });

  it("does not take agreeing summaries for agreeing values", async () => {
    const [a, b] = [noisy("Neg", 1), await dumpOf(noisy("Abs", 1), { debugOps: "DebugNumericSummary" })];
    expect(tensorstep(["diff", a, b, "--feed", "x=[1,2]"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("no recorded values"),
    });
  });
});

describe("compareWith", () => {
  it("stops at the op that differs, with both values, going forwards and backwards", async () => {
    const config = { program: tank(0).program, compareWith: tank(-5).program, feeds: { x: [10, 1] }, runs: 4 };
    const editor = await Editor.debug(config);
    expect([await editor.outcome(), await editor.node()]).toEqual(["exception", "kept"]);
    expect(await editor.exception()).toMatch(/in run 2: .* 0 against -1/);
    expect(Object.keys(await editor.scope("Outputs"))).toEqual(["kept:0", `kept:0 in ${config.compareWith}`]);
    expect(await editor.evaluate("(out - other)[0]")).toBe("1");
    expect(editor.output).toContain("has no counterpart");
    await editor.move("continue");
    expect([await editor.node(), await editor.evaluate("run")]).toEqual(["level/read", "3"]);
    await editor.move("reverseContinue");
    expect([await editor.node(), await editor.evaluate("other[0]")]).toEqual(["kept", "-1"]);
  });
});

it.each(["train.py", "prices.ipynb"])("says what to compare in place of %s", async (name) => {
  const [script, model] = [name, "normalize.pbtxt"].map((file) => join(ROOT, "examples", file));
  await expect(compare({ program: model }, script)).rejects.toThrow(`${name} is a script. Compare a dump of it`);
});

it("stops loading the two models when it is cancelled", async () => {
  const broken = scratchFile("long.pbtxt", `${placeholder("x", [2]).repeat(1000)} node {`);
  const cancelled = AbortSignal.abort();
  const opening = openSides({ program: broken }, broken, { program() {}, notice() {} }, cancelled);
  await expect(opening).rejects.toBe(cancelled.reason);
});
