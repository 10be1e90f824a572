import type { GraphNode } from "../graph/graph.js";
import type { BoxKind } from "./protocol.js";

/** A group with more members than this is divided into ranges. */
const MAX_MEMBERS = 100;
const RANGE_MEMBERS = 25;
/** Deeper scopes stay part of a node's label, which also bounds every recursion over the tree. */
const MAX_SCOPE_DEPTH = 24;

export interface Entry {
  readonly id: string;
  readonly kind: BoxKind;
  readonly name: string;
  label: string;
  readonly members: readonly Entry[];
  readonly node?: GraphNode;
  parent?: Entry;
  /** Its nodes are the tree's `leaves` from `start` up to `end`. */
  start: number;
  end: number;
}

export type Leaf = Entry & { readonly node: GraphNode };

export interface Edge {
  readonly from: Leaf;
  readonly to: Leaf;
  readonly isControl: boolean;
}

const NO_MEMBERS: readonly Entry[] = [];

function idOf(kind: BoxKind, functionName: string | undefined, name: string): string {
  return JSON.stringify([kind, functionName ?? "", name]);
}

/** A graph's nodes by function and name scope. No group has more than `MAX_MEMBERS` members. */
export class ScopeTree {
  readonly root: Entry;
  readonly leaves: Leaf[] = [];
  readonly edges: Edge[] = [];
  private readonly byId = new Map<string, Entry>();
  private readonly bodies = new Map<string | undefined, Map<string, Leaf>>();

  constructor(nodes: Iterable<GraphNode>) {
    for (const node of nodes) {
      const { name, functionName } = node;
      const body = this.bodies.get(functionName) ?? new Map<string, Leaf>();
      const id = idOf("node", functionName, name);
      body.set(name, { id, kind: "node", name, label: name, members: NO_MEMBERS, node, start: 0, end: 0 });
      this.bodies.set(functionName, body);
    }
    const membersOf = (name?: string): Entry[] => byScope([...(this.bodies.get(name)?.values() ?? [])], "", 0);
    const functions = [...this.bodies.keys()]
      .filter((name) => name !== undefined)
      .sort()
      .map((name) => group("function", idOf("function", name, ""), name, name, membersOf(name)));
    const library = group("library", idOf("library", undefined, ""), "Functions", "Functions", functions);
    const top = group("scope", "", "", "", membersOf());
    this.root = functions.length > 0 ? { ...top, members: [...top.members, library] } : top;
    this.index(this.root);
    for (const leaf of this.leaves) this.connect(leaf);
  }

  entry(id: string): Entry | undefined {
    return this.byId.get(id);
  }

  leaf({ name, functionName }: Pick<GraphNode, "name" | "functionName">): Leaf | undefined {
    return this.bodies.get(functionName)?.get(name);
  }

  functionNamed(name: string): Entry | undefined {
    return this.entry(idOf("function", name, ""));
  }

  private index(entry: Entry): void {
    this.byId.set(entry.id, entry);
    entry.start = this.leaves.length;
    if (entry.node) this.leaves.push(entry as Leaf);
    for (const member of entry.members) {
      member.parent = entry;
      this.index(member);
    }
    entry.end = this.leaves.length;
  }

  private connect(to: Leaf): void {
    const { inputs, controlInputs, functionName } = to.node;
    const add = (name: string, isControl: boolean): void => {
      const from = this.leaf({ name, functionName });
      if (from) this.edges.push({ from, to, isControl });
    };
    for (const input of inputs) add(input.node, false);
    for (const name of controlInputs) add(name, true);
  }
}

/** The groups around an entry, outermost first. */
export function groupsAround(entry: Entry): Entry[] {
  return entry.parent?.parent ? [...groupsAround(entry.parent), entry.parent] : [];
}

/** A node that is named like a scope, as `kernel` beside `kernel/read`, goes into that scope. */
function byScope(leaves: readonly Leaf[], prefix: string, depth: number): Entry[] {
  const parts = new Map<string, Leaf[]>();
  for (const leaf of leaves) {
    // TensorFlow Lite joins the names of fused nodes with ";". The first gives the scope.
    const slash = depth < MAX_SCOPE_DEPTH ? leaf.name.split(";", 1)[0].indexOf("/", prefix.length) : -1;
    const scope = slash < 0 ? leaf.name : leaf.name.slice(0, slash);
    if (!parts.get(scope)?.push(leaf)) parts.set(scope, [leaf]);
  }
  return Array.from(parts, ([scope, inside]) => {
    if (inside.length === 1) {
      const [leaf] = inside;
      leaf.label = leaf.name.slice(prefix.length) || leaf.name.slice(leaf.name.lastIndexOf("/") + 1) || leaf.name;
      return leaf;
    }
    const members = byScope(inside, `${scope}/`, depth + 1);
    // A scope that holds only another is one step to open, not two.
    if (members.length === 1) return { ...members[0], label: members[0].name.slice(prefix.length) };
    const id = idOf("scope", inside[0].node.functionName, scope);
    return group("scope", id, scope, scope.slice(prefix.length) || "/", members);
  });
}

function group(kind: BoxKind, id: string, name: string, label: string, members: readonly Entry[]): Entry {
  let bounded = members;
  for (let span = RANGE_MEMBERS; bounded.length > MAX_MEMBERS; span *= RANGE_MEMBERS) {
    const parts = bounded;
    bounded = Array.from({ length: Math.ceil(parts.length / RANGE_MEMBERS) }, (_, index): Entry => {
      const inside = parts.slice(index * RANGE_MEMBERS, (index + 1) * RANGE_MEMBERS);
      if (inside.length === 1) return inside[0];
      const [first, last] = [index * span, Math.min(members.length, (index + 1) * span) - 1];
      const ends = `${members[first].label} … ${members[last].label}`;
      const rangeId = `${id} ${first}-${last}`;
      return { id: rangeId, kind: "range", name: ends, label: ends, members: inside, start: 0, end: 0 };
    });
  }
  return { id, kind, name, label, members: bounded, start: 0, end: 0 };
}
