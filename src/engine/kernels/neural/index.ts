import type { Kernels } from "../kernel.js";

export const neuralKernels: Kernels = {};
