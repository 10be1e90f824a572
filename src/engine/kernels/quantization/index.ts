import type { Kernels } from "../kernel.js";
import { fakeQuantKernels } from "./fake-quant.js";
import { quantizeKernels } from "./quantize.js";
import { roundTripKernels } from "./round-trip.js";

export const quantizationKernels: Kernels = { ...fakeQuantKernels, ...quantizeKernels, ...roundTripKernels };
