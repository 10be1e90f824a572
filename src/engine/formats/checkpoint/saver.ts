/** Finds, reads or makes the part of a graph that restores its variables. */
import { nodeDef, RESTORE_SCOPE } from "../../graph/build.js";
import { traitsOf } from "../../graph/ops/op-traits.js";
import { UserError } from "../../support/errors.js";
import { type Body, type Endpoint, formatEndpoint, Graph, type GraphNode, parseEndpoint } from "../../graph/graph.js";
import type { NodeDef } from "../../graph/messages.js";
import { tensorToProto } from "../../graph/tensor-proto.js";
import { DTYPES } from "../../tensor/dtype.js";
import type { PartialShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { byteStringOf } from "../../tensor/text.js";
import type { Request } from "./checkpoint.js";

export interface SaverDef {
  /** The tensor that is fed the checkpoint's prefix. */
  filename_tensor_name: string;
  restore_op_name: string;
}

const RESTORE_OPS = new Set(["Restore", "RestoreSlice", "RestoreV2"]);
const VARIABLE_OPS = new Set(["Variable", "VariableV2", "VarHandleOp"]);
const CALL_OPS = new Set(["PartitionedCall", "StatefulPartitionedCall"]);

/** A body, and the call that it is seen through. */
interface Scope {
  readonly body: Body;
  readonly call?: { readonly scope: Scope; readonly inputs: ReadonlyMap<string, Endpoint | undefined> };
}

interface Source {
  readonly scope: Scope;
  readonly node: GraphNode;
  readonly slot: number;
}

/** Where a value comes from, behind any Identity nodes and function arguments. */
function sourceOf(scope: Scope, endpoint: Endpoint | undefined): Source | undefined {
  const seen = new Set<GraphNode>();
  while (endpoint) {
    const node = scope.body.node(endpoint.node);
    if (!node || seen.has(node)) return undefined;
    seen.add(node);
    if (node.op === "Identity") endpoint = node.inputs[0];
    else if (node.op === "_Arg" && scope.call) [scope, endpoint] = [scope.call.scope, scope.call.inputs.get(node.name)];
    else return { scope, node, slot: endpoint.slot };
  }
  return undefined;
}

/** Each restored tensor that running the target assigns, with the node that gets it. */
function restoredBy(graph: Graph, target: string): { restore: Source; variable?: GraphNode }[] {
  const restored = [];
  const seen = new Set<GraphNode>();
  const pending: [Scope, GraphNode | undefined][] = [[{ body: graph }, graph.node(parseEndpoint(target).node)]];
  for (const [scope, node] of pending) {
    if (!node || seen.has(node)) continue;
    seen.add(node);
    for (const name of [...node.inputs.map((input) => input.node), ...node.controlInputs]) {
      pending.push([scope, scope.body.node(name)]);
    }
    if (CALL_OPS.has(node.op)) {
      const body = graph.instantiate(node.attrs.func("f"));
      const inputs = new Map(body.arguments.map((argument, index) => [argument.node, node.inputs[index]]));
      const inner = { body, call: { scope, inputs } };
      for (const member of body.nodes) pending.push([inner, member]);
    } else if (traitsOf(node.op).variable === "assigns") {
      const restore = sourceOf(scope, node.inputs[1]);
      const mayReshape = node.op === "Assign" && !node.attrs.bool("validate_shape");
      const variable = mayReshape ? undefined : sourceOf(scope, node.inputs[0])?.node;
      if (restore && RESTORE_OPS.has(restore.node.op)) restored.push({ restore, variable });
    }
  }
  return restored;
}

function declaredShape(variable: GraphNode | undefined): PartialShape {
  if (!variable || !VARIABLE_OPS.has(variable.op)) return undefined;
  const shape = variable.attrs.shape("shape");
  // The first variable op wrote an unknown shape as a scalar's.
  return variable.op === "Variable" && shape?.length === 0 ? undefined : shape;
}

/**
 * What the saver will ask of a checkpoint, as far as that can be seen without running it. Only this tells of a wrong
 * shape: a resource variable takes any shape that it is assigned.
 */
export function requestsOf(graph: Graph, saver: SaverDef): Request[] {
  return restoredBy(graph, saver.restore_op_name).flatMap(({ restore: { scope, node, slot }, variable }) => {
    const constant = (input: number): string | undefined => {
      const source = sourceOf(scope, node.inputs[input])?.node;
      return source?.op === "Const" ? source.attrs.tensor("value").strings[slot] : undefined;
    };
    const [key, shapeAndSlice] = [constant(1), node.op === "Restore" ? "" : constant(2)];
    const dtype = node.op === "RestoreV2" ? node.attrs.types("dtypes")[slot] : node.attrs.type("dt");
    if (key === undefined || shapeAndSlice === undefined || !dtype) return [];
    return [{ key, dtype, shapeAndSlice, shape: declaredShape(variable) }];
  });
}

export function hasVariables(graph: Graph): boolean {
  return graph.nodes.some(({ op }) => VARIABLE_OPS.has(op));
}

/** A GraphDef does not name its saver. Of those that `tf.train.Saver` left in it, this is the one that restores most. */
export function findSaver(graph: Graph): SaverDef | undefined {
  let best: { saver: SaverDef; count: number } | undefined;
  for (const { name } of graph.nodes) {
    const restored = /(^|\/)restore_all(_\d+)?$/.test(name) ? restoredBy(graph, name) : [];
    const prefix = restored[0]?.restore.node.inputs[0];
    if (!prefix || restored.length < (best?.count ?? 0)) continue;
    best = { saver: { filename_tensor_name: formatEndpoint(prefix), restore_op_name: name }, count: restored.length };
  }
  return best?.saver;
}

/** The graph with what a new `tf.train.Saver` would add to restore it: each variable from the key of its name. */
export function addSaver(graph: Graph): { graph: Graph; saver: SaverDef } {
  const variables = graph.nodes.filter(({ op }) => VARIABLE_OPS.has(op));
  if (variables.length === 0) {
    throw new UserError("The graph has no variables to restore, so it is frozen already. Leave the checkpoint out.");
  }
  const added: NodeDef[] = [];
  const add = (name: string, op: string, input: string[], attr: object = {}): string => {
    added.push(nodeDef(`${RESTORE_SCOPE}/${name}`, op, input, attr));
    return `${RESTORE_SCOPE}/${name}`;
  };
  const addStrings = (name: string, value: Tensor): string =>
    add(name, "Const", [], { dtype: { type: DTYPES.string.code }, value: { tensor: tensorToProto(value) } });

  const types = variables.map(({ attrs }) => DTYPES[attrs.type("dtype")].code);
  const keys = variables.map(({ name }) => byteStringOf(name));
  const inputs = [
    addStrings("prefix", Tensor.scalar("string", "")),
    addStrings("keys", Tensor.of("string", keys)),
    addStrings("slices", Tensor.zeros("string", [keys.length])),
  ];
  const restore = add("RestoreV2", "RestoreV2", inputs, { dtypes: { list: { type: types } } });
  const assignments = variables.map(({ name, op }, slot) => {
    const [assign, typeAttr] = op === "VarHandleOp" ? ["AssignVariableOp", "dtype"] : ["Assign", "T"];
    return `^${add(`Assign_${slot}`, assign, [name, `${restore}:${slot}`], { [typeAttr]: { type: types[slot] } })}`;
  });
  const saver = { filename_tensor_name: `${inputs[0]}:0`, restore_op_name: add("restore_all", "NoOp", assignments) };
  return { graph: new Graph({ ...graph.def, node: [...graph.def.node, ...added] }), saver };
}
