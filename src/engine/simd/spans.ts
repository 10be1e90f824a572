/** A range of rows or columns. */
export interface Span {
  readonly first: number;
  readonly count: number;
}

export function roundUp(count: number, multiple: number): number {
  return Math.ceil(count / multiple) * multiple;
}

/** The length of each of `spansOf` but the last. */
export function spanSizeOf(total: number, limit: number, multiple = 1): number {
  return roundUp(total / Math.ceil(total / Math.max(multiple, limit - (limit % multiple))), multiple);
}

/** Cuts `total` into near-equal spans of at most `limit`, which start at multiples of `multiple`. */
export function spansOf(total: number, limit: number, multiple = 1): Span[] {
  const size = spanSizeOf(total, limit, multiple);
  const spans: Span[] = [];
  for (let first = 0; first < total; first += size) spans.push({ first, count: Math.min(size, total - first) });
  return spans;
}
