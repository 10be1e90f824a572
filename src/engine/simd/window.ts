import type { Work } from "../support/work.js";
import type { Collector } from "./collector.js";
import { type Epilogue, MAX_PACKED_FLOATS, multiply, PANEL_WIDTH, SLICE_COST, stageBias, stagePanels } from "./gemm.js";
import type { Source } from "./resident.js";
import type { Address } from "./routines.js";
import { Scratch } from "./scratch.js";
import { type Span, spansOf } from "./spans.js";
import { partsFor, share } from "./threads.js";

/** How a window moves along one spatial axis. */
export interface WindowAxis {
  readonly size: number;
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  /** The padding before the first element. */
  readonly before: number;
  readonly outSize: number;
}

/** Images with their channels last, and a window over them. None is empty, and none holds a denormal. */
export interface Images {
  readonly data: Source;
  readonly batch: number;
  readonly y: WindowAxis;
  readonly x: WindowAxis;
  readonly channels: number;
}

/** Floats of input and output in one band of rows, which should stay in the second-level cache. */
const BAND_FLOATS = 2 ** 16;
/** Neighbouring bands overlap, so very thin ones would mostly stage the same rows again. */
const MIN_BAND_ROWS = 4;
const MAX_BAND_FLOATS = 2 ** 19;
/** A routine that loads each operand for one use takes as long as this many multiply-adds of a matrix product. */
export const TAP_COST = 3;
/** The depthwise routine reads the table of pixels past its end, by up to this many. */
const SPARE_PIXELS = 2;

/** How many elements of the padded axis `count` neighbouring windows cover. */
function extentOf({ taps, stride, dilation }: WindowAxis, count: number): number {
  return (count - 1) * stride + (taps - 1) * dilation + 1;
}

function paddedWidthOf({ x }: Images): number {
  return Math.max(x.before + x.size, extentOf(x, x.outSize));
}

/** Whether one row of the result can be computed within the scratch memory, and between two yields. */
export function canSlide(images: Images): boolean {
  const { y, x, channels } = images;
  const patch = y.taps * x.taps * channels;
  return (
    extentOf(y, 1) * paddedWidthOf(images) * channels <= MAX_BAND_FLOATS &&
    Math.max(patch, x.outSize) * PANEL_WIDTH <= MAX_PACKED_FLOATS &&
    patch * x.outSize * PANEL_WIDTH <= SLICE_COST
  );
}

/** The tables that routines walk a staged band with. */
interface Band {
  readonly scratch: Scratch;
  readonly pixels: Address;
  readonly maxPixels: number;
  /** Byte distances between the rows and between the columns of a window. */
  readonly tapSteps: readonly [number, number];
}

interface Pass {
  readonly padding: number;
  /** The result's channels that this pass computes, and how many it has in all. */
  readonly columns: Span;
  readonly outChannels: number;
  readonly costPerPixel: number;
  /** Stages what all bands need, and returns what computes one of them from the result's row `firstRow` on. */
  prepare(band: Band): (pixelCount: number, out: Address, firstRow: number) => void;
}

/** Fills what lies left and right of the image in each row of a band. */
function padSides(scratch: Scratch, band: Address, images: Images, rows: number, padding: number): void {
  const { x, channels } = images;
  const [length, paddedLength] = [x.size * channels, paddedWidthOf(images) * channels];
  if (length === paddedLength) return;
  const left = x.before * channels;
  const line = scratch.reserve(paddedLength - length);
  scratch.fill(line, paddedLength - length, padding);
  scratch.routines.copyRows(line, 0, rows, left, band, paddedLength);
  scratch.routines.copyRows(line, 0, rows, paddedLength - length - left, band + (left + length) * 4, paddedLength);
}

/** Stages the padded rows that some rows of the result need. The padding at their sides is already there. */
function stageRows(scratch: Scratch, to: Address, images: Images, image: number, rows: Span, padding: number): void {
  const { data, y, x, channels } = images;
  const [length, paddedLength] = [x.size * channels, paddedWidthOf(images) * channels];
  const [top, height] = [rows.first * y.stride - y.before, extentOf(y, rows.count)];
  const first = Math.min(height, Math.max(0, -top));
  const end = Math.max(first, Math.min(height, y.size - top));
  if (first > 0) scratch.fill(to, first * paddedLength, padding);
  if (end < height) scratch.fill(to + end * paddedLength * 4, (height - end) * paddedLength, padding);
  const block = { start: (image * y.size + top + first) * length, rows: end - first, columns: length, stride: length };
  if (end > first) scratch.writeBlock(to + (first * paddedLength + x.before * channels) * 4, data, block, paddedLength);
}

function* slide(images: Images, pass: Pass, result: Collector): Work<void> {
  const { batch, y, x, channels } = images;
  const { padding, columns, outChannels, costPerPixel } = pass;
  const paddedLength = paddedWidthOf(images) * channels;
  const [floatsPerRow, costPerRow] = [paddedLength * y.stride + x.outSize * columns.count, x.outSize * costPerPixel];
  const fitting = Math.min(Math.max(MIN_BAND_ROWS, BAND_FLOATS / floatsPerRow), MAX_BAND_FLOATS / floatsPerRow);
  const bands = spansOf(y.outSize, Math.floor(Math.min(fitting, SLICE_COST / costPerRow)));
  const height = bands[0].count;
  const bandsPerSlice = Math.floor(SLICE_COST / (height * (costPerRow + floatsPerRow * TAP_COST) + 2 ** 14));

  for (const slice of spansOf(batch * bands.length, bandsPerSlice)) {
    const scratch = new Scratch();
    const stagedFloats = extentOf(y, height) * paddedLength;
    const staged = scratch.reserve(stagedFloats);
    padSides(scratch, staged, images, extentOf(y, height), padding);
    const maxPixels = height * x.outSize;
    const buffer = scratch.reserve(maxPixels * columns.count);
    const pixels = scratch.grid(staged, height, y.stride * paddedLength * 4, x.outSize, x.stride * channels * 4);
    scratch.writeTable(pixels + maxPixels * 4, SPARE_PIXELS, () => staged);
    const tapSteps = [y.dilation * paddedLength * 4, x.dilation * channels * 4] as const;
    const compute = pass.prepare({ scratch, pixels, maxPixels, tapSteps });

    for (let index = slice.first; index < slice.first + slice.count; index++) {
      const [image, rows] = [Math.floor(index / bands.length), bands[index % bands.length]];
      stageRows(scratch, staged, images, image, rows, padding);
      const start = (image * y.outSize + rows.first) * x.outSize * outChannels + columns.first;
      const out = columns.count === outChannels ? result.placeOf(start, buffer) : buffer;
      compute(rows.count * x.outSize, out, rows.first);
      result.takeBlock(scratch, out, {
        start,
        rows: rows.count * x.outSize,
        columns: columns.count,
        stride: outChannels,
      });
    }
    yield;
  }
}

export function* convolve(images: Images, filter: Float32Array, epilogue: Epilogue, result: Collector): Work<void> {
  const { y, x, channels } = images;
  const depth = y.taps * x.taps * channels;
  const matrix = { data: filter, start: 0, rows: depth, columns: filter.length / depth, isTransposed: false };
  // Without dilation, each row of a window is one run of floats.
  const runsPerRow = x.dilation === 1 ? 1 : x.taps;
  const runCount = y.taps * runsPerRow;
  const width = Math.min(MAX_PACKED_FLOATS / Math.max(depth, x.outSize), SLICE_COST / (depth * x.outSize));

  for (const columns of spansOf(matrix.columns, Math.floor(width), PANEL_WIDTH)) {
    const prepare: Pass["prepare"] = ({ scratch, pixels, tapSteps }) => {
      const runs = scratch.grid(0, y.taps, tapSteps[0], runsPerRow, tapSteps[1]);
      const product = {
        rows: pixels,
        runs,
        runCount,
        runLength: depth / runCount,
        panels: stagePanels(scratch, matrix, { first: 0, count: depth }, columns),
        columns: columns.count,
        addend: stageBias(scratch, epilogue, columns),
        addendStride: 0,
        low: epilogue.low,
        high: epilogue.high,
      };
      return (count, out) => multiply(product, count, out);
    };
    const costPerPixel = depth * Math.max(PANEL_WIDTH, columns.count);
    yield* slide(images, { padding: 0, columns, outChannels: matrix.columns, costPerPixel, prepare }, result);
  }
}

/** A pass in which each channel of the result comes from the same channel of the input. */
function slideByChannel(
  images: Images,
  padding: number,
  result: Collector,
  prepare: (band: Band, taps: Address, tapCount: number) => ReturnType<Pass["prepare"]>,
): Work<void> {
  const { y, x, channels } = images;
  const tapCount = y.taps * x.taps;
  const pass: Pass = {
    padding,
    columns: { first: 0, count: channels },
    outChannels: channels,
    costPerPixel: tapCount * Math.max(PANEL_WIDTH, channels) * TAP_COST,
    prepare: (band) =>
      prepare(band, band.scratch.grid(0, y.taps, band.tapSteps[0], x.taps, band.tapSteps[1]), tapCount),
  };
  return slide(images, pass, result);
}

export function convolveDepthwise(
  images: Images,
  filter: Float32Array,
  epilogue: Epilogue,
  result: Collector,
): Work<void> {
  const { channels } = images;
  return slideByChannel(images, 0, result, ({ scratch, pixels }, taps, tapCount) => {
    const weights = scratch.reserve(filter.length);
    scratch.write(weights, filter);
    const bias = stageBias(scratch, epilogue, { first: 0, count: channels });
    const { low, high } = epilogue;
    return (pixelCount, out) => {
      // A ragged last eight spills into the next pixel, which might be another thread's.
      const parts = channels % PANEL_WIDTH === 0 ? partsFor(pixelCount * filter.length * TAP_COST) : 1;
      share("depthwise", parts, pixelCount, SPARE_PIXELS + 1, ({ first, count }) => {
        const to = out + first * channels * 4;
        return [pixels + first * 4, count, taps, tapCount, channels, weights, bias, low, high, to];
      });
    };
  });
}

export function poolMaxima(images: Images, result: Collector): Work<void> {
  return slideByChannel(images, -Infinity, result, ({ scratch, pixels }, taps, tapCount) => {
    return (count, out) => scratch.routines.maxPool(pixels, count, taps, tapCount, images.channels, out);
  });
}

function tapsInside({ size, taps, stride, before }: WindowAxis, position: number): number {
  const start = position * stride - before;
  return Math.min(size, start + taps) - Math.max(0, start);
}

export function poolAverages(images: Images, result: Collector): Work<void> {
  const { y, x, channels } = images;
  return slideByChannel(images, 0, result, ({ scratch, pixels, maxPixels }, taps, tapCount) => {
    const counts = scratch.reserve(maxPixels);
    return (count, out, firstRow) => {
      const inside = (pixel: number): number =>
        tapsInside(y, firstRow + Math.floor(pixel / x.outSize)) * tapsInside(x, pixel % x.outSize);
      scratch.writeTable(counts, count, inside);
      scratch.routines.averagePool(pixels, count, taps, tapCount, channels, counts, out);
    };
  });
}
