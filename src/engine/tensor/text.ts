/** Conversions between text, bytes, and the byte strings that string tensors hold. */

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function byteStringOf(source: Uint8Array | string): string {
  return (typeof source === "string" ? Buffer.from(source, "utf8") : asBuffer(source)).toString("latin1");
}

export function bytesOf(byteString: string): Uint8Array {
  return Buffer.from(byteString, "latin1");
}

export function textOf(source: Uint8Array | string): string {
  return (typeof source === "string" ? Buffer.from(source, "latin1") : asBuffer(source)).toString("utf8");
}
