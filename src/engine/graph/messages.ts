/** TensorFlow's graph messages as protobufjs decodes them: scalars have their defaults, and lists are never absent. */

/** A 64-bit integer: protobufjs's `Long`, or a plain number. */
export type Int64 = number | { readonly low: number; readonly high: number; readonly unsigned: boolean };

export interface TensorShapeProto {
  dim: { size: Int64 }[];
  unknown_rank: boolean;
}

export interface ResourceHandleProto {
  device: string;
  container: string;
  name: string;
}

export interface TensorProto {
  dtype: number;
  tensor_shape?: TensorShapeProto | null;
  tensor_content: Uint8Array;
  half_val: number[];
  float_val: number[];
  double_val: number[];
  int_val: number[];
  string_val: Uint8Array[];
  scomplex_val: number[];
  int64_val: Int64[];
  bool_val: boolean[];
  dcomplex_val: number[];
  resource_handle_val: ResourceHandleProto[];
  variant_val: { type_name: string; metadata: Uint8Array; tensors: TensorProto[] }[];
  uint32_val: number[];
  uint64_val: Int64[];
}

export interface NameAttrList {
  name: string;
  attr: Record<string, AttrValue>;
}

export interface AttrList {
  s: Uint8Array[];
  i: Int64[];
  f: number[];
  b: boolean[];
  type: number[];
  shape: TensorShapeProto[];
  tensor: TensorProto[];
  func: NameAttrList[];
}

export interface AttrValue {
  /** Which field is set. */
  value?: "s" | "i" | "f" | "b" | "type" | "shape" | "tensor" | "list" | "func" | "placeholder";
  s: Uint8Array;
  i: Int64;
  f: number;
  b: boolean;
  type: number;
  shape: TensorShapeProto;
  tensor: TensorProto;
  list: AttrList;
  func: NameAttrList;
  placeholder: string;
}

export interface NodeDef {
  name: string;
  op: string;
  input: string[];
  device: string;
  attr: Record<string, AttrValue>;
}

export interface ArgDef {
  name: string;
  type: number;
  type_attr: string;
  number_attr: string;
  type_list_attr: string;
  is_ref: boolean;
}

export interface OpDef {
  name: string;
  input_arg: ArgDef[];
  output_arg: ArgDef[];
  attr: { name: string; type: string; default_value?: AttrValue | null }[];
  is_stateful: boolean;
}

export interface FunctionDef {
  signature?: OpDef | null;
  node_def: NodeDef[];
  ret: Record<string, string>;
  control_ret: Record<string, string>;
  attr: Record<string, AttrValue>;
}

export interface GraphDef {
  node: NodeDef[];
  library?: { function: FunctionDef[] } | null;
  versions?: { producer: number } | null;
}

export function bigintOf(value: Int64): bigint {
  if (typeof value === "number") return BigInt(value);
  return (BigInt(value.unsigned ? value.high >>> 0 : value.high) << 32n) | BigInt(value.low >>> 0);
}

export function numberOf(value: Int64): number {
  if (typeof value === "number") return value;
  return (value.unsigned ? value.high >>> 0 : value.high) * 2 ** 32 + (value.low >>> 0);
}
