import type { Kernels } from "../kernel.js";

export const arrayKernels: Kernels = {};
