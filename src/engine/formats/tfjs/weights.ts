/** The converter takes the values out of a graph's constants, and packs them into files that a manifest describes. */
import { dirname, resolve } from "node:path";
import { OpError, UserError } from "../../support/errors.js";
import { tensorFromBytes } from "../../tensor/bytes.js";
import { type DType, DTYPES } from "../../tensor/dtype.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { formatBytes, listOf, printable } from "../../support/wording.js";
import { confine, MAX_FILE_BYTES, readWholeFile, refuseGitLfsPointer, statIfThere } from "../files.js";
import { isObject } from "./json.js";

interface WeightSpec {
  name: string;
  shape: Shape;
  dtype: DType;
  quantization?: { dtype: DType; min?: number; scale?: number } | null;
}

/** Its files are cut anywhere, and make one run of bytes together. */
interface WeightGroup {
  paths: string[];
  weights: WeightSpec[];
}

const WEIGHT_TYPES: readonly unknown[] = ["float32", "float16", "int32", "bool", "complex64", "string"];
const STRING_LENGTH_BYTES = 4;

function isSpec(spec: unknown): spec is WeightSpec {
  if (!isObject(spec) || typeof spec.name !== "string" || !WEIGHT_TYPES.includes(spec.dtype)) return false;
  if (!Array.isArray(spec.shape) || !spec.shape.every((size) => Number.isSafeInteger(size) && size >= 0)) return false;
  const { quantization: packing } = spec;
  if (packing == null) return true;
  if (!isObject(packing) || (spec.dtype !== "float32" && spec.dtype !== "int32")) return false;
  const isAffine = typeof packing.min === "number" && typeof packing.scale === "number";
  return packing.dtype === "float16" || (isAffine && (packing.dtype === "uint8" || packing.dtype === "uint16"));
}

function checkedGroups(manifest: unknown, file: string): WeightGroup[] {
  const malformed = (part: string): UserError =>
    new UserError(`The weightsManifest of ${file} has ${part} that TF.js does not write. Convert the model again.`);
  if (!Array.isArray(manifest)) throw malformed("a form");
  for (const group of manifest) {
    if (!isObject(group) || !Array.isArray(group.weights) || !Array.isArray(group.paths)) throw malformed("a group");
    if (!group.paths.every((path) => typeof path === "string")) throw malformed("a path");
    for (const spec of group.weights) {
      if (!isSpec(spec))
        throw malformed(
          `an entry${isObject(spec) && typeof spec.name === "string" ? ` for "${printable(spec.name)}"` : ""}`,
        );
    }
  }
  return manifest as WeightGroup[];
}

/** Hands each weight to `take` in the manifest's order, so that only one is held decoded at a time. */
export async function readWeights(
  manifest: unknown,
  file: string,
  folders: readonly string[],
  take: (name: string, weight: Tensor) => void,
): Promise<void> {
  for (const group of checkedGroups(manifest ?? [], file)) {
    const bytes = await readGroup(group.paths, file, folders);
    const misfit = (how: string): UserError =>
      new UserError(
        `The weights in ${listOf(group.paths.map(printable), 3)} are ${how} than ${file} says. ` +
          "Copy all the files of the model again.",
      );
    let position = 0;
    const next = (length: number): Buffer => {
      if (position + length > bytes.length) throw misfit("shorter");
      return bytes.subarray(position, (position += length));
    };
    try {
      for (const spec of group.weights) take(spec.name, decodeWeight(spec, next));
    } catch (error) {
      throw error instanceof OpError ? new UserError(`Cannot read the weights of ${file}. ${error.message}.`) : error;
    }
    // The files have no checksum, so this is the only sign that they are another model's.
    if (position < bytes.length) throw misfit("longer");
  }
}

async function readGroup(paths: readonly string[], file: string, folders: readonly string[]): Promise<Buffer> {
  const shards = paths.map((path) => confine(resolve(dirname(file), path), folders));
  const stats = await Promise.all(shards.map(statIfThere));
  const missing = paths.filter((_, index) => !stats[index]).map(printable);
  if (missing.length > 0) {
    throw new UserError(`The weights of ${file} are missing. Copy ${listOf(missing, 3)} into its folder.`);
  }
  const total = stats.reduce((sum, shard) => sum + (shard?.size ?? 0), 0);
  if (total > MAX_FILE_BYTES) {
    throw new UserError(`The weights of ${file} take ${formatBytes(total)}, and the limit is 2 GiB.`);
  }
  const bytes = Buffer.allocUnsafe(total);
  let filled = 0;
  for (const shard of shards) {
    const content = await readWholeFile(shard, "weight file");
    refuseGitLfsPointer(content, shard, "the weights");
    bytes.set(content.subarray(0, total - filled), filled);
    filled = Math.min(total, filled + content.length);
  }
  return bytes.subarray(0, filled);
}

function decodeWeight({ dtype, shape, quantization }: WeightSpec, next: (length: number) => Buffer): Tensor {
  if (dtype === "string") {
    const strings: string[] = [];
    while (strings.length < sizeOf(shape))
      strings.push(next(next(STRING_LENGTH_BYTES).readUInt32LE()).toString("latin1"));
    return new Tensor(dtype, shape, strings);
  }
  const storedType = quantization?.dtype ?? dtype;
  const stored = tensorFromBytes(storedType, shape, next(sizeOf(shape) * DTYPES[storedType].width));
  if (!quantization) return stored;
  if (storedType === "float16") return new Tensor("float32", shape, stored.data);
  const { min = 0, scale = 1 } = quantization;
  const weight = Tensor.zeros(dtype, shape);
  const [levels, values] = [stored.numbers, weight.numbers];
  for (let i = 0; i < values.length; i++) {
    const value = levels[i] * scale + min;
    values[i] = dtype === "int32" ? Math.round(value) : value;
  }
  return weight;
}
