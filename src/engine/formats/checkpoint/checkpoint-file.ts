import { closeSync, openSync, readSync, statSync } from "node:fs";
import { messageOf, OpError, UserError } from "../../support/errors.js";
import { formatBytes } from "../../support/wording.js";
import type { Work } from "../../support/work.js";
import { crc32c } from "../crc32c.js";
import { fileError, MAX_FILE_BYTES, refuseGitLfsPointer, requireRegularFile } from "../files.js";

const POINTER_BYTES = 64;
/** A few milliseconds of reading and checking. */
export const CHUNK_BYTES = 2 ** 22;

/** A file that is read by ranges. It stays open only during a read, as a restore may be abandoned between any two. */
export class CheckpointFile {
  readonly size: number;

  /** `name` is for messages. */
  constructor(
    private readonly path: string,
    readonly name: string,
  ) {
    try {
      const stats = statSync(path);
      requireRegularFile(stats, this.action);
      this.size = stats.size;
    } catch (error) {
      throw fileError(this.action, error);
    }
    refuseGitLfsPointer(this.read(0, Math.min(this.size, POINTER_BYTES)), name, "the checkpoint's data");
  }

  requireRange(offset: number, length: number): void {
    if (offset < 0 || length < 0 || offset + length > this.size) throw this.damaged("it is cut short");
  }

  read(offset: number, length: number): Buffer {
    this.requireRange(offset, length);
    if (length > MAX_FILE_BYTES) {
      throw new UserError(`Cannot ${this.action}: one value takes ${formatBytes(length)}, and the limit is 2 GiB.`);
    }
    const bytes = Buffer.allocUnsafe(length);
    this.readInto(offset, bytes);
    return bytes;
  }

  /** Fills the bytes, and returns their checksum. */
  *readChecked(offset: number, bytes: Uint8Array): Work<number> {
    let crc = 0;
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      const chunk = bytes.subarray(start, start + CHUNK_BYTES);
      this.readInto(offset + start, chunk);
      crc = crc32c(chunk, crc);
      yield;
    }
    return crc;
  }

  readInto(offset: number, bytes: Uint8Array): void {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(this.path, "r");
      for (let filled = 0; filled < bytes.length;) {
        const count = readSync(descriptor, bytes, filled, bytes.length - filled, offset + filled);
        if (count === 0) throw this.damaged("it is cut short");
        filled += count;
      }
    } catch (error) {
      throw fileError(this.action, error);
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  damaged(how: string): UserError {
    return new UserError(`The checkpoint file ${this.name} is damaged: ${how}. Copy or save the checkpoint again.`);
  }

  /** Runs a decoder of this file's bytes, and blames the file if it throws. */
  decoding<Result>(decode: () => Result): Result {
    try {
      return decode();
    } catch (error) {
      if (error instanceof OpError) throw new UserError(`Cannot ${this.action}. ${error.message}.`);
      throw error instanceof UserError ? error : this.damaged(messageOf(error));
    }
  }

  private get action(): string {
    return `read the checkpoint file ${this.name}`;
  }
}
