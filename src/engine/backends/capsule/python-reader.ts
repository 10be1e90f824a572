import {
  lineEventAfter,
  type Member,
  type Python,
  type PythonFrame,
  type PythonNames,
  type PythonPath,
  type PythonValue,
} from "../../debuggee/python.js";
import type { SourceFile } from "../../debuggee/sources.js";
import type { LineEnd, LineSpan, OpEvent } from "../../graph/events.js";
import type { Graph, GraphNode } from "../../graph/graph.js";
import { absent } from "../../tensor/value.js";
import { scalarOf } from "../script/python-values.js";
import type { Manifest } from "./format.js";
import type { SavedFrame, SavedLine, SavedNode, SavedPython, SavedValue } from "./python-format.js";

const NOT_SAVED = absent("not saved in the capsule");

/** A capsule's frames and lines. */
export class CapsulePython implements Python {
  private readonly frames: readonly PythonFrame[];
  private readonly nodes = new Map<GraphNode, SavedNode>();
  private readonly positions: ReadonlyMap<string, number>;
  private readonly savedLines = new WeakMap<LineEnd, SavedLine>();

  /** Throws if `saved` is not whole. */
  constructor(
    private readonly saved: SavedPython,
    private readonly graph: Graph,
    sourceOf: (file: string) => SourceFile,
  ) {
    this.positions = new Map(graph.nodes.map(({ name }, position) => [name, position]));
    this.frames = saved.frames.map(({ file, line, function: functionName, span, expression, names }) => ({
      source: sourceOf(file),
      line,
      functionName,
      span,
      expression,
      names: names === undefined ? undefined : this.namesAt(names),
    }));
    for (const node of graph.nodes.filter(({ name }) => Object.hasOwn(saved.nodes, name))) {
      const own = saved.nodes[node.name];
      const numbers = [own, ...own.lines].flatMap(({ frames }) => frames);
      if (!numbers.every((number) => this.frames[number])) throw new Error("it names a frame that it lacks");
      node.words = own.words && {
        ...own.words,
        inputs: namesIn(own.words.inputs),
        outputs: namesIn(own.words.outputs),
      };
      this.nodes.set(node, { ...own, lines: own.lines.filter(({ frames }) => frames.length > 0) });
    }
  }

  framesAt({ node, line }: OpEvent): readonly PythonFrame[] {
    const own = (line && this.savedLines.get(line)) ?? this.nodes.get(node);
    return own?.frames.map((number) => this.frames[number]) ?? [];
  }

  linesAfterNode(node: GraphNode): readonly LineSpan[] {
    return this.nodes.get(node)?.lines.map((line) => this.spanOf(line)) ?? [];
  }

  linesAfter(event: OpEvent): readonly OpEvent[] {
    const lines = (event.status === "done" && this.nodes.get(event.node)?.lines) || [];
    return lines.map((saved, nth) => {
      const [first = 0, last = -1] = saved.ops?.map((name) => this.positions.get(name)) ?? [];
      const line = { ...this.spanOf(saved), depth: saved.frames.length, ops: this.graph.nodes.slice(first, last + 1) };
      this.savedLines.set(line, saved);
      return lineEventAfter(event, line, nth, lines.length);
    });
  }

  private spanOf({ frames, lastLine }: SavedLine): LineSpan {
    const { source, line } = this.frames[frames[0]];
    return { path: source.path ?? source.name, first: line, last: lastLine };
  }

  private namesAt(snapshot: number): PythonNames {
    const { locals, globals, unassigned } = this.saved.names[snapshot];
    const asMembers = (named: typeof locals): (readonly [Member, number])[] =>
      named.map(([attribute, value]) => [{ attribute }, value]);
    const membersOf = (value: SavedValue | undefined): readonly (readonly [Member, number])[] =>
      value?.kind === "object" ? value.members : [];
    const find = (path: PythonPath): SavedValue | undefined => {
      let found: SavedValue | undefined = {
        kind: "object",
        type: "",
        text: "",
        members: asMembers([...locals, ...globals]),
      };
      for (const step of path) {
        const length: number = (found?.kind === "object" && found.length) || 0;
        const isFromEnd = "item" in step && typeof step.item === "number" && step.item < 0;
        const key = JSON.stringify(isFromEnd ? { item: Number(step.item) + length } : step);
        const [, number = -1]: readonly [Member?, number?] =
          membersOf(found).find(([it]) => JSON.stringify(it) === key) ?? [];
        found = this.saved.values[number];
      }
      return found;
    };
    return {
      snapshot,
      locals: locals.map(([name]) => name),
      globals: globals.map(([name]) => name),
      unassigned: [...unassigned],
      read: async (path) => this.valueOf(find(path)),
      members: async (path) =>
        (path.length > 0 ? membersOf(find(path)) : asMembers(locals)).map(([member, number]) => [
          member,
          this.valueOf(this.saved.values[number]),
        ]),
    };
  }

  private valueOf(value: SavedValue | undefined): PythonValue {
    switch (value?.kind) {
      case "tensor": {
        const node = this.graph.node(value.node);
        return node ? { kind: "tensor", node, slot: value.slot } : { kind: "array", value: NOT_SAVED };
      }
      case "variable":
        return { kind: "variable", name: value.name, value: NOT_SAVED };
      case "number":
        return { ...value, kind: "plain", value: scalarOf({ type: value.type, literal: value.text }) };
      case "object":
        return {
          kind: "object",
          type: value.type,
          text: value.text,
          length: value.length,
          opens: value.members.length > 0,
        };
      default:
        return { kind: "array", value: value?.reason ? absent(value.reason) : NOT_SAVED };
    }
  }
}

/** JSON has null where a list had a gap. */
function namesIn(names: readonly unknown[]): (string | undefined)[] {
  return names.map((name) => (typeof name === "string" ? name : undefined));
}

/** Format 1 has only each node's stack. A line ends where the next node's stack no longer has it. */
export function pythonOfStacks(stacks: Manifest["nodes"], running: readonly GraphNode[]): SavedPython {
  const frames: SavedFrame[] = [];
  const nodes = new Map<string, SavedNode & { lines: SavedLine[] }>();
  /** The lines under way, outermost first. */
  const open: { readonly frame: number; readonly first: string }[] = [];
  let previous = "";
  const endLines = (kept: number): void => {
    for (; open.length > kept; open.pop()) {
      const { frame, first } = open[open.length - 1];
      const stack = open.map((line) => line.frame).reverse();
      nodes.get(previous)?.lines.push({ frames: stack, lastLine: frames[frame].line, ops: [first, previous] });
    }
  };
  for (const { name } of running.filter((node) => Object.hasOwn(stacks, node.name))) {
    const { stack, isGradient } = stacks[name];
    const lines = stack.toReversed();
    // A gradient op has its forward op's stack, and is no new run of that line.
    if (isGradient) {
      nodes.set(name, { frames: stack.map((frame) => frames.push(frame) - 1), lines: [] });
      continue;
    }
    const differs = open.findIndex(
      ({ frame }, depth) => JSON.stringify(frames[frame]) !== JSON.stringify(lines[depth]),
    );
    if (differs >= 0) endLines(differs);
    for (const frame of lines.slice(open.length)) open.push({ frame: frames.push(frame) - 1, first: name });
    nodes.set(name, { frames: open.map(({ frame }) => frame).reverse(), lines: [] });
    previous = name;
  }
  endLines(0);
  return { values: [], names: [], frames, nodes: Object.fromEntries(nodes) };
}
