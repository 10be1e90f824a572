import FFT from "fft.js";

/** Replaces a line of complex numbers, stored as pairs, with its discrete Fourier transform. */
export type LineTransform = (line: Float64Array) => void;

export function nextPowerOfTwo(least: number): number {
  return least <= 1 ? 1 : 2 ** (32 - Math.clz32(least - 1));
}

function powerOfTwoTransform(length: number): LineTransform {
  const [plan, input] = [new FFT(length), new Float64Array(2 * length)];
  return (line) => {
    input.set(line);
    plan.transform(line, input);
  };
}

export function conjugate(line: Float64Array): void {
  for (let i = 1; i < line.length; i += 2) line[i] = -line[i];
}

/** Multiplies as many elements as `factors` has. */
function multiply(line: Float64Array, factors: Float64Array): void {
  for (let i = 0; i < factors.length; i += 2) {
    const real = line[i] * factors[i] - line[i + 1] * factors[i + 1];
    line[i + 1] = line[i] * factors[i + 1] + line[i + 1] * factors[i];
    line[i] = real;
  }
}

/** Bluestein's algorithm: a transform of any length is a convolution with a chirp, which may be padded. */
function chirpTransform(length: number): LineTransform {
  const padded = nextPowerOfTwo(2 * length - 1);
  const transform = powerOfTwoTransform(padded);
  const [chirp, filter, work] = [length, padded, padded].map((size) => new Float64Array(2 * size));
  for (let i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
    const [angle, mirror] = [(Math.PI * square) / length, (padded - i) % padded];
    chirp[2 * i] = Math.cos(angle);
    chirp[2 * i + 1] = -Math.sin(angle);
    filter[2 * i] = filter[2 * mirror] = Math.cos(angle) / padded;
    filter[2 * i + 1] = filter[2 * mirror + 1] = Math.sin(angle) / padded;
  }
  transform(filter);
  return (line) => {
    work.fill(0, line.length).set(line);
    multiply(work, chirp);
    transform(work);
    multiply(work, filter);
    conjugate(work);
    transform(work);
    line.set(work.subarray(0, line.length));
    conjugate(line);
    multiply(line, chirp);
  };
}

/** Up to here the definition is quicker than a convolution. */
const LONGEST_DIRECT = 16;

function directTransform(length: number): LineTransform {
  const angles = Float64Array.from({ length }, (_, i) => (-2 * Math.PI * i) / length);
  const [cosines, sines, input] = [angles.map(Math.cos), angles.map(Math.sin), new Float64Array(2 * length)];
  return (line) => {
    input.set(line);
    for (let k = 0; k < length; k++) {
      let [real, imaginary] = input;
      for (let i = 1; i < length; i++) {
        const turn = (i * k) % length;
        real += turn === 0 ? input[2 * i] : input[2 * i] * cosines[turn] - input[2 * i + 1] * sines[turn];
        imaginary += turn === 0 ? input[2 * i + 1] : input[2 * i] * sines[turn] + input[2 * i + 1] * cosines[turn];
      }
      line[2 * k] = real;
      line[2 * k + 1] = imaginary;
    }
  };
}

export function lineTransform(length: number): LineTransform {
  if (length > 1 && length === nextPowerOfTwo(length)) return powerOfTwoTransform(length);
  return length <= LONGEST_DIRECT ? directTransform(length) : chirpTransform(length);
}
