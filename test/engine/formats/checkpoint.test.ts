import { cpSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { Checkpoint } from "../../../src/engine/formats/checkpoint/checkpoint.js";
import { checkpointSchema } from "../../../src/engine/formats/checkpoint/stored.js";
import { loadModel } from "../../../src/engine/formats/load-model.js";
import { decodeNpz } from "../../../src/engine/formats/npz.js";
import { textOf } from "../../../src/engine/tensor/text.js";
import { runSync } from "../../../src/engine/support/work.js";
import { scratchFolder } from "../../support/graphs.js";
import { runProgram } from "../../support/run.js";
import { copyOf, MODELS, refusal, rewrite, tableBytes, tableEntries } from "./support.js";

const PREFIX = "model.ckpt-7";
const META = `${PREFIX}.meta`;
const SHARD = `${PREFIX}.data-00000-of-00001`;

const read = (prefix, key, dtype = "float32") =>
  runSync(new Checkpoint(prefix, (path) => path).read({ key, dtype, shapeAndSlice: "" }));

async function restoredPrefix(program, checkpoint) {
  const model = await loadModel(program, { checkpoint });
  expect(model.cannotRun).toBeUndefined();
  expect(model.restoresVariables).toBe(true);
  return textOf([...model.setup[0].feeds.values()].at(-1).strings[0]);
}

describe("finding the checkpoint", () => {
  test.each([PREFIX, `${PREFIX}.index`, SHARD, META, "checkpoint", "."])("from %s, in another folder", async (name) => {
    const folder = copyOf("meta-graph");
    expect(await restoredPrefix(join(MODELS, "meta-graph", META), join(folder, name))).toBe(join(folder, PREFIX));
  });

  test.each([PREFIX, `${PREFIX}-00001-of-00002`, `${PREFIX}-?????-of-00002`, "."])(
    "V1 shards from %s",
    async (name) => {
      const folder = join(MODELS, "meta-graph-v1-sharded");
      const prefix = await restoredPrefix(join(folder, META), join(folder, name));
      expect([read(prefix, "weights").shape, read(prefix, "bias").shape]).toEqual([[3, 2], [2]]);
    },
  );

  test.each(["/home/trainer/run/model.ckpt-7", "C:\\\\runs\\\\model.ckpt-7"])("that moved from %s", async (path) => {
    const folder = copyOf("meta-graph");
    renameSync(join(folder, META), join(folder, "graph.meta"));
    writeFileSync(
      join(folder, "checkpoint"),
      `\ufeffmodel_checkpoint_path: "${path}"\r\nlast_preserved_timestamp: 1.5`,
    );
    expect(await restoredPrefix(join(folder, "graph.meta"))).toBe(join(folder, PREFIX));
  });

  test("of a MetaGraph prefers its own to the latest", async () => {
    const folder = copyOf("meta-graph");
    writeFileSync(join(folder, "checkpoint"), 'model_checkpoint_path: "model.ckpt-8"');
    expect(await restoredPrefix(join(folder, META))).toBe(join(folder, PREFIX));
  });

  test("in a training folder", async () => {
    expect(await restoredPrefix(join(MODELS, "meta-graph"))).toBe(join(MODELS, "meta-graph", PREFIX));
  });

  test("leaves a MetaGraph with none to its initializer", async () => {
    const file = join(scratchFolder(), META);
    cpSync(join(MODELS, "meta-graph", META), file);
    expect(await loadModel(file)).toMatchObject({ restoresVariables: false, setup: [] });
  });

  test("lists those that are there for one that is not", async () => {
    const folder = join(MODELS, "meta-graph");
    const message = await refusal(() => loadModel(join(folder, META), { checkpoint: join(folder, "model.ckpt") }));
    expect(message).toContain(`Its folder holds ${PREFIX}.`);
  });
});

test.each([
  ["dtypes", "model.index"],
  ["dtypes-v1", "model"],
])("%s with compressed blocks", (fixture, table) => {
  const folder = copyOf(fixture);
  writeFileSync(join(folder, table), tableBytes(tableEntries(join(folder, table)), { snappy: true }));
  const expected = decodeNpz(readFileSync(join(folder, "expected.npz")), "expected.npz");
  for (const dtype of ["float16", "int64", "string"]) {
    expect(read(join(folder, "model"), `saved_${dtype}`, dtype)).toEqual(expected.get(`${dtype}:0`));
  }
});

describe("a bad checkpoint", () => {
  const flipFirstByte = (bytes) => bytes.map((byte, index) => (index === 0 ? byte ^ 1 : byte));
  const whyNot = async (program, checkpoint) => (await loadModel(program, { checkpoint })).cannotRun;

  test.each([
    ["meta-graph-sharded", `${PREFIX}.data-00001-of-00002`],
    ["meta-graph-v1-sharded", `${PREFIX}-00000-of-00002`],
    ["meta-graph", `${PREFIX}.index`],
  ])("%s without %s", async (fixture, name) => {
    const folder = copyOf(fixture);
    rmSync(join(folder, name));
    expect(await whyNot(join(folder, META))).toContain(`${join(folder, name)} is missing`);
  });

  test.each([
    [SHARD, "cut short", (bytes) => bytes.subarray(0, -1)],
    [`${PREFIX}.index`, "cut short", (bytes) => bytes.subarray(0, -1)],
    [`${PREFIX}.index`, "checksum does not match", flipFirstByte],
    [SHARD, "Git LFS pointer", () => "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"],
  ])("%s: %s", async (name, message, change) => {
    const folder = copyOf("meta-graph");
    rewrite(join(folder, name), change);
    expect(await whyNot(join(folder, META))).toMatch(new RegExp(`${name} is .*${message}`));
  });

  test("with a changed value fails its checksum", async () => {
    const folder = copyOf("meta-graph");
    rewrite(join(folder, SHARD), flipFirstByte);
    expect(await refusal(() => runProgram({ program: join(folder, META), fetches: ["y"] }))).toContain(
      'the checksum of "bias" does not match',
    );
  });

  test("with a changed string fails its checksum", async () => {
    const folder = copyOf("dtypes");
    rewrite(join(folder, "model.data-00000-of-00001"), (bytes) =>
      bytes.fill(0, bytes.indexOf("éé"), bytes.indexOf("éé") + 1),
    );
    expect(await refusal(() => read(join(folder, "model"), "saved_string", "string"))).toContain("checksum");
  });

  test("of another model says what it holds", async () => {
    const message = await whyNot(join(MODELS, "meta-graph", META), join(MODELS, "partitioned"));
    expect(message).toContain(
      'does not match the graph: it has no "weights". It holds crossed, joined, same and split.',
    );
  });

  test.each([
    ["shape", "size: 2", "size: 5", 'holds "weights" as float32[3,2], and the graph needs float32[3,5]'],
    ["type", "DT_FLOAT", "DT_DOUBLE", 'holds "weights" as float32[3,2], and the graph needs float64[3,2]'],
  ])("of another %s names both", async (_, from, to, message) => {
    const folder = copyOf("graph-without-saver");
    rewrite(join(folder, "graph.pbtxt"), (bytes) => bytes.toString().replaceAll(from, to));
    expect(await whyNot(join(folder, "graph.pbtxt"), folder)).toContain(message);
  });

  test("of another shape is noticed inside a SavedModel's restore function", async () => {
    const folder = copyOf("saved-model-2");
    const index = join(folder, "model", "variables", "variables.index");
    const [threeByTwo, twoByThree] = ["1202080312020802", "1202080212020803"];
    const transposed = (value) => Buffer.from(value.toString("hex").replace(threeByTwo, twoByThree), "hex");
    writeFileSync(index, tableBytes(tableEntries(index).map(([key, value]) => [key, transposed(value)])));
    expect(await whyNot(join(folder, "model"))).toContain("as float32[2,3], and the graph needs float32[3,2]");
  });

  test("with a shard that links out of the folder", async () => {
    const folder = copyOf("meta-graph");
    renameSync(join(folder, SHARD), join(dirname(folder), "elsewhere"));
    symlinkSync("../elsewhere", join(folder, SHARD));
    expect(await whyNot(join(folder, META))).toContain("links to a place outside its folder");
  });

  test("for a graph with no variables", async () => {
    const file = join(scratchFolder(), "frozen.pbtxt");
    writeFileSync(file, 'node { name: "a" op: "NoOp" }');
    expect(await whyNot(file, join(MODELS, "meta-graph"))).toContain("no variables to restore");
  });
});

describe("as in TensorFlow", () => {
  /** A copy of a checkpoint with one message of its table changed. */
  function edited(fixture, table, key, typeName, change) {
    const [folder, type] = [copyOf(fixture), checkpointSchema(typeName)];
    const entries = tableEntries(join(folder, table)).map(([name, value]) => {
      if (name !== key) return [name, value];
      const message = type.decode(value);
      change(message);
      return [name, type.encode(message).finish()];
    });
    writeFileSync(join(folder, table), tableBytes(entries));
    return join(folder, "model");
  }
  const withEntry = (key, change) => edited("partitioned", "model.index", key, "BundleEntryProto", change);

  test("a newer format is refused", async () => {
    const newer = { min_consumer: 2 };
    for (const prefix of [
      edited("dtypes", "model.index", "", "BundleHeaderProto", (header) => (header.version = newer)),
      edited("dtypes-v1", "model", "", "SavedTensorSlices", ({ meta }) => (meta.versions = newer)),
    ]) {
      expect(await refusal(() => read(prefix, "saved_float32"))).toContain("newer checkpoint format");
    }
  });

  test("slices that overlap are refused, though their sizes add up", async () => {
    const prefix = withEntry("same", ({ slices }) => (slices[1] = slices[0]));
    expect(await refusal(() => read(prefix, "same"))).toContain('slices of "same" overlap');
  });

  test("a slice outside its tensor, and a negative size, are refused", async () => {
    const withRows = (size) => withEntry("same", ({ shape }) => (shape.dim[0].size = size));
    expect(await refusal(() => read(withRows(2), "same"))).toContain("a slice lies outside its tensor");
    expect(await refusal(() => read(withRows(-1), "same"))).toContain("an impossible shape");
  });

  test("a shard that holds nothing wanted may be missing", () => {
    const folder = copyOf("meta-graph-sharded");
    rmSync(join(folder, `${PREFIX}.data-00001-of-00002`));
    const whole = join(MODELS, "meta-graph-sharded", PREFIX);
    expect(read(join(folder, PREFIX), "weights")).toEqual(read(whole, "weights"));
  });
});

/** A V1 checkpoint with the one vector "w". */
function v1Vector(type, size, values) {
  const encode = (fields) => checkpointSchema("SavedTensorSlices").encode(fields).finish();
  const listed = { name: "w", type, shape: { dim: [{ size }] }, slice: [{ extent: [{}] }] };
  const file = join(scratchFolder(), "model");
  writeFileSync(
    file,
    tableBytes([
      ["", encode({ meta: { tensor: [listed] } })],
      ["\0w\0\x01\x01\x01\x80\x7f", encode({ data: { data: values } })],
    ]),
  );
  return file;
}

test("negative and large V1 integers keep their values, and too many are refused", async () => {
  const packed = Buffer.from("feffffffffffffffff01" + "8180808080808010", "hex");
  expect([...read(v1Vector(9, 2, { int64_val: packed }), "w", "int64").data]).toEqual([-2n, 2n ** 53n + 1n]);
  expect([...read(v1Vector(6, 1, { int_val: packed.subarray(0, 10) }), "w", "int8").data]).toEqual([-2]);
  expect(await refusal(() => read(v1Vector(9, 1, { int64_val: packed }), "w", "int64"))).toContain("do not fit");
});

test("a large V1 tensor is read in many steps, so that Pause and Stop land", () => {
  const file = v1Vector(3, 2 ** 22, { int_val: Buffer.alloc(2 ** 23, "\xac\x02", "latin1") });
  const work = new Checkpoint(file, (path) => path).read({ key: "w", dtype: "int32", shapeAndSlice: "" });
  let [step, steps] = [work.next(), 0];
  for (; !step.done; steps++) step = work.next();
  // One for every 4 MiB that is read, and for every 4 MiB that is decoded.
  expect(steps).toBeGreaterThanOrEqual(2 + 4);
  expect(step.value.numbers.every((value) => value === 300)).toBe(true);
});

describe("a restore op that the user runs", () => {
  const restoreFrom = (prefix) => {
    const cwd = copyOf("graph-with-saver");
    cpSync(join(MODELS, "meta-graph"), join(dirname(cwd), "other"), { recursive: true });
    const feeds = { "save/Const": prefix };
    return runProgram({ cwd, program: "graph.pb", feeds, fetches: ["save/RestoreV2:1"] });
  };

  test("reads from the model's folder", async () => {
    const { fetched } = await restoreFrom(PREFIX);
    expect(fetched.get("save/RestoreV2:1")).toEqual(read(join(MODELS, "graph-with-saver", PREFIX), "weights"));
  });

  test("reads from nowhere else", async () => {
    expect(await refusal(() => restoreFrom(`../other/${PREFIX}`))).toContain("outside its folder");
  });
});
