import { OpError } from "../../errors.js";
import { formatShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { choiceOf, requireRank } from "../checks.js";
import type { Kernel, Kernels } from "../kernel.js";
import { casting } from "../math/cast.js";
import { asFloat32, requestedExtent } from "./pixels.js";

const f32 = Math.fround;

/** Where a coordinate outside an axis of `size` pixels, which are more than one, is read from. */
type Fold = (position: number, size: number) => number;

const FOLDS: Readonly<Record<string, Fold | undefined>> = {
  CONSTANT: undefined,
  NEAREST: (position) => position,
  REFLECT(position, size) {
    const within = position % (2 * size);
    if (position < 0) return within < -size ? within + 2 * size : -within - 1;
    return within >= size ? 2 * size - within - 1 : within;
  },
  // TensorFlow counts whole turns by the distance between the first and the last pixel.
  WRAP: (position, size) => position - size * (Math.trunc(f32(position / (size - 1))) - Number(position < 0)),
};

function folded(fold: Fold | undefined, position: number, size: number): number {
  if (!fold || (position >= 0 && position <= size - 1)) return position;
  return size <= 1 ? 0 : Math.min(Math.max(f32(fold(position, size)), 0), size - 1);
}

/** C's `round`, whose ties go away from zero. */
function nearest(position: number): number {
  return Math.sign(position) * Math.round(Math.abs(position));
}

/** Each row of `transforms` maps a pixel of the output to a point of the input. Keras's random warps use this. */
const transform: Kernel = function* ([images, transforms, size, fillValue], attrs) {
  requireRank("images", images, 4);
  const [batch, height, width, channels] = images.shape;
  const [count, parameters] = transforms.shape;
  if (transforms.rank !== 2 || parameters !== 8 || (count !== 1 && count !== batch)) {
    throw new OpError(`transforms must have the shape [1,8] or [${batch},8], but has ${formatShape(transforms.shape)}`);
  }
  const [rows, columns] = requestedExtent("output_shape", size);
  const fold = choiceOf("fill_mode", attrs.string("fill_mode"), FOLDS);
  const isBilinear = choiceOf("interpolation", attrs.string("interpolation"), { NEAREST: false, BILINEAR: true });
  const fill = fillValue ? Tensor.scalar(images.dtype, fillValue.item()).item() : 0;
  const pixels = asFloat32(images).numbers;
  const result = Tensor.zeros("float32", [batch, rows, columns, channels]);
  const out = result.numbers;

  const read = (image: number, y: number, x: number, channel: number): number =>
    y >= 0 && y < height && x >= 0 && x < width
      ? pixels[((image * height + y) * width + x) * channels + channel]
      : fill;

  const sample = (image: number, y: number, x: number, channel: number): number => {
    if (!isBilinear) return read(image, nearest(y), nearest(x), channel);
    const top = Math.floor(y);
    const left = Math.floor(x);
    const across = (row: number): number =>
      (left + 1 - x) * read(image, row, left, channel) + (x - left) * read(image, row, left + 1, channel);
    return (top + 1 - y) * across(top) + (y - top) * across(top + 1);
  };

  const fillRow = (image: number, row: number): void => {
    const [a0, a1, a2, b0, b1, b2, c0, c1] = transforms.numbers.subarray((image % count) * 8);
    for (let column = 0, at = (image * rows + row) * columns * channels; column < columns; column++) {
      const scale = f32(c0 * column + c1 * row + 1);
      const x = folded(fold, f32(f32(a0 * column + a1 * row + a2) / scale), width);
      const y = folded(fold, f32(f32(b0 * column + b1 * row + b2) / scale), height);
      for (let channel = 0; channel < channels; channel++)
        out[at++] = scale === 0 ? fill : sample(image, y, x, channel);
    }
  };
  for (let image = 0; image < batch; image++) {
    for (let row = 0; row < rows; row++) {
      fillRow(image, row);
      yield;
    }
  }
  return yield* casting(result, images.dtype);
};

export const projectiveKernels: Kernels = {
  ImageProjectiveTransformV2: transform,
  ImageProjectiveTransformV3: transform,
};
