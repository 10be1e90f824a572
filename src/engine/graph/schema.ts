import protobuf from "protobufjs";
import { dtypeOfCode, DTYPES, REF_CODE_OFFSET } from "../tensor/dtype.js";

/** Types that TensorStep can name, but not compute with. */
const OTHER_DATA_TYPES = {
  DT_FLOAT8_E5M2: 24,
  DT_FLOAT8_E4M3FN: 25,
  DT_FLOAT8_E4M3FNUZ: 26,
  DT_FLOAT8_E4M3B11FNUZ: 27,
  DT_FLOAT8_E5M2FNUZ: 28,
  DT_INT4: 29,
  DT_UINT4: 30,
};

const DATA_TYPES = [
  ...Object.values(DTYPES).map(({ protoName, code }) => [protoName, code] as const),
  ...Object.entries(OTHER_DATA_TYPES),
].map(([name, code]) => `${name} = ${code}; ${name}_REF = ${code + REF_CODE_OFFSET};`);

// Only the fields that TensorStep uses. Readers skip the rest.
const GRAPH_MESSAGES = `
  enum DataType { DT_INVALID = 0; ${DATA_TYPES.join(" ")} }
  message TensorShapeProto {
    message Dim { int64 size = 1; string name = 2; }
    repeated Dim dim = 2; bool unknown_rank = 3;
  }
  message ResourceHandleProto { string device = 1; string container = 2; string name = 3; }
  message VariantTensorDataProto { string type_name = 1; bytes metadata = 2; repeated TensorProto tensors = 3; }
  message TensorProto {
    DataType dtype = 1; TensorShapeProto tensor_shape = 2; int32 version_number = 3; bytes tensor_content = 4;
    repeated float float_val = 5; repeated double double_val = 6; repeated int32 int_val = 7;
    repeated bytes string_val = 8; repeated float scomplex_val = 9; repeated int64 int64_val = 10;
    repeated bool bool_val = 11; repeated double dcomplex_val = 12; repeated int32 half_val = 13;
    repeated ResourceHandleProto resource_handle_val = 14; repeated VariantTensorDataProto variant_val = 15;
    repeated uint32 uint32_val = 16; repeated uint64 uint64_val = 17;
  }
  message AttrValue {
    message ListValue {
      repeated bytes s = 2; repeated int64 i = 3; repeated float f = 4; repeated bool b = 5;
      repeated DataType type = 6; repeated TensorShapeProto shape = 7; repeated TensorProto tensor = 8;
      repeated NameAttrList func = 9;
    }
    oneof value {
      ListValue list = 1; bytes s = 2; int64 i = 3; float f = 4; bool b = 5; DataType type = 6;
      TensorShapeProto shape = 7; TensorProto tensor = 8; string placeholder = 9; NameAttrList func = 10;
    }
  }
  message NameAttrList { string name = 1; map<string, AttrValue> attr = 2; }
  message NodeDef {
    string name = 1; string op = 2; repeated string input = 3; string device = 4; map<string, AttrValue> attr = 5;
  }
  message OpDef {
    message ArgDef {
      string name = 1; DataType type = 3; string type_attr = 4; string number_attr = 5; string type_list_attr = 6;
      bool is_ref = 16;
    }
    message AttrDef { string name = 1; string type = 2; AttrValue default_value = 3; }
    string name = 1; repeated ArgDef input_arg = 2; repeated ArgDef output_arg = 3; repeated AttrDef attr = 4;
    bool is_stateful = 17; repeated string control_output = 20;
  }
  message FunctionDef {
    OpDef signature = 1; repeated NodeDef node_def = 3; map<string, string> ret = 4; map<string, AttrValue> attr = 5;
    map<string, string> control_ret = 6;
  }
  message GradientDef { string function_name = 1; string gradient_func = 2; }
  message FunctionDefLibrary { repeated FunctionDef function = 1; repeated GradientDef gradient = 2; }
  message VersionDef { int32 producer = 1; int32 min_consumer = 2; repeated int32 bad_consumers = 3; }
  message GraphDef {
    repeated NodeDef node = 1; FunctionDefLibrary library = 2; int32 version = 3; VersionDef versions = 4;
  }
`;

/** Finds a message type by its name. */
export type Schema = (name: string) => protobuf.Type;

const root = new protobuf.Root();

/**
 * Declares proto3 messages of the `tensorflow` package. They may use the graph messages. They are parsed at their
 * first use, so that a command pays only for the formats that it reads.
 */
export function defineMessages(source: string): Schema {
  let isParsed = false;
  return (name) => {
    if (!isParsed) {
      isParsed = true;
      if (source !== GRAPH_MESSAGES) graphSchema("GraphDef");
      protobuf.parse(`syntax = "proto3"; package tensorflow; ${source}`, root, { keepCase: true });
      root.resolveAll();
    }
    return root.lookupType(`.tensorflow.${name}`);
  };
}

export const graphSchema: Schema = defineMessages(GRAPH_MESSAGES);

/** Builds a message from a plain object in protobufjs's JSON form, filling in the defaults. */
export function buildMessage<Message>(type: protobuf.Type, fields: object): Message {
  return type.fromObject(fields) as Message;
}

export function decodeMessage<Message>(type: protobuf.Type, bytes: Uint8Array): Message {
  return type.decode(bytes) as Message;
}

/** TensorFlow's name for a `DataType` number, such as `DT_FLOAT`. */
export function dataTypeName(code: number): string {
  return graphSchema("GraphDef").lookupEnum("DataType").valuesById[code] ?? `DataType ${code}`;
}

/** `float32`, or TensorFlow's name for a type that TensorStep cannot compute with. */
export function dtypeName(code: number): string {
  return dtypeOfCode(code) ?? dataTypeName(code);
}
