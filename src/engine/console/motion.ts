import { UserError } from "../support/errors.js";
import { Pacer } from "../support/work.js";
import { problemWithPattern } from "../control/breakpoints.js";
import type { Stop } from "../control/stop.js";
import type { Granularity } from "../control/motion.js";
import { parseNodePattern } from "../graph/node-pattern.js";
import { type Call, wholeNumber } from "./call.js";
import type { Command, Context, Move } from "./command.js";
import { knowsWholeProgram } from "./operands.js";
import type { Option } from "./syntax.js";

const COUNT = { usage: "[N]", kind: "text" } as const;
const TIMES: Option = { flags: "-t --num_times", value: "N", help: "do it N times" };

/** Repeats a step. Any other kind of stop ends the series. */
function repeated(call: Call, { signal }: Context, once: () => Promise<Stop | undefined>): Move {
  const times = call.operand ? wholeNumber(call.operand, "The count", 1) : (call.count("num_times", 1) ?? 1);
  return {
    async motion() {
      const pacer = new Pacer();
      for (let done = 1; ; done++) {
        const stop = await once();
        if (done === times || stop?.reason !== "step") return stop;
        if (pacer.isDue) await pacer.yieldToEventLoop();
        if (signal.aborted) return { ...stop, reason: "pause" };
      }
    },
  };
}

const BY_OP: Option = { flags: "-o --op", help: "in a script, go by op and not by line" };

const granularityOf = (call: Call): Granularity => (call.has("op") ? "op" : "line");

export const cont: Command = {
  names: ["cont", "c", "ct", "continue"],
  summary: "Go on to the next breakpoint or culprit, or until a node has run",
  operand: { usage: "[NODE]", kind: "node" },
  run({ operand }, { controller, backend }) {
    if (!operand) return { motion: () => controller.resume("continue") };
    const matches = parseNodePattern(operand);
    const problem = problemWithPattern(operand, matches, backend);
    if (problem && knowsWholeProgram(backend)) throw new UserError(problem);
    return { motion: () => controller.resume({ until: (event) => event.kind === "op" && matches(event.node) }) };
  },
};

export const step: Command = {
  names: ["step", "s", "st"],
  summary: "Run the next op or Python line, going into functions and loops",
  operand: COUNT,
  options: [TIMES, BY_OP],
  run: (call, context) => repeated(call, context, () => context.controller.resume("into", granularityOf(call))),
};

export const next: Command = {
  names: ["next", "n"],
  summary: "Run the next op or Python line, going over functions and loops",
  operand: COUNT,
  options: [TIMES, BY_OP],
  run: (call, context) => repeated(call, context, () => context.controller.resume("over", granularityOf(call))),
};

export const out: Command = {
  names: ["out", "finish"],
  summary: "Go to the end of this function, loop or run",
  options: [BY_OP],
  run: (call, { controller }) => ({ motion: () => controller.resume("out", granularityOf(call)) }),
};

export const back: Command = {
  names: ["back"],
  summary: "Go back to the op or Python line before",
  operand: COUNT,
  options: [TIMES, BY_OP, { flags: "-i --into", help: "go back into functions and loops too" }],
  run(call, context) {
    context.controller.checkPast();
    return repeated(call, context, () =>
      context.controller.reverse(call.has("into") ? "into" : "over", granularityOf(call)),
    );
  },
};

export const reverseContinue: Command = {
  names: ["reverse-continue", "rc"],
  summary: "Go back to the last breakpoint or culprit",
  run(_, context) {
    context.controller.checkPast();
    return { motion: () => context.controller.reverse("continue") };
  },
};

export const goto: Command = {
  names: ["goto"],
  summary: "Go to the first op of a run, earlier or later",
  operand: { usage: "RUN", kind: "text" },
  run({ operand }, { controller }) {
    const run = wholeNumber(operand, "The run");
    controller.checkGoto(run);
    return { motion: () => controller.goto(run) };
  },
};

export const restart: Command = {
  names: ["restart"],
  summary: "Go back to the first op of this run",
  run(_, context) {
    const { run } = context.controller.checkPast();
    return { motion: () => context.controller.restartRun(run) };
  },
};
