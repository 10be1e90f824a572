/** The checkpoint format before TensorFlow 0.12, called V1: tables that hold the tensors themselves, as messages. */
import type { TensorProto, TensorShapeProto } from "../../graph/messages.js";
import { decodeMessage } from "../../graph/schema.js";
import { dtypeFromProto, listedValues, shapeFromProto } from "../../graph/tensor-proto.js";
import { tensorFromBytes } from "../../tensor/bytes.js";
import { sameShape, type Shape } from "../../tensor/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import { byteStringOf } from "../../tensor/text.js";
import type { Work } from "../../work.js";
import type { CheckpointFile } from "./checkpoint-file.js";
import {
  checkpointSchema,
  regionOf,
  sliceKey,
  type StoredPart,
  type StoredTensor,
  type TensorSliceProto,
} from "./slices.js";
import { Table } from "./table.js";

interface SavedTensorSlices {
  meta?: {
    tensor: { name: string; shape?: TensorShapeProto | null; type: number; slice: TensorSliceProto[] }[];
  } | null;
  data?: { data?: TensorProto | null } | null;
}

/** The same message with its packed floats left as bytes: a list of numbers could not hold a large layer. */
interface SavedFloatSlices {
  data?: { data?: { float_val: Uint8Array } | null } | null;
}

/** The tensors by their keys. The slices of one may lie in several files. */
export function readSliceFiles(files: readonly CheckpointFile[]): Map<string, StoredTensor> {
  const tensors = new Map<string, StoredTensor & { parts: StoredPart[] }>();
  for (const file of files) {
    const table = new Table(file);
    file.decoding(() => {
      for (const listed of messageAt<SavedTensorSlices>(table, "", "SavedTensorSlices").meta?.tensor ?? []) {
        const [key, shape] = [byteStringOf(listed.name), shapeFromProto(listed.shape) ?? []];
        const tensor = tensors.get(key) ?? { type: listed.type, shape, parts: [] as StoredPart[] };
        if (tensor.type !== listed.type || !sameShape(tensor.shape, shape)) {
          throw file.damaged("it disagrees with another shard");
        }
        for (const slice of listed.slice) {
          const region = regionOf(slice, shape);
          tensor.parts.push({
            ...region,
            read: () => readSlice(table, sliceKey(key, slice), tensor.type, region.shape),
          });
        }
        tensors.set(key, tensor);
      }
    });
  }
  return tensors;
}

function messageAt<Message>(table: Table, key: string, type: string): Message {
  const value = table.get(key);
  if (!value) throw table.file.damaged(key ? "a listed tensor is missing" : "it has no header");
  return decodeMessage(checkpointSchema(type), value);
}

function* readSlice(table: Table, key: string, type: number, shape: Shape): Work<Tensor> {
  yield;
  return table.file.decoding(() => {
    const dtype = dtypeFromProto(type);
    if (dtype === "float32") {
      const packed = messageAt<SavedFloatSlices>(table, key, "SavedFloatSlices").data?.data?.float_val;
      return tensorFromBytes(dtype, shape, packed ?? new Uint8Array());
    }
    const values = messageAt<SavedTensorSlices>(table, key, "SavedTensorSlices").data?.data;
    if (!values) throw table.file.damaged("a tensor has no values");
    return listedValues(dtype, values).reshape(shape);
  });
}
