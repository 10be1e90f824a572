import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import protobuf from "protobufjs";
import { compress } from "snappyjs";
import { expect } from "vitest";
import { UserError } from "../../../src/engine/support/errors.js";
import { CheckpointFile } from "../../../src/engine/formats/checkpoint/checkpoint-file.js";
import { Table } from "../../../src/engine/formats/checkpoint/table.js";
import { crc32c, maskCrc } from "../../../src/engine/formats/crc32c.js";
import { scratchFolder } from "../../support/graphs.js";

export const MODELS = fileURLToPath(new URL("../../fixtures/models", import.meta.url));

export function copyOf(fixture) {
  const folder = join(scratchFolder(), "copy");
  cpSync(join(MODELS, fixture), folder, { recursive: true });
  return folder;
}

export function rewrite(file, change) {
  writeFileSync(file, change(readFileSync(file)));
}

/** The message of the UserError that the job must end in. */
export async function refusal(job) {
  const error = await Promise.resolve()
    .then(job)
    .then(
      () => "no error",
      (thrown) => thrown,
    );
  expect(error).toBeInstanceOf(UserError);
  return error.message;
}

export function tableEntries(file) {
  return [...new Table(new CheckpointFile(file, file)).entries()];
}

/**
 * A LevelDB table with a block per entry. Today's TensorFlow writes no compressed blocks, but early ones did. `change`
 * gets each block, and its number, before its checksum is taken.
 */
export function tableBytes(entries, { snappy = false, change = (block) => block } = {}) {
  const varints = (...values) => values.reduce((out, value) => out.uint32(value), protobuf.Writer.create()).finish();
  let [bytes, count] = [Buffer.alloc(0), 0];
  const addBlock = (pairs) => {
    const rows = pairs.flatMap(([key, value]) => [
      varints(0, key.length, value.length),
      Buffer.from(key, "latin1"),
      value,
    ]);
    const plain = Buffer.concat([...rows, Buffer.from([0, 0, 0, 0, 1, 0, 0, 0])]);
    const stored = Buffer.concat([change(snappy ? compress(plain) : plain, count++), Buffer.from([snappy ? 1 : 0])]);
    const handle = varints(bytes.length, stored.length - 1);
    bytes = Buffer.concat([bytes, stored, Buffer.from(Uint32Array.of(maskCrc(crc32c(stored))).buffer)]);
    return handle;
  };
  const index = entries.map((entry) => [entry[0], addBlock([entry])]);
  const indexHandle = addBlock(index);
  const handles = Buffer.concat([addBlock([]), indexHandle], 40);
  return Buffer.concat([bytes, handles, Buffer.from("57fb808b247547db", "hex")]);
}
