/** Tells binary messages apart by their first fields, which works on a file that is cut short too. */
import protobuf from "protobufjs";
import { byteStringOf } from "../tensor/text.js";

const LENGTH_DELIMITED = 2;
/** The fields that are looked for come first, or nearly so. */
const FIELDS_TO_TRY = 32;

/** What there is of the first message or string that has this field number. */
function fieldIn(message: Uint8Array | undefined, field: number): Uint8Array | undefined {
  if (!message) return undefined;
  const reader = protobuf.Reader.create(message);
  try {
    for (let tried = 0; tried < FIELDS_TO_TRY && reader.pos < reader.len; tried++) {
      const tag = reader.uint32();
      if (tag === ((field << 3) | LENGTH_DELIMITED)) {
        const length = reader.uint32();
        return message.subarray(reader.pos, reader.pos + length);
      }
      reader.skipType(tag & 7);
    }
  } catch {
    // Not a message, so it has no such field.
  }
  return undefined;
}

function isName(bytes: Uint8Array | undefined): boolean {
  return bytes !== undefined && bytes.length < 1024 && /^[\x20-\x7e]+$/.test(byteStringOf(bytes));
}

/** Whether its first node has an op. In a MetaGraph, that place holds a list of ops. */
function isGraph(message: Uint8Array | undefined): boolean {
  return isName(fieldIn(fieldIn(message, 1), 2));
}

export function binaryFormatOf(bytes: Uint8Array): "GraphDef" | "MetaGraph" | "SavedModel" | undefined {
  if (isGraph(bytes)) return "GraphDef";
  if (isGraph(fieldIn(bytes, 2))) return "MetaGraph";
  return isGraph(fieldIn(fieldIn(bytes, 2), 2)) ? "SavedModel" : undefined;
}

/** An IR version, and then a graph whose first node has an `op_type`. */
export function isOnnx(bytes: Uint8Array): boolean {
  return bytes[0] === 0x08 && isName(fieldIn(fieldIn(fieldIn(bytes, 7), 1), 4));
}
