import protobuf from "protobufjs";
import { MAX_FOLDED_ELEMENTS } from "../../graph/inference/rule.js";
import { bigintOf, type GraphDef, type Int64, type NodeDef, type TensorProto } from "../../graph/messages.js";
import { graphSchema } from "../../graph/schema.js";
import { shapeFromProto, tensorFromProto } from "../../graph/tensor-proto.js";
import { dtypeOfCode, DTYPES } from "../../tensor/dtype.js";
import { sizeOf } from "../../tensor/shape.js";
import { plural } from "../../support/wording.js";
import type { LineSpan } from "../model.js";
import { type FieldRule, type MessageRule, ruleOf } from "./fields.js";
import { writeBytes, writeFloat, writeString } from "./literals.js";

const MAX_PRINTED_BYTES = 1024;
const LINE_WIDTH = 120;

/** The fields that hold packed content readably. */
const LISTED_AS: Readonly<Record<string, string>> = {
  float32: "float_val",
  float64: "double_val",
  int32: "int_val",
  int64: "int64_val",
  bool: "bool_val",
};

/** Messages that are never folded onto one line, so that a breakpoint has a line to itself. */
const UNFOLDED = new Set(["NodeDef", "FunctionDef", "FunctionDefLibrary", "GraphDef"]);

type Fields = Readonly<Record<string, unknown>>;

interface Block {
  readonly name: string;
  readonly items: readonly Item[];
  /** Of its one-line form. Infinite if it has none. */
  readonly width: number;
  readonly node?: NodeDef;
}

type Item = string | Block;

/** The source shown for a binary graph: valid text, without the data of large tensors. */
export function printGraph(def: GraphDef): { text: string; lines: Map<NodeDef, LineSpan> } {
  const printer = new Printer(true);
  return { text: printer.print(def, graphSchema("GraphDef")), lines: printer.spans };
}

export function printTextMessage(message: object, type: protobuf.Type): string {
  return new Printer(false).print(message, type);
}

class Printer {
  readonly spans = new Map<NodeDef, LineSpan>();
  private readonly lines: string[] = [];

  constructor(private readonly abridges: boolean) {}

  print(message: object, type: protobuf.Type): string {
    this.visitFields(message as Fields, ruleOf(type), (item) => this.layOut(item, ""));
    return [...this.lines, ""].join("\n");
  }

  private layOut(item: Item, indent: string): void {
    const { lines } = this;
    if (typeof item === "string" || indent.length + item.width <= LINE_WIDTH) {
      return void lines.push(indent + oneLine(item));
    }
    const first = lines.push(`${indent}${item.name} {`);
    for (const inner of item.items) this.layOut(inner, `${indent}  `);
    const last = lines.push(`${indent}}`);
    if (item.node) this.spans.set(item.node, { first, last });
  }

  private block(name: string, message: Fields, rule: MessageRule): Block {
    const items: Item[] = [];
    const isAbridged = this.abridges && rule.name === "TensorProto";
    const { shown, comment } = isAbridged ? abridge(message as unknown as TensorProto) : { shown: message };
    this.visitFields(shown as Fields, rule, (item) => items.push(item));
    if (comment) items.push(`# ${comment}`);
    let width = comment || UNFOLDED.has(rule.name) ? Infinity : name.length + 4;
    for (const item of items) width += 1 + (typeof item === "string" ? item.length : item.width);
    return { name, items, width, node: rule.name === "NodeDef" ? (message as unknown as NodeDef) : undefined };
  }

  private visitFields(message: Fields, rule: MessageRule, emit: (item: Item) => void): void {
    for (const field of rule.fields.values()) {
      const { name, message: inner } = field;
      const value = message[name];
      if (value == null || !Object.hasOwn(message, name)) continue;
      if (!field.isRepeated) {
        if (inner) emit(this.block(name, value as Fields, inner));
        else if (value !== "" || field.keepsZero || name === "name") emit(`${name}: ${writeScalar(value, field)}`);
      } else if (inner) {
        const elements = inner.type ? (value as Fields[]) : mapEntries(value as Fields, inner);
        for (const element of elements) emit(this.block(name, element, inner));
      } else {
        const written = Array.from(value as ArrayLike<unknown>, (element) => writeScalar(element, field));
        const perLine = field.scalar === "string" || field.scalar === "bytes" ? 1 : 8;
        for (let start = 0; start < written.length; start += perLine) {
          const row = written.slice(start, start + perLine);
          emit(row.length === 1 ? `${name}: ${row[0]}` : `${name}: [${row.join(", ")}]`);
        }
      }
    }
  }
}

function oneLine(item: Item): string {
  if (typeof item === "string") return item;
  return item.items.length === 0 ? `${item.name} {}` : `${item.name} { ${item.items.map(oneLine).join(" ")} }`;
}

/** Sorted, since the binary form has them in any order. */
function mapEntries(map: Fields, rule: MessageRule): Fields[] {
  const keyType = rule.fields.get("key")?.scalar ?? "";
  const keyOf = (key: string): unknown =>
    keyType.endsWith("64") ? protobuf.util.longFromHash(key, /^[uf]/.test(keyType)) : key;
  return Object.keys(map)
    .sort()
    .map((key) => ({ key: keyOf(key), value: map[key] }));
}

function writeScalar(value: unknown, { scalar, values }: FieldRule): string {
  if (values) return Object.keys(values).find((name) => values[name] === value) ?? String(value);
  if (scalar === "string") return writeString(value as string);
  if (scalar === "bytes") return writeBytes(value as Uint8Array);
  if (scalar === "float" || scalar === "double") return writeFloat(value as number, scalar === "float");
  return String(typeof value === "object" ? bigintOf(value as Int64) : value);
}

function abridge(tensor: TensorProto): { shown: object; comment?: string } {
  const header = { dtype: tensor.dtype, tensor_shape: tensor.tensor_shape };
  const shape = shapeFromProto(tensor.tensor_shape) ?? [];
  const size = sizeOf(shape);
  const content = tensor.tensor_content;
  const listed = Object.values(tensor).reduce((count, field) => count + (Array.isArray(field) ? field.length : 0), 0);
  const bytes = tensor.string_val.reduce((count, string) => count + string.length, content.length);
  const isLarge = size > MAX_FOLDED_ELEMENTS && (content.length > 0 || listed > MAX_FOLDED_ELEMENTS);
  if (isLarge || bytes > MAX_PRINTED_BYTES) return { shown: header, comment: `${plural(size, "value")} left out` };
  const dtype = dtypeOfCode(tensor.dtype);
  const isWhole = dtype && size > 0 && shape.every((n) => n > 0) && content.length === size * DTYPES[dtype].width;
  if (!isWhole || !LISTED_AS[dtype]) return { shown: tensor };
  const elements = Array.from<unknown>(tensorFromProto(tensor).data);
  return { shown: { ...header, [LISTED_AS[dtype]]: dtype === "bool" ? elements.map(Boolean) : elements } };
}
