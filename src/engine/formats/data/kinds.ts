/** Tells what kind of data a feed file holds. It imports no decoder. */
import { byteStringOf } from "../../tensor/text.js";

export type DataKind = "array" | "arrays" | "image" | "sound" | "table";
export type ImageFormat = "PNG" | "JPEG" | "GIF" | "BMP";

/** The usual endings of files that can be fed. Their kind is told from their content all the same. */
export const DATA_EXTENSIONS = ["npy", "npz", "png", "jpg", "jpeg", "gif", "bmp", "wav", "csv", "tsv", "txt"];

const IMAGE_SIGNS: readonly [ImageFormat, RegExp][] = [
  ["PNG", /^\x89PNG/],
  ["JPEG", /^\xff\xd8\xff/],
  ["GIF", /^GIF8[79]a/],
  ["BMP", /^BM.{13}\0\0\0/s],
];

const KIND_SIGNS: readonly [DataKind, RegExp][] = [
  ["array", /^\x93NUMPY/],
  ["arrays", /^PK\p{Cc}{2}/u],
  ["sound", /^(RIFF|RIFX|RF64).{4}WAVE/s],
];

/** Files that people try to feed and that no decoder here reads. Each text completes "… is ". */
const UNREAD_SIGNS: readonly [string, RegExp][] = [
  ["a WebP image. Save it as PNG or JPEG.", /^RIFF.{4}WEBP/s],
  ["a TIFF image. Save it as PNG, or its pixels as .npy.", /^(II\*\0|MM\0\*)/],
  ["a HEIC, AVIF or MP4 file. Save an image as PNG or JPEG, and sound as WAV.", /^.{4}ftyp/s],
  ["compressed sound. Save it as WAV.", /^(ID3\p{Cc}|OggS|fLaC|\xff[\xfb\xf3\xf2])/u],
  ["a spreadsheet. Save the sheet as CSV.", /^(\xd0\xcf|PK\p{Cc}.*(\[Content_Types\]|xl\/|docProps\/|mimetype))/su],
  ["a Python pickle, which is never opened. Save the array with numpy.save.", /^\x80\p{Cc}/u],
  ["UTF-16 text. Save it as UTF-8.", /^(\xff\xfe|\xfe\xff)/],
];

function firstMatch<Name>(signs: readonly [Name, RegExp][], bytes: Uint8Array): Name | undefined {
  const start = byteStringOf(bytes.subarray(0, 64));
  return signs.find(([, sign]) => sign.test(start))?.[0];
}

export function imageFormatOf(bytes: Uint8Array): ImageFormat | undefined {
  return firstMatch(IMAGE_SIGNS, bytes);
}

/** `unread` completes "… is ", for a file that cannot be decoded. */
export function dataKindOf(bytes: Uint8Array): DataKind | { unread: string } {
  if (bytes.length === 0) return { unread: "empty. Save or copy it again." };
  const unread = firstMatch(UNREAD_SIGNS, bytes);
  if (unread) return { unread };
  const kind = imageFormatOf(bytes) ? "image" : firstMatch(KIND_SIGNS, bytes);
  if (kind) return kind;
  return bytes.subarray(0, 1024).includes(0)
    ? { unread: "damaged, or not a NumPy file, an image, a WAV file or a table. Save the data as one of those." }
    : "table";
}
