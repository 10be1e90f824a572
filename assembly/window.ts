import { finishEight, multiplyAdd } from "./vector";

// These routines slide a window over a padded image, one channel at a time. `pixels` is a table of the addresses at
// which windows begin, and `taps` a table of byte offsets within a window.
//
// Channels are done in eights from last to first. A ragged last eight spills into the next pixel, which is then
// overwritten.

/** Works on three pixels at a time, so `pixels` must have two more entries. */
export function depthwise(
  pixels: usize,
  pixelCount: i32,
  taps: usize,
  tapCount: i32,
  channels: i32,
  filter: usize,
  bias: usize,
  low: f32,
  high: f32,
  out: usize,
): void {
  const tapsEnd = taps + (tapCount << 2);
  const pixelBytes = channels << 2;
  for (const end = pixels + (pixelCount << 2); pixels < end; pixels += 12, out += 3 * pixelBytes) {
    for (let channel = (pixelBytes - 1) & ~31; channel >= 0; channel -= 32) {
      const pixel0: usize = load<u32>(pixels) + channel;
      const pixel1: usize = load<u32>(pixels, 4) + channel;
      const pixel2: usize = load<u32>(pixels, 8) + channel;
      let left0 = f32x4.splat(0);
      let left1 = left0;
      let left2 = left0;
      let right0 = left0;
      let right1 = left0;
      let right2 = left0;
      let weights = filter + channel;
      let tap = taps;
      do {
        const offset: usize = load<u32>(tap);
        const left = v128.load(weights);
        const right = v128.load(weights, 16);
        left0 = multiplyAdd(left0, v128.load(pixel0 + offset), left);
        right0 = multiplyAdd(right0, v128.load(pixel0 + offset, 16), right);
        left1 = multiplyAdd(left1, v128.load(pixel1 + offset), left);
        right1 = multiplyAdd(right1, v128.load(pixel1 + offset, 16), right);
        left2 = multiplyAdd(left2, v128.load(pixel2 + offset), left);
        right2 = multiplyAdd(right2, v128.load(pixel2 + offset, 16), right);
        weights += pixelBytes;
        tap += 4;
      } while (tap !== tapsEnd);
      const lows = f32x4.splat(low);
      const highs = f32x4.splat(high);
      finishEight(out + channel, left0, right0, bias + channel, lows, highs);
      if (pixels + 4 < end) finishEight(out + channel + pixelBytes, left1, right1, bias + channel, lows, highs);
      if (pixels + 8 < end) finishEight(out + channel + 2 * pixelBytes, left2, right2, bias + channel, lows, highs);
    }
  }
}

/** Like TensorFlow's, it drops NaN and never gives less than the lowest finite number. */
export function maxPool(pixels: usize, pixelCount: i32, taps: usize, tapCount: i32, channels: i32, out: usize): void {
  const pixelBytes = channels << 2;
  for (let pixel = 0; pixel < pixelCount; pixel++, out += pixelBytes) {
    for (let channel = (pixelBytes - 1) & ~31; channel >= 0; channel -= 32) {
      const start: usize = load<u32>(pixels + (pixel << 2)) + channel;
      let left = f32x4.splat(-f32.MAX_VALUE);
      let right = left;
      for (let tap = 0; tap < tapCount; tap++) {
        const at = start + load<u32>(taps + (tap << 2));
        left = f32x4.pmax(left, v128.load(at));
        right = f32x4.pmax(right, v128.load(at, 16));
      }
      v128.store(out + channel, left);
      v128.store(out + channel, right, 16);
    }
  }
}

/** `counts` says for each pixel how many of its taps are not padding. */
export function averagePool(
  pixels: usize,
  pixelCount: i32,
  taps: usize,
  tapCount: i32,
  channels: i32,
  counts: usize,
  out: usize,
): void {
  const pixelBytes = channels << 2;
  for (let pixel = 0; pixel < pixelCount; pixel++, out += pixelBytes) {
    const count = f32x4.splat(f32(load<u32>(counts + (pixel << 2))));
    for (let channel = (pixelBytes - 1) & ~31; channel >= 0; channel -= 32) {
      const start: usize = load<u32>(pixels + (pixel << 2)) + channel;
      let left = f32x4.splat(0);
      let right = left;
      for (let tap = 0; tap < tapCount; tap++) {
        const at = start + load<u32>(taps + (tap << 2));
        left = f32x4.add(left, v128.load(at));
        right = f32x4.add(right, v128.load(at, 16));
      }
      v128.store(out + channel, f32x4.div(left, count));
      v128.store(out + channel, f32x4.div(right, count), 16);
    }
  }
}
