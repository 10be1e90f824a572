import { SCAN_AREA, simd } from "./module.js";
import type { Findings } from "./routines.js";

// As in assembly/scan.ts.
export const NON_FINITE = 1;
export const DENORMAL = 2;
/** A magnitude from 2^96 on, or NaN. Without one, no sum of a tensor's elements can overflow float32. */
export const HUGE = 4;

type Floats = Float32Array | Float64Array;

/** Shorter arrays are scanned faster than they are staged or looked up. */
export const MIN_SCANNED_LENGTH = 128;

// Keyed by storage, so that a reshaped tensor is not scanned again.
const remembered = new WeakMap<Floats, Findings>();

function scanPlainly(data: Floats): Findings {
  const minNormal = data instanceof Float32Array ? 2 ** -126 : 2 ** -1022;
  let findings = 0;
  for (let i = 0; i < data.length; i++) {
    const magnitude = Math.abs(data[i]);
    if (!(magnitude < 2 ** 96)) findings |= magnitude < Infinity ? HUGE : HUGE | NON_FINITE;
    else if (magnitude < minNormal && magnitude !== 0) findings |= DENORMAL;
  }
  return findings;
}

/** Looks at an array that may still change. */
export function scan(data: Floats): Findings {
  if (data.length < MIN_SCANNED_LENGTH || data instanceof Float64Array) return scanPlainly(data);
  const { routines, floats } = simd();
  let findings = 0;
  for (let start = 0; start < data.length; start += SCAN_AREA.floats) {
    const block = data.length <= SCAN_AREA.floats ? data : data.subarray(start, start + SCAN_AREA.floats);
    floats.set(block, SCAN_AREA.start / 4);
    findings |= routines.scan(SCAN_AREA.start, block.length);
  }
  return findings;
}

/** Looks at an array that will never change again, once at most. */
export function findingsOf(data: Floats): Findings {
  if (data.length < MIN_SCANNED_LENGTH) return scanPlainly(data);
  let findings = remembered.get(data);
  if (findings === undefined) remembered.set(data, (findings = scan(data)));
  return findings;
}

/** For whoever has scanned all of a finished array while making it. */
export function rememberFindings(data: Floats, findings: Findings): void {
  if (data.length >= MIN_SCANNED_LENGTH) remembered.set(data, findings);
}
