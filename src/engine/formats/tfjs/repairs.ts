/** Turns the converter's graphs, which only TF.js has to run, into ones that TensorFlow's rules hold for. */
import { attrValue } from "../../graph/build.js";
import { parseEndpoint } from "../../graph/graph.js";
import type { FunctionDef, GraphDef, NodeDef } from "../../graph/messages.js";
import { DTYPES } from "../../tensor/dtype.js";

const FUSED_OPS = new Set([
  "_FusedConv2D",
  "_FusedMatMul",
  "_FusedDepthwiseConv2dNative",
  "FusedDepthwiseConv2dNative",
]);
const INITIALIZER_SCOPE = "modelInitializer";

export function allNodes(def: GraphDef): NodeDef[] {
  return [...def.node, ...(def.library?.function ?? []).flatMap((fn) => fn.node_def)];
}

export function repairGraph(def: GraphDef): void {
  allNodes(def).forEach(completeAttrs);
  def.library?.function.forEach(repairReferences);
  // The converter drops these placeholders, and not always the edges from them.
  const names = new Set(def.node.map(({ name }) => `^${name}`));
  for (const node of def.node) {
    node.input = node.input.filter((input) => !input.startsWith("^unused_control_flow_input") || names.has(input));
  }
}

/** The converter adds inputs to fused ops without counting them, and older ones predate `TArgs`. */
function completeAttrs({ op, input, attr }: NodeDef): void {
  if (op !== "Prelu" && !FUSED_OPS.has(op)) return;
  attr.T ??= attrValue({ type: DTYPES.float32.code });
  if (op === "Prelu") return;
  const count = Math.max(0, input.filter((name) => !name.startsWith("^")).length - 2);
  attr.num_args = attrValue({ i: count });
  if (op === "_FusedConv2D") attr.TArgs = attrValue({ list: { type: new Array<number>(count).fill(attr.T.type) } });
}

/**
 * The converter puts a function's name before those of its constants. It leaves results and control inputs as they
 * were, and also renames inputs that only start with a constant's name.
 */
function repairReferences(fn: FunctionDef): void {
  const scope = `${fn.signature?.name}/`;
  const names = new Set([...fn.node_def, ...(fn.signature?.input_arg ?? [])].map(({ name }) => name));
  const repair = (reference: string): string =>
    reference.replace(/[^^:]+/, (name) => {
      let unscoped = name;
      while (!names.has(unscoped) && unscoped.startsWith(scope)) unscoped = unscoped.slice(scope.length);
      return [name, scope + name, unscoped].find((candidate) => names.has(candidate)) ?? name;
    });
  for (const node of fn.node_def) node.input = node.input.map(repair);
  for (const [output, reference] of Object.entries(fn.ret)) fn.ret[output] = repair(reference);
}

/**
 * Moves the graph that fills a model's tables into the model's own, and returns the nodes to run. The two share a
 * table either by its node's name, or through `captures`: a placeholder of the model, and the initializer's tensor for it.
 */
export function mergeInitializer(
  def: GraphDef,
  initializer: GraphDef,
  captures: ReadonlyMap<string, string>,
): string[] {
  const sharedTables = new Set(def.node.filter(({ op }) => op.includes("HashTable")).map(({ name }) => name));
  const rename = (reference: string): string =>
    reference.replace(/[^^:]+/, (name) => (sharedTables.has(name) ? name : `${INITIALIZER_SCOPE}/${name}`));

  const byName = new Map(initializer.node.map((node) => [node.name, node]));
  for (const node of def.node) {
    let table = captures.get(node.name);
    if (table === undefined || !node.op.startsWith("Placeholder")) continue;
    // Past the Identity nodes, whose control inputs would fill the table again in every run.
    for (let hops = 0; hops < byName.size; hops++) {
      const source = byName.get(parseEndpoint(table).node);
      if (source?.op !== "Identity" || source.input.length === 0) break;
      table = source.input[0];
    }
    Object.assign(node, {
      op: "Identity",
      input: [rename(table)],
      attr: { T: attrValue({ type: DTYPES.resource.code }) },
    });
  }

  const consumed = new Set(initializer.node.flatMap(({ input }) => input.map((name) => /[^^:]+/.exec(name)?.[0])));
  const moved = initializer.node.filter(({ name }) => !sharedTables.has(name));
  const targets = moved
    .filter(({ name, op }) => !consumed.has(name) && op !== "Placeholder")
    .map(({ name }) => rename(name));
  for (const node of moved)
    def.node.push(Object.assign(node, { name: rename(node.name), input: node.input.map(rename) }));

  const functions = (def.library ??= { function: [] }).function;
  const known = new Set(functions.map(({ signature }) => signature?.name));
  for (const fn of initializer.library?.function ?? []) if (!known.has(fn.signature?.name)) functions.push(fn);
  return targets;
}
