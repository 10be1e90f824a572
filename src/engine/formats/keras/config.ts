/** Reads the layers of a Keras model from its configuration, in the forms of Keras 2, Keras 3 and TF.js. */
import { nodeDef } from "../../graph/build.js";
import type { NodeDef } from "../../graph/messages.js";
import { shapeToProto } from "../../graph/tensor-proto.js";
import { UserError } from "../../support/errors.js";
import { type DType, DTYPES } from "../../tensor/dtype.js";
import type { Signature, SignatureTensor } from "../model.js";
import { isObject, type JsonObject } from "../tfjs/json.js";

export interface Layer {
  readonly name: string;
  /** Its class, such as `Dense`. */
  readonly type: string;
  readonly settings: JsonObject;
  /** For each call of the layer, where its inputs come from. */
  readonly calls: readonly (readonly Source[])[];
  /** Those of a model. */
  readonly layers: readonly Layer[];
}

interface Source {
  readonly layer: string;
  readonly call: number;
  readonly slot: number;
}

const MAX_DEPTH = 100;

export function readLayer(json: unknown, file: string, depth = 0): Layer {
  if (!isObject(json) || typeof json.class_name !== "string" || depth > MAX_DEPTH)
    throw new UserError(`The layers in ${file} are not described as Keras describes them. Save the model again.`);
  // Early versions gave a Sequential model's layers as its whole configuration.
  const settings = isObject(json.config) ? json.config : { layers: json.config };
  const inner = Array.isArray(settings.layers) ? settings.layers : [];
  return {
    name: [settings.name, json.name].find((name) => typeof name === "string") ?? json.class_name,
    type: json.class_name.replace(/.*>/, ""),
    settings,
    calls: Array.isArray(json.inbound_nodes) ? json.inbound_nodes.map(sourcesIn) : [],
    layers: inner.map((layer) => readLayer(layer, file, depth + 1)),
  };
}

/** Every version refers to a tensor as `[layer, call, slot]`, in lists and objects of its own making. */
function sourcesIn(json: unknown): Source[] {
  const sources: Source[] = [];
  const pending = [json];
  while (pending.length > 0) {
    const value = pending.pop();
    if (typeof value !== "object" || value === null) continue;
    const parts = Object.values(value);
    const [layer, call, slot] = parts;
    const isSource =
      Array.isArray(value) && typeof layer === "string" && Number.isInteger(call) && Number.isInteger(slot);
    if (isSource) sources.push({ layer, call, slot });
    for (const part of parts.reverse()) pending.push(part);
  }
  return sources;
}

function inputSpecOf({ settings }: Layer): Omit<SignatureTensor, "tensor"> | undefined {
  const given = settings.batch_shape ?? settings.batch_input_shape;
  const sizes = isObject(given) ? given.items : given;
  if (!Array.isArray(sizes)) return undefined;
  const dtype =
    typeof settings.dtype === "string" && Object.hasOwn(DTYPES, settings.dtype) ? settings.dtype : "float32";
  return { dtype: dtype as DType, shape: sizes.map((size) => (Number.isSafeInteger(size) ? size : -1)) };
}

/** A node for each call of a layer, with the layer's class for an op, and named as it is once Keras has made the ops. */
export function layerGraph(model: Layer): { nodes: NodeDef[]; signature: Signature } {
  const isSequential = model.settings.output_layers === undefined;
  const layers = model.layers.length > 0 ? [...model.layers] : [model];
  if (isSequential && layers[0].type !== "InputLayer" && inputSpecOf(layers[0]))
    layers.unshift({ ...layers[0], name: `${layers[0].name}_input`, type: "InputLayer" });
  const byName = new Map(layers.map((layer) => [layer.name, layer]));
  const nodeName = (name: string, call: number): string => (call > 0 ? `${name}/call_${call + 1}` : name);
  const tensorOf = ({ layer, call, slot }: Source): string => {
    // Keras 2 counts the call that defined an inner model too.
    const count = byName.get(layer)?.calls.length ?? 0;
    return nodeName(layer, Math.min(call, count - 1)) + (slot > 0 ? `:${slot}` : "");
  };

  const inputs = new Map<string, SignatureTensor>();
  const nodes = layers.flatMap((layer, at) => {
    const spec = layer.type === "InputLayer" ? inputSpecOf(layer) : undefined;
    if (spec) {
      inputs.set(layer.name, { tensor: `${layer.name}:0`, ...spec });
      const attr = { dtype: { type: DTYPES[spec.dtype as DType].code }, shape: { shape: shapeToProto(spec.shape) } };
      return [nodeDef(layer.name, "Placeholder", [], attr)];
    }
    const calls = isSequential ? [at > 0 ? [layers[at - 1].name] : []] : layer.calls.map((call) => call.map(tensorOf));
    return calls.map((sources, call) =>
      nodeDef(nodeName(layer.name, call), `keras.${layer.type}`, sources, attributesOf(layer)),
    );
  });
  const last = isSequential
    ? model.layers.slice(-1).map(({ name }) => name)
    : sourcesIn(model.settings.output_layers).map(tensorOf);
  const outputs = new Map(last.map((tensor) => [tensor, { tensor, shape: undefined }]));
  return { nodes, signature: { inputs, outputs } };
}

/** The settings that fit on a line, such as `units` and `activation`. */
function attributesOf({ settings }: Layer): object {
  const isPlain = (value: unknown): boolean =>
    typeof value !== "object" || (Array.isArray(value) && value.every((item) => typeof item !== "object"));
  const plain = Object.entries(settings).filter(([key, value]) => key !== "name" && isPlain(value));
  return Object.fromEntries(plain.map(([key, value]) => [key, { s: Buffer.from(String(value)) }]));
}
