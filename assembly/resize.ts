/** TensorFlow's own form: an infinite end gives NaN even where its weight is 0. */
// @inline
function lerp(low: v128, high: v128, fraction: v128): v128 {
  return f32x4.add(low, f32x4.mul(f32x4.sub(high, low), fraction));
}

/**
 * One row of a bilinear resize, `down` of the way from the row `top` to the row `bottom`. For each of its pixels,
 * `lefts` and `rights` have byte offsets into those rows, and `fractions` how far it lies between them.
 *
 * A pixel's last vector spills into the next pixel, which is then overwritten.
 */
export function blendRow(
  top: usize,
  bottom: usize,
  down: f32,
  lefts: usize,
  rights: usize,
  fractions: usize,
  width: i32,
  channels: i32,
  out: usize,
): void {
  const pixelBytes: usize = channels << 2;
  for (let entry = 0; entry < width << 2; entry += 4, out += pixelBytes) {
    const left: usize = load<u32>(lefts + entry);
    const right: usize = load<u32>(rights + entry);
    const across = v128.load32_splat(fractions + entry);
    for (let at: usize = 0; at < pixelBytes; at += 16) {
      const upper = lerp(v128.load(top + left + at), v128.load(top + right + at), across);
      const lower = lerp(v128.load(bottom + left + at), v128.load(bottom + right + at), across);
      v128.store(out + at, lerp(upper, lower, f32x4.splat(down)));
    }
  }
}
