import { type Unzipped, unzipSync, zipSync } from "fflate";
import { messageOf, UserError } from "../errors.js";
import type { Tensor } from "../tensor/tensor.js";
import { formatBytes, printable } from "../wording.js";
import { decodeNpy, encodeNpy, isNpy } from "./npy.js";

/** For all the arrays of one file together. */
export const MAX_UNZIPPED_BYTES = 2 ** 31 - 1;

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
  try {
    return unzipSync(bytes, { filter: ({ name }) => name.endsWith(SUFFIX) });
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
