/** Quantized convolutions. Images are staged as 16-bit distances from their zero point, in bands, with their padding. */
import type { Work } from "../support/work.js";
import { copyBytes } from "./copy.js";
import { PANEL_WIDTH, SLICE_COST } from "./gemm.js";
import { simd } from "./module.js";
import { Scratch } from "./scratch.js";
import { roundUp, spansOf } from "./spans.js";
import { packedBlock } from "./weights.js";
import type { WindowAxis } from "./window.js";

type Bytes = Int8Array | Uint8Array;

export interface ByteGeometry {
  readonly batch: number;
  readonly y: WindowAxis;
  readonly x: WindowAxis;
  readonly channels: number;
  readonly outChannels: number;
  readonly isDepthwise: boolean;
}

/** How each channel's sums become bytes. A multiplier is `fraction / 2^31 × 2^shift`. */
export interface ByteScaling {
  readonly biases: readonly number[];
  readonly multipliers: readonly { readonly fraction: number; readonly shift: number }[];
  readonly zeroPoint: number;
  readonly bounds: readonly [number, number];
}

/** Before the weights of each eight channels: their biases, factors, nudges, fractions and shifts. See assembly/bytes.ts. */
const HEADER_WORDS = 5 * PANEL_WIDTH;
/** Elements of input and output in one band, which should stay in the second-level cache. */
const BAND_ELEMENTS = 2 ** 16;
/** These two keep a filter and the smallest band within the scratch memory. */
const MAX_FILTER_WORDS = 2 ** 22;
const MAX_BAND_ELEMENTS = 2 ** 20;
const TILE_HEIGHT = 4;

function extentOf({ taps, stride, dilation }: WindowAxis, outputs: number): number {
  return (outputs - 1) * stride + (taps - 1) * dilation + 1;
}

function paddedWidth(x: WindowAxis): number {
  return Math.max(x.before + x.size, extentOf(x, x.outSize));
}

/** A patch is read as runs of neighbouring elements, two at a time. Depthwise, it is one run: a channel's taps. */
function runsOf({ y, x, channels, isDepthwise }: ByteGeometry): { count: number; length: number; pairs: number } {
  const taps = y.taps * x.taps;
  const count = isDepthwise ? 1 : x.dilation === 1 ? y.taps : taps;
  const length = isDepthwise ? taps : (taps * channels) / count;
  return { count, length, pairs: Math.ceil(length / 2) };
}

function panelWordsOf(geometry: ByteGeometry): number {
  const { count, pairs } = runsOf(geometry);
  return HEADER_WORDS + count * pairs * PANEL_WIDTH;
}

export function canConvolveBytes(geometry: ByteGeometry): boolean {
  const { y, x, channels, outChannels } = geometry;
  const band = extentOf(y, 1) * paddedWidth(x) * channels + (x.outSize + TILE_HEIGHT) * outChannels;
  return band <= MAX_BAND_ELEMENTS && panelWordsOf(geometry) * Math.ceil(outChannels / PANEL_WIDTH) <= MAX_FILTER_WORDS;
}

/** `weights` is OHWI, or 1HWO if depthwise. The result only holds words: it is a Float32Array to be kept as weights are. */
export function packByteFilter(
  weights: Bytes,
  zeroPoint: number,
  geometry: ByteGeometry,
  scaling: ByteScaling,
): Float32Array {
  const { outChannels, isDepthwise } = geometry;
  const { count, length, pairs } = runsOf(geometry);
  const panelWords = panelWordsOf(geometry);
  const floats = new Float32Array(panelWords * Math.ceil(outChannels / PANEL_WIDTH));
  const [words, halves] = [new Int32Array(floats.buffer), new Int16Array(floats.buffer)];
  const [channelStep, step] = isDepthwise ? [1, outChannels] : [count * length, 1];
  for (let channel = 0; channel < outChannels; channel++) {
    const at = Math.floor(channel / PANEL_WIDTH) * panelWords + (channel % PANEL_WIDTH);
    const { fraction, shift } = scaling.multipliers[channel];
    words[at] = scaling.biases[channel];
    floats[at + PANEL_WIDTH] = fraction * 2 ** (shift - 31);
    floats[at + 2 * PANEL_WIDTH] = shift < 0 ? 2 ** (shift - 1) : 0;
    words[at + 3 * PANEL_WIDTH] = fraction;
    words[at + 4 * PANEL_WIDTH] = shift;
    for (let run = 0, from = channel * channelStep; run < count; run++) {
      for (let i = 0; i < length; i++, from += step)
        halves[2 * (at + HEADER_WORDS + (run * pairs + (i >> 1)) * PANEL_WIDTH) + (i & 1)] = weights[from] - zeroPoint;
    }
  }
  return floats;
}

export function* convolveByteImages(
  images: Bytes,
  zeroPoint: number,
  filter: Float32Array,
  geometry: ByteGeometry,
  scaling: ByteScaling,
  result: Bytes,
): Work<void> {
  const { batch, y, x, channels, outChannels, isDepthwise } = geometry;
  const runs = runsOf(geometry);
  const rowElements = paddedWidth(x) * channels;
  const rowCost = x.outSize * roundUp(outChannels, PANEL_WIDTH) * (runs.count * runs.length + 16);
  const cached = BAND_ELEMENTS / (y.stride * rowElements + x.outSize * outChannels);
  const bands = spansOf(y.outSize, Math.max(1, Math.floor(Math.min(cached, SLICE_COST / rowCost))));
  const memory = simd().bytes;
  const inRow = x.size * channels;

  const convolveBand = (image: number, first: number, count: number): void => {
    const scratch = new Scratch();
    const { routines } = scratch;
    const reserveBytes = (bytes: number): number => scratch.reserve(Math.ceil(bytes / 4));
    const top = first * y.stride - y.before;
    const height = extentOf(y, count);
    const from = Math.min(y.size, Math.max(0, top));
    const rows = Math.max(0, Math.min(y.size, top + height) - from);
    const staged = reserveBytes(rows * inRow);
    const band = reserveBytes(2 * height * rowElements);
    const start = (image * y.size + from) * inRow;
    copyBytes(images, start, memory, staged, rows * inRow);
    if (rows < height || inRow < rowElements) memory.fill(0, band, band + 2 * height * rowElements);
    const inside = band + 2 * ((from - top) * rowElements + x.before * channels);
    routines.widenBytes(staged, rows, inRow, Number(images instanceof Int8Array), zeroPoint, inside, rowElements);

    const pixelCount = count * x.outSize;
    const pixels = scratch.grid(band, count, 2 * y.stride * rowElements, x.outSize, 2 * x.stride * channels);
    const tapsInRow = isDepthwise || x.dilation > 1 ? x.taps : 1;
    const taps = scratch.grid(0, y.taps, 2 * y.dilation * rowElements, tapsInRow, 2 * x.dilation * channels);
    const out = reserveBytes((pixelCount + TILE_HEIGHT) * outChannels);
    const place = (address: number): number => (scratch.write(address, filter), address);
    const panels = packedBlock(filter, [], filter.length, place) ?? place(scratch.reserve(filter.length));
    routines.setByteOutput(scaling.zeroPoint, scaling.bounds[0], scaling.bounds[1]);
    if (isDepthwise) routines.depthwiseBytes(pixels, pixelCount, taps, runs.length, panels, outChannels, out);
    else routines.multiplyBytes(pixels, pixelCount, taps, runs.count, runs.pairs, panels, outChannels, out);
    copyBytes(memory, out, result, (image * y.outSize + first) * x.outSize * outChannels, pixelCount * outChannels);
  };

  for (let image = 0, spent = 0; image < batch; image++) {
    for (const { first, count } of bands) {
      if (spent >= SLICE_COST / 4) {
        spent = 0;
        yield;
      }
      convolveBand(image, first, count);
      spent += count * rowCost + 2 ** 14;
    }
  }
}
