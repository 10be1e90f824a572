import type { Kernels } from "../kernel.js";
import { blockKernels } from "./blocks.js";
import { coordinateKernels } from "./coordinates.js";
import { diagonalKernels } from "./diagonal.js";
import { distinctKernels } from "./distinct.js";
import { identityKernels } from "./identity.js";
import { indexingKernels } from "./indexing.js";
import { joiningKernels } from "./joining.js";
import { padKernels } from "./pad.js";
import { partitionKernels } from "./partition.js";
import { rankingKernels } from "./ranking.js";
import { reorderKernels } from "./reorder.js";
import { shapeKernels } from "./shapes.js";
import { slicingKernels } from "./slicing.js";

export const arrayKernels: Kernels = {
  ...blockKernels,
  ...coordinateKernels,
  ...diagonalKernels,
  ...distinctKernels,
  ...identityKernels,
  ...indexingKernels,
  ...joiningKernels,
  ...padKernels,
  ...partitionKernels,
  ...rankingKernels,
  ...reorderKernels,
  ...shapeKernels,
  ...slicingKernels,
};
