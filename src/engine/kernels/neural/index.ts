import type { Kernels } from "../kernel.js";
import { argmaxPoolingKernels } from "./argmax-pooling.js";
import { batchNormKernels } from "./batch-norm.js";
import { biasKernels } from "./bias.js";
import { convolutionKernels } from "./convolution.js";
import { einsumKernels } from "./einsum.js";
import { fusedKernels } from "./fused.js";
import { matMulKernels } from "./matmul.js";
import { normKernels } from "./norms.js";
import { poolingKernels } from "./pooling.js";
import { softmaxKernels } from "./softmax.js";

export const neuralKernels: Kernels = {
  ...argmaxPoolingKernels,
  ...batchNormKernels,
  ...biasKernels,
  ...convolutionKernels,
  ...einsumKernels,
  ...fusedKernels,
  ...matMulKernels,
  ...normKernels,
  ...poolingKernels,
  ...softmaxKernels,
};
