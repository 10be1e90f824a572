/** TFRecord files: `uint64 length, uint32 crc(length), data, uint32 crc(data)`, over and over. */
import { closeSync, openSync, readSync, statSync } from "node:fs";
import { crc32cOfRange, maskCrc } from "../crc32c.js";
import { fileError, MAX_FILE_BYTES, requireRegularFile } from "../files.js";

const HEADER_BYTES = 12;
const FOOTER_BYTES = 4;
const WINDOW_BYTES = 2 ** 18;

/** Bytes that had to be passed over. */
export interface Damage {
  readonly path: string;
  readonly offset: number;
  readonly length: number;
  /** The file ends in mid-record. */
  readonly isTorn?: boolean;
  /** Otherwise nothing shows how many records were lost. */
  readonly isOneRecord?: boolean;
}

/** Reads record after record through a small window, and holds no file open. The file may grow, or not be there yet. */
export class RecordReader {
  /** Where the next record is looked for. It may be set to any value that it has had. */
  position = 0;
  /** Where the current record begins in the file. */
  offset = 0;
  /** The current record's data is `window[start..end]`, until the next read. */
  window: Buffer = Buffer.alloc(0);
  view: DataView = new DataView(new ArrayBuffer(0));
  start = 0;
  end = 0;
  private windowOffset = 0;
  private filled = 0;
  private fileSize = 0;

  constructor(
    readonly path: string,
    private readonly onDamage: (damage: Damage) => void,
  ) {}

  get data(): Buffer {
    return this.window.subarray(this.start, this.end);
  }

  /** What is left after `next` has returned false: the start of a record that has not been written whole. */
  get tornTail(): Damage | undefined {
    const length = this.fileSize - this.position;
    return length > 0 ? { path: this.path, offset: this.position, length, isTorn: true } : undefined;
  }

  /** Moves to the next sound record, if there is one. */
  next(): boolean {
    for (;;) {
      const offset = this.position;
      if (!this.holds(offset, HEADER_BYTES)) return false;
      const length = this.lengthAt(offset);
      if (length >= 0) {
        if (!this.holds(offset, HEADER_BYTES + length + FOOTER_BYTES)) return false;
        const start = offset - this.windowOffset + HEADER_BYTES;
        if (this.isSound(start, start + length)) {
          this.offset = offset;
          this.start = start;
          this.end = start + length;
          this.position += HEADER_BYTES + length + FOOTER_BYTES;
          return true;
        }
      }
      this.position = this.nextHeaderAfter(offset);
      const skipped = this.position - offset;
      const isOneRecord = length >= 0 && skipped === HEADER_BYTES + length + FOOTER_BYTES;
      this.onDamage({ path: this.path, offset, length: skipped, isOneRecord });
    }
  }

  /** Decodes the next record that can be decoded. */
  read<Item>(decode: (reader: this) => Item): Item | undefined {
    while (this.next()) {
      try {
        return decode(this);
      } catch {
        this.onDamage({ path: this.path, offset: this.offset, length: this.position - this.offset, isOneRecord: true });
      }
    }
    return undefined;
  }

  private isSound(start: number, end: number): boolean {
    return maskCrc(crc32cOfRange(this.view, start, end)) === this.view.getUint32(end, true);
  }

  /** -1 if no header is there. */
  private lengthAt(offset: number): number {
    const at = offset - this.windowOffset;
    const length = this.view.getUint32(at, true);
    const isPossible = this.view.getUint32(at + 4, true) === 0 && length <= MAX_FILE_BYTES;
    return isPossible && this.isSound(at, at + 8) ? length : -1;
  }

  /** A damaged record's length cannot be trusted, as bytes may be missing. A header has a checksum of its own. */
  private nextHeaderAfter(offset: number): number {
    for (let at = offset + 1; this.holds(at, HEADER_BYTES);) {
      // A crash can leave long stretches of zeros. No event is empty, so none starts at the first five of eight.
      const [{ view, windowOffset }, last] = [this, this.windowOffset + this.filled - HEADER_BYTES];
      while (at <= last) {
        if ((view.getInt32(at - windowOffset) | view.getInt32(at - windowOffset + 4)) === 0) at += 5;
        else if (this.lengthAt(at) >= 0) return at;
        else at++;
      }
    }
    return this.fileSize;
  }

  private holds(offset: number, length: number): boolean {
    const isInWindow = offset >= this.windowOffset && offset + length <= this.windowOffset + this.filled;
    return isInWindow || this.fill(offset, length);
  }

  private fill(offset: number, length: number): boolean {
    const action = `read the dump file ${this.path}`;
    let file: number | undefined;
    try {
      const stats = statSync(this.path, { throwIfNoEntry: false });
      if (!stats) return false;
      requireRegularFile(stats, action);
      this.fileSize = stats.size;
      if (offset + length > this.fileSize) return false;
      file = openSync(this.path, "r");
      const wanted = Math.min(Math.max(length, WINDOW_BYTES), this.fileSize - offset);
      if (this.window.length < wanted) {
        this.window = Buffer.allocUnsafeSlow(wanted);
        this.view = new DataView(this.window.buffer);
      }
      this.windowOffset = offset;
      this.filled = readSync(file, this.window, 0, wanted, offset);
      return this.filled >= length;
    } catch (error) {
      throw fileError(action, error);
    } finally {
      if (file !== undefined) closeSync(file);
    }
  }
}
