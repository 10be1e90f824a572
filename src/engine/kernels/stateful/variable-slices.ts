import type { Combiner } from "../array/combine.js";
import { gather, gatherNd, ignoresBadIndices, scatter, scatterNd } from "../array/indexing.js";
import { assignStridedSlice } from "../array/slicing.js";
import type { Kernel, Kernels } from "../kernel.js";
import { requireDtype } from "./resources.js";
import { returningVariable, updating, valueOf, variableOf } from "./variables.js";

/** An op on a ref variable, and its twin on a resource variable. The last input is what they write. */
function bothForms(op: string, next: Parameters<typeof updating>[0]): Kernels {
  const kernel: Kernel = updating((value, inputs, attrs) => {
    requireDtype(inputs[inputs.length - 1], value.dtype, "The variable");
    return next(value, inputs, attrs);
  });
  return { [op]: returningVariable(kernel), [`Resource${op}`]: kernel };
}

function scatterRows(op: string, combiner: Combiner): Kernels {
  return bothForms(op, (value, [indices, updates]) => scatter(value, indices, updates, combiner));
}

function scatterSlices(op: string, combiner: Combiner): Kernels {
  return bothForms(op, (value, [indices, updates], attrs) =>
    scatterNd(value, indices, updates, combiner, ignoresBadIndices(attrs)),
  );
}

export const variableSliceKernels: Kernels = {
  ...scatterRows("ScatterUpdate", "update"),
  ...scatterRows("ScatterAdd", "add"),
  ...scatterRows("ScatterSub", "sub"),
  ...scatterRows("ScatterMul", "mul"),
  ...scatterRows("ScatterDiv", "div"),
  ...scatterRows("ScatterMin", "min"),
  ...scatterRows("ScatterMax", "max"),
  ...scatterSlices("ScatterNdUpdate", "update"),
  ...scatterSlices("ScatterNdAdd", "add"),
  ...scatterSlices("ScatterNdSub", "sub"),
  ...scatterSlices("ScatterNdMin", "min"),
  ...scatterSlices("ScatterNdMax", "max"),
  ...bothForms("StridedSliceAssign", (value, inputs, attrs) =>
    assignStridedSlice(value, inputs.slice(0, 3), inputs[3], attrs),
  ),

  ResourceGather([handle, indices], attrs, context) {
    const given = attrs.int("batch_dims");
    const batchDims = given < 0 ? given + indices.rank : given;
    return gather(valueOf(variableOf(handle), context), indices, batchDims, batchDims);
  },
  ResourceGatherNd: ([handle, indices], _, context) => gatherNd(valueOf(variableOf(handle), context), indices),
};
