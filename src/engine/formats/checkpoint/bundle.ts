/** TensorBundle, the checkpoint format since TensorFlow 0.12: a table of where tensors are, and shards of raw bytes. */
import protobuf from "protobufjs";
import { UnsupportedError } from "../../errors.js";
import { type Int64, numberOf, type TensorShapeProto } from "../../graph/messages.js";
import { decodeMessage } from "../../graph/schema.js";
import { dtypeFromProto, shapeFromProto } from "../../graph/tensor-proto.js";
import { bytesOfTensor, tensorFromBytes } from "../../tensor/bytes.js";
import { DTYPES } from "../../tensor/dtype.js";
import { sameShape, type Shape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { textOf } from "../../tensor/text.js";
import { printable } from "../../wording.js";
import type { Work } from "../../work.js";
import { crc32c, maskCrc } from "../crc32c.js";
import type { CheckpointFile } from "./checkpoint-file.js";
import { checkpointSchema, regionOf, sliceKey, type StoredTensor, type TensorSliceProto, wholeOf } from "./slices.js";
import { Table } from "./table.js";

interface BundleHeaderProto {
  num_shards: number;
  endianness: number;
}

interface BundleEntryProto {
  dtype: number;
  shape?: TensorShapeProto | null;
  shard_id: number;
  offset: Int64;
  size: Int64;
  crc32c: number;
  slices: TensorSliceProto[];
}

/** A few milliseconds of reading and checking. */
const CHUNK_BYTES = 2 ** 22;
const LENGTHS_CHECKSUM_BYTES = 4;

/** The tensors by their keys. `openShard` gets what follows the checkpoint's prefix in a shard's name. */
export function readBundle(
  index: CheckpointFile,
  openShard: (suffix: string) => CheckpointFile,
): Map<string, StoredTensor> {
  const values = new Map(new Table(index).entries());
  const decode = <Message>(type: string, key: string): Message => {
    const value = values.get(key);
    if (!value) throw index.damaged(key ? "a slice is not listed" : "it has no header");
    return decodeMessage(checkpointSchema(type), value);
  };

  return index.decoding(() => {
    const header = decode<BundleHeaderProto>("BundleHeaderProto", "");
    if (header.endianness !== 0) {
      throw new UnsupportedError(`${index.name} is big-endian. Load it and save it again on a little-endian machine.`);
    }
    const shards: CheckpointFile[] = [];
    const digits = (count: number): string => String(count).padStart(5, "0");
    const readerOf = (entry: BundleEntryProto, shape: Shape, key: string): (() => Work<Tensor>) => {
      const shard = (shards[entry.shard_id] ??= openShard(
        `.data-${digits(entry.shard_id)}-of-${digits(header.num_shards)}`,
      ));
      shard.requireRange(numberOf(entry.offset), numberOf(entry.size));
      return () => readEntry(shard, entry, shape, printable(textOf(key)));
    };

    const tensors = new Map<string, StoredTensor>();
    for (const key of values.keys()) {
      if (key === "" || key.startsWith("\0")) continue;
      const entry = decode<BundleEntryProto>("BundleEntryProto", key);
      const shape = shapeFromProto(entry.shape) ?? [];
      const parts = entry.slices.map((slice) => {
        const region = regionOf(slice, shape);
        const part = decode<BundleEntryProto>("BundleEntryProto", sliceKey(key, slice));
        if (part.dtype !== entry.dtype || !sameShape(shapeFromProto(part.shape) ?? [], region.shape)) {
          throw index.damaged("a slice does not fit its tensor");
        }
        return { ...region, read: readerOf(part, region.shape, key) };
      });
      if (parts.length === 0) parts.push({ ...wholeOf(shape), read: readerOf(entry, shape, key) });
      tensors.set(key, { type: entry.dtype, shape, parts });
    }
    return tensors;
  });
}

function* readEntry(shard: CheckpointFile, entry: BundleEntryProto, shape: Shape, name: string): Work<Tensor> {
  const dtype = dtypeFromProto(entry.dtype);
  const { kind, width } = DTYPES[dtype];
  if (kind === "handle") throw new UnsupportedError(`TensorStep cannot restore "${name}", which is a ${dtype} tensor.`);
  const [offset, size] = [numberOf(entry.offset), numberOf(entry.size)];
  if (dtype === "string" ? size < sizeOf(shape) : size !== sizeOf(shape) * width) {
    throw shard.damaged(`the bytes of "${name}" do not fit its shape`);
  }
  const tensor = shard.decoding(() => Tensor.zeros(dtype, shape));
  const crc =
    dtype === "string"
      ? shard.decoding(() => fillStrings(tensor.strings, shard.read(offset, size)))
      : yield* fillNumbers(tensor, shard, offset, size);
  if (maskCrc(crc) !== entry.crc32c) throw shard.damaged(`the checksum of "${name}" does not match`);
  return tensor;
}

/** Returns the checksum. */
function* fillNumbers(tensor: Tensor, shard: CheckpointFile, offset: number, size: number): Work<number> {
  const { dtype } = tensor;
  const { width } = DTYPES[dtype];
  const storage = tensor.byteLength === size && dtype !== "bool" ? bytesOfTensor(tensor) : undefined;
  let crc = 0;
  for (let done = 0; done < size; done += CHUNK_BYTES) {
    const length = Math.min(CHUNK_BYTES, size - done);
    const chunk = storage?.subarray(done, done + length) ?? new Uint8Array(length);
    shard.readInto(offset + done, chunk);
    crc = crc32c(chunk, crc);
    if (!storage) tensor.numbers.set(tensorFromBytes(dtype, [length / width], chunk).numbers, done / width);
    yield;
  }
  return crc;
}

/** The lengths come first, as varints, but count towards the returned checksum as 32-bit words. */
function fillStrings(strings: string[], bytes: Buffer): number {
  const reader = protobuf.Reader.create(bytes);
  const lengths = Uint32Array.from(strings, () => reader.uint32());
  let end = reader.pos + LENGTHS_CHECKSUM_BYTES;
  lengths.forEach((length, index) => (strings[index] = bytes.toString("latin1", end, (end += length))));
  if (end !== bytes.length) throw new Error("the lengths of some strings do not add up");
  return crc32c(bytes.subarray(reader.pos), crc32c(new Uint8Array(lengths.buffer)));
}
