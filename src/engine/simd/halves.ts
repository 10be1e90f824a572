import { SCAN_AREA, simd } from "./module.js";

/** The routine that rounds to each of the narrow float types. */
export const ROUNDINGS = { float16: "roundToFloat16", bfloat16: "roundToBfloat16" } as const;
export type Half = keyof typeof ROUNDINGS;

export function isHalf(dtype: string): dtype is Half {
  return dtype === "float16" || dtype === "bfloat16";
}

export function roundInPlace(data: Float32Array, dtype: Half): void {
  const { routines, floats, view } = simd();
  for (let start = 0; start < data.length; start += SCAN_AREA.floats) {
    const block = data.subarray(start, start + SCAN_AREA.floats);
    floats.set(block, SCAN_AREA.start / 4);
    routines[ROUNDINGS[dtype]](SCAN_AREA.start, block.length);
    block.set(view(SCAN_AREA.start, block.length));
  }
}
