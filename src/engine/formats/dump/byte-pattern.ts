/** A few bytes of one record, to be known again in others. Three more bytes must be there after them. */
export class BytePattern {
  length = 0;
  private readonly words: number[] = [];

  static of(view: DataView, start: number, end: number): BytePattern {
    const pattern = new BytePattern();
    pattern.take(view, start, end);
    return pattern;
  }

  take(view: DataView, start: number, end: number): void {
    this.length = end - start;
    for (let word = 0, at = start; at < end; word++, at += 4) this.words[word] = view.getInt32(at, true);
  }

  isAt(view: DataView, start: number, end: number): boolean {
    const { length, words } = this;
    if (start + length > end) return false;
    const whole = length >> 2;
    for (let word = 0; word < whole; word++) if (view.getInt32(start + 4 * word, true) !== words[word]) return false;
    const rest = length & 3;
    return rest === 0 || (view.getInt32(start + 4 * whole, true) ^ words[whole]) << (32 - 8 * rest) === 0;
  }
}
