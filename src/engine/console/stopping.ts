import { nameInRun } from "../inspect/expression/evaluate.js";
import { basename } from "node:path";
import { UserError } from "../support/errors.js";
import { listOf, plural } from "../support/wording.js";
import {
  Breakpoint,
  type BreakpointRequest,
  type BreakpointTarget,
  problemWithPattern,
} from "../control/breakpoints.js";
import { EXCEPTION_FILTERS } from "../control/stop.js";
import { parseExpression } from "../inspect/expression/parse.js";
import { parseNodePattern } from "../graph/node-pattern.js";
import { type Call, splitWords, unquoted, wholeNumber } from "./call.js";
import type { Command, Context, Line } from "./command.js";
import { styled, table } from "./layout.js";
import { knowsWholeProgram } from "./operands.js";
import { resolvePath } from "./saving.js";
import { currentSource, findSource } from "./source.js";
import type { Option } from "./syntax.js";

/** An editor replaces its own groups whole, so commands keep to theirs. */
export const GROUP = "commands";

const BREAK_OPTIONS: readonly Option[] = [
  { flags: "--hit", value: "COUNT", help: "only at these hits: 3, >=3 or %3" },
  { flags: "--log", value: "MESSAGE", help: 'do not stop, but print a message such as "loss is {out}"' },
];

const FILTER_HELP = {
  culprit: "the op whose Inf or NaN reaches a fetch, a variable or a failed check",
  has_inf_or_nan: "every op with Inf or NaN in an output",
  op_error: "an op that fails",
  suspect: "an op that keeps the model from learning, once",
};

function describeBreakpoint({ request, line, problem }: Breakpoint): string {
  const { target, condition, hitCondition, logMessage } = request;
  return [
    "pattern" in target && target.pattern,
    "variable" in target && `writes to ${target.variable}`,
    "source" in target && `${basename(target.source)}:${line ?? target.line}`,
    condition && `if ${condition}`,
    hitCondition && `at hit ${hitCondition}`,
    logMessage && `logging "${logMessage}"`,
    problem && `(${problem})`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** `PLACE if CONDITION`. */
function placeAndCondition(call: Call): [place: string, condition?: string] {
  const [first, second] = splitWords(call.operand);
  if (second && (second.text !== "if" || second.end === call.operand.length)) throw call.misuse();
  return [unquoted(first.text), second && call.operand.slice(second.end).trim()];
}

function add(target: BreakpointTarget, condition: string | undefined, call: Call, context: Context): Line[] {
  const { controller, backend } = context;
  const request = { target, condition, hitCondition: call.text("hit"), logMessage: call.text("log") };
  // A stand-in for the target shows whether all the rest is in order.
  const [whole, rest] = [request, { ...request, target: { variable: "" } }].map((tried) => {
    const trial = new Breakpoint(0, tried);
    trial.bind(backend);
    return trial.problem;
  });
  const problem = rest ?? (knowsWholeProgram(backend) ? whole : undefined);
  if (problem) throw new UserError(problem);
  const added = controller.breakpoints.set(GROUP, [...ownRequests(context), request]).at(-1) as Breakpoint;
  return [styled(added.problem ? "yellow" : undefined, `Breakpoint ${added.id}: ${describeBreakpoint(added)}`)];
}

function ownRequests({ controller }: Context): BreakpointRequest[] {
  return controller.breakpoints.inGroup(GROUP).map(({ request }) => request);
}

function ownBreakpoint(text: string, { controller: { breakpoints } }: Context): Breakpoint {
  const id = wholeNumber(text, "A breakpoint's number");
  const found = breakpoints.inGroup(GROUP).find((breakpoint) => breakpoint.id === id);
  if (found) return found;
  throw new UserError(
    breakpoints.all.some((breakpoint) => breakpoint.id === id)
      ? `Breakpoint ${id} was set in the editor, so change it there.`
      : `There is no breakpoint ${id}. "breakpoints" lists them.`,
  );
}

function targetOf(place: string, context: Context): BreakpointTarget {
  const [, file, line] = /^(?:(.+\.\w+):)?(\d+)$/s.exec(place) ?? [];
  if (line === undefined || context.backend.node(file ?? place)) {
    parseNodePattern(place);
    return { pattern: place };
  }
  const source = file === undefined ? currentSource(context) : findSource(file, context)?.source;
  return { source: source?.generated?.key ?? source?.path ?? resolvePath(file, context.cwd), line: Number(line) };
}

export const breakCommand: Command = {
  names: ["break", "b"],
  summary: "Stop after a node: a name, glob, /regex/, op:Type, LINE or FILE:LINE",
  operand: { usage: "PLACE [if CONDITION]", kind: "expression" },
  options: BREAK_OPTIONS,
  run(call, context) {
    const [place, condition] = placeAndCondition(call);
    return add(targetOf(place, context), condition, call, context);
  },
};

export const watch: Command = {
  names: ["watch"],
  summary: "Stop when a model variable is written",
  operand: { usage: "VARIABLE [if CONDITION]", kind: "expression" },
  options: BREAK_OPTIONS,
  async run(call, context) {
    const [name, condition] = placeAndCondition(call);
    const variable = await context.scope.variableNamed(await nameInRun(name, context.scope));
    if (variable === undefined)
      throw new UserError(`${name} is not a model variable. To stop at a tensor, type: break ${name}`);
    return add({ variable }, condition, call, context);
  },
};

export const conditionCommand: Command = {
  names: ["condition"],
  summary: "Set a breakpoint's condition, or take it away",
  operand: { usage: "NUMBER [CONDITION]", kind: "expression" },
  run({ operand }, context) {
    const [number] = splitWords(operand);
    const breakpoint = ownBreakpoint(number.text, context);
    const condition = operand.slice(number.end).trim() || undefined;
    if (condition) parseExpression(condition);
    context.controller.breakpoints.amend(breakpoint, { ...breakpoint.request, condition });
    return [`Breakpoint ${breakpoint.id}: ${describeBreakpoint(breakpoint)}`];
  },
};

export const deleteCommand: Command = {
  names: ["delete", "d"],
  summary: "Delete breakpoints by number, or all that commands have set",
  operand: { usage: "NUMBER... | all", kind: "text", choices: ["all"] },
  run({ operand }, context) {
    const { breakpoints } = context.controller;
    const own = breakpoints.inGroup(GROUP);
    const doomed = new Set(operand === "all" ? own : operand.split(/[\s,]+/).map((id) => ownBreakpoint(id, context)));
    breakpoints.replace(
      GROUP,
      own.filter((breakpoint) => !doomed.has(breakpoint)),
    );
    return [`Deleted ${plural(doomed.size, "breakpoint")}.`];
  },
};

function showFilters({ controller }: Context): Line[] {
  const rows = EXCEPTION_FILTERS.map((filter) => ({
    cells: [filter, controller.hasFilter(filter) ? "on" : "off", FILTER_HELP[filter]],
  }));
  return table(["Catch", "", "Stops at"], rows);
}

function showIgnored({ controller: { ignored } }: Context): string {
  return ignored.length > 0 ? `Never the culprit: ${listOf(ignored, 50)}` : "No node is ignored.";
}

export const listBreakpoints: Command = {
  names: ["breakpoints", "lb"],
  summary: "List the breakpoints, and what else stops the program",
  run(_, context) {
    const { breakpoints, ignored } = context.controller;
    const rows = breakpoints.all
      .toSorted((a, b) => a.id - b.id)
      .map((breakpoint) => ({
        cells: [
          `${breakpoint.id}`,
          `${describeBreakpoint(breakpoint)}${breakpoints.inGroup(GROUP).includes(breakpoint) ? "" : " (set in the editor)"}`,
        ],
      }));
    return [
      ...(rows.length > 0 ? table([">#", "Breakpoint"], rows) : ["There are no breakpoints."]),
      ...showFilters(context),
      ...(ignored.length > 0 ? [showIgnored(context)] : []),
    ];
  },
};

export const catchCommand: Command = {
  names: ["catch"],
  summary: "Turn stopping at culprit, has_inf_or_nan, op_error or suspect on or off",
  operand: { usage: "[FILTER [on | off]]", kind: "text", choices: [...EXCEPTION_FILTERS, "on", "off"] },
  run(call, context) {
    const { controller } = context;
    const [name, state = "on", ...more] = call.operand.split(" ");
    if (name === "") return showFilters(context);
    if (!Object.hasOwn(FILTER_HELP, name))
      throw new UserError(`There is no filter "${name}". There are ${listOf(EXCEPTION_FILTERS)}.`);
    if (more.length > 0 || (state !== "on" && state !== "off")) throw call.misuse();
    controller.setFilters(
      EXCEPTION_FILTERS.filter((filter) => (filter === name ? state === "on" : controller.hasFilter(filter))),
    );
    return showFilters(context);
  },
};

export const ignore: Command = {
  names: ["ignore"],
  summary: "Never blame these nodes for Inf or NaN: a name, glob, /regex/ or op:Type",
  operand: { usage: "[PATTERN]", kind: "node" },
  options: [{ flags: "-d --delete", help: "stop ignoring the pattern, or all of them" }],
  run(call, context) {
    const { controller, backend } = context;
    const pattern = unquoted(call.operand);
    const others = controller.ignored.filter((old) => old !== pattern);
    if (call.has("delete")) {
      if (pattern && others.length === controller.ignored.length) throw new UserError(`${pattern} is not ignored.`);
      controller.setIgnored(pattern ? others : []);
    } else if (pattern) {
      const problem = problemWithPattern(pattern, parseNodePattern(pattern), backend);
      if (problem && knowsWholeProgram(backend)) throw new UserError(problem);
      controller.setIgnored([...others, pattern]);
    }
    return [showIgnored(context)];
  },
};
