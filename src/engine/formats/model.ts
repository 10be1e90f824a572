import type { Graph } from "../graph/graph.js";
import type { NodeDef } from "../graph/messages.js";
import type { DType } from "../tensor/dtype.js";
import type { PartialShape } from "../tensor/shape.js";
import type { Tensor } from "../tensor/tensor.js";

export type ModelFormat =
  | "GraphDef"
  | "MetaGraph"
  | "SavedModel"
  | "TF.js graph model"
  | "TensorFlow Lite"
  | "Keras model"
  | "TF.js layers model"
  | "weights file"
  | "checkpoint";

/** How a model's layers are stored: zipped, unzipped, in HDF5, for TF.js, or with no weights. */
export type KerasKind = "archive" | "folder" | "hdf5" | "tfjs" | "json";

/** By name, such as `dense/kernel`. */
export type Weights = ReadonlyMap<string, Tensor>;

/** What a file holds that has no ops. */
export interface Contents {
  readonly layers: readonly { readonly name: string; readonly type: string }[];
  readWeights(): Promise<Weights>;
}

export interface SignatureTensor {
  /** The tensor's name in the graph. */
  readonly tensor: string;
  readonly dtype?: DType;
  readonly shape: PartialShape;
}

export interface Signature {
  readonly inputs: ReadonlyMap<string, SignatureTensor>;
  readonly outputs: ReadonlyMap<string, SignatureTensor>;
  /** Nodes that every run needs, as they keep the model's state. */
  readonly effects?: readonly string[];
  /** From its tensors' names in the file to those in the graph, where another signature may have taken them. */
  readonly ownNames?: ReadonlyMap<string, string>;
}

/** A run that is part of loading the model, such as restoring its checkpoint. The debugger does not see it. */
export interface SetupRun {
  /** Completes "Could not …", as in "restore the checkpoint model.ckpt". */
  readonly purpose: string;
  /** By tensor name. */
  readonly feeds: ReadonlyMap<string, Tensor>;
  readonly targets: readonly string[];
}

/** 1-based and inclusive. */
export interface LineSpan {
  readonly first: number;
  readonly last: number;
}

/** A program that the embedded executor can run, whatever file it came from. */
export interface Model {
  readonly format: ModelFormat;
  /** The absolute path of the file that holds the graph. */
  readonly file: string;
  readonly graph: Graph;
  /** The nodes stand in the order in which they once ran, and run in it again. */
  readonly runsInFileOrder?: boolean;
  /** Where each node stands in the file, functions' nodes too. Only text formats have it. */
  readonly lines?: ReadonlyMap<NodeDef, LineSpan>;
  readonly signatures: ReadonlyMap<string, Signature>;
  /** The inputs and outputs that a file lists without any signature, by their tensors' names. */
  readonly ends?: Signature;
  readonly setup: readonly SetupRun[];
  /** Whether `setup` gives the variables their values, so that no initializer is looked for. */
  readonly restoresVariables: boolean;
  /** Nodes that initialize what no checkpoint holds, such as the variables of metrics. */
  readonly localInit?: readonly string[];
  /** The only folders that its ops may read: its own, and that of a checkpoint that the user named. */
  readonly readableFolders: readonly string[];
  readonly contents?: Contents;
  /** Is there if the graph has only a node for each layer, from which Python can make one that runs. */
  readonly kerasKind?: KerasKind;
  /** Names the graph's generated text, where the file alone gives another graph. */
  readonly textName?: string;
  /** Is there if the graph only reads weights. It says so, and how to run the model. */
  readonly onlyWeights?: string;
  /** Why it can be looked at but not run, such as missing weight files. */
  readonly cannotRun?: string;
}
