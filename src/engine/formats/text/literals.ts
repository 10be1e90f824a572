/** The text format's scalars, both ways. A reader returns `undefined` for text that is not of its kind. */

const ESCAPES: Readonly<Record<string, number>> = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };
const [BACKSLASH, HASH, DOUBLE_QUOTE, SINGLE_QUOTE, ZERO] = [0x5c, 0x23, 0x22, 0x27, 0x30];
const CODE_ESCAPE =
  /^(?:[xX]([\da-fA-F]{1,2})|u([dD][89abAB][\da-fA-F]{2})\\u([dD][c-fC-F][\da-fA-F]{2})|u([\da-fA-F]{4})|U(000[\da-fA-F]{5}|0010[\da-fA-F]{4}))/;

/** Reads one or more adjacent quoted strings. */
export function readBytes(literal: string): Buffer | undefined {
  // An escape is never shorter than its bytes, so they can overwrite it.
  const bytes = Buffer.from(literal, "utf8");
  let length = 0;
  let quote = 0;
  for (let at = 0; at < bytes.length;) {
    const byte = bytes[at++];
    if (quote === 0) {
      if (byte === DOUBLE_QUOTE || byte === SINGLE_QUOTE) quote = byte;
      else if (byte === HASH) while (at < bytes.length && bytes[at] !== 10 && bytes[at] !== 13) at++;
    } else if (byte === quote) quote = 0;
    else if (byte !== BACKSLASH) bytes[length++] = byte;
    else if (isOctal(bytes[at])) {
      let value = 0;
      for (const end = at + 3; at < end && isOctal(bytes[at]);) value = value * 8 + bytes[at++] - ZERO;
      bytes[length++] = value;
    } else {
      const letter = String.fromCharCode(bytes[at]);
      if ("abtnvfr\\'\"?".includes(letter)) {
        bytes[length++] = ESCAPES[letter] ?? bytes[at];
        at++;
        continue;
      }
      const match = CODE_ESCAPE.exec(bytes.toString("latin1", at, at + 11));
      if (!match) return undefined;
      at += match[0].length;
      const codes = match.slice(1).flatMap((digits?: string) => (digits ? [parseInt(digits, 16)] : []));
      if (match[1]) bytes[length++] = codes[0];
      else length += bytes.write(String.fromCodePoint(...codes), length, "utf8");
    }
  }
  return length < 64 ? bytes.subarray(0, length) : Buffer.from(bytes.subarray(0, length));
}

function isOctal(byte: number): boolean {
  return byte >= ZERO && byte < ZERO + 8;
}

export function readString(literal: string): string | undefined {
  const isPlain = literal.indexOf(literal[0], 1) === literal.length - 1 && !literal.includes("\\");
  return isPlain ? literal.slice(1, -1) : readBytes(literal)?.toString("utf8");
}

/** Spaces and comments may follow a minus sign. */
function unsigned(word: string): string {
  return word[0] === "-" ? word.slice(1).replace(/#.*|\s+/g, "") : word;
}

/** A number where that is exact. */
export function readInteger(word: string): number | bigint | undefined {
  if (/^(?:-?[1-9]\d{0,14}|0)$/.test(word)) return Number(word);
  const digits = unsigned(word);
  if (!/^(?:[1-9]\d{0,30}|0[0-7]{0,30}|0x[\da-f]{1,30})$/i.test(digits)) return undefined;
  const magnitude = BigInt(/^0\d/.test(digits) ? `0o${digits}` : digits);
  return word[0] === "-" ? -magnitude : magnitude;
}

export function readFloat(word: string): number | undefined {
  const digits = unsigned(word);
  let magnitude: number;
  if (/^(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?f?$/i.test(digits)) magnitude = parseFloat(digits);
  else if (/^inf(?:inity)?f?$/i.test(digits)) magnitude = Infinity;
  else if (/^nanf?$/i.test(digits)) magnitude = NaN;
  else return undefined;
  return word[0] === "-" ? -magnitude : magnitude;
}

export function readBool(word: string): boolean | undefined {
  if (/^(?:[Tt]rue|t|1)$/.test(word)) return true;
  return /^(?:[Ff]alse|f|0)$/.test(word) ? false : undefined;
}

/** With the fewest digits that read back as the same number. */
export function writeFloat(value: number, isSingle: boolean): string {
  if (Number.isNaN(value)) return "nan";
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  if (Object.is(value, -0)) return "-0.0";
  for (let digits = 6; isSingle && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === Math.fround(value)) return String(short);
  }
  return String(value);
}

const WRITTEN_BYTES = Array.from({ length: 256 }, (_, byte) => {
  if (byte === 10) return "\\n";
  if (byte < 32 || byte > 126) return `\\${byte.toString(8).padStart(3, "0")}`;
  return (byte === BACKSLASH || byte === DOUBLE_QUOTE ? "\\" : "") + String.fromCharCode(byte);
});

function escapeBytes(bytes: Uint8Array): string {
  const escaped = Buffer.allocUnsafe(bytes.length * 4);
  let length = 0;
  for (const byte of bytes) {
    const written = WRITTEN_BYTES[byte];
    for (let index = 0; index < written.length; index++) escaped[length++] = written.charCodeAt(index);
  }
  return escaped.toString("latin1", 0, length);
}

export function writeBytes(bytes: Uint8Array): string {
  return `"${escapeBytes(bytes)}"`;
}

/** Letters of any script stay readable. */
export function writeString(text: string): string {
  return `"${text.replace(/["\\\p{C}\p{Zl}\p{Zp}]/gu, (special) => escapeBytes(Buffer.from(special)))}"`;
}
