import protobuf from "protobufjs";
import { OpError, UnsupportedError } from "../support/errors.js";
import { bytesOfTensor, tensorFromBytes } from "../tensor/bytes.js";
import { type DType, dtypeOfCode, DTYPES, lanesOf } from "../tensor/dtype.js";
import { formatShape, isFullShape, type PartialShape, type Shape, sizeOf } from "../tensor/shape.js";
import { copyEntries } from "../tensor/copy.js";
import { type Handle, Tensor } from "../tensor/tensor.js";
import { bytesOf, byteStringOf } from "../tensor/text.js";
import { bigintOf, numberOf, type ResourceHandleProto, type TensorProto, type TensorShapeProto } from "./messages.js";
import { buildMessage, dataTypeName, decodeMessage, graphSchema } from "./schema.js";

export function dtypeFromProto(code: number): DType {
  const dtype = dtypeOfCode(code);
  if (!dtype) throw new UnsupportedError(`TensorStep cannot compute with the type ${dataTypeName(code)}`);
  return dtype;
}

export function shapeFromProto(proto: TensorShapeProto | null | undefined): PartialShape {
  return proto?.unknown_rank ? undefined : (proto?.dim ?? []).map(({ size }) => numberOf(size));
}

export function shapeToProto(shape: PartialShape): TensorShapeProto {
  const fields = shape ? { dim: shape.map((size) => ({ size })) } : { unknown_rank: true };
  return buildMessage(graphSchema("TensorShapeProto"), fields);
}

export function tensorFromProto(proto: TensorProto): Tensor {
  const dtype = dtypeFromProto(proto.dtype);
  const shape = shapeFromProto(proto.tensor_shape) ?? [];
  if (proto.tensor_content.length > 0) return fromContent(dtype, shape, proto.tensor_content);
  return repeatLast(listedValues(dtype, proto), shape);
}

export function tensorToProto(tensor: Tensor): TensorProto {
  return buildMessage(graphSchema("TensorProto"), {
    dtype: DTYPES[tensor.dtype].code,
    tensor_shape: shapeToProto(tensor.shape),
    ...(tensor.dtype === "string"
      ? { string_val: tensor.strings.map(bytesOf) }
      : { tensor_content: bytesOfTensor(tensor) }),
  });
}

function fromContent(dtype: DType, shape: Shape, content: Uint8Array): Tensor {
  if (DTYPES[dtype].width > 0) return tensorFromBytes(dtype, shape, content);
  if (dtype === "variant") throw new UnsupportedError("TensorStep cannot read a packed variant tensor");
  const pieces = splitByLengths(content, sizeOf(shape));
  if (dtype === "string") return Tensor.of(dtype, pieces.map(byteStringOf), shape);
  const handles = pieces.map((piece) => resourceHandle(decodeMessage(graphSchema("ResourceHandleProto"), piece)));
  return Tensor.of(dtype, handles, shape);
}

/** Elements of varying size are packed as all their lengths, as varints, and then all their bytes. */
function splitByLengths(content: Uint8Array, count: number): Uint8Array[] {
  const reader = protobuf.Reader.create(content);
  const lengths: number[] = [];
  while (lengths.length < count && reader.pos < content.length) lengths.push(reader.uint32());
  let end = reader.pos;
  const pieces = lengths.map((length) => content.subarray(end, (end += length)));
  if (pieces.length < count || end !== content.length) throw new OpError(`The content is not ${count} packed strings`);
  return pieces;
}

function resourceHandle({ name }: ResourceHandleProto): Handle {
  return { kind: "resource", label: name };
}

export function listedValues(dtype: DType, proto: TensorProto): Tensor {
  switch (dtype) {
    case "float16":
    case "bfloat16":
      return tensorFromBytes(dtype, [proto.half_val.length], new Uint8Array(Uint16Array.from(proto.half_val).buffer));
    case "float32":
      return Tensor.of(dtype, proto.float_val);
    case "float64":
      return Tensor.of(dtype, proto.double_val);
    case "complex64":
      return Tensor.of(dtype, proto.scomplex_val);
    case "complex128":
      return Tensor.of(dtype, proto.dcomplex_val);
    case "int64":
      return Tensor.of(dtype, proto.int64_val.map(bigintOf));
    case "uint64":
      return Tensor.of(dtype, proto.uint64_val.map(bigintOf));
    case "uint32":
      return Tensor.of(dtype, proto.uint32_val);
    case "bool":
      return Tensor.of(dtype, proto.bool_val);
    case "string":
      return Tensor.of(dtype, proto.string_val.map(byteStringOf));
    case "resource":
      return Tensor.of(dtype, proto.resource_handle_val.map(resourceHandle));
    case "variant":
      return Tensor.of(
        dtype,
        proto.variant_val.map(({ type_name }) => ({ kind: "variant", label: type_name })),
      );
    default:
      return Tensor.of(dtype, proto.int_val);
  }
}

/** A short list repeats its last value, an empty one means zeros, and a long one is cut, all as in TensorFlow. */
function repeatLast(listed: Tensor, shape: Shape): Tensor {
  if (listed.size === sizeOf(shape) && isFullShape(shape)) return listed.reshape(shape);
  const result = Tensor.zeros(listed.dtype, shape);
  if (listed.size === 0) {
    if (DTYPES[listed.dtype].kind !== "handle") return result;
    throw new OpError(`A ${listed.dtype}${formatShape(shape)} constant holds no value`);
  }
  const { data } = result;
  copyEntries(listed.data, 0, data, 0, Math.min(listed.data.length, data.length));
  const last = listed.data.length - lanesOf(listed.dtype);
  for (let filled = listed.data.length; filled < data.length; filled += filled - last) {
    copyEntries(data, last, data, filled, Math.min(filled - last, data.length - filled));
  }
  return result;
}
