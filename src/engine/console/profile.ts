import { UserError } from "../support/errors.js";
import { type DebugEvent, runLabel } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import { plural } from "../support/wording.js";
import { visitOps } from "../debuggee/past.js";
import type { Call } from "./call.js";
import { type Command, type Context, type Line, NODE_NAME_FILTER, OP_TYPE_FILTER } from "./command.js";
import { MICROSECONDS, parseTimeInterval } from "./intervals.js";
import { limited, rowLimit, sortedBy, styled, table } from "./layout.js";
import type { Option } from "./syntax.js";
import { requireStarted } from "./tensors.js";

const MAX_REPLAYS = 5;
const REPEATS_WITHIN_MS = 500;

/** Times are in microseconds, summed over a node's executions. */
export interface Cost {
  readonly node: GraphNode;
  readonly start: number;
  executions: number;
  opTime: number;
  /** With the functions that it calls. */
  execTime: number;
}

export const WHOSE_TIME = "Times are those of TensorStep's executor in a replay. TensorFlow's will differ.";

export const TIME_UNIT: Option = {
  flags: "--time_unit",
  value: "UNIT",
  help: "show times in",
  choices: Object.keys(MICROSECONDS),
};

export function requireProfiler({ backend }: Context): void {
  if (!backend.about.replayComputes)
    throw new UserError("There are no op times here: they are measured only for a model that TensorStep runs itself.");
}

export function timeFormatOf(call: Call): (microseconds: number) => string {
  const unit = call.text("time_unit") ?? "us";
  return (time) => `${(time / MICROSECONDS[unit]).toFixed({ us: 0, ms: 3, s: 6 }[unit])} ${unit}`;
}

/** The costs in the fastest of a few replays, since a garbage collection can make any op look slow. */
export async function measureCosts(context: Context): Promise<Cost[]> {
  requireProfiler(context);
  requireStarted(context);
  const deadline = performance.now() + REPEATS_WITHIN_MS;
  let best = await measureOnce(context);
  for (let count = 1; count < MAX_REPLAYS && performance.now() < deadline; count++) {
    const costs = await measureOnce(context);
    if (totalOf(costs) < totalOf(best)) best = costs;
  }
  return best;
}

function totalOf(costs: readonly Cost[]): number {
  return costs.reduce((sum, { opTime }) => sum + opTime, 0);
}

/** Replays the run up to the stop, and times nothing but the back end's own steps. */
async function measureOnce(context: Context): Promise<Cost[]> {
  const replay = context.backend.replayRun();
  let [clock, unassigned] = [0, 0];
  const timed = {
    next(): ReturnType<typeof replay.next> {
      const before = performance.now();
      const event = replay.next() as DebugEvent | undefined;
      unassigned += 1000 * (performance.now() - before);
      return event;
    },
  };
  const costs = new Map<object, Cost>();
  const costOf = (node: GraphNode): Cost => {
    if (!costs.has(node.def)) costs.set(node.def, { node, start: clock, executions: 0, opTime: 0, execTime: 0 });
    return costs.get(node.def) as Cost;
  };
  await visitOps(timed, context.scope.event, context.signal, ({ node, frame }) => {
    const own = costOf(node);
    own.executions++;
    own.opTime += unassigned;
    const waiting = new Set([own]);
    for (let outer = frame; outer; outer = outer.parent) if (outer.caller) waiting.add(costOf(outer.caller.node));
    for (const cost of waiting) cost.execTime += unassigned;
    [clock, unassigned] = [clock + unassigned, 0];
  });
  return [...costs.values()];
}

export async function showProfile(call: Call, context: Context): Promise<Line[]> {
  const { sources } = context.backend;
  const [device, name, op, file] = ["device_name", "node_name", "op_type", "file_path"].map((what) =>
    call.matcher(`${what}_filter`),
  );
  const [minLine, maxLine] = [call.count("min_lineno"), call.count("max_lineno")];
  const [execFits, opFits] = ["execution_time", "op_time"].map((option) => parseTimeInterval(call.text(option)));
  const all = (await measureCosts(context)).map((cost) => ({ ...cost, location: sources.locate(cost.node) }));
  const chosen = all.filter(
    ({ node, location, execTime, opTime }) =>
      (device?.(node.def.device) ?? true) &&
      (name?.(node.name) ?? true) &&
      (op?.(node.op) ?? true) &&
      (file?.(location?.source.path ?? location?.source.name ?? "") ?? true) &&
      (location?.line ?? 0) >= (minLine ?? 0) &&
      (location?.line ?? 0) < (maxLine ?? Infinity) &&
      execFits(execTime) &&
      opFits(opTime),
  );
  const keyOf = ({ node, start, opTime, execTime, location }: (typeof all)[number]): number | string =>
    ({ node: node.name, op_type: node.op, op_time: opTime, exec_time: execTime, line: location?.line ?? 0 })[
      call.text("sort_by") as string
    ] ?? start;
  const time = timeFormatOf(call);
  const [total, whole] = [chosen, all].map(totalOf);
  const rows = sortedBy(chosen, keyOf, call.has("reverse")).map(({ node, location, ...cost }) => ({
    cells: [
      node.name,
      node.op,
      `${cost.executions}`,
      ...[cost.start, cost.opTime, cost.execTime].map(time),
      `${((100 * cost.opTime) / (whole || 1)).toFixed(1)}%`,
      location ? `${location.source.name}:${location.line}` : "",
    ],
  }));
  const headings = ["Node", "Op", ">Count", ">Start", ">Op time", ">Exec time", ">Share", "Line"];
  return [
    styled("bold", `${plural(chosen.length, "node")} took ${time(total)} in ${runLabel(context.scope.event.run)}:`),
    ...limited(rows, rowLimit(call, context), (shown) => table(headings, shown)),
    styled("dim", WHOSE_TIME),
  ];
}

export const listProfile: Command = {
  names: ["list_profile", "lp"],
  summary: "Time each op of this run in TensorStep's executor",
  options: [
    { flags: "-d --device_name_filter", value: "REGEX", help: "only nodes whose device in the graph matches" },
    NODE_NAME_FILTER,
    OP_TYPE_FILTER,
    { flags: "-f --file_path_filter", value: "REGEX", help: "only nodes whose file matches" },
    { flags: "--min_lineno", value: "N", help: "only nodes from this line on" },
    { flags: "--max_lineno", value: "N", help: "only nodes before this line" },
    { flags: "-e --execution_time", value: "BOUND", help: "a bound on the time with called functions, such as >1ms" },
    { flags: "-o --op_time", value: "BOUND", help: "a bound on the op's own time, such as [10us, 2ms]" },
    {
      flags: "-s --sort_by",
      value: "KEY",
      help: "sort by",
      choices: ["start_time", "node", "op_type", "op_time", "exec_time", "line"],
    },
    { flags: "-r --reverse", help: "sort the other way" },
    TIME_UNIT,
  ],
  run: showProfile,
};
