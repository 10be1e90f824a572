import { OpError } from "../../support/errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { isInteger } from "../../tensor/dtype.js";
import { formatShape, type PartialShape, sameShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { requireRank } from "../checks.js";
import { add, subtract } from "../math/functions.js";
import type { Kernel, Kernels, OpContext, Variable } from "../kernel.js";
import { declaredQuantization } from "../../graph/quantization.js";
import { handleOf, identityOf, isAnonymous, requireDtype, resourceTensor } from "./resources.js";

export function variableOf(handle: Tensor): Variable {
  return handleOf<Variable>(handle, "variable");
}

export function valueOf(variable: Variable, context: OpContext): Tensor {
  const value = context.readVariable(variable);
  if (value) return value;
  throw new OpError(
    `The variable "${variable.label}" is read before it is initialized. List its initializer under \`init\`.`,
  );
}

/** Makes the ref form of an op, which returns its variable, from the resource form, which returns nothing. */
export function returningVariable(kernel: Kernel): Kernel {
  return (inputs, attrs, context) => {
    kernel(inputs, attrs, context);
    return inputs[0];
  };
}

/** A kernel that replaces the value of the variable in its first input. */
export function updating(next: (value: Tensor, inputs: readonly Tensor[], attrs: Attrs) => Tensor): Kernel {
  return ([handle, ...inputs], attrs, context) => {
    const variable = variableOf(handle);
    context.writeVariable(variable, next(valueOf(variable, context), inputs, attrs));
    return [];
  };
}

function declare(attrs: Attrs, context: OpContext, shape: PartialShape): Tensor {
  const { key, label } = identityOf("variable", attrs, context, context.node.name);
  const quantization = declaredQuantization(attrs, 0);
  const variable: Variable = { kind: "variable", key, label, dtype: attrs.type("dtype"), shape, quantization };
  return resourceTensor(variable);
}

const newMemo = (): { handle?: Tensor } => ({});

/** A node names the same variable at every execution, unless that is anonymous. */
const declareVariable: Kernel = (_, attrs, context) => {
  const memo = attrs.derived(newMemo);
  if (memo.handle) return memo.handle;
  const handle = declare(attrs, context, attrs.shape("shape"));
  if (!isAnonymous(attrs)) memo.handle = handle;
  return handle;
};

const assign: Kernel = ([handle, value], attrs, context) => {
  const variable = variableOf(handle);
  requireDtype(value, variable.dtype, `The variable "${variable.label}"`);
  const declared = variable.shape?.every((size) => size >= 0) ? variable.shape : undefined;
  // The old value is read only in doubt: the debugger takes what an op reads for a source of what it writes.
  if (attrs.bool("validate_shape") && !(declared && sameShape(declared, value.shape))) {
    // A ref variable has its declared shape even before its first assignment.
    const shape = context.readVariable(variable)?.shape ?? (context.node.op === "Assign" ? declared : undefined);
    if (shape && !sameShape(shape, value.shape)) {
      throw new OpError(
        `The variable "${variable.label}" has the shape ${formatShape(shape)}, ` +
          `but was assigned the shape ${formatShape(value.shape)}`,
      );
    }
  }
  context.writeVariable(variable, value);
  return [];
};

function accumulate(combine: (a: Tensor, b: Tensor) => Tensor): Kernel {
  return updating((value, [change]) => {
    requireDtype(change, value.dtype, "The variable");
    if (sameShape(value.shape, change.shape)) return combine(value, change);
    throw new OpError(
      `A variable of the shape ${formatShape(value.shape)} cannot be updated by the shape ${formatShape(change.shape)}`,
    );
  });
}

const isInitialized: Kernel = ([handle], _, context) =>
  Tensor.scalar("bool", context.readVariable(variableOf(handle)) !== undefined);

const countUpTo: Kernel = ([handle], attrs, context) => {
  const variable = variableOf(handle);
  const count = valueOf(variable, context);
  requireRank("The counter", count, 0);
  if (!isInteger(count.dtype)) throw new OpError(`The counter must be an integer, but is ${count.dtype}`);
  const before = BigInt(count.data[0] as number | bigint);
  if (before >= attrs.bigint("limit")) throw new OpError(`Reached limit of ${attrs.bigint("limit")}`);
  context.writeVariable(variable, Tensor.scalar(count.dtype, before + 1n));
  return count;
};

function read(handle: Tensor, dtype: string, context: OpContext): Tensor {
  const variable = variableOf(handle);
  const value = valueOf(variable, context);
  if (value.dtype === dtype) return value;
  throw new OpError(`The variable "${variable.label}" holds ${value.dtype}, but is read as ${dtype}`);
}

export const variableKernels: Kernels = {
  VarHandleOp: declareVariable,
  VariableV2: declareVariable,
  // The first spelling wrote an unknown shape as a scalar's.
  Variable: (_, attrs, context) =>
    declare(attrs, context, attrs.shape("shape")?.length ? attrs.shape("shape") : undefined),
  ReadVariableOp: ([handle], attrs, context) => read(handle, attrs.type("dtype"), context),
  _ReadVariablesOp: (handles, attrs, context) =>
    attrs.types("dtypes").map((dtype, index) => read(handles[index], dtype, context)),
  AssignVariableOp: assign,
  AssignAddVariableOp: accumulate(add),
  AssignSubVariableOp: accumulate(subtract),
  Assign: returningVariable(assign),
  AssignAdd: returningVariable(accumulate(add)),
  AssignSub: returningVariable(accumulate(subtract)),
  IsVariableInitialized: isInitialized,
  VarIsInitializedOp: isInitialized,
  VariableShape: ([handle], attrs, context) =>
    Tensor.of(attrs.type("out_type"), valueOf(variableOf(handle), context).shape),
  DisableCopyOnRead: () => [],
  CountUpTo: countUpTo,
  ResourceCountUpTo: countUpTo,

  DestroyResourceOp([handle], attrs, context) {
    const resource = handle.handles[0] as Variable;
    const isVariable = resource.kind === "variable";
    const exists = isVariable ? context.readVariable(resource) : context.lasting.get(resource.key);
    if (!exists && !attrs.bool("ignore_lookup_error")) throw new OpError(`"${resource.label}" does not exist`);
    if (isVariable) context.writeVariable(resource, undefined);
    else context.lasting.set(resource.key, undefined);
    return [];
  },

  TemporaryVariable(_, attrs, context) {
    const [dtype, shape] = [attrs.type("dtype"), attrs.shape("shape")];
    const label = attrs.string("var_name") || context.node.name;
    const variable: Variable = { kind: "variable", key: context.freshKey(), label, dtype, shape };
    // TensorFlow hands out memory that is allocated but not filled. AccumulateNV2 declares no real shape for it.
    if (shape?.every((size) => size >= 0)) context.writeVariable(variable, Tensor.zeros(dtype, shape));
    return resourceTensor(variable);
  },

  DestroyTemporaryVariable([handle], _, context) {
    const variable = variableOf(handle);
    const value = valueOf(variable, context);
    context.writeVariable(variable, undefined);
    return value;
  },
};
