const NON_FINITE = 1;
const DENORMAL = 2;
const HUGE = 4;

// Floats are compared as integers, shifted left to drop the sign.
const SHIFTED_INFINITY: u32 = 0xff000000;
const SHIFTED_HUGE: u32 = (127 + 96) << 24;
const SHIFTED_MIN_NORMAL: u32 = 0x01000000;

/** Says what the floats hold, as the flags above. It clears the slack after them. */
export function scan(start: usize, count: i32): i32 {
  const end = start + (count << 2);
  for (let at = end; at < end + 64; at += 16) v128.store(at, i32x4.splat(0));

  // Subtracting one wraps zero around, so the smallest is the smallest that is not zero.
  const one = i32x4.splat(1);
  let largest = i32x4.splat(0);
  let smallest = i32x4.splat(-1);
  for (let at = start; at < end; at += 64) {
    let a = v128.load(at);
    let b = v128.load(at, 16);
    let c = v128.load(at, 32);
    let d = v128.load(at, 48);
    a = i32x4.add(a, a);
    b = i32x4.add(b, b);
    c = i32x4.add(c, c);
    d = i32x4.add(d, d);
    largest = i32x4.max_u(largest, i32x4.max_u(i32x4.max_u(a, b), i32x4.max_u(c, d)));
    a = i32x4.min_u(i32x4.sub(a, one), i32x4.sub(b, one));
    c = i32x4.min_u(i32x4.sub(c, one), i32x4.sub(d, one));
    smallest = i32x4.min_u(smallest, i32x4.min_u(a, c));
  }
  const hasNonFinite = v128.any_true(i32x4.ge_u(largest, i32x4.splat(SHIFTED_INFINITY)));
  const hasDenormal = v128.any_true(i32x4.lt_u(smallest, i32x4.splat(SHIFTED_MIN_NORMAL - 1)));
  const hasHuge = v128.any_true(i32x4.ge_u(largest, i32x4.splat(SHIFTED_HUGE)));
  return (hasNonFinite ? NON_FINITE : 0) | (hasDenormal ? DENORMAL : 0) | (hasHuge ? HUGE : 0);
}

/** Turns denormals into zeros of the same sign, and says what the floats hold after that. */
export function settle(start: usize, count: i32): i32 {
  const findings = scan(start, count);
  if (findings & DENORMAL) {
    const minNormal = f32x4.splat(f32.MIN_NORMAL_VALUE);
    const magnitudeBits = i32x4.splat(0x7fffffff);
    for (let at = start, end = start + (count << 2); at < end; at += 16) {
      const x = v128.load(at);
      v128.store(at, v128.andnot(x, v128.and(f32x4.lt(f32x4.abs(x), minNormal), magnitudeBits)));
    }
  }
  return findings & ~DENORMAL;
}
