export function clamp(value: number, least: number, greatest: number): number {
  return Math.max(least, Math.min(greatest, value));
}

/**
 * One direction of the view. It scrolls by itself, since a browser's own scrolling ends at some 30 million pixels.
 * Pixels count from the edge of the cells, so they leave the headers out.
 */
export class Track {
  /** Elements in all. */
  length = 1;
  /** Pixels in sight. */
  extent = 1;
  /** Pixels for one element: far below 1 when zoomed out. */
  size = 1;
  /** The element at the edge, with a fraction. */
  start = 0;

  /** How many elements fit. */
  get span(): number {
    return this.extent / this.size;
  }

  /** Just past the last element in sight. */
  get end(): number {
    return Math.min(this.length, this.start + this.span);
  }

  shows(index: number): boolean {
    return index + 1 > this.start && index < this.end;
  }

  scrollTo(start: number): void {
    this.start = clamp(start, 0, this.length - this.span);
  }

  /** Keeps whatever is at the pixel `pivot` in its place. */
  resize(size: number, pivot = 0): void {
    const held = this.start + pivot / this.size;
    this.size = size;
    this.scrollTo(held - pivot / size);
  }

  pixelOf(index: number): number {
    return (index - this.start) * this.size;
  }

  indexAt(pixel: number): number {
    return clamp(Math.floor(this.start + pixel / this.size), 0, this.length - 1);
  }

  /** A near element comes to the edge, and a far one to the middle. */
  reveal(index: number): void {
    const beyond = Math.max(this.start - index, index + 1 - this.start - this.span);
    if (beyond <= 0) return;
    if (beyond > 2) this.scrollTo(index + 0.5 - this.span / 2);
    else this.scrollTo(index < this.start ? index : index + 1 - this.span);
  }

  /** How many elements make one cell of at least so many pixels. Powers of two let tiles serve many zooms. */
  poolFor(leastPixels: number): number {
    return 2 ** Math.max(0, Math.ceil(Math.log2(leastPixels / this.size)));
  }
}
