import type { Kernels } from "./kernel.js";

export const restoreKernels: Kernels = {};
