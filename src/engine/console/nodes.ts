import { relative } from "node:path";
import type { SourceLocation } from "../debuggee/sources.js";
import { isInside } from "../formats/files.js";
import { iterationOf } from "../graph/events.js";
import { type GraphNode, inputName, nodeLabel, tensorName } from "../graph/graph.js";
import { describeValue } from "../tensor/format.js";
import { isBad, isMissing } from "../tensor/value.js";
import { plural, withCommas } from "../support/wording.js";
import { attributesOf } from "../inspect/attributes.js";
import type { Backend } from "../debuggee/backend.js";
import { outputsOf, visitOps } from "../debuggee/past.js";
import { stackOf } from "../inspect/stack.js";
import type { Call } from "./call.js";
import type { Command, Context, Line } from "./command.js";
import { limited, type Row, rowLimit, styled, table } from "./layout.js";
import { nodeOf } from "./operands.js";
import { showValues } from "./run.js";

const NODE = { usage: "[NODE]", kind: "node" } as const;
/** Each level of a tree adds to every line below it. */
const MAX_DEPTH = 1000;

interface Edge {
  /** The tensor or node at the far end. */
  readonly label: string;
  readonly node: GraphNode | undefined;
  readonly isControl: boolean;
}

type Edges = (node: GraphNode) => readonly Edge[];

function producersIn(backend: Backend): Edges {
  return ({ inputs, controlInputs, functionName }) => {
    const edge = (name: string, label: string, isControl: boolean): Edge => ({
      label,
      node: backend.node(name, functionName),
      isControl,
    });
    return [
      ...inputs.map((input) => edge(input.node, inputName(input, backend.node(input.node, functionName)), false)),
      ...controlInputs.map((name) => edge(name, name, true)),
    ];
  };
}

function consumersIn(backend: Backend, functionName: string | undefined): Edges {
  const byProducer = new Map<string, Edge[]>();
  for (const node of backend.nodes()) {
    if (node.functionName !== functionName) continue;
    const add = (producer: string, isControl: boolean): void => {
      if (!byProducer.has(producer)) byProducer.set(producer, []);
      byProducer.get(producer)?.push({ label: node.name, node, isControl });
    };
    for (const producer of new Set(node.inputs.map((input) => input.node))) add(producer, false);
    for (const producer of node.controlInputs) add(producer, true);
  }
  return ({ name }) => byProducer.get(name) ?? [];
}

export function formatLocation({ source: { path, name }, line }: SourceLocation, cwd: string): string {
  return `${path && isInside(path, cwd) ? relative(cwd, path) : (path ?? name)}:${line}`;
}

export const nodeInfo: Command = {
  names: ["node_info", "ni"],
  summary: "Show a node's op, inputs and consumers",
  operand: NODE,
  options: [
    { flags: "-a --attributes", help: "and its attributes" },
    { flags: "-d --dumps", help: "and each value that it has made in this run" },
    { flags: "-t --traceback", help: "and the Python stack that made it" },
  ],
  async run(call, context) {
    const { backend } = context;
    const [node, limit] = [nodeOf(call.operand, context), rowLimit(call, context)];
    const section = (noun: string, edges: readonly Edge[], isControl: boolean): Line[] => {
      const chosen = edges.filter((edge) => edge.isControl === isControl);
      if (isControl && chosen.length === 0) return [];
      const lineOf = (edge: Edge): string => `  ${edge.label} (${edge.node?.op ?? "no such node"})`;
      return [plural(chosen.length, noun), ...limited(chosen, limit, (shown) => shown.map(lineOf))];
    };
    const [producers, consumers] = [producersIn(backend)(node), consumersIn(backend, node.functionName)(node)];
    const location = backend.sources.locateInFile(node);
    return [
      styled("bold", nodeLabel(node)),
      ...(node.functionName ? [`In the function ${node.functionName}`] : []),
      ...(node.def.device ? [`On the device ${node.def.device}`] : []),
      ...(location ? [`At ${formatLocation(location, context.cwd)}`] : []),
      ...section("input", producers, false),
      ...section("control input", producers, true),
      ...section("consumer", consumers, false),
      ...section("control consumer", consumers, true),
      ...(call.has("attributes") ? showAttributes(node) : []),
      ...(call.has("dumps") ? await showExecutions(node, limit, context) : []),
      ...(call.has("traceback") ? showTraceback(node, context) : []),
    ];
  },
};

function showAttributes(node: GraphNode): Line[] {
  const rows = attributesOf(node).map(({ name, text, isDefault }) => ({
    cells: [name, isDefault ? `${text} (default)` : text],
  }));
  return [plural(rows.length, "attribute"), ...table([], rows, "  ")];
}

async function showExecutions(node: GraphNode, limit: number, { backend, scope, signal }: Context): Promise<Line[]> {
  const rows: Row[] = [];
  const counts: number[] = [];
  const outputsIn = outputsOf(node);
  await visitOps(backend.replayRun(), scope.event, signal, (event) => {
    for (const [slot, value] of outputsIn(event)?.entries() ?? []) {
      if (isMissing(value)) continue;
      counts[slot] = (counts[slot] ?? 0) + 1;
      if (rows.length >= limit) continue;
      const iteration = iterationOf(event.frame);
      const when = `-n ${counts[slot] - 1}${iteration === undefined ? "" : ` (iteration ${iteration})`}`;
      const cells = [tensorName(node, slot), when, describeValue(value)];
      rows.push({ cells, style: isBad(value) ? "red" : undefined });
    }
  });
  const total = counts.reduce((sum, count) => sum + count, 0);
  const more = total > rows.length ? [styled("dim", `  … and ${withCommas(total - rows.length)} more`)] : [];
  return [`${plural(total, "value")} in this run so far`, ...table([], rows, "  "), ...more];
}

function showTraceback(node: GraphNode, { backend: { sources }, cwd }: Context): Line[] {
  const frames = sources.creationStack?.(node) ?? [];
  if (frames.length === 0) return ["No Python stack was recorded for this node."];
  const own = frames.filter(({ isLibrary }) => !isLibrary);
  const shown = own.length > 0 ? own : frames;
  const leftOut =
    shown.length < frames.length ? `, without ${plural(frames.length - own.length, "library frame")}` : "";
  return [
    `Made at, innermost last${leftOut}`,
    ...shown.toReversed().map((frame) => `  ${formatLocation(frame, cwd)} in ${frame.functionName}`),
  ];
}

function showTree(root: GraphNode, noun: string, edgesOf: Edges, call: Call, context: Context): Line[] {
  const deepest = call.count("depth", 1) ?? (call.has("recursive") ? context.settings.limits.graph_recursion_depth : 1);
  const childrenOf: Edges = (node) => edgesOf(node).filter(({ isControl }) => !isControl || call.has("control"));
  const pending: { edge: Edge; indent: string; isLast: boolean; depth: number }[] = [];
  const expand = (node: GraphNode, indent: string, depth: number): void => {
    for (const [index, edge] of childrenOf(node).toReversed().entries())
      pending.push({ edge, indent, isLast: index === 0, depth });
  };
  // Each node is expanded once, or a graph with shared inputs would print exponentially many lines.
  const expandedAt = new Map([[root.def, 0]]);
  const lines: Line[] = [];
  expand(root, "", 1);
  for (let item = pending.pop(); item; item = pending.pop()) {
    const { edge, indent, isLast, depth } = item;
    const { node, label, isControl } = edge;
    let mark = "";
    if (node && deepest > 1 && childrenOf(node).length > 0) {
      if (expandedAt.has(node.def)) mark = " (see above)";
      else if (depth >= Math.min(deepest, MAX_DEPTH)) mark = " …";
      else expand(node, indent + (isLast ? "   " : "│  "), depth + 1);
      if (mark === "") expandedAt.set(node.def, depth);
    }
    const op = node ? (call.has("op_type") ? ` (${node.op})` : "") : " (no such node)";
    lines.push(`${indent}${isLast ? "└─" : "├─"} ${isControl ? "^" : ""}${label}${op}${mark}`);
  }
  return [
    styled("bold", `${nodeLabel(root)}${lines.length === 0 ? ` has no ${noun}.` : ""}`),
    ...limited(lines, rowLimit(call, context), (shown) => shown),
  ];
}

const TREE_OPTIONS = [
  { flags: "-r --recursive", help: "and theirs in turn, as a tree" },
  { flags: "-d --depth", value: "N", help: "a tree that is N deep" },
  { flags: "-c --control", help: "follow control edges too, marked with ^" },
  { flags: "-t --op_type", help: "show each node's op" },
];

export const listInputs: Command = {
  names: ["list_inputs", "li"],
  summary: "List what a node reads",
  operand: NODE,
  options: TREE_OPTIONS,
  run: (call, context) =>
    showTree(nodeOf(call.operand, context), "inputs", producersIn(context.backend), call, context),
};

export const listOutputs: Command = {
  names: ["list_outputs", "lo"],
  summary: "List the nodes that read a node",
  operand: NODE,
  options: TREE_OPTIONS,
  run(call, context) {
    const node = nodeOf(call.operand, context);
    return showTree(node, "consumers", consumersIn(context.backend, node.functionName), call, context);
  },
};

export const where: Command = {
  names: ["where", "bt"],
  summary: "Show the node at the stop, and the chain of consumers that need it",
  run(call, context) {
    const { event } = context.scope;
    if (event.kind !== "op") return ["The program is not stopped at a node."];
    const frames = context.backend.python?.framesAt(event) ?? [];
    const callers = frames.map((frame) => ({
      cells: [frame.functionName, frame.expression ?? "", formatLocation(frame, context.cwd)],
    }));
    const consumers = Array.from(event.line ? [] : stackOf(event), ({ node, frame }) => {
      const location = context.backend.sources.locateInFile(node);
      const place = [
        frame?.caller && `in ${frame.name}`,
        frame?.iteration !== undefined && `iteration ${frame.iteration}`,
      ];
      return {
        cells: [
          nodeLabel(node),
          place.filter(Boolean).join(", "),
          location ? formatLocation(location, context.cwd) : "",
        ],
      };
    });
    return limited([...callers, ...consumers.slice(callers.length > 0 ? 1 : 0)], rowLimit(call, context), (shown) =>
      table([], shown),
    );
  },
};

export const listVariables: Command = {
  names: ["list_variables", "lv"],
  summary: "List the model's variables, with their health",
  run(call, context) {
    const variables = context.scope.variables();
    return [styled("bold", plural(variables.length, "variable")), ...showValues(variables, rowLimit(call, context))];
  },
};
