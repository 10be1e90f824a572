import { arrayKernels } from "./array/index.js";
import { imageKernels } from "./image/index.js";
import type { Kernel, Kernels } from "./kernel.js";
import { mathKernels } from "./math/index.js";
import { neuralKernels } from "./neural/index.js";
import { quantizationKernels } from "./quantization/index.js";
import { restoreKernels } from "./restore.js";
import { sparseKernels } from "./sparse/index.js";
import { statefulKernels } from "./stateful/index.js";
import { stringsKernels } from "./strings/index.js";
import { withFastPath } from "./vectorized/index.js";

const FAMILIES: readonly Kernels[] = [
  arrayKernels,
  imageKernels,
  mathKernels,
  neuralKernels,
  quantizationKernels,
  restoreKernels,
  sparseKernels,
  statefulKernels,
  stringsKernels,
];

export const KERNELS: ReadonlyMap<string, Kernel> = new Map(
  FAMILIES.flatMap((family) => Object.entries(family)).map(([op, kernel]) => [op, withFastPath(op, kernel)]),
);
