/** Arithmetic on single complex numbers, with the principal branches of C. */

export interface Complex {
  readonly re: number;
  readonly im: number;
}

export const of = (re: number, im = 0): Complex => ({ re, im });
export const ZERO = of(0);
export const ONE = of(1);

export const isZero = (z: Complex): boolean => z.re === 0 && z.im === 0;
export const abs = (z: Complex): number => Math.hypot(z.re, z.im);
export const angle = (z: Complex): number => Math.atan2(z.im, z.re);
export const conj = (z: Complex): Complex => of(z.re, -z.im);
export const neg = (z: Complex): Complex => of(-z.re, -z.im);
export const scale = (z: Complex, factor: number): Complex => of(z.re * factor, z.im * factor);
export const add = (a: Complex, b: Complex): Complex => of(a.re + b.re, a.im + b.im);
export const sub = (a: Complex, b: Complex): Complex => of(a.re - b.re, a.im - b.im);
export const mul = (a: Complex, b: Complex): Complex => of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);

const timesI = (z: Complex): Complex => of(-z.im, z.re);
const overI = (z: Complex): Complex => of(z.im, -z.re);

/** The divisor is scaled first, so that its square does not overflow. */
export function div(a: Complex, b: Complex): Complex {
  const largest = Math.max(Math.abs(b.re), Math.abs(b.im));
  const unit = of(b.re / largest, b.im / largest);
  const [product, norm] = [mul(a, conj(unit)), unit.re * unit.re + unit.im * unit.im];
  return of(product.re / norm / largest, product.im / norm / largest);
}

export const reciprocal = (z: Complex): Complex => div(ONE, z);
export const sign = (z: Complex): Complex => (isZero(z) ? ZERO : of(z.re / abs(z), z.im / abs(z)));
export const log = (z: Complex): Complex => of(Math.log(abs(z)), angle(z));

export function exp({ re, im }: Complex): Complex {
  if (re === -Infinity && !Number.isFinite(im)) return ZERO;
  const size = Math.exp(re);
  return of(size * Math.cos(im), im === 0 ? im : size * Math.sin(im));
}

export function expm1({ re, im }: Complex): Complex {
  return of(Math.expm1(re) - 2 * Math.exp(re) * Math.sin(im / 2) ** 2, Math.exp(re) * Math.sin(im));
}

export function log1p(z: Complex): Complex {
  if (!(abs(z) < 0.5)) return log(of(1 + z.re, z.im));
  return of(Math.log1p(z.re * (2 + z.re) + z.im * z.im) / 2, Math.atan2(z.im, 1 + z.re));
}

export function sqrt(z: Complex): Complex {
  if (Math.abs(z.im) === Infinity) return of(Infinity, z.im);
  if (isZero(z)) return of(0, z.im);
  const larger = Math.sqrt(Math.abs(z.re) / 2 + abs(z) / 2);
  const smaller = z.im / (2 * larger);
  return z.re >= 0 ? of(larger, smaller) : of(Math.abs(smaller), z.im < 0 || Object.is(z.im, -0) ? -larger : larger);
}

export function pow(base: Complex, exponent: Complex): Complex {
  return exp(mul(exponent, log(base)));
}

/** A product in which an exact zero stays zero beside an overflow. */
const times = (growing: number, bounded: number): number => (bounded === 0 ? bounded : growing * bounded);

export function sinh({ re, im }: Complex): Complex {
  return of(Math.sinh(re) * Math.cos(im), times(Math.cosh(re), Math.sin(im)));
}

export function cosh({ re, im }: Complex): Complex {
  return of(Math.cosh(re) * Math.cos(im), times(Math.sinh(re), Math.sin(im)));
}

export function tanh({ re, im }: Complex): Complex {
  if (Math.abs(re) > 300) return of(Math.sign(re), 0);
  const divisor = Math.sinh(re) ** 2 + Math.cos(im) ** 2;
  return of((Math.sinh(re) * Math.cosh(re)) / divisor, (Math.sin(im) * Math.cos(im)) / divisor);
}

export const sin = (z: Complex): Complex => overI(sinh(timesI(z)));
export const cos = (z: Complex): Complex => cosh(timesI(z));
export const tan = (z: Complex): Complex => overI(tanh(timesI(z)));

// The inverse functions are written with two square roots, after Kahan, so that the sign of a zero picks the branch.

export function asin(z: Complex): Complex {
  const [below, above] = [sqrt(of(1 - z.re, -z.im)), sqrt(of(1 + z.re, z.im))];
  return of(Math.atan2(z.re, mul(below, above).re), Math.asinh(mul(conj(below), above).im));
}

export function acos(z: Complex): Complex {
  const [below, above] = [sqrt(of(1 - z.re, -z.im)), sqrt(of(1 + z.re, z.im))];
  return of(2 * Math.atan2(below.re, above.re), Math.asinh(mul(conj(above), below).im));
}

export function acosh(z: Complex): Complex {
  const [below, above] = [sqrt(of(z.re - 1, z.im)), sqrt(of(z.re + 1, z.im))];
  return of(Math.asinh(mul(conj(below), above).re), 2 * Math.atan2(below.im, above.re));
}

export function atanh(z: Complex): Complex {
  return scale(sub(log1p(z), log1p(neg(z))), 0.5);
}

export const asinh = (z: Complex): Complex => overI(asin(timesI(z)));
export const atan = (z: Complex): Complex => overI(atanh(timesI(z)));
