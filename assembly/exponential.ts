// These work in float64 and round once, as the plain kernels do. So a tensor's size does not decide where a result
// overflows, reaches 0 or saturates at 1.

// As in the plain kernels: from here on, TensorFlow gives exactly 1.
const SIGMOID_SATURATION = f32(24 * Math.LN2);
const TANH_SATURATION: f32 = 7.998811721801758;

/** Adding this rounds to a whole number, and leaves that number in the lowest bits. */
const ROUNDER: f64 = 6755399441055744;

// @inline
function hornerStep(sum: v128, x: v128, coefficient: f64): v128 {
  return f64x2.add(f64x2.mul(sum, x), f64x2.splat(coefficient));
}

/** Good to eleven digits over the range of float32, and merely out of that range beyond it. */
// @inline
function exp64(unbounded: v128): v128 {
  const x = f64x2.pmin(f64x2.pmax(unbounded, f64x2.splat(-110)), f64x2.splat(110));
  const rounded = hornerStep(x, f64x2.splat(Math.LOG2E), ROUNDER);
  const rest = f64x2.sub(x, f64x2.mul(f64x2.sub(rounded, f64x2.splat(ROUNDER)), f64x2.splat(Math.LN2)));
  // The Taylor series as even and odd terms, which do not wait for each other.
  const square = f64x2.mul(rest, rest);
  let even = hornerStep(f64x2.splat(1.0 / 40320), square, 1.0 / 720);
  let odd = hornerStep(f64x2.splat(1.0 / 362880), square, 1.0 / 5040);
  even = hornerStep(hornerStep(hornerStep(even, square, 1.0 / 24), square, 1.0 / 2), square, 1);
  odd = hornerStep(hornerStep(hornerStep(odd, square, 1.0 / 120), square, 1.0 / 6), square, 1);
  const powerOfTwo = i64x2.add(i64x2.shl(rounded, 52), f64x2.splat(1));
  return f64x2.mul(f64x2.add(even, f64x2.mul(odd, rest)), powerOfTwo);
}

// @inline
function tanh64(x: v128): v128 {
  const power = exp64(f64x2.add(x, x));
  return f64x2.div(f64x2.sub(power, f64x2.splat(1)), f64x2.add(power, f64x2.splat(1)));
}

// @inline
function rsqrt64(x: v128): v128 {
  return f64x2.div(f64x2.splat(1), f64x2.sqrt(x));
}

// @inline
function lowHalf(x: v128): v128 {
  return f64x2.promote_low_f32x4(x);
}

// @inline
function highHalf(x: v128): v128 {
  return f64x2.promote_low_f32x4(v128.shuffle<u64>(x, x, 1, 1));
}

// @inline
function join(low: v128, high: v128): v128 {
  return v128.shuffle<u64>(f32x4.demote_f64x2_zero(low), f32x4.demote_f64x2_zero(high), 0, 2);
}

// @inline
export function exp(x: v128): v128 {
  return join(exp64(lowHalf(x)), exp64(highHalf(x)));
}

// @inline
export function sigmoid(x: v128): v128 {
  const one = f32x4.splat(1);
  const odds = exp(x);
  return v128.bitselect(one, f32x4.div(odds, f32x4.add(one, odds)), f32x4.ge(x, f32x4.splat(SIGMOID_SATURATION)));
}

// @inline
export function tanh(x: v128): v128 {
  // Near zero the formula cancels, and the answer rounds to x.
  const isTiny = f32x4.lt(f32x4.abs(x), f32x4.splat(1e-4));
  const y = v128.bitselect(x, join(tanh64(lowHalf(x)), tanh64(highHalf(x))), isTiny);
  return v128.bitselect(f32x4.nearest(y), y, f32x4.ge(f32x4.abs(x), f32x4.splat(TANH_SATURATION)));
}

// @inline
export function rsqrt(x: v128): v128 {
  return join(rsqrt64(lowHalf(x)), rsqrt64(highHalf(x)));
}
