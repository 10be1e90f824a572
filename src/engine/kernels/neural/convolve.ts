import { type Epilogue, NO_EPILOGUE, spansOf } from "../../simd/gemm.js";
import { convolve } from "../../simd/window.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import { copyEntries } from "../../tensor/strided.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Work } from "../../work.js";
import { settle } from "../arithmetic.js";
import { chain } from "../vectorized/compose.js";
import { channelsOf, hasOverflowed } from "./numeric.js";
import { product } from "./product.js";
import type { Window } from "./window.js";

// A convolution of one group and its gradients, as matrix products with the input's patches. Padding is real zeros in
// those, so an infinite weight over it gives NaN. Tensors are widened, and have their channels last.

/** Patches are made in chunks of about this many entries. */
const CHUNK_ENTRIES = 2 ** 17;
/** In shorter chunks, preparing the other factor would cost more than the product. */
const MIN_CHUNK_PIXELS = 128;

function chunksOf(window: Window, depth: number): ReturnType<typeof spansOf> {
  return spansOf(window.outPixels, Math.max(MIN_CHUNK_PIXELS, Math.floor(CHUNK_ENTRIES / depth)));
}

function asMatrix(tensor: Tensor): Tensor {
  return tensor.reshape([sizeOf(tensor.shape.slice(0, -1)), channelsOf(tensor)]);
}

function pixelsOf(tensor: Tensor, first: number, count: number): Tensor {
  const channels = channelsOf(tensor);
  return new Tensor(
    tensor.dtype,
    [count, channels],
    tensor.numbers.subarray(first * channels, (first + count) * channels),
  );
}

function* patchesOf(input: Tensor, window: Window, first: number, count: number): Work<Tensor> {
  const channels = channelsOf(input);
  const patches = Tensor.zeros(input.dtype, [count, window.tapCount * channels]);
  const gather = (pixel: number, taps: Int32Array): void => {
    for (let tap = 0, at = (pixel - first) * taps.length * channels; tap < taps.length;) {
      // Neighbouring pixels are copied together.
      let length = 1;
      while (taps[tap] >= 0 && tap + length < taps.length && taps[tap + length] === taps[tap] + length) length++;
      if (taps[tap] >= 0) copyEntries(input.data, taps[tap] * channels, patches.data, at, length * channels);
      tap += length;
      at += length * channels;
    }
  };
  yield* window.forEach(channels, gather, first, count);
  return patches;
}

export function* forward(
  input: Tensor,
  filter: Tensor,
  window: Window,
  epilogue: Epilogue = NO_EPILOGUE,
): Work<Tensor> {
  const weights = { tensor: asMatrix(filter) };
  const [depth, outChannels] = weights.tensor.shape;
  const shape = window.outShape(outChannels);
  if (window.isPointwise) return (yield* product({ tensor: asMatrix(input) }, weights, epilogue)).reshape(shape);

  const fast = yield* window.slideFast(input, outChannels, (images, result) =>
    convolve(images, filter.data as Float32Array, epilogue, result),
  );
  if (fast && !hasOverflowed(fast, input, filter)) return fast;

  const result = Tensor.zeros(input.dtype, shape);
  for (const { first, count } of chunksOf(window, depth)) {
    const patches = yield* patchesOf(input, window, first, count);
    result.numbers.set((yield* product({ tensor: patches }, weights, epilogue)).numbers, first * outChannels);
    yield;
  }
  return result;
}

export function* inputGradient(gradient: Tensor, filter: Tensor, window: Window): Work<Tensor> {
  const weights = { tensor: asMatrix(filter), isTransposed: true };
  const channels = filter.shape[filter.rank - 2];
  const shape = window.inShape(channels);
  if (window.isPointwise) return (yield* product({ tensor: asMatrix(gradient) }, weights)).reshape(shape);

  const result = Tensor.zeros(gradient.dtype, shape);
  const sums = result.numbers;
  for (const { first, count } of chunksOf(window, window.tapCount * channels)) {
    const patches = (yield* product({ tensor: pixelsOf(gradient, first, count) }, weights)).numbers;
    const scatter = (pixel: number, taps: Int32Array): void => {
      for (let tap = 0, from = (pixel - first) * taps.length * channels; tap < taps.length; tap++, from += channels) {
        const to = taps[tap] * channels;
        if (to >= 0) for (let c = 0; c < channels; c++) sums[to + c] += patches[from + c];
      }
    };
    yield* window.forEach(channels, scatter, first, count);
    yield;
  }
  return settle(result);
}

export function* filterGradient(input: Tensor, gradient: Tensor, window: Window): Work<Tensor> {
  const depth = window.tapCount * channelsOf(input);
  const shape: Shape = [...window.axes.map((axis) => axis.taps), channelsOf(input), channelsOf(gradient)];
  if (window.isPointwise) {
    return (yield* product({ tensor: asMatrix(input), isTransposed: true }, { tensor: asMatrix(gradient) })).reshape(
      shape,
    );
  }
  let total: Tensor | undefined;
  for (const { first, count } of chunksOf(window, depth)) {
    const patches = yield* patchesOf(input, window, first, count);
    const part = yield* product({ tensor: patches, isTransposed: true }, { tensor: pixelsOf(gradient, first, count) });
    total = total ? yield* chain(total, ["Add", part]) : part;
    yield;
  }
  return total?.reshape(shape) ?? Tensor.zeros(input.dtype, shape);
}
