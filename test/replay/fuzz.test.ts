import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Controller } from "../../src/engine/debug/controller.js";
import { UserError } from "../../src/engine/errors.js";
import { copyOf, framed, open, recordsOf } from "./support.js";

const edits = fc.array(fc.record({ at: fc.noBias(fc.nat()), byte: fc.nat(255) }), { minLength: 1, maxLength: 6 });

async function playWhole(folder: string) {
  try {
    const { backend } = await open(folder);
    const controller = new Controller(backend);
    for (let stop; (stop = await controller.resume("continue"));) {
      if (stop.event.kind === "op") backend.sources.locate(stop.event.node);
    }
  } catch (error) {
    expect(error).toBeInstanceOf(UserError);
  }
}

// With its checksums mended, a V2 file's damage gets past the framing and into the messages.
test.each(["loops_full_tensor", "gradient", "session", "v1_loop", "v1_decoys"])(
  "a mutated %s is replayed or refused",
  async (name) => {
    const folder = copyOf(name);
    const files = readdirSync(folder, { recursive: true, encoding: "utf8" })
      .sort()
      .map((file) => join(folder, file))
      .filter((path) => statSync(path).isFile() && statSync(path).size > 0);
    const graphs = files.filter((path) => path.includes("graph"));
    const property = fc.asyncProperty(
      fc.oneof(fc.constantFrom(...files), fc.constantFrom(...graphs)),
      edits,
      fc.boolean(),
      async (path, changes, mends) => {
        const original = readFileSync(path);
        const isFramed = mends && path.includes("tfdbg_events");
        const pieces = isFramed ? recordsOf(path) : [Buffer.from(original)];
        for (const { at, byte } of changes) {
          const piece = pieces[at % pieces.length];
          piece[(at >> 8) % piece.length] = byte;
        }
        writeFileSync(path, isFramed ? framed(pieces) : pieces[0]);
        await playWhole(folder).finally(() => writeFileSync(path, original));
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 80, endOnFailure: true });
  },
);
