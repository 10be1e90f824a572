/** Damaged files give a result or a UserError, and nothing else. TENSORSTEP_FUZZ_RUNS sets the inputs per test. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { UserError } from "../../src/engine/errors.js";
import { Checkpoint } from "../../src/engine/formats/checkpoint/checkpoint.js";
import { loadModel } from "../../src/engine/formats/load-model.js";
import { decodeNpy, encodeNpy } from "../../src/engine/formats/npy.js";
import { decodeNpz } from "../../src/engine/formats/npz.js";
import { finishNow } from "../../src/engine/work.js";
import { copyOf, MODELS, tableBytes, tableEntries } from "./support.js";

const RUNS = Number(process.env.TENSORSTEP_FUZZ_RUNS ?? 200);
const TIME_LIMIT = { timeout: 30_000 + 50 * RUNS };

const anywhere = fc.noBias(fc.nat());
const edit = fc.record({
  at: anywhere,
  removed: fc.constantFrom(0, 1, 1, 1, 1, 1, 4, Infinity),
  byte: fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0xff, ...Buffer.from("0123456789"))),
});
const damage = fc.record({ which: anywhere, edits: fc.array(edit, { minLength: 1, maxLength: 3 }) });

function mutated(bytes, edits) {
  return edits.reduce((result, { at, removed, byte }) => {
    const position = at % (result.length || 1);
    return Buffer.concat([result.subarray(0, position), Buffer.of(byte), result.subarray(position + removed)]);
  }, bytes);
}

async function fuzz(attempt) {
  let refused = 0;
  const property = fc.asyncProperty(damage, async ({ which, edits }) => {
    try {
      await attempt((bytes) => mutated(bytes, edits), which);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      refused++;
    }
  });
  await fc.assert(property, { seed: 1, numRuns: RUNS });
  expect(refused).toBeGreaterThan(0);
}

const layouts = readFileSync(join(MODELS, "numpy", "layouts.npz"));

test(".npy", TIME_LIMIT, () => {
  const files = [...decodeNpz(layouts, "layouts.npz").values()].map(encodeNpy);
  return fuzz((mutate, which) => decodeNpy(mutate(files[which % files.length]), "x.npy"));
});

test(".npz", TIME_LIMIT, () => {
  const files = [layouts, readFileSync(join(MODELS, "numpy", "stored.npz"))];
  return fuzz((mutate, which) => decodeNpz(mutate(files[which % files.length]), "x.npz"));
});

const TYPED = ["float16", "complex64", "bool", "string", "int64"].map((dtype) => [`saved_${dtype}`, dtype, ""]);
const SLICED = ["same", "crossed", "joined", "split"].map((key) => [key, "float32", "140 3 5,100:1,2"]);

test.each([
  ["dtypes", "model.index", TYPED],
  ["dtypes-v1", "model", TYPED],
  ["partitioned", "model.index", SLICED],
  ["partitioned-v1", "model", SLICED],
])("the checkpoint %s", TIME_LIMIT, (fixture, name, requests) => {
  const folder = copyOf(fixture);
  const table = join(folder, name);
  const [original, entries] = [readFileSync(table), tableEntries(table)];
  return fuzz((mutate, which) => {
    // Most inputs get right checksums, so that the damage reaches the readers behind them.
    const changed = entries.map(([key, value], index) => [
      key,
      index === (which >> 2) % entries.length ? mutate(value) : value,
    ]);
    writeFileSync(table, which % 4 === 0 ? mutate(original) : tableBytes(changed, { snappy: which % 4 === 1 }));
    const checkpoint = new Checkpoint(join(folder, "model"), (path) => path);
    for (const [key, dtype, shapeAndSlice] of requests) finishNow(checkpoint.read({ key, dtype, shapeAndSlice }));
  });
});

test.each([
  ["meta-graph", "model.ckpt-7.meta"],
  ["saved-model-2", "model/saved_model.pb"],
  ["tfjs-tables", "model.json"],
])("the model %s", TIME_LIMIT, (fixture, name) => {
  const file = join(copyOf(fixture), name);
  const original = readFileSync(file);
  return fuzz((mutate) => {
    writeFileSync(file, mutate(original));
    return loadModel(file);
  });
});
