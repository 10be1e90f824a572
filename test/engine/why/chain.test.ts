import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { Backend, EventSource } from "../../../src/engine/debuggee/backend.js";
import { countBad } from "../../../src/engine/tensor/health.js";
import { Tensor } from "../../../src/engine/tensor/tensor.js";
import { Editor } from "../../support/editor.js";
import { constant, drainingTank, node, placeholder, textGraph, variable } from "../../support/graphs.js";
import { ROOT, tensorstep } from "../../support/run.js";
import { debug, FLOAT, ints, loop, matrix, ops, whyOf } from "./support.js";

const CROSS_ENTROPY = [
  matrix("logits", [
    [1, 2],
    [12, -100],
  ]),
  matrix("labels", [
    [0, 1],
    [1, 0],
  ]),
  ints("axes", [0, 1]),
  ops("p = Softmax(logits)", "log = Log(p)", "terms = Mul(labels, log)", "out = Sum(terms, axes)"),
];

/** `w` gets the logarithm of itself in each run: 1 in run 0, 0 in run 1, and from then on no number. */
const REPEATED_LOG = [
  variable("w", [1e30, 1]),
  ops("out = Neg(w/read)", "log = Log(w/read)", ["train = AssignVariableOp(w, log, ^out)", FLOAT]),
];

/** A back end like a recording that has counts, but no elements and no earlier runs. */
function withoutElements(backend: Backend): Backend {
  const summaries = new WeakMap();
  const summary = (value) => {
    if (!(value instanceof Tensor)) return value;
    const { dtype, shape, size } = value;
    if (!summaries.has(value)) summaries.set(value, { kind: "summary", dtype, shape, size, counts: countBad(value) });
    return summaries.get(value);
  };
  const named = (list) => list?.map(({ name, value }) => ({ name, value: summary(value) }));
  const summarized = (source: EventSource) => () => {
    const event = source.next();
    if (event?.kind !== "op") return event && { ...event, fetches: named(event.fetches) };
    const [inputs, outputs] = [event.inputs.map(summary), event.outputs.map(summary)];
    return { ...event, inputs, outputs, reads: named(event.reads), writes: named(event.writes) };
  };
  const replayRun = () => ({ next: summarized(backend.replayRun()) });
  const { sources } = backend;
  const [nodes, findNode] = [() => backend.nodes(), (name) => backend.node(name)];
  return {
    about: {},
    close() {},
    sources,
    nodes,
    node: findNode,
    next: summarized(backend),
    replayRun,
    variables: () => [],
    produced: async () => undefined,
  };
}

describe("the chain", () => {
  it("goes from the fetch to the culprit, and past it", async () => {
    const { lines, steps } = await whyOf(CROSS_ENTROPY);
    expect(lines).toEqual([
      "out is NaN because Sum got NaN from terms[1,1].",
      "terms[1,1] is NaN because Mul met 0 × -Inf.",
      "log[1,1] is -Inf because it is Log(0).",
      "p[1,1] is 0 because Softmax underflowed: logit [1,1] is 112 below its row's largest.",
    ]);
    expect(JSON.parse(JSON.stringify(steps[2]))).toEqual({
      node: "log",
      op: "Log",
      run: 0,
      slot: 0,
      element: [1, 1],
      sentence: lines[2],
    });
  });

  it("follows the element that does the harm, not the culprit's first", async () => {
    const { steps } = await whyOf([constant("x", [-1, 4, -9]), ops("root = Sqrt(x)", "out = GatherV2(root, #2, #0)")]);
    expect(steps.map(({ sentence }) => sentence)).toContain("root[2] is NaN because it is Sqrt(-9).");
  });

  it("names the product of a MatMul that made the NaN", async () => {
    const nodes = [matrix("x", [[1, 0]]), matrix("w", [[2], [0]]), ops("log = Log(x)", "out = MatMul(log, w)")];
    expect((await whyOf(nodes)).lines[0]).toBe("out[0,0] is NaN because MatMul met -Inf × 0, in log[0,1] × w[1,0].");
  });

  it("spells out a number that rounding would make look harmless", async () => {
    const { lines } = await whyOf([constant("x", [1.0000001]), ops("out = Acos(x)")]);
    expect(lines[0]).toBe("out[0] is NaN because it is Acos(1.0000001).");
  });

  it("goes through a variable to the write that spoiled it, runs before", async () => {
    const { why } = await debug(REPEATED_LOG, { targets: ["train"], runs: 9 }, { to: { runs: 4 } });
    expect((await why("out[1]")).lines).toEqual([
      "out[1] is NaN because Neg got NaN from w[1].",
      "w[1] is NaN, and has been bad since train (AssignVariableOp) wrote it in run 1.",
      "In run 1, w[1] is -Inf, a copy of log[1].",
      "log[1] is -Inf because it is Log(0).",
      "w[1] is 0, as stored in that variable.",
    ]);
    expect((await why("w")).steps.at(-2)).toMatchObject({ node: "log", run: 1, element: [1] });
  });

  it("explains a variable that this run has not written yet", async () => {
    const { why, controller } = await debug(REPEATED_LOG, { targets: ["train"], runs: 9 }, { to: { runs: 3 } });
    await controller.resume("into");
    expect((await why("w[1]")).lines[0]).toMatch(/^w\[1\] is NaN, and has been bad since train .* in run 1\.$/);
  });

  it("ends at a value that the user changed", async () => {
    const nodes = [constant("x", [4]), ops("root = Sqrt(x)", "out = Neg(root)")];
    const { why, controller, stop } = await debug(nodes, {}, { to: "entry" });
    await controller.change({ node: stop.event.node, slot: 0 }, Tensor.of("float32", [-1]));
    await controller.resume("endOfRun");
    expect((await why()).lines.slice(1)).toEqual([
      "root[0] is NaN because it is Sqrt(-1).",
      "Its operand was set by hand.",
    ]);
  });

  it("crosses functions and the iterations of a loop", async () => {
    const tank = { program: join(ROOT, "examples", "tank"), feeds: { steps: 5 }, fetches: undefined, runs: 10 };
    const { why, stop } = await debug([], tank);
    const { steps, id } = await why();
    const at = steps.findIndex(
      ({ node, iteration }) => node === stop.event.node.name && iteration === stop.event.frame.iteration,
    );
    expect(at).toBeGreaterThan(0);
    expect(steps[at].function).toBe(stop.event.node.functionName);
    expect(steps.at(-1).iteration).toBe(steps[at].iteration - 1);
    expect(id).toMatch(/decayed-to-zero|root-of-negative/);
  });

  it("says how a finite element was computed", async () => {
    const { why } = await debug(CROSS_ENTROPY, {}, { to: "endOfRun" });
    expect((await why("terms[0,1]")).lines[0]).toBe("terms[0,1] is -0.3133, from 1 × -0.3133.");
    await expect(why("terms[0]")).rejects.toThrow("There is no Inf or NaN in terms[0].");
    await expect(why("terms + 1")).rejects.toThrow("takes a tensor, a variable or an element of one");
    await expect(why("terms[5]")).rejects.toThrow("Index 5 is out of range");
  });

  it("goes as far as counts allow, and says so", async () => {
    const { why } = await debug(CROSS_ENTROPY, {}, { wrap: withoutElements });
    const { lines, id, steps } = await why();
    expect(lines).toEqual([
      "out holds NaN because Sum got NaN from terms.",
      "terms holds NaN because Mul got -Inf from log.",
      "log holds -Inf because Log was given 0, from p.",
      "That value comes from p (Softmax), which took logits.",
      "The elements were not recorded, so this follows whole tensors and names no element.",
    ]);
    expect([id, steps.flatMap(({ element }) => element ?? [])]).toEqual(["log-of-softmax", []]);
  });
});

describe("a failed op", () => {
  it("has the dimensions that clash traced to where they were set", async () => {
    const nodes = [
      placeholder("x"),
      ints("shape", [-1, 2]),
      variable("w", [1, 2, 3]),
      ops("pairs = Reshape(x, shape)", "active = Relu(pairs)", "out = Mul(active, w/read)"),
    ];
    expect((await whyOf(nodes, { feeds: { x: [1, 2, 3, 4] } })).lines).toEqual([
      "The 2 in axis 1 of active begins where pairs (Reshape) made it from the shape [4].",
      "The 3 in axis 0 of w is as stored in that variable.",
    ]);
  });

  it("has a dimension followed through a flattening and back, to the padding that shortened it", async () => {
    const conv = { strides: "list { i: [1, 1, 1, 1] }", padding: 's: "VALID"' };
    const nodes = [
      constant("x", Array(10).fill(1), "DT_FLOAT", [1, 10, 1, 1]),
      constant("filter", [1, 1, 1], "DT_FLOAT", [3, 1, 1, 1]),
      ints("flat", [-1, 2]),
      ops(["conv = Conv2D(x, filter)", conv], "sizes = Shape(conv)", "rows = Reshape(conv, flat)"),
      ops("back = Reshape(rows, sizes)", "out = SquaredDifference(back, x)"),
    ];
    expect((await whyOf(nodes)).lines[0]).toBe(
      'The 8 in axis 1 of back begins where conv (Conv2D) made it from 10, with padding="valid".',
    );
  });

  it("has each shape traced to where it was set, if no two dimensions clash", async () => {
    const nodes = [placeholder("x"), ints("shape", [-1, 3]), ops("active = Relu(x)", "out = Reshape(active, shape)")];
    expect((await whyOf(nodes, { feeds: { x: [1, 2, 3, 4] } })).lines).toEqual([
      "Input 0, active, has the shape [4] of x, as it was fed.",
      "Input 1, shape, is [-1, 3], as written in that constant.",
    ]);
  });

  it("has the condition of an Assert traced to its comparison", async () => {
    const check = node("check", "Assert", ["all", "x"], { T: "list { type: DT_FLOAT }" });
    const nodes = [placeholder("x"), check, ops("ok = Greater(x, 0)", "all = All(ok, #0)", "out = Neg(x, ^check)")];
    const { lines } = await whyOf(nodes, { feeds: { x: [1, -2] } });
    expect(lines.slice(1)).toEqual(["ok[1] is false, from -2 > 0.", "x[1] is -2, as it was fed."]);
  });
});

describe("a long loop", () => {
  const spoiledEarly = (count: number) => [
    constant("x", [-1]),
    ops("root = Sqrt(x)"),
    loop(count, "root", ops("next = Add(value, one)")),
    ops("out = Neg(last)"),
  ];

  it("is crossed in a few steps, with only a small part of it held", async () => {
    const { why } = await debug(spoiledEarly(3000), {}, { to: "endOfRun" });
    const { lines, id } = await why("out", { budget: 2 ** 24 });
    expect([lines.slice(0, 3), id]).toEqual([
      [
        "out[0] is NaN because Neg got NaN from next[0].",
        "It came through next.",
        "root[0] is NaN because it is Sqrt(-1).",
      ],
      "root-of-negative",
    ]);
  });

  it("lets the event loop turn, and can be interrupted", async () => {
    const { why } = await debug(spoiledEarly(10_000));
    const { limit } = await why(undefined, { signal: AbortSignal.timeout(0) });
    expect(limit).toBe("The search was stopped here, before it was done.");
  });
});

describe("the front ends", () => {
  it("leave the stop, the hit counts and the output as they were", async () => {
    const print = node("print", "Print", ["w/read", "w/read"], { U: "list { type: DT_FLOAT }" });
    const { program } = textGraph(...REPEATED_LOG, print);
    const config = { program, fetches: ["out", "print"], targets: ["train"], runs: 9 };
    const editor = await Editor.debug(config, { nodes: [{ name: "out", hitCondition: "% 4" }] });
    await editor.outcome();
    const printed = editor.output;
    expect(printed).toContain("-inf");
    expect(await editor.evaluate("why out[1]", "repl")).toContain("Cause: ");
    expect([await editor.node(), await editor.evaluate("run"), editor.output]).toEqual(["out", "3", printed]);
    await editor.move("continue");
    expect(await editor.evaluate("run")).toBe("7");
  });

  it("put the cause and the fix in the pop-up's details", async () => {
    const editor = await Editor.debug(drainingTank().config, { filters: ["culprit"] });
    await editor.outcome();
    const { description, details } = await editor.ask("exceptionInfo", { threadId: 1 });
    expect(description).not.toMatch(/Cause|\n/);
    expect(details.message).toMatch(
      /^The first is NaN at \[0\]\.\n\nCause: level\[0\] fell below 0 \(2, 1, 0, -1 in runs 0 to 3\).*\nFix: /,
    );
  });

  it.each([
    ["a division by 0", true, [constant("zero", 0), node("out", "RealDiv", ["x", "zero"], FLOAT)]],
    ["a stored NaN", false, [constant("w", NaN), node("out", "Mul", ["x", "w"], FLOAT)]],
  ])("say whether generated feeds may be behind %s", async (_, mayBe, nodes) => {
    const { program } = textGraph(placeholder("x", []), ...nodes);
    const editor = await Editor.debug({ program }, { filters: ["culprit"] });
    await editor.outcome();
    const { details } = await editor.ask("exceptionInfo", { threadId: 1 });
    for (const report of [details.message, tensorstep(["find", program]).stdout])
      expect([report.includes("Cause: "), report.includes("Try your own data")]).toEqual([true, mayBe]);
  });

  it("show it in find, as text and as JSON", () => {
    const args = ["find", textGraph(...CROSS_ENTROPY).program, "--fetch", "out"];
    expect(tensorstep(args).stdout).toMatch(/\nWhy:\n {2}out is NaN.*\nCause: .*softmax.*\nFix: .*log_softmax/s);
    const { why } = JSON.parse(tensorstep([...args, "--json"]).stdout);
    expect([why.id, why.steps.map(({ node }) => node)]).toEqual(["log-of-softmax", ["out", "terms", "log", "p"]]);
  });
});
