/** The `Event` message, which fills each file of a tfdbg v1 dump and each item of a gRPC debug stream. */
import type protobuf from "protobufjs";
import type { Int64, TensorProto } from "../../graph/messages.js";
import { buildMessage, decodeMessage, defineMessages } from "../../graph/schema.js";
import { dtypeFromProto, listedValues, shapeFromProto, tensorFromProto } from "../../graph/tensor-proto.js";
import type { DType } from "../../tensor/dtype.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";

export const eventSchema = defineMessages(`
  message SummaryMetadata {
    message PluginData { string plugin_name = 1; bytes content = 2; }
    PluginData plugin_data = 1;
  }
  message Summary {
    message Value { string tag = 1; string node_name = 7; TensorProto tensor = 8; SummaryMetadata metadata = 9; }
    repeated Value value = 1;
  }
  message LogMessage { int32 level = 1; string message = 2; }
  message Event {
    double wall_time = 1; int64 step = 2;
    oneof what { string file_version = 3; bytes graph_def = 4; Summary summary = 5; LogMessage log_message = 6; }
  }
`);

export interface SummaryValue {
  /** The node. */
  tag: string;
  /** The watch key, `node:slot:DebugOp`. */
  node_name: string;
  tensor?: TensorProto | null;
  /** The content is JSON with `device`, `outputSlot`, `numChunks` and `chunkIndex`. */
  metadata?: { plugin_data?: { plugin_name: string; content: Uint8Array } | null } | null;
}

export interface Event {
  /** In microseconds. */
  wall_time: number;
  step: Int64;
  /** Which of the fields below is set. */
  what?: "file_version" | "graph_def" | "summary" | "log_message";
  file_version?: string | null;
  graph_def?: Uint8Array | null;
  summary?: { value: SummaryValue[] } | null;
  log_message?: { level: number; message: string } | null;
}

/** The JSON in the `log_message` of a run's core metadata. */
export interface CoreMetadataJson {
  global_step: number;
  session_run_index: number;
  executor_step_index: number;
  input_names: string[];
  output_names: string[];
  target_nodes: string[];
}

/** The value of a variable that nothing has been assigned to. */
export interface Uninitialized {
  readonly kind: "uninitialized";
  readonly dtype?: DType;
  readonly shape?: Shape;
}

let cachedType: protobuf.Type | undefined;

function eventType(): protobuf.Type {
  return (cachedType ??= eventSchema("Event"));
}

export function decodeEvent(bytes: Uint8Array): Event {
  return decodeMessage(eventType(), bytes);
}

/** `fields` is in protobufjs's JSON form, and may hold messages. */
export function encodeEvent(fields: object): Uint8Array {
  return eventType().encode(buildMessage<object>(eventType(), fields)).finish();
}

const VALUE_LISTS = [
  "tensor_content",
  "string_val",
  "float_val",
  "double_val",
  "half_val",
  "int_val",
  "int64_val",
  "bool_val",
  "scomplex_val",
  "dcomplex_val",
  "uint32_val",
  "uint64_val",
  "resource_handle_val",
  "variant_val",
] as const;

/**
 * Reads a recorded tensor. In a graph, elements with no data are zeros, and a short list repeats its last value. In a
 * recording, the first were never written, and the second is damage.
 */
export function recordedTensor(proto: TensorProto): Tensor | Uninitialized {
  if (proto.dtype === 0) return { kind: "uninitialized" };
  const [dtype, shape] = [dtypeFromProto(proto.dtype), shapeFromProto(proto.tensor_shape)];
  const isEmpty = VALUE_LISTS.every((list) => proto[list].length === 0);
  if (isEmpty && (!shape || sizeOf(shape) !== 0)) return { kind: "uninitialized", dtype, shape };
  const isListed = !isEmpty && proto.tensor_content.length === 0;
  return isListed ? listedValues(dtype, proto).reshape(shape ?? []) : tensorFromProto(proto);
}

/** Throws if the event holds no tensor, or one that cannot be read. A resource comes as its handle. */
export function tensorFromEvent(event: Event): Tensor | Uninitialized {
  const proto = event.summary?.value[0]?.tensor;
  if (!proto) throw new Error("The event holds no tensor");
  return recordedTensor(proto);
}
