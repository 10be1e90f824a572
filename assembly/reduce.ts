import { exp32 } from "./functions";

const enum Fold {
  Sum,
  Max,
  Min,
}

// Totals are float64, as in the plain kernels.

// @inline
function identity(fold: Fold): v128 {
  return f64x2.splat(fold === Fold.Sum ? 0 : fold === Fold.Max ? -Infinity : Infinity);
}

// @inline
function combine(fold: Fold, a: v128, b: v128): v128 {
  if (fold === Fold.Sum) return f64x2.add(a, b);
  if (fold === Fold.Max) return f64x2.max(a, b);
  return f64x2.min(a, b);
}

// @inline
function loadPair(at: usize): v128 {
  return f64x2.promote_low_f32x4(v128.load64_zero(at));
}

// @inline
function foldRun(fold: Fold, at: usize, count: i32): f64 {
  const end = at + (count << 2);
  let total = identity(fold);
  let other = total;
  for (; at + 16 <= end; at += 16) {
    total = combine(fold, total, loadPair(at));
    other = combine(fold, other, loadPair(at + 8));
  }
  total = combine(fold, total, other);
  total = combine(fold, total, v128.shuffle<u64>(total, total, 1, 0));
  for (; at < end; at += 4) total = combine(fold, total, f64x2.splat(load<f32>(at)));
  return f64x2.extract_lane(total, 0);
}

/** Four totals at a time, since each addition waits for the one before. */
function sumOf(at: usize, count: i32): f64 {
  let first = f64x2.splat(0);
  let second = first;
  let third = first;
  let fourth = first;
  for (const end = at + ((count & ~7) << 2); at < end; at += 32) {
    first = f64x2.add(first, loadPair(at));
    second = f64x2.add(second, loadPair(at + 8));
    third = f64x2.add(third, loadPair(at + 16));
    fourth = f64x2.add(fourth, loadPair(at + 24));
  }
  const total = f64x2.add(f64x2.add(first, second), f64x2.add(third, fourth));
  return f64x2.extract_lane(total, 0) + f64x2.extract_lane(total, 1) + foldRun(Fold.Sum, at, count & 7);
}

/** One total for each row. */
export function foldRows(fold: Fold, source: usize, rows: i32, columns: i32, totals: usize): void {
  for (let row = 0; row < rows; row++) {
    const at = source + ((row * columns) << 2);
    store<f64>(totals + (row << 3), fold === Fold.Sum ? sumOf(at, columns) : foldRun(fold, at, columns));
  }
}

/** One total for each column. */
export function foldColumns(fold: Fold, source: usize, rows: i32, columns: i32, totals: usize): void {
  for (let column = 0; column < columns; column += 4) {
    let left = identity(fold);
    let right = left;
    for (let row = 0, at = source + (column << 2); row < rows; row++, at += columns << 2) {
      left = combine(fold, left, loadPair(at));
      right = combine(fold, right, loadPair(at + 8));
    }
    v128.store(totals + (column << 3), left);
    v128.store(totals + (column << 3), right, 16);
  }
}

/** It passes over NaN. */
function largestIn(at: usize, count: i32): f32 {
  const end = at + (count << 2);
  let largest = f32x4.splat(-Infinity);
  for (; at + 16 <= end; at += 16) largest = f32x4.pmax(largest, v128.load(at));
  for (; at < end; at += 4) largest = f32x4.pmax(largest, v128.load32_splat(at));
  largest = f32x4.pmax(largest, v128.shuffle<u64>(largest, largest, 1, 0));
  return f32x4.extract_lane(f32x4.pmax(largest, v128.shuffle<u32>(largest, largest, 1, 0, 3, 2)), 0);
}

/** Each row's last vector spills into the next row of `out`, which is then overwritten. A NaN spreads through the sum. */
export function softmax(logits: usize, rows: i32, columns: i32, out: usize): void {
  const rowBytes: usize = columns << 2;
  for (let row = 0; row < rows; row++, logits += rowBytes, out += rowBytes) {
    const largest = f32x4.splat(largestIn(logits, columns));
    let at: usize = 0;
    do {
      v128.store(out + at, exp32(f32x4.sub(v128.load(logits + at), largest)));
      at += 16;
    } while (at < rowBytes);
    const sum = f32x4.splat(f32(sumOf(out, columns)));
    for (at = 0; at < rowBytes; at += 16) v128.store(out + at, f32x4.div(v128.load(out + at), sum));
  }
}
