import { multiplyAdd } from "./vector";

// All but the sigmoid work in float64 and round once, as the plain kernels do. So a tensor's size does not decide where a result
// overflows, reaches 0 or saturates at 1.

// As in the plain kernels: from here on, TensorFlow gives exactly 1.
const SIGMOID_SATURATION = f32(24 * Math.LN2);
const TANH_SATURATION: f32 = 7.998811721801758;

const TWO_OVER_ROOT_PI: f64 = 1.1283791670955126;

/** Adding this rounds to a whole number, and leaves that number in the lowest bits. */
const ROUNDER: f64 = 6755399441055744;
/** The same for float32, where it also adds the exponent's bias. */
const BIASED_ROUNDER: f32 = 12582912 + 127;
/** The first has so few bits that its product with an exponent is exact. */
const LN2_HIGH: f32 = 0.693359375;
const LN2_LOW = f32(Math.LN2 - 0.693359375);

// @inline
function multiplyAdd64(sum: v128, a: v128, b: v128): v128 {
  if (ASC_FEATURE_RELAXED_SIMD) return f64x2.relaxed_madd(a, b, sum);
  return f64x2.add(sum, f64x2.mul(a, b));
}

// @inline
function hornerStep(sum: v128, x: v128, coefficient: f64): v128 {
  return multiplyAdd64(f64x2.splat(coefficient), sum, x);
}

/** Good to eleven digits over the range of float32, and merely out of that range beyond it. */
// @inline
function exp64(unbounded: v128): v128 {
  const x = f64x2.pmin(f64x2.pmax(unbounded, f64x2.splat(-110)), f64x2.splat(110));
  const rounded = hornerStep(x, f64x2.splat(Math.LOG2E), ROUNDER);
  const rest = multiplyAdd64(x, f64x2.sub(rounded, f64x2.splat(ROUNDER)), f64x2.splat(-Math.LN2));
  // The Taylor series as even and odd terms, which do not wait for each other.
  const square = f64x2.mul(rest, rest);
  let even = hornerStep(f64x2.splat(1.0 / 40320), square, 1.0 / 720);
  let odd = hornerStep(f64x2.splat(1.0 / 362880), square, 1.0 / 5040);
  even = hornerStep(hornerStep(hornerStep(even, square, 1.0 / 24), square, 1.0 / 2), square, 1);
  odd = hornerStep(hornerStep(hornerStep(odd, square, 1.0 / 120), square, 1.0 / 6), square, 1);
  const powerOfTwo = i64x2.add(i64x2.shl(rounded, 52), f64x2.splat(1));
  return f64x2.mul(multiplyAdd64(even, odd, rest), powerOfTwo);
}

// @inline
function tanh64(x: v128): v128 {
  const power = exp64(f64x2.add(x, x));
  return f64x2.div(f64x2.sub(power, f64x2.splat(1)), f64x2.add(power, f64x2.splat(1)));
}

/** For x that is positive and finite. */
// @inline
function log64(x: v128): v128 {
  // x is a power of two times a rest between √½ and √2.
  const exponent = i64x2.shr_s(i64x2.sub(x, f64x2.splat(Math.SQRT1_2)), 52);
  const rest = i64x2.sub(x, i64x2.shl(exponent, 52));
  const power = f64x2.sub(i64x2.add(exponent, f64x2.splat(ROUNDER)), f64x2.splat(ROUNDER));
  // The logarithm of the rest is the series of 2 atanh(s).
  const s = f64x2.div(f64x2.sub(rest, f64x2.splat(1)), f64x2.add(rest, f64x2.splat(1)));
  const square = f64x2.mul(s, s);
  let series = hornerStep(hornerStep(f64x2.splat(2.0 / 11), square, 2.0 / 9), square, 2.0 / 7);
  series = hornerStep(hornerStep(hornerStep(series, square, 2.0 / 5), square, 2.0 / 3), square, 2);
  return f64x2.add(f64x2.mul(power, f64x2.splat(Math.LN2)), f64x2.mul(s, series));
}

/** erfc(|x|). The polynomial is a least-squares fit of erfc(x) exp(x²) / t, good to nine digits up to x = 10.5. */
// @inline
function tail64(x: v128): v128 {
  const t = f64x2.div(f64x2.splat(2), f64x2.add(f64x2.splat(2), f64x2.abs(x)));
  let fit = hornerStep(f64x2.splat(-0.02962457712518), t, 0.2222691641705);
  fit = hornerStep(hornerStep(fit, t, -0.7105601971347), t, 1.224913661997);
  fit = hornerStep(hornerStep(fit, t, -1.174488650778), t, 0.6064169160748);
  fit = hornerStep(hornerStep(fit, t, -0.2720758043392), t, 0.1583200109458);
  fit = hornerStep(hornerStep(fit, t, 0.1621973360437), t, 0.2485621132343);
  fit = hornerStep(hornerStep(fit, t, 0.2819713477769), t, 0.2820986792411);
  return f64x2.mul(f64x2.mul(fit, t), exp64(f64x2.neg(f64x2.mul(x, x))));
}

// @inline
function erfc64(x: v128): v128 {
  const tail = tail64(x);
  return v128.bitselect(f64x2.sub(f64x2.splat(2), tail), tail, f64x2.lt(x, f64x2.splat(0)));
}

// @inline
function erf64(x: v128): v128 {
  const magnitude = f64x2.abs(x);
  const far = v128.or(f64x2.sub(f64x2.splat(1), tail64(x)), v128.xor(x, magnitude));
  // Near zero that cancels, and the Taylor series takes over.
  const square = f64x2.mul(x, x);
  let series = hornerStep(hornerStep(f64x2.splat(1.0 / 216), square, -1.0 / 42), square, 1.0 / 10);
  series = hornerStep(hornerStep(series, square, -1.0 / 3), square, 1);
  const near = f64x2.mul(f64x2.mul(x, series), f64x2.splat(TWO_OVER_ROOT_PI));
  return v128.bitselect(near, far, f64x2.lt(magnitude, f64x2.splat(0.25)));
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
export function log(x: v128): v128 {
  const zero = f32x4.splat(0);
  // The square root is the logarithm's answer too for NaN, Inf and all that is negative.
  const extreme = v128.bitselect(f32x4.splat(-Infinity), f32x4.sqrt(x), f32x4.eq(x, zero));
  const isOrdinary = v128.and(f32x4.gt(x, zero), f32x4.lt(x, f32x4.splat(Infinity)));
  return v128.bitselect(join(log64(lowHalf(x)), log64(highHalf(x))), extreme, isOrdinary);
}

// @inline
export function erf(x: v128): v128 {
  return join(erf64(lowHalf(x)), erf64(highHalf(x)));
}

// @inline
export function erfc(x: v128): v128 {
  return join(erfc64(lowHalf(x)), erfc64(highHalf(x)));
}

/** Within one unit in the last place, for x up to 88. It is 0 or a denormal just where `exp` is. */
// @inline
export function exp32(unbounded: v128): v128 {
  const x = f32x4.pmax(unbounded, f32x4.splat(-88));
  const rounded = multiplyAdd(f32x4.splat(BIASED_ROUNDER), x, f32x4.splat(f32(Math.LOG2E)));
  const exponent = f32x4.sub(rounded, f32x4.splat(BIASED_ROUNDER));
  const rest = multiplyAdd(multiplyAdd(x, exponent, f32x4.splat(-LN2_HIGH)), exponent, f32x4.splat(-LN2_LOW));
  const square = f32x4.mul(rest, rest);
  const low = multiplyAdd(f32x4.splat(1.0 / 2), rest, f32x4.splat(1.0 / 6));
  const middle = multiplyAdd(f32x4.splat(1.0 / 24), rest, f32x4.splat(1.0 / 120));
  const high = multiplyAdd(f32x4.splat(1.0 / 720), rest, f32x4.splat(1.0 / 5040));
  const series = multiplyAdd(low, square, multiplyAdd(middle, square, high));
  return f32x4.mul(f32x4.add(multiplyAdd(rest, square, series), f32x4.splat(1)), i32x4.shl(rounded, 23));
}

// @inline
export function sigmoid(x: v128): v128 {
  const one = f32x4.splat(1);
  const odds = exp32(x);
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
