import type { Attrs } from "../../graph/attrs.js";
import { roundHalfAway } from "../../tensor/quantized.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../support/work.js";
import { choiceOf, requireShape, scalarOf } from "../checks.js";
import type { Kernels } from "../kernel.js";
import { casting } from "../math/cast.js";
import { clamp } from "../quantization/channels.js";
import { asFloat32, extentOf, requestedExtent } from "./pixels.js";

const { fround } = Math;

/** Brings a coordinate that lies outside an axis of this size back in. */
type Fold = (position: number, size: number) => number;

const reflect: Fold = (position, size) => {
  const phase = ((position % (2 * size)) + 2 * size) % (2 * size);
  return phase >= size ? 2 * size - phase - 1 : phase;
};

const wrap: Fold = (position, size) => {
  if (size === 1) return 0;
  if (position < 0) return position + size * (Math.trunc(-position / (size - 1)) + 1);
  return position > size - 1 ? position - size * Math.trunc(position / (size - 1)) : position;
};

const FOLDS: Record<string, Fold> = {
  CONSTANT: (position) => position,
  NEAREST: (position, size) => clamp(position, 0, size - 1),
  REFLECT: (position, size) => clamp(reflect(position, size), 0, size - 1),
  WRAP: (position, size) => clamp(wrap(position, size), 0, size - 1),
};

/** Each transform is the first eight entries of the matrix that takes an output pixel to its place in the input. */
function* warp([images, transforms, size, fillValue]: readonly Tensor[], attrs: Attrs): Work<Tensor> {
  const [[height, width], [outHeight, outWidth]] = [extentOf("images", images), requestedExtent("output_shape", size)];
  const [batch, depth] = [images.shape[0], images.shape[3]];
  requireShape("transforms", transforms, [transforms.shape[0] === 1 ? 1 : batch, 8]);
  const fold = choiceOf("fill_mode", attrs.string("fill_mode"), FOLDS);
  const isNearest = choiceOf("interpolation", attrs.string("interpolation"), { NEAREST: true, BILINEAR: false });
  const fill = fillValue ? scalarOf("fill_value", fillValue) : 0;
  const result = Tensor.zeros("float32", [batch, outHeight, outWidth, depth]);
  const [from, to] = [asFloat32(images).numbers, result.numbers];

  for (let image = 0, at = 0; at < to.length; image++) {
    const matrix = transforms.numbers.subarray((8 * image) % transforms.size);
    const read = (y: number, x: number, c: number): number =>
      y >= 0 && y < height && x >= 0 && x < width ? from[((image * height + y) * width + x) * depth + c] : fill;
    const sample = (y: number, x: number, c: number): number => {
      if (isNearest) return read(roundHalfAway(y), roundHalfAway(x), c);
      const [top, left] = [Math.floor(y), Math.floor(x)];
      const along = (row: number): number => (left + 1 - x) * read(row, left, c) + (x - left) * read(row, left + 1, c);
      return (top + 1 - y) * along(top) + (y - top) * along(top + 1);
    };
    for (let row = 0; row < outHeight; row++) {
      for (let column = 0; column < outWidth; column++) {
        const linear = (first: number, offset: number): number =>
          fround(fround(matrix[first] * column + fround(matrix[first + 1] * row)) + offset);
        const divisor = linear(6, 1);
        const x = fold(fround(linear(0, matrix[2]) / divisor), width);
        const y = fold(fround(linear(3, matrix[5]) / divisor), height);
        for (let c = 0; c < depth; c++) to[at++] = divisor === 0 ? fill : sample(y, x, c);
      }
      yield;
    }
  }
  return yield* casting(result, images.dtype);
}

export const warpKernels: Kernels = { ImageProjectiveTransformV2: warp, ImageProjectiveTransformV3: warp };
