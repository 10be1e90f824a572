import type { Kernels } from "../kernel.js";
import { identityKernels } from "./identity.js";
import { indexingKernels } from "./indexing.js";
import { joiningKernels } from "./joining.js";
import { padKernels } from "./pad.js";
import { partitionKernels } from "./partition.js";
import { reorderKernels } from "./reorder.js";
import { shapeKernels } from "./shapes.js";
import { slicingKernels } from "./slicing.js";

export const arrayKernels: Kernels = {
  ...identityKernels,
  ...indexingKernels,
  ...joiningKernels,
  ...padKernels,
  ...partitionKernels,
  ...reorderKernels,
  ...shapeKernels,
  ...slicingKernels,
};
