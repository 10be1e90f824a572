import { dirname, resolve } from "node:path";
import { messageOf, UserError } from "../errors.js";
import { Graph } from "../graph/graph.js";
import type { GraphDef } from "../graph/messages.js";
import { decodeMessage, graphSchema } from "../graph/schema.js";
import { readWholeFile } from "./files.js";
import type { Model } from "./model.js";

export interface LoadOptions {
  /** A checkpoint's prefix, its folder, or one of its files. */
  readonly checkpoint?: string;
}

export async function loadModel(path: string, options: LoadOptions = {}): Promise<Model> {
  if (options.checkpoint !== undefined) throw new UserError("TensorStep cannot restore checkpoints.");
  const file = resolve(path);
  const bytes = await readWholeFile(file, "model");
  let def: GraphDef;
  try {
    def = decodeMessage(graphSchema("GraphDef"), bytes);
  } catch (error) {
    throw new UserError(`${path} is not a binary GraphDef: ${messageOf(error)}`);
  }
  return {
    format: "GraphDef",
    file,
    graph: new Graph(def),
    signatures: new Map(),
    setup: [],
    restoresVariables: false,
    readableFolders: [dirname(file)],
  };
}
