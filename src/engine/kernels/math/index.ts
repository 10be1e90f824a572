import type { Kernels } from "../kernel.js";
import { activationKernels } from "./activations.js";
import { binaryKernels } from "./binary.js";
import { castKernels } from "./cast.js";
import { mixingKernels } from "./mixing.js";
import { reductionKernels } from "./reductions.js";
import { unaryKernels } from "./unary.js";

export const mathKernels: Kernels = {
  ...activationKernels,
  ...binaryKernels,
  ...castKernels,
  ...mixingKernels,
  ...reductionKernels,
  ...unaryKernels,
};
