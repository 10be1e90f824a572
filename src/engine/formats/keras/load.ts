/** Opens a Keras file as its layers and weights. That needs no Python, and runs nothing that the file holds. */
import { dirname, join } from "node:path";
import Zip from "adm-zip";
import { graphDef } from "../../graph/build.js";
import { UserError } from "../../support/errors.js";
import { formatBytes } from "../../support/wording.js";
import type { Tensor } from "../../tensor/tensor.js";
import { bareModel } from "../bare-model.js";
import { decodeText, foldersOf, MAX_FILE_BYTES, readWholeFile, statIfThere } from "../files.js";
import type { KerasKind, Model, Weights } from "../model.js";
import { isObject, type JsonObject, parseJson } from "../tfjs/json.js";
import { readWeights as readTfjsWeights } from "../tfjs/weights.js";
import { weightsModel } from "../weights-model.js";
import { type Layer, layerGraph, readLayer } from "./config.js";
import type { Hdf5 } from "./hdf5.js";
import { namedWeights } from "./weight-names.js";

const WEIGHTS_FILE = "model.weights.h5";
const MAX_CONFIG_BYTES = 2 ** 28;

async function withHdf5<Result>(bytes: Uint8Array, file: string, read: (hdf5: Hdf5) => Result): Promise<Result> {
  return (await import("./hdf5.js")).readHdf5(bytes, file, read);
}

function modelOf(file: string, kerasKind: KerasKind, model: Layer, readWeights: () => Promise<Weights>): Model {
  const { nodes, signature } = layerGraph(model);
  const listed = (layer: Layer, scope: string): { name: string; type: string }[] =>
    layer.layers.flatMap((inner) => [
      { name: scope + inner.name, type: inner.type },
      ...listed(inner, `${scope}${inner.name}/`),
    ]);
  return {
    ...bareModel(kerasKind === "tfjs" ? "TF.js layers model" : "Keras model", file, graphDef(nodes)),
    signatures: new Map([["serving_default", signature]]),
    contents: { layers: listed(model, ""), readWeights },
    kerasKind,
    cannotRun: `${file} holds layers, which only Keras can turn into ops. Export it as a SavedModel, and open that.`,
  };
}

/** Python writes NaN and Infinity into JSON, which has neither. */
function parseConfig(text: string, file: string): JsonObject {
  return parseJson(
    text.replace(/"(?:[^"\\]+|\\.)*"|(-?Infinity|NaN)/g, (token, word) => (word ? `"${word}"` : token)),
    file,
  );
}

export async function loadHdf5(file: string): Promise<Model> {
  const bytes = await readWholeFile(file, "model");
  const config = await withHdf5(bytes, file, (hdf5) => hdf5.text("", "model_config"));
  if (config === undefined) {
    const advice = "To run the model, open its .keras, .h5 or JSON file, and give this as the checkpoint.";
    return weightsModel("weights file", file, await withHdf5(bytes, file, namedWeights), advice);
  }
  const model = readLayer(parseConfig(config, file), file);
  return modelOf(file, "hdf5", model, () => withHdf5(bytes, file, (hdf5) => namedWeights(hdf5, model)));
}

export async function loadArchive(file: string): Promise<Model> {
  const bytes = await readWholeFile(file, "model");
  const unzipping = <Result>(step: () => Result): Result => {
    try {
      return step();
    } catch (error) {
      if (error instanceof UserError) throw error;
      throw new UserError(`${file} is a Keras model that is damaged or cut short. Save or copy it again.`, {
        cause: error,
      });
    }
  };
  const entries = unzipping(() => new Zip(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)).getEntries());
  const part = (name: string, limit: number): Uint8Array => {
    const entry = entries.find(({ entryName }) => entryName === name);
    if (!entry) throw new UserError(`${file} has no ${name}. Save the model again, with model.save.`);
    if (entry.header.size <= limit) return unzipping(() => entry.getData());
    throw new UserError(
      `In ${file}, ${name} takes ${formatBytes(entry.header.size)}, and the limit is ${formatBytes(limit)}.`,
    );
  };
  const model = readLayer(parseConfig(decodeText(part("config.json", MAX_CONFIG_BYTES), file), file), file);
  return modelOf(file, "archive", model, async () =>
    withHdf5(part(WEIGHTS_FILE, MAX_FILE_BYTES), file, (hdf5) => namedWeights(hdf5, model)),
  );
}

/** A TF.js layers model, the `config.json` of an unzipped model, or what `model.to_json` gave. */
export async function loadLayersJson(file: string, json: JsonObject): Promise<Model> {
  if (isObject(json.modelTopology)) {
    return modelOf(file, "tfjs", readLayer(json.modelTopology.model_config ?? json.modelTopology, file), async () => {
      const weights = new Map<string, Tensor>();
      await readTfjsWeights(json.weightsManifest, file, foldersOf(file), (name, weight) => weights.set(name, weight));
      return weights;
    });
  }
  const model = readLayer(json, file);
  const beside = join(dirname(file), WEIGHTS_FILE);
  if (!/(^|[/\\])config\.json$/.test(file) || !(await statIfThere(beside)))
    return modelOf(file, "json", model, async () => new Map());
  return modelOf(file, "folder", model, async () =>
    withHdf5(await readWholeFile(beside, "weights file"), beside, (hdf5) => namedWeights(hdf5, model)),
  );
}
