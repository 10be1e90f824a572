import { basename } from "node:path";
import type { SourceFile } from "../debuggee/sources.js";
import { UserError } from "../support/errors.js";
import { readWholeFile } from "../formats/files.js";
import { isSameFile } from "../formats/same-file.js";
import type { GraphNode } from "../graph/graph.js";
import { listOf, plural, withCommas } from "../support/wording.js";
import type { Backend } from "../debuggee/backend.js";
import { type Call, unquoted } from "./call.js";
import { type Command, type Context, type Line, NODE_NAME_FILTER } from "./command.js";
import { limited, rowLimit, styled, table } from "./layout.js";
import { listTensors } from "./listing.js";
import { measureCosts, TIME_UNIT, timeFormatOf, WHOSE_TIME } from "./profile.js";
import { resolvePath } from "./saving.js";

const LINES_BEFORE_STOP = 5;
const LINES_AROUND_STOP = 20;

/** A file, and the nodes that each of its lines made. */
interface Annotated {
  readonly source: SourceFile;
  readonly isLibrary: boolean;
  readonly nodes: Map<number, Set<GraphNode>>;
}

const pathOf = ({ path, name }: SourceFile): string => path ?? name;

function annotatedFiles(backend: Backend, includes: (node: GraphNode) => boolean = () => true): Annotated[] {
  const files = new Map<string, Annotated>();
  for (const node of backend.nodes()) {
    if (!includes(node)) continue;
    for (const place of [...(backend.sources.creationStack?.(node) ?? []), backend.sources.locate(node)]) {
      if (!place) continue;
      const key = place.source.generated?.key ?? pathOf(place.source);
      const isLibrary = "isLibrary" in place && place.isLibrary === true;
      if (!files.has(key)) files.set(key, { source: place.source, isLibrary, nodes: new Map() });
      const { nodes } = files.get(key) as Annotated;
      nodes.set(place.line, (nodes.get(place.line) ?? new Set()).add(node));
    }
  }
  return [...files.values()];
}

/** The file that made nodes and that the user means, by its path or by its name alone. */
export function findSource(typed: string, { backend, cwd }: Context): Annotated | undefined {
  const files = annotatedFiles(backend);
  const exact = files.find(
    ({ source }) => typed === pathOf(source) || (source.path && isSameFile(source.path, resolvePath(typed, cwd))),
  );
  const named = exact ? [exact] : files.filter(({ source }) => basename(pathOf(source)) === typed);
  if (named.length <= 1) return named[0];
  throw new UserError(`Several files are named ${typed}: ${listOf(named.map(({ source }) => pathOf(source)))}.`);
}

/** The file of the node at the stop, or else the only one that is the user's. */
export function currentSource({ backend, scope }: Context): SourceFile {
  const here = (scope.python.frame ?? (scope.entry && backend.sources.locate(scope.entry.node)))?.source;
  const own = here ? [here] : annotatedFiles(backend).flatMap(({ source, isLibrary }) => (isLibrary ? [] : [source]));
  if (own.length === 1) return own[0];
  throw new UserError(own.length > 0 ? 'Name a file. "ls" lists them.' : "No source file is known here.");
}

export const listSource: Command = {
  names: ["list_source", "ls"],
  summary: "List the files that made the graph's nodes",
  options: [
    { flags: "-p --path_filter", value: "REGEX", help: "only files whose path matches" },
    { flags: "-n --node_name_filter", value: "REGEX", help: "count only nodes whose name matches" },
  ],
  run(call, context) {
    const [path, name] = [call.matcher("path_filter"), call.matcher("node_name_filter")];
    const files = annotatedFiles(context.backend, (node) => name?.(node.name) ?? true)
      .filter(({ source }) => path?.(pathOf(source)) ?? true)
      .sort((a, b) => Number(a.isLibrary) - Number(b.isLibrary));
    if (files.length === 0) return [path || name ? "No source file matches." : "No source file is known here."];
    const rows = files.map(({ source, isLibrary, nodes }) => ({
      cells: [
        withCommas(new Set([...nodes.values()].flatMap((made) => [...made])).size),
        `${[...nodes.keys()].reduce((first, line) => Math.min(first, line))}`,
        `${pathOf(source)}${isLibrary ? " (library)" : ""}`,
      ],
      style: isLibrary ? ("dim" as const) : undefined,
    }));
    return limited(rows, rowLimit(call, context), (shown) => table([">Nodes", ">First line", "File"], shown));
  },
};

/** What to say under a line of each node that it made. */
async function annotatorOf(call: Call, context: Context): Promise<(nodes: readonly GraphNode[]) => string[]> {
  if (call.has("cost_type")) {
    const field = call.text("cost_type") === "op_time" ? "opTime" : "execTime";
    const times = new Map((await measureCosts(context)).map((cost) => [cost.node.def, cost[field]]));
    return (nodes) =>
      nodes
        .filter(({ def }) => times.has(def))
        .map(({ name, def }) => `${name}: ${timeFormatOf(call)(times.get(def) as number)}`);
  }
  if (!call.has("tensors")) return (nodes) => nodes.map(({ name, op }) => `${name} (${op})`);
  const byNode = new Map<object, string[]>();
  for (const { node, name, previewText } of (await listTensors(context)).tensors)
    byNode.set(node.def, [...(byNode.get(node.def) ?? []), `${name} = ${previewText}`]);
  return (nodes) => nodes.flatMap(({ def }) => byNode.get(def) ?? []);
}

export const printSource: Command = {
  names: ["print_source", "ps"],
  summary: "Print a source file with the nodes that each line made, or the lines around the stop",
  operand: { usage: "[FILE]", kind: "text" },
  options: [
    { flags: "-t --tensors", help: "show this run's tensors instead of the nodes" },
    { flags: "-b --init_line --line_begin", value: "N", help: "start at this line" },
    { flags: "-m --max_elements_per_line", value: "N", help: "at most N of them for a line (10)" },
    NODE_NAME_FILTER,
    { flags: "--cost_type", value: "KIND", help: "show each node's time", choices: ["exec_time", "op_time"] },
    TIME_UNIT,
  ],
  async run(call, context) {
    const { backend, scope } = context;
    const typed = call.operand ? unquoted(call.operand) : pathOf(currentSource(context));
    const file = findSource(typed, context);
    if (!file) throw new UserError(`${typed} made no node of this graph. "ls" lists the files that did.`);
    const { source, nodes } = file;
    const text =
      source.generated?.text() ?? new TextDecoder().decode(await readWholeFile(pathOf(source), "source file"));
    const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);

    const place = scope.python.frame ?? (scope.entry && backend.sources.locate(scope.entry.node));
    const stopLine = place && pathOf(place.source) === pathOf(source) ? place.line : undefined;
    const isAroundStop = !call.operand && !call.has("line_begin") && stopLine !== undefined;
    const first = isAroundStop ? Math.max(1, stopLine - LINES_BEFORE_STOP) : (call.count("line_begin", 1) ?? 1);
    if (first > lines.length) throw new UserError(`${pathOf(source)} has only ${plural(lines.length, "line")}.`);
    const last = Math.min(lines.length, first - 1 + (isAroundStop ? LINES_AROUND_STOP : rowLimit(call, context)));
    const [most, name] = [call.count("max_elements_per_line", 1) ?? 10, call.matcher("node_name_filter")];
    const annotate = await annotatorOf(call, context);

    const width = `${last}`.length;
    const shown: Line[] = [styled("bold", pathOf(source))];
    for (let line = first; line <= last; line++) {
      const numbered = `${line === stopLine ? ">" : " "} ${`${line}`.padStart(width)}  ${lines[line - 1]}`;
      shown.push(styled(line === stopLine ? "yellow" : undefined, numbered.replaceAll("\t", "    ").trimEnd()));
      const notes = annotate([...(nodes.get(line) ?? [])].filter((node) => name?.(node.name) ?? true));
      if (notes.length > most) notes.splice(most, Infinity, `… and ${withCommas(notes.length - most)} more`);
      for (const note of notes) shown.push(styled("green", `${" ".repeat(width + 4)}└ ${note}`));
    }
    if (last < lines.length && !isAroundStop)
      shown.push(styled("dim", `… and ${plural(lines.length - last, "more line")}. Go on with -b ${last + 1}.`));
    return call.has("cost_type") ? [...shown, styled("dim", WHOSE_TIME)] : shown;
  },
};
