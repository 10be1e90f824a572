/** Four 32-bit words: a counter, or one output of the generator. The lowest word comes first. */
const WORDS = 4;
const ROUNDS = 10;
const MULTIPLIER_A = 0xd2511f53 | 0;
const MULTIPLIER_B = 0xcd9e8d57 | 0;
const KEY_STEP_A = 0x9e3779b9 | 0;
const KEY_STEP_B = 0xbb67ae85 | 0;

/** The upper half of an unsigned 32 by 32 bit product, in pieces that each fit 32 bits. */
function upperProduct(a: number, b: number): number {
  const low = (Math.imul(a >>> 16, b & 0xffff) + (Math.imul(a & 0xffff, b & 0xffff) >>> 16)) | 0;
  const middle = (Math.imul(a & 0xffff, b >>> 16) + (low & 0xffff)) | 0;
  return (Math.imul(a >>> 16, b >>> 16) + (low >>> 16) + (middle >>> 16)) | 0;
}

function wordsOf(value: bigint, count: number): Uint32Array {
  return Uint32Array.from({ length: count }, (_, index) => Number(BigInt.asUintN(32, value >> BigInt(32 * index))));
}

/** Two 64-bit halves as one 128-bit counter. */
export function counterOf(low: bigint, high: bigint): bigint {
  return BigInt.asUintN(64, low) | (BigInt.asUintN(64, high) << 64n);
}

/** The Philox 4x32-10 generator of Salmon et al. (2011), read one word at a time. */
export class Philox {
  private readonly key: Uint32Array;
  private readonly start: Uint32Array;
  private readonly counter: Uint32Array;
  private readonly block = new Uint32Array(WORDS);
  private used = WORDS;

  /** A 64-bit key and a 128-bit counter. */
  constructor(key: bigint, counter: bigint) {
    this.key = wordsOf(key, 2);
    this.start = wordsOf(counter, WORDS);
    this.counter = this.start.slice();
  }

  /** Moves to so many blocks of four words after the first. */
  seek(blocks: number): void {
    for (let word = 0, carry = blocks; word < WORDS; word++) {
      carry += this.start[word];
      this.counter[word] = carry;
      carry = Math.floor(carry / 2 ** 32);
    }
    this.used = WORDS;
  }

  next(): number {
    if (this.used === WORDS) this.refill();
    return this.block[this.used++];
  }

  next64(): bigint {
    return BigInt(this.next()) | (BigInt(this.next()) << 32n);
  }

  private refill(): void {
    const { counter, block } = this;
    let a = counter[0] | 0;
    let b = counter[1] | 0;
    let c = counter[2] | 0;
    let d = counter[3] | 0;
    let keyA = this.key[0] | 0;
    let keyB = this.key[1] | 0;
    for (let round = 0; round < ROUNDS; round++) {
      const lowerA = Math.imul(MULTIPLIER_A, a);
      const lowerB = Math.imul(MULTIPLIER_B, c);
      const upperA = upperProduct(MULTIPLIER_A, a);
      a = upperProduct(MULTIPLIER_B, c) ^ b ^ keyA;
      b = lowerB;
      c = upperA ^ d ^ keyB;
      d = lowerA;
      keyA = (keyA + KEY_STEP_A) | 0;
      keyB = (keyB + KEY_STEP_B) | 0;
    }
    block[0] = a;
    block[1] = b;
    block[2] = c;
    block[3] = d;
    this.used = 0;
    let word = 0;
    while (word < WORDS && ++counter[word] === 2 ** 32) word++;
  }
}
