import { OpError } from "../../support/errors.js";
import { fitsShape, formatShape } from "../../tensor/shape.js";
import type { Attrs } from "../../graph/attrs.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Kernel, Kernels } from "../kernel.js";
import { constantOf } from "../../graph/quantization.js";

function checkedConstant(attrs: Attrs): Tensor {
  const [value, dtype] = [attrs.tensor("value"), attrs.type("dtype")];
  if (value.dtype !== dtype) throw new OpError(`The value is a ${value.dtype} tensor, but dtype is ${dtype}`);
  return constantOf(attrs);
}

const constant: Kernel = (_inputs, attrs) => attrs.derived(checkedConstant);
const passOne: Kernel = (inputs) => inputs[0];
const passAll: Kernel = (inputs) => inputs;

export const identityKernels: Kernels = {
  Const: constant,
  HostConst: constant,
  NoOp: () => [],
  Identity: passOne,
  RefIdentity: passOne,
  Snapshot: passOne,
  StopGradient: passOne,
  PreventGradient: passOne,
  GuaranteeConst: passOne,
  DeepCopy: passOne,
  PlaceholderWithDefault: passOne,
  DebugGradientIdentity: passOne,
  DebugGradientRefIdentity: passOne,
  Copy: passOne,
  CopyHost: passOne,
  IdentityN: passAll,
  _ListToArray: passAll,
  _ArrayToList: passAll,
  EnsureShape: ([input], attrs) => {
    const expected = attrs.shape("shape");
    if (fitsShape(input.shape, expected)) return input;
    throw new OpError(`The shape ${formatShape(input.shape)} is not compatible with ${formatShape(expected)}`);
  },
};
