/** Rearranges a row-major matrix as panels of eight columns, each in row order. The last is filled up with zeros. */
export function packPanels(source: usize, rows: i32, columns: i32, out: usize): void {
  const rowBytes = columns << 2;
  for (let column = 0; column < columns; column += 8) {
    const remaining = i32x4.splat(columns - column);
    const leftMask = i32x4.gt_s(remaining, i32x4(0, 1, 2, 3));
    const rightMask = i32x4.gt_s(remaining, i32x4(4, 5, 6, 7));
    let at = source + (column << 2);
    for (const end = out + (rows << 5); out < end; out += 32, at += rowBytes) {
      v128.store(out, v128.and(v128.load(at), leftMask));
      v128.store(out, v128.and(v128.load(at, 16), rightMask), 16);
    }
  }
}

/** Copies rows that lie a stride apart on each side. Unlike most routines, it writes nothing beside them. */
export function copyRows(source: usize, sourceStride: i32, rows: i32, columns: i32, out: usize, stride: i32): void {
  const rowBytes: usize = columns << 2;
  for (let row = 0; row < rows; row++, source += sourceStride << 2, out += stride << 2) {
    let at: usize = 0;
    for (; at + 32 <= rowBytes; at += 32) {
      v128.store(out + at, v128.load(source + at));
      v128.store(out + at, v128.load(source + at, 16), 16);
    }
    if (at + 16 <= rowBytes) {
      v128.store(out + at, v128.load(source + at));
      at += 16;
    }
    for (; at < rowBytes; at += 4) store<u32>(out + at, load<u32>(source + at));
  }
}

/** It too writes nothing beside them. */
export function fill(out: usize, count: i32, value: f32): void {
  const end = out + (count << 2);
  const values = f32x4.splat(value);
  for (; out + 64 <= end; out += 64) {
    v128.store(out, values);
    v128.store(out, values, 16);
    v128.store(out, values, 32);
    v128.store(out, values, 48);
  }
  for (; out + 16 <= end; out += 16) v128.store(out, values);
  for (; out < end; out += 4) store<f32>(out, value);
}

/** Repeats each of `rows` floats to fill a row. */
export function spread(source: usize, rows: i32, columns: i32, out: usize): void {
  for (let row = 0; row < rows; row++) {
    const value = v128.load32_splat(source + (row << 2));
    let at = out + ((row * columns) << 2);
    for (const end = at + (columns << 2); at < end; at += 16) v128.store(at, value);
  }
}

/** Repeats a row of `columns` floats `rows` times. */
export function repeatRow(source: usize, rows: i32, columns: i32, out: usize): void {
  const rowBytes: usize = columns << 2;
  for (let row = 0; row < rows; row++, out += rowBytes) {
    for (let at: usize = 0; at < rowBytes; at += 16) v128.store(out + at, v128.load(source + at));
  }
}

export function transpose(source: usize, rows: i32, columns: i32, out: usize): void {
  const inBytes = columns << 2;
  const outBytes = rows << 2;
  const wholeRows = rows & ~3;
  const wholeColumns = columns & ~3;
  // In bands of sixteen rows, so that each cache line of the result is written in one go.
  for (let band = 0; band < wholeRows; band += 16) {
    const bandEnd = min(band + 16, wholeRows);
    for (let column = 0; column < wholeColumns; column += 4) {
      for (let row = band; row < bandEnd; row += 4) {
        transposeFour(source + row * inBytes + (column << 2), inBytes, out + column * outBytes + (row << 2), outBytes);
      }
    }
  }
  for (let row = 0; row < rows; row++) {
    for (let column = row < wholeRows ? wholeColumns : 0; column < columns; column++) {
      store<u32>(out + column * outBytes + (row << 2), load<u32>(source + row * inBytes + (column << 2)));
    }
  }
}

// @inline
function transposeFour(source: usize, inBytes: i32, out: usize, outBytes: i32): void {
  const a = v128.load(source);
  const b = v128.load(source + inBytes);
  const c = v128.load(source + 2 * inBytes);
  const d = v128.load(source + 3 * inBytes);
  const abLow = v128.shuffle<u32>(a, b, 0, 4, 1, 5);
  const abHigh = v128.shuffle<u32>(a, b, 2, 6, 3, 7);
  const cdLow = v128.shuffle<u32>(c, d, 0, 4, 1, 5);
  const cdHigh = v128.shuffle<u32>(c, d, 2, 6, 3, 7);
  v128.store(out, v128.shuffle<u32>(abLow, cdLow, 0, 1, 4, 5));
  v128.store(out + outBytes, v128.shuffle<u32>(abLow, cdLow, 2, 3, 6, 7));
  v128.store(out + 2 * outBytes, v128.shuffle<u32>(abHigh, cdHigh, 0, 1, 4, 5));
  v128.store(out + 3 * outBytes, v128.shuffle<u32>(abHigh, cdHigh, 2, 3, 6, 7));
}
