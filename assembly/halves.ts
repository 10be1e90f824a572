// float16 and bfloat16 values are held in float32. These round to them in place, to nearest and ties to even.

export function roundToFloat16(start: usize, count: i32): void {
  for (let at = start, end = start + (count << 2); at < end; at += 16) {
    const x = v128.load(at);
    const magnitude = f32x4.abs(x);
    // Adding a power of two that is 2^13 times as large pushes out the thirteen bits that float16 lacks.
    const power = v128.and(x, f32x4.splat(Infinity));
    const inRange = f32x4.pmin(f32x4.pmax(power, f32x4.splat(1.0 / 16384)), f32x4.splat(32768));
    const pusher = f32x4.mul(inRange, f32x4.splat(8192));
    const rounded = f32x4.sub(f32x4.add(magnitude, pusher), pusher);
    const limited = v128.bitselect(f32x4.splat(Infinity), rounded, f32x4.gt(rounded, f32x4.splat(65504)));
    v128.store(at, v128.or(limited, v128.xor(x, magnitude)));
  }
}

export function roundToBfloat16(start: usize, count: i32): void {
  for (let at = start, end = start + (count << 2); at < end; at += 16) {
    const x = v128.load(at);
    const half = i32x4.add(i32x4.splat(0x7fff), v128.and(i32x4.shr_u(x, 16), i32x4.splat(1)));
    const rounded = v128.andnot(i32x4.add(x, half), i32x4.splat(0xffff));
    v128.store(at, v128.bitselect(rounded, f32x4.splat(NaN), f32x4.eq(x, x)));
  }
}
