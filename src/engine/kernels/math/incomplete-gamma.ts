/**
 * The regularized incomplete gamma function, with its derivative by `a`, which libraries lack. Each tail is
 * `x^a e^-x / Γ(a)` times a sum, and the sum is differentiated term by term.
 */

const MAX_TERMS = 2000;

export interface GammaTail {
  /** Whether it is the integral from `x` up, rather than from 0 to `x`. */
  readonly isUpper: boolean;
  readonly sum: number;
  /** The sum's derivative by `a`. The lower tail's leaves out its common factor 1/a, which belongs with Γ(a). */
  readonly slope: number;
}

/** The series 1/a + x/(a(a+1)) + … */
function lowerTail(a: number, x: number): GammaTail {
  let [term, logSlope] = [1 / a, 0];
  let [sum, slope] = [term, 0];
  for (let n = 1; n < MAX_TERMS && term > sum * Number.EPSILON; n++) {
    term *= x / (a + n);
    logSlope -= 1 / (a + n);
    sum += term;
    slope += term * logSlope;
  }
  return { isUpper: false, sum, slope };
}

/** Legendre's continued fraction, by Lentz's method: a product of ratios `up / down` that tend to 1. */
function upperTail(a: number, x: number): GammaTail {
  let [down, downSlope] = [x + 1 - a, -1];
  let [up, upSlope] = [Infinity, 0];
  let [sum, logSlope] = [1 / down, 1 / down];
  for (let n = 1; n < MAX_TERMS; n++) {
    const [numerator, denominator] = [n * (a - n), x + 1 - a + 2 * n];
    downSlope = (n - (numerator * downSlope) / down) / down - 1;
    down = denominator + numerator / down;
    upSlope = (n - (numerator * upSlope) / up) / up - 1;
    up = denominator + numerator / up;
    const change = upSlope / up - downSlope / down;
    sum *= up / down;
    logSlope += change;
    if (Math.abs(up / down - 1) + Math.abs(change) <= Number.EPSILON) break;
  }
  return { isUpper: true, sum, slope: sum * logSlope };
}

/** The tail that converges quickly, for positive `a` and `x`. */
export function gammaTail(a: number, x: number): GammaTail {
  return x > 1 && x > a ? upperTail(a, x) : lowerTail(a, x);
}
