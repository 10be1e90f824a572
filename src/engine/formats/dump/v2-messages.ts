/** The `DebugEvent` message, which fills every record of a Debugger V2 dump. */
import type protobuf from "protobufjs";
import type { Int64, TensorProto } from "../../graph/messages.js";
import { decodeMessage, defineMessages } from "../../graph/schema.js";
import type { RecordReader } from "./records.js";

// A code location is a kilobyte of ids that is seldom looked at, so it stays bytes until then.
const debugEventSchema = defineMessages(`
  message DebugMetadata { string tensorflow_version = 1; string file_version = 2; string tfdbg_run_id = 3; }
  message SourceFile { string file_path = 1; string host_name = 2; repeated bytes lines = 3; }
  message StackFrameWithId {
    message FileLineCol { int32 file_index = 1; int32 line = 2; string func = 4; }
    string id = 1; FileLineCol file_line_col = 2;
  }
  message CodeLocation { string host_name = 1; repeated string stack_frame_ids = 2; }
  message GraphOpCreation {
    string op_type = 1; string op_name = 2; string graph_name = 3; string graph_id = 4;
    repeated string input_names = 6; int32 num_outputs = 7; bytes code_location = 8;
  }
  message DebuggedGraph { string graph_id = 1; string graph_name = 2; string outer_context_id = 6; }
  message Execution {
    string op_type = 1; int32 num_outputs = 2; string graph_id = 3; repeated int64 input_tensor_ids = 4;
    repeated int64 output_tensor_ids = 5; int32 tensor_debug_mode = 6; repeated TensorProto tensor_protos = 7;
    bytes code_location = 8;
  }
  message GraphExecutionTrace {
    string tfdbg_context_id = 1; string op_name = 2; int32 output_slot = 3; int32 tensor_debug_mode = 4;
    TensorProto tensor_proto = 5; string device_name = 6;
  }
  message DebugEvent {
    double wall_time = 1; DebugMetadata debug_metadata = 3; SourceFile source_file = 4;
    StackFrameWithId stack_frame_with_id = 6; GraphOpCreation graph_op_creation = 7; DebuggedGraph debugged_graph = 8;
    Execution execution = 9; GraphExecutionTrace graph_execution_trace = 10;
  }
`);

export interface DebugEventMessage {
  /** In seconds. */
  wall_time: number;
  debug_metadata?: { tensorflow_version: string; file_version: string; tfdbg_run_id: string } | null;
  source_file?: { file_path: string; host_name: string; lines: Uint8Array[] } | null;
  stack_frame_with_id?: {
    id: string;
    file_line_col?: { file_index: number; line: number; func: string } | null;
  } | null;
  graph_op_creation?: {
    op_type: string;
    op_name: string;
    graph_name: string;
    graph_id: string;
    input_names: string[];
    num_outputs: number;
    code_location: Uint8Array;
  } | null;
  debugged_graph?: { graph_id: string; graph_name: string; outer_context_id: string } | null;
  execution?: {
    op_type: string;
    num_outputs: number;
    graph_id: string;
    input_tensor_ids: Int64[];
    output_tensor_ids: Int64[];
    tensor_debug_mode: number;
    tensor_protos: TensorProto[];
    code_location: Uint8Array;
  } | null;
  graph_execution_trace?: {
    tfdbg_context_id: string;
    op_name: string;
    output_slot: number;
    tensor_debug_mode: number;
    tensor_proto?: TensorProto | null;
    device_name: string;
  } | null;
}

const WALL_TIME_TAG = 0x09;

let debugEventType: protobuf.Type | undefined;

/** Its byte fields are views of the record. */
export function decodeDebugEvent({ data }: { readonly data: Uint8Array }): DebugEventMessage {
  return decodeMessage((debugEventType ??= debugEventSchema("DebugEvent")), data);
}

/** An event's `wall_time`, if that is its first field, as TensorFlow writes it. */
export function timeOf({ view, start, end }: RecordReader): number | undefined {
  return end - start > 8 && view.getUint8(start) === WALL_TIME_TAG ? view.getFloat64(start + 1, true) : undefined;
}

/** From the reader's position to the end of what has been written. */
export function* eventsIn(reader: RecordReader): Generator<DebugEventMessage> {
  for (let event; (event = reader.read(decodeDebugEvent));) yield event;
}

/** Outermost first. */
export function frameIdsIn(codeLocation: Uint8Array): string[] {
  return decodeMessage<{ stack_frame_ids: string[] }>(debugEventSchema("CodeLocation"), codeLocation).stack_frame_ids;
}
