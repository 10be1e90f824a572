import { UserError } from "../../support/errors.js";
import { parseEndpoint } from "../../graph/graph.js";
import type { GraphDef, NodeDef, TensorProto } from "../../graph/messages.js";
import { graphSchema } from "../../graph/schema.js";
import { dtypeFromProto, shapeFromProto, tensorToProto } from "../../graph/tensor-proto.js";
import { groupBy } from "../../support/group-by.js";
import { type DType, isInteger, kindOf } from "../../tensor/dtype.js";
import { formatShape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { listOf, printable } from "../../support/wording.js";
import { bareModel, orCannotRun } from "../bare-model.js";
import type { Model, Signature } from "../model.js";
import { metaGraphSchema, type SignatureDef, signatureFrom } from "../signatures.js";
import { isObject, messageFromJson, parseJson } from "./json.js";
import { allNodes, mergeInitializer, repairGraph } from "./repairs.js";
import { readWeights } from "./weights.js";

/** A TF.js model, the layers of a Keras model, or a GraphDef in protobuf's JSON form. */
export async function loadJsonModel(file: string, text: string): Promise<Model> {
  const json = parseJson(text, file);
  const graphFrom = (part: unknown): GraphDef => messageFromJson(graphSchema("GraphDef"), part, file);
  if (Array.isArray(json.node)) return bareModel("GraphDef", file, graphFrom(json));
  if (isObject(json.modelTopology) ? !json.modelTopology.node : json.class_name)
    return (await import("../keras/load.js")).loadLayersJson(file, json);
  if (!isObject(json.modelTopology))
    throw new UserError(`${file} is JSON, but not a TF.js graph model: it has no "modelTopology". Open a model.json.`);

  const def = graphFrom(json.modelTopology);
  const initializer = json.modelInitializer ? graphFrom(json.modelInitializer) : undefined;
  const constants = constantsByName(initializer ? [...allNodes(def), ...initializer.node] : allNodes(def));
  const signature = (isObject(json.userDefinedMetadata) && json.userDefinedMetadata.signature) || json.signature;
  const captures = capturedTables(signature, json.initializerSignature);
  const targets = initializer ? mergeInitializer(def, initializer, captures) : [];
  repairGraph(def);

  const model: Model = {
    ...bareModel("TF.js graph model", file, def),
    signatures: new Map(signature ? [["serving_default", callableSignature(signature, captures, file)]] : []),
    setup: targets.length > 0 ? [{ purpose: "run the model's initializer", feeds: new Map(), targets }] : [],
    restoresVariables: true,
  };
  return orCannotRun(model, async () => {
    const unfilled = new Set([...constants.values()].flat().filter(lacksValue));
    await readWeights(json.weightsManifest, file, model.readableFolders, (name, weight) => {
      for (const node of constants.get(name) ?? []) {
        fill(node, weight, file);
        unfilled.delete(node);
      }
    });
    if (unfilled.size === 0) return model;
    // They would read as zeros.
    const names = listOf(
      [...unfilled].map(({ name }) => `"${printable(name)}"`),
      3,
    );
    throw new UserError(`${file} has no weight for ${names}. Convert the model again.`);
  });
}

function valueOf(node: NodeDef): TensorProto | undefined {
  return node.op === "Const" && node.attr.value?.value === "tensor" ? node.attr.value.tensor : undefined;
}

function constantsByName(nodes: readonly NodeDef[]): Map<string, NodeDef[]> {
  return groupBy(nodes.filter(valueOf), ({ name }) => name);
}

function declaredShape(node: NodeDef): readonly number[] {
  return shapeFromProto(valueOf(node)?.tensor_shape) ?? [];
}

function lacksValue(node: NodeDef): boolean {
  const isFilled = (field: unknown): boolean =>
    (Array.isArray(field) || field instanceof Uint8Array) && field.length > 0;
  return sizeOf(declaredShape(node)) > 0 && !Object.values(valueOf(node) ?? {}).some(isFilled);
}

function widens(stored: DType, declared: DType): boolean {
  return kindOf(stored) === kindOf(declared) || (stored === "int32" && isInteger(declared));
}

/** TF.js has few types, so the converter stores an int64 or float64 constant narrowed. */
function fill(node: NodeDef, weight: Tensor, file: string): void {
  const [dtype, shape] = [dtypeFromProto(node.attr.value.tensor.dtype), declaredShape(node)];
  if (!widens(weight.dtype, dtype) || sizeOf(shape) !== weight.size) {
    throw new UserError(
      `In ${file}, the constant "${printable(node.name)}" is ${dtype}${formatShape(shape)}, and its weight is ` +
        `${weight.dtype}${formatShape(weight.shape)}. Convert the model again.`,
    );
  }
  node.attr.value.tensor = tensorToProto(
    dtype === weight.dtype ? weight.reshape(shape) : Tensor.of(dtype, weight.data, shape),
  );
}

/** By the placeholder that takes a table, the initializer's tensor that gives it. A `resourceId` pairs them. */
function capturedTables(signature: unknown, initializerSignature: unknown): Map<string, string> {
  const resources = (part: unknown, side: string): [unknown, string][] =>
    Object.entries(isObject(part) && isObject(part[side]) ? part[side] : {}).flatMap(([key, info]) =>
      isObject(info) && info.resourceId != null
        ? [[info.resourceId, typeof info.name === "string" ? info.name : key]]
        : [],
    );
  const tables = new Map(resources(initializerSignature, "outputs"));
  return new Map(
    resources(signature, "inputs").flatMap(([id, input]) => {
      const table = tables.get(id);
      return table === undefined ? [] : [[parseEndpoint(input).node, table]];
    }),
  );
}

function callableSignature(json: unknown, captures: ReadonlyMap<string, string>, file: string): Signature {
  const { inputs, outputs } = signatureFrom(messageFromJson<SignatureDef>(metaGraphSchema("SignatureDef"), json, file));
  return {
    inputs: new Map([...inputs].filter(([, { tensor }]) => !captures.has(parseEndpoint(tensor).node))),
    outputs,
  };
}
