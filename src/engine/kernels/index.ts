import { arrayKernels } from "./array/index.js";
import type { Kernel, Kernels } from "./kernel.js";
import { mathKernels } from "./math/index.js";
import { neuralKernels } from "./neural/index.js";
import { restoreKernels } from "./restore.js";
import { statefulKernels } from "./stateful/index.js";

const FAMILIES: readonly Kernels[] = [arrayKernels, mathKernels, neuralKernels, restoreKernels, statefulKernels];

export const KERNELS: ReadonlyMap<string, Kernel> = new Map(FAMILIES.flatMap((family) => Object.entries(family)));
