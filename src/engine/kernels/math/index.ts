import type { Kernels } from "../kernel.js";

export const mathKernels: Kernels = {};
