// The float32 routines behind src/engine/simd, which declares their signatures and owns the memory.
//
// Addresses are in bytes; counts and strides are in floats. Routines work on whole vectors, so they may read and write
// a little past the end of a buffer. Every buffer has slack for that.
//
// `// @inline` becomes AssemblyScript's decorator in the build. TypeScript's tools cannot parse one on a function.

export { multiply } from "./gemm";
export { packPanels, transpose } from "./layout";
export { scan, settle } from "./scan";
