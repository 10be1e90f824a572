/** Models whose variables get their values from memory, and files that hold nothing but weights. */
import { graphDef, nodeDef, RESTORE_SCOPE } from "../graph/build.js";
import { Graph } from "../graph/graph.js";
import { shapeToProto } from "../graph/tensor-proto.js";
import { UserError } from "../support/errors.js";
import { formatBytes } from "../support/wording.js";
import { DTYPES } from "../tensor/dtype.js";
import type { Tensor } from "../tensor/tensor.js";
import { bareModel } from "./bare-model.js";
import type { Model, ModelFormat, Weights } from "./model.js";

const MAX_WEIGHTS_BYTES = 2 ** 32;

export function checkWeightsSize(bytes: number, file: string): void {
  if (bytes <= MAX_WEIGHTS_BYTES) return;
  throw new UserError(`The weights in ${file} take ${formatBytes(bytes)}, and the limit is 4 GiB.`);
}

const dtypeAttr = ({ dtype }: Tensor): object => ({ dtype: { type: DTYPES[dtype].code } });

/** The model with a run that assigns each weight to the variable of its name. */
export function withWeights(model: Model, weights: Weights): Model {
  const nodes = [...weights].flatMap(([name, weight]) => [
    nodeDef(`${RESTORE_SCOPE}/${name}/value`, "Placeholder", [], dtypeAttr(weight)),
    nodeDef(
      `${RESTORE_SCOPE}/${name}/Assign`,
      "AssignVariableOp",
      [name, `${RESTORE_SCOPE}/${name}/value`],
      dtypeAttr(weight),
    ),
  ]);
  const feeds = new Map([...weights].map(([name, weight]) => [`${RESTORE_SCOPE}/${name}/value`, weight]));
  const targets = [...weights.keys()].map((name) => `${RESTORE_SCOPE}/${name}/Assign`);
  const { def } = model.graph;
  return {
    ...model,
    graph: new Graph({ ...def, node: [...def.node, ...nodes] }),
    setup: [{ purpose: "load the model's weights", feeds, targets }, ...model.setup],
    restoresVariables: true,
  };
}

/** A graph that only reads each weight. So they can be viewed, and one with Inf or NaN is a culprit. */
export function weightsModel(format: ModelFormat, file: string, weights: Weights, whyNoGraph: string): Model {
  if (weights.size === 0) throw new UserError(`${file} holds no weights. ${whyNoGraph}`);
  const nodes = [...weights].flatMap(([name, weight]) => [
    nodeDef(name, "VarHandleOp", [], {
      ...dtypeAttr(weight),
      shape: { shape: shapeToProto(weight.shape) },
      shared_name: { s: Buffer.from(name) },
    }),
    nodeDef(`${name}/read`, "ReadVariableOp", [name], dtypeAttr(weight)),
  ]);
  const outputs = new Map(
    [...weights].map(([name, { dtype, shape }]) => [name, { tensor: `${name}/read:0`, dtype, shape }]),
  );
  return {
    ...withWeights(bareModel(format, file, graphDef(nodes)), weights),
    signatures: new Map([["weights", { inputs: new Map(), outputs }]]),
    contents: { layers: [], readWeights: async () => weights },
    onlyWeights: `Only the weights were read, and no op of the model ran. ${whyNoGraph}`,
  };
}
