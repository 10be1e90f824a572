const NON_FINITE = 1;
export const DENORMAL = 2;
const HUGE = 4;

// Floats are compared as integers, shifted left to drop the sign.
const SHIFTED_INFINITY: u32 = 0xff000000;
const SHIFTED_HUGE: u32 = (127 + 96) << 24;
const SHIFTED_MIN_NORMAL: u32 = 0x01000000;

// @inline
export function shifted(x: v128): v128 {
  return i32x4.add(x, x);
}

// @inline
export function largestOf(largest: v128, a: v128, b: v128, c: v128, d: v128): v128 {
  return i32x4.max_u(largest, i32x4.max_u(i32x4.max_u(a, b), i32x4.max_u(c, d)));
}

/** Subtracting one wraps zero around, so the smallest is the smallest that is not zero. */
// @inline
export function smallestOf(smallest: v128, a: v128, b: v128, c: v128, d: v128): v128 {
  const minusOne = i32x4.splat(-1);
  const first = i32x4.min_u(i32x4.add(a, minusOne), i32x4.add(b, minusOne));
  return i32x4.min_u(smallest, i32x4.min_u(first, i32x4.min_u(i32x4.add(c, minusOne), i32x4.add(d, minusOne))));
}

// @inline
export function scanFlagsOf(largest: v128, smallest: v128): i32 {
  const hasNonFinite = v128.any_true(i32x4.ge_u(largest, i32x4.splat(SHIFTED_INFINITY)));
  const hasDenormal = v128.any_true(i32x4.lt_u(smallest, i32x4.splat(SHIFTED_MIN_NORMAL - 1)));
  const hasHuge = v128.any_true(i32x4.ge_u(largest, i32x4.splat(SHIFTED_HUGE)));
  return (hasNonFinite ? NON_FINITE : 0) | (hasDenormal ? DENORMAL : 0) | (hasHuge ? HUGE : 0);
}

/** Says what the floats hold, as the flags above. It clears the slack after them, unless they come in whole sixteens. */
export function scan(start: usize, count: i32): i32 {
  const end = start + (count << 2);
  if (count & 15) for (let at = end; at < end + 64; at += 16) v128.store(at, i32x4.splat(0));

  let largest = i32x4.splat(0);
  let smallest = i32x4.splat(-1);
  for (let at = start; at < end; at += 64) {
    const a = shifted(v128.load(at));
    const b = shifted(v128.load(at, 16));
    const c = shifted(v128.load(at, 32));
    const d = shifted(v128.load(at, 48));
    largest = largestOf(largest, a, b, c, d);
    smallest = smallestOf(smallest, a, b, c, d);
  }
  return scanFlagsOf(largest, smallest);
}

/** Turns denormals into zeros of the same sign, and says what the floats hold after that. */
export function settle(start: usize, count: i32): i32 {
  const scanFlags = scan(start, count);
  if (scanFlags & DENORMAL) {
    const minNormal = f32x4.splat(f32.MIN_NORMAL_VALUE);
    const magnitudeBits = i32x4.splat(0x7fffffff);
    for (let at = start, end = start + (count << 2); at < end; at += 16) {
      const x = v128.load(at);
      v128.store(at, v128.andnot(x, v128.and(f32x4.lt(f32x4.abs(x), minNormal), magnitudeBits)));
    }
  }
  return scanFlags & ~DENORMAL;
}
