import fc from "fast-check";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Editor } from "../support/editor.js";
import { constant, drainingTank, node, placeholder, scratchFile, textGraph } from "../support/graphs.js";
import { ROOT } from "../support/run.js";
import { countingLoop } from "./support.js";

const EXAMPLES = join(ROOT, "examples");
const TANK = { program: join(EXAMPLES, "tank"), feeds: { steps: 5 }, runs: 10 };

describe("breakpoints", () => {
  it("bind to the node on any of its lines, and say why when they cannot", async () => {
    const { program, lineOf, text } = textGraph(
      constant("a", 1),
      node("b", "Neg", ["a"]),
      node("unused", "Neg", ["a"]),
    );
    const lines = [lineOf("b") + 2, lineOf("unused"), text.split("\n").length - 1].map((line) => ({ line }));
    const editor = await Editor.debug(
      { program, fetches: ["b"] },
      { lines, nodes: [{ name: "unsued" }, { name: "b", condition: "out >" }, { name: "/(/" }] },
    );
    expect(editor.placed).toMatchObject([
      { verified: true, line: lineOf("b") },
      { verified: false, message: expect.stringContaining("does not run") },
      { verified: false, message: expect.stringContaining("no node on this line") },
      { verified: false, message: expect.stringContaining('Did you mean "unused"') },
      { verified: false, message: expect.stringContaining("column 6") },
      { verified: false, message: expect.stringContaining("not a regular expression") },
    ]);
    expect([await editor.outcome(), await editor.node()]).toEqual(["breakpoint", "b"]);
  });

  it.each([
    ["scaled", "scaled"],
    ["scaled:0", "scaled"],
    ["level/r*", "level/read"],
    ["/^(loss|scaled)$/", "scaled"],
    ["op:Neg", "loss"],
  ])("match %s", async (name, first) => {
    const editor = await Editor.debug(drainingTank().config, { nodes: [{ name }] });
    await editor.outcome();
    expect(await editor.node()).toBe(first);
  });

  it.each([
    [{ hitCondition: "3" }, ["2"]],
    [{ hitCondition: ">= 5" }, ["4", "5"]],
    [{ hitCondition: "% 3" }, ["2", "5"]],
    [{ condition: "has_inf_or_nan", hitCondition: "2" }, ["4"]],
    [{ condition: "0 < min(`level`) <= 1 and op == 'Neg'" }, ["1"]],
  ])("with %j stop in the runs %j", async (options, runs) => {
    const editor = await Editor.debug(drainingTank().config, { nodes: [{ name: "loss", ...options }] });
    const seen = [];
    for (let outcome = await editor.outcome(); outcome !== "terminated"; outcome = await editor.move("continue"))
      seen.push(await editor.evaluate("run"));
    expect(seen).toEqual(runs);
  });

  it("log without stopping", async () => {
    const { config, lineOf } = drainingTank();
    const editor = await Editor.debug(
      { ...config, runs: 2 },
      { lines: [{ line: lineOf("level/read"), logMessage: "{name} {{{run}}}: {out} {nope}" }] },
    );
    expect(await editor.outcome()).toBe("terminated");
    expect(editor.output).toContain('level/read {1}: [1, 3] <No tensor or variable is named "nope".');
  });

  it("stop, and say why, when a condition cannot be judged", async () => {
    const editor = await Editor.debug(drainingTank().config, { nodes: [{ name: "loss", condition: "out < 0" }] });
    expect(await editor.outcome()).toBe("breakpoint");
    expect(editor.output).toContain("any() or all()");
  });

  it("fire when a variable is written", async () => {
    const editor = await Editor.debug(drainingTank().config, { nodes: [{ name: "root", hitCondition: "1" }] });
    await editor.outcome();
    expect((await editor.ask("dataBreakpointInfo", { name: "root" })).dataId).toBeNull();
    const { dataId } = await editor.ask("dataBreakpointInfo", { name: "level" });
    await editor.ask("setDataBreakpoints", { breakpoints: [{ dataId, condition: "level[0] == 0" }] });
    expect([await editor.move("continue"), await editor.node(), await editor.evaluate("run")]).toEqual([
      "data breakpoint",
      "train",
      "1",
    ]);
  });
});

describe("exceptions", () => {
  it("say in one sentence what went wrong, when, and in how many elements", async () => {
    const editor = await Editor.debug(drainingTank().config, { filters: ["culprit"] });
    expect(await editor.outcome()).toBe("exception");
    expect(await editor.exception()).toBe(
      "Culprit: root (Sqrt) made NaN in 1 of 2 elements in run 3, and that reaches the fetch loss.",
    );
    expect(await editor.scope("Variables")).toEqual({ level: "float32[2] [-1, 1]" });
  });

  it("stop at every bad output with has_inf_or_nan", async () => {
    const editor = await Editor.debug({ ...drainingTank().config, runs: 4 }, { filters: ["has_inf_or_nan"] });
    const seen = [];
    for (let outcome = await editor.outcome(); outcome !== "terminated"; outcome = await editor.move("continue"))
      seen.push(await editor.node());
    expect(seen).toEqual(["root", "scaled", "loss"]);
  });

  it("show a failed op with its inputs alone, and then end with status 1", async () => {
    const editor = await Editor.debug({ ...drainingTank().config, feeds: { x: [1, 2, 3] } }, { filters: ["op_error"] });
    await editor.outcome();
    expect(await editor.exception()).toBe("Failure: scaled (Mul) failed in run 0: Incompatible shapes: [2] vs. [3]");
    expect([Object.keys(await editor.scope("Inputs")), await editor.scope("Outputs")]).toEqual([["root:0", "x:0"], {}]);
    expect(await editor.move("continue")).toBe("terminated");
    expect((await editor.event("exited")).body.exitCode).toBe(1);
  });

  it("repeat no Print while looking ahead, reading or going back", async () => {
    const print = (name: string, input: string) =>
      node(name, "Print", [input, input], { U: "list { type: DT_FLOAT }", message: `s: "${name} "` });
    const { program } = textGraph(
      constant("x", [0]),
      print("before", "x"),
      node("log", "Log", ["before"]),
      print("after", "log"),
    );
    const editor = await Editor.debug({ program, fetches: ["after"] }, { filters: ["culprit"] });
    await editor.outcome();
    expect(await editor.evaluate("before[0]")).toBe("0");
    expect(editor.output).toBe("before [0]\n");
    await editor.move("reverseContinue");
    await editor.move("continue");
    expect(await editor.move("continue")).toBe("terminated");
    expect(editor.output).toMatch(/^before \[0\]\nafter \[-inf\]\nFetched/);
  });
});

describe("a stop", () => {
  it("has the consumers as frames, whose inputs are there only once computed", async () => {
    const editor = await Editor.debug(drainingTank().config, { nodes: [{ name: "root" }] });
    await editor.outcome();
    expect((await editor.frames()).map(({ name }) => name)).toEqual(["root (Sqrt)", "scaled (Mul)", "loss (Neg)"]);
    expect(await editor.scope("Inputs", 1)).toEqual({
      "root:0": "float32[2] [1.4142135, 2]",
      "x:0": "(not computed yet)",
    });
    expect(await editor.evaluate("name", "watch", 2)).toBe('"loss"');
    await expect(editor.evaluate("out", "watch", 1)).rejects.toThrow("has not finished");
  });

  it("pages a tensor, also for a client that does not page", async () => {
    const editor = await Editor.debug(
      { program: textGraph(constant("big", [7], "DT_FLOAT", [2500, 2])).program },
      { nodes: [{ name: "big" }] },
    );
    await editor.outcome();
    const [{ variablesReference, indexedVariables }] = await editor.variables("Outputs");
    const page = async (args: object) => (await editor.ask("variables", { variablesReference, ...args })).variables;
    expect(indexedVariables).toBe(2500);
    expect(await page({ filter: "indexed", start: 2499, count: 100 })).toMatchObject([
      { name: "[2499]", evaluateName: "`big:0`[2499]", indexedVariables: 2 },
    ]);
    const rest = (await page({})).at(-1);
    expect(rest.value).toBe("1,500 more");
    expect((await page({ variablesReference: rest.variablesReference }))[0].name).toBe("[1000]");
  });

  it("completes names in the console", async () => {
    const editor = await Editor.debug({ ...drainingTank().config, stopOnEntry: true });
    expect(await editor.outcome()).toBe("entry");
    const complete = async (text: string) =>
      (await editor.ask("completions", { text, column: text.length + 1 })).targets;
    expect(await complete("max(`level/r")).toMatchObject([{ text: "`level/read`", length: 8 }]);
    expect(await complete("1 + isn")).toMatchObject([{ text: "isnan", type: "function" }]);
  });

  it("refuses references from an earlier stop", async () => {
    const editor = await Editor.debug(drainingTank().config, { nodes: [{ name: "root" }] });
    await editor.outcome();
    const [{ variablesReference }] = await editor.variables("Outputs");
    await editor.move("continue");
    await editor.variables("Outputs");
    await expect(editor.ask("variables", { variablesReference })).rejects.toThrow("earlier stop");
  });

  it("shows a binary graph as text, and takes the last session's breakpoints in it", async () => {
    const config = { program: join(EXAMPLES, "distance.pb"), fetches: ["loss"] };
    const first = await Editor.debug(config, { nodes: [{ name: "distance" }] });
    await first.outcome();
    const [{ source, line }] = await first.frames();
    const { content } = await first.ask("source", { sourceReference: source!.sourceReference });
    expect(content.split("\n")[line]).toContain('name: "distance"');

    const second = await Editor.debug({ ...config, stopOnEntry: true });
    await second.outcome();
    await second.ask("setBreakpoints", { source, breakpoints: [{ line: line + 2 }] });
    expect([await second.move("continue"), await second.node()]).toEqual(["breakpoint", "distance"]);
  });
});

describe("stepping", () => {
  it("goes op by op, depth first from the fetches, and then run by run", async () => {
    const editor = await Editor.debug({ ...drainingTank().config, stopOnEntry: true });
    await editor.outcome();
    const order = [await editor.node()];
    while (order.length < 9) order.push(await editor.move("next").then(() => editor.node()));
    expect(order).toEqual(["level", "level/read", "root", "x", "scaled", "loss", "drop", "train", "level"]);
    for (const run of [1, 2]) {
      await editor.move("stepOut");
      expect([await editor.node(), await editor.evaluate("level[0]")]).toEqual([`End of run ${run}`, String(1 - run)]);
    }
  });

  it("gives the end of a run a line, without which VS Code shows no variables", async () => {
    const { config, lineOf } = drainingTank();
    for (const [fetches, shown] of [
      [["loss"], "loss"],
      [[], "train"],
    ] as const) {
      const editor = await Editor.debug({ ...config, fetches, stopOnEntry: true });
      await editor.outcome();
      await editor.move("stepOut");
      expect(await editor.frames()).toMatchObject([{ source: { path: config.program }, line: lineOf(shown) }]);
    }
  });

  it("goes over, into and out of a Switch/Merge loop", async () => {
    const editor = await Editor.debug(
      { program: countingLoop(3).program, fetches: ["result"] },
      { nodes: [{ name: "add", condition: "iteration == 1" }] },
    );
    await editor.outcome();
    expect([(await editor.frames())[0].name, await editor.evaluate("out")]).toEqual(["add (Add) iteration 1", "2"]);
    await editor.move("stepOut");
    expect([await editor.node(), await editor.evaluate("out"), await editor.evaluate("add")]).toEqual([
      "exit",
      "3",
      "3 (from iteration 2)",
    ]);
    await editor.ask("setFunctionBreakpoints", { breakpoints: [] });
    await editor.move("stepBack");
    expect(await editor.node()).toBe("one_in");
    await editor.move("stepIn");
    expect((await editor.frames())[0].name).toBe("i (Merge) iteration 0");
  });

  it("has calls and loops of a SavedModel as frames, and steps out of each", async () => {
    const editor = await Editor.debug(TANK, { filters: ["culprit"] });
    await editor.outcome();
    expect(await editor.exception()).toContain("in run 2, iteration 2");
    const ops = (await editor.frames()).map(({ name }) => /\((\w+)\)/.exec(name)![1]);
    expect(ops.filter((op) => /While|Call|Sqrt/.test(op))).toEqual([
      "Sqrt",
      "StatelessWhile",
      "StatefulPartitionedCall",
      "StatefulPartitionedCall",
    ]);
    expect(Number(await editor.evaluate("inputs[0]"))).toBeLessThan(0);
    await editor.move("stepOut");
    expect(await editor.node()).toBe("while");
    await editor.move("stepOut");
    expect([await editor.node(), await editor.evaluate("out")]).toEqual(["StatefulPartitionedCall", "NaN"]);
  });

  it("gives the same tensors after going back and forward again", async () => {
    const config = {
      program: join(EXAMPLES, "classifier.pbtxt"),
      feeds: join(EXAMPLES, "batch.npz"),
      fetches: ["loss"],
      targets: ["train"],
      runs: 8,
    };
    const editor = await Editor.debug({ ...config, historyBudgetMB: 1 }, { nodes: [{ name: "logits" }] });
    await editor.outcome();
    const seen = new Map<string, string>();
    const moves = fc.sample(fc.constantFrom("next", "next", "stepBack", "stepBack", "continue", "reverseContinue"), {
      seed: 5,
      numRuns: 120,
    });
    for (const move of moves) {
      await editor.move(move === "continue" && Number(await editor.evaluate("run")) >= 5 ? "reverseContinue" : move);
      const place = `${await editor.evaluate("run")} ${await editor.node()}`;
      const state = JSON.stringify([await editor.scope("Outputs"), await editor.evaluate("weights", "clipboard")]);
      expect(state, place).toBe(seen.get(place) ?? state);
      seen.set(place, state);
    }
    expect(seen.size).toBeLessThan(moves.length / 2);
  });

  it("goes on with a changed element, and marks it", async () => {
    const editor = await Editor.debug(drainingTank().config, {
      filters: ["culprit"],
      nodes: [{ name: "loss", condition: "run == 3" }],
    });
    await editor.outcome();
    await editor.ask("setExpression", { expression: "out[0]", value: "7" });
    await editor.ask("setExpression", { expression: "level", value: "[100, 100]" });
    expect(await editor.scope("Outputs")).toEqual({ "root:0": "float32[2] [7, 1] (changed)" });
    await editor.move("continue");
    expect(await editor.evaluate("out", "clipboard")).toBe("[-70, -100]");
    expect(await editor.move("continue")).toBe("terminated");
  });
});

describe("a session", () => {
  it("shows the fetched values when nothing stops it, and says which feeds it made up", async () => {
    const editor = await Editor.debug(
      { program: textGraph(placeholder("x", [-1, 2]), node("y", "Shape", ["x"])).program },
      { filters: ["culprit"] },
    );
    expect(await editor.outcome()).toBe("terminated");
    expect(editor.output).toMatch(
      /GENERATED.*\n {2}x: float32\[1,2\].*guessed dimension 0 = 1\nFetched in run 0:\ny:0 = int32\[2\] \[1, 2\]/,
    );
  });

  it("restarts with the edited graph and the same breakpoints", async () => {
    const { config } = drainingTank();
    const editor = await Editor.debug(config, { nodes: [{ name: "root", hitCondition: "2" }] });
    await editor.outcome();
    writeFileSync(config.program, readFileSync(config.program, "utf8").replace("[2,4]", "[10,17]"));
    expect(await editor.move("restart")).toBe("breakpoint");
    expect(await editor.evaluate("out", "clipboard")).toBe("[3, 4]");
  });

  it.each([
    [{ fetches: ["scaeld"] }, 'Did you mean "scaled"?'],
    [{ runs: "many" }, '"runs" must be a whole number'],
    [{ program: undefined }, 'no "program"'],
  ])("refuses to launch with %j, and can launch afterwards", async (mistake, message) => {
    const [editor, { config }] = [new Editor(), drainingTank()];
    await editor.ask("initialize", { adapterID: "tensorstep" });
    await expect(editor.ask("launch", { ...config, ...mistake })).rejects.toThrow(message);
    await editor.ask("launch", config);
    await editor.ask("configurationDone");
    expect(await editor.outcome()).toBe("exception");
  });

  it("keeps control characters in a name out of the editor", async () => {
    const program = scratchFile("odd.pbtxt", 'node { name: "a\\033[31m\\n" op: "NoOp" }');
    const editor = await Editor.debug({ program, stopOnEntry: true });
    await editor.outcome();
    expect((await editor.frames())[0].name).toBe("a\\x1b[31m\\x0a (NoOp)");
  });
});
