import { FLOW_ROLES, isPlaceholder, isVariable } from "./control-flow.js";
import type { Graph, GraphNode } from "./graph.js";
import { type Port, portsOf } from "./ports.js";
import { postOrder } from "./walk.js";

// What to run where the user has not said. A graph does not mark its outputs or its initializer, so they are told from
// its structure, and from the names that TensorFlow's own tools give.

const BOOKKEEPING_SCOPE =
  /(^|\/)(save|Initializer|AssertGuard|report_uninitialized_\w+?)(_\d+)?\/|\/control_dependency(_\d+)?$/;
const GRADIENT_SCOPE = /(^|\/)(gradients|gradient_tape)(_\d+)?\//;
const BOOKKEEPING_OP = /Summary|^(Save|Restore|VarIsInitializedOp|IsVariableInitialized|Shape$)/;
const TABLE_INITIALIZER = /^(InitializeTable|LookupTableImport)/;

export function outputPortsOf(graph: Graph, node: GraphNode): Port[] {
  return portsOf(graph.signatureOf(node.op)?.outputs ?? [{ name: "" }], node.attrs);
}

export function producersOf(graph: Graph, node: GraphNode): GraphNode[] {
  return [...node.inputs.map((input) => input.node), ...node.controlInputs].flatMap((name) => graph.node(name) ?? []);
}

/** The nodes that compute the graph's results: nothing reads them but gradients, summaries and savers. */
export function outputNodes(graph: Graph): GraphNode[] {
  const isAside = ({ name, op }: GraphNode): boolean =>
    BOOKKEEPING_SCOPE.test(name) || BOOKKEEPING_OP.test(op) || GRADIENT_SCOPE.test(name);
  const readBy = (readers: readonly GraphNode[]): Set<string> =>
    new Set(readers.flatMap(({ inputs }) => inputs.map(({ node }) => node)));
  const [readByModel, readByAny] = [readBy(graph.nodes.filter((node) => !isAside(node))), readBy(graph.nodes)];
  const depths = branchDepths(graph);
  const fetchable = graph.nodes.filter((node) => {
    const [port] = outputPortsOf(graph, node);
    return port && port.dtype !== "resource" && port.dtype !== "variant" && depths.get(node) === 0;
  });
  const computed = fetchable.filter(
    (node) =>
      node.inputs.length > 0 &&
      !isAside(node) &&
      !outputPortsOf(graph, node)[0].arg.isRef &&
      !readsVariable(graph, node),
  );
  const ends = computed.filter(({ name }) => !readByModel.has(name));
  const awaited = new Set(graph.nodes.flatMap(({ controlInputs }) => controlInputs));
  // A loop's counter, an update inside a conditional, and a constant that a library function made but did not use.
  const isLeftover = ({ name, op }: GraphNode): boolean =>
    FLOW_ROLES.get(op) === "exit" ||
    (FLOW_ROLES.get(op) === "merge" && awaited.has(name)) ||
    (op === "Fill" && name.includes("/"));
  const choices = [
    ends.filter((node) => !isLeftover(node)),
    ends,
    fetchable.filter(({ name }) => !readByAny.has(name)),
  ];
  const results = graph.nodes
    .filter(({ op }) => FLOW_ROLES.get(op) === "result")
    .flatMap((node) => producersOf(graph, node).slice(0, 1));
  return [results, ...choices].find((nodes) => nodes.length > 0) ?? [];
}

/** The nodes that nothing waits for. They are the targets of a graph that has no output to fetch. */
export function finalNodes(graph: Graph): GraphNode[] {
  const needed = new Set(graph.nodes.flatMap((node) => producersOf(graph, node)));
  const final = graph.nodes.filter((node) => !needed.has(node));
  // With none, the graph is all cycles, and planning it says so.
  return final.length > 0 ? final : [...graph.nodes];
}

function readsVariable(graph: Graph, node: GraphNode): boolean {
  let source: GraphNode | undefined = node;
  for (let hops = 0; hops < 3 && (source?.op === "Identity" || source?.op === "ReadVariableOp"); hops++) {
    if (source.controlInputs.length > 0) return false;
    source = graph.node(source.inputs[0]?.node);
  }
  return source !== undefined && isVariable(source.op);
}

/** How many Switch nodes and loops stand around each node. Only a node at depth 0 always has exactly one value. */
function branchDepths(graph: Graph): Map<GraphNode, number> {
  const isBackEdge = ({ op }: GraphNode): boolean => FLOW_ROLES.get(op) === "nextIteration";
  const depths = new Map<GraphNode, number>();
  for (const node of postOrder(graph.nodes, (item) => producersOf(graph, item).filter((from) => !isBackEdge(from)))) {
    const producers = producersOf(graph, node);
    const around = producers.reduce(
      (deepest, from) => Math.max(deepest, isBackEdge(from) ? 0 : (depths.get(from) ?? 0)),
      0,
    );
    const role = FLOW_ROLES.get(node.op);
    const leaves = role === "exit" ? 2 : role === "merge" && !producers.some(isBackEdge) ? 1 : 0;
    depths.set(node, Math.max(0, around + (role === "switch" || role === "enter" ? 1 : 0) - leaves));
  }
  return depths;
}

/** The nodes that give variables and tables their first values: the graph's own group where it has one. */
export function initializerNodes(graph: Graph): GraphNode[] {
  const needsInput = new Set<GraphNode>();
  const readsState = new Set<GraphNode>();
  const assignments = graph.nodes.filter(
    ({ op }) => op === "Assign" || op === "AssignVariableOp" || TABLE_INITIALIZER.test(op),
  );
  for (const node of postOrder(assignments, (item) => producersOf(graph, item))) {
    const producers = producersOf(graph, node);
    if (isPlaceholder(node.op) || node.op.startsWith("Restore") || producers.some((from) => needsInput.has(from)))
      needsInput.add(node);
    if (isVariable(node.op) || producers.some((from) => readsState.has(from))) readsState.add(node);
  }

  const byTarget = new Map<string, GraphNode>();
  for (const node of assignments.filter((assignment) => !needsInput.has(assignment))) {
    const [target, value] = node.inputs.map((input) => graph.node(input.node));
    if (!target || !value) continue;
    if (node.name === `${target.name}/Assign` || (!byTarget.has(target.name) && !readsState.has(value)))
      byTarget.set(target.name, node);
  }

  const uncovered = new Set(byTarget.values());
  const groups = graph.nodes
    .filter(({ op, controlInputs }) => op === "NoOp" && controlInputs.length > 0)
    .sort((a, b) => b.controlInputs.length - a.controlInputs.length)
    .filter((group) => {
      const members = producersOf(graph, group);
      return members.every((member) => uncovered.has(member)) && members.every((member) => uncovered.delete(member));
    });
  return [...groups, ...uncovered];
}

/** The placeholders that running `names` needs. */
export function neededPlaceholders(graph: Graph, names: readonly string[]): GraphNode[] {
  const roots = names.flatMap((name) => graph.node(name) ?? []);
  return postOrder(roots, (node) => producersOf(graph, node)).filter(({ op }) => isPlaceholder(op));
}
