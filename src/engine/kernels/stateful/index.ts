import type { Kernels } from "../kernel.js";
import { candidateKernels } from "./candidates.js";
import { debugKernels } from "./debug.js";
import { loggingKernels } from "./logging.js";
import { optimizerKernels } from "./optimizers.js";
import { randomKernels } from "./random.js";
import { stackKernels } from "./stacks.js";
import { summaryKernels } from "./summaries.js";
import { tableKernels } from "./tables.js";
import { tensorArrayKernels } from "./tensor-arrays.js";
import { tensorListKernels } from "./tensor-lists.js";
import { variableSliceKernels } from "./variable-slices.js";
import { variableKernels } from "./variables.js";
import { optionalKernels } from "./variants.js";

export const statefulKernels: Kernels = {
  ...candidateKernels,
  ...debugKernels,
  ...loggingKernels,
  ...optimizerKernels,
  ...optionalKernels,
  ...randomKernels,
  ...stackKernels,
  ...summaryKernels,
  ...tableKernels,
  ...tensorArrayKernels,
  ...tensorListKernels,
  ...variableKernels,
  ...variableSliceKernels,
};
