import type { Kernels } from "../kernel.js";
import { algebraKernels } from "./algebra.js";
import { crossKernels } from "./crosses.js";
import { layoutKernels } from "./layout.js";
import { raggedKernels } from "./ragged.js";
import { setKernels } from "./sets.js";

export const sparseKernels: Kernels = {
  ...algebraKernels,
  ...crossKernels,
  ...layoutKernels,
  ...raggedKernels,
  ...setKernels,
};
