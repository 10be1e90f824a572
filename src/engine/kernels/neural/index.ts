import type { Kernels } from "../kernel.js";
import { biasKernels } from "./bias.js";
import { matMulKernels } from "./matmul.js";
import { softmaxKernels } from "./softmax.js";

export const neuralKernels: Kernels = { ...biasKernels, ...matMulKernels, ...softmaxKernels };
