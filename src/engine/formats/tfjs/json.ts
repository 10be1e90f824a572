import protobuf from "protobufjs";
import { messageOf, UserError } from "../../errors.js";
import { buildMessage } from "../../graph/schema.js";
import { printable } from "../../wording.js";

export type JsonObject = Record<string, unknown>;

/** As for binary messages. */
const MAX_DEPTH = 100;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function parseJson(text: string, file: string): JsonObject {
  try {
    return JSON.parse(text) as JsonObject;
  } catch (error) {
    const [cause, position] = messageOf(error).split(/ (?:in JSON )?at position /);
    const lines = position === undefined ? undefined : text.slice(0, parseInt(position)).split("\n");
    const place = lines ? `:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}` : "";
    throw new UserError(`${file}${place}: this is not valid JSON, or is cut short. ${printable(cause)}.`);
  }
}

/** Not through protobufjs's ProtoJSON reader, which rejects the lists of numbers that early converters wrote for bytes. */
export function messageFromJson<Message>(type: protobuf.Type, json: unknown, file: string): Message {
  try {
    return buildMessage(type, withProtoNames(type, json, 0));
  } catch (error) {
    throw new UserError(`The graph in ${file} is malformed: ${printable(messageOf(error))}. Convert the model again.`);
  }
}

function withProtoNames(type: protobuf.Type, json: unknown, depth: number): JsonObject {
  if (!isObject(json)) throw new Error(`a ${type.name} must be an object`);
  if (depth > MAX_DEPTH) throw new Error(`it nests more than ${MAX_DEPTH} levels deep`);
  const fields: JsonObject = {};
  for (const [key, value] of Object.entries(json)) {
    const name = key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    if (value === null || !Object.hasOwn(type.fields, name)) continue;
    const { type: fieldType, resolvedType, map, repeated } = type.fields[name];
    const convert = (item: unknown): unknown => {
      if (resolvedType instanceof protobuf.Type) return withProtoNames(resolvedType, item, depth + 1);
      if (fieldType !== "bytes" || typeof item === "string") return item;
      if (Array.isArray(item)) return Buffer.from(item);
      throw new Error(`"${key}" must be base64 text`);
    };
    if (map && isObject(value)) {
      fields[name] = Object.fromEntries(Object.entries(value).map(([entry, item]) => [entry, convert(item)]));
    } else {
      fields[name] = repeated && Array.isArray(value) ? value.map(convert) : convert(value);
    }
  }
  return fields;
}
