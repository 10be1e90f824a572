/** C's `printf` conversions. JavaScript's own round exact ties up, and give up on long or large numbers. */

export interface Conversion {
  readonly style: "f" | "e" | "g";
  readonly precision: number;
  /** `#`: keeps the point and the trailing zeros. */
  readonly isAlternate?: boolean;
}

/** No double has more decimals than this. */
const MOST_DECIMALS = 1074;

/** The digits of `magnitude * 10^power`, rounded to a whole number with ties to even. */
function scaledDigits(magnitude: number, power: number): string {
  if (power > MOST_DECIMALS) return scaledDigits(magnitude, MOST_DECIMALS) + "0".repeat(power - MOST_DECIMALS);
  let doublings = 0n;
  for (; !Number.isInteger(magnitude); magnitude *= 2) doublings++;
  const numerator = BigInt(magnitude) * 10n ** BigInt(Math.max(power, 0));
  const denominator = (10n ** BigInt(Math.max(-power, 0))) << doublings;
  const [quotient, twiceRest] = [numerator / denominator, 2n * (numerator % denominator)];
  return String(quotient + BigInt(twiceRest + (quotient % 2n) > denominator));
}

function withPoint(digits: string, decimals: number): string {
  const padded = digits.padStart(decimals + 1, "0");
  return `${padded.slice(0, padded.length - decimals)}.${padded.slice(padded.length - decimals)}`;
}

/** The decimal exponent of a number once it is rounded to this many digits after its first. */
function exponentOf(magnitude: number, decimals: number): number {
  const exponent = Number(magnitude.toExponential(100).split("e")[1]);
  return magnitude > 0 && scaledDigits(magnitude, decimals - exponent).length > decimals + 1 ? exponent + 1 : exponent;
}

export function formatFloat(value: number, { style, precision, isAlternate }: Conversion): string {
  const [sign, magnitude] = [value < 0 || Object.is(value, -0) ? "-" : "", Math.abs(value)];
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : `${sign}inf`;
  const digitsAfterFirst = style === "g" ? Math.max(precision - 1, 0) : precision;
  const exponent = style === "f" ? 0 : exponentOf(magnitude, digitsAfterFirst);
  const isScientific = style === "e" || exponent < -4 || (style === "g" && exponent > digitsAfterFirst);
  const power = digitsAfterFirst - exponent;
  let mantissa = withPoint(scaledDigits(magnitude, power), isScientific ? digitsAfterFirst : power);
  if (!isAlternate) mantissa = mantissa.replace(style === "g" ? /\.?0*$/ : /\.$/, "");
  const suffix = isScientific ? `e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}` : "";
  return sign + mantissa + suffix;
}

/** Applies a field width and one of the flags `-`, `0`, `+` and space to a formatted number. */
export function padNumber(text: string, flag: string, width: number): string {
  if (flag === "-") return text.padEnd(width);
  const sign = text.startsWith("-") ? "-" : flag === "+" || flag === " " ? flag : "";
  const digits = text.replace(/^-/, "");
  if (flag === "0" && /^\d/.test(digits)) return sign + digits.padStart(width - sign.length, "0");
  return (sign + digits).padStart(width);
}
