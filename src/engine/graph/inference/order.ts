import type { Body, GraphNode } from "../graph.js";

export interface DependencyOrder {
  /** Each node after those that it reads, except around a cycle. */
  readonly nodes: readonly GraphNode[];
  /** In each, a node reads the next, and the last reads the first. A loop through NextIteration is none. */
  readonly cycles: readonly (readonly GraphNode[])[];
}

/** Each can be as long as the graph. */
const MAX_CYCLES = 20;

const FINISHED = -1;

/** Not `postOrder`, which builds every cycle that it meets: a broken text may have as many as it has nodes. */
export function dependencyOrder(body: Body): DependencyOrder {
  const nodes: GraphNode[] = [];
  const cycles: GraphNode[][] = [];
  // A node's place on the path, while it is on it.
  const depths = new Map<GraphNode, number>();
  const path: GraphNode[] = [];
  const nextInputs: number[] = [];
  const visit = (node: GraphNode): void => {
    const depth = depths.get(node);
    if (depth === undefined) {
      depths.set(node, path.push(node) - 1);
      nextInputs.push(0);
    } else if (depth !== FINISHED && cycles.length < MAX_CYCLES) {
      const isKnown = cycles.some((cycle) => cycle[0] === node && cycle.at(-1) === path.at(-1));
      if (!isKnown) cycles.push(path.slice(depth));
    }
  };
  for (const root of body.nodes) {
    visit(root);
    while (path.length > 0) {
      const node = path[path.length - 1];
      const index = nextInputs[path.length - 1]++;
      const name = node.inputs.at(index)?.node ?? node.controlInputs.at(index - node.inputs.length);
      if (name === undefined) {
        depths.set(node, FINISHED);
        nodes.push(node);
        path.pop();
        nextInputs.pop();
      } else {
        const source = body.node(name);
        if (source && source.op !== "NextIteration" && source.op !== "RefNextIteration") visit(source);
      }
    }
  }
  return { nodes, cycles };
}
