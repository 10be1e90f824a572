import type { Kernels } from "../kernel.js";

export const statefulKernels: Kernels = {};
