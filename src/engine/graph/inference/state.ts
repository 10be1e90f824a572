import { dtypeOfCode } from "../../tensor/dtype.js";
import type { PartialShape } from "../../tensor/shape.js";
import { shapeFromProto } from "../tensor-proto.js";
import { LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS } from "../tensor-spec.js";
import {
  forOps,
  knownSize,
  likeFirstInput,
  MAX_FOLDED_ELEMENTS,
  merge,
  mergeAll,
  type Rule,
  type Rules,
  SCALAR,
  type TensorType,
  UNKNOWN,
} from "./rule.js";

const constant: Rule = (_, { attrs }) => {
  const value = attrs.raw("value");
  if (value?.value !== "tensor") return UNKNOWN;
  const shape = shapeFromProto(value.tensor.tensor_shape);
  const dtype = dtypeOfCode(value.tensor.dtype);
  const isSmall = (knownSize(shape) ?? Infinity) <= MAX_FOLDED_ELEMENTS;
  // No data means zeros, but it is also how a constant looks whose weights file is missing.
  const { tensor_content, int_val, int64_val } = value.tensor;
  const hasData = knownSize(shape) === 0 || tensor_content.length + int_val.length + int64_val.length > 0;
  if (!isSmall || !hasData || (dtype !== "int32" && dtype !== "int64")) return { dtype, shape };
  return { dtype, shape, values: Array.from<unknown>(attrs.tensor("value").data).map(Number) };
};

/** All that holds for both of two shapes. */
function either(a: PartialShape, b: PartialShape): PartialShape {
  return a && b?.length === a.length ? a.map((size, axis) => (size === b[axis] ? size : -1)) : undefined;
}

function unlessEmpty(shape: PartialShape): TensorType {
  return shape?.length === 0 ? UNKNOWN : { shape };
}

/** Sources of tensors, variables and control flow. */
export const STATE_RULES: Rules = {
  ...forOps("Const HostConst", constant),
  Placeholder: (_, { attrs, producer }) => {
    const shape = attrs.shape("shape");
    return producer <= LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS ? unlessEmpty(shape) : { shape };
  },
  ...forOps("PlaceholderV2 PlaceholderWithDefault TemporaryVariable VariableV2", (_, { attrs }) => ({
    shape: attrs.shape("shape"),
  })),
  Variable: (_, { attrs }) => unlessEmpty(attrs.shape("shape")),
  EnsureShape: ([{ shape }], { attrs }) => ({ shape: merge(shape, attrs.shape("shape")) }),

  VarHandleOp: (_, { attrs }) => ({ shape: [], held: { dtype: attrs.type("dtype"), shape: attrs.shape("shape") } }),
  ReadVariableOp: ([{ held }]) => ({ shape: held?.shape }),
  ...forOps("AssignAddVariableOp AssignSubVariableOp", ([{ held }, value]) => ({
    shape: merge(held?.shape, value.shape),
  })),
  Assign: ([variable, value], { attrs }) => ({
    shape: attrs.bool("validate_shape") ? merge(variable.shape, value.shape) : value.shape,
  }),
  ...forOps("AssignAdd AssignSub", (inputs) => ({ shape: mergeAll(inputs) })),
  ...forOps(
    `ApplyAdadelta ApplyAdagrad ApplyAdam ApplyFtrl ApplyGradientDescent ApplyMomentum ApplyRMSProp ScatterAdd
      ScatterSub ScatterUpdate`,
    likeFirstInput,
  ),
  ...forOps("IsVariableInitialized LoopCond ShardedFilename TensorListLength VarIsInitializedOp", () => SCALAR),

  ...forOps(
    `DebugGradientIdentity Enter Exit GuaranteeConst Identity NextIteration PreventGradient Print RefEnter RefExit
      RefIdentity RefNextIteration Snapshot StopGradient`,
    ([input]) => input,
  ),
  IdentityN: (inputs) => inputs,
  ...forOps("RefSwitch Switch", ([{ shape, held }]) => [
    { shape, held },
    { shape, held },
  ]),
  // A loop's back edge is not inferred yet, so nothing is said of a shape that an iteration may change.
  ...forOps("Merge RefMerge", (inputs) => [{ shape: inputs.map(({ shape }) => shape).reduce(either) }, SCALAR]),
};
