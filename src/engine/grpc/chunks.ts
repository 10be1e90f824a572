/** Graphs and tensors cross a debug stream in chunks, which fit gRPC's default message limit. */
import { UserError } from "../errors.js";
import type { Event } from "../formats/dump/event.js";
import type { TensorProto } from "../graph/messages.js";
import { textOf } from "../tensor/text.js";
import { hashOf } from "../watches/debug-nodes.js";
import { type Datum, DEVICE, tensorEvent, tensorFields, type WatchKey, watchKeyName } from "../watches/sink.js";
import { formatBytes } from "../wording.js";

export const CHUNK_BYTES = 4_096_000;
/** A string's tag and length. */
const STRING_OVERHEAD = 6;
/** The largest graph or tensor that is put together again. Protocol buffers end here. */
const MAX_JOINED_BYTES = 2 ** 31;

function slices(bytes: Uint8Array): Uint8Array[] {
  const count = Math.max(1, Math.ceil(bytes.length / CHUNK_BYTES));
  return Array.from({ length: count }, (_, index) => bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES));
}

export function graphChunks(graphDef: Uint8Array, timestamp: number): object[] {
  const name = `${hashOf(graphDef)},${DEVICE},${timestamp}`;
  return slices(graphDef).map((slice, index, { length }) => ({
    wall_time: timestamp,
    graph_def: Buffer.concat([Buffer.from(`${name}|${index}|${length}|`), slice]),
  }));
}

export function tensorChunks(datum: Datum): object[] {
  const fields = tensorFields(datum.value);
  const { dtype, tensor_shape, tensor_content, string_val } = fields;
  const parts = string_val?.length
    ? groupStrings(string_val, datum).map((strings) => ({ dtype, tensor_shape, string_val: strings }))
    : tensor_content?.length
      ? slices(tensor_content).map((slice) => ({ dtype, tensor_shape, tensor_content: slice }))
      : [fields];
  return parts.map((part, index) => tensorEvent(datum, part, index, parts.length));
}

function groupStrings(strings: readonly Uint8Array[], key: WatchKey): Uint8Array[][] {
  const groups: Uint8Array[][] = [];
  let room = 0;
  for (const string of strings) {
    if (string.length > CHUNK_BYTES) {
      throw new UserError(
        `${watchKeyName(key)} holds a string of ${formatBytes(string.length)}, and a gRPC message takes ${formatBytes(CHUNK_BYTES)}. Dump it to a file instead.`,
      );
    }
    if (string.length + STRING_OVERHEAD > room) {
      groups.push([]);
      room = CHUNK_BYTES;
    }
    groups[groups.length - 1].push(string);
    room -= string.length + STRING_OVERHEAD;
  }
  return groups;
}

export interface ReceivedGraph {
  readonly device: string;
  readonly graphDef: Uint8Array;
}

export interface ReceivedTensor extends WatchKey {
  readonly device: string;
  readonly timestamp: number;
  readonly proto: TensorProto;
}

/** Puts one stream's chunks together. Those of different tensors may alternate. Throws on one that is malformed. */
export class ChunkJoiner {
  private readonly unfinished = new Map<string, { parts: Map<number, unknown>; bytes: number }>();

  get isWaiting(): boolean {
    return this.unfinished.size > 0;
  }

  /** `undefined` until the last chunk has come. */
  addGraph(chunk: Uint8Array): ReceivedGraph | undefined {
    const [head, name, device, index, count] =
      /^(\d+,([^|]*),\d+)\|(\d+)\|(\d+)\|/.exec(textOf(chunk.subarray(0, 1024))) ?? [];
    if (head === undefined) throw new Error("a graph's chunk has no header");
    const body = chunk.subarray(Buffer.byteLength(head));
    const parts = this.add(name, Number(index), Number(count), body, body.length);
    return parts && { device, graphDef: Buffer.concat(parts) };
  }

  addTensor({ summary, wall_time: timestamp }: Event): ReceivedTensor | undefined {
    const { node_name = "", tensor, metadata } = summary?.value[0] ?? {};
    const [, node, slot, debugOp] = /^(.+):(-?\d+):(\w+)$/s.exec(node_name) ?? [];
    if (!tensor || node === undefined) throw new Error("a summary holds no watched tensor");
    const content = metadata?.plugin_data?.content;
    const { device = DEVICE, numChunks = 1, chunkIndex = 0 } = content?.length ? JSON.parse(textOf(content)) : {};
    const bytes = tensor.string_val.reduce((sum, { length }) => sum + length, tensor.tensor_content.length);
    const parts = this.add(`${device} ${node_name} ${timestamp}`, chunkIndex, numChunks || 1, tensor, bytes);
    if (!parts) return undefined;
    if (parts.length > 1) {
      if (tensor.string_val.length > 0) tensor.string_val = parts.flatMap((part) => part.string_val);
      else tensor.tensor_content = Buffer.concat(parts.map((part) => part.tensor_content));
    }
    return { node, slot: Number(slot), debugOp, device: String(device), timestamp, proto: tensor };
  }

  private add<Part>(name: string, index: number, count: number, part: Part, bytes: number): Part[] | undefined {
    if (!(Number.isInteger(index) && index >= 0 && index < count))
      throw new Error(`there is no chunk ${index} of ${count}`);
    if (count === 1) return [part];
    const whole = this.unfinished.get(name) ?? { parts: new Map(), bytes: 0 };
    whole.parts.set(index, part);
    whole.bytes += bytes;
    if (whole.bytes > MAX_JOINED_BYTES) throw new Error(`${name} is larger than ${formatBytes(MAX_JOINED_BYTES)}`);
    this.unfinished.set(name, whole);
    if (whole.parts.size < count) return undefined;
    this.unfinished.delete(name);
    return [...whole.parts].sort(([a], [b]) => a - b).map(([, each]) => each as Part);
  }
}
