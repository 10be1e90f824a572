import { resolve } from "node:path";
import { type GraphNode, makeNode } from "../../graph/graph.js";
import type { GraphDef } from "../../graph/messages.js";
import { decodeMessage, graphSchema } from "../../graph/schema.js";
import { GraphLines } from "./graph-lines.js";
import type { ScopeMessage } from "./protocol.js";
import { ScriptSources } from "./sources.js";
import { nameGraph, nameKerasPart } from "./words.js";

/** The nodes that a script has told of. A scope is a function, the part of a graph that a run needs, or an eager op. */
export class ScriptNodes {
  readonly sources = new ScriptSources();
  readonly scopes = new Map<number, ReadonlyMap<string, GraphNode>>();
  replicaCount = 1;
  private readonly replicas = new Map<GraphNode, number>();
  private readonly byFunction = new Map<string | undefined, Map<string, GraphNode>>();

  private readonly homes = new Map<
    GraphNode,
    { nodes: ReadonlyMap<string, GraphNode>; lines?: GraphLines; expression?: string; target?: string }
  >();

  constructor(private readonly cwd: string) {}

  /** Of a file as Python names it. */
  readonly pathOf = (file: string): string => (file.startsWith("<") ? file : resolve(this.cwd, file));

  add(message: ScopeMessage, bytes: Uint8Array): void {
    const frames = message.lines.map(([file, line, functionName, isLibrary]) => ({
      source: this.sources.sourceAt(this.pathOf(file)),
      line,
      functionName,
      isLibrary,
    }));
    const nodes = decodeMessage<GraphDef>(graphSchema("GraphDef"), bytes).node.map((def, index) => {
      const node = { ...makeNode(def, message.function ?? undefined), isGradient: message.sites[index].isGradient };
      const { stack, replica, ...facts } = message.sites[index];
      this.sources.add(node, { ...facts, stack: stack.map((line) => frames[line]) });
      if (replica) this.replicas.set(node, replica);
      this.replicaCount = Math.max(this.replicaCount, (replica ?? 0) + 1);
      this.prefer(node);
      return [node.name, node] as const;
    });
    const byName = new Map(nodes);
    const lines = message.python ? new GraphLines(message.python, [...byName.values()], this.pathOf) : undefined;
    if (lines) nameGraph(lines, (node) => this.sources.isGradient(node));
    for (const node of byName.values())
      nameKerasPart(node, this.sources.creationStack(node), this.sources.isGradient(node));
    const home = {
      nodes: byName,
      lines,
      expression: message.expression ?? undefined,
      target: message.target ?? undefined,
    };
    for (const node of byName.values()) this.homes.set(node, home);
    this.scopes.set(message.id, byName);
  }

  /** `undefined` unless the user's Python built the node's graph. */
  linesOf(node: GraphNode): GraphLines | undefined {
    return this.homes.get(node)?.lines;
  }

  /** An eager op's scope has only the op and its inputs. */
  isEager(node: GraphNode): boolean {
    const home = this.homes.get(node);
    return node.functionName === undefined && !home?.lines && home?.nodes.size === node.inputs.length + 1;
  }

  /** For an eager op. Where its own is not known, it is all that its line computes. */
  expressionOf(node: GraphNode): string | undefined {
    return this.homes.get(node)?.expression;
  }

  /** The name that the script gives an eager op's expression. */
  targetOf(node: GraphNode): string | undefined {
    return this.homes.get(node)?.target;
  }

  /** The function of the user's that made the node. */
  functionOf(node: GraphNode): string {
    const frame = this.sources.creationStack(node).find(({ isLibrary }) => !isLibrary);
    return `${frame?.source.path} ${frame?.functionName}`;
  }

  /** Another node of the same scope. */
  beside(node: GraphNode, name: string): GraphNode | undefined {
    return this.homes.get(node)?.nodes.get(name);
  }

  /** Makes it the one that its name means, where several scopes have that name. */
  prefer(node: GraphNode): void {
    const named = this.byFunction.get(node.functionName) ?? new Map();
    this.byFunction.set(node.functionName, named.set(node.name, node));
  }

  inScope(scope: number, name: string): GraphNode {
    return this.scopes.get(scope)?.get(name) as GraphNode;
  }

  named(name: string, functionName?: string): GraphNode | undefined {
    return this.byFunction.get(functionName)?.get(name);
  }

  replicaOf(node: GraphNode): number {
    return this.replicas.get(node) ?? 0;
  }

  *all(): Iterable<GraphNode> {
    for (const nodes of this.byFunction.values()) yield* nodes.values();
  }
}
