import type { Kernels } from "../kernel.js";
import { activationKernels } from "./activations.js";
import { audioKernels } from "./audio.js";
import { binaryKernels } from "./binary.js";
import { binKernels } from "./bins.js";
import { castKernels } from "./cast.js";
import { linalgKernels } from "./linalg/index.js";
import { mixingKernels } from "./mixing.js";
import { reductionKernels } from "./reductions.js";
import { scanKernels } from "./scans.js";
import { segmentKernels } from "./segments.js";
import { sequenceKernels } from "./sequences.js";
import { specialKernels } from "./special.js";
import { spectralKernels } from "./spectral.js";
import { unaryKernels } from "./unary.js";
import { wavKernels } from "./wav.js";

export const mathKernels: Kernels = {
  ...activationKernels,
  ...audioKernels,
  ...binaryKernels,
  ...binKernels,
  ...castKernels,
  ...linalgKernels,
  ...mixingKernels,
  ...reductionKernels,
  ...scanKernels,
  ...segmentKernels,
  ...sequenceKernels,
  ...specialKernels,
  ...spectralKernels,
  ...unaryKernels,
  ...wavKernels,
};
