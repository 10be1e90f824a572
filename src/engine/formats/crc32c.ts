const POLYNOMIAL = 0x82f63b78;
const MASK_DELTA = 0xa282ead8;

// Row k says what a byte adds to the checksum when k more bytes follow it, so that eight bytes take one step.
const TABLE = new Int32Array(8 * 256);
for (let byte = 0; byte < 256; byte++) {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ POLYNOMIAL : crc >>> 1;
  TABLE[byte] = crc;
}
for (let at = 256; at < TABLE.length; at++) TABLE[at] = (TABLE[at - 256] >>> 8) ^ TABLE[TABLE[at - 256] & 255];

/** The CRC-32C of the bytes. `previous` is that of the bytes before them, for data that comes in pieces. */
export function crc32c(bytes: Uint8Array, previous = 0): number {
  return crc32cOfRange(new DataView(bytes.buffer, bytes.byteOffset, bytes.length), 0, bytes.length, previous);
}

/** The same, for many small pieces of one buffer. */
export function crc32cOfRange(view: DataView, start: number, end: number, previous = 0): number {
  const table = TABLE;
  let crc = ~previous;
  let at = start;
  for (const last = end - 8; at <= last; at += 8) {
    const low = view.getInt32(at, true) ^ crc;
    const high = view.getInt32(at + 4, true);
    crc =
      table[0x700 + (low & 255)] ^
      table[0x600 + ((low >>> 8) & 255)] ^
      table[0x500 + ((low >>> 16) & 255)] ^
      table[0x400 + (low >>> 24)] ^
      table[0x300 + (high & 255)] ^
      table[0x200 + ((high >>> 8) & 255)] ^
      table[0x100 + ((high >>> 16) & 255)] ^
      table[high >>> 24];
  }
  for (; at < end; at++) crc = (crc >>> 8) ^ table[(crc ^ view.getUint8(at)) & 255];
  return ~crc >>> 0;
}

/** A checksum as TensorFlow's files hold it. */
export function maskCrc(crc: number): number {
  return (((crc >>> 15) | (crc << 17)) + MASK_DELTA) >>> 0;
}
