import { RE2JS } from "re2js";
import { attributesOf } from "../inspect/attributes.js";
import { looksLikePattern, type NodeMatcher, parseNodePattern } from "../graph/node-pattern.js";
import { UserError } from "../support/errors.js";
import { type GraphNode, inputName, tensorName } from "../graph/graph.js";
import { plural } from "../support/wording.js";
import type { BreakpointSite, Details, EditorBreakpoint, Health, Marks, OutlineRequests } from "./protocol.js";
import type { Picture, PictureRequest, Reference, Section } from "./protocol.js";
import type { Subject } from "./subject.js";
import { type Entry, type Leaf, ScopeTree } from "./tree.js";
import { captionOf, Unfolding } from "./unfolding.js";

const MAX_ROWS = 100;
const MAX_MATCHES = 50;
const MAX_VALUE_LENGTH = 400;
const HEALTH_ORDER: readonly (Health | undefined)[] = [undefined, "clean", "unknown", "bad"];

/** What a stopped session knows of the current run. */
export interface RunState {
  readonly key: string;
  readonly run: string;
  readonly current?: GraphNode;
  /** The culprit, then each node that passed its values on. */
  readonly path: readonly GraphNode[];
  readonly reaches?: string;
  /** The tensors that have been computed so far. One in a loop is bad if it ever was. */
  readonly tensors: readonly { readonly node: GraphNode; readonly health: Health }[];
  /** By slot, for the nodes in the details. */
  readonly outputs: ReadonlyMap<GraphNode, readonly { readonly text: string; readonly isBad: boolean }[]>;
}

/** Answers the graph view. Every answer is small, however large the graph. */
export class Outline implements OutlineRequests {
  private readonly tree: ScopeTree;

  constructor(private readonly subject: Subject) {
    this.tree = new ScopeTree(subject.nodes());
  }

  picture({ open, reveal, breakpoints = [] }: PictureRequest, state?: RunState): Picture {
    const { tree } = this;
    const unfolding = new Unfolding(tree, open, reveal === undefined ? undefined : tree.entry(reveal));
    const marks = unfolding.boxes.map((): Marks => ({}));
    const marksOf = (leaf: Leaf): Marks => marks[unfolding.boxOf(leaf)];
    for (const breakpoint of breakpoints) {
      for (const leaf of this.leavesAt(breakpoint))
        if (marksOf(leaf).breakpoint !== "enabled")
          marksOf(leaf).breakpoint = breakpoint.isEnabled ? "enabled" : "disabled";
    }

    const bad = new Set<Leaf>();
    for (const { node, health } of state?.tensors ?? []) {
      const leaf = tree.leaf(node);
      if (!leaf) continue;
      const mark = marksOf(leaf);
      if (HEALTH_ORDER.indexOf(health) > HEALTH_ORDER.indexOf(mark.health)) mark.health = health;
      if (health === "bad") bad.add(leaf);
    }
    for (const leaf of bad) marksOf(leaf).badNodes = (marksOf(leaf).badNodes ?? 0) + 1;
    const path = state?.path.flatMap((node) => tree.leaf(node) ?? []) ?? [];
    const current = state?.current && tree.leaf(state.current);
    for (const leaf of path) marksOf(leaf).isOnPath = true;
    if (path[0]) marksOf(path[0]).isCulprit = true;
    if (current) marksOf(current).isCurrent = true;

    return {
      boxes: unfolding.boxes,
      ...unfolding.links(path),
      marks,
      open: unfolding.open,
      summary: [this.subject.format, plural(tree.leaves.length, "node")].filter(Boolean).join(", "),
      stop: state && {
        key: state.key,
        run: state.run,
        current: current && referenceTo(current),
        culprit: path[0] && referenceTo(path[0]),
        reaches: state.reaches,
      },
    };
  }

  /** Plain text is looked for in names, ops and functions' names. Patterns are those of function breakpoints. */
  search({ text }: { text: string }): { matches: Reference[]; total: number } {
    const typed = text.trim();
    const part = typed.toLowerCase().replace(/:\d+$/, "");
    const has = (name = ""): boolean => name.toLowerCase().includes(part);
    const matches: NodeMatcher = looksLikePattern(typed)
      ? parseNodePattern(typed)
      : ({ name, op, functionName }) => has(name) || has(op) || has(functionName);
    const ranks: Leaf[][] = [[], [], [], []];
    for (const leaf of this.tree.leaves) {
      if (!matches(leaf.node)) continue;
      const name = leaf.name.toLowerCase();
      ranks[name === part ? 0 : name.endsWith(`/${part}`) ? 1 : name.includes(part) ? 2 : 3].push(leaf);
    }
    const found = ranks.flat();
    return { matches: found.slice(0, MAX_MATCHES).map(referenceTo), total: found.length };
  }

  details({ id }: { id: string }, state?: RunState): Details {
    const entry = this.require(id);
    const sections = entry.node ? this.describeNode(entry as Leaf, state) : this.describeGroup(entry);
    return { name: entry.name, caption: referenceTo(entry).note, sections: sections.filter(({ rows }) => rows.length) };
  }

  /** The nodes whose tensors `details` shows. */
  nodesInDetails(id: string): GraphNode[] {
    const { node } = this.require(id);
    const sources = node?.inputs.slice(0, MAX_ROWS).map((input) => this.tree.leaf({ ...node, name: input.node })?.node);
    return [node, ...(sources ?? [])].filter((found) => found !== undefined);
  }

  breakpointSite({ id, breakpoints }: { id: string; breakpoints: readonly EditorBreakpoint[] }): BreakpointSite {
    const node = this.nodeAt(id);
    if (node.op === "_Arg" && node.functionName !== undefined)
      throw new UserError("A function's argument does not run. Set the breakpoint on a node that reads it.");
    // Any other name would be read as a pattern.
    const pattern = /^[\w.][\w./>-]*$/.test(node.name) ? node.name : `/^${RE2JS.quote(node.name)}$/`;
    const isOwn = (breakpoint: EditorBreakpoint): boolean =>
      "line" in breakpoint ? this.leavesAt(breakpoint).some((leaf) => leaf.id === id) : breakpoint.pattern === pattern;
    return {
      line: this.subject.isTraced ? undefined : this.subject.spanOf?.(node)?.first,
      isGenerated: !this.subject.isText,
      pattern,
      existing: breakpoints.flatMap((breakpoint, index) => (isOwn(breakpoint) ? [index] : [])),
    };
  }

  /** The node itself, or a group's first that is no function's argument. */
  nodeAt(id: string): GraphNode {
    const { start, end } = this.require(id);
    const leaves = this.tree.leaves.slice(start, end);
    return (leaves.find(({ node }) => node.op !== "_Arg") ?? leaves[0]).node;
  }

  private require(id: string): Entry {
    const entry = this.tree.entry(id);
    if (!entry) throw new UserError("That is no longer in the graph.");
    return entry;
  }

  private leavesAt(breakpoint: EditorBreakpoint): Leaf[] {
    const { leaves } = this.tree;
    if ("line" in breakpoint) {
      const { line } = breakpoint;
      const around = leaves.filter(({ node }) => {
        const span = this.subject.spanOf?.(node);
        return span && span.first <= line && line <= span.last;
      });
      // In `} node {`, the line belongs to the node that starts on it.
      const starting = around.filter(({ node }) => this.subject.spanOf?.(node)?.first === line);
      return starting.length > 0 ? starting : around;
    }
    try {
      const matches = parseNodePattern(breakpoint.pattern);
      return leaves.filter(({ node }) => matches(node));
    } catch (error) {
      // Function breakpoints are shared with other debuggers, whose names may be no pattern of ours.
      if (error instanceof UserError) return [];
      throw error;
    }
  }

  private describeNode(leaf: Leaf, state?: RunState): Section[] {
    const { tree, subject } = this;
    const { node } = leaf;
    const tensor = (source: GraphNode | undefined, slot: number): { note: string; isBad?: boolean } => {
      if (!source) return { note: "not in the graph" };
      const value = state?.outputs.get(source)?.[slot];
      return value ? { note: value.text, isBad: value.isBad } : { note: subject.typesOf?.(source)[slot] ?? "" };
    };
    const beside = (name: string): Leaf | undefined => tree.leaf({ name, functionName: node.functionName });
    const outputCount = Math.max(subject.typesOf?.(node).length ?? 0, state?.outputs.get(node)?.length ?? 0);
    const slots = Array.from({ length: outputCount }, (_, slot) => slot);
    const consumers = new Set(tree.edges.filter(({ from }) => from === leaf).map(({ to }) => to));
    const attributes = attributesOf(node).map(({ name, text, isDefault }) => ({
      name,
      note:
        (text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text) +
        (isDefault ? " (default)" : ""),
    }));
    const path = state?.path.flatMap((step) => tree.leaf(step) ?? []) ?? [];
    return [
      section("Outputs", slots, (slot) => ({ name: tensorName(node, slot), ...tensor(node, slot) })),
      section("Inputs", node.inputs, (input) => {
        const source = beside(input.node);
        return { id: source?.id, name: inputName(input, source?.node), ...tensor(source?.node, input.slot) };
      }),
      section("Runs after", node.controlInputs, (name) => {
        const source = beside(name);
        return source ? referenceTo(source) : { name, note: "not in the graph" };
      }),
      section(
        "Calls",
        calleesOf(node).flatMap((name) => tree.functionNamed(name) ?? []),
        referenceTo,
      ),
      section("Path from the culprit", path.includes(leaf) ? path : [], referenceTo),
      section("Used by", [...consumers], referenceTo),
      section("Attributes", attributes, (row) => row),
      section("Device", node.def.device ? [node.def.device] : [], (name) => ({ name, note: "" })),
    ];
  }

  private describeGroup({ kind, name, start, end }: Entry): Section[] {
    const { leaves } = this.tree;
    const counts = new Map<string, number>();
    for (const { node } of leaves.slice(start, end)) counts.set(node.op, (counts.get(node.op) ?? 0) + 1);
    const callers = kind === "function" ? leaves.filter(({ node }) => calleesOf(node).includes(name)) : [];
    const commonestFirst = [...counts].sort((a, b) => b[1] - a[1]);
    return [
      section("Called by", callers, referenceTo),
      section("Ops", commonestFirst, ([op, count]) => ({ name: op, note: plural(count, "node") })),
    ];
  }
}

function referenceTo(entry: Entry): Reference {
  const functionName = entry.node?.functionName;
  return { id: entry.id, name: entry.name, note: captionOf(entry) + (functionName ? ` in ${functionName}` : "") };
}

function section<Item>(title: string, items: readonly Item[], toRow: (item: Item) => Section["rows"][number]): Section {
  return { title, rows: items.slice(0, MAX_ROWS).map(toRow), leftOut: Math.max(0, items.length - MAX_ROWS) };
}

/** The names that may be functions: the op's own, and those in its attributes. */
function calleesOf({ op, attrs }: GraphNode): string[] {
  const named = Object.values(attrs.given).flatMap((value) =>
    value.value === "func" ? [value.func] : value.value === "list" ? value.list.func : [],
  );
  return [op, ...named.map(({ name }) => name)];
}
