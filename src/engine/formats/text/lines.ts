/** Turns offsets into lines and columns, both counted from 1. */
export class LineIndex {
  private readonly starts: number[];

  constructor(text: string) {
    this.starts = [text.startsWith("\ufeff") ? 1 : 0];
    for (const lineBreak = /\r\n?|\n/g; lineBreak.test(text);) this.starts.push(lineBreak.lastIndex);
  }

  lineOf(offset: number): number {
    let [low, high] = [1, this.starts.length];
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if (this.starts[middle - 1] <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  columnOf(offset: number): number {
    return offset - this.starts[this.lineOf(offset) - 1] + 1;
  }
}
