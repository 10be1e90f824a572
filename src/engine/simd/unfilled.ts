/** Just under the most to which glibc raises its thresholds. */
const PRIMER_BYTES = 31 * 2 ** 20;
let isPrimed = false;

/** An array of arbitrary contents, for a routine that sets every element. Zeroing would be a pass over cold memory. */
export function unfilledFloats(length: number): Float32Array {
  // glibc hands freed memory back to the system, and so pays a page fault for each page of the next results, until it
  // has once seen a larger block freed. This one is never touched, so it costs nothing.
  if (!isPrimed) Buffer.allocUnsafeSlow(PRIMER_BYTES);
  isPrimed = true;
  return new Float32Array(Buffer.allocUnsafeSlow(length * 4).buffer);
}
