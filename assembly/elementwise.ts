import { erf, erfc, exp, log, rsqrt, sigmoid, tanh } from "./functions";
import { DENORMAL, scanFlagsOf, largestOf, settle, shifted, smallestOf } from "./scan";

const enum Op {
  Add,
  Sub,
  Mul,
  Div,
  Maximum,
  Minimum,
  SquaredDifference,
  Abs,
  Neg,
  Square,
  Reciprocal,
  Sqrt,
  Rsqrt,
  Exp,
  Log,
  Erf,
  Erfc,
  Relu,
  Relu6,
  LeakyRelu,
  Prelu,
  Elu,
  Sigmoid,
  Tanh,
  ReluGrad,
  Relu6Grad,
  SigmoidGrad,
  TanhGrad,
}

// @inline
function square(x: v128): v128 {
  return f32x4.mul(x, x);
}

// @inline
function relu(x: v128): v128 {
  return v128.andnot(x, f32x4.le(x, f32x4.splat(0)));
}

/** Operands come in the order of the op's inputs. LeakyRelu's second is its slope. */
// @inline
function formula(op: Op, x: v128, y: v128): v128 {
  const zero = f32x4.splat(0);
  const one = f32x4.splat(1);
  const six = f32x4.splat(6);
  if (op === Op.Add) return f32x4.add(x, y);
  if (op === Op.Sub) return f32x4.sub(x, y);
  if (op === Op.Mul) return f32x4.mul(x, y);
  if (op === Op.Div) return f32x4.div(x, y);
  if (op === Op.Maximum) return f32x4.max(x, y);
  if (op === Op.Minimum) return f32x4.min(x, y);
  if (op === Op.SquaredDifference) return square(f32x4.sub(x, y));
  if (op === Op.Abs) return f32x4.abs(x);
  if (op === Op.Neg) return f32x4.neg(x);
  if (op === Op.Square) return square(x);
  if (op === Op.Reciprocal) return f32x4.div(one, x);
  if (op === Op.Sqrt) return f32x4.sqrt(x);
  if (op === Op.Rsqrt) return rsqrt(x);
  if (op === Op.Exp) return exp(x);
  if (op === Op.Log) return log(x);
  if (op === Op.Erf) return erf(x);
  if (op === Op.Erfc) return erfc(x);
  if (op === Op.Relu) return relu(x);
  if (op === Op.Relu6) return f32x4.pmin(relu(x), six);
  if (op === Op.LeakyRelu) return v128.bitselect(x, f32x4.mul(x, y), f32x4.gt(x, zero));
  if (op === Op.Prelu) return v128.bitselect(f32x4.mul(x, y), x, f32x4.lt(x, zero));
  if (op === Op.Elu) return v128.bitselect(f32x4.sub(exp(x), one), x, f32x4.lt(x, zero));
  if (op === Op.Sigmoid) return sigmoid(x);
  if (op === Op.Tanh) return tanh(x);
  if (op === Op.ReluGrad) return f32x4.mul(x, v128.and(one, f32x4.gt(y, zero)));
  if (op === Op.Relu6Grad) return f32x4.mul(x, v128.and(one, v128.and(f32x4.gt(y, zero), f32x4.lt(y, six))));
  if (op === Op.SigmoidGrad) return f32x4.mul(y, f32x4.mul(x, f32x4.sub(one, x)));
  if (op === Op.TanhGrad) return f32x4.mul(y, f32x4.sub(one, square(x)));
  return unreachable();
}

/**
 * Inlined with a constant `op`, this leaves a loop with one formula. `out` may be `x` or `y`. It is then settled. Nothing
 * is written beyond a multiple of sixteen floats.
 */
// @inline
function sweep(op: Op, x: usize, y: usize, out: usize, count: i32): i32 {
  // V8 takes constants out of a loop only if its test comes last. Inside, each costs three instructions.
  const end: usize = count << 2;
  let at: usize = 0;
  do {
    v128.store(out + at, formula(op, v128.load(x + at), v128.load(y + at)));
    at += 16;
  } while (at < end);
  return settle(out, count);
}

/** The same for a formula so cheap that the loop and a second pass would take most of the time. */
// @inline
function sweepAndScan(op: Op, x: usize, y: usize, out: usize, count: i32): i32 {
  let largest = i32x4.splat(0);
  let smallest = i32x4.splat(-1);
  let to = out;
  for (const end = out + ((count & ~15) << 2); to < end; x += 64, y += 64, to += 64) {
    const a = formula(op, v128.load(x), v128.load(y));
    const b = formula(op, v128.load(x, 16), v128.load(y, 16));
    const c = formula(op, v128.load(x, 32), v128.load(y, 32));
    const d = formula(op, v128.load(x, 48), v128.load(y, 48));
    v128.store(to, a);
    v128.store(to, b, 16);
    v128.store(to, c, 32);
    v128.store(to, d, 48);
    largest = largestOf(largest, shifted(a), shifted(b), shifted(c), shifted(d));
    smallest = smallestOf(smallest, shifted(a), shifted(b), shifted(c), shifted(d));
  }
  const scanFlags = scanFlagsOf(largest, smallest) | (count & 15 ? sweep(op, x, y, to, count & 15) : 0);
  return scanFlags & DENORMAL ? settle(out, count) : scanFlags;
}

export function Add(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Add, x, y, out, count);
}
export function Sub(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Sub, x, y, out, count);
}
export function Mul(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Mul, x, y, out, count);
}
export function Div(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Div, x, y, out, count);
}
export function Maximum(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Maximum, x, y, out, count);
}
export function Minimum(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Minimum, x, y, out, count);
}
export function SquaredDifference(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.SquaredDifference, x, y, out, count);
}
export function Abs(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Abs, x, y, out, count);
}
export function Neg(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Neg, x, y, out, count);
}
export function Square(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Square, x, y, out, count);
}
export function Reciprocal(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Reciprocal, x, y, out, count);
}
export function Sqrt(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Sqrt, x, y, out, count);
}
export function Rsqrt(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Rsqrt, x, y, out, count);
}
export function Exp(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Exp, x, y, out, count);
}
export function Log(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Log, x, y, out, count);
}
export function Erf(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Erf, x, y, out, count);
}
export function Erfc(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Erfc, x, y, out, count);
}
export function Relu(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Relu, x, y, out, count);
}
export function Relu6(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Relu6, x, y, out, count);
}
export function LeakyRelu(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.LeakyRelu, x, y, out, count);
}
export function Prelu(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Prelu, x, y, out, count);
}
export function Elu(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Elu, x, y, out, count);
}
export function Sigmoid(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Sigmoid, x, y, out, count);
}
export function Tanh(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweep(Op.Tanh, x, y, out, count);
}
export function ReluGrad(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.ReluGrad, x, y, out, count);
}
export function Relu6Grad(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.Relu6Grad, x, y, out, count);
}
export function SigmoidGrad(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.SigmoidGrad, x, y, out, count);
}
export function TanhGrad(x: usize, y: usize, out: usize, count: i32): i32 {
  return sweepAndScan(Op.TanhGrad, x, y, out, count);
}
