import { type Unzipped, type UnzipFileFilter, unzipSync, zipSync } from "fflate";
import { messageOf, UserError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import { formatBytes, printable } from "../wording.js";
import { decodeNpy, encodeNpy, isNpy } from "./npy.js";

/** For all the arrays of one file together. */
const MAX_UNZIPPED_BYTES = 2 ** 31 - 1;

const SUFFIX = ".npy";

export function decodeNpz(bytes: Uint8Array, fileName: string): Map<string, Tensor> {
  if (isNpy(bytes)) {
    throw new UserError(`${fileName} holds one array, as .npy files do. Give it as the value of one named feed.`);
  }
  const tensors = new Map<string, Tensor>();
  for (const [name, content] of Object.entries(unzipArrays(bytes, fileName))) {
    const key = name.slice(0, -SUFFIX.length);
    tensors.set(key, decodeNpy(content, `"${printable(key)}" in ${fileName}`));
  }
  return tensors;
}

function unzipArrays(bytes: Uint8Array, fileName: string): Unzipped {
  if (bytes[0] !== 0x50 || bytes[1] !== 0x4b) {
    throw new UserError(`${fileName} is not a .npz file. Write it with numpy.savez.`);
  }
  let [total, others] = [0, 0];
  unzip(bytes, fileName, ({ name, size, originalSize }) => {
    if (isArray(name)) total += Math.max(size, originalSize);
    else others++;
    return false;
  });
  if (total > MAX_UNZIPPED_BYTES) {
    throw new UserError(`${fileName} unzips to ${formatBytes(total)}, and the limit is 2 GiB. Save smaller arrays.`);
  }
  if (total === 0 && others > 0)
    throw new UserError(`${fileName} is a zip file with no array. Write it with numpy.savez.`);
  return unzip(bytes, fileName, ({ name }) => isArray(name));
}

/** macOS adds a file of its own for each one that it zips. */
function isArray(name: string): boolean {
  return name.endsWith(SUFFIX) && !name.startsWith("__MACOSX/");
}

function unzip(bytes: Uint8Array, fileName: string, filter: UnzipFileFilter): Unzipped {
  try {
    return unzipSync(bytes, { filter });
  } catch (error) {
    throw new UserError(`${fileName} is damaged or cut short (${messageOf(error)}). Write it again with numpy.savez.`);
  }
}

export function encodeNpz(tensors: ReadonlyMap<string, Tensor>): Uint8Array {
  const files = [...tensors].map(([name, tensor]) => [name + SUFFIX, encodeNpy(tensor)] as const);
  const total = files.reduce((sum, [, content]) => sum + content.length, 0);
  if (total > MAX_UNZIPPED_BYTES) {
    throw new UserError(`The tensors take ${formatBytes(total)}, and the limit for a .npz file is 2 GiB. Save fewer.`);
  }
  return zipSync(Object.fromEntries(files), { level: 0 });
}
